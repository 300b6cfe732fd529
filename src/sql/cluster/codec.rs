//! A scan on the wire. It names its recordings by their paths, and the worker opens them itself.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use datafusion::{
    datasource::source::DataSourceExec,
    error::Result as EngineResult,
    execution::{SessionState, TaskContext},
    logical_expr::Expr,
    physical_plan::ExecutionPlan,
};
use datafusion_proto::{
    bytes::Serializeable,
    physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension},
};
use perf_recording::{open::context::OpenContext, recording::Recording};
use prost::Message;

use crate::{
    error::{Error, Result, fail},
    tables::{
        archive::{read, read::Archived},
        catalog::{
            member::{Member, Source},
            provider::{Provider, Scan},
        },
        definitions,
        schema::job::ScanMode,
    },
};

/// A worker forgets all that it has open beyond this many recordings.
const MAX_OPEN: usize = 4096;

#[derive(Message)]
struct WireScan {
    #[prost(string, tag = "1")]
    table: String,
    /// For a tracepoint, its fields over all recordings, which a worker's own share may not show.
    #[prost(string, optional, tag = "2")]
    tracepoint: Option<String>,
    #[prost(message, repeated, tag = "3")]
    members: Vec<WireMember>,
    #[prost(string, repeated, tag = "4")]
    columns: Vec<String>,
    #[prost(bytes = "vec", repeated, tag = "5")]
    filters: Vec<Vec<u8>>,
    #[prost(uint32, tag = "6")]
    mode: u32,
    #[prost(uint64, repeated, tag = "7")]
    summed: Vec<u64>,
    #[prost(uint64, optional, tag = "8")]
    limit: Option<u64>,
    #[prost(uint32, tag = "9")]
    partitions: u32,
    #[prost(string, tag = "10")]
    version: String,
}

#[derive(Message)]
struct WireMember {
    #[prost(bytes = "vec", tag = "1")]
    path: Vec<u8>,
    #[prost(uint64, optional, tag = "2")]
    archive_slot: Option<u64>,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(uint64, tag = "4")]
    slot: u64,
    /// To notice that a worker sees another file under the same path.
    #[prost(uint64, tag = "5")]
    samples: u64,
    #[prost(uint64, optional, tag = "6")]
    start_time: Option<u64>,
}

/// The recordings that a worker may open, and those that it has.
pub struct Store {
    root: PathBuf,
    environment: OpenContext,
    state: SessionState,
    open: Mutex<HashMap<PathBuf, Vec<Source>>>,
}

impl Store {
    pub fn new(root: PathBuf, environment: OpenContext, state: SessionState) -> Self {
        Self {
            root,
            environment,
            state,
            open: Mutex::default(),
        }
    }

    /// The same answer for a path outside the root and for none, so that a client learns nothing about other files.
    fn confined(&self, path: &Path) -> Result<PathBuf> {
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| real.starts_with(&self.root) && (real.is_file() || real.is_dir()));
        real.ok_or_else(|| {
            Error::new(format!(
                "{} is not under the worker's --root; put it on the shared storage",
                path.display()
            ))
        })
    }

    fn read(&self, path: &Path, is_archive: bool) -> Result<Vec<Source>> {
        // A link inside a folder could lead out of the root.
        let confine_all = |files: &mut dyn Iterator<Item = PathBuf>| {
            files
                .filter(|file| file.exists())
                .try_for_each(|file| self.confined(&file).map(drop))
        };
        let folder = if path.is_dir() {
            path
        } else {
            path.parent().unwrap_or(path)
        };
        let is_part = |file: &PathBuf| {
            path.is_dir()
                || file
                    .file_name()
                    .is_some_and(|name| name.as_bytes().starts_with(b"data."))
        };
        confine_all(
            &mut folder
                .read_dir()?
                .flatten()
                .map(|entry| entry.path())
                .filter(is_part),
        )?;
        if !is_archive {
            return Ok(vec![Source::Raw(Arc::new(Recording::open(
                path,
                &self.environment,
            )?))]);
        }
        let entries = read::open(path)?;
        confine_all(&mut entries.iter().flat_map(Archived::files))?;
        Ok(entries
            .into_iter()
            .map(|archived| Source::Archived(Arc::new(archived)))
            .collect())
    }

    fn member(&self, wire: WireMember) -> Result<Member> {
        let path = self.confined(Path::new(OsStr::from_bytes(&wire.path)))?;
        let pick = |sources: &Vec<Source>| {
            let source = sources
                .get(wire.archive_slot.unwrap_or(0) as usize)?
                .clone();
            Some(Member {
                name: wire.name.clone(),
                slot: wire.slot & 0x3f_ffff,
                source,
            })
        };
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = open
            .get(&path)
            .and_then(pick)
            .filter(|known| known.stamps().iter().all(|stamp| stamp.is_current()))
        {
            return same(known, &wire);
        }
        if open.len() >= MAX_OPEN {
            open.clear();
        }
        let sources = self.read(&path, wire.archive_slot.is_some())?;
        let member = pick(open.entry(path).insert_entry(sources).get());
        same(
            member.ok_or_else(|| {
                Error::new(format!(
                    "the worker's copy of the archive lacks {}",
                    wire.name
                ))
            })?,
            &wire,
        )
    }

    fn scan(&self, wire: WireScan, context: &TaskContext) -> Result<Scan> {
        if wire.version != env!("CARGO_PKG_VERSION") {
            fail!(
                "the worker is perf-sql {}, and the client {}; run the same version on both",
                env!("CARGO_PKG_VERSION"),
                wire.version
            );
        }
        let tracepoint = wire
            .tracepoint
            .as_deref()
            .map(serde_json::from_str)
            .transpose()
            .map_err(Error::new)?;
        let table = definitions::all(tracepoint.into_iter())
            .find(|table| table.name == wire.table)
            .ok_or_else(|| Error::new(format!("the worker has no table {}", wire.table)))?;
        let summed = wire
            .summed
            .iter()
            .map(|&column| column as usize)
            .filter(|&column| column < table.columns.len() && table.can_sum(column));
        let mode = [ScanMode::Parallel, ScanMode::FileOrder, ScanMode::TimeOrder]
            .get(wire.mode as usize)
            .cloned()
            .unwrap_or(ScanMode::Grouped {
                summed: summed.collect(),
            });
        let members = wire
            .members
            .into_iter()
            .map(|member| self.member(member))
            .collect::<Result<_>>()?;
        let provider = Provider {
            table: Arc::new(table),
            members,
            mode,
        };
        let schema = datafusion::catalog::TableProvider::schema(&provider);
        let projection = wire
            .columns
            .iter()
            .map(|name| schema.index_of(name))
            .collect::<Result<_, _>>()?;
        let filters = wire
            .filters
            .iter()
            .map(|bytes| Expr::from_bytes_with_ctx(bytes, context))
            .collect::<EngineResult<Vec<_>>>()?;
        let scan = provider.plan(
            &self.state,
            projection,
            &filters,
            wire.limit.map(|limit| limit as usize),
        )?;
        Ok(Scan {
            partitions: wire.partitions.max(1) as usize,
            ..scan
        })
    }
}

fn same(member: Member, wire: &WireMember) -> Result<Member> {
    if (member.kept_and_lost().0, member.start_time()) != (wire.samples, wire.start_time) {
        fail!(
            "the worker sees other content in {}; check that the storage is shared, and that the file is complete",
            wire.name
        );
    }
    Ok(member)
}

fn wire_member(member: &Member) -> Result<WireMember> {
    let (path, archive_slot) = match &member.source {
        Source::Raw(recording) if recording.stamps().is_empty() => {
            fail!("workers cannot read a piped recording; save it on the shared storage")
        }
        Source::Raw(recording) => (&recording.path, None),
        Source::Archived(archived) => (&archived.folder, Some(archived.slot)),
    };
    let path = path
        .canonicalize()
        .map_err(|error| Error::file("find", path, error))?
        .as_os_str()
        .as_bytes()
        .to_vec();
    Ok(WireMember {
        path,
        archive_slot,
        name: member.name.clone(),
        slot: member.slot,
        samples: member.kept_and_lost().0,
        start_time: member.start_time(),
    })
}

fn wire_scan(scan: &Scan) -> Result<WireScan> {
    let (mode, summed) = match &scan.job.mode {
        ScanMode::Parallel => (0, Vec::new()),
        ScanMode::FileOrder => (1, Vec::new()),
        ScanMode::TimeOrder => (2, Vec::new()),
        ScanMode::Grouped { summed } => (3, summed.iter().map(|&column| column as u64).collect()),
    };
    Ok(WireScan {
        table: scan.table.name.clone(),
        tracepoint: scan
            .table
            .tracepoint
            .as_ref()
            .map(serde_json::to_string)
            .transpose()
            .map_err(Error::new)?,
        members: scan
            .members
            .iter()
            .map(wire_member)
            .collect::<Result<_>>()?,
        columns: scan
            .job
            .schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect(),
        filters: scan
            .job
            .filters
            .iter()
            .map(|filter| Ok(filter.expr.to_bytes()?.to_vec()))
            .collect::<Result<_>>()?,
        mode,
        summed,
        limit: scan.job.limit.map(|limit| limit as u64),
        partitions: scan.partitions as u32,
        version: env!("CARGO_PKG_VERSION").into(),
    })
}

/// Without a store it only encodes.
#[derive(Default)]
pub struct Codec(pub Option<Arc<Store>>);

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Codec")
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let store = self
            .0
            .as_ref()
            .ok_or_else(|| Error::new("only a worker runs scans that others planned"))?;
        let wire = WireScan::decode(bytes).map_err(Error::new)?;
        // Opening recordings takes long, and the connection must stay alive meanwhile.
        Ok(DataSourceExec::from_data_source(
            tokio::task::block_in_place(|| store.scan(wire, context))?,
        ))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> EngineResult<()> {
        let scan = super::scan_of(&node).ok_or_else(|| {
            Error::new(format!(
                "workers cannot run {}; leave out --workers",
                node.name()
            ))
        })?;
        out.extend(wire_scan(scan)?.encode_to_vec());
        Ok(())
    }
}
