//! The values of a column in one row group, from Arrow's arrays to the bytes of Parquet's pages.

use std::ops::Range;

use datafusion::{
    arrow::{
        array::{Array, AsArray, BooleanBufferBuilder, StringViewArray},
        buffer::{BooleanBuffer, NullBuffer},
        datatypes::{DataType, Int64Type, UInt64Type},
    },
    parquet::{basic::Encoding, file::statistics::Statistics},
};
use foldhash::HashMap;

use super::packing::{is_constant, put_differences, put_runs, width_for};
use crate::slots::slot_of;

const RECENT_BITS: u32 = 11;
/// Once a dictionary of texts is larger, the later pages hold their texts themselves.
const MAX_DICTIONARY_BYTES: usize = 4 << 20;
/// A longer text is left out of the statistics.
const MAX_BOUND_BYTES: usize = 64;
const NO_INDEX: u32 = u32::MAX;

pub trait PageValues: Send {
    /// Adds the values that are not NULL.
    fn push(&mut self, array: &dyn Array);

    /// Writes the values that were pushed since the last page.
    fn take_page(&mut self, out: &mut Vec<u8>) -> Encoding;

    /// The current page, if it consists of indexes into the dictionary.
    fn indexes(&mut self) -> Option<&mut Vec<u32>> {
        None
    }

    /// The number of entries and their bytes.
    fn dictionary(&self) -> Option<(usize, &[u8])> {
        None
    }

    /// Whether the current page should end before it has its usual number of values.
    fn is_page_large(&self) -> bool {
        false
    }

    fn statistics(&self, nulls: u64) -> Statistics;
}

/// `None` for the types that are left to the library.
pub fn for_type(data_type: &DataType, rises: bool) -> Option<Box<dyn PageValues>> {
    Some(match data_type {
        DataType::Boolean => Box::new(Flags {
            page: BooleanBufferBuilder::new(0),
            seen: [false; 2],
        }),
        DataType::Int64 if rises => Box::<Rising>::default(),
        DataType::Int64 | DataType::UInt64 => Box::new(Numbers {
            is_signed: *data_type == DataType::Int64,
            ..Numbers::default()
        }),
        DataType::Utf8View => Box::<Texts>::default(),
        _ => return None,
    })
}

/// Adds `values[key]` for each key, and looks each of `values` up only once. Every value must have a key.
///
/// Tells which rows are NULL. `None` if the page has no indexes, and then adds nothing.
pub fn push_by_keys(
    page: &mut dyn PageValues,
    values: &dyn Array,
    keys: &[u32],
) -> Option<Option<NullBuffer>> {
    let start = page.indexes()?.len();
    page.push(values);
    let indexes = page.indexes()?;
    let mut known = indexes.split_off(start).into_iter();
    let by_key = (0..values.len()).map(|key| values.is_valid(key).then(|| known.next()).flatten());
    let by_key: Vec<_> = by_key.map(|index| index.unwrap_or(NO_INDEX)).collect();
    if values.null_count() == values.len() {
        return Some(Some(NullBuffer::new_null(keys.len())));
    } else if is_constant(&by_key) {
        indexes.resize(start + keys.len(), by_key[0]);
    } else {
        indexes.extend(keys.iter().map(|&key| by_key[key as usize]));
    }
    if values.null_count() == 0 {
        return Some(None);
    }
    let added = &mut indexes[start..];
    let is_known = BooleanBuffer::collect_bool(added.len(), |row| added[row] != NO_INDEX);
    let mut kept = 0;
    for row in 0..added.len() {
        added[kept] = added[row];
        kept += usize::from(added[row] != NO_INDEX);
    }
    indexes.truncate(start + kept);
    Some(Some(is_known.into()))
}

pub fn for_each_known_run(array: &dyn Array, mut visit: impl FnMut(Range<usize>)) {
    match array.nulls() {
        Some(nulls) => nulls
            .valid_slices()
            .for_each(|(start, end)| visit(start..end)),
        None => visit(0..array.len()),
    }
}

fn put_indexes(indexes: &mut Vec<u32>, entries: usize, out: &mut Vec<u8>) -> Encoding {
    let width = width_for(entries.saturating_sub(1) as u32);
    out.push(width as u8);
    put_runs(indexes, width, out);
    indexes.clear();
    Encoding::RLE_DICTIONARY
}

struct Flags {
    page: BooleanBufferBuilder,
    /// Whether there was a false, and a true.
    seen: [bool; 2],
}

impl PageValues for Flags {
    fn push(&mut self, array: &dyn Array) {
        let (flags, trues) = (array.as_boolean().values(), array.as_boolean().true_count());
        self.seen[0] |= trues + array.null_count() < array.len();
        self.seen[1] |= trues > 0;
        for_each_known_run(array, |run| {
            let bits = run.start + flags.offset()..run.end + flags.offset();
            self.page.append_packed_range(bits, flags.values());
        });
    }

    fn take_page(&mut self, out: &mut Vec<u8>) -> Encoding {
        out.extend_from_slice(self.page.finish().values());
        Encoding::PLAIN
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let seen = || {
            [false, true]
                .into_iter()
                .filter(|&flag| self.seen[usize::from(flag)])
        };
        Statistics::boolean(seen().min(), seen().max(), None, Some(nulls), false)
    }
}

#[derive(Default)]
struct Rising {
    page: Vec<i64>,
    bounds: Option<(i64, i64)>,
}

impl PageValues for Rising {
    fn push(&mut self, array: &dyn Array) {
        let values = array.as_primitive::<Int64Type>().values();
        for_each_known_run(array, |run| self.page.extend_from_slice(&values[run]));
    }

    fn take_page(&mut self, out: &mut Vec<u8>) -> Encoding {
        let widen = |(least, most): (i64, i64), &value| (least.min(value), most.max(value));
        let bounds = self
            .bounds
            .or(self.page.first().map(|&first| (first, first)));
        self.bounds = bounds.map(|bounds| self.page.iter().fold(bounds, widen));
        put_differences(&self.page, out);
        self.page.clear();
        Encoding::DELTA_BINARY_PACKED
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let (least, most) = self.bounds.unzip();
        Statistics::int64(least, most, None, Some(nulls), false)
    }
}

#[derive(Default)]
struct Numbers {
    is_signed: bool,
    indexes: Vec<u32>,
    dictionary: Vec<u8>,
    known: HashMap<u64, u32>,
    /// In front of `known`.
    recent: Vec<(u64, u32)>,
}

impl PageValues for Numbers {
    fn push(&mut self, array: &dyn Array) {
        let values: &[u64] = match self.is_signed {
            true => array
                .as_primitive::<Int64Type>()
                .values()
                .inner()
                .typed_data(),
            false => array.as_primitive::<UInt64Type>().values(),
        };
        let mut look_up = |value: u64| {
            let next = self.known.len() as u32;
            *self.known.entry(value).or_insert_with(|| {
                self.dictionary.extend(value.to_le_bytes());
                next
            })
        };
        if array.null_count() == array.len() {
            return;
        } else if is_constant(values) {
            let count = self.indexes.len() + array.len() - array.null_count();
            return self.indexes.resize(count, look_up(values[0]));
        }
        self.recent.resize(1 << RECENT_BITS, (0, NO_INDEX));
        let recent = &mut self.recent[..1 << RECENT_BITS];
        for_each_known_run(array, |run| {
            self.indexes.extend(values[run].iter().map(|&value| {
                let slot = &mut recent[slot_of(value, RECENT_BITS)];
                if slot.0 != value || slot.1 == NO_INDEX {
                    *slot = (value, look_up(value));
                }
                slot.1
            }))
        });
    }

    fn take_page(&mut self, out: &mut Vec<u8>) -> Encoding {
        put_indexes(&mut self.indexes, self.known.len(), out)
    }

    fn indexes(&mut self) -> Option<&mut Vec<u32>> {
        Some(&mut self.indexes)
    }

    fn dictionary(&self) -> Option<(usize, &[u8])> {
        Some((self.known.len(), &self.dictionary))
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let values = || self.known.keys().map(|value| value.cast_signed());
        let order = |value: &i64| {
            if self.is_signed {
                *value
            } else {
                value ^ i64::MIN
            }
        };
        Statistics::int64(
            values().min_by_key(order),
            values().max_by_key(order),
            None,
            Some(nulls),
            false,
        )
    }
}

#[derive(Default)]
struct Texts {
    indexes: Vec<u32>,
    dictionary: Vec<u8>,
    known: HashMap<Box<[u8]>, u32>,
    /// In front of `known`, by a view of the current array.
    recent: Vec<(u128, u32)>,
    /// The current page, once the dictionary is full.
    plain: Option<Vec<u8>>,
}

fn put_text(text: &[u8], out: &mut Vec<u8>) {
    out.extend((text.len() as u32).to_le_bytes());
    out.extend_from_slice(text);
}

impl Texts {
    fn push_indexes(&mut self, texts: &StringViewArray) {
        let mut look_up = |row: usize| {
            let text = texts.value(row).as_bytes();
            self.known.get(text).copied().unwrap_or_else(|| {
                put_text(text, &mut self.dictionary);
                self.known.insert(text.into(), self.known.len() as u32);
                self.known.len() as u32 - 1
            })
        };
        let views = &texts.views()[..];
        if texts.null_count() == texts.len() {
            return;
        } else if texts.null_count() == 0 && is_constant(views) {
            return self
                .indexes
                .resize(self.indexes.len() + views.len(), look_up(0));
        }
        self.recent.clear();
        self.recent.resize(1 << RECENT_BITS, (0, NO_INDEX));
        let recent = &mut self.recent[..1 << RECENT_BITS];
        for_each_known_run(texts, |run| {
            self.indexes
                .extend(run.clone().zip(&views[run]).map(|(row, &view)| {
                    let slot = &mut recent[slot_of(view, RECENT_BITS)];
                    if slot.0 != view || slot.1 == NO_INDEX {
                        *slot = (view, look_up(row));
                    }
                    slot.1
                }))
        });
    }
}

impl PageValues for Texts {
    fn push(&mut self, array: &dyn Array) {
        let texts = array.as_string_view();
        match &mut self.plain {
            Some(page) => texts
                .iter()
                .flatten()
                .for_each(|text| put_text(text.as_bytes(), page)),
            None => self.push_indexes(texts),
        }
    }

    fn take_page(&mut self, out: &mut Vec<u8>) -> Encoding {
        if let Some(page) = &mut self.plain {
            out.append(page);
            return Encoding::PLAIN;
        }
        self.plain = (self.dictionary.len() > MAX_DICTIONARY_BYTES).then(Vec::new);
        put_indexes(&mut self.indexes, self.known.len(), out)
    }

    fn dictionary(&self) -> Option<(usize, &[u8])> {
        Some((self.known.len(), &self.dictionary))
    }

    fn indexes(&mut self) -> Option<&mut Vec<u32>> {
        self.plain.is_none().then_some(&mut self.indexes)
    }

    fn is_page_large(&self) -> bool {
        self.plain.as_ref().unwrap_or(&self.dictionary).len() > MAX_DICTIONARY_BYTES
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let bounds = self.known.keys().min().zip(self.known.keys().max());
        let is_whole = self.plain.is_none();
        let (least, most) = bounds
            .filter(|(least, most)| is_whole && least.len().max(most.len()) <= MAX_BOUND_BYTES)
            .map(|(least, most)| (least.to_vec().into(), most.to_vec().into()))
            .unzip();
        Statistics::byte_array(least, most, None, Some(nulls), false)
    }
}
