//! One thread's view of a recording. It remembers each task and address that it has looked up.

use std::{ops::Range, rc::Rc};

use foldhash::{HashMap, HashSet};

use super::{
    Recording, Row,
    copies::Copies,
    dso::{Dso, DsoKind},
    dumps::Steps,
    frames::Frames,
    generated::Runtime,
    maps::Map,
    row::Moment,
    stacks::Stacks,
    tasks::TaskState,
};
use crate::{
    format::record::Mode,
    symbols::{Binary, Detail, Placement, jit::JitFunction, layers::Version},
};

/// Beyond this many cached items a resolver asks to be replaced, so that memory stays bounded.
const CAPACITY: usize = 1 << 19;

const RECENT_TASKS: usize = 16;

/// An address space as of one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Space(pub u64);

impl Space {
    pub const NOWHERE: Self = Self(0);
    const KERNEL: u64 = 1 << 63;
    const DATA: u64 = 1 << 62;

    pub fn version(self) -> Version {
        Version(self.0 as u32)
    }

    /// Which generated code it holds: 0 for none, or else one more than an index into [`Resolver::views`].
    fn view(self) -> u32 {
        (self.0 >> 32) as u32 & (u32::MAX >> 2)
    }

    pub fn for_data(self) -> Self {
        Self(u64::from(self.version().0) | Self::DATA)
    }
}

pub type LocationId = u32;
/// Equal ids mean equal text.
pub type NameId = u32;

#[derive(Clone, Copy)]
pub(super) struct Location {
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
pub struct Source {
    pub function: Option<NameId>,
    pub file: Option<NameId>,
    pub line: Option<u32>,
}

pub struct Resolver<'a> {
    pub recording: &'a Recording,
    /// The recording's name and place among those that are open.
    pub label: &'a str,
    pub slot: u64,
    /// In front of `tasks`, by the low bits of the tid.
    recent_tasks: [((i32, i32), TaskState); RECENT_TASKS],
    tasks: HashMap<(i32, i32), TaskState>,
    kernel: (Range<Moment>, Version),
    by_address: HashMap<(Space, u64), LocationId>,
    by_map: HashMap<(Option<u32>, u32, u64), LocationId>,
    pub(super) locations: Vec<Location>,
    sources: HashMap<(u32, u64, u32), Rc<[Source]>>,
    names: Vec<Rc<str>>,
    name_ids: HashMap<Rc<str>, NameId>,
    symbol_names: HashMap<(u32, u32), NameId>,
    /// Each is a process's runtime, and how many functions it had generated.
    views: Vec<(&'a Runtime, u32)>,
    view_ids: HashMap<(u32, u32), u32>,
    seen_dsos: HashSet<u32>,
    /// What to load of each binary, beside the scan, as soon as an address lies in it.
    pub foreseen: Option<Detail>,
    /// Whether frames keep their addresses. Otherwise processes that run the same code share their stacks.
    pub keeps_addresses: bool,
    pub(super) stacks: Stacks,
    pub(super) frames: Frames,
    pub(super) steps: Steps,
    pub(super) copies: Copies,
}

impl<'a> Resolver<'a> {
    pub fn new(recording: &'a Recording, label: &'a str, slot: u64) -> Self {
        Self {
            recording,
            label,
            slot,
            recent_tasks: Default::default(),
            tasks: HashMap::default(),
            kernel: Default::default(),
            by_address: HashMap::default(),
            by_map: HashMap::default(),
            locations: Vec::new(),
            sources: HashMap::default(),
            names: Vec::new(),
            name_ids: HashMap::default(),
            symbol_names: HashMap::default(),
            views: Vec::new(),
            view_ids: HashMap::default(),
            seen_dsos: HashSet::default(),
            foreseen: None,
            keeps_addresses: true,
            stacks: Stacks::default(),
            frames: Frames::default(),
            steps: Steps::default(),
            copies: Copies::default(),
        }
    }

    /// An id of this recording, made unique among all that are open.
    #[inline]
    pub fn global_id(&self, id: impl Into<u64>) -> u64 {
        id.into() + self.slot * super::IDS_PER_RECORDING
    }

    pub fn is_full(&self) -> bool {
        self.by_address.len() + (self.stacks.size() + self.frames.size()) / 4 > CAPACITY
    }

    /// Forgets addresses and stacks if there are too many. Their ids become invalid.
    pub fn make_room(&mut self) {
        if self.is_full() {
            self.by_address.clear();
            self.by_map.clear();
            self.locations.clear();
            (self.stacks, self.frames, self.steps, self.copies) = Default::default();
        }
    }

    /// The row's thread as of the row's time.
    #[inline(always)]
    pub fn task(&mut self, row: &Row) -> Option<&TaskState> {
        Some(self.task_at(self.recording.task(row)?, row))
    }

    /// Any task as of the row's time. A pid of -1 finds it by its tid alone.
    #[inline(always)]
    pub fn task_at(&mut self, task: (i32, i32), row: &Row) -> &TaskState {
        let at = self.recording.moment(row);
        let slot = task.1 as usize % RECENT_TASKS;
        if self.recent_tasks[slot].0 != task || !self.recent_tasks[slot].1.valid.contains(&at) {
            self.recent_tasks[slot] = (task, self.look_up_task(task, at));
        }
        &self.recent_tasks[slot].1
    }

    #[inline(never)]
    fn look_up_task(&mut self, task: (i32, i32), at: Moment) -> TaskState {
        let state = self.tasks.entry(task).or_default();
        if !state.valid.contains(&at) {
            *state = self.recording.tasks.state(task, at);
        }
        state.clone()
    }

    #[inline(always)]
    pub(super) fn user_space(&mut self, row: &Row) -> Space {
        let Some(task) = self.recording.task(row) else { return Space::NOWHERE };
        let TaskState { space, process, .. } = *self.task_at(task, row);
        let runtimes = &self.recording.maps.runtimes;
        match process.and_then(|process| Some((process, runtimes.get(process as usize)?.as_deref()?))) {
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
    pub(super) fn kernel_space(&mut self, row: &Row) -> Space {
        let at = self.recording.moment(row);
        if !self.kernel.0.contains(&at) {
            let mut valid = 0..Moment::MAX;
            let version = self.recording.maps.kernel_spaces.at(at, &mut valid).unwrap_or_default();
            self.kernel = (valid, version);
        }
        Space(Space::KERNEL | u64::from(self.kernel.1.0))
    }

    /// Where the sample's ip lies.
    #[inline(always)]
    pub fn location(&mut self, row: &Row) -> Option<LocationId> {
        let ip = self.recording.ip(row)?;
        let space = match self.recording.mode(row) {
            Some(Mode::User) => self.user_space(row),
            Some(Mode::Kernel) => self.kernel_space(row),
            _ => Space::NOWHERE,
        };
        Some(self.locate(space, ip))
    }

    /// Where an address of unknown mode lies, such as the end of a branch.
    pub fn location_of(&mut self, row: &Row, address: u64) -> LocationId {
        let user = self.user_space(row);
        let location = self.locate(user, address);
        if self.map(location).is_some() || address < 1 << 31 {
            return location;
        }
        let kernel = self.kernel_space(row);
        self.locate(kernel, address)
    }

    #[inline]
    pub(super) fn locate(&mut self, space: Space, address: u64) -> LocationId {
        self.known(space, address).unwrap_or_else(|| self.locate_anew(space, address))
    }

    #[inline(never)]
    fn locate_anew(&mut self, space: Space, address: u64) -> LocationId {
        let maps = &self.recording.maps;
        let is_kernel = space.0 & Space::KERNEL != 0;
        let map = if is_kernel {
            maps.find_in_kernel(space.version(), address)
        } else {
            maps.find(space.version(), address)
        };
        self.remember(space, address, map)
    }

    #[inline(always)]
    pub(super) fn known(&self, space: Space, address: u64) -> Option<LocationId> {
        self.by_address.get(&(space, address)).copied()
    }

    pub(super) fn remember(&mut self, space: Space, address: u64, map: Option<u32>) -> LocationId {
        let maps = &self.recording.maps;
        let dso = map.and_then(|map| maps.dso_of(map));
        let is_moved = map.is_some_and(|map| maps.all[map as usize].moved_from.is_some());
        let view = if is_moved || dso.is_some_and(Dso::may_be_generated) { space.view() } else { 0 };
        let id = self.intern_location(map, view, address);
        self.by_address.insert((space, address), id);
        let index = map.and_then(|map| maps.all[map as usize].dso).filter(|_| space.0 & Space::DATA == 0);
        if let Some(detail) =
            self.foreseen.filter(|_| index.is_some_and(|index| self.seen_dsos.insert(index)))
            && let Some(binary) = dso.and_then(|dso| dso.binary.as_ref())
        {
            binary.prepare(detail);
        }
        id
    }

    fn intern_location(&mut self, map: Option<u32>, view: u32, address: u64) -> LocationId {
        *self.by_map.entry((map, view, address)).or_insert_with(|| {
            self.locations.push(Location { map, address, view, function: None });
            self.locations.len() as u32 - 1
        })
    }

    /// The address as if `map` reached as far as it.
    pub(super) fn location_in(&mut self, map: u32, address: u64) -> LocationId {
        self.intern_location(Some(map), 0, address)
    }

    pub fn map(&self, location: LocationId) -> Option<&'a Map> {
        Some(&self.recording.maps.all[self.locations[location as usize].map? as usize])
    }

    pub fn dso(&self, location: LocationId) -> Option<&'a Dso> {
        self.recording.maps.dso_of(self.locations[location as usize].map?)
    }

    pub fn name(&self, name: NameId) -> &str {
        &self.names[name as usize]
    }

    pub fn intern(&mut self, name: &str) -> NameId {
        self.name_ids.get(name).copied().unwrap_or_else(|| {
            let (name, id) = (Rc::<str>::from(name), self.names.len() as u32);
            self.names.push(Rc::clone(&name));
            self.name_ids.insert(name, id);
            id
        })
    }

    /// The location's address in the terms of its binary's symbols.
    pub(super) fn in_binary(&self, location: LocationId) -> Option<(&'a Binary, u64)> {
        let (map, dso) = (self.map(location)?, self.dso(location)?);
        let page_offset = if matches!(dso.kind, DsoKind::Vdso { .. }) { 0 } else { map.page_offset };
        let (address, map_start) = (self.locations[location as usize].address, map.range.start);
        let binary = dso.binary.as_deref()?;
        // perf can list a 32-bit program's vdso under the build id of its own.
        if dso.kind == (DsoKind::Vdso { is_32_bit: true }) && binary.is_64_bit() {
            return None;
        }
        Some((
            binary,
            binary.address_of(Placement {
                address,
                map_start,
                map_length: map.range.end - map_start,
                page_offset,
            })?,
        ))
    }

    /// The function that a runtime says is at a location, unless a binary holds it.
    pub(super) fn generated_function(&self, location: LocationId) -> Option<&'a JitFunction> {
        let Location { address, view, .. } = self.locations[location as usize];
        let (runtime, epoch) = self.views[view.checked_sub(1)? as usize];
        let (map, binary) = (self.map(location)?, &self.dso(location)?.binary);
        let is_of_file = map.moved_from.is_none() && binary.as_ref().is_some_and(|binary| binary.is_found());
        (!is_of_file).then(|| runtime.function_at(address, epoch, map.pid))?
    }

    /// The symbol at a location, which is never an inlined function.
    #[inline]
    pub fn function(&mut self, location: LocationId) -> Function {
        self.locations[location as usize].function.unwrap_or_else(|| {
            let function = self.find_function(location).unwrap_or_default();
            self.locations[location as usize].function = Some(function);
            function
        })
    }

    fn find_function(&mut self, location: LocationId) -> Option<Function> {
        let (map, dso) = (self.map(location)?, self.dso(location)?);
        let (address, by_runtime) =
            (self.locations[location as usize].address, self.generated_function(location));
        let mut generated = |name, start| {
            Some(Function {
                name: Some(self.intern(name)),
                offset: address.checked_sub(start),
                file_address: None,
            })
        };
        if dso.kind == DsoKind::KernelSymbol {
            return generated(&dso.name, map.range.start);
        }
        if let Some(function) = by_runtime {
            return generated(function.name(), function.addresses.start);
        }
        let (binary, address) = self.in_binary(location)?;
        let file_address = binary.is_file().then_some(address);
        let Some(symbol) = binary.symbol_at(address) else {
            return Some(Function { file_address, ..Function::default() });
        };
        let key = (map.dso?, symbol.index);
        let name = self.symbol_names.get(&key).copied().unwrap_or_else(|| self.intern(&symbol.name()));
        self.symbol_names.insert(key, name);
        Some(Function { name: Some(name), offset: Some(address - symbol.start), file_address })
    }

    pub fn symbol(&mut self, location: LocationId) -> Option<&str> {
        let name = self.function(location).name?;
        Some(self.name(name))
    }

    /// The functions at a location, innermost first. All but the last were inlined. Empty without debug information.
    pub fn sources(&mut self, location: LocationId) -> Option<Rc<[Source]>> {
        let Location { address, view, .. } = self.locations[location as usize];
        let (dso, in_file) = (self.dso(location)?, self.function(location).file_address);
        let (address, view) =
            in_file.map(|in_file| (in_file, 0)).or((view != 0).then_some((address, view)))?;
        let key = (self.map(location)?.dso?, address, view);
        if let Some(known) = self.sources.get(&key) {
            return Some(Rc::clone(known));
        }
        let sources: Rc<[Source]> = match dso.binary.as_ref().filter(|_| view == 0) {
            Some(binary) => {
                let frames = binary.source_frames(address).into_iter();
                let mut intern = |text: Option<&str>| text.map(|text| self.intern(text));
                frames
                    .map(|frame| Source {
                        function: intern(frame.function.as_deref()),
                        file: intern(frame.file.as_deref()),
                        line: frame.line,
                    })
                    .collect()
            }
            None => {
                let line = self.generated_function(location)?.line_at(address)?;
                let file = line.file.as_ref().map(|file| self.intern(file));
                Rc::new([Source { function: None, file, line: Some(line.number) }])
            }
        };
        self.sources.insert(key, Rc::clone(&sources));
        Some(sources)
    }

    /// The file and line at a location, `level` calls out from the innermost inlined function.
    pub fn source(&mut self, location: LocationId, level: usize) -> Option<Source> {
        self.sources(location)?.get(level).copied()
    }
}
