//! D names, by the grammar of the language's ABI. The methods of the parser are its rules.

use super::MAX_LENGTH;

const MAX_DEPTH: usize = 128;
/// References back into the name can make it expand without bound.
const MAX_STEPS_PER_BYTE: usize = 128;
const MAX_STEPS: usize = 1 << 18;
const CALL_CONVENTIONS: &[u8] = b"FUWRY";

/// The qualified name with its template arguments, as in `std.conv.to!(int).to`.
pub fn demangle(name: &str) -> Option<String> {
    if name == "_Dmain" {
        return Some("D main".into());
    }
    let mut parser = Parser {
        text: name,
        at: 2,
        depth: 0,
        steps: 0,
    };
    let is_thunk = parser.eat("Ti") || parser.eat("Thn");
    if is_thunk {
        parser
            .number()
            .filter(|_| parser.eat("_D") || parser.eat("_"))?;
    }
    let readable = format!(
        "{}{}",
        if is_thunk { "thunk to " } else { "" },
        parser.symbol()?
    );
    // Compilers mark clones with suffixes such as `.part.0`.
    matches!(parser.peek(), None | Some(b'.')).then_some(readable)
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    steps: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest()
            .starts_with(token)
            .then(|| self.at += token.len())
            .is_some()
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        self.rest().get(..length).inspect(|_| self.at += length)
    }

    fn take_while(&mut self, wanted: fn(&u8) -> bool) -> Option<&'a str> {
        self.take(self.rest().bytes().take_while(wanted).count())
            .filter(|taken| !taken.is_empty())
    }

    fn number(&mut self) -> Option<usize> {
        self.take_while(u8::is_ascii_digit)?.parse().ok()
    }

    /// Applies a rule within the limits.
    fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let has_steps = self.steps
            < self
                .text
                .len()
                .saturating_mul(MAX_STEPS_PER_BYTE)
                .min(MAX_STEPS);
        let text = (self.depth < MAX_DEPTH && has_steps)
            .then(|| rule(self))
            .flatten();
        self.depth -= 1;
        self.steps += text.as_ref().map_or(0, |text| text.len() / 64);
        text.filter(|text| text.len() < MAX_LENGTH)
    }

    /// After a `Q`: the place that it refers to, by a distance in base 26 whose last digit is in lower case.
    fn reference(&mut self) -> Option<usize> {
        let (origin, mut distance) = (self.at - 1, 0usize);
        loop {
            let digit = self.next().filter(u8::is_ascii_alphabetic)?;
            distance = distance
                .checked_mul(26)?
                .checked_add((digit.to_ascii_lowercase() - b'a').into())?;
            if digit.is_ascii_lowercase() {
                return origin.checked_sub(distance);
            }
        }
    }

    fn referenced(&mut self, rule: fn(&mut Self) -> Option<String>) -> Option<String> {
        let target = self.reference()?;
        let after = std::mem::replace(&mut self.at, target);
        self.nested(rule).inspect(|_| self.at = after)
    }

    fn is_at_name(&mut self) -> bool {
        let start = self.at;
        let target = if self.eat("Q") {
            self.reference()
        } else {
            Some(start)
        };
        self.at = start;
        let target = target
            .and_then(|target| self.text.get(target..))
            .unwrap_or_default();
        target.starts_with(|c: char| c.is_ascii_digit())
            || target.starts_with("__T")
            || target.starts_with("__U")
    }

    /// What follows `_D`.
    fn symbol(&mut self) -> Option<String> {
        let name = self.qualified_name()?;
        if !self.eat("Z") {
            self.eat("M");
            self.kind()?;
        }
        Some(name)
    }

    fn qualified_name(&mut self) -> Option<String> {
        let mut parts = Vec::new();
        loop {
            parts.extend(Some(self.nested(Self::name)?).filter(|part| !part.is_empty()));
            // A function that encloses the next name is followed by its parameters.
            let start = self.at;
            if self.eat("M") {
                while self.eat("x") || self.eat("y") || self.eat("O") || self.eat("Ng") {}
            }
            if !(self.parameters().is_some() && self.is_at_name()) {
                self.at = start;
            }
            if !self.is_at_name() {
                return Some(parts.join("."));
            }
        }
    }

    fn name(&mut self) -> Option<String> {
        if self.eat("Q") {
            return self.referenced(Self::name);
        }
        if self.eat("0") {
            return Some(String::new());
        }
        // Older compilers give the length of a template instance too.
        let length = self.number();
        if self.eat("__T") || self.eat("__U") {
            let (template, mut arguments) = (self.nested(Self::name)?, Vec::new());
            while !self.eat("Z") {
                arguments.push(self.nested(Self::template_argument)?);
            }
            return Some(format!("{template}!({})", arguments.join(", ")));
        }
        Some(match self.take(length?)? {
            "__ctor" => "this".into(),
            "__dtor" => "~this".into(),
            other => other.into(),
        })
    }

    fn template_argument(&mut self) -> Option<String> {
        self.eat("H");
        match self.next()? {
            b'T' => self.kind(),
            b'V' => {
                let kind = self.kind()?;
                self.value(&kind)
            }
            b'S' if self.eat("_D") => self.symbol(),
            b'S' => self.qualified_name(),
            b'X' => self
                .number()
                .and_then(|length| self.take(length))
                .map(Into::into),
            _ => None,
        }
    }

    fn parameters(&mut self) -> Option<String> {
        self.next()
            .filter(|letter| CALL_CONVENTIONS.contains(letter))?;
        while matches!(
            self.rest().as_bytes(),
            [b'N', b'a'..=b'f' | b'i' | b'j' | b'l' | b'm', ..]
        ) {
            self.at += 2;
        }
        self.parameter_list()
    }

    fn parameter_list(&mut self) -> Option<String> {
        let mut parameters = Vec::new();
        while !(self.eat("X") || self.eat("Y") || self.eat("Z")) {
            let classes = [
                ("M", "scope "),
                ("Nk", "return "),
                ("I", "in "),
                ("J", "out "),
                ("K", "ref "),
                ("L", "lazy "),
            ];
            let mut prefix = String::new();
            while let Some((_, word)) = classes.iter().find(|(code, _)| self.eat(code)) {
                prefix += word;
            }
            parameters.push(prefix + &self.kind()?);
        }
        Some(parameters.join(", "))
    }

    fn kind(&mut self) -> Option<String> {
        self.nested(Self::unguarded_kind)
    }

    fn unguarded_kind(&mut self) -> Option<String> {
        const BASIC: &str = "char bool creal double real float byte ubyte int ireal uint long ulong typeof(null) \
            ifloat idouble cfloat cdouble short ushort wchar void dchar";
        if CALL_CONVENTIONS.contains(&self.peek()?) {
            let parameters = self.parameters()?;
            return Some(format!("{} function({parameters})", self.kind()?));
        }
        Some(match self.next()? {
            b'x' => format!("const({})", self.kind()?),
            b'y' => format!("immutable({})", self.kind()?),
            b'O' => format!("shared({})", self.kind()?),
            b'N' if self.eat("g") => format!("inout({})", self.kind()?),
            b'N' if self.eat("h") => format!("__vector({})", self.kind()?),
            b'N' if self.eat("n") => "noreturn".into(),
            b'A' => self.kind()? + "[]",
            b'G' => format!("{1}[{0}]", self.number()?, self.kind()?),
            b'H' => format!("{1}[{0}]", self.kind()?, self.kind()?),
            b'P' if CALL_CONVENTIONS.contains(&self.peek()?) => self.kind()?,
            b'P' => self.kind()? + "*",
            b'D' => self.kind()?.replacen(" function(", " delegate(", 1),
            b'B' => format!("({})", self.parameter_list()?),
            b'C' | b'S' | b'E' | b'T' => self.qualified_name()?,
            b'Q' => self.referenced(Self::unguarded_kind)?,
            b'z' if self.eat("i") => "cent".into(),
            b'z' if self.eat("k") => "ucent".into(),
            letter => BASIC
                .split(' ')
                .nth(letter.checked_sub(b'a')?.into())?
                .into(),
        })
    }

    fn value(&mut self, kind: &str) -> Option<String> {
        if self.eat("i") || self.peek()?.is_ascii_digit() {
            let digits = self.take_while(u8::is_ascii_digit)?;
            return Some(if kind == "bool" {
                (digits != "0").to_string()
            } else {
                digits.into()
            });
        }
        Some(match self.next()? {
            b'n' => "null".into(),
            b'N' => format!("-{}", self.take_while(u8::is_ascii_digit)?),
            b'e' => self.float()?,
            b'c' => format!(
                "{}+{}i",
                self.float()?,
                self.eat("c").then(|| self.float())??
            ),
            b'a' | b'w' | b'd' => {
                let length = self.number().filter(|_| self.eat("_"))?;
                let byte = |_| u8::from_str_radix(self.take(2)?, 16).ok();
                format!(
                    "{:?}",
                    String::from_utf8_lossy(&(0..length).map(byte).collect::<Option<Vec<_>>>()?)
                )
            }
            b'A' => {
                // An associative array has a key and a value for each element.
                let is_associative = kind.ends_with(']')
                    && !kind
                        .trim_end_matches(|c: char| c == ']' || c.is_ascii_digit())
                        .ends_with('[');
                format!("[{}]", self.values(1 + usize::from(is_associative))?)
            }
            b'S' => format!("{kind}({})", self.values(1)?),
            b'f' if self.eat("_D") => self.symbol()?,
            _ => return None,
        })
    }

    fn values(&mut self, per_element: usize) -> Option<String> {
        let count = self.number()?.checked_mul(per_element)?;
        let values = (0..count).map(|_| self.nested(|parser| parser.value("")));
        Some(values.collect::<Option<Vec<_>>>()?.join(", "))
    }

    fn float(&mut self) -> Option<String> {
        let special = [("NAN", "NaN"), ("INF", "Inf"), ("NINF", "-Inf")]
            .into_iter()
            .find(|(code, _)| self.eat(code));
        if let Some((_, word)) = special {
            return Some(word.into());
        }
        let sign = |parser: &mut Self| if parser.eat("N") { "-" } else { "" };
        let (of_number, digits) = (
            sign(self),
            self.take_while(|digit| matches!(digit, b'0'..=b'9' | b'A'..=b'F'))?,
        );
        self.eat("P").then_some(())?;
        Some(format!(
            "{of_number}0x{}.{}p{}{}",
            &digits[..1],
            &digits[1..],
            sign(self),
            self.number()?
        ))
    }
}
