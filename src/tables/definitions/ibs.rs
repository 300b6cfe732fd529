use perf_recording::{
    format::{
        ibs::{Fetch, Op},
        sample::Field,
    },
    recording::{Recording, row::Row},
    resolve::resolver::Resolver,
};

use super::common;
use crate::tables::{
    scan::row_source::RowSource,
    schema::{column::Column, table::Table},
};

type C = Column<Row>;

fn is_raw_of(pmu: &str, recording: &Recording, event: usize) -> bool {
    let metadata = &recording.metadata;
    metadata.layouts.all()[event].has(Field::Raw)
        && metadata.events[event].pmu.name.as_deref() == Some(pmu)
}

fn op<'a>(r: &Resolver<'a>, row: &Row) -> Option<Op<'a>> {
    Some(Op::new(
        r.recording.payload(row)?,
        r.recording.event(row)?.pmu.ibs,
    ))
}

fn fetch<'a>(r: &Resolver<'a>, row: &Row) -> Option<Fetch<'a>> {
    Some(Fetch::new(
        r.recording.payload(row)?,
        r.recording.event(row)?.pmu.ibs,
    ))
}

pub fn op_table() -> Table {
    let flag =
        |name, doc, get: fn(Op) -> Option<bool>| C::flag(name, doc, move |r, row| get(op(r, row)?));
    let int =
        |name, doc, get: fn(Op) -> Option<u64>| C::int(name, doc, move |r, row| get(op(r, row)?));
    let word = |name, doc, get: fn(Op) -> Option<u64>| {
        C::unsigned(name, doc, move |r, row| get(op(r, row)?))
    };
    let text = |name, doc, get: fn(Op) -> Option<&'static str>| {
        C::text(name, doc, move |r, row| get(op(r, row)?))
    };
    let columns = vec![
        common::sample_id(),
        common::time(),
        common::event(),
        word("rip", "The instruction's address", |op| op.rip()),
        int("tag_to_retire", "Cycles from tagging to retirement", |op| {
            op.tag_to_retire()
        }),
        int(
            "completion_to_retire",
            "Cycles from completion to retirement",
            |op| op.completion_to_retire(),
        ),
        flag("microcode", "Whether it came from microcode", |op| {
            op.flag(Op::DATA, 40)
        }),
        flag("is_branch", "Whether it was a branch", |op| {
            op.flag(Op::DATA, 37)
        }),
        flag("is_return", "For a branch, whether it was a return", |op| {
            op.branch_flag(34)
        }),
        flag("taken", "For a branch, whether it was taken", |op| {
            op.branch_flag(35)
        }),
        flag(
            "mispredicted",
            "For a branch, whether the CPU guessed wrong",
            |op| op.branch_flag(36),
        ),
        flag(
            "fused",
            "For a branch, whether it was fused with the instruction before",
            |op| op.branch_flag(39),
        ),
        word("branch_target", "For a branch, its target", |op| {
            op.branch_target()
        }),
        flag("is_load", "Whether it read", |op| op.flag(Op::DATA3, 0)),
        flag("is_store", "Whether it wrote", |op| op.flag(Op::DATA3, 1)),
        flag("is_prefetch", "Whether it was a software prefetch", |op| {
            op.flag(Op::DATA3, 21)
        }),
        word("addr", "The data address", |op| op.linear_address()),
        word("phys_addr", "The physical data address", |op| {
            op.physical_address()
        }),
        int("width", "Bytes accessed", |op| op.width()),
        flag("misaligned", "Whether the access was misaligned", |op| {
            op.memory_flag(8)
        }),
        flag(
            "write_combining",
            "Whether the memory was write-combining",
            |op| op.memory_flag(13),
        ),
        flag("uncached", "Whether the memory was uncacheable", |op| {
            op.memory_flag(14)
        }),
        flag("locked", "Whether it was a locked operation", |op| {
            op.memory_flag(15)
        }),
        flag("l1_miss", "Whether it missed the data cache", |op| {
            op.memory_flag(7)
        }),
        flag(
            "miss_without_buffer",
            "Whether it missed and took no miss buffer",
            |op| op.memory_flag(16),
        ),
        flag("l2_miss", "Whether it missed L2", |op| op.l2_miss()),
        int(
            "miss_latency",
            "For a load that missed, cycles until the data came",
            |op| op.miss_latency(),
        ),
        int(
            "open_requests",
            "Memory requests in flight when the line came",
            |op| op.open_requests(),
        ),
        text(
            "data_source",
            "What supplied the data, such as `DRAM`",
            |op| op.data_source(),
        ),
        flag("remote_node", "Whether that was on another node", |op| {
            op.remote_node()
        }),
        text(
            "line_state",
            "`modified` or `owned`, in the cache that supplied it",
            |op| op.line_state(),
        ),
        flag("l1_tlb_miss", "Whether it missed the first TLB", |op| {
            op.tlb_flag(2)
        }),
        flag("l2_tlb_miss", "Whether it missed the second", |op| {
            op.tlb_flag(3)
        }),
        int(
            "tlb_refill_latency",
            "Cycles to refill the first TLB",
            |op| op.tlb_refill_latency(),
        ),
        int("page_size", "Bytes in the page of `addr`", |op| {
            op.page_size()
        }),
        word("op_ctl", "The register IbsOpCtl", |op| {
            op.register(Op::CONTROL)
        }),
        word("op_data", "The register IbsOpData", |op| {
            op.register(Op::DATA)
        }),
        word("op_data2", "The register IbsOpData2", |op| {
            op.register(Op::DATA2)
        }),
        word("op_data3", "The register IbsOpData3", |op| {
            op.register(Op::DATA3)
        }),
    ];
    let rows = RowSource::samples(|recording, event| is_raw_of("ibs_op", recording, event));
    Table::scanned(
        "ibs_ops",
        "An operation that AMD's IBS sampled",
        rows,
        columns,
    )
    .recorded_by("perf record -R -e ibs_op//")
}

pub fn fetch_table() -> Table {
    let flag = |name, doc, get: fn(Fetch) -> Option<bool>| {
        C::flag(name, doc, move |r, row| get(fetch(r, row)?))
    };
    let int = |name, doc, get: fn(Fetch) -> Option<u64>| {
        C::int(name, doc, move |r, row| get(fetch(r, row)?))
    };
    let word = |name, doc, get: fn(Fetch) -> Option<u64>| {
        C::unsigned(name, doc, move |r, row| get(fetch(r, row)?))
    };
    let columns = vec![
        common::sample_id(),
        common::time(),
        common::event(),
        word("addr", "The address that was fetched", |fetch| {
            fetch.linear_address()
        }),
        word("phys_addr", "Its physical address", |fetch| {
            fetch.physical_address()
        }),
        flag("completed", "Whether the fetch completed", |fetch| {
            fetch.is_complete()
        }),
        int("latency", "Cycles that it took", |fetch| fetch.latency()),
        flag("op_cache_miss", "Whether it missed the op cache", |fetch| {
            fetch.extended_flag(60)
        }),
        flag(
            "l1_miss",
            "Whether it missed the instruction cache",
            |fetch| fetch.l1_miss(),
        ),
        flag("l2_miss", "Whether it missed L2", |fetch| fetch.l2_miss()),
        flag("l3_miss", "Whether it missed L3", |fetch| {
            fetch.extended_flag(61)
        }),
        flag("l1_tlb_miss", "Whether it missed the first TLB", |fetch| {
            fetch.flag(55)
        }),
        flag("l2_tlb_miss", "Whether it missed the second", |fetch| {
            fetch.flag(56)
        }),
        int("tlb_refill_latency", "Cycles to refill the TLB", |fetch| {
            fetch.tlb_refill_latency()
        }),
        int("page_size", "Bytes in the page of `addr`", |fetch| {
            fetch.page_size()
        }),
        word("fetch_ctl", "The register IbsFetchCtl", |fetch| {
            fetch.control()
        }),
    ];
    let rows = RowSource::samples(|recording, event| is_raw_of("ibs_fetch", recording, event));
    Table::scanned(
        "ibs_fetches",
        "An instruction fetch that AMD's IBS sampled",
        rows,
        columns,
    )
    .recorded_by("perf record -R -e ibs_fetch//")
}
