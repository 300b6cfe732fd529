//! The kernel's symbol list, as in /proc/kallsyms.

use foldhash::HashMap;

use crate::symbols::{
    files::blob::Blob,
    names::table::{Binding, SymbolEntry, SymbolTable},
};

/// By byte, its value as a hex digit, or 16.
const HEX_DIGITS: [u8; 256] = {
    let (mut values, mut byte) = ([16; 256], 0);
    while byte < values.len() {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            values[byte] = value as u8;
        }
        byte += 1;
    }
    values
};

#[derive(Default)]
pub struct Kallsyms {
    pub(crate) core: SymbolTable,
    /// By name, in brackets.
    pub(crate) modules: HashMap<String, SymbolTable>,
    /// The address of the symbol by which the recording locates the kernel.
    pub reference: Option<u64>,
}

impl Kallsyms {
    pub fn parse(text: impl Into<Blob>, reference: &str) -> Self {
        let text: Blob = text.into();
        let mut list = Self::default();
        list.core.add_pool(text.clone());
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', &text).chain([text.len()]) {
            list.add_line(&text, start, end, reference);
            start = end + 1;
        }
        list.core.finish();
        list.modules.values_mut().for_each(SymbolTable::finish);
        list
    }

    fn add_line(
        &mut self,
        text: &Blob,
        line_start: usize,
        line_end: usize,
        reference: &str,
    ) -> Option<()> {
        let whole = &text[line_start..line_end];
        let line = whole
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(whole)
            .trim_ascii_start();
        // Every address reads as 0 when kptr_restrict hides them.
        let (start @ 1.., [b' ', letter, b' ', rest @ ..]) = leading_hex(line) else {
            return None;
        };
        let entry = rest.trim_ascii_end();
        let tab = entry
            .ends_with(b"]")
            .then(|| memchr::memchr(b'\t', entry))
            .flatten();
        let (name, module) = entry.split_at(tab.unwrap_or(entry.len()));
        let (name, module) = (name.trim_ascii_end(), module.trim_ascii_start());
        if name == reference.as_bytes() && module.is_empty() {
            self.reference = Some(start);
        }
        let is_marker = name.is_empty()
            || name.starts_with(b"$")
            || name.starts_with(b".L")
            || name.starts_with(b"L0");
        if is_marker || !b"TWDB".contains(&letter.to_ascii_uppercase()) {
            return None;
        }
        let table = match module {
            [] => &mut self.core,
            module => self
                .modules
                .entry(str::from_utf8(module).ok()?.into())
                .or_insert_with(|| {
                    let mut table = SymbolTable::default();
                    table.add_pool(text.clone());
                    table
                }),
        };
        let name_offset = (line_end - rest.len()).try_into().ok()?;
        table.push(SymbolEntry {
            start,
            end: u64::MAX,
            is_sized: false,
            is_typed: true,
            binding: Binding::Global,
            pool: 0,
            name_offset,
        });
        Some(())
    }
}

/// The number at the start of a line, and what follows it. `from_str_radix` would take most of the time of a list.
fn leading_hex(line: &[u8]) -> (u64, &[u8]) {
    let digits = line
        .iter()
        .take(16)
        .map(|&byte| HEX_DIGITS[usize::from(byte)])
        .take_while(|&digit| digit < 16);
    let (value, count) = digits.fold((0, 0), |(value, count), digit| {
        (value << 4 | u64::from(digit), count + 1)
    });
    (value, &line[count..])
}
