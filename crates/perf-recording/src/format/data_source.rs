//! `perf_mem_data_src`: what a sampled memory access did, and what served it.

use super::uapi::*;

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

impl DataSource {
    #[inline]
    fn bits(self, first: u32, width: u32) -> u64 {
        self.0 >> first & ((1 << width) - 1)
    }

    fn first_named(mask: u64, names: &[(u64, &'static str)]) -> Option<&'static str> {
        names
            .iter()
            .find(|(bit, _)| mask & bit != 0)
            .map(|(_, name)| *name)
    }

    #[inline]
    pub fn is_load(self) -> bool {
        self.0 & PERF_MEM_OP_LOAD != 0
    }

    /// An access that both loads and stores counts as a load.
    #[inline]
    pub fn is_store(self) -> bool {
        self.0 & (PERF_MEM_OP_LOAD | PERF_MEM_OP_STORE) == PERF_MEM_OP_STORE
    }

    pub fn operation(self) -> Option<&'static str> {
        Self::first_named(
            self.0,
            &[
                (PERF_MEM_OP_LOAD, "load"),
                (PERF_MEM_OP_STORE, "store"),
                (PERF_MEM_OP_PFETCH, "prefetch"),
                (PERF_MEM_OP_EXEC, "exec"),
            ],
        )
    }

    pub fn is_locked(self) -> bool {
        self.bits(PERF_MEM_LOCK_SHIFT, 2) & PERF_MEM_LOCK_LOCKED != 0
    }

    pub fn blocked_by_data(self) -> bool {
        self.bits(PERF_MEM_BLK_SHIFT, 3) & PERF_MEM_BLK_DATA != 0
    }

    pub fn blocked_by_address(self) -> bool {
        self.bits(PERF_MEM_BLK_SHIFT, 3) & PERF_MEM_BLK_ADDR != 0
    }

    pub fn hops(self) -> Option<u64> {
        self.bits(PERF_MEM_HOPS_SHIFT, 3).checked_sub(1)
    }

    pub fn snoop(self) -> Option<&'static str> {
        let names = [
            (PERF_MEM_SNOOP_HITM, "HITM"),
            (PERF_MEM_SNOOPX_PEER << 5, "peer"),
            (PERF_MEM_SNOOP_HIT, "hit"),
            (PERF_MEM_SNOOPX_FWD << 5, "forward"),
            (PERF_MEM_SNOOP_MISS, "miss"),
            (PERF_MEM_SNOOP_NONE, "none"),
        ];
        Self::first_named(
            self.bits(PERF_MEM_SNOOP_SHIFT, 5) | self.bits(PERF_MEM_SNOOPX_SHIFT, 2) << 5,
            &names,
        )
    }

    pub fn tlb(self) -> Option<&'static str> {
        let tlb = self.bits(PERF_MEM_TLB_SHIFT, 7);
        if tlb & (PERF_MEM_TLB_HIT | PERF_MEM_TLB_MISS) == PERF_MEM_TLB_MISS {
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
        (tlb >> 3 != 0 || tlb & PERF_MEM_TLB_HIT != 0).then(|| LEVELS[tlb as usize >> 3])
    }

    /// Whether [`Self::level`] served the access, or was only looked in.
    #[inline]
    pub fn hit(self) -> Option<bool> {
        match self.bits(PERF_MEM_LVL_SHIFT, 14) & (PERF_MEM_LVL_HIT | PERF_MEM_LVL_MISS) {
            0 => self.level().map(|_| true),
            PERF_MEM_LVL_MISS => Some(false),
            _ => Some(true),
        }
    }

    /// One level per access. The old mask decides, and the newer level number where the mask names none.
    #[inline]
    pub fn level(self) -> Option<Level> {
        use Level::*;
        let (mask, number, is_remote) = (
            self.bits(PERF_MEM_LVL_SHIFT, 14),
            self.bits(PERF_MEM_LVLNUM_SHIFT, 4),
            self.bits(PERF_MEM_REMOTE_SHIFT, 1) == 1,
        );
        let from_cache =
            self.bits(PERF_MEM_SNOOP_SHIFT, 5) & (PERF_MEM_SNOOP_HIT | PERF_MEM_SNOOP_HITM) != 0
                || self.is_peer();
        let by_mask = [
            (PERF_MEM_LVL_L1, L1),
            (PERF_MEM_LVL_LFB, FillBuffer),
            (PERF_MEM_LVL_L2, L2),
            (PERF_MEM_LVL_L3, L3),
            (PERF_MEM_LVL_LOC_RAM, Ram),
            (PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2, RemoteCache),
            (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2, RemoteRam),
            (PERF_MEM_LVL_IO, Io),
            (PERF_MEM_LVL_UNC, Uncached),
        ];
        let level = by_mask
            .iter()
            .find(|(bits, _)| mask & bits != 0)
            .map(|(_, level)| *level)
            .or(match number {
                PERF_MEM_LVLNUM_L1 => Some(L1),
                PERF_MEM_LVLNUM_L2 => Some(L2),
                PERF_MEM_LVLNUM_L3 => Some(L3),
                PERF_MEM_LVLNUM_L4 => Some(L4),
                PERF_MEM_LVLNUM_L2_MHB | PERF_MEM_LVLNUM_LFB => Some(FillBuffer),
                PERF_MEM_LVLNUM_MSC | PERF_MEM_LVLNUM_ANY_CACHE => Some(AnyCache),
                PERF_MEM_LVLNUM_L0 => Some(L0),
                PERF_MEM_LVLNUM_UNC => Some(Uncached),
                PERF_MEM_LVLNUM_CXL => Some(Cxl),
                PERF_MEM_LVLNUM_IO => Some(Io),
                PERF_MEM_LVLNUM_RAM => Some(Ram),
                PERF_MEM_LVLNUM_PMEM => Some(PersistentMemory),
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
            None if mask & PERF_MEM_LVL_HIT != 0 => Some(RemoteRam),
            other => other,
        }
    }

    #[inline]
    fn is_hitm(self) -> bool {
        self.bits(PERF_MEM_SNOOP_SHIFT, 5) & PERF_MEM_SNOOP_HITM != 0
    }

    #[inline]
    fn is_peer(self) -> bool {
        self.bits(PERF_MEM_SNOOPX_SHIFT, 2) & PERF_MEM_SNOOPX_PEER != 0
    }

    #[inline]
    fn loaded_from_local_cache(self) -> bool {
        use Level::*;
        self.is_load()
            && matches!(self.level(), Some(L2 | L3 | L4 | AnyCache))
            && self.hit() == Some(true)
    }

    #[inline]
    fn loaded_from_remote_cache(self) -> bool {
        self.is_load()
            && self.level() == Some(Level::RemoteCache)
            && self.bits(PERF_MEM_SNOOP_SHIFT, 5) & PERF_MEM_SNOOP_HIT == 0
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
        let is_plain_hit =
            self.is_load() && self.hit()? && !self.local_hitm() && !self.remote_hitm();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_modified_line_in_the_last_level_is_a_local_hitm() {
        let level = (PERF_MEM_LVL_HIT | PERF_MEM_LVL_L3) << PERF_MEM_LVL_SHIFT;
        let local = PERF_MEM_OP_LOAD | level | PERF_MEM_SNOOP_HITM << PERF_MEM_SNOOP_SHIFT;
        let [local, remote] = [local, local | 1 << PERF_MEM_REMOTE_SHIFT].map(DataSource);
        assert_eq!(
            [
                local.local_hitm(),
                local.remote_hitm(),
                remote.local_hitm(),
                remote.remote_hitm()
            ],
            [true, false, false, true]
        );
    }
}
