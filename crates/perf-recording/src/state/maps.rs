//! Mappings, and the address spaces that they make up over time.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use foldhash::HashMap;

use super::{
    dso::{Dso, DsoKind},
    generated::{MappedDump, Runtime},
    identity::{Identities, Identity},
    tasks::{Process, Tasks, Timeline},
};
use crate::{
    format::{
        bytes::{path, text},
        features::Features,
        record::{Body, Inode, Mmap},
    },
    open::moment::Moment,
    symbols::{
        binaries::binary::{Binary, Placement},
        jit::layers::{Layers, Version},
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
    /// Where it starts in its dso. For moved code, that is not the offset that was recorded.
    pub page_offset: u64,
    pub recorded_offset: u64,
    pub inode: Option<Inode>,
    /// Protection and flags.
    pub access: Option<(u32, u32)>,
    pub is_executable: bool,
    /// Whether another thread may have mapped a part. The kernel joins like neighbours, and records the whole.
    pub has_other_mappers: bool,
    /// As recorded. `None` for ranges that no MMAP record announced.
    pub path: Option<Box<str>>,
    /// `None` for a range that was withdrawn, and for a guest's.
    pub dso: Option<u32>,
    /// Whether it is the first code of a file that its process mapped.
    pub(crate) is_program: bool,
    /// For anonymous memory, the mapping of code that it took the place of.
    pub(crate) moved_from: Option<u32>,
}

impl Map {
    fn new(mmap: &Mmap, time: Option<u64>, dso: Option<u32>) -> Self {
        let Mmap {
            pid,
            tid,
            page_offset,
            inode,
            access,
            is_executable,
            ..
        } = *mmap;
        let (range, path) = (range(mmap.start, mmap.length), Some(text(mmap.path).into()));
        let recorded_offset = page_offset;
        Self {
            time,
            pid,
            tid,
            range,
            page_offset,
            recorded_offset,
            inode,
            access,
            is_executable,
            path,
            dso,
            ..Self::default()
        }
    }

    /// An address in it, in the terms of the symbols of `dso`, which must be its own.
    #[inline]
    pub(crate) fn address_in_binary<'a>(
        &self,
        dso: &'a Dso,
        address: u64,
    ) -> Option<(&'a Binary, u64)> {
        let binary = dso.binary.as_deref()?;
        // perf can list a 32-bit program's vdso under the build id of its own.
        if dso.kind == (DsoKind::Vdso { is_32_bit: true }) && binary.is_64_bit() {
            return None;
        }
        let is_vdso = matches!(dso.kind, DsoKind::Vdso { .. });
        let place = Placement {
            address,
            map_start: self.range.start,
            map_length: self.range.end - self.range.start,
            page_offset: if is_vdso { 0 } else { self.page_offset },
        };
        Some((binary, binary.address_of(place)?))
    }

    pub fn is_shared(&self) -> Option<bool> {
        self.access.map(|(_, flags)| flags & MAP_SHARED != 0)
    }
}

fn range(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

fn is_anonymous(mmap: &Mmap, name: &str) -> bool {
    let prefixes = [
        "//anon",
        "[heap]",
        "/dev/zero",
        "/anon_hugepage",
        "[stack",
        "/SYSV",
        "[anon:",
        "[anon_shmem:",
    ];
    let is_huge = mmap
        .access
        .is_some_and(|(_, flags)| flags & MAP_HUGETLB != 0);
    name.is_empty()
        || (is_huge && mmap.build_id.is_none())
        || prefixes.iter().any(|prefix| name.starts_with(prefix))
}

#[derive(Default)]
pub struct Maps {
    pub all: Vec<Map>,
    pub dsos: Vec<Dso>,
    layers: Layers,
    dso_indexes: HashMap<(PathBuf, Identity, DsoKind), u32>,
    /// Modules and BPF programs. The kernel proper lies beneath them.
    pub(crate) kernel_spaces: Timeline<Version>,
    kernel: Option<u32>,
    /// The symbol that locates the kernel, and its address.
    pub(crate) reference: (String, Option<u64>),
    /// The processes that generate code, each with its jitdump.
    pub(crate) generators: HashMap<u32, Option<MappedDump>>,
    /// The addresses at which any process ever had memory in common with others, merged and in order.
    common: Vec<Range<u64>>,
    /// By process. Empty if none generates code.
    pub(crate) runtimes: Vec<Option<Arc<Runtime>>>,
}

impl Maps {
    pub(crate) fn new<'a>(records: impl Iterator<Item = Body<'a>>) -> Self {
        let ranges = records.filter_map(|body| match body {
            Body::Mmap(mmap) => Some(range(mmap.start, mmap.length)),
            Body::KernelSymbol {
                address, length, ..
            } => Some(range(address, length.into())),
            _ => None,
        });
        Self {
            layers: Layers::new(ranges),
            ..Self::default()
        }
    }

    fn dso(&mut self, path: impl AsRef<Path>, identity: Identity, kind: DsoKind) -> Option<u32> {
        let key = (path.as_ref().to_owned(), identity, kind);
        Some(
            *self
                .dso_indexes
                .entry(key)
                .or_insert_with_key(|(path, identity, kind)| {
                    self.dsos
                        .push(Dso::new(path.clone(), identity.clone(), kind.clone()));
                    self.dsos.len() as u32 - 1
                }),
        )
    }

    fn paint(&mut self, map: Map, spaces: &mut Timeline<Version>, at: Moment) {
        spaces.set(
            at,
            self.layers.paint(
                spaces.latest().unwrap_or_default(),
                &map.range,
                self.all.len() as u32,
            ),
        );
        self.all.push(map);
    }

    fn paint_kernel(&mut self, map: Map, at: Moment) {
        let mut spaces = std::mem::take(&mut self.kernel_spaces);
        self.paint(map, &mut spaces, at);
        self.kernel_spaces = spaces;
    }

    pub(crate) fn add_user(
        &mut self,
        mmap: &Mmap,
        identities: &Identities,
        tasks: &mut Tasks,
        at: Moment,
        time: Option<u64>,
    ) {
        let thread = tasks.mention((mmap.pid, mmap.tid), at);
        let (owner, index) = (
            tasks.threads[thread as usize].process,
            self.all.len() as u32,
        );
        let process = tasks.process_of(thread);
        let (name, file, space) = (
            text(mmap.path),
            path(mmap.path),
            process.spaces.latest().unwrap_or_default(),
        );
        let mut map = Map {
            thread: Some(thread),
            ..Map::new(mmap, time, None)
        };
        let ends = [map.range.start, map.range.end.saturating_sub(1)];
        let mut earlier = ends
            .into_iter()
            .filter_map(|address| self.all.get(self.find(space, address)? as usize));
        map.has_other_mappers = earlier.any(|earlier| {
            earlier.path == map.path && (earlier.tid != map.tid || earlier.has_other_mappers)
        });
        // The kernel puts these near the top of the address space.
        if ["[vdso]", "[stack]", "[sigpage]", "[vectors]"].contains(&&*name) {
            process.widths.set(at, mmap.start >> 32 == 0);
        }
        let is_anonymous = is_anonymous(mmap, &name);
        map.moved_from = is_anonymous
            .then(|| self.moved_from(&map.range, space))
            .flatten();
        let moved_from = map.moved_from.filter(|_| mmap.is_executable);
        let (jit, plain) = (DsoKind::Jit(mmap.pid), Identity::default());
        map.dso = match &*name {
            _ if moved_from.is_some() => None,
            _ if is_anonymous && mmap.is_executable => {
                self.dso(format!("/tmp/perf-{}.map", mmap.pid), plain, jit)
            }
            // Runtimes map such a file twice, so that no page can be both written and run.
            _ if name.starts_with("/memfd:") && mmap.is_executable && mmap.build_id.is_none() => {
                self.dso(file, plain, jit)
            }
            "[vdso]" => {
                let is_32_bit = mmap.start >> 32 == 0;
                self.dso(
                    file,
                    identities.of_vdso(mmap, is_32_bit),
                    DsoKind::Vdso { is_32_bit },
                )
            }
            _ if is_anonymous || !name.starts_with('/') => {
                self.dso(file, plain, DsoKind::Anonymous)
            }
            _ => self.dso(file, identities.of(mmap, time), DsoKind::File),
        };
        let kind = map.dso.map(|dso| &self.dsos[dso as usize].kind);
        let is_code_of_file = mmap.is_executable && kind == Some(&DsoKind::File);
        map.is_program = is_code_of_file && !std::mem::replace(&mut process.has_program, true);
        let base_name = name.rsplit('/').next().unwrap_or_default();
        if base_name.starts_with("jit-") && base_name.ends_with(".dump") {
            self.generators.insert(
                owner,
                Some(MappedDump {
                    path: file.into(),
                    inode: mmap.inode,
                }),
            );
        } else if moved_from.is_some() || matches!(kind, Some(DsoKind::Jit(_))) {
            self.generators.entry(owner).or_default();
        }
        self.paint(map, &mut process.spaces, at);
        if let Some(source) = moved_from {
            self.adopt(index, source);
        } else if is_code_of_file && time.is_none() {
            self.reclaim_before(index, space);
        }
    }

    pub(crate) fn add_guest(&mut self, mmap: &Mmap, time: Option<u64>) {
        self.all.push(Map::new(mmap, time, None));
    }

    pub(crate) fn add_kernel(
        &mut self,
        mmap: &Mmap,
        features: &Features,
        at: Moment,
        time: Option<u64>,
    ) {
        let (name, file) = (text(mmap.path), path(mmap.path));
        if let Some(reference) = name.strip_prefix(KERNEL) {
            let named = features
                .build_ids
                .keys()
                .filter(|path| path.to_string_lossy().contains("vmlinux"))
                .min();
            let build_id = mmap
                .build_id
                .or(features.build_id_of(KERNEL))
                .or_else(|| features.build_id_of(named?));
            // `perf inject -B` leaves the reference out, but the mapping starts at it.
            let (symbol, address) = if reference.is_empty() {
                ("_text", mmap.start)
            } else {
                (reference, mmap.page_offset)
            };
            self.reference = (symbol.into(), Some(address).filter(|&address| address != 0));
            let mut map = Map::new(
                mmap,
                time,
                self.dso(KERNEL, Identity::built(build_id), DsoKind::Kernel),
            );
            if mmap.start == 0 && mmap.length == 0 {
                map.range = 0..u64::MAX;
            }
            self.kernel = Some(self.all.len() as u32);
            self.all.push(map);
        } else if name.starts_with(['/', '[']) {
            let identity = Identity::built(mmap.build_id.or(features.build_id_of(file)));
            let dso = self.dso(
                file,
                identity,
                DsoKind::Module(range(mmap.start, mmap.length)),
            );
            self.paint_kernel(Map::new(mmap, time, dso), at);
        } else {
            // Entry trampolines, which are copies of kernel code, and the BPF programs that `perf inject -B` repeats.
            let known = self.find(self.kernel_spaces.latest().unwrap_or_default(), mmap.start);
            let repeated =
                known.filter(|&map| self.dso_of(map).is_some_and(|dso| dso.name == name));
            let dso = match repeated {
                Some(map) => self.all[map as usize].dso,
                None => self.dso(KERNEL, Identity::default(), DsoKind::Anonymous),
            };
            self.paint_kernel(Map::new(mmap, time, dso), at);
        }
    }

    /// A BPF program or trampoline with this name, or with `None` the end of one.
    pub(crate) fn add_kernel_symbol(
        &mut self,
        address: u64,
        length: u32,
        name: Option<&[u8]>,
        at: Moment,
    ) {
        let dso =
            name.and_then(|name| self.dso(path(name), Identity::default(), DsoKind::KernelSymbol));
        self.paint_kernel(
            Map {
                range: range(address, length.into()),
                dso,
                ..Map::default()
            },
            at,
        );
    }

    pub(crate) fn finish(&mut self, features: &Features) {
        if self.kernel.is_none() {
            let dso = self.dso(
                KERNEL,
                Identity::built(features.build_id_of(KERNEL)),
                DsoKind::Kernel,
            );
            self.kernel = Some(self.all.len() as u32);
            self.all.push(Map {
                range: 0..u64::MAX,
                dso,
                ..Map::default()
            });
        }
        self.dso_indexes = HashMap::default();
        let mut common: Vec<_> = self
            .all
            .iter()
            .filter(|map| self.is_common(map))
            .map(|map| map.range.clone())
            .collect();
        common.sort_unstable_by_key(|range| range.start);
        common.dedup_by(|later, kept| {
            let overlaps = later.start <= kept.end;
            kept.end = if overlaps {
                kept.end.max(later.end)
            } else {
                kept.end
            };
            overlaps
        });
        self.common = common;
    }

    /// Whether others that map the same see the same memory. A private mapping shares its pages only until they are written.
    pub(crate) fn is_common(&self, map: &Map) -> bool {
        let is_read_only = map.access.map_or(map.is_executable, |(protection, _)| {
            protection & PROT_WRITE == 0
        });
        let is_file = map
            .dso
            .is_some_and(|dso| self.dsos[dso as usize].kind == DsoKind::File);
        map.is_shared() == Some(true) || (is_read_only && is_file)
    }

    #[inline]
    pub(crate) fn may_be_common(&self, address: u64) -> bool {
        let after = self.common.partition_point(|range| range.start <= address);
        self.common[..after]
            .last()
            .is_some_and(|range| address < range.end)
    }

    pub fn dso_of(&self, map: u32) -> Option<&Dso> {
        self.dsos.get(self.all[map as usize].dso? as usize)
    }

    /// What is left of each of a process's mappings in the end, with its index in [`Self::all`].
    pub fn last_of(&self, process: &Process) -> Vec<(Range<u64>, u32)> {
        self.layers
            .visible(process.spaces.latest().unwrap_or_default())
    }

    pub fn kernel_dso(&self) -> Option<&Dso> {
        self.dso_of(self.kernel?)
    }

    pub(crate) fn kernel_map(&self) -> Option<u32> {
        self.kernel
    }

    pub(crate) fn find(&self, space: Version, address: u64) -> Option<u32> {
        self.layers
            .top(space, address)
            .filter(|&map| self.all[map as usize].dso.is_some())
    }

    /// The nearest mapping below `address`.
    pub(crate) fn find_before(&self, space: Version, address: u64) -> Option<u32> {
        self.layers.top_before(space, address)
    }

    /// The addresses around `address` that lie in the same mapping as it, or like it in none, in every space.
    pub(crate) fn extent(&self, address: u64) -> Range<u64> {
        self.layers.cell(address)
    }

    pub(crate) fn find_in_kernel(&self, space: Version, address: u64) -> Option<u32> {
        self.find(space, address).or(self
            .kernel
            .filter(|&map| self.all[map as usize].range.contains(&address)))
    }
}
