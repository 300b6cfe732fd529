use perf_recording::{
    analysis::{
        listing::{Source, SourceLine},
        sampled::{Wanted, list_functions},
    },
    progress::Progress,
    recording::Recording,
};

use crate::tables::{
    scan::listed::{Listing, Take},
    schema::{column::Column, table::Table},
};

/// With the id of its function.
type Line = (u64, SourceLine);
type C = Column<Line>;

pub const SOURCE: &str = "The line's text, if the file is the one that was compiled";
pub const STATUS: &str = "`ok`, or why there is no text and what to do";

pub fn status(source: &Source) -> &'static str {
    source
        .as_ref()
        .map_or_else(|cause| cause.describe(), |_| "ok")
}

fn list(recording: &Recording, progress: &Progress, wanted: Wanted, emit: Take<Line>) -> Listing {
    list_functions(recording, progress, wanted, &mut |function| {
        let mut lines = function.source_lines(recording).into_iter();
        lines.try_for_each(|line| emit((function.id, line)))
    })
}

pub fn table() -> Table {
    let columns = vec![
        C::id(
            "function_id",
            "The function, as in `samples`",
            |_, (id, _)| Some(*id),
        )
        .looked_up(),
        C::text("source_file", "The file", |_, (_, line)| Some(&line.file)),
        C::int("source_line", "The line's number", |_, (_, line)| {
            Some(line.number)
        }),
        C::text("source", SOURCE, |_, (_, line)| {
            line.source.as_ref().ok()?.line(line.number)
        }),
        C::text("source_status", STATUS, |_, (_, line)| {
            Some(status(&line.source))
        }),
        C::int(
            "distance",
            "Lines to the nearest one that has an instruction of the function, up to 10",
            |_, (_, line)| Some(line.distance),
        ),
    ];
    let doc = "A line of source in or near a function of `instructions`";
    Table::looked_up("source_lines", doc, list, columns).reading_sources()
}
