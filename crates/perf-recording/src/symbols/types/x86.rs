//! The steps of x86-64 code.

use iced_x86::{InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use super::steps::{Convention, Effect, Register, SCRATCH, Step, Sum, WORD};
use crate::symbols::code::{
    disassembly::Code,
    instruction::{Flow, Instruction, Machine},
    x86,
};

const RAX: Register = 0;
const RBP: Register = 6;
const RSP: Register = 7;

pub const CONVENTION: Convention = Convention {
    stack_pointer: RSP,
    frame_pointer: RBP,
    result: RAX,
    preserved: &[3, 12, 13, 14, 15],
};

/// The DWARF number of the general register that holds this one.
fn numbered(register: iced_x86::Register) -> Option<Register> {
    const BY_ENCODING: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let whole = register.is_gpr().then(|| register.full_register())?;
    BY_ENCODING.get(whole.number()).copied()
}

fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// `None` for thread-local data, and for a vector of addresses.
fn operand_address(raw: &iced_x86::Instruction) -> Option<Sum> {
    use iced_x86::Register::{FS, GS, None as Absent};
    let (base, index) = (raw.memory_base(), raw.memory_index());
    // The kernel reaches its per-CPU variables by their addresses in the image, plus gs.
    if raw.is_ip_rel_memory_operand() || (raw.segment_prefix() == GS && base == Absent) {
        return (index == Absent).then(|| Sum::address(raw.memory_displacement64()));
    }
    (raw.segment_prefix() != FS).then_some(())?;
    let mut sum = Sum::number(match base.size().max(index.size()) {
        4 => raw.memory_displacement32().cast_signed().into(),
        _ => raw.memory_displacement64().cast_signed(),
    });
    for (register, factor) in [(base, 1), (index, raw.memory_index_scale())] {
        if register != Absent {
            sum = sum.and(numbered(register)?, factor.into());
        }
    }
    Some(sum)
}

#[derive(Clone, Copy)]
enum Operand {
    Register(Register),
    Constant(i64),
    Memory(Sum),
}

/// `None` for what is too small or too large to be a pointer or an index.
fn operand(raw: &iced_x86::Instruction, place: u32) -> Option<Operand> {
    (place < raw.op_count()).then_some(())?;
    match raw.op_kind(place) {
        OpKind::Register if raw.op_register(place).size() < 4 => None,
        OpKind::Register => numbered(raw.op_register(place)).map(Operand::Register),
        OpKind::Memory => operand_address(raw).map(Operand::Memory),
        _ => Some(Operand::Constant(
            raw.try_immediate(place).ok()?.cast_signed(),
        )),
    }
}

fn is_conditional_move(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    [
        Cmova, Cmovae, Cmovb, Cmovbe, Cmove, Cmovg, Cmovge, Cmovl, Cmovle, Cmovne, Cmovno, Cmovnp,
        Cmovns, Cmovo, Cmovp, Cmovs,
    ]
    .contains(&mnemonic)
}

fn on_stack(raw: &iced_x86::Instruction) -> Option<Vec<Effect>> {
    let moved = |bytes| Effect::Set(RSP, Sum::of(RSP, bytes));
    let popped = |register| [Effect::Load(register, Sum::of(RSP, 0)), moved(8)];
    Some(match (raw.mnemonic(), operand(raw, 0)) {
        (Mnemonic::Push, pushed) if raw.stack_pointer_increment() == -8 => {
            let source = match pushed {
                Some(Operand::Register(register)) => Some(register),
                _ => None,
            };
            vec![Effect::Store(Sum::of(RSP, -8), WORD, source), moved(-8)]
        }
        (Mnemonic::Pop, Some(Operand::Register(register))) => popped(register).into(),
        (Mnemonic::Leave, _) => [&[Effect::Set(RSP, Sum::of(RBP, 0))], &popped(RBP)[..]].concat(),
        _ => return None,
    })
}

/// The effects of the instructions with which compilers work out addresses.
fn followed(raw: &iced_x86::Instruction) -> Option<Vec<Effect>> {
    use Mnemonic::*;
    use Operand::{Constant, Memory, Register};
    let is_wide = raw.op0_register().size() == 8 && raw.mnemonic() != Movsxd;
    let (to, mut source) = match (raw.mnemonic(), operand(raw, 0), operand(raw, 1)) {
        (Cdqe, ..) => return Some(vec![Effect::SetNarrow(RAX, Sum::of(RAX, 0))]),
        (Mov, Some(Memory(address)), Some(Register(from))) if raw.op1_register().size() == 8 => {
            return Some(vec![Effect::Store(address, WORD, Some(from))]);
        }
        (_, Some(Register(to)), source) => (to, source),
        _ => return None,
    };
    let mut effects = Vec::new();
    if let Some(Memory(address)) = source.filter(|_| raw.mnemonic() != Lea) {
        effects.push(match is_wide {
            true => Effect::Load(SCRATCH, address),
            false => Effect::Forget(SCRATCH, 1),
        });
        source = Some(Register(SCRATCH));
    }
    let set = |sum| match is_wide {
        true => Effect::Set(to, sum),
        false => Effect::SetNarrow(to, sum),
    };
    let times = |register, factor| set(Sum::default().and(register, factor));
    effects.push(match (raw.mnemonic(), source, operand(raw, 2)) {
        (Mov | Movsxd, Some(Register(from)), _) => set(Sum::of(from, 0)),
        (Xchg, Some(Register(SCRATCH)), _) => set(Sum::of(SCRATCH, 0)),
        (Mov, Some(Constant(value)), _) => set(Sum::number(value)),
        (Lea, Some(Memory(address)), _) => set(address),
        (Xor | Sub, Some(Register(from)), _) if from == to => set(Sum::number(0)),
        (Add, Some(Register(from)), _) => set(Sum::of(to, 0).and(from, 1)),
        (Sub, Some(Register(from)), _) => set(Sum::of(to, 0).and(from, -1)),
        (Add, Some(Constant(value)), _) => set(Sum::of(to, value)),
        (Sub, Some(Constant(value)), _) => set(Sum::of(to, value.wrapping_neg())),
        (Inc, ..) => set(Sum::of(to, 1)),
        (Dec, ..) => set(Sum::of(to, -1)),
        (Neg, ..) => times(to, -1),
        (Shl | Sal, Some(Constant(count @ 0..32)), _) => times(to, 1 << count),
        (Imul, Some(Register(from)), Some(Constant(factor))) => times(from, factor),
        (Imul, Some(Register(from)), None) => Effect::Multiply(to, [to, from]),
        (And, Some(Constant(mask)), _) => Effect::Forget(to, 1 << mask.trailing_zeros().min(31)),
        (mnemonic, Some(Register(from)), _) if is_wide && is_conditional_move(mnemonic) => {
            Effect::Choose(to, [to, from])
        }
        _ => return None,
    });
    Some(effects)
}

fn step(raw: &iced_x86::Instruction, flow: Flow, factory: &mut InstructionInfoFactory) -> Step {
    use Mnemonic::*;
    let is_padding = matches!(raw.mnemonic(), Nop | Int3);
    let memory = (0..raw.op_count()).find(|&place| raw.op_kind(place) == OpKind::Memory);
    let access = memory
        .filter(|_| !is_padding && !matches!(raw.mnemonic(), Lea | Reservednop))
        .and_then(|_| operand_address(raw))
        .map(|address| (address, raw.memory_size().size().max(1) as u64));
    let forgotten = || {
        let info = factory.info(raw);
        let written = (info.used_registers().iter()).filter(|used| writes(used.access()));
        let stored = access.filter(|_| memory.is_some_and(|place| writes(info.op_access(place))));
        let store = stored.map(|(address, size)| Effect::Store(address, size, None));
        let forget = written.filter_map(|used| Some(Effect::Forget(numbered(used.register())?, 1)));
        store.into_iter().chain(forget).collect()
    };
    Step {
        effects: match flow {
            Flow::Call(_) | Flow::Return => Vec::new(),
            _ => (on_stack(raw).or_else(|| followed(raw))).unwrap_or_else(forgotten),
        },
        access,
        fuses_with_branch: matches!(
            raw.mnemonic(),
            Cmp | Test | Add | Sub | And | Or | Xor | Inc | Dec
        ),
        is_padding,
    }
}

pub fn steps(code: &Code, instructions: &[Instruction]) -> Vec<Step> {
    let mut factory = InstructionInfoFactory::new();
    let of = |it: &Instruction| match x86::raw(Machine::X86_64, code.bytes_of(it), it.address) {
        Some(raw) => step(&raw, it.flow, &mut factory),
        None => Step::default(),
    };
    instructions.iter().map(of).collect()
}
