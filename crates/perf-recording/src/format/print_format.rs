//! A tracepoint's `print fmt`: which fields it prints in decimal, and its tables of flags and states.

use foldhash::HashMap;

/// The largest in the kernel, with every page or GFP flag, are a few kilobytes.
const MAX_LENGTH: usize = 64 << 10;
const MAX_TABLES: usize = 64;
const MAX_NESTING: usize = 64;

/// The bits of `open`'s flags that are 0 for O_RDONLY, which therefore is in no table.
const O_ACCMODE: u64 = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Presentation {
    pub is_decimal: bool,
    pub is_task_state: bool,
    /// Set for a table of flags, unset for a table of whole values.
    pub separator: Option<String>,
    pub names: Names,
    /// Where the format chooses among tables of values, as KVM's does by the CPU's maker, those tables in its order.
    /// None of them names the field by itself, so `names` is then empty.
    pub choices: Vec<Names>,
}

type Names = Vec<(u64, String)>;

impl Presentation {
    /// All that [`Self::spell`] can give, or put together.
    pub fn all_names(&self) -> Vec<&str> {
        if !self.is_task_state {
            let listed = self.names.iter().map(|(_, name)| &**name);
            return self.read_only(0).into_iter().chain(listed).collect();
        }
        // Each bit has a letter, even where the format has no table.
        let states = [0].into_iter().chain((0..64).map(|bit| 1 << bit));
        let mut names: Vec<_> = states.map(|state| self.task_state(state)).collect();
        names.dedup();
        names
    }

    fn read_only(&self, flags: u64) -> Option<&str> {
        let has = |wanted| self.names.iter().any(|(_, name)| name == wanted);
        (flags & O_ACCMODE == 0 && has("O_WRONLY") && !has("O_RDONLY")).then_some("O_RDONLY")
    }

    /// The name or names that the table gives `value`.
    pub fn spell(&self, value: u64) -> Option<String> {
        if self.is_task_state {
            return Some(self.task_state(value).into());
        }
        let Some(separator) = self.separator.as_ref().filter(|_| value != 0) else {
            let exact = self.names.iter().find(|(known, _)| *known == value);
            let name = exact.map(|(_, name)| &**name);
            return name.or(self.read_only(value)).map(Into::into);
        };
        let (mut rest, mut parts) = (
            value,
            Vec::from_iter(self.read_only(value).map(String::from)),
        );
        for (mask, name) in &self.names {
            if *mask != 0 && rest & mask == *mask {
                rest &= !mask;
                parts.push(name.clone());
            }
        }
        if rest != 0 {
            parts.push(format!("{rest:#x}"));
        }
        Some(parts.join(separator))
    }

    /// The letter of a sched_switch state. The bit above the table marks a preempted task.
    pub fn task_state(&self, state: u64) -> &str {
        let named = self
            .names
            .iter()
            .filter(|(mask, _)| state & mask != 0)
            .min_by_key(|(mask, _)| *mask);
        match named {
            Some((_, name)) => name,
            None if state == 0 => "R",
            None if !self.names.is_empty() => "R+",
            None => ["S", "D", "T", "t", "X", "Z", "P", "I"]
                .get(state.trailing_zeros() as usize)
                .unwrap_or(&"R+"),
        }
    }
}

/// How `print` presents each field that it names.
pub fn presentations(print: &str) -> HashMap<String, Presentation> {
    let mut found = HashMap::<String, Presentation>::default();
    if print.len() > MAX_LENGTH {
        return found;
    }
    let arguments = split_arguments(print);
    let conversions = conversions(arguments.first().unwrap_or(&""));
    for (conversion, argument) in conversions.into_iter().zip(arguments.iter().skip(1)) {
        if let Some((field, after)) = field_reference(argument)
            && after.chars().all(|c| c == ')' || c == ' ')
        {
            found.entry(field.into()).or_default().is_decimal |=
                matches!(conversion, 'd' | 'i' | 'u');
        }
    }
    for (at, _) in print.match_indices("__print_").take(MAX_TABLES) {
        let Some(table) = table(&print[at..]) else {
            continue;
        };
        let presentation = found.entry(table.field.into()).or_default();
        if table.separator.is_none() && !presentation.choices.contains(&table.names) {
            presentation.choices.push(table.names.clone());
        }
        if table.is_whole && presentation.names.is_empty() {
            (presentation.separator, presentation.names) = (table.separator, table.names);
        }
    }
    for presentation in found.values_mut() {
        if presentation.choices.len() > 1 && presentation.separator.is_none() {
            presentation.names.clear();
        } else {
            presentation.choices.clear();
        }
    }
    found
}

struct NameTable<'a> {
    field: &'a str,
    /// A table for a shifted or masked part of a field does not describe the whole, except for masked flags.
    is_whole: bool,
    separator: Option<String>,
    names: Names,
}

fn table(call: &str) -> Option<NameTable<'_>> {
    let (function, rest) = call.split_once('(')?;
    let is_flags = function.starts_with("__print_flags");
    let arguments = split_arguments(rest);
    let (field, after) = field_reference(arguments.first()?)?;
    let after = after.trim_start_matches([')', ' ']);
    let is_whole = after.is_empty() || (is_flags && after.starts_with('&'));
    if !(is_flags || function.starts_with("__print_symbolic")) {
        return None;
    }
    let unquote = |text: &str| Some(text.strip_prefix('"')?.strip_suffix('"')?.to_owned());
    let entry = |entry: &&str| match split_arguments(entry.strip_prefix('{')?)[..] {
        [value, name] => Some((Constant { rest: value }.whole()?, unquote(name)?)),
        _ => None,
    };
    let separator = if is_flags {
        Some(unquote(arguments.get(1)?)?)
    } else {
        None
    };
    let names: Vec<_> = arguments.iter().filter_map(entry).collect();
    (!names.is_empty()).then_some(NameTable {
        field,
        is_whole,
        separator,
        names,
    })
}

/// The first field that `expression` reads, and the text after it.
fn field_reference(expression: &str) -> Option<(&str, &str)> {
    let rest = expression.split_once("REC->")?.1;
    Some(
        rest.split_at(
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .unwrap_or(rest.len()),
        ),
    )
}

/// Splits at top-level commas, up to the end or an unmatched closing bracket.
fn split_arguments(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth, mut quoted, mut escaped) =
        (Vec::new(), 0, 0, false, false);
    let mut end = text.len();
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'(' | b'{' | b'[' => depth += 1,
            b')' | b'}' | b']' if depth == 0 => {
                end = at;
                break;
            }
            b')' | b'}' | b']' => depth -= 1,
            b',' if depth == 0 => {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(text[start..end].trim());
    parts
}

/// The conversion letter for each argument of a printf format.
fn conversions(format: &str) -> Vec<char> {
    let (mut letters, mut inside) = (Vec::new(), false);
    for c in format.chars() {
        match c {
            '%' => inside = !inside,
            '*' if inside => letters.push(c),
            'a'..='z' | 'X' if inside && !"hlzjt".contains(c) => {
                letters.push(c);
                inside = false;
            }
            _ => {}
        }
    }
    letters
}

/// Evaluates the C constant expressions that macros leave in the tables.
struct Constant<'a> {
    rest: &'a str,
}

type Operator = (&'static str, u8, fn(u64, u64) -> Option<u64>);

const OPERATORS: [Operator; 7] = [
    ("|", 1, |a, b| Some(a | b)),
    ("&", 2, |a, b| Some(a & b)),
    ("<<", 3, |a, b| a.checked_shl(b.try_into().ok()?)),
    (">>", 3, |a, b| a.checked_shr(b.try_into().ok()?)),
    ("+", 4, |a, b| Some(a.wrapping_add(b))),
    ("-", 4, |a, b| Some(a.wrapping_sub(b))),
    ("*", 5, |a, b| Some(a.wrapping_mul(b))),
];

impl Constant<'_> {
    fn whole(mut self) -> Option<u64> {
        self.binary(0, 0).filter(|_| self.rest.trim().is_empty())
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn binary(&mut self, above: u8, depth: usize) -> Option<u64> {
        let mut value = self.operand(depth)?;
        while let Some((_, strength, apply)) = OPERATORS
            .iter()
            .find(|(token, strength, _)| *strength > above && self.eat(token))
        {
            value = apply(value, self.binary(*strength, depth + 1)?)?;
        }
        Some(value)
    }

    fn operand(&mut self, depth: usize) -> Option<u64> {
        if depth > MAX_NESTING {
            return None;
        }
        if self.eat("-") {
            return self.operand(depth + 1).map(u64::wrapping_neg);
        }
        if self.eat("~") {
            return self.operand(depth + 1).map(|value| !value);
        }
        if self.eat("(") {
            let is_cast = self
                .rest
                .trim_start()
                .starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
            if is_cast {
                self.rest = self.rest.split_once(')')?.1;
                return self.operand(depth + 1);
            }
            return self.binary(0, depth + 1).filter(|_| self.eat(")"));
        }
        let text = self.rest.trim_start();
        let (literal, rest) = text.split_at(
            text.find(|c: char| !c.is_ascii_alphanumeric())
                .unwrap_or(text.len()),
        );
        self.rest = rest;
        let digits = literal.trim_end_matches(['u', 'U', 'l', 'L']);
        match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
            Some(hex) => u64::from_str_radix(hex, 16).ok(),
            None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
        }
    }
}
