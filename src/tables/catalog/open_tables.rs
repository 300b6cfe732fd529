//! The open recordings, and the tables over them.

use std::{path::PathBuf, sync::Arc};

use datafusion::{catalog::MemorySchemaProvider, prelude::SessionContext};
use foldhash::HashSet;
use perf_recording::{
    open::{context::OpenContext, stamp::anchored},
    recording::Recording,
};
use rayon::prelude::*;

use super::{
    inputs,
    member::{Member, Source},
    provider::Provider,
};
use crate::{
    error::{Error, ErrorKind, Result, fail},
    names,
    tables::{
        archive::{layout, manifest::Entry, read},
        definitions,
        schema::{
            job::ScanMode,
            table::{RowCount, Table},
        },
    },
};

#[derive(Clone)]
pub struct OpenTables {
    pub members: Arc<[Member]>,
    pub tables: Vec<Arc<Table>>,
}

impl OpenTables {
    /// Opens recordings, archives, folders of them and patterns. One that cannot be read fails them all.
    pub fn open(named: &[PathBuf], environment: &OpenContext) -> Result<Self> {
        let paths = inputs::expand(named).map_err(|error| error.or_kind(ErrorKind::Recording))?;
        let open = |path: &PathBuf| -> Result<Vec<(String, Source)>> {
            if layout::is_archive(path) {
                if environment.window.is_some() {
                    return Err(Error::usage(
                        "--window cannot cut an archive; write WHERE elapsed > …, or -p since=…",
                    ));
                }
                let entries = read::open(path)?.into_iter();
                return Ok(entries
                    .map(|archived| {
                        (
                            archived.entry.name.clone(),
                            Source::Archived(Arc::new(archived)),
                        )
                    })
                    .collect());
            }
            let recording = Recording::open(path, environment)?;
            if paths.len() > 1 {
                recording.release_pages();
            }
            Ok(vec![(
                path.to_string_lossy().into_owned(),
                Source::Raw(Arc::new(recording)),
            )])
        };
        let opened: Vec<_> = match &paths[..] {
            [only] => vec![open(only)],
            many => many.par_iter().with_max_len(1).map(open).collect(),
        };
        let mut sources = opened.into_iter().collect::<Result<Vec<_>>>()?.concat();
        drop_archived_copies(&mut sources, named)?;
        // A file keeps the name that the user typed; an archived recording of that name gives way.
        let mut taken = HashSet::default();
        for is_raw in [true, false] {
            let of_kind = sources
                .iter_mut()
                .filter(|(_, source)| matches!(source, Source::Raw(_)) == is_raw);
            of_kind.for_each(|(name, _)| *name = names::claim(name, '~', &mut taken));
        }
        let member = |(slot, (name, source))| Member { name, slot, source };
        Ok(Self::new((0..).zip(sources).map(member).collect()))
    }

    pub fn new(members: Vec<Member>) -> Self {
        Self {
            tables: definitions::all(members.iter().flat_map(Member::tracepoints))
                .map(Arc::new)
                .collect(),
            members: members.into(),
        }
    }

    /// The tables of one recording that is open already.
    pub fn of_recording(name: String, recording: Arc<Recording>) -> Self {
        Self::new(vec![Member {
            name,
            slot: 0,
            source: Source::Raw(recording),
        }])
    }

    pub fn table(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.iter().find(|table| table.name == name)
    }

    pub fn provider(&self, table: &Arc<Table>) -> Provider {
        Provider {
            table: Arc::clone(table),
            members: Arc::clone(&self.members),
            mode: ScanMode::Parallel,
        }
    }

    /// Adds every table to `context`, in place of any of the same name. Each tracepoint system is a schema.
    pub fn register(&self, context: &SessionContext) -> Result<()> {
        let name = context
            .copied_config()
            .options()
            .catalog
            .default_catalog
            .clone();
        let catalog = context
            .catalog(&name)
            .ok_or_else(|| Error::new("the context has no default catalog"))?;
        for table in &self.tables {
            let reference = table.reference();
            if let Some(system) = reference
                .schema()
                .filter(|system| catalog.schema(system).is_none())
            {
                catalog.register_schema(system, Arc::new(MemorySchemaProvider::new()))?;
            }
            context.deregister_table(reference.clone())?;
            context.register_table(reference, Arc::new(self.provider(table)))?;
        }
        Ok(())
    }

    /// The table's number of rows, if that is known without reading them.
    pub fn known_rows(&self, table: &Table) -> Option<u64> {
        let exact = |member: &Member| {
            if let RowCount::Exact(rows) = member.row_count(table) {
                Some(rows)
            } else {
                None
            }
        };
        self.members.iter().map(exact).sum()
    }

    /// Warnings of damage, of traces that cannot be read and of lost samples. With `is_strict`, damage is an error.
    pub fn faults(&self, is_strict: bool) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        for member in self.members.iter() {
            let name = &member.name;
            match member.damage() {
                Some(damage) if is_strict => {
                    fail!("{name}: {damage}; leave out --strict to read its whole records")
                }
                damage => faults.extend(damage.map(|damage| format!("{name}: {damage}"))),
            }
            faults.extend(
                member
                    .trace_warning()
                    .map(|warning| format!("{name}: {warning}")),
            );
            let (kept, lost) = member.kept_and_lost();
            if lost > 0 {
                let share = 100.0 * lost as f64 / (kept as f64 + lost as f64);
                faults.push(format!("{name}: {lost} samples were lost ({share:.1}%); record with a larger -m or a lower -F"));
            }
        }
        Ok(faults)
    }

    pub fn is_damaged(&self) -> bool {
        self.members.iter().any(|member| member.damage().is_some())
    }

    /// Whether no file has changed since it was opened.
    pub fn is_current(&self) -> bool {
        self.members.iter().all(Member::is_current)
    }

    /// Warnings that queries have raised since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        let raised = |member: &Member| match &member.source {
            Source::Raw(recording) => recording
                .take_warnings()
                .iter()
                .map(|text| format!("{}: {text}", member.name))
                .collect(),
            Source::Archived(_) => Vec::new(),
        };
        self.members.iter().flat_map(raised).collect()
    }
}

/// A folder can hold recordings and their archive. Unless the archive was named, they count once.
fn drop_archived_copies(sources: &mut Vec<(String, Source)>, named: &[PathBuf]) -> Result<()> {
    fn found<'a>(source: &'a Source, named: &[PathBuf]) -> Option<&'a Entry> {
        let Source::Archived(archived) = source else {
            return None;
        };
        named
            .iter()
            .all(|path| anchored(path) != archived.folder)
            .then_some(&archived.entry)
    }
    let starts: HashSet<_> = sources
        .iter()
        .filter_map(|(_, source)| Some(found(source, named)?.start_time))
        .collect();
    // A digest reads the whole file, so only a recording that starts like an archived one gets one.
    let digest = |(_, source): &(String, Source)| match source {
        Source::Raw(recording) if starts.contains(&recording.start_time()) => {
            Some(recording.digest())
        }
        _ => None,
    };
    let raw: HashSet<_> = sources
        .iter()
        .filter_map(digest)
        .collect::<Result<_, _>>()?;
    sources.retain(|(_, source)| {
        found(source, named).is_none_or(|entry| !raw.contains(&entry.digest))
    });
    Ok(())
}
