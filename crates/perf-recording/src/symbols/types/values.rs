//! What is known of a register's value without running the program.

use crate::symbols::dwarf::types::TypeId;

/// What a value is a distance from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// Nothing: it is a number, or a pointer that we know nothing of.
    Zero,
    /// Address 0 of the binary.
    Image,
    /// Number 0 is the canonical frame address. The others are places to which the stack pointer was moved by an
    /// unknown distance.
    Frame(usize),
    /// The start of an object of this type.
    Object(TypeId),
}

/// `base + offset + stride * n`, for some unknown `n`. With a stride of 0 it is exact.
///
/// `offset` is not reduced by the stride. It stays that of the first turn of a loop, or of index 0, and so tells which
/// of two arrays is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Value {
    pub base: Base,
    pub offset: i64,
    pub stride: i64,
    /// Values with the same label have the same `n`, which shows that `8 * n - n` is a multiple of 7.
    pub label: Option<usize>,
    /// If another path through the code gives another offset, how far that is from this one.
    pub spread: i64,
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn common_stride(a: i64, b: i64) -> i64 {
    gcd(a.unsigned_abs(), b.unsigned_abs())
        .try_into()
        .unwrap_or(1)
}

impl Value {
    pub const UNKNOWN: Self = Self::multiple_of(1);

    pub const fn exact(base: Base, offset: i64) -> Self {
        Self {
            base,
            offset,
            stride: 0,
            label: None,
            spread: 0,
        }
    }

    pub const fn multiple_of(stride: i64) -> Self {
        Self {
            stride,
            ..Self::exact(Base::Zero, 0)
        }
    }

    pub fn is_pointer(self) -> bool {
        self.base != Base::Zero
    }

    pub fn number(self) -> Option<i64> {
        (!self.is_pointer() && self.stride == 0).then_some(self.offset)
    }

    /// The frame and the offset into it, for an exact place on the stack.
    pub fn slot(self) -> Option<(usize, i64)> {
        match self.base {
            Base::Frame(frame) if self.stride == 0 => Some((frame, self.offset)),
            _ => None,
        }
    }

    /// The same, give or take any multiple of `stride`.
    pub fn stepping_by(self, stride: i64) -> Self {
        Self {
            stride: common_stride(self.stride, stride),
            label: None,
            ..self
        }
    }

    /// `None` for a multiple of a pointer.
    pub fn times(self, factor: i64) -> Option<Self> {
        (factor == 1 || !self.is_pointer()).then_some(())?;
        Some(Self {
            offset: self.offset.wrapping_mul(factor),
            stride: self.stride.checked_mul(factor)?,
            spread: self.spread.wrapping_mul(factor),
            ..self
        })
    }

    /// `None` for two pointers.
    pub fn plus(self, other: Self) -> Option<Self> {
        let (stride, label) = match (self.stride, other.stride) {
            (0, stride) => (stride, other.label),
            (stride, 0) => (stride, self.label),
            (a, b) if self.label.is_some() && self.label == other.label => {
                (a.checked_add(b)?, self.label)
            }
            (a, b) => (common_stride(a, b), None),
        };
        let base = match (self.base, other.base) {
            (base, Base::Zero) | (Base::Zero, base) => base,
            _ => return None,
        };
        let mut offset = self.offset.wrapping_add(other.offset);
        // An index such as `letter - 'a'` starts at 0, and not before its array.
        if base == Base::Zero && offset < 0 {
            offset = offset.checked_rem_euclid(stride).unwrap_or(offset);
        }
        Some(Self {
            base,
            offset,
            stride,
            label,
            spread: if self.spread == 0 {
                other.spread
            } else {
                self.spread
            },
        })
    }

    /// What holds for both, where two paths meet. `is_repeat` is for a path that closes a loop. `is_same` compares types.
    pub fn joined(
        self,
        other: Self,
        is_repeat: bool,
        is_same: impl Fn(TypeId, TypeId) -> bool,
    ) -> Self {
        match (self.base, other.base) {
            _ if self == other => return self,
            // A null pointer is never followed.
            (Base::Zero, Base::Object(_)) if self.number() == Some(0) => return other,
            (Base::Object(_), Base::Zero) if other.number() == Some(0) => return self,
            (Base::Object(a), Base::Object(b)) if is_same(a, b) => {}
            (a, b) if a == b => {}
            _ => return Self::UNKNOWN,
        }
        let distance = other.offset.wrapping_sub(self.offset);
        let mut joined = self.stepping_by(common_stride(other.stride, distance));
        if !is_repeat && joined.spread == 0 {
            match (self.is_pointer(), self.stride, other.stride) {
                (true, ..) | (false, 0, 0) => {
                    joined.spread = if distance == 0 {
                        other.spread
                    } else {
                        distance
                    }
                }
                // A limit says less about where an index starts than the index does.
                (false, 0, _) => joined.offset = other.offset,
                _ => {}
            }
        }
        joined
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn multiples_of_one_number_add_up() {
        let index = Value {
            label: Some(1),
            ..Value::UNKNOWN
        };
        let sum = |other: Value| index.times(8)?.plus(other.times(-1)?);
        assert_eq!(sum(index).unwrap().stride, 7);
        assert_eq!(sum(Value::UNKNOWN).unwrap().stride, 1);
    }

    #[test]
    fn a_pointer_that_a_loop_moves_keeps_its_first_offset() {
        let at = |offset| Value::exact(Base::Object(0), offset);
        let joined = at(16).joined(at(64), true, |a, b| a == b);
        assert_eq!((joined.offset, joined.stride, joined.spread), (16, 48, 0));
        let other = Value::exact(Base::Object(1), 16);
        assert_eq!(at(16).joined(other, false, |a, b| a == b), Value::UNKNOWN);
    }
}
