//! Parquet's encodings of integers. Widths are rounded up so that no value straddles a byte, which packs several times
//! faster, and lets zstd find the repeats.

/// DELTA_BINARY_PACKED has a least difference for each block, and a width for each of its four parts.
const BLOCK: usize = 128;
const MINIBLOCK: usize = 32;

fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_zigzag(value: i64, out: &mut Vec<u8>) {
    put_varint((value << 1 ^ value >> 63).cast_unsigned(), out);
}

/// The bits that [`put_runs`] takes for values up to `most`.
pub fn width_for(most: u32) -> u32 {
    (u32::BITS - most.leading_zeros()).next_power_of_two()
}

/// One run of the hybrid encoding, for `count` equal values.
pub fn put_repeated(value: u32, count: usize, width: u32, out: &mut Vec<u8>) {
    put_varint((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// One run of it, for values of one bit that are packed already.
pub fn put_bits(bytes: &[u8], out: &mut Vec<u8>) {
    put_varint((bytes.len() as u64) << 1 | 1, out);
    out.extend_from_slice(bytes);
}

/// The hybrid of repeats and packed bits. `width` is a power of two.
pub fn put_runs(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let Some(&first) = values.first() else { return };
    if is_constant(values) {
        return put_repeated(first, values.len(), width, out);
    }
    let groups = values.len().div_ceil(8);
    put_varint((groups as u64) << 1 | 1, out);
    let end = out.len() + groups * width as usize;
    match width {
        1 => pack_in_bytes::<8>(values, out),
        2 => pack_in_bytes::<4>(values, out),
        4 => pack_in_bytes::<2>(values, out),
        8 => out.extend(values.iter().map(|&value| value as u8)),
        16 => out.extend(
            values
                .iter()
                .flat_map(|&value| (value as u16).to_le_bytes()),
        ),
        _ => out.extend(values.iter().flat_map(|value| value.to_le_bytes())),
    }
    out.resize(end, 0);
}

/// It tests many values at a time, and stops early.
#[inline]
pub fn is_constant<T: PartialEq>(values: &[T]) -> bool {
    let is_like_first = |all, value: &T| all & (*value == values[0]);
    values
        .chunks(64)
        .all(|part| part.iter().fold(true, is_like_first))
}

fn pack_in_bytes<const PER_BYTE: usize>(values: &[u32], out: &mut Vec<u8>) {
    let byte = |values: &[u32]| {
        let placed = values
            .iter()
            .enumerate()
            .map(|(place, value)| value << (place * 8 / PER_BYTE));
        placed.sum::<u32>() as u8
    };
    let (whole, rest) = values.as_chunks::<PER_BYTE>();
    out.extend(whole.iter().map(|values| byte(values)));
    out.extend((!rest.is_empty()).then(|| byte(rest)));
}

/// DELTA_BINARY_PACKED.
pub fn put_differences(values: &[i64], out: &mut Vec<u8>) {
    for number in [BLOCK, BLOCK / MINIBLOCK, values.len()] {
        put_varint(number as u64, out);
    }
    put_zigzag(values.first().copied().unwrap_or(0), out);
    let later = values.get(1..).unwrap_or_default();
    for (before, block) in values.chunks(BLOCK).zip(later.chunks(BLOCK)) {
        let mut differences = [0; BLOCK];
        for ((difference, value), before) in differences.iter_mut().zip(block).zip(before) {
            *difference = value.wrapping_sub(*before);
        }
        let least = differences[..block.len()]
            .iter()
            .copied()
            .min()
            .unwrap_or(0);
        differences[block.len()..].fill(least);
        put_zigzag(least, out);
        let widths_at = out.len();
        out.extend([0; BLOCK / MINIBLOCK]);
        for (index, part) in differences.as_chunks::<MINIBLOCK>().0.iter().enumerate() {
            let excesses = part.map(|difference| difference.wrapping_sub(least));
            let all_bits = excesses.iter().fold(0, |all, excess| all | excess);
            let size = (i64::BITS - all_bits.leading_zeros()).div_ceil(8) as usize;
            // Each value overwrites the zeros at the top of the one before.
            let mut packed = [0; 8 * MINIBLOCK];
            for (place, excess) in excesses.into_iter().enumerate() {
                packed[place * size..][..8].copy_from_slice(&excess.to_le_bytes());
            }
            out[widths_at + index] = 8 * size as u8;
            out.extend_from_slice(&packed[..MINIBLOCK * size]);
        }
    }
}
