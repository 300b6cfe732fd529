use perf_recording::{
    format::{branch::Branch, sample::Field},
    recording::row::Row,
    resolve::{locations::LocationId, resolver::Resolver},
};

use super::common;
use crate::tables::{
    scan::row_source::{Items, RowSource},
    schema::{column::Column, table::Table},
};

type C = Column<Row>;

fn branch(r: &Resolver, row: &Row) -> Option<Branch> {
    r.recording.sample(row)?.branch(row.branch())
}

fn origin(r: &mut Resolver, row: &Row) -> Option<LocationId> {
    Some(r.location_of(row, branch(r, row)?.from))
}

fn target(r: &mut Resolver, row: &Row) -> Option<LocationId> {
    Some(r.location_of(row, branch(r, row)?.to?))
}

fn counter_word(r: &Resolver, row: &Row) -> Option<u64> {
    r.recording.sample(row)?.branch_counters(row.branch())
}

fn counts(r: &mut Resolver, row: &Row) -> Option<Vec<i64>> {
    let (word, (count, width)) = (
        counter_word(r, row)?,
        r.recording.event(row)?.pmu.branch_counters?,
    );
    Some(
        (0..count)
            .map(|counter| (word >> (counter * width) & ((1 << width) - 1)) as i64)
            .collect(),
    )
}

/// The CPU ran straight from the target of the branch before to this one, unless the stack leaves something out.
fn run_size(r: &mut Resolver, row: &Row) -> Option<u64> {
    /// Without symbols, this is all that tells a run from a jump that was not recorded.
    const LONGEST: u64 = 1 << 16;
    let sample = r.recording.sample(row)?;
    let has_earlier =
        sample.layout.attr.has_every_branch() && row.branch() + 1 < sample.branch_count();
    let entry = sample
        .branch(row.branch() + 1)
        .filter(|_| has_earlier)?
        .to?;
    let own = branch(r, row).filter(|own| !own.is_abort())?;
    let size = own.from.checked_sub(entry).filter(|_| entry != 0)?;
    let [start, end] = [entry, own.from].map(|address| r.location_of(row, address));
    let function = r.function_id(end);
    (r.function_id(start) == function && (function.is_some() || size < LONGEST)).then_some(size)
}

fn block_columns() -> [C; 3] {
    [
        C::id(
            "function_id",
            "The function of the branch in `instructions`",
            |r, row| origin(r, row).and_then(|at| r.function_id(at)),
        ),
        C::int(
            "from_offset",
            "Bytes from the start of that function",
            |r, row| origin(r, row).and_then(|at| r.function(at).offset),
        ),
        C::int(
            "run_size",
            "Bytes from the target of the branch before to this one. NULL unless all branches between were recorded",
            run_size,
        ),
    ]
}

fn rarer_columns() -> [C; 8] {
    [
        C::flag(
            "in_transaction",
            "Whether it was inside a hardware transaction",
            |r, row| Some(branch(r, row)?.in_transaction()),
        ),
        C::flag(
            "aborted",
            "Whether it is the abort of a transaction",
            |r, row| Some(branch(r, row)?.is_abort()),
        ),
        C::flag(
            "not_taken",
            "Whether a hardware trace says that it fell through",
            |r, row| Some(branch(r, row)?.is_not_taken()),
        ),
        C::text(
            "speculation",
            "`wrong path`, `right path` or `not speculative`",
            |r, row| branch(r, row)?.speculation(),
        ),
        C::text(
            "privilege",
            "`user`, `kernel` or `hypervisor`, from `-j priv`",
            |r, row| branch(r, row)?.privilege(),
        ),
        C::int(
            "hardware_index",
            "The LBR slot of the sample's latest branch, from `-j hw_index`",
            |r, row| r.recording.sample(row)?.branch_index(),
        ),
        C::ints(
            "counts",
            "How often each event of the group with `branch_type=counter` occurred since the branch before",
            counts,
        ),
        C::unsigned("counter_bits", "The word that holds `counts`", |r, row| {
            counter_word(r, row)
        }),
    ]
}

pub fn table() -> Table {
    let mut rows = RowSource::samples(|recording, event| {
        recording.metadata.layouts.all()[event].has(Field::Branches)
    });
    rows.items = Some(Items::Branches);
    let per_branch = [
        C::int("depth", "0 is the latest branch", |_, row| {
            Some(row.branch())
        }),
        C::unsigned("from_ip", "The branch instruction", |r, row| {
            Some(branch(r, row)?.from)
        }),
        C::unsigned("to_ip", "Its target", |r, row| branch(r, row)?.to),
        C::text("from_symbol", "The function of the branch", |r, row| {
            origin(r, row).and_then(|at| r.symbol(at))
        }),
        C::text("to_symbol", "The function of the target", |r, row| {
            target(r, row).and_then(|at| r.symbol(at))
        }),
        C::flag("mispredicted", "Whether the CPU guessed wrong", |r, row| {
            branch(r, row)?.mispredicted()
        }),
        C::int("cycles", "Cycles since the branch before", |r, row| {
            branch(r, row)?.cycles()
        }),
        C::text("from_dso", "The file of the branch", |r, row| {
            origin(r, row).and_then(|at| Some(&*r.dso(at)?.name))
        }),
        C::text("to_dso", "The file of the target", |r, row| {
            target(r, row).and_then(|at| Some(&*r.dso(at)?.name))
        }),
        C::unsigned("from_address", "`from_ip` as objdump shows it", |r, row| {
            origin(r, row).and_then(|at| r.function(at).file_address)
        }),
        C::unsigned("to_address", "`to_ip` as objdump shows it", |r, row| {
            target(r, row).and_then(|at| r.function(at).file_address)
        }),
        C::text(
            "kind",
            "`conditional`, `call`, `return` and so on, from `-j save_type`",
            |r, row| branch(r, row)?.kind(r.recording.metadata.features.machine()),
        ),
    ];
    let mut columns = vec![common::sample_id()];
    columns.extend(per_branch.map(C::per_item));
    columns.extend([common::event(), common::period()]);
    columns.extend(common::of_sample());
    columns.extend(rarer_columns().map(C::per_item));
    columns.extend(block_columns().map(C::per_item));
    Table::scanned(
        "branches",
        "An entry of a sample's branch stack, or a branch that Arm SPE sampled",
        rows,
        columns,
    )
    .recorded_by("perf record -b")
}
