//! `perf_branch_entry`: one entry of a sample's branch stack.

use super::bytes::Endian;

#[derive(Clone, Copy)]
pub struct Branch {
    pub from: u64,
    /// A trace may leave it out.
    pub to: Option<u64>,
    flags: u64,
    endian: Endian,
}

impl Branch {
    pub(crate) fn new(from: u64, to: u64, flags: u64, endian: Endian) -> Self {
        Self {
            from,
            to: Some(to),
            flags,
            endian,
        }
    }

    pub(super) fn traced(from: u64, to: Option<u64>, flags: u64) -> Self {
        Self {
            from,
            to,
            flags,
            endian: Endian::Little,
        }
    }

    fn bits(self, first_bit: u32, width: u32) -> usize {
        self.endian.bit_field(self.flags, first_bit, width) as usize
    }

    /// Unknown when the CPU set neither the mispredicted nor the predicted bit.
    pub fn mispredicted(self) -> Option<bool> {
        (self.bits(0, 1) | self.bits(1, 1) == 1).then(|| self.bits(0, 1) == 1)
    }

    pub fn in_transaction(self) -> bool {
        self.bits(2, 1) == 1
    }

    pub fn is_abort(self) -> bool {
        self.bits(3, 1) == 1
    }

    pub fn cycles(self) -> Option<usize> {
        Some(self.bits(4, 16)).filter(|&cycles| cycles != 0)
    }

    /// `machine` is as `uname -m` prints it.
    pub fn kind(self, machine: Option<&str>) -> Option<&'static str> {
        const KINDS: [&str; 14] = [
            "conditional",
            "jump",
            "indirect jump",
            "call",
            "indirect call",
            "return",
            "system call",
            "system return",
            "conditional call",
            "conditional return",
            "exception return",
            "interrupt",
            "system error",
            "no transaction",
        ];
        const FAULTS: [&str; 3] = ["alignment fault", "data fault", "instruction fault"];
        const OF_AARCH64: [&str; 5] = [
            "fast interrupt",
            "debug halt",
            "debug exit",
            "debug instruction",
            "debug data",
        ];
        const OF_OTHERS: [&str; 5] = ["arch 1", "arch 2", "arch 3", "arch 4", "arch 5"];
        // The last value stands for those of a second field.
        KINDS
            .get(self.bits(20, 4).checked_sub(1)?)
            .copied()
            .or_else(|| {
                let own = if machine == Some("aarch64") {
                    OF_AARCH64
                } else {
                    OF_OTHERS
                };
                FAULTS.into_iter().chain(own).nth(self.bits(26, 4))
            })
    }

    pub fn speculation(self) -> Option<&'static str> {
        ["wrong path", "not speculative", "right path"]
            .get(self.bits(24, 2).checked_sub(1)?)
            .copied()
    }

    pub fn privilege(self) -> Option<&'static str> {
        ["user", "kernel", "hypervisor"]
            .get(self.bits(30, 3).checked_sub(1)?)
            .copied()
    }

    /// Only a hardware trace has such branches.
    pub fn is_not_taken(self) -> bool {
        self.bits(33, 1) == 1
    }
}
