//! What the fuzzers and the seeded mutation tests do with untrusted bytes. Each must return without a panic.

use std::{path::PathBuf, sync::Arc};

use crate::{
    analysis::{
        allocations::list_allocations,
        counters::list_counters,
        lock_waits::list_lock_waits,
        loss::list_losses,
        sched::{list_last_waits, list_slices},
        states::list_states,
        syscalls::{
            list_syscalls, pair_leftovers, pair_syscalls, syscall_arguments, syscall_name,
            syscall_stretches,
        },
    },
    format::{
        data_source::DataSource,
        record::Kinds,
        sample::Field,
        spe::{
            cores::Core,
            packets::{SpeRecord, after_padding},
        },
        tracing::TracingData,
    },
    live::follower::Follower,
    open::{
        chunk::TracePart,
        context::OpenContext,
        spe_stream::{Seam, Splitter},
    },
    progress::Progress,
    recording::{
        Recording,
        order::{Untimed, in_time_order},
        row::{Part, Row, Selection},
    },
    resolve::{kernel_symbols::kernel_symbols, resolver::Resolver, stacks::Precision},
    symbols::{
        binaries::store::{Origin, SymbolStore},
        code::{instruction::Syntax, jumps},
        elf::file::Elf,
        files::site::Site,
        jit::{
            code::{DumpFile, JitCode},
            jitdump::JitDump,
        },
        kernel::kallsyms::Kallsyms,
        names::demangle::demangle,
        search::finder::SymbolOptions,
    },
};

/// Opens a file or a stream, and reads all that the tables would.
pub fn recording(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    std::fs::write(&path, bytes).unwrap();
    // Paths in the input lead into the empty folder.
    let symbols = Arc::new(SymbolStore::new(SymbolOptions {
        symfs: Some(folder.path().into()),
        ..SymbolOptions::default()
    }));
    let whole = OpenContext {
        symbols,
        chunk_bytes: 700,
        inflated_memory: 1 << 16,
        ..OpenContext::default()
    };
    Recording::open(&path, &whole).iter().for_each(read_all);
    let windowed = OpenContext {
        window: Some(2000),
        ..whole
    };
    let follower =
        Follower::of_stream(&path, std::io::Cursor::new(bytes.to_vec()), &windowed).unwrap();
    assert!(
        follower.wait(std::time::Duration::from_secs(600)),
        "the reading thread has died"
    );
    follower
        .recording()
        .iter()
        .flatten()
        .for_each(|recording| read_all(recording));
}

fn read_all(recording: &Recording) {
    let progress = &Progress::default();
    let mut resolver = Resolver::new(recording, "", 0);
    let mut grouping = [Precision::Code, Precision::Function].map(|precision| {
        let mut resolver = Resolver::new(recording, "", 0);
        resolver.stacks.precision = precision;
        resolver
    });
    let selection = Selection {
        by_member: true,
        ..Selection::of(Kinds::ALL)
    };
    for row in in_time_order(recording, progress, &selection, Untimed::ByRole)
        .flat_map(|batch| batch.sorted())
    {
        _ = (
            resolver.describe(&row),
            resolver.memory_id(&row),
            resolver.data_field(&row),
            recording.period(&row),
            recording.cpu(&row),
        );
        if let Some(stack) = resolver.stack(&row) {
            _ = (resolver.stack_hash(stack), resolver.stack_end(stack));
            resolver
                .frames(stack)
                .for_each(|frame| _ = resolver.frame_ip(resolver.frame(frame)));
        }
        grouping
            .iter_mut()
            .for_each(|resolver| group(resolver, &row));
        if let Some(sample) = recording.sample(&row) {
            (0..sample.branch_count())
                .filter_map(|depth| sample.branch(depth))
                .filter_map(|branch| branch.to)
                .for_each(|to| _ = resolver.location_of(&row, to));
            _ = (
                sample
                    .word(Field::DataSource)
                    .map(|word| DataSource(word).level()),
                sample.registers(Field::InterruptRegisters),
            );
        }
    }
    recording
        .tasks
        .processes
        .iter()
        .for_each(|process| _ = recording.maps.last_of(process));
    _ = (
        list_losses(recording, progress),
        list_slices(recording, progress, &mut |_| Ok(())),
        kernel_symbols(recording),
    );
    _ = list_states(recording, progress, &mut |_| Ok(()));
    _ = list_lock_waits(recording, progress, &mut |_| Ok(()));
    _ = list_allocations(recording, progress, &mut |_| Ok(()));
    _ = list_last_waits(recording, progress, &mut |_| Ok(()));
    _ = list_counters(recording, progress, &mut |counter| Ok(_ = counter.scaled()));
    _ = list_syscalls(recording, progress, &mut |span| {
        Ok(_ = (
            syscall_name(recording, &span),
            syscall_arguments(recording, &span),
        ))
    });
    let stretches = syscall_stretches(recording).into_iter();
    let leftovers =
        stretches.flat_map(|stretch| pair_syscalls(recording, progress, stretch, |_| Ok(())));
    _ = pair_leftovers(recording, leftovers.flatten().collect(), |_| Ok(()));
}

/// What a grouped scan asks about a sample. It keeps every other frame.
fn group(resolver: &mut Resolver, row: &Row) {
    _ = (
        resolver.dso_key(row),
        resolver.function_key(row),
        resolver.chain_key(row),
        resolver.namesake_of_sample(row),
    );
    let frames = resolver.passing_frames(row, resolver.stacks.precision == Precision::Code);
    let frame_row = |number| {
        let mut row = *row;
        row.set_part(Part::Frame(number));
        row
    };
    let mut kept: Vec<_> = frames.clone().step_by(2).map(frame_row).collect();
    resolver.keep_only_frames(frames.start, &mut kept);
    kept.iter()
        .for_each(|row| _ = resolver.repeats_call(row.frame()));
}

/// Disassembles an ELF file, and asks of each instruction all that the tables would.
pub fn binary(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    std::fs::write(&path, bytes).unwrap();
    let Some(build_id) = Elf::open(path.clone()).and_then(|elf| elf.build_id) else {
        return;
    };
    let store = SymbolStore::new(SymbolOptions {
        symfs: Some(folder.path().into()),
        ..SymbolOptions::default()
    });
    let site = Site::from(PathBuf::from("/input"));
    let binary = store.binary(Origin::Built(build_id), [site].into_iter());
    for symbol in binary.kernel_symbols() {
        _ = (symbol.shared_name(), binary.unwind_rule(symbol.start));
        binary.field_at(symbol.start);
        let Some(code) = binary.function_code(symbol.start) else {
            continue;
        };
        let instructions = code.instructions();
        jumps::drawing(&instructions);
        for instruction in instructions {
            code.text(&instruction, Syntax::Att, |address| {
                binary.place_name(address)
            });
            let access = binary.data_access(instruction.address);
            _ = access.map(|access| binary.fields(&access.data_type));
        }
    }
}

/// Splits a stream of Arm SPE that comes in buffers of `size`, and gives the bytes of its records, sorted.
pub fn spe_records(stream: &[u8], size: usize) -> Vec<Vec<u8>> {
    let part = TracePart {
        stream: 0,
        is_run: true,
        context: None,
    };
    let mut splitter = Splitter::new(0, part, None, 700);
    for start in (0..stream.len()).step_by(size) {
        splitter.add(
            0,
            stream,
            start..stream.len().min(start + size),
            Seam::Continues,
        );
    }
    let mut records = Vec::new();
    for mut rest in splitter
        .chunks
        .iter()
        .map(|chunk| &stream[chunk.range.clone()])
        .chain([&splitter.joined[..]])
    {
        while !rest.is_empty() {
            rest = &rest[after_padding(rest, 0)..];
            let record = SpeRecord::parse(rest).expect("a chunk has only sound records");
            _ = record.data_source(Core::default());
            records.extend(rest.split_off(..record.size).map(Vec::from));
        }
    }
    records.sort();
    records
}

pub fn tracing_data(bytes: &[u8]) {
    for field in TracingData::parse(bytes)
        .formats
        .values()
        .flat_map(|format| &format.fields)
    {
        _ = (
            field.describe(bytes),
            field.integers(bytes),
            field.integer(bytes),
        );
    }
}

pub fn kallsyms(bytes: &[u8]) {
    Kallsyms::parse(bytes.to_vec(), "_text");
}

fn look_up(code: &JitCode, bytes: &[u8]) {
    for word in bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u64::from_le_bytes(*word))
        .chain([0x5008])
        .take(64)
    {
        let function = code.function_at(word, code.epoch(word)).flatten();
        _ = function.map(|function| (function.line_at(word), function.unwind_rule(word)));
    }
}

pub fn name(bytes: &[u8]) {
    demangle(&String::from_utf8_lossy(bytes));
}

pub fn perf_map(bytes: &[u8]) {
    look_up(&JitCode::from_map(bytes), bytes);
}

pub fn jitdump(bytes: &[u8]) {
    [false, true]
        .into_iter()
        .filter_map(|is_timed| {
            let file = DumpFile {
                site: Site::default(),
                modified: None,
            };
            JitDump::parse(bytes, is_timed, file)
        })
        .for_each(|dump| look_up(&dump.own, bytes));
}
