//! `perf_mem_data_src`: what a sampled memory access did, and what served it.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    L0,
    L1,
    FillBuffer,
    L2,
    L3,
    L4,
    /// A cache of this node whose level the CPU does not tell.
    AnyCache,
    Ram,
    RemoteCache,
    RemoteRam,
    PersistentMemory,
    Cxl,
    Io,
    Uncached,
}

impl Level {
    pub fn name(self) -> &'static str {
        let names = [
            "L0",
            "L1",
            "LFB",
            "L2",
            "L3",
            "L4",
            "cache",
            "RAM",
            "remote cache",
            "remote RAM",
            "PMEM",
            "CXL",
            "IO",
            "uncached",
        ];
        names[self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct DataSource(pub u64);

const HIT: u64 = 2;
const MISS: u64 = 4;
const SNOOP_HIT: u64 = 4;
const SNOOP_HITM: u64 = 16;
const SNOOP_PEER: u64 = 2;

impl DataSource {
    #[inline]
    fn bits(self, first: u32, width: u32) -> u64 {
        self.0 >> first & ((1 << width) - 1)
    }

    fn first_named(mask: u64, names: &[(u64, &'static str)]) -> Option<&'static str> {
        names.iter().find(|(bit, _)| mask & bit != 0).map(|(_, name)| *name)
    }

    #[inline]
    pub fn is_load(self) -> bool {
        self.0 & 2 != 0
    }

    /// An access that both loads and stores counts as a load.
    #[inline]
    pub fn is_store(self) -> bool {
        self.0 & 6 == 4
    }

    pub fn operation(self) -> Option<&'static str> {
        Self::first_named(self.0, &[(2, "load"), (4, "store"), (8, "prefetch"), (16, "exec")])
    }

    pub fn is_locked(self) -> bool {
        self.bits(24, 2) & 2 != 0
    }

    pub fn blocked_by_data(self) -> bool {
        self.bits(40, 3) & 2 != 0
    }

    pub fn blocked_by_address(self) -> bool {
        self.bits(40, 3) & 4 != 0
    }

    pub fn hops(self) -> Option<u64> {
        self.bits(43, 3).checked_sub(1)
    }

    pub fn snoop(self) -> Option<&'static str> {
        let names = [
            (SNOOP_HITM, "HITM"),
            (SNOOP_PEER << 5, "peer"),
            (SNOOP_HIT, "hit"),
            (32, "forward"),
            (8, "miss"),
            (2, "none"),
        ];
        Self::first_named(self.bits(19, 5) | self.bits(38, 2) << 5, &names)
    }

    pub fn tlb(self) -> Option<&'static str> {
        let tlb = self.bits(26, 7);
        if tlb & (HIT | MISS) == MISS {
            return Some("miss");
        }
        // A CPU that cannot tell two levels apart sets the bits of both.
        const LEVELS: [&str; 16] = [
            "hit",
            "L1",
            "L2",
            "L1 or L2",
            "walker",
            "L1 or walker",
            "L2 or walker",
            "L1 or L2 or walker",
            "OS",
            "L1 or OS",
            "L2 or OS",
            "L1 or L2 or OS",
            "walker or OS",
            "L1 or walker or OS",
            "L2 or walker or OS",
            "L1 or L2 or walker or OS",
        ];
        (tlb >> 3 != 0 || tlb & HIT != 0).then(|| LEVELS[tlb as usize >> 3])
    }

    /// Whether [`Self::level`] served the access, or was only looked in.
    #[inline]
    pub fn hit(self) -> Option<bool> {
        match self.bits(5, 14) & (HIT | MISS) {
            0 => self.level().map(|_| true),
            MISS => Some(false),
            _ => Some(true),
        }
    }

    /// One level per access. The old mask decides, and the newer level number where the mask names none.
    #[inline]
    pub fn level(self) -> Option<Level> {
        use Level::*;
        let (mask, number, is_remote) = (self.bits(5, 14), self.bits(33, 4), self.bits(37, 1) == 1);
        let from_cache = self.bits(19, 5) & (SNOOP_HIT | SNOOP_HITM) != 0 || self.is_peer();
        let by_mask = [
            (8, L1),
            (0x10, FillBuffer),
            (0x20, L2),
            (0x40, L3),
            (0x80, Ram),
            (0xc00, RemoteCache),
            (0x300, RemoteRam),
            (0x1000, Io),
            (0x2000, Uncached),
        ];
        let level =
            by_mask.iter().find(|(bits, _)| mask & bits != 0).map(|(_, level)| *level).or(match number {
                1 => Some(L1),
                2 => Some(L2),
                3 => Some(L3),
                4 => Some(L4),
                5 | 12 => Some(FillBuffer),
                6 | 11 => Some(AnyCache),
                7 => Some(L0),
                8 => Some(Uncached),
                9 => Some(Cxl),
                10 => Some(Io),
                13 => Some(Ram),
                14 => Some(PersistentMemory),
                _ => None,
            });
        // With zero hops, "remote" means another core of the same node.
        if !is_remote || self.hops() == Some(0) {
            return level;
        }
        match level {
            Some(L0 | L1 | L2 | L3 | L4 | AnyCache) => Some(RemoteCache),
            Some(Ram | RemoteRam) | None if self.is_hitm() || self.is_peer() => Some(RemoteCache),
            None if from_cache => Some(RemoteCache),
            Some(Ram) => Some(RemoteRam),
            None if mask & HIT != 0 => Some(RemoteRam),
            other => other,
        }
    }

    #[inline]
    fn is_hitm(self) -> bool {
        self.bits(19, 5) & SNOOP_HITM != 0
    }

    #[inline]
    fn is_peer(self) -> bool {
        self.bits(38, 2) & SNOOP_PEER != 0
    }

    #[inline]
    fn loaded_from_local_cache(self) -> bool {
        use Level::*;
        self.is_load() && matches!(self.level(), Some(L2 | L3 | L4 | AnyCache)) && self.hit() == Some(true)
    }

    #[inline]
    fn loaded_from_remote_cache(self) -> bool {
        self.is_load() && self.level() == Some(Level::RemoteCache) && self.bits(19, 5) & SNOOP_HIT == 0
    }

    #[inline]
    pub fn local_hitm(self) -> bool {
        self.is_hitm() && self.loaded_from_local_cache()
    }

    #[inline]
    pub fn remote_hitm(self) -> bool {
        self.is_hitm() && self.loaded_from_remote_cache()
    }

    /// Whether another core's cache served a load.
    pub fn is_contended(self) -> bool {
        self.local_hitm() || self.remote_hitm() || self.local_peer() || self.remote_peer()
    }

    pub fn served_by(self) -> Option<&'static str> {
        let is_plain_hit = self.is_load() && self.hit()? && !self.local_hitm() && !self.remote_hitm();
        self.level().filter(|_| is_plain_hit).map(Level::name)
    }

    pub fn store_result(self) -> Option<&'static str> {
        match self.level() {
            _ if !self.is_store() => None,
            None => Some("unknown"),
            Some(level) => (level == Level::L1).then_some(if self.hit()? { "hit" } else { "miss" }),
        }
    }

    #[inline]
    pub fn local_peer(self) -> bool {
        self.is_peer() && self.loaded_from_local_cache()
    }

    #[inline]
    pub fn remote_peer(self) -> bool {
        self.is_peer() && !self.is_hitm() && self.loaded_from_remote_cache()
    }
}
