//! Where addresses lie: in which mapping, function and source line. Each address is looked up once.

use std::{ops::Range, rc::Rc};

use foldhash::{HashMap, HashSet};

use super::{
    address_cache::AddressCache,
    names::{NameId, Names},
    task_cache::TaskCache,
};
use crate::{
    format::record::CpuMode,
    open::moment::Moment,
    recording::{Recording, row::Row},
    state::{
        dso::{Dso, DsoKind},
        generated::Runtime,
        maps::Map,
        tasks::TaskState,
    },
    symbols::{
        binaries::binary::{Binary, Detail},
        jit::{code::JitFunction, layers::Version},
    },
};

/// An address space as of one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Space(pub u64);

impl Space {
    pub const NOWHERE: Self = Self(0);
    const KERNEL: u64 = 1 << 63;
    const DATA: u64 = 1 << 62;

    pub fn version(self) -> Version {
        Version(self.0 as u32)
    }

    /// Which generated code it holds: 0 for none, or else one more than an index into `Locations::views`.
    fn view(self) -> u32 {
        (self.0 >> 32) as u32 & (u32::MAX >> 2)
    }

    pub fn for_data(self) -> Self {
        Self(u64::from(self.version().0) | Self::DATA)
    }
}

pub type LocationId = u32;
#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub map: Option<u32>,
    pub address: u64,
    pub view: u32,
    function: Option<Function>,
}

#[derive(Clone, Copy, Default)]
pub struct Function {
    pub name: Option<NameId>,
    pub offset: Option<u64>,
    /// The address as objdump shows it.
    pub file_address: Option<u64>,
}

/// A function at an address, and the line that it was on.
#[derive(Clone, Copy, Default)]
pub struct SourcePosition {
    pub function: Option<NameId>,
    pub file: Option<NameId>,
    pub line: Option<u32>,
}

pub struct Locations<'a> {
    pub recording: &'a Recording,
    pub tasks: TaskCache<'a>,
    pub names: Names,
    /// What to load of each binary, beside the scan, as soon as an address lies in it.
    pub preload: Option<Detail>,
    /// The kernel's address space, and the moments for which it holds.
    kernel: (Range<Moment>, Version),
    all: Vec<Location>,
    /// In front of `by_address`.
    recent: AddressCache<LocationId>,
    by_address: HashMap<(Space, u64), LocationId>,
    by_map: HashMap<(Option<u32>, u32, u64), LocationId>,
    sources: HashMap<(u32, u64, u32), Rc<[SourcePosition]>>,
    symbol_names: HashMap<(u32, u32), Option<NameId>>,
    /// Each is a process's runtime, and how many functions it had generated.
    views: Vec<(&'a Runtime, u32)>,
    view_ids: HashMap<(u32, u32), u32>,
    seen_dsos: HashSet<u32>,
    /// By dso, page offset and length, which are all that decide what a mapping holds.
    first_maps: HashMap<(Option<u32>, u64, u64), u32>,
    /// By location.
    canonical: Vec<Option<LocationId>>,
    recent_code: AddressCache<(LocationId, bool)>,
}

impl<'a> Locations<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self {
            recording,
            tasks: TaskCache::new(recording),
            names: Names::default(),
            preload: None,
            kernel: Default::default(),
            all: Vec::new(),
            recent: AddressCache::default(),
            by_address: HashMap::default(),
            by_map: HashMap::default(),
            sources: HashMap::default(),
            symbol_names: HashMap::default(),
            views: Vec::new(),
            view_ids: HashMap::default(),
            seen_dsos: HashSet::default(),
            first_maps: HashMap::default(),
            canonical: Vec::new(),
            recent_code: AddressCache::default(),
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.by_address.len().max(self.all.len())
    }

    /// Makes every [`LocationId`] invalid.
    pub(crate) fn clear(&mut self) {
        self.all.clear();
        self.recent = AddressCache::default();
        self.by_address.clear();
        self.by_map.clear();
        self.first_maps.clear();
        self.canonical.clear();
        self.recent_code = AddressCache::default();
    }

    #[inline(always)]
    pub(crate) fn get(&self, location: LocationId) -> Location {
        self.all[location as usize]
    }

    #[inline(always)]
    pub(crate) fn user_space(&mut self, row: &Row) -> Space {
        let Some(task) = self.recording.task(row) else {
            return Space::NOWHERE;
        };
        let TaskState { space, process, .. } = *self.tasks.task_at(task, row);
        let runtimes = &self.recording.maps.runtimes;
        match process
            .and_then(|process| Some((process, runtimes.get(process as usize)?.as_deref()?)))
        {
            Some((process, runtime)) => {
                Space(u64::from(space.0) | u64::from(self.view(process, runtime, row)) << 32)
            }
            None => Space(space.0.into()),
        }
    }

    #[inline(never)]
    fn view(&mut self, process: u32, runtime: &'a Runtime, row: &Row) -> u32 {
        let epoch = runtime.epoch(row.stamp);
        *self.view_ids.entry((process, epoch)).or_insert_with(|| {
            self.views.push((runtime, epoch));
            self.views.len() as u32
        })
    }

    #[inline]
    pub(crate) fn kernel_space(&mut self, row: &Row) -> Space {
        let at = self.recording.moment(row);
        if !self.kernel.0.contains(&at) {
            let mut valid = 0..Moment::MAX;
            let version = self
                .recording
                .maps
                .kernel_spaces
                .at(at, &mut valid)
                .unwrap_or_default();
            self.kernel = (valid, version);
        }
        Space(Space::KERNEL | u64::from(self.kernel.1.0))
    }

    /// The sample's ip, and the space that it lies in.
    #[inline(always)]
    pub(crate) fn ip(&mut self, row: &Row) -> Option<(Space, u64)> {
        let ip = self.recording.ip(row)?;
        let space = match self.recording.mode(row) {
            Some(CpuMode::User) => self.user_space(row),
            Some(CpuMode::Kernel) => self.kernel_space(row),
            _ => Space::NOWHERE,
        };
        Some((space, ip))
    }

    /// Where the sample's ip lies.
    #[inline(always)]
    pub fn location(&mut self, row: &Row) -> Option<LocationId> {
        let (space, ip) = self.ip(row)?;
        Some(self.locate(space, ip))
    }

    /// Where an address of unknown mode lies, such as the end of a branch.
    pub fn location_of(&mut self, row: &Row, address: u64) -> LocationId {
        let user = self.user_space(row);
        let location = self.locate(user, address);
        if self.map(location).is_some() || address < 1 << 31 {
            return location;
        }
        self.kernel_location_of(row, address)
    }

    /// The same for an address that is known to be the kernel's.
    #[inline]
    pub fn kernel_location_of(&mut self, row: &Row, address: u64) -> LocationId {
        let kernel = self.kernel_space(row);
        self.locate(kernel, address)
    }

    #[inline(always)]
    pub(crate) fn locate(&mut self, space: Space, address: u64) -> LocationId {
        match self.recent.get(space, address) {
            Some(known) => known,
            None => self.locate_anew(space, address),
        }
    }

    #[inline(never)]
    fn locate_anew(&mut self, space: Space, address: u64) -> LocationId {
        let known = self.known(space, address);
        let location =
            known.unwrap_or_else(|| self.remember(space, address, self.find_map(space, address)));
        self.recent.put(space, address, location);
        location
    }

    pub(crate) fn find_map(&self, space: Space, address: u64) -> Option<u32> {
        match space.0 & Space::KERNEL {
            0 => self.recording.maps.find(space.version(), address),
            _ => self.recording.maps.find_in_kernel(space.version(), address),
        }
    }

    #[inline(always)]
    pub(crate) fn known(&self, space: Space, address: u64) -> Option<LocationId> {
        self.by_address.get(&(space, address)).copied()
    }

    pub(crate) fn remember(&mut self, space: Space, address: u64, map: Option<u32>) -> LocationId {
        let id = self.intern_location(map, self.view_of(space, map), address);
        self.by_address.insert((space, address), id);
        self.prepare(map.filter(|_| space.0 & Space::DATA == 0));
        id
    }

    /// The space's view of generated code, or 0 if a runtime has nothing to say about the mapping.
    pub(crate) fn view_of(&self, space: Space, map: Option<u32>) -> u32 {
        let maps = &self.recording.maps;
        let is_moved = map.is_some_and(|map| maps.all[map as usize].moved_from.is_some());
        let dso = map.and_then(|map| maps.dso_of(map));
        if is_moved || dso.is_some_and(Dso::may_be_generated) {
            space.view()
        } else {
            0
        }
    }

    fn prepare(&mut self, map: Option<u32>) {
        let maps = &self.recording.maps;
        if let Some(detail) = self.preload
            && let Some(dso) = map.and_then(|map| maps.all[map as usize].dso)
            && self.seen_dsos.insert(dso)
            && let Some(binary) = &maps.dsos[dso as usize].binary
        {
            binary.prepare(detail);
        }
    }

    fn intern_location(&mut self, map: Option<u32>, view: u32, address: u64) -> LocationId {
        *self.by_map.entry((map, view, address)).or_insert_with(|| {
            self.all.push(Location {
                map,
                address,
                view,
                function: None,
            });
            self.all.len() as u32 - 1
        })
    }

    /// The address as if `map` reached as far as it.
    pub(crate) fn location_in(&mut self, map: u32, address: u64) -> LocationId {
        self.intern_location(Some(map), 0, address)
    }

    pub fn map(&self, location: LocationId) -> Option<&'a Map> {
        Some(&self.recording.maps.all[self.all[location as usize].map? as usize])
    }

    pub fn dso(&self, location: LocationId) -> Option<&'a Dso> {
        self.recording.maps.dso_of(self.all[location as usize].map?)
    }

    /// The location's address in the terms of its binary's symbols.
    pub(crate) fn in_binary(&self, location: LocationId) -> Option<(&'a Binary, u64)> {
        self.map(location)?
            .address_in_binary(self.dso(location)?, self.get(location).address)
    }

    /// The function that a runtime says is at a location, unless a binary holds it.
    pub(crate) fn generated_function(&self, location: LocationId) -> Option<&'a JitFunction> {
        self.generated_beside(location, self.all[location as usize].address)
    }

    /// The same for another address of the process, at the same time.
    pub(crate) fn generated_beside(
        &self,
        location: LocationId,
        address: u64,
    ) -> Option<&'a JitFunction> {
        let view = self.all[location as usize].view;
        let (runtime, epoch) = self.views[view.checked_sub(1)? as usize];
        let (map, binary) = (self.map(location)?, &self.dso(location)?.binary);
        let is_of_file =
            map.moved_from.is_none() && binary.as_ref().is_some_and(|binary| binary.is_found());
        (!is_of_file).then(|| runtime.function_at(address, epoch, map.pid))?
    }

    /// The symbol at a location, which is never an inlined function.
    #[inline]
    pub fn function(&mut self, location: LocationId) -> Function {
        self.all[location as usize].function.unwrap_or_else(|| {
            let function = self.find_function(location).unwrap_or_default();
            self.all[location as usize].function = Some(function);
            function
        })
    }

    fn find_function(&mut self, location: LocationId) -> Option<Function> {
        let (map, dso) = (self.map(location)?, self.dso(location)?);
        let (address, by_runtime) = (
            self.all[location as usize].address,
            self.generated_function(location),
        );
        let mut generated = |name, start| {
            Some(Function {
                name: Some(self.names.intern(name)),
                offset: address.checked_sub(start),
                file_address: None,
            })
        };
        if dso.is_one_function() {
            return generated(&dso.name, map.range.start);
        }
        if let Some(function) = by_runtime {
            return generated(function.name(), function.addresses.start);
        }
        let (binary, address) = self.in_binary(location)?;
        let file_address = binary.is_file().then_some(address);
        let Some(symbol) = binary.symbol_at(address) else {
            return Some(Function {
                file_address,
                ..Function::default()
            });
        };
        let name = *self
            .symbol_names
            .entry((map.dso?, symbol.index))
            .or_insert_with(|| {
                let name = symbol.shared_name();
                (!name.is_empty()).then(|| self.names.intern_shared(name))
            });
        Some(Function {
            name,
            offset: name.map(|_| address - symbol.start),
            file_address,
        })
    }

    pub fn symbol(&mut self, location: LocationId) -> Option<&str> {
        let name = self.function(location).name?;
        Some(self.names.name(name))
    }

    /// The functions at a location, innermost first. All but the last were inlined. Empty without debug information.
    pub fn sources(&mut self, location: LocationId) -> Option<Rc<[SourcePosition]>> {
        let Location { address, view, .. } = self.all[location as usize];
        let (dso, in_file) = (self.dso(location)?, self.function(location).file_address);
        let (address, view) = in_file
            .map(|in_file| (in_file, 0))
            .or((view != 0).then_some((address, view)))?;
        let key = (self.map(location)?.dso?, address, view);
        if let Some(known) = self.sources.get(&key) {
            return Some(Rc::clone(known));
        }
        let sources: Rc<[SourcePosition]> = match dso.binary.as_ref().filter(|_| view == 0) {
            Some(binary) => {
                let frames = binary.source_frames(address).into_iter();
                let mut intern = |text: Option<&str>| text.map(|text| self.names.intern(text));
                frames
                    .map(|frame| SourcePosition {
                        function: intern(frame.function.as_deref()),
                        file: intern(frame.file.as_deref()),
                        line: frame.line,
                    })
                    .collect()
            }
            None => {
                let line = self.generated_function(location)?.line_at(address)?;
                let file = line.file.as_ref().map(|file| self.names.intern(file));
                Rc::new([SourcePosition {
                    function: None,
                    file,
                    line: Some(line.number),
                }])
            }
        };
        self.sources.insert(key, Rc::clone(&sources));
        Some(sources)
    }

    /// The file and line at a location, `level` calls out from the innermost inlined function.
    pub fn source(&mut self, location: LocationId, level: usize) -> Option<SourcePosition> {
        self.sources(location)?.get(level).copied()
    }

    /// The same byte of the same file, in the first mapping of it that was asked about. Each process maps a binary at an
    /// address of its own, and this lets them share all work on its code.
    #[inline]
    pub(crate) fn canonical(&mut self, location: LocationId) -> LocationId {
        self.canonical
            .get(location as usize)
            .copied()
            .flatten()
            .unwrap_or_else(|| {
                let first = self.find_canonical(location).unwrap_or(location);
                self.canonical.resize(self.all.len(), None);
                self.canonical[location as usize] = Some(first);
                first
            })
    }

    fn find_canonical(&mut self, location: LocationId) -> Option<LocationId> {
        let Location {
            map, view, address, ..
        } = self.get(location);
        let (first, address) = self.in_first_mapping(map?, view, address)?;
        Some(self.location_in(first, address))
    }

    fn in_first_mapping(&mut self, index: u32, view: u32, address: u64) -> Option<(u32, u64)> {
        let maps = &self.recording.maps;
        let is_file = matches!(
            maps.dso_of(index)?.kind,
            DsoKind::File | DsoKind::Vdso { .. }
        );
        // What a runtime names differs from process to process.
        (is_file && view == 0).then_some(())?;
        let map = &maps.all[index as usize];
        let content = (map.dso, map.page_offset, map.range.end - map.range.start);
        let first = *self.first_maps.entry(content).or_insert(index);
        let start = maps.all[first as usize].range.start;
        Some((
            first,
            start.wrapping_add(address.wrapping_sub(map.range.start)),
        ))
    }

    /// The canonical location of an address, without making its own, and whether the two differ.
    #[inline(always)]
    pub(crate) fn locate_code(&mut self, space: Space, address: u64) -> (LocationId, bool) {
        match self.recent_code.get(space, address) {
            Some(known) => known,
            None => self.locate_code_anew(space, address),
        }
    }

    #[inline(never)]
    fn locate_code_anew(&mut self, space: Space, address: u64) -> (LocationId, bool) {
        let map = self.find_map(space, address);
        let view = self.view_of(space, map);
        self.prepare(map);
        let found = match map.and_then(|map| self.in_first_mapping(map, view, address)) {
            Some((first, address)) => (self.location_in(first, address), Some(first) != map),
            None => (self.intern_location(map, view, address), false),
        };
        self.recent_code.put(space, address, found);
        found
    }
}
