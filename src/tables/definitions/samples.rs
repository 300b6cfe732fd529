use perf_recording::{
    analysis::parallelism::parallelism,
    format::sample::Field,
    recording::{deferred::deferred_chain, retire_latency::retire_latency, row::Row},
    resolve::stack_end::StackEnd,
    symbols::binaries::binary::Detail,
};

use super::{code, common};
use crate::tables::{
    scan::row_source::RowSource,
    schema::{column::Column, key::Key, table::Table},
};

type C = Column<Row>;

pub fn table() -> Table {
    Table::scanned(
        "samples",
        "A sample; under leader sampling, one for each counter that moved",
        RowSource::samples(|_, _| true),
        columns().into_iter().chain(closing_columns()).collect(),
    )
}

/// Those that `mem_samples` starts with.
pub fn columns() -> Vec<C> {
    let mut columns = vec![
        common::sample_id(),
        common::time(),
        common::elapsed(),
        C::timestamp(
            "wall_time",
            "The time of day in UTC, from `perf record -k`",
            |r, row| (row.time()? as i64).checked_add(r.recording.metadata.features.wall_offset?),
        ),
        common::event(),
        common::period(),
        common::pid(),
        common::tid(),
        common::thread_id(),
        common::cpu(),
        common::comm(),
        C::text(
            "process",
            "The main thread's name at that time",
            |r, row| Some(r.recording.tasks.name(r.task(row)?.process_name?)),
        )
        .by(Key::Names),
        C::text(
            "mode",
            "`user`, `kernel`, `hypervisor`, `guest user` or `guest kernel`",
            |r, row| Some(r.recording.mode(row)?.name()),
        )
        .by(Key::Mode),
        C::unsigned("ip", "The instruction's address", |r, row| {
            r.recording.ip(row)
        }),
    ];
    columns.extend(code_columns().map(|column| {
        let key = match &*column.info.name {
            "dso" | "dso_path" => Key::Dso,
            "symbol" => Key::Function,
            _ => Key::Location,
        };
        column.by(key)
    }));
    columns.extend([
        C::unsigned("addr", "The data address, as recorded", |r, row| {
            r.recording.field(row, Field::Addr)
        }),
        C::int(
            "weight",
            "The cost, usually a latency in cycles; NULL where the CPU did not time it",
            |r, row| r.recording.sample(row)?.weight(),
        ),
        C::unsigned(
            "data_src",
            "The data source, which `mem_samples` decodes",
            |r, row| r.recording.field(row, Field::DataSource),
        ),
        C::text(
            "cgroup",
            "The cgroup's path, from `perf record --all-cgroups`",
            |r, row| Some(r.recording.cgroups.get(&r.recording.cgroup_id(row)?)?),
        )
        .by(Key::Cgroup),
    ]);
    columns.extend(stack_columns().map(|column| {
        let key = if column.info.name == "stack" {
            Key::Labels
        } else {
            Key::Stack
        };
        column.by(key)
    }));
    columns.extend(other_columns());
    columns
}

/// Those that `mem_samples` ends with.
pub fn closing_columns() -> impl Iterator<Item = C> {
    code::columns().chain([
        C::int(
            "parallelism",
            "How many recorded threads were running, from `perf record --latency`",
            |r, row| parallelism(r.recording, row),
        ),
        C::id(
            "map_id",
            "The row of `mmaps` that holds `addr`",
            |r, row| r.data_map(row),
        ),
    ])
}

fn code_columns() -> [C; 7] {
    [
        C::text(
            "dso",
            "The mapped file's base name, as perf prints it",
            |r, row| r.location(row).and_then(|at| Some(&*r.dso(at)?.name)),
        ),
        C::text("dso_path", "The mapped file's path", |r, row| {
            r.location(row).and_then(|at| Some(&*r.dso(at)?.path))
        }),
        C::unsigned(
            "dso_address",
            "The instruction's address as objdump shows it",
            |r, row| r.location(row).and_then(|at| r.function(at).file_address),
        )
        .reading(Detail::Symbols),
        C::text(
            "symbol",
            "The function in the symbol table, never an inlined one",
            |r, row| r.location(row).and_then(|at| r.symbol(at)),
        )
        .reading(Detail::Symbols),
        C::int(
            "symbol_offset",
            "Bytes from the start of the function",
            |r, row| r.location(row).and_then(|at| r.function(at).offset),
        ),
        C::text("source_file", "The instruction's source file", |r, row| {
            let file = r.location(row).and_then(|at| r.source(at, 0))?.file?;
            Some(r.name(file))
        })
        .reading(Detail::Sources),
        C::int("source_line", "The instruction's source line", |r, row| {
            r.location(row).and_then(|at| r.source(at, 0))?.line
        })
        .reading(Detail::Sources),
    ]
}

fn stack_columns() -> [C; 4] {
    [
        C::texts(
            "stack",
            "Function names, leaf first, with inlined ones. An unknown frame is `[its file]`",
            |r, row, names| r.stack(row).map(|stack| r.push_labels(stack, names)),
        )
        .reading(Detail::Sources),
        C::id(
            "stack_id",
            "Equal for a recording's samples with the same chain of addresses",
            |r, row| r.stack(row).map(|stack| r.stack_hash(stack)),
        ),
        C::flag(
            "stack_truncated",
            "Whether the stack is known to end early",
            |r, row| {
                r.stack(row)
                    .map(|stack| r.stack_end(stack) != StackEnd::Complete)
            },
        ),
        C::text(
            "stack_status",
            "`ok`, or why the stack ends early and what to do",
            |r, row| r.stack(row).map(|stack| r.stack_end(stack).describe()),
        ),
    ]
}

fn other_columns() -> [C; 14] {
    let nonzero = |name, doc, field| {
        C::int(name, doc, move |r, row| {
            r.recording.field(row, field).filter(|&value| value != 0)
        })
    };
    let registers = |name, doc, field| {
        C::words(name, doc, move |r, row| {
            Some(r.recording.sample(row)?.registers(field)?.values())
        })
    };
    [
        C::flag(
            "deferred",
            "Whether the sample waited for its user stack",
            |r, row| Some(r.recording.sample(row)?.deferred_cookie().is_some()),
        ),
        C::flag(
            "deferred_matched",
            "For such a sample, whether the stack came",
            |r, row| Some(deferred_chain(r.recording, row)?.is_some()),
        ),
        common::file_offset(),
        C::flag(
            "exact_ip",
            "Whether `ip` is the very instruction, without skid",
            |r, row| Some(r.recording.sample(row)?.has_exact_ip()),
        ),
        C::unsigned("phys_addr", "The physical data address", |r, row| {
            r.recording
                .field(row, Field::PhysicalAddress)
                .filter(|&address| address != 0)
        }),
        nonzero(
            "data_page_size",
            "Bytes in the page of `addr`",
            Field::DataPageSize,
        ),
        nonzero(
            "code_page_size",
            "Bytes in the page of `ip`",
            Field::CodePageSize,
        ),
        C::int(
            "instruction_latency",
            "Cycles from dispatch to retirement",
            |r, row| {
                r.recording
                    .sample(row)?
                    .weight_part(32)
                    .filter(|&cycles| cycles != 0)
            },
        ),
        C::int(
            "retire_latency",
            "The third weight: on Intel, cycles to retire; on POWER, pipeline cycles",
            |r, row| retire_latency(r.recording, row),
        ),
        C::unsigned(
            "transaction",
            "Flags of a hardware transaction",
            |r, row| r.recording.field(row, Field::Transaction),
        ),
        C::int("cgroup_id", "The cgroup's id", |r, row| {
            r.recording.cgroup_id(row)
        }),
        registers(
            "user_regs",
            "User registers, in the order of the bits of `events.user_regs_mask`",
            Field::UserRegisters,
        ),
        registers(
            "intr_regs",
            "Registers at the interrupt, in the order of the bits of `events.intr_regs_mask`",
            Field::InterruptRegisters,
        ),
        C::bytes("raw", "The raw payload", |r, row| r.recording.payload(row)),
    ]
}
