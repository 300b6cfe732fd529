use super::common;
use crate::{
    format::sample::{Branch, Field},
    recording::{LocationId, Resolver, Row},
    tables::{
        column::Column,
        scanned::{Items, Rows},
        table::Table,
    },
};

type C = Column<Row>;

fn branch(r: &Resolver, row: &Row) -> Option<Branch> {
    r.recording.sample(row)?.branch(row.item as usize)
}

fn origin(r: &mut Resolver, row: &Row) -> Option<LocationId> {
    Some(r.location_of(row, branch(r, row)?.from))
}

fn target(r: &mut Resolver, row: &Row) -> Option<LocationId> {
    Some(r.location_of(row, branch(r, row)?.to))
}

pub fn table() -> Table {
    const KINDS: [&str; 15] = [
        "unknown",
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
    let mut rows =
        Rows::samples(|recording, event| recording.metadata.layouts.all()[event].has(Field::Branches));
    rows.items = Some(Items::Branches);
    let per_branch = [
        C::int("depth", "0 is the latest branch", |_, row| Some(row.item)),
        C::unsigned("from_ip", "The branch instruction", |r, row| Some(branch(r, row)?.from)),
        C::unsigned("to_ip", "Its target", |r, row| Some(branch(r, row)?.to)),
        C::text("from_symbol", "The function of the branch", |r, row| {
            origin(r, row).and_then(|at| r.symbol(at))
        }),
        C::text("to_symbol", "The function of the target", |r, row| {
            target(r, row).and_then(|at| r.symbol(at))
        }),
        C::flag("mispredicted", "Whether the CPU guessed wrong", |r, row| branch(r, row)?.mispredicted()),
        C::int("cycles", "Cycles since the branch before", |r, row| {
            Some(branch(r, row)?.flag(4, 16)).filter(|&cycles| cycles != 0)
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
        C::text("kind", "`conditional`, `call`, `return` and so on, from `-j save_type`", |r, row| {
            KINDS.get(Some(branch(r, row)?.flag(20, 4) as usize).filter(|&kind| kind != 0)?).copied()
        }),
    ];
    let mut columns = vec![common::sample_id()];
    columns.extend(per_branch.map(C::per_item));
    columns.extend([common::event(), common::period()]);
    columns.extend(common::of_sample());
    Table::scanned("branches", "An entry of a sample's branch stack", rows, columns)
        .recorded_by("perf record -b")
}
