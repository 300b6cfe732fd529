//! Adding recordings to an archive. Files are written aside and moved in, and a new manifest makes them count.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use datafusion::arrow::{
    array::{ArrayRef, RecordBatch, StringArray, UInt64Array},
    datatypes::SchemaRef,
};
use perf_recording::{progress::Progress, resolve::kernel_symbols::kernel_symbols};
use rayon::prelude::*;

use super::{access, table_writer::TableWriter};
use crate::{
    error::{Error, Result, fail},
    names,
    scratch::Scratch,
    tables::{
        archive::{
            layout::{KERNEL_SYMBOLS, is_archive, table_file},
            manifest,
            manifest::Entry,
        },
        catalog::{
            member::{Member, Source},
            open_tables::OpenTables,
        },
        schema::{
            job::{Job, ScanMode},
            table::{Emit, Table},
        },
    },
};

const STAGING: &str = ".staging";

/// What became of one recording.
pub enum Archiving {
    Added { name: String, stored_as: String },
    AlreadyThere { name: String, stored_as: String },
}

/// Adds the members to the archive in `folder`, all or none.
pub fn add(
    folder: &Path,
    members: &[Member],
    threads: usize,
    progress: &Arc<Progress>,
) -> Result<Vec<Archiving>> {
    let unwritable = |error: std::io::Error| Error::file("write the archive", folder, error);
    let created = (!folder.exists()).then(|| Scratch::empty_folder(folder));
    fs::create_dir_all(folder).map_err(unwritable)?;
    let lock = File::open(folder).map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    let mut entries = if is_archive(folder) {
        manifest::load(folder)?
    } else {
        start_archive(folder)?
    };
    let staging = folder.join(STAGING);
    discard_unfinished(folder, entries.len() as u64);
    DirBuilder::new()
        .mode(0o700)
        .create(&staging)
        .map_err(unwritable)?;
    let _staging = Scratch::new(&staging);

    let digests = members.par_iter().map(|member| match &member.source {
        Source::Raw(recording) => Ok(recording.digest()?),
        Source::Archived(archived) => Ok(archived.entry.digest.clone()),
    });
    let mut taken = entries.iter().map(|entry| entry.name.clone()).collect();
    let (first_new, mut outcomes, mut added) = (entries.len(), Vec::new(), Vec::new());
    for (member, digest) in members.iter().zip(digests.collect::<Result<Vec<_>>>()?) {
        let name = member.name.clone();
        if let Some(same) = entries.iter().find(|entry| entry.digest == digest) {
            outcomes.push(Archiving::AlreadyThere {
                name,
                stored_as: same.name.clone(),
            });
            continue;
        }
        let stored = Member {
            name: names::claim(&name, '~', &mut taken),
            slot: entries.len() as u64,
            source: member.source.clone(),
        };
        entries.push(describe(&stored, digest));
        outcomes.push(Archiving::Added {
            name,
            stored_as: stored.name.clone(),
        });
        added.push(stored);
    }
    let each = threads.div_ceil(added.len().max(1));
    let rows = in_lanes(&added, threads, |member| {
        write_member(&staging, member, each, progress)
    })
    .map_err(|error| {
        error.about(format_args!(
            "cannot write the archive {}",
            folder.display()
        ))
    })?;
    entries[first_new..]
        .iter_mut()
        .zip(rows)
        .for_each(|(entry, rows)| entry.rows = rows);
    let allowed = access::allowed_for(&added, staging.metadata().map_err(unwritable)?.gid());
    if created.is_some() {
        access::restrict(folder, allowed).map_err(unwritable)?;
    }
    commit(folder, &entries, first_new, allowed).map_err(unwritable)?;
    created.into_iter().for_each(Scratch::keep);
    Ok(outcomes)
}

/// A folder becomes an archive only if nothing of a user's is in it.
fn start_archive(folder: &Path) -> Result<Vec<Entry>> {
    let is_unfinished = folder.join(STAGING).is_dir();
    if !is_unfinished
        && fs::read_dir(folder)
            .map_err(|error| Error::file("list", folder, error))?
            .next()
            .is_some()
    {
        fail!(
            "{} holds other files and is not an archive; name a new or empty folder",
            folder.display()
        );
    }
    Ok(Vec::new())
}

/// Removes what a crashed run left: its staging folder, and the files that its unused manifest lists.
fn discard_unfinished(folder: &Path, first_unlisted: u64) {
    let staging = folder.join(STAGING);
    for (slot, entry) in (0..)
        .zip(manifest::load(&staging).unwrap_or_default())
        .filter(|(slot, _)| *slot >= first_unlisted)
    {
        for table in entry
            .rows
            .keys()
            .filter(|table| !table.contains('/') && !table.starts_with('.'))
        {
            _ = fs::remove_file(table_file(folder, table, slot));
        }
    }
    _ = fs::remove_dir_all(staging);
}

fn describe(member: &Member, digest: String) -> Entry {
    Entry {
        name: member.name.clone(),
        digest,
        machine: member.machine().map(str::to_owned),
        start_time: member.start_time(),
        damage: member.damage(),
        trace_warning: member.trace_warning(),
        lost: member.kept_and_lost().1,
        events: member.events(),
        rows: BTreeMap::new(),
        tracepoints: member.tracepoints(),
    }
}

/// Does the work for each item on so many threads, and begins no more once one has failed. They are plain threads, so
/// that rayon's stay free to load symbols and to encode.
fn in_lanes<Item: Sync, T: Send>(
    items: &[Item],
    lanes: usize,
    work: impl Fn(&Item) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let lane = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let outcomes =
            places.map_while(|place| Some(work(items.get(place)?).map(|done| (place, done))));
        outcomes
            .collect::<Result<Vec<_>>>()
            .inspect_err(|_| next.store(items.len(), Relaxed))
    };
    let mut done = std::thread::scope(|scope| {
        let others: Vec<_> = (1..lanes.min(items.len()))
            .map(|_| scope.spawn(lane))
            .collect();
        let mut done = lane()?;
        for other in others {
            done.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            );
        }
        Ok::<_, Error>(done)
    })?;
    done.sort_by_key(|(place, _)| *place);
    Ok(done.into_iter().map(|(_, done)| done).collect())
}

fn write_member(
    staging: &Path,
    member: &Member,
    threads: usize,
    progress: &Arc<Progress>,
) -> Result<BTreeMap<String, u64>> {
    let tables = OpenTables::new(vec![member.clone()]).tables;
    // A table's threads often wait for each other, and a second table fills those gaps.
    let counts = in_lanes(&tables, threads.min(2), |table| {
        let path = table_file(staging, &table.name, member.slot);
        write_file(&path, &table.schema, |emit| {
            member.read(table, &everything(table, threads, progress), emit)
        })
    })?;
    let mut rows: BTreeMap<_, _> = tables
        .iter()
        .map(|table| table.name.clone())
        .zip(counts)
        .collect();
    let path = table_file(staging, KERNEL_SYMBOLS, member.slot);
    match &member.source {
        _ if member.tracepoints().is_empty() => {}
        Source::Raw(recording) => {
            let symbols = kernel_symbols(recording);
            let batch = RecordBatch::try_from_iter([
                (
                    "start_addr",
                    Arc::new(UInt64Array::from_iter_values(
                        symbols.iter().map(|symbol| symbol.0.start),
                    )) as ArrayRef,
                ),
                (
                    "end_addr",
                    Arc::new(UInt64Array::from_iter_values(
                        symbols.iter().map(|symbol| symbol.0.end),
                    )),
                ),
                (
                    "symbol",
                    Arc::new(StringArray::from_iter_values(
                        symbols.iter().map(|symbol| &symbol.1),
                    )),
                ),
            ])?;
            rows.insert(
                KERNEL_SYMBOLS.into(),
                write_file(&path, &batch.schema(), |emit| emit(batch.clone()))?,
            );
        }
        Source::Archived(archived) => {
            fs::create_dir_all(staging.join(KERNEL_SYMBOLS))?;
            fs::copy(
                table_file(&archived.folder, KERNEL_SYMBOLS, archived.slot),
                path,
            )?;
            rows.insert(KERNEL_SYMBOLS.into(), archived.row_count(KERNEL_SYMBOLS));
        }
    }
    if let Source::Raw(recording) = &member.source {
        recording.release_pages();
    }
    member.check_intact().map(|()| rows)
}

fn write_file(
    path: &Path,
    schema: &SchemaRef,
    produce: impl FnOnce(Emit) -> Result<()>,
) -> Result<u64> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut writer = TableWriter::new(File::create(path)?, schema)?;
    produce(&mut |batch| writer.write(&batch))?;
    writer.finish()
}

fn commit(folder: &Path, entries: &[Entry], first_new: usize, allowed: u32) -> std::io::Result<()> {
    let staging = folder.join(STAGING);
    let draft = staging.join(manifest::FILE_NAME);
    let mut file = File::create(&draft)?;
    file.write_all(manifest::render(entries)?.as_bytes())?;
    let earlier = folder
        .join(manifest::FILE_NAME)
        .metadata()
        .map_or(0o777, |earlier| earlier.mode());
    access::restrict(&draft, allowed & earlier)?;
    let (mut folders, mut moved): (Vec<Scratch>, Vec<Scratch>) = Default::default();
    for (slot, entry) in (0..).zip(entries).skip(first_new) {
        for table in entry.rows.keys() {
            let (parent, target): (PathBuf, _) =
                (folder.join(table), table_file(folder, table, slot));
            folders.extend((!parent.exists()).then(|| Scratch::empty_folder(&parent)));
            DirBuilder::new()
                .recursive(true)
                .mode(allowed)
                .create(parent)?;
            access::restrict(&table_file(&staging, table, slot), allowed)?;
            moved.push(Scratch::new(&target));
            fs::rename(table_file(&staging, table, slot), target)?;
        }
    }
    // Everything that the manifest lists must be on disk before the manifest is.
    // SAFETY: syncfs only reads its argument, which is an open descriptor.
    if unsafe { libc::syncfs(std::os::fd::AsRawFd::as_raw_fd(&file)) } != 0 {
        return Err(std::io::Error::last_os_error());
    }
    Scratch::keep_all_after(moved.into_iter().chain(folders).collect(), || {
        fs::rename(draft, folder.join(manifest::FILE_NAME))
    })?;
    File::open(folder)?.sync_all()
}

/// Every column and row, in time order where the table has one.
fn everything(table: &Table, threads: usize, progress: &Arc<Progress>) -> Job {
    let projection = (0..table.columns.len()).collect();
    Job {
        projection,
        schema: Arc::clone(&table.schema),
        filters: Vec::new(),
        mode: ScanMode::TimeOrder,
        limit: None,
        share: (0, 1),
        claims: None,
        takes_dictionaries: true,
        wanted_values: Vec::new(),
        threads,
        progress: Arc::clone(progress),
    }
}
