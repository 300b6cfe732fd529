use perf_recording::analysis::kernel_work::{Work, WorkKind, list_kernel_work};

use super::spans;
use crate::tables::schema::{column::Column, table::Table};

type C = Column<Work>;

pub fn table() -> Table {
    let mut columns = Vec::from(spans::thread_columns_on(
        |it: &Work| &it.row,
        |_, it| it.cpu,
    ));
    columns.extend([
        C::time("start_time", "When it began to run", |_, it| it.row.time()),
        C::duration(
            "duration",
            "Nanoseconds until its end, with what interrupted it; NULL if that was not seen",
            |_, it| it.duration,
        ),
        C::duration(
            "delay",
            "Nanoseconds since the softirq was first raised, or since the work item could run",
            |_, it| it.delay,
        ),
        C::text("kind", "`irq`, `softirq` or `workqueue`", |_, it| {
            Some(match it.kind {
                WorkKind::Irq => "irq",
                WorkKind::Softirq => "softirq",
                WorkKind::Workqueue => "workqueue",
            })
        }),
        C::text(
            "name",
            "The name of the handler or the softirq, or the work item's function",
            |r, it| {
                if it.kind != WorkKind::Workqueue {
                    return it.name(r.recording);
                }
                let function = r.locations.kernel_location_of(&it.row, it.function?);
                r.symbol(function)
            },
        ),
        C::int(
            "number",
            "The interrupt's number, or the softirq's",
            |_, it| (it.kind != WorkKind::Workqueue).then_some(it.number),
        ),
        C::unsigned("work_address", "The address of the work item", |_, it| {
            (it.kind == WorkKind::Workqueue).then_some(it.number)
        }),
    ]);
    columns.extend(spans::sample_columns(|it: &Work| &it.row));
    Table::listed(
        "kernel_work",
        "A run of an interrupt handler, a softirq or an item of a work queue",
        list_kernel_work,
        columns,
    )
    .recorded_by("perf kwork -k irq,softirq,workqueue record")
}
