//! How a stack passes through a few wanted functions, read from its chain without making the stack.
//!
//! Stacks that pass through them alike have the same frames there, so one of them can stand for all.

use foldhash::{HashMap, HashSet};

use super::{
    chain::{has_plain_chain, space_of_user_frames},
    instructions::function_id,
    locations::{LocationId, Locations, Space},
};
use crate::{
    format::{
        bytes::Endian,
        record::CpuMode,
        sample::Field,
        uapi::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER},
    },
    recording::{Recording, row::Row},
};

const CACHE_BITS: u32 = 15;
/// Enough for nearly all addresses of user space.
const ADDRESS_BITS: u32 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passage {
    /// The stack has no frame in a wanted function.
    Nowhere,
    /// Equal for stacks with the same addresses in wanted functions, in the same order, and with the same leaf if it is one.
    Numbered(u32),
    /// Only the whole stack can tell.
    Unknown,
}

pub struct Passages {
    functions: HashSet<u64>,
    /// An address, and whether it or the byte before it lies in a wanted function.
    recent: Box<[(Space, u64, bool); 1 << CACHE_BITS]>,
    /// Addresses of user space for which it does not, each in one word with its space.
    unwanted: Box<[u64; 1 << CACHE_BITS]>,
    numbers: HashMap<Vec<u64>, u32>,
    hits: Vec<u64>,
    /// There, every chain is mended.
    is_powerpc: bool,
}

fn filled<T: Clone>(value: T) -> Box<[T; 1 << CACHE_BITS]> {
    let cache = vec![value; 1 << CACHE_BITS].try_into();
    cache.unwrap_or_else(|_| unreachable!("it has that length"))
}

#[inline(always)]
fn slot_of(address: u64) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS)) as usize
}

impl Passages {
    /// `functions` are ids from [`function_id`].
    pub fn new(recording: &Recording, functions: HashSet<u64>) -> Self {
        Self {
            functions,
            recent: filled((Space::NOWHERE, 0, false)),
            unwanted: filled(0),
            numbers: HashMap::default(),
            hits: Vec::new(),
            is_powerpc: recording.metadata.features.is_powerpc(),
        }
    }

    pub(crate) fn clear(&mut self) {
        self.numbers.clear();
    }

    pub fn wants(&self, locations: &Locations, location: LocationId) -> bool {
        function_id(locations, location).is_some_and(|function| self.functions.contains(&function))
    }

    #[inline(always)]
    fn is_hit(&mut self, locations: &mut Locations, space: Space, address: u64) -> bool {
        let slot = slot_of(address);
        match self.recent[slot] {
            (known_space, known, is_hit) if (known_space, known) == (space, address) => is_hit,
            _ => self.look_up(locations, space, address, slot),
        }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        locations: &mut Locations,
        space: Space,
        address: u64,
        slot: usize,
    ) -> bool {
        let places = [address, address.wrapping_sub(1)].map(|it| locations.locate(space, it));
        let is_hit = places.into_iter().any(|place| self.wants(locations, place));
        self.recent[slot] = (space, address, is_hit);
        if !is_hit && address >> ADDRESS_BITS == 0 && space.0 >> (64 - ADDRESS_BITS) == 0 {
            self.unwanted[slot] = space.0 << ADDRESS_BITS | address;
        }
        is_hit
    }

    #[inline]
    pub fn passage(&mut self, locations: &mut Locations, row: &Row) -> Passage {
        match self.is_known_to_miss(locations, row) {
            Some(true) => Passage::Nowhere,
            _ => self.read(locations, row).unwrap_or(Passage::Unknown),
        }
    }

    /// Most chains lie in user space and have no wanted address, which a loop without a test finds out.
    #[inline(always)]
    fn is_known_to_miss(&self, locations: &mut Locations, row: &Row) -> Option<bool> {
        let sample = locations.recording.sample(row)?;
        let is_plain = has_plain_chain(row, sample.layout) && sample.endian() == Endian::Little;
        if !is_plain || locations.recording.mode(row) != Some(CpuMode::User) {
            return None;
        }
        let ([context, addresses @ ..], _) = sample.callchain()?.as_chunks() else {
            return None;
        };
        let space = locations.user_space(row).0;
        let doubt = |address: u64| {
            (self.unwanted[slot_of(address)] ^ (space << ADDRESS_BITS | address))
                | address >> ADDRESS_BITS
        };
        let mut doubts = doubt(sample.word(Field::Ip)?) | space >> (64 - ADDRESS_BITS);
        for word in addresses {
            doubts |= doubt(u64::from_le_bytes(*word));
        }
        Some(doubts == 0 && u64::from_le_bytes(*context) == PERF_CONTEXT_USER)
    }

    #[inline(never)]
    fn read(&mut self, locations: &mut Locations, row: &Row) -> Option<Passage> {
        let recording = locations.recording;
        let sample = recording.sample(row)?;
        has_plain_chain(row, sample.layout).then_some(())?;
        let (user, kernel) = (
            space_of_user_frames(locations, row),
            locations.kernel_space(row),
        );
        let own = match recording.mode(row)? {
            CpuMode::User => user,
            CpuMode::Kernel => kernel,
            _ => return None,
        };
        let (ip, chain) = (
            recording.ip(row)?,
            sample.endian().words(sample.callchain()?),
        );
        let (mut space, mut leaf, mut is_return) = (own, None, false);
        self.hits.clear();
        for word in chain {
            match word {
                PERF_CONTEXT_KERNEL => space = kernel,
                PERF_CONTEXT_USER => space = user,
                PERF_CONTEXT_MAX.. => return None,
                address => {
                    if self.is_hit(locations, space, address) {
                        let role = u64::from(is_return) << 1 | u64::from(leaf.is_none());
                        self.hits.extend([space.0, address, role]);
                    }
                    leaf = leaf.or(Some((space, address)));
                }
            }
            is_return = word < PERF_CONTEXT_MAX;
        }
        // Mending a chain can drop frames, and adds none but the ip.
        let is_mended = leaf != Some((own, ip)) || self.is_powerpc;
        if self.hits.is_empty() && !(is_mended && self.is_hit(locations, own, ip)) {
            return Some(Passage::Nowhere);
        }
        (!is_mended).then_some(())?;
        let (known, next) = (
            self.numbers.get(&self.hits).copied(),
            self.numbers.len() as u32,
        );
        let add = || *self.numbers.entry(self.hits.clone()).or_insert(next);
        Some(Passage::Numbered(known.unwrap_or_else(add)))
    }

    pub(crate) fn size(&self) -> usize {
        self.numbers.len()
    }
}
