//! A sorted symbol table. Names stay in the files that they came from until they are shown.

use std::cmp::Reverse;

use crate::symbols::{files::blob::Blob, names::demangle::demangle};

/// How many symbols before an address are searched for one that encloses it.
const MAX_NESTED: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Weak,
    Local,
    Global,
}

#[derive(Clone, Copy)]
pub struct SymbolEntry {
    pub start: u64,
    /// For a symbol without a size, the furthest that it may reach.
    pub end: u64,
    pub is_sized: bool,
    pub is_typed: bool,
    pub binding: Binding,
    pub pool: u8,
    pub name_offset: u32,
}

#[derive(Default)]
pub struct SymbolTable {
    entries: Vec<SymbolEntry>,
    pools: Vec<Blob>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub start: u64,
    pub end: u64,
    /// Unique within its table.
    pub index: u32,
    /// Runs on past the name.
    text: &'a [u8],
}

impl<'a> Symbol<'a> {
    pub fn raw_name(&self) -> &'a [u8] {
        let line =
            &self.text[..memchr::memchr3(0, b'\n', b'\t', self.text).unwrap_or(self.text.len())];
        line.split(|&byte| byte == b'\r')
            .next()
            .unwrap_or_default()
            .trim_ascii_end()
    }

    pub fn name(&self) -> String {
        demangle(&String::from_utf8_lossy(self.raw_name())).into_owned()
    }
}

impl SymbolTable {
    /// Adds a pool of names, and returns its number for [`SymbolEntry::pool`].
    pub fn add_pool(&mut self, names: Blob) -> u8 {
        self.pools.push(names);
        self.pools.len() as u8 - 1
    }

    pub fn push(&mut self, entry: SymbolEntry) {
        self.entries.push(entry);
    }

    /// Sorts, extends the symbols without a size, and keeps one symbol per address.
    pub fn finish(&mut self) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.sort_by_key(|entry| entry.start);
        let mut next_start = None;
        for entry in entries.iter_mut().rev() {
            if !entry.is_sized {
                let page_after = entry.start.saturating_add(2 * 4096 - 1) & !4095;
                entry.end = entry.end.min(next_start.unwrap_or(page_after));
            }
            next_start = Some(entry.start);
        }
        entries.retain(|entry| entry.end > entry.start);
        entries.dedup_by(|later, kept| {
            let is_alias = later.start == kept.start;
            if is_alias && self.is_better(later, kept) {
                *kept = *later;
            }
            is_alias
        });
        self.entries = entries;
    }

    /// The order among aliases is perf's, so that both name an address alike.
    fn is_better(&self, a: &SymbolEntry, b: &SymbolEntry) -> bool {
        let by_name = |entry: &SymbolEntry| {
            let name = self.symbol(0, entry).name();
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            (
                Reverse(underscores),
                name.len(),
                !name.starts_with("SyS") && !name.starts_with("compat_SyS"),
            )
        };
        let is_same_name = || self.symbol(0, a).raw_name() == self.symbol(0, b).raw_name();
        match (a.is_typed, a.binding).cmp(&(b.is_typed, b.binding)) {
            std::cmp::Ordering::Equal => !is_same_name() && by_name(a) > by_name(b),
            order => order.is_gt(),
        }
    }

    fn symbol(&self, index: usize, entry: &SymbolEntry) -> Symbol<'_> {
        let text = self.pools[entry.pool as usize]
            .get(entry.name_offset as usize..)
            .unwrap_or_default();
        Symbol {
            start: entry.start,
            end: entry.end,
            index: index as u32,
            text,
        }
    }

    pub fn at(&self, address: u64) -> Option<Symbol<'_>> {
        let after = self.entries.partition_point(|entry| entry.start <= address);
        let index = (after.saturating_sub(MAX_NESTED)..after)
            .rfind(|&index| address < self.entries[index].end)?;
        Some(self.symbol(index, &self.entries[index]))
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries
            .iter()
            .enumerate()
            .map(|(index, entry)| self.symbol(index, entry))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}
