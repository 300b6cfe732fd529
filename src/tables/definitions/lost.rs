use perf_recording::{
    analysis::{
        gaps::resumed,
        loss::{Loss, list_losses},
    },
    progress::Progress,
    recording::Recording,
};

use crate::tables::{
    scan::listed::{Listing, Take},
    schema::{column::Column, table::Table},
};

type C = Column<Loss>;

fn list(recording: &Recording, progress: &Progress, emit: Take<Loss>) -> Listing {
    list_losses(recording, progress)?
        .into_iter()
        .try_for_each(emit)
}

pub fn table() -> Table {
    let columns = vec![
        C::time("time", "When; NULL for perf's closing totals", |_, loss| {
            loss.row.time()
        }),
        C::text(
            "type",
            "`LOST`, `LOST_SAMPLES`, `FILTERED`, `THROTTLE`, `UNTHROTTLE`, `AUX_TRUNCATED`, `AUX_PARTIAL`, `AUX_COLLISION` or `MAP_TIMEOUT`",
            |_, loss| Some(loss.kind),
        ),
        C::text(
            "event",
            "The event. A `LOST` record names its buffer's, which may not be the victim",
            |r, loss| Some(&r.recording.metadata.events[loss.event? as usize].name),
        ),
        C::int(
            "count",
            "Records lost. NULL where another row counts the same drops, so that the sum is right",
            |_, loss| loss.counted,
        ),
        C::int("reported", "The figure in the record", |_, loss| {
            loss.reported
        }),
        C::int(
            "duration",
            "For `THROTTLE`, nanoseconds until sampling resumed",
            |_, loss| loss.duration,
        ),
        C::int("pid", "The process", |r, loss| {
            Some(r.recording.task(&loss.row)?.0)
        }),
        C::int("tid", "The thread", |r, loss| {
            Some(r.recording.task(&loss.row)?.1)
        }),
        C::int("cpu", "The CPU", |r, loss| r.recording.cpu(&loss.row)),
        C::time(
            "resumed",
            "For `LOST`, the time of the first record after the loss, which the kernel stamps earlier",
            |r, loss| resumed(r.recording, &loss.row).filter(|_| loss.kind == "LOST"),
        ),
    ];
    Table::listed(
        "lost",
        "A loss of records, of trace data or of mappings, or a throttling",
        list,
        columns,
    )
}
