//! A sorted symbol table. Names stay in the files that they came from until they are shown.

use std::{
    cmp::Reverse,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;

use super::{buckets::Buckets, demangle::demangle};
use crate::{locks::locked, symbols::files::blob::Blob};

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
    /// Once finished, one for each address.
    entries: Vec<SymbolEntry>,
    /// Those that differ from one of `entries` only by name. A name is read and chosen only when it is asked for.
    aliases: Vec<SymbolEntry>,
    buckets: Buckets,
    pools: Vec<Blob>,
    /// By index, the alias that was chosen.
    chosen: Mutex<HashMap<u32, SymbolEntry>>,
    /// By index, the names that have been demangled.
    names: Mutex<HashMap<u32, Arc<str>>>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub start: u64,
    pub end: u64,
    /// Unique within its table.
    pub index: u32,
    table: &'a SymbolTable,
}

impl<'a> Symbol<'a> {
    pub fn raw_name(&self) -> &'a [u8] {
        let table = self.table;
        let entry = &table.entries[self.index as usize];
        let later = &table.aliases[table.aliases.partition_point(|it| it.start < entry.start)..];
        let aliases = &later[..later.partition_point(|it| it.start == entry.start)];
        match aliases {
            [] => return table.raw_name(entry),
            // An exported symbol is in both of a file's tables.
            [twin] if table.raw_name(twin) == table.raw_name(entry) => {
                return table.raw_name(entry);
            }
            _ => {}
        }
        let known = locked(&table.chosen).get(&self.index).copied();
        let best = known.unwrap_or_else(|| table.best_named(entry, aliases));
        locked(&table.chosen).insert(self.index, best);
        table.raw_name(&best)
    }

    pub fn name(&self) -> String {
        demangle(&String::from_utf8_lossy(self.raw_name())).into_owned()
    }

    /// The same, demangled once for all threads.
    pub fn shared_name(&self) -> Arc<str> {
        let known = locked(&self.table.names).get(&self.index).cloned();
        known.unwrap_or_else(|| {
            let name = self.name().into();
            Arc::clone(locked(&self.table.names).entry(self.index).or_insert(name))
        })
    }
}

impl SymbolTable {
    /// Adds a pool of names, and returns its number for [`SymbolEntry::pool`].
    pub fn add_pool(&mut self, names: Blob) -> u8 {
        self.pools.push(names);
        self.pools.len() as u8 - 1
    }

    pub fn reserve(&mut self, count: usize) {
        self.entries.reserve_exact(count);
    }

    pub fn push(&mut self, entry: SymbolEntry) {
        self.entries.push(entry);
    }

    /// Sorts, extends the symbols without a size, and keeps one symbol per address. More may be pushed and finished later.
    pub fn finish(&mut self) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.append(&mut self.aliases);
        (self.chosen, self.names) = Default::default();
        Buckets::sort(&mut entries, |entry| entry.start);
        let mut next_start = None;
        for entry in entries.iter_mut().rev() {
            if !entry.is_sized {
                let page_after = entry.start.saturating_add(2 * 4096 - 1) & !4095;
                entry.end = entry.end.min(next_start.unwrap_or(page_after));
            }
            next_start = Some(entry.start);
        }
        entries.retain(|entry| entry.end > entry.start);
        let (mut kept, mut next) = (0, 0);
        while let Some(rest @ [first, ..]) = entries.get(next..) {
            let count = rest.iter().take_while(|it| it.start == first.start).count();
            entries[kept] = if count == 1 {
                *first
            } else {
                self.choose(&rest[..count])
            };
            (kept, next) = (kept + 1, next + count);
        }
        entries.truncate(kept);
        self.buckets = Buckets::of_sorted(&entries, |entry| entry.start);
        self.entries = entries;
    }

    /// The one of the symbols at an address that stands for all. The order is perf's, so that both name it alike.
    fn choose(&mut self, rivals: &[SymbolEntry]) -> SymbolEntry {
        let standing = |entry: &SymbolEntry| (entry.is_typed, entry.binding);
        // Among equals, names are compared later.
        let are_equals = rivals
            .iter()
            .all(|entry| standing(entry) == standing(&rivals[0]));
        let pools = &self.pools;
        let is_named = |entry: &SymbolEntry| {
            pools[entry.pool as usize].get(entry.name_offset as usize) != Some(&0)
        };
        let rank = |entry: &SymbolEntry| (are_equals || is_named(entry), standing(entry));
        let top = rivals.iter().map(rank).max();
        let before = self.aliases.len();
        self.aliases
            .extend(rivals.iter().filter(|entry| Some(rank(entry)) == top));
        let first = self.aliases.remove(before);
        if self.aliases[before..]
            .iter()
            .all(|alias| alias.end == first.end)
        {
            return first;
        }
        let best = self.best_named(&first, &self.aliases[before..]);
        self.aliases.truncate(before);
        best
    }

    fn best_named(&self, first: &SymbolEntry, others: &[SymbolEntry]) -> SymbolEntry {
        let badness = |entry: &&SymbolEntry| {
            let raw = String::from_utf8_lossy(self.raw_name(entry));
            let name = demangle(&raw);
            (
                name.is_empty(),
                name.bytes().take_while(|&byte| byte == b'_').count(),
                Reverse(name.len()),
                name.starts_with("SyS") || name.starts_with("compat_SyS"),
            )
        };
        *std::iter::once(first)
            .chain(others)
            .min_by_key(badness)
            .unwrap_or(first)
    }

    fn raw_name(&self, entry: &SymbolEntry) -> &[u8] {
        let text = self.pools[entry.pool as usize]
            .get(entry.name_offset as usize..)
            .unwrap_or_default();
        let line = &text[..memchr::memchr3(0, b'\n', b'\t', text).unwrap_or(text.len())];
        line[..memchr::memchr(b'\r', line).unwrap_or(line.len())].trim_ascii_end()
    }

    fn symbol(&self, index: usize) -> Symbol<'_> {
        Symbol {
            start: self.entries[index].start,
            end: self.entries[index].end,
            index: index as u32,
            table: self,
        }
    }

    #[inline]
    pub fn at(&self, address: u64) -> Option<Symbol<'_>> {
        let near = self.buckets.around(address);
        let after = near.start + self.entries[near].partition_point(|entry| entry.start <= address);
        (after.saturating_sub(MAX_NESTED)..after)
            .rfind(|&index| address < self.entries[index].end)
            .map(|index| self.symbol(index))
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.entries.len()).map(|index| self.symbol(index))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}
