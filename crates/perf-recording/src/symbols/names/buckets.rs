//! Items by address, in buckets of equal width. Code is spread evenly enough that a bucket holds a few symbols, so
//! sorting takes two passes and a lookup two steps. Where it is not, they take as long as they would without buckets.

use std::ops::Range;

const ITEMS_PER_BUCKET: usize = 2;

#[derive(Default)]
pub struct Buckets {
    first_address: u64,
    width_bits: u32,
    /// Where each bucket's items start, and where the last one's end.
    starts: Vec<u32>,
}

impl Buckets {
    fn counted<T>(items: &[T], address: impl Fn(&T) -> u64, span: Range<u64>) -> Self {
        let wanted = (items.len() / ITEMS_PER_BUCKET).max(2) as u64;
        let width_bits = u64::BITS - ((span.end - span.start) / wanted).leading_zeros();
        let mut buckets = Self {
            first_address: span.start,
            width_bits,
            starts: vec![0; ((span.end - span.start) >> width_bits) as usize + 2],
        };
        for item in items {
            let bucket = buckets.index(address(item));
            buckets.starts[bucket + 1] += 1;
        }
        for bucket in 1..buckets.starts.len() {
            buckets.starts[bucket] += buckets.starts[bucket - 1];
        }
        buckets
    }

    pub fn of_sorted<T>(items: &[T], address: impl Fn(&T) -> u64) -> Self {
        let span = items.first().zip(items.last());
        span.map(|(first, last)| Self::counted(items, &address, address(first)..address(last)))
            .unwrap_or_default()
    }

    /// Equal addresses keep their order.
    pub fn sort<T: Copy>(items: &mut Vec<T>, address: impl Fn(&T) -> u64) {
        if items.is_sorted_by_key(&address) {
            return;
        }
        let widen = |(least, most): (u64, u64), address| (least.min(address), most.max(address));
        let (least, most) = items.iter().map(&address).fold((u64::MAX, 0), widen);
        let mut buckets = Self::counted(items, &address, least..most);
        let mut sorted = items.clone();
        for item in items.iter() {
            let bucket = buckets.index(address(item));
            sorted[buckets.starts[bucket] as usize] = *item;
            buckets.starts[bucket] += 1;
        }
        let mut start = 0;
        for end in buckets.starts.into_iter().map(|end| end as usize) {
            if end - start > 1 {
                sorted[start..end].sort_by_key(&address);
            }
            start = end;
        }
        *items = sorted;
    }

    #[inline]
    fn index(&self, address: u64) -> usize {
        let bucket = address.saturating_sub(self.first_address) >> self.width_bits;
        bucket.min(self.starts.len().saturating_sub(2) as u64) as usize
    }

    /// All items before this range lie below `address`, and all after it above.
    #[inline]
    pub fn around(&self, address: u64) -> Range<usize> {
        match self.starts[self.index(address)..] {
            [start, end, ..] => start as usize..end as usize,
            _ => 0..0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_sort_and_find_as_the_standard_library_does() {
        let mut state = 1u64;
        let mut random = || {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            state.rotate_left(32)
        };
        for (count, bits) in (0..200).zip((0..64).cycle()) {
            let item = |place| (random() >> bits >> (place % 3 * 20), place);
            let mut items: Vec<(u64, u32)> = (0..count).map(item).collect();
            items.extend((count % 5 == 4).then_some((u64::MAX, count)));
            let mut expected = items.clone();
            expected.sort();
            Buckets::sort(&mut items, |item| item.0);
            assert_eq!(items, expected);
            let buckets = Buckets::of_sorted(&items, |item| item.0);
            let neighbours =
                |item: &(u64, u32)| [item.0.wrapping_sub(1), item.0, item.0.wrapping_add(1)];
            for address in items.iter().flat_map(neighbours).chain([0, u64::MAX]) {
                let (near, is_below) = (buckets.around(address), |item: &(u64, u32)| {
                    item.0 <= address
                });
                assert_eq!(
                    near.start + items[near].partition_point(is_below),
                    items.partition_point(is_below)
                );
            }
        }
    }
}
