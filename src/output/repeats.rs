//! Most cells of a column are like one shortly before, and copying that is faster than formatting and quoting again.

const SLOT_BITS: u32 = 10;
/// So many bytes are copied without a call, and cut afterwards.
const SHORT: usize = 32;

/// By a value's identity, where its text lies in one buffer.
pub struct Repeats(Box<[Written; 1 << SLOT_BITS]>);

#[derive(Clone, Copy, Default)]
struct Written {
    identity: u128,
    start: usize,
    /// 0 while the slot is free.
    length: usize,
}

impl Repeats {
    pub fn new() -> Self {
        Self(Box::new([Written::default(); _]))
    }

    /// Appends the text of a value to `out`, which must be the same buffer each time.
    #[inline(always)]
    pub fn write(&mut self, identity: u128, out: &mut Vec<u8>, format: impl FnOnce(&mut Vec<u8>)) {
        let folded = identity as u64 ^ ((identity >> 64) as u64).rotate_left(40);
        let slot =
            &mut self.0[(folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize];
        let end = out.len();
        if slot.identity != identity || slot.length == 0 {
            format(out);
            *slot = Written {
                identity,
                start: end,
                length: out.len() - end,
            };
        } else if let Some(&short) = out[slot.start..]
            .first_chunk::<SHORT>()
            .filter(|_| slot.length <= SHORT)
        {
            out.extend_from_slice(&short);
            out.truncate(end + slot.length);
        } else {
            out.extend_from_within(slot.start..slot.start + slot.length);
        }
    }
}
