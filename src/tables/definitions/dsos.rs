use perf_recording::{
    format::bytes::hex,
    progress::Progress,
    recording::Recording,
    resolve::resolver::Resolver,
    state::dso::{Dso, DsoKind},
};

use crate::tables::{
    scan::listed::{Listing, Take},
    schema::{column::Column, table::Table},
};

type C = Column<usize>;

fn dso<'a>(r: &Resolver<'a>, index: &usize) -> &'a Dso {
    &r.recording.maps.dsos[*index]
}

fn list(recording: &Recording, _: &Progress, emit: Take<usize>) -> Listing {
    let with_code = recording
        .maps
        .dsos
        .iter()
        .enumerate()
        .filter(|(_, dso)| dso.kind != DsoKind::Anonymous);
    with_code.map(|(index, _)| index).try_for_each(emit)
}

pub fn table() -> Table {
    let columns = vec![
        C::text("dso", "The base name, as in `samples.dso`", |r, row| {
            Some(&dso(r, row).name)
        }),
        C::text("path", "The path, as in `samples.dso_path`", |r, row| {
            Some(&dso(r, row).path)
        }),
        C::string("build_id", "The build id that was recorded", |r, row| {
            dso(r, row).identity.build_id.as_deref().map(hex)
        }),
        C::string(
            "symbol_file",
            "Where its symbols were read from",
            |r, row| Some(dso(r, row).symbol_file()?.to_string_lossy().into_owned()),
        ),
        C::text(
            "status",
            "`ok`, or why it lacks symbols and what to do",
            |r, row| Some(dso(r, row).status()),
        ),
    ];
    Table::listed("dsos", "A mapped file, or generated code", list, columns)
}
