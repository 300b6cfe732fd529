//! What unwinding must know of each architecture. Registers go by their DWARF numbers.

use crate::format::sample::Registers;

pub(crate) struct Architecture {
    pub word_size: u64,
    pub sp: usize,
    pub fp: usize,
    /// Without one, a call pushes the return address.
    pub link: Option<usize>,
    /// Pointer authentication and the mark of Thumb code fill the other bits.
    pub address_mask: u64,
    /// How many words from where the frame pointer points lies the caller's, which the return address follows.
    /// 32-bit Arm has no one layout.
    pub frame_record: Option<i64>,
    /// For each register and last the pc: its number in a sample, and its place in a signal frame.
    pub in_sample: &'static [u32],
    pub in_signal_frame: &'static [u32],
}

const X86_64: Architecture = Architecture {
    word_size: 8,
    sp: 7,
    fp: 6,
    link: None,
    address_mask: u64::MAX,
    frame_record: Some(0),
    in_sample: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8],
    in_signal_frame: &[13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16],
};

const I386: Architecture = Architecture {
    word_size: 4,
    sp: 4,
    fp: 5,
    link: None,
    address_mask: u64::MAX >> 32,
    frame_record: Some(0),
    in_sample: &[0, 2, 3, 1, 7, 6, 4, 5, 8],
    in_signal_frame: &[11, 10, 9, 8, 7, 6, 5, 4, 14],
};

/// Registers whose numbers are the same everywhere, and then the pc.
const fn in_order<const COUNT: usize>(pc: u32) -> [u32; COUNT] {
    let (mut numbers, mut index) = ([pc; COUNT], 0);
    while index + 1 < COUNT {
        numbers[index] = index as u32;
        index += 1;
    }
    numbers
}

pub(crate) const AARCH64: Architecture = Architecture {
    word_size: 8,
    sp: 31,
    fp: 29,
    link: Some(30),
    address_mask: u64::MAX >> 16,
    frame_record: Some(0),
    in_sample: &in_order::<33>(32),
    in_signal_frame: &in_order::<33>(32),
};

const ARM: Architecture = Architecture {
    word_size: 4,
    sp: 13,
    fp: 11,
    link: Some(14),
    address_mask: 0xffff_fffe,
    frame_record: None,
    in_sample: &in_order::<16>(15),
    in_signal_frame: &in_order::<16>(15),
};

const ARM_ON_AARCH64: Architecture = Architecture {
    in_sample: &in_order::<16>(32),
    ..ARM
};

/// The pc has the place of the register that is always zero.
const RISCV64: Architecture = Architecture {
    word_size: 8,
    sp: 2,
    fp: 8,
    link: Some(1),
    address_mask: u64::MAX,
    frame_record: Some(-2),
    in_sample: &in_order::<33>(0),
    in_signal_frame: &in_order::<33>(0),
};

const RISCV32: Architecture = Architecture {
    word_size: 4,
    address_mask: u64::MAX >> 32,
    ..RISCV64
};

impl Architecture {
    /// `machine` is as `uname -m` prints it.
    #[inline]
    pub fn of(machine: Option<&str>, sampled: Registers) -> Option<&'static Self> {
        // A killed recorder names no machine, but the registers that it asked for tell.
        let by_mask = || match sampled.mask & 0x1_ffff_ffff {
            0xff_0fff => Some("x86_64"),
            0x1_ffff_ffff => Some("aarch64"),
            0xffff_ffff => Some("riscv64"),
            _ => None,
        };
        Some(match (machine.or_else(by_mask)?, sampled.is_64_bit) {
            ("x86_64", true) => &X86_64,
            ("x86_64" | "i386" | "i486" | "i586" | "i686", false) => &I386,
            ("aarch64", true) => &AARCH64,
            ("aarch64", false) => &ARM_ON_AARCH64,
            ("riscv64", true) => &RISCV64,
            ("riscv64" | "riscv32", false) => &RISCV32,
            (arm, false) if arm.starts_with("arm") && arm.ends_with('l') => &ARM,
            _ => return None,
        })
    }
}
