//! Mappings, and the address spaces that they make up over time.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    data::Whereabouts,
    dso::{Dso, DsoKind, Linker},
    metadata::Metadata,
    row::Moment,
    tasks::{Process, Tasks, Timeline},
};
use crate::{
    format::{
        bytes::text,
        features::Features,
        record::{Body, Mmap},
    },
    symbols::{
        SymbolStore,
        layers::{Layers, Version},
    },
};

const KERNEL: &str = "[kernel.kallsyms]";
const PROT_WRITE: u32 = 2;
const MAP_SHARED: u32 = 1;
const MAP_HUGETLB: u32 = 0x40000;

#[derive(Default)]
pub struct Map {
    pub time: Option<u64>,
    pub pid: i32,
    pub tid: i32,
    pub thread: Option<u32>,
    pub range: Range<u64>,
    pub page_offset: u64,
    pub inode: Option<[u64; 3]>,
    /// Protection and flags.
    pub access: Option<(u32, u32)>,
    pub is_executable: bool,
    /// As recorded. `None` for ranges that no MMAP record announced.
    pub path: Option<Box<str>>,
    /// `None` for a range that was withdrawn, and for a guest's.
    pub dso: Option<u32>,
}

impl Map {
    fn new(mmap: &Mmap, time: Option<u64>, dso: Option<u32>) -> Self {
        let Mmap { pid, tid, page_offset, inode, access, is_executable, .. } = *mmap;
        let (range, path) = (range(mmap.start, mmap.length), Some(text(mmap.path).into()));
        Self { time, pid, tid, thread: None, range, page_offset, inode, access, is_executable, path, dso }
    }

    pub fn is_shared(&self) -> Option<bool> {
        self.access.map(|(_, flags)| flags & MAP_SHARED != 0)
    }
}

fn range(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

#[derive(Default)]
pub struct Maps {
    pub all: Vec<Map>,
    pub dsos: Vec<Dso>,
    layers: Layers,
    dso_indexes: HashMap<(String, Option<Vec<u8>>, DsoKind), u32>,
    /// Modules and BPF programs. The kernel proper lies beneath them.
    pub(super) kernel_spaces: Timeline<Version>,
    kernel: Option<u32>,
    /// The symbol that locates the kernel, and its address.
    reference: (String, Option<u64>),
    jit_dumps: HashMap<i32, String>,
    /// The addresses at which any process ever had memory in common with others, merged and in order.
    common: Vec<Range<u64>>,
    /// By pid, the generated code that a jitdump file describes.
    pub(super) dumped_code: HashMap<i32, u32>,
}

impl Maps {
    pub(super) fn new<'a>(records: impl Iterator<Item = Body<'a>>) -> Self {
        let ranges = records.filter_map(|body| match body {
            Body::Mmap(mmap) => Some(range(mmap.start, mmap.length)),
            Body::KernelSymbol { address, length, .. } => Some(range(address, length.into())),
            _ => None,
        });
        Self { layers: Layers::new(ranges), ..Self::default() }
    }

    fn dso(&mut self, path: &str, build_id: Option<&[u8]>, kind: DsoKind) -> Option<u32> {
        let key = (path.to_owned(), build_id.map(<[u8]>::to_vec), kind);
        Some(*self.dso_indexes.entry(key).or_insert_with_key(|(path, build_id, kind)| {
            self.dsos.push(Dso::new(path.clone(), build_id.clone(), kind.clone()));
            self.dsos.len() as u32 - 1
        }))
    }

    fn paint(&mut self, map: Map, spaces: &mut Timeline<Version>, at: Moment) {
        spaces.set(
            at,
            self.layers.paint(spaces.latest().unwrap_or_default(), &map.range, self.all.len() as u32),
        );
        self.all.push(map);
    }

    fn paint_kernel(&mut self, map: Map, at: Moment) {
        let mut spaces = std::mem::take(&mut self.kernel_spaces);
        self.paint(map, &mut spaces, at);
        self.kernel_spaces = spaces;
    }

    pub(super) fn add_user(
        &mut self,
        mmap: &Mmap,
        features: &Features,
        tasks: &mut Tasks,
        at: Moment,
        time: Option<u64>,
    ) {
        let path = text(mmap.path);
        let prefixes =
            ["//anon", "[heap]", "/dev/zero", "/anon_hugepage", "[stack", "/SYSV", "[anon:", "[anon_shmem:"];
        let is_huge = mmap.access.is_some_and(|(_, flags)| flags & MAP_HUGETLB != 0);
        let is_anonymous = path.is_empty()
            || (is_huge && mmap.build_id.is_none())
            || prefixes.iter().any(|prefix| path.starts_with(prefix));
        let build_id = mmap.build_id.or_else(|| features.build_ids.get(&*path).map(Vec::as_slice));
        let dso = match &*path {
            _ if is_anonymous && mmap.is_executable => {
                self.dso(&format!("/tmp/perf-{}.map", mmap.pid), None, DsoKind::Jit(mmap.pid))
            }
            "[vdso]" => self.dso(&path, build_id, DsoKind::Vdso { is_32_bit: mmap.start >> 32 == 0 }),
            _ if is_anonymous || !path.starts_with('/') => self.dso(&path, None, DsoKind::Anonymous),
            _ => self.dso(&path, build_id, DsoKind::File),
        };
        let base_name = path.rsplit('/').next().unwrap_or_default();
        if base_name.starts_with("jit-") && base_name.ends_with(".dump") {
            self.jit_dumps.insert(mmap.pid, path.to_string());
        }
        let thread = tasks.mention((mmap.pid, mmap.tid), at);
        self.paint(
            Map { thread: Some(thread), ..Map::new(mmap, time, dso) },
            &mut tasks.process_of(thread).spaces,
            at,
        );
    }

    pub(super) fn add_guest(&mut self, mmap: &Mmap, time: Option<u64>) {
        self.all.push(Map::new(mmap, time, None));
    }

    pub(super) fn add_kernel(&mut self, mmap: &Mmap, features: &Features, at: Moment, time: Option<u64>) {
        let path = text(mmap.path);
        let build_id = |path: &str| mmap.build_id.or_else(|| features.build_ids.get(path).map(Vec::as_slice));
        if let Some(reference) = path.strip_prefix(KERNEL) {
            let named = features.build_ids.iter().filter(|(path, _)| path.contains("vmlinux")).min();
            let build_id = build_id(KERNEL).or(named.map(|(_, id)| id.as_slice()));
            self.reference = (reference.into(), Some(mmap.page_offset).filter(|&address| address != 0));
            let mut map = Map::new(mmap, time, self.dso(KERNEL, build_id, DsoKind::Kernel));
            if mmap.start == 0 && mmap.length == 0 {
                map.range = 0..u64::MAX;
            }
            self.kernel = Some(self.all.len() as u32);
            self.all.push(map);
        } else if path.starts_with(['/', '[']) {
            let dso = self.dso(&path, build_id(&path), DsoKind::Module(range(mmap.start, mmap.length)));
            self.paint_kernel(Map::new(mmap, time, dso), at);
        } else {
            // Entry trampolines, which are copies of kernel code.
            let dso = self.dso(KERNEL, None, DsoKind::Anonymous);
            self.paint_kernel(Map::new(mmap, time, dso), at);
        }
    }

    /// A BPF program or trampoline with this name, or with `None` the end of one.
    pub(super) fn add_kernel_symbol(&mut self, address: u64, length: u32, name: Option<&[u8]>, at: Moment) {
        let dso = name.and_then(|name| self.dso(&text(name), None, DsoKind::KernelSymbol));
        self.paint_kernel(Map { range: range(address, length.into()), dso, ..Map::default() }, at);
    }

    pub(super) fn finish(&mut self, metadata: &Metadata, stored: Whereabouts, store: &SymbolStore) {
        if self.kernel.is_none() {
            let dso =
                self.dso(KERNEL, metadata.features.build_ids.get(KERNEL).map(Vec::as_slice), DsoKind::Kernel);
            self.kernel = Some(self.all.len() as u32);
            self.all.push(Map { range: 0..u64::MAX, dso, ..Map::default() });
        }
        let kernel_build_id = self.kernel_dso().and_then(|dso| dso.build_id.clone());
        let linker = Linker::new(metadata, kernel_build_id, self.reference.clone(), stored, store);
        for (index, dso) in self.dsos.iter_mut().enumerate() {
            let dump =
                if let DsoKind::Jit(pid) = dso.kind { self.jit_dumps.get_key_value(&pid) } else { None };
            self.dumped_code.extend(dump.map(|(pid, _)| (*pid, index as u32)));
            linker.link(dso, dump.map(|(_, path)| path.as_str()));
        }
        self.dso_indexes = HashMap::default();
        let mut common: Vec<_> =
            self.all.iter().filter(|map| self.is_common(map)).map(|map| map.range.clone()).collect();
        common.sort_unstable_by_key(|range| range.start);
        common.dedup_by(|later, kept| {
            let overlaps = later.start <= kept.end;
            kept.end = if overlaps { kept.end.max(later.end) } else { kept.end };
            overlaps
        });
        self.common = common;
    }

    /// Whether others that map the same see the same memory. A private mapping shares its pages only until they are written.
    pub(super) fn is_common(&self, map: &Map) -> bool {
        let is_read_only =
            map.access.map_or(map.is_executable, |(protection, _)| protection & PROT_WRITE == 0);
        let is_file = map.dso.is_some_and(|dso| self.dsos[dso as usize].kind == DsoKind::File);
        map.is_shared() == Some(true) || (is_read_only && is_file)
    }

    #[inline]
    pub(super) fn may_be_common(&self, address: u64) -> bool {
        let after = self.common.partition_point(|range| range.start <= address);
        self.common[..after].last().is_some_and(|range| address < range.end)
    }

    pub fn dso_of(&self, map: u32) -> Option<&Dso> {
        self.dsos.get(self.all[map as usize].dso? as usize)
    }

    /// What is left of each of a process's mappings in the end, with its index in [`Self::all`].
    pub fn last_of(&self, process: &Process) -> Vec<(Range<u64>, u32)> {
        self.layers.visible(process.spaces.latest().unwrap_or_default())
    }

    pub fn kernel_dso(&self) -> Option<&Dso> {
        self.dso_of(self.kernel?)
    }

    pub(super) fn kernel_map(&self) -> Option<u32> {
        self.kernel
    }

    pub(super) fn find(&self, space: Version, address: u64) -> Option<u32> {
        self.layers.top(space, address).filter(|&map| self.all[map as usize].dso.is_some())
    }

    pub(super) fn find_in_kernel(&self, space: Version, address: u64) -> Option<u32> {
        self.find(space, address)
            .or(self.kernel.filter(|&map| self.all[map as usize].range.contains(&address)))
    }
}
