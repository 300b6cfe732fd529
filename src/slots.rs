//! Places in the small caches that stand in front of a hash table, or of work that is often repeated.

/// A number below `1 << bits` that depends on all of `key`.
#[inline(always)]
pub fn slot_of(key: impl Into<u128>, bits: u32) -> usize {
    let key: u128 = key.into();
    let folded = key as u64 ^ ((key >> 64) as u64).rotate_left(40);
    (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}
