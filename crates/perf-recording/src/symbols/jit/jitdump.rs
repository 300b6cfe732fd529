//! jitdump files: the code that a runtime generated, with times, source lines and unwind tables.

use std::sync::Arc;

use foldhash::HashMap;

use super::code::{DumpFile, JitCode, JitFunction, JitLine, StoredCode};
use crate::{
    format::bytes::{Endian, Reader, text},
    symbols::{code::instruction::Machine, dwarf::cfi::FrameTable},
};

const MAGIC: u32 = 0x4A69_5444;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const UNWINDING_INFO: u32 = 4;
const EM_386: u32 = 3;
const EM_ARM: u32 = 40;
const EM_X86_64: u32 = 62;
const EM_AARCH64: u32 = 183;
const EM_RISCV: u32 = 243;

pub struct JitDump {
    pub own: JitCode,
    /// By pid, the code of forked children that went on writing to the file.
    pub of_children: HashMap<i32, JitCode>,
    /// Whether it could be read to its end.
    pub is_whole: bool,
}

impl JitDump {
    /// Entry times are used only if they are on the recording's clock.
    pub fn parse(bytes: &[u8], has_monotonic_clock: bool, file: DumpFile) -> Option<Self> {
        let endian = [Endian::Little, Endian::Big]
            .into_iter()
            .find(|endian| endian.u32(bytes, 0) == Some(MAGIC))?;
        let (machine, spare, owner) = (
            endian.u32(bytes, 12)?,
            endian.u32(bytes, 16)?,
            endian.i32(bytes, 20)?,
        );
        let is_timed = has_monotonic_clock && endian.u64(bytes, 32)? & 1 == 0;
        let mut entries = Reader::new(bytes.get(endian.u32(bytes, 8)?.max(40) as usize..)?, endian);
        let mut reader = EntryReader {
            machine,
            file: Some(file.into()),
            file_size: bytes.len(),
            ..EntryReader::default()
        };
        let mut is_whole = true;
        while is_whole && !entries.rest.is_empty() {
            is_whole = reader.next(&mut entries).is_some();
        }
        let mut by_pid = reader.finish(spare);
        // Not every runtime puts the same pid in the header.
        let own = by_pid
            .remove(&owner)
            .unwrap_or_else(|| by_pid.drain().flat_map(|(_, code)| code).collect());
        let of_children = by_pid
            .into_iter()
            .map(|(pid, code)| (pid, JitCode::new(code, is_timed)))
            .collect();
        Some(Self {
            own: JitCode::new(own, is_timed),
            of_children,
            is_whole,
        })
    }
}

#[derive(Default)]
struct EntryReader {
    machine: u32,
    file: Option<Arc<DumpFile>>,
    file_size: usize,
    /// Each with its writer's pid, and the index of its lines.
    functions: Vec<(i32, JitFunction, Option<usize>)>,
    by_code_index: HashMap<(i32, u64), usize>,
    line_tables: Vec<Vec<JitLine>>,
    /// Lines and unwind tables come before the load of their code.
    lines_by_address: HashMap<u64, usize>,
    frames: Option<FrameTable>,
}

impl EntryReader {
    fn next(&mut self, entries: &mut Reader) -> Option<()> {
        let header = (
            (self.file_size - entries.rest.len()) as u64,
            *entries.rest.first_chunk()?,
        );
        let (kind, size, time) = (entries.u32()?, entries.u32()?, entries.u64()?);
        let body = Reader::new(
            entries.take(size.checked_sub(16)? as usize)?,
            entries.endian,
        );
        match kind {
            CODE_LOAD => self.load(time, header, body)?,
            CODE_MOVE => _ = self.relocate(time, body),
            DEBUG_INFO => _ = self.add_lines(body),
            UNWINDING_INFO => self.frames = self.frame_table(body),
            _ => {}
        }
        Some(())
    }

    fn load(&mut self, time: u64, header: (u64, [u8; 16]), mut body: Reader) -> Option<()> {
        let entry_size = header.1.len() + body.rest.len();
        let (pid, _tid, _vma) = (body.i32()?, body.i32()?, body.u64()?);
        let (start, size, code_index) = (body.u64()?, body.u64()?, body.u64()?);
        let (addresses, mangled) = (
            start..start.checked_add(size)?,
            text(body.terminated()?).into(),
        );
        let file = self.file.clone().filter(|_| size <= body.rest.len() as u64);
        let stored = file.map(|file| StoredCode {
            file,
            machine: Machine::of(self.architecture()),
            offset: header.0 + (entry_size - body.rest.len()) as u64,
            header,
        });
        let function = JitFunction {
            stored,
            addresses,
            mangled,
            time,
            frames: self.frames.take(),
            ..JitFunction::default()
        };
        self.by_code_index
            .insert((pid, code_index), self.functions.len());
        self.functions
            .push((pid, function, self.lines_by_address.remove(&start)));
        Some(())
    }

    fn relocate(&mut self, time: u64, mut body: Reader) -> Option<()> {
        let (pid, _tid, _vma, _old_start) = (body.i32()?, body.i32()?, body.u64()?, body.u64()?);
        let (start, size, code_index) = (body.u64()?, body.u64()?, body.u64()?);
        let (_, moved, lines) =
            self.functions[*self.by_code_index.get(&(pid, code_index))?].clone();
        self.functions.push((
            pid,
            JitFunction {
                addresses: start..start.checked_add(size)?,
                time,
                ..moved
            },
            lines,
        ));
        Some(())
    }

    /// Garbled entries are dropped: node 20 can write freed memory in place of a file name.
    fn add_lines(&mut self, mut body: Reader) -> Option<()> {
        const ALIGNMENT: usize = 8;
        const SAME_FILE: &[u8] = b"\xff";
        let (start, count) = (body.u64()?, body.u64()?);
        let mut file = None;
        let line = |_| {
            let (address, number, _column) = (body.u64()?, body.u32()?, body.u32()?);
            match body.terminated()? {
                SAME_FILE => {}
                b"<unknown>" => file = None,
                name => file = Some(Arc::from(str::from_utf8(name).ok()?)),
            }
            Some(JitLine {
                offset: address.checked_sub(start)?,
                file: file.clone(),
                number,
            })
        };
        let mut lines: Vec<_> = (0..count).map(line).collect::<Option<_>>()?;
        (body.rest.len() <= ALIGNMENT).then_some(())?;
        lines.sort_by_key(|line| line.offset);
        self.lines_by_address.insert(start, self.line_tables.len());
        self.line_tables.push(lines);
        Some(())
    }

    fn frame_table(&self, mut body: Reader) -> Option<FrameTable> {
        let (size, index_size, _mapped_size) = (body.u64()?, body.u64()?, body.u64()?);
        // The index follows the table.
        let table = body
            .take(size.checked_sub(index_size)?.try_into().ok()?)
            .filter(|table| !table.is_empty())?;
        Some(FrameTable::new(table, self.architecture()))
    }

    fn architecture(&self) -> object::Architecture {
        match self.machine {
            EM_386 => object::Architecture::I386,
            EM_ARM => object::Architecture::Arm,
            EM_X86_64 => object::Architecture::X86_64,
            EM_AARCH64 => object::Architecture::Aarch64,
            EM_RISCV => object::Architecture::Riscv64,
            _ => object::Architecture::Unknown,
        }
    }

    /// V8 and LLVM add the size of an ELF header to the address of each line, to suit an old perf. V8 signs a
    /// spare word of the header. LLVM shows only in that the earliest line of any function is just that late.
    fn line_bias(&self, spare: u32) -> u64 {
        const BY_V8: u32 = 0xdead_beef;
        let earliest = self
            .line_tables
            .iter()
            .filter_map(|lines| Some(lines.first()?.offset))
            .min();
        match (spare, self.machine) {
            (BY_V8, EM_386 | EM_ARM) => 52,
            (BY_V8, _) => 64,
            _ => earliest.filter(|&offset| offset == 64).unwrap_or(0),
        }
    }

    /// The functions by their writer's pid.
    fn finish(self, spare: u32) -> HashMap<i32, Vec<JitFunction>> {
        let bias = self.line_bias(spare);
        let corrected = |lines: Vec<JitLine>| {
            let line = |line: JitLine| {
                Some(JitLine {
                    offset: line.offset.checked_sub(bias)?,
                    ..line
                })
            };
            lines
                .into_iter()
                .map(line)
                .collect::<Option<Arc<[JitLine]>>>()
                .unwrap_or_default()
        };
        let tables: Vec<_> = self.line_tables.into_iter().map(corrected).collect();
        let mut by_pid = HashMap::<_, Vec<_>>::default();
        for (pid, function, table) in self.functions {
            let size = function.addresses.end - function.addresses.start;
            let fits =
                |lines: &&Arc<[JitLine]>| lines.last().is_some_and(|last| last.offset <= size);
            let lines = table
                .map(|table| &tables[table])
                .filter(fits)
                .cloned()
                .unwrap_or_default();
            by_pid
                .entry(pid)
                .or_default()
                .push(JitFunction { lines, ..function });
        }
        by_pid
    }
}
