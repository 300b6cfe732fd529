//! One step up a recorded stack, by a binary's call frame information. Works for x86-64 and aarch64 on any host.

use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder,
    aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64},
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};

use super::{blob::Blob, elf::Elf};
use crate::format::sample::Registers;

/// User addresses have 48 bits; pointer authentication fills the rest.
const AARCH64_ADDRESS_MASK: u64 = u64::MAX >> 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy)]
pub struct Cursor {
    architecture: Architecture,
    pub pc: u64,
    /// Whether `pc` follows a call, as opposed to being an interrupted instruction.
    pub is_return_address: bool,
    pub sp: u64,
    fp: u64,
    lr: u64,
}

/// The copy of the stack in a sample.
pub struct StackDump<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl StackDump<'_> {
    fn word(&self, address: u64) -> Result<u64, Stop> {
        let offset = address.checked_sub(self.start).ok_or(Stop::Failed)?;
        let word = usize::try_from(offset).ok().and_then(|offset| self.bytes.get(offset..)?.first_chunk());
        word.map(|word| u64::from_le_bytes(*word)).ok_or(Stop::PastDump)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The outermost frame.
    Root,
    PastDump,
    Failed,
}

impl Cursor {
    pub fn new(machine: Option<&str>, registers: Registers) -> Option<Self> {
        let (architecture, [pc, sp, fp, lr]) = match machine.filter(|_| registers.is_64_bit)? {
            "x86_64" => (Architecture::X86_64, [8, 7, 6, 8]),
            "aarch64" => (Architecture::Aarch64, [32, 31, 29, 30]),
            _ => return None,
        };
        let (fp, lr) = (registers.get(fp).unwrap_or(0), registers.get(lr).unwrap_or(0));
        Some(Self {
            architecture,
            pc: registers.get(pc)?,
            is_return_address: false,
            sp: registers.get(sp)?,
            fp,
            lr,
        })
    }

    /// Follows the frame pointer, for generated code that has no tables.
    pub fn step_by_frame_pointer(&mut self, stack: &StackDump) -> Result<(), Stop> {
        if self.fp < self.sp {
            return Err(Stop::Failed);
        }
        let (pc, fp) = (stack.word(self.fp.saturating_add(8))?, stack.word(self.fp)?);
        *self = Self { pc, is_return_address: true, sp: self.fp.saturating_add(16), fp, ..*self };
        Ok(())
    }

    /// Restores the registers that the kernel saved in the signal frame at the stack pointer.
    pub fn step_through_signal(&mut self, stack: &StackDump) -> Result<(), Stop> {
        let (first_register, [pc, sp, fp, lr]) = match self.architecture {
            Architecture::X86_64 => (40, [16, 15, 10, 16]),
            Architecture::Aarch64 => (312, [32, 31, 29, 30]),
        };
        let saved = |register: u64| stack.word(self.sp.saturating_add(first_register + 8 * register));
        *self = Self {
            pc: saved(pc)?,
            is_return_address: false,
            sp: saved(sp)?,
            fp: saved(fp)?,
            lr: saved(lr)?,
            ..*self
        };
        Ok(())
    }
}

/// Whether `code` is the trampoline that returns from a signal handler.
pub(super) fn is_signal_return(code: &[u8]) -> bool {
    // mov $15, %rax; syscall
    const X86_64: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
    // mov x8, #139; svc #0
    const AARCH64: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];
    code.starts_with(X86_64) || code.starts_with(AARCH64)
}

enum Tables {
    X86_64(UnwinderX86_64<Blob>),
    Aarch64(UnwinderAarch64<Blob>),
}

pub struct UnwindTables {
    tables: Tables,
}

/// Rules that were looked up before. One per thread.
#[derive(Default)]
pub struct UnwindCache {
    x86_64: Option<CacheX86_64>,
    aarch64: Option<CacheAarch64>,
}

impl UnwindTables {
    pub fn load(runtime: &Elf, debug: Option<&Elf>) -> Option<Self> {
        let start = runtime.segments.iter().map(|segment| segment.addresses.start).min()?;
        let end = runtime.segments.iter().map(|segment| segment.addresses.end).max()?;
        let placed = |name| {
            let (address, bytes) = runtime.section(name)?;
            Some((address..address.checked_add(bytes.len() as u64)?, bytes))
        };
        let ((eh_frame_svma, eh_frame), (eh_frame_hdr_svma, eh_frame_hdr)) =
            (placed(".eh_frame").unzip(), placed(".eh_frame_hdr").unzip());
        let debug_frame = debug.unwrap_or(runtime).section(".debug_frame").map(|section| section.1);
        // Code built without unwind tables still has an .eh_frame for the C runtime's few functions.
        let eh_frame = eh_frame
            .filter(|eh| debug_frame.as_ref().is_none_or(|debug| debug.len() < eh.len() || eh.len() > 512));
        let sections = ExplicitModuleSectionInfo {
            base_svma: start,
            text_svma: placed(".text").map(|text| text.0),
            got_svma: placed(".got").map(|got| got.0),
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            debug_frame,
            ..Default::default()
        };
        // The module sits at its link-time addresses, so one set of tables serves every process.
        let module = Module::new(String::new(), start..end, start, sections);
        fn with<U: Unwinder>(mut unwinder: U, module: U::Module) -> U {
            unwinder.add_module(module);
            unwinder
        }
        let tables = match runtime.architecture {
            object::Architecture::X86_64 => Tables::X86_64(with(UnwinderX86_64::new(), module)),
            object::Architecture::Aarch64 => Tables::Aarch64(with(UnwinderAarch64::new(), module)),
            _ => return None,
        };
        Some(Self { tables })
    }

    /// Moves `cursor`, whose pc is `address` in this binary, to the caller.
    pub fn step(
        &self,
        address: u64,
        cursor: &mut Cursor,
        stack: &StackDump,
        cache: &mut UnwindCache,
    ) -> Result<(), Stop> {
        let frame = match cursor.is_return_address {
            true => FrameAddress::from_return_address(address).ok_or(Stop::Failed)?,
            false => FrameAddress::from_instruction_pointer(address),
        };
        let mut read = |address| stack.word(address).map_err(drop);
        let (caller, sp, fp, lr) = match (&self.tables, cursor.architecture) {
            (Tables::X86_64(unwinder), Architecture::X86_64) => {
                let mut registers = UnwindRegsX86_64::new(address, cursor.sp, cursor.fp);
                let caller = unwinder.unwind_frame(
                    frame,
                    &mut registers,
                    cache.x86_64.get_or_insert_default(),
                    &mut read,
                );
                (caller, registers.sp(), registers.bp(), 0)
            }
            (Tables::Aarch64(unwinder), Architecture::Aarch64) => {
                let mask = PtrAuthMask(AARCH64_ADDRESS_MASK);
                let mut registers =
                    UnwindRegsAarch64::new_with_ptr_auth_mask(mask, cursor.lr, cursor.sp, cursor.fp);
                let caller = unwinder.unwind_frame(
                    frame,
                    &mut registers,
                    cache.aarch64.get_or_insert_default(),
                    &mut read,
                );
                (caller, registers.sp(), registers.fp(), registers.lr())
            }
            _ => return Err(Stop::Failed),
        };
        let pc = match caller {
            Ok(Some(pc)) if pc != 0 => pc,
            Ok(_) | Err(framehop::Error::ReturnAddressIsNull) => return Err(Stop::Root),
            Err(framehop::Error::CouldNotReadStack(at)) if at >= stack.start => return Err(Stop::PastDump),
            Err(_) => return Err(Stop::Failed),
        };
        *cursor = Cursor { pc, is_return_address: true, sp, fp, lr, ..*cursor };
        Ok(())
    }
}
