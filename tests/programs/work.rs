//! Generics, closures and trait methods, for demangling and inlined frames.

use std::{collections::BTreeMap, hint::black_box};

#[inline(never)]
fn count<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, u64> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn main() {
    for round in 0..60u64 {
        let counts = count((0..20_000u64).map(|number| (number * 7919 % 5003 + round).to_string()));
        let mut keys: Vec<_> = counts.keys().collect();
        keys.sort_by_key(|key| key.bytes().map(u64::from).sum::<u64>());
        black_box(keys);
    }
}
