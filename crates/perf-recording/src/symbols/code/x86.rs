//! x86 code of 32 and 64 bits, by the crate iced-x86.

use std::cell::RefCell;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpKind, Register,
};

use super::instruction::{Flow, Instruction, Machine, Spelling, Syntax};

const FWAIT: u8 = 0x9b;

/// The instruction at the start of `bytes`, as iced has it.
pub fn raw(machine: Machine, bytes: &[u8], address: u64) -> Option<iced_x86::Instruction> {
    let bitness = if machine == Machine::I386 { 32 } else { 64 };
    let decoded = Decoder::with_ip(bitness, bytes, address, DecoderOptions::NONE).decode();
    (!decoded.is_invalid()).then_some(decoded)
}

/// Assemblers and objdump take a `fwait` and the x87 instruction after it as one. Tells whether there was such a pair.
fn with_wait(
    machine: Machine,
    bytes: &[u8],
    address: u64,
) -> Option<(iced_x86::Instruction, bool)> {
    if let [FWAIT, 0xd8..=0xdf, ..] = bytes
        && let Some(awaited) = raw(machine, &bytes[1..], address.wrapping_add(1))
    {
        return Some((awaited, true));
    }
    Some((raw(machine, bytes, address)?, false))
}

fn direct_target(decoded: &iced_x86::Instruction) -> Option<u64> {
    matches!(
        decoded.op0_kind(),
        OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64
    )
    .then(|| decoded.near_branch_target())
}

pub(super) fn decode(machine: Machine, bytes: &[u8], address: u64) -> Option<Instruction> {
    let (decoded, is_awaited) = with_wait(machine, bytes, address)?;
    let target = direct_target(&decoded);
    let flow = match decoded.flow_control() {
        _ if matches!(decoded.mnemonic(), Mnemonic::Int3 | Mnemonic::Hlt) => Flow::Trap,
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump(target),
        // iced counts system calls and the like as calls too.
        FlowControl::Call | FlowControl::IndirectCall if decoded.mnemonic() == Mnemonic::Call => {
            Flow::Call(target)
        }
        FlowControl::Return => Flow::Return,
        FlowControl::Exception => Flow::Trap,
        _ => target.map_or(Flow::Next, Flow::Branch),
    };
    Some(Instruction {
        reference: decoded
            .is_ip_rel_memory_operand()
            .then(|| decoded.ip_rel_memory_address()),
        ..Instruction::new(address, decoded.len() + usize::from(is_awaited), flow)
    })
}

fn like_objdump(mut formatter: Box<dyn Formatter>, syntax: Syntax) -> RefCell<Box<dyn Formatter>> {
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_rip_relative_addresses(true);
    options.set_show_zero_displacements(true);
    options.set_show_branch_size(false);
    if syntax == Syntax::Intel {
        options.set_memory_size_options(MemorySizeOptions::Always);
        options.set_uppercase_keywords(true);
    }
    RefCell::new(formatter)
}

thread_local! {
    static ATT: RefCell<Box<dyn Formatter>> = like_objdump(Box::new(GasFormatter::new()), Syntax::Att);
    static INTEL: RefCell<Box<dyn Formatter>> = like_objdump(Box::new(IntelFormatter::new()), Syntax::Intel);
}

pub(super) fn spell(
    machine: Machine,
    bytes: &[u8],
    address: u64,
    syntax: Syntax,
) -> Option<Spelling> {
    let (decoded, is_awaited) = with_wait(machine, bytes, address)?;
    let (mut mnemonic, mut operands) = (String::new(), String::new());
    let formatter = if syntax == Syntax::Att { &ATT } else { &INTEL };
    formatter.with_borrow_mut(|formatter| {
        let has_index = decoded.memory_index() != Register::None;
        formatter.options_mut().set_always_show_scale(has_index);
        formatter.format_mnemonic(&decoded, &mut mnemonic);
        if direct_target(&decoded).is_none() {
            formatter.format_all_operands(&decoded, &mut operands);
        }
    });
    // objdump leaves out the size where it is that of a pointer, so that all calls have one name.
    if let Some(bare) = mnemonic.strip_suffix(['q', 'l'])
        && ["call", "jmp", "push", "pop"]
            .iter()
            .any(|name| bare.ends_with(name))
    {
        mnemonic.pop();
    }
    if is_awaited {
        // The n in `fnstcw` stands for "no wait".
        mnemonic = match mnemonic.strip_prefix("fn") {
            Some(rest) if rest != "op" => format!("f{rest}"),
            _ => format!("fwait {mnemonic}"),
        };
    }
    Some(Spelling { mnemonic, operands })
}
