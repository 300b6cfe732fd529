//! The few instructions that tell what kind of place a stack leads to.

use object::Architecture::{self, Aarch64, Arm, I386, Riscv32, Riscv64, X86_64};

/// If `code` returns from a signal handler: how far above the stack pointer the interrupted registers lie.
pub fn signal_frame(architecture: Architecture, code: &[u8]) -> Option<u64> {
    let trampolines: &[(&[u8], u64)] = match architecture {
        // mov $15, %rax; syscall
        X86_64 => &[(&[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05], 40)],
        // pop %eax; mov $119, %eax; int $0x80, and for a frame with siginfo mov $173, %eax; int $0x80
        I386 => &[
            (&[0x58, 0xb8, 0x77, 0, 0, 0, 0xcd, 0x80], 4),
            (&[0xb8, 0xad, 0, 0, 0, 0xcd, 0x80], 160),
        ],
        // mov x8, #139; svc #0
        Aarch64 => &[(&[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4], 312)],
        // mov r7, #119 or #173; svc #0, in Arm and in Thumb code
        Arm => &[
            (&[0x77, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef], 32),
            (&[0xad, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef], 160),
            (&[0x4f, 0xf0, 0x77, 0x07, 0, 0xdf], 32),
            (&[0x4f, 0xf0, 0xad, 0x07, 0, 0xdf], 160),
        ],
        // li a7, 139; ecall
        Riscv64 => &[(&[0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0], 304)],
        Riscv32 => &[(&[0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0], 288)],
        _ => &[],
    };
    trampolines
        .iter()
        .find(|(bytes, _)| code.starts_with(bytes))
        .map(|(_, offset)| *offset)
}

/// Whether `code` may end in a call. Only a no is certain.
pub fn may_end_in_call(architecture: Architecture, code: &[u8]) -> bool {
    let word = code
        .last_chunk()
        .map_or(0, |word| u32::from_le_bytes(*word));
    let (low, high) = (word & 0xffff, word >> 16);
    match architecture {
        X86_64 | I386 => {
            let from_end =
                |length: usize| code.len().checked_sub(length).map(|start| &code[start..]);
            let is_indirect =
                |length| matches!(from_end(length), Some([0xff, mode, ..]) if mode >> 3 & 7 == 2);
            matches!(from_end(5), Some([0xe8, ..])) || [2, 3, 4, 6, 7].into_iter().any(is_indirect)
        }
        // bl, and blr with or without authentication
        Aarch64 => word >> 26 == 0x25 || word & 0xfeff_0000 == 0xd63f_0000,
        // bl and both kinds of blx in Arm code, and then in Thumb code
        Arm => {
            (word >> 24 & 0xf == 0xb || word >> 25 == 0x7d || word & 0x0fff_fff0 == 0x012f_ff30)
                || (low >> 11 == 0x1e && high >> 14 == 3 || high & 0xff87 == 0x4780)
        }
        // jal and jalr that link, c.jalr and c.jal
        Riscv64 | Riscv32 => {
            (word & 0x77 == 0x67 && word >> 7 & 31 != 0)
                || high & 0xf07f == 0x9002
                || high & 0xe003 == 0x2001
        }
        _ => true,
    }
}

/// Where the direct call at the start of `code` leads. `code` lies at `address`.
pub fn call_target(architecture: Architecture, code: &[u8], address: u64) -> Option<u64> {
    match (architecture, code) {
        (X86_64 | I386, [0xe8, rest @ ..]) => Some(
            address
                .wrapping_add(5)
                .wrapping_add_signed(i32::from_le_bytes(*rest.first_chunk()?).into()),
        ),
        (Aarch64, _) => {
            let word =
                Some(u32::from_le_bytes(*code.first_chunk()?)).filter(|word| word >> 26 == 0x25)?;
            Some(address.wrapping_add_signed(((word << 6) as i32 >> 4).into()))
        }
        _ => None,
    }
}
