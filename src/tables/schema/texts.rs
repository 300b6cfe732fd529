//! Columns of text, most of which repeats.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, StringViewArray, builder::make_view},
    buffer::Buffer,
};

use super::nulls::{note_null, null_buffer};
use crate::slots::slot_of;

/// A view holds a text of up to this many bytes itself.
const INLINE_BYTES: usize = 12;
/// A view's offset has 31 bits.
const BLOCK_BYTES: usize = 1 << 30;

const RECENT_BITS: u32 = 9;

/// Builds the views of so many rows. A long text that came recently is not stored again.
pub struct Texts {
    count: usize,
    views: Vec<u128>,
    nulls: Option<Vec<u8>>,
    full: Vec<Buffer>,
    block: Vec<u8>,
    /// By a hash of where a text lay, its view into `block`.
    recent: [u128; 1 << RECENT_BITS],
}

/// The same as `make_view`, from a few loads that overlap, which is faster than copying an unknown length.
#[inline(always)]
fn inline_view(text: &[u8]) -> u128 {
    let length = text.len();
    let bytes = match length {
        0 => 0,
        1..4 => [0, length / 2, length - 1]
            .iter()
            .fold(0, |all, &at| all | u128::from(text[at]) << (8 * at)),
        _ => [0, length / 2 - 2, length - 4].iter().fold(0, |all, &at| {
            let part = u32::from_le_bytes([text[at], text[at + 1], text[at + 2], text[at + 3]]);
            all | u128::from(part) << (8 * at)
        }),
    };
    bytes << 32 | length as u128
}

impl Texts {
    pub fn new(count: usize) -> Self {
        Self {
            count,
            views: Vec::with_capacity(count),
            nulls: None,
            full: Vec::new(),
            block: Vec::new(),
            recent: [0; _],
        }
    }

    #[inline(always)]
    pub fn push(&mut self, text: Option<&str>) {
        let view = match text.map(str::as_bytes) {
            None => note_null(&mut self.nulls, self.count, self.views.len()),
            Some(text) if text.len() <= INLINE_BYTES => inline_view(text),
            Some(text) => self.stored(text),
        };
        self.views.push(view);
    }

    #[inline(never)]
    fn stored(&mut self, text: &[u8]) -> u128 {
        let slot = slot_of(text.as_ptr().addr() as u64, RECENT_BITS);
        let (length, offset) = (
            self.recent[slot] as u32 as usize,
            (self.recent[slot] >> 96) as usize,
        );
        if self.block[offset..][..length] != *text {
            if self.block.len() > BLOCK_BYTES {
                self.full.push(std::mem::take(&mut self.block).into());
                self.recent = [0; _];
            }
            self.recent[slot] = make_view(text, self.full.len() as u32, self.block.len() as u32);
            self.block.extend_from_slice(text);
        }
        self.recent[slot]
    }

    pub fn finish(mut self) -> ArrayRef {
        self.full
            .extend((!self.block.is_empty()).then(|| self.block.into()));
        let nulls = null_buffer(self.nulls, self.views.len());
        // SAFETY: each view is zeros or was made from a `str`, whose bytes it holds or which lie where it says.
        Arc::new(unsafe { StringViewArray::new_unchecked(self.views.into(), self.full, nulls) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_texts_get_the_views_that_arrow_makes() {
        for text in (0..=INLINE_BYTES).map(|length| &b"abcdefghijkl"[..length]) {
            assert_eq!(inline_view(text), make_view(text, 0, 0));
        }
    }
}
