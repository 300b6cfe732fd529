use perf_recording::{
    format::{data_source::DataSource, sample::Field},
    recording::row::{Row, Selection},
    resolve::resolver::Resolver,
};

use super::samples;
use crate::tables::{
    scan::row_source::RowSource,
    schema::{column::Column, key::Key, table::Table},
};

type C = Column<Row>;

#[inline]
fn source(r: &Resolver, row: &Row) -> Option<DataSource> {
    r.recording.field(row, Field::DataSource).map(DataSource)
}

#[inline]
fn line_size(r: &Resolver) -> u64 {
    r.recording.metadata.line_size
}

pub fn table() -> Table {
    let rows = RowSource::selected(|recording| {
        let layouts = recording.metadata.layouts.all().iter();
        Selection {
            events: Some(
                layouts
                    .map(|layout| layout.has(Field::DataSource))
                    .collect(),
            ),
            only_accesses: true,
            ..Selection::samples()
        }
    });
    let flag = |name, doc, test: fn(DataSource) -> bool| {
        C::flag(name, doc, move |r, row| source(r, row).map(test)).by(Key::DataSource)
    };
    let word = |name, doc, spell: fn(DataSource) -> Option<&'static str>| {
        C::text(name, doc, move |r, row| spell(source(r, row)?)).by(Key::DataSource)
    };
    let mut columns = samples::columns();
    columns.extend([
        word("op", "`load`, `store`, `prefetch` or `exec`", DataSource::operation),
        word("level", "Where the data was looked for: `L1`, `LFB`, `L2`, `L3`, `RAM`, `remote cache`, `remote RAM` and so on", |source| {
            Some(source.level()?.name())
        }),
        C::flag("hit", "Whether that level had the data", |r, row| source(r, row)?.hit()).by(Key::DataSource),
        word("snoop", "What other caches answered: `HITM`, `peer`, `hit`, `forward`, `miss` or `none`", DataSource::snoop),
        word("tlb", "What translated the address: `L1`, `L2`, `walker`, `OS`, a choice such as `L1 or L2`, `hit` or `miss`", DataSource::tlb),
        C::int("hops", "How far the data came: 0 core, 1 node, 2 socket, 3 board", |r, row| source(r, row)?.hops()).by(Key::DataSource),
        C::int("node", "The NUMA node of the CPU", |r, row| r.recording.metadata.features.node_of_cpu.get(&r.recording.cpu(row)?).copied()),
        C::int("data_node", "The NUMA node of the memory, from `--phys-data`", |r, row| {
            let address = r.recording.field(row, Field::PhysicalAddress).filter(|&address| address != 0)?;
            r.recording.metadata.features.memory_nodes.node_of(address)
        }),
        C::unsigned("cacheline", "The address of the cache line", |r, row| Some(r.data_address(row)? & !(line_size(r) - 1))),
        C::int("line_offset", "Bytes from the start of the line", |r, row| Some(r.data_address(row)? & (line_size(r) - 1))),
        C::int("line_size", "Bytes in a line of the recorded machine", |r, _| Some(line_size(r))).by(Key::Constant),
        C::id("line_id", "Equal for the same memory, whoever maps it where. It rises by `line_size` from line to line", |r, row| {
            Some(r.memory_id(row)? & !(line_size(r) - 1))
        }),
        C::text("data_dso", "The mapping that holds the data", |r, row| r.data_owner(row).and_then(|at| Some(&*r.dso(at)?.name))).by(Key::Data),
        C::text("data_symbol", "The global or static object", |r, row| r.data_owner(row).and_then(|at| r.symbol(at))).by(Key::Data),
        C::int("data_offset", "Bytes from the start of that object", |r, row| r.data_owner(row).and_then(|at| r.function(at).offset)).by(Key::Data),
        C::string("data_field", "The member of that object, as in `stats.per_cpu[3].hits`", |r, row| r.data_field(row)).by(Key::Data),
        word("served_by", "For a load that hit and was no HITM, its level", DataSource::served_by),
        word("store_result", "For a store, `hit` or `miss` in L1, or `unknown` if the CPU names no level", DataSource::store_result),
        flag("contended", "Whether another core's cache served a load: a HITM or a peer snoop", DataSource::is_contended),
        flag("is_load", "Whether it read", DataSource::is_load),
        flag("is_store", "Whether it only wrote", DataSource::is_store),
        flag("locked", "Whether it was a locked operation", DataSource::is_locked),
        flag("local_hitm", "Whether a load found the line modified in another core of this node", DataSource::local_hitm),
        flag("remote_hitm", "Whether a load found the line modified on another node", DataSource::remote_hitm),
        flag("local_peer", "Whether a peer cache of this node served a load", DataSource::local_peer),
        flag("remote_peer", "Whether a peer cache of another node served a load", DataSource::remote_peer),
        flag("blocked_by_data", "Whether a load could not be forwarded from a store", DataSource::blocked_by_data),
        flag("blocked_by_address", "Whether a load waited for the address of a store", DataSource::blocked_by_address),
        C::flag("near_contention", "Whether any load was contended in the same 256 aligned bytes: a quick first filter for contended lines", |r, row| r.is_near_contention(row)),
    ]);
    columns.extend(samples::closing_columns());
    Table::scanned(
        "mem_samples",
        "A sample with a data source; of Arm SPE, a load or a store",
        rows,
        columns,
    )
    .recorded_by("perf mem record, or perf c2c record")
}
