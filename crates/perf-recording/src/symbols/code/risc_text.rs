//! The spelling of aarch64 and RISC-V instructions, by Capstone.

use capstone::{
    Capstone,
    arch::{BuildsCapstone, BuildsCapstoneExtraMode, arm64, riscv},
};

use super::instruction::{Instruction, Machine, Spelling};

fn for_riscv(mode: riscv::ArchMode) -> Option<Capstone> {
    let compressed = [riscv::ArchExtraMode::RiscVC].into_iter();
    let builder = Capstone::new().riscv().mode(mode);
    builder.extra_mode(compressed).build().ok()
}

thread_local! {
    static AARCH64: Option<Capstone> = Capstone::new().arm64().mode(arm64::ArchMode::Arm).build().ok();
    static RISCV32: Option<Capstone> = for_riscv(riscv::ArchMode::RiscV32);
    static RISCV64: Option<Capstone> = for_riscv(riscv::ArchMode::RiscV64);
}

pub(super) fn spell(machine: Machine, bytes: &[u8], instruction: &Instruction) -> Option<Spelling> {
    let decoder = match machine {
        Machine::Aarch64 => &AARCH64,
        Machine::Riscv32 => &RISCV32,
        _ => &RISCV64,
    };
    decoder.with(|decoder| {
        let decoded = decoder
            .as_ref()?
            .disasm_count(bytes, instruction.address, 1)
            .ok()?;
        let decoded = decoded.first()?;
        let mut operands = decoded.op_str()?;
        if instruction.flow.target().is_some() && instruction.reference.is_none() {
            operands = &operands[..operands.rfind(' ').map_or(0, |last| last + 1)];
        }
        Some(Spelling {
            mnemonic: decoded.mnemonic()?.into(),
            operands: operands.into(),
        })
    })
}
