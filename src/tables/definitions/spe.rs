use perf_recording::{
    format::spe::{
        operation::Operation,
        packets::{Event, Packet, SpeRecord},
    },
    recording::row::Row,
    resolve::resolver::Resolver,
};

use super::common;
use crate::tables::{
    scan::row_source::RowSource,
    schema::{column::Column, table::Table},
};

type C = Column<Row>;

const EVENTS: [(&str, Event, &str); 23] = [
    (
        "exception",
        Event::Exception,
        "Whether it caused an exception",
    ),
    (
        "retired",
        Event::Retired,
        "Whether it retired, and was not only speculated",
    ),
    (
        "l1d_access",
        Event::L1Access,
        "Whether it looked in the first data cache",
    ),
    (
        "l1d_miss",
        Event::L1Refill,
        "Whether that cache had to be refilled",
    ),
    (
        "tlb_access",
        Event::TlbAccess,
        "Whether it looked in the data TLB",
    ),
    (
        "tlb_miss",
        Event::TlbWalk,
        "Whether the page tables had to be walked",
    ),
    ("not_taken", Event::NotTaken, "Whether its condition failed"),
    (
        "mispredicted",
        Event::Mispredicted,
        "Whether the CPU guessed a branch wrong",
    ),
    (
        "llc_access",
        Event::LastLevelAccess,
        "Whether it looked in the last cache",
    ),
    ("llc_miss", Event::LastLevelMiss, "Whether it missed there"),
    (
        "remote_access",
        Event::Remote,
        "Whether it went to another socket",
    ),
    (
        "misaligned",
        Event::Misaligned,
        "Whether its alignment cost time",
    ),
    (
        "late_prefetch",
        Event::LatePrefetch,
        "On Neoverse N1, whether a prefetch came too late",
    ),
    (
        "in_transaction",
        Event::Transactional,
        "Whether it was inside a transaction",
    ),
    (
        "partial_predicate",
        Event::PartialPredicate,
        "Whether some elements of its vector were inactive",
    ),
    ("empty_predicate", Event::EmptyPredicate, "Whether all were"),
    (
        "l2_access",
        Event::L2Access,
        "Whether it looked in the second cache",
    ),
    ("l2_miss", Event::L2Miss, "Whether it missed there"),
    (
        "modified",
        Event::Modified,
        "Whether the line had been modified",
    ),
    (
        "recently_fetched",
        Event::RecentlyFetched,
        "Whether the line had only just been fetched",
    ),
    (
        "snooped",
        Event::Snooped,
        "Whether the data came from another cache",
    ),
    (
        "streaming_sve",
        Event::StreamingSve,
        "Whether the core was in streaming SVE mode",
    ),
    (
        "smcu",
        Event::Smcu,
        "Whether a shared unit for streaming mode ran it",
    ),
];

fn record(r: &Resolver, row: &Row) -> Option<SpeRecord> {
    r.recording.sample(row)?.spe()
}

fn operation(r: &Resolver, row: &Row) -> Option<Operation> {
    record(r, row)?.operation()
}

pub fn table() -> Table {
    let rows = RowSource::samples(|recording, event| {
        let mut decoded = recording
            .traces
            .streams
            .iter()
            .filter_map(|stream| stream.decoded.as_ref());
        decoded.any(|decoded| usize::from(decoded.event) == event)
    });
    let int = |name, doc, packet| C::int(name, doc, move |r, row| record(r, row)?.get(packet));
    let address = |name, doc, packet| {
        C::unsigned(name, doc, move |r, row| {
            record(r, row)?.code_address(packet)
        })
    };
    let flag = |name, doc, get: fn(Operation) -> Option<bool>| {
        C::flag(name, doc, move |r, row| get(operation(r, row)?))
    };
    let mut columns = vec![
        common::sample_id(),
        common::time(),
        common::event(),
        C::text(
            "operation",
            "`load`, `store`, `branch` or `other`",
            |r, row| Some(operation(r, row)?.class.name()),
        ),
        C::text(
            "subclass",
            "Such as `general register`, `extended`, `SVE`, `SIMD`, `call` or `return`, where the core tells",
            |r, row| operation(r, row)?.subclass(),
        ),
        int(
            "total_latency",
            "Cycles from dispatch to completion, as `samples.weight`",
            Packet::TotalLatency,
        ),
        int(
            "issue_latency",
            "Those of them until it was issued",
            Packet::IssueLatency,
        ),
        int(
            "translation_latency",
            "Those of them in translating its address",
            Packet::TranslationLatency,
        ),
        address(
            "branch_target",
            "For a branch, where it went",
            Packet::BranchTarget,
        ),
        address(
            "previous_branch_target",
            "Where the last taken branch before it went",
            Packet::PreviousBranchTarget,
        ),
        C::unsigned(
            "data_source",
            "The core's own code for where a load was served; `mem_samples` decodes it",
            |r, row| record(r, row)?.get(Packet::DataSource),
        ),
    ];
    columns.extend(
        EVENTS.map(|(name, event, doc)| {
            C::flag(name, doc, move |r, row| record(r, row)?.event(event))
        }),
    );
    columns.extend([
        flag(
            "conditional",
            "Whether it had a condition",
            Operation::is_conditional,
        ),
        flag(
            "indirect",
            "For a branch, whether a register had its target",
            Operation::is_indirect,
        ),
        flag(
            "atomic",
            "For a load or a store, whether it was atomic",
            Operation::is_atomic,
        ),
        flag(
            "exclusive",
            "Whether it was exclusive",
            Operation::is_exclusive,
        ),
        flag(
            "ordered",
            "Whether it was an acquire or a release",
            Operation::is_ordered,
        ),
        flag(
            "predicated",
            "For SVE, whether it had a predicate",
            Operation::is_predicated,
        ),
        flag(
            "gather",
            "For an SVE load or store, whether it was a gather or a scatter",
            Operation::is_gather,
        ),
        C::int(
            "vector_bits",
            "For SVE, the length of its vector, rounded up to a power of two",
            |r, row| operation(r, row)?.vector_bits(),
        ),
        C::int(
            "exception_level",
            "0 for a program; 1 or 2 for the kernel",
            |r, row| record(r, row)?.exception_level(),
        ),
        C::unsigned(
            "event_bits",
            "All its events, those of the core's own too",
            |r, row| record(r, row)?.get(Packet::Events),
        ),
        C::unsigned(
            "operation_bits",
            "The payload of its operation packet",
            |r, row| Some(operation(r, row)?.payload.into()),
        ),
    ]);
    Table::scanned(
        "spe",
        "A record of Arm's Statistical Profiling Extension",
        rows,
        columns,
    )
    .recorded_by("perf record -e arm_spe//")
}
