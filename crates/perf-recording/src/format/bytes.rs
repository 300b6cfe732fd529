//! Checked reads in the writer's byte order.

use std::{borrow::Cow, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Endian {
    #[default]
    Little,
    Big,
}

macro_rules! integers {
    ($($name:ident),*) => {
        impl Endian {$(
            #[inline]
            pub fn $name(self, bytes: &[u8], at: usize) -> Option<$name> {
                let raw = *bytes.get(at..)?.first_chunk()?;
                Some(match self {
                    Self::Little => $name::from_le_bytes(raw),
                    Self::Big => $name::from_be_bytes(raw),
                })
            }
        )*}

        impl Reader<'_> {$(
            #[inline]
            pub fn $name(&mut self) -> Option<$name> {
                self.endian.$name(self.take(size_of::<$name>())?, 0)
            }
        )*}
    };
}
integers!(u8, u16, u32, i32, u64);

impl Endian {
    /// A C bit field, which big-endian compilers allocate from the top of the word.
    #[inline]
    pub fn bit_field(self, word: u64, first_bit: u32, width: u32) -> u64 {
        let shift = if self == Self::Big {
            64 - first_bit - width
        } else {
            first_bit
        };
        (word >> shift) & ((1 << width) - 1)
    }

    /// The whole 64-bit words of `bytes`.
    #[inline]
    pub fn words(self, bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> + Clone {
        bytes.as_chunks().0.iter().map(move |word| match self {
            Self::Little => u64::from_le_bytes(*word),
            Self::Big => u64::from_be_bytes(*word),
        })
    }
}

/// A cursor whose reads give `None` past the end.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub rest: &'a [u8],
    pub endian: Endian,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(rest: &'a [u8], endian: Endian) -> Self {
        Self { rest, endian }
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }

    /// Bytes after a 32-bit length.
    #[inline]
    pub fn sized32(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    /// Bytes after a 64-bit length.
    pub fn sized64(&mut self) -> Option<&'a [u8]> {
        let length = self.u64()?;
        self.take(length.try_into().ok()?)
    }

    /// The bytes of `count` 64-bit words.
    #[inline]
    pub fn word_bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.take(count.checked_mul(8)?.try_into().ok()?)
    }

    /// NUL-padded text after a 32-bit length.
    pub fn string(&mut self) -> Option<String> {
        Some(text(self.sized32()?).into_owned())
    }

    /// The bytes before the next NUL, which is consumed too.
    pub fn terminated(&mut self) -> Option<&'a [u8]> {
        let length = memchr::memchr(0, self.rest)?;
        Some(&self.take(length + 1)?[..length])
    }

    /// Items after a 32-bit count. The list grows only as items are read, so a false count is harmless.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.u32()?).map(|_| item(self)).collect()
    }
}

/// The text before the first NUL.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())])
}

/// The bytes before the first NUL, which need not be text.
pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(
        &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())],
    ))
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// `length` bytes at `offset`, where both come from the file.
pub fn section(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes
        .get(offset.try_into().ok()?..)?
        .get(..length.try_into().ok()?)
}

/// Asks the CPU for the item at `at`, which may lie beyond `items`.
#[inline(always)]
pub fn prefetch<T>(items: &[T], at: usize) {
    let address = items.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it neither faults nor reads, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0)
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks the CPU for the records some way after one of `size` bytes at `at`. Each record's size tells where
/// the next one starts, so a walk would otherwise wait for memory at every record.
#[inline(always)]
pub fn prefetch_after(bytes: &[u8], at: usize, size: usize) {
    const DISTANCE: usize = 2048;
    if size < DISTANCE {
        [DISTANCE, DISTANCE + 64]
            .into_iter()
            .for_each(|ahead| prefetch(bytes, at + ahead));
    } else {
        // Samples with stack dumps are mostly of one size, and are read at their two ends.
        (0..6).for_each(|line| prefetch(bytes, at + 4 * size - 8 + 64 * line));
    }
}
