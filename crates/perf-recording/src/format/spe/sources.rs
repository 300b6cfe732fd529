//! From a load's or a store's packets to the `perf_mem_data_src` that other CPUs' samples have.

use super::{
    cores::{Core, SourceCodes},
    operation::Class,
    packets::{Event, Packet, SpeRecord},
};
use crate::format::uapi::*;

const fn level(mask: u64, number: u64) -> u64 {
    mask << PERF_MEM_LVL_SHIFT | number << PERF_MEM_LVLNUM_SHIFT
}

const fn hit(mask: u64, number: u64) -> u64 {
    level(mask | PERF_MEM_LVL_HIT, number)
}

const NO_LEVEL: u64 = level(PERF_MEM_LVL_NA, PERF_MEM_LVLNUM_NA);
const L1: u64 = hit(PERF_MEM_LVL_L1, PERF_MEM_LVLNUM_L1);
const L2: u64 = hit(PERF_MEM_LVL_L2, PERF_MEM_LVLNUM_L2);
const L3: u64 = hit(PERF_MEM_LVL_L3, PERF_MEM_LVLNUM_L3);
const RAM: u64 = hit(PERF_MEM_LVL_LOC_RAM, PERF_MEM_LVLNUM_RAM);
const REMOTE: u64 = 1 << PERF_MEM_REMOTE_SHIFT;
const PEER: u64 = PERF_MEM_SNOOPX_PEER << PERF_MEM_SNOOPX_SHIFT;
const NO_SNOOP: u64 = PERF_MEM_SNOOP_NONE << PERF_MEM_SNOOP_SHIFT;
const UNKNOWN_SNOOP: u64 = PERF_MEM_SNOOP_NA << PERF_MEM_SNOOP_SHIFT;
const SNOOP_HIT: u64 = PERF_MEM_SNOOP_HIT << PERF_MEM_SNOOP_SHIFT;
const HITM: u64 = PERF_MEM_SNOOP_HITM << PERF_MEM_SNOOP_SHIFT;
const ANY_SNOOP: u64 = 0x1f << PERF_MEM_SNOOP_SHIFT;

/// Where a load with this code was served.
fn served(codes: SourceCodes, code: u64) -> Option<u64> {
    use SourceCodes::*;
    const OTHER_CLUSTER: u64 = hit(PERF_MEM_LVL_REM_CCE1, PERF_MEM_LVLNUM_L3);
    const OTHER_SOCKET: u64 = level(PERF_MEM_LVL_REM_CCE2, PERF_MEM_LVLNUM_ANY_CACHE) | REMOTE;
    Some(match (codes, code) {
        (Arm, 0) | (AmpereOne, 8) | (Hip12, 18) => L1 | NO_SNOOP,
        (Arm, 8) | (AmpereOne, 9) | (Hip12, 16) => L2 | NO_SNOOP,
        (Arm, 9) | (AmpereOne | Hip12, 0) => L2 | PEER,
        (Arm, 10 | 12) => L3 | PEER,
        (Arm, 11) | (AmpereOne, 3) | (Hip12, 2) => L3 | SNOOP_HIT,
        (Arm, 13) | (AmpereOne, 5) => NO_LEVEL | REMOTE | PEER,
        (Arm, 14) | (AmpereOne, 7) | (Hip12, 8) => RAM | NO_SNOOP,
        (Hip12, 1) => L2 | PEER | HITM,
        (Hip12, 3) => L3 | HITM,
        (Hip12, 4) => OTHER_CLUSTER | PEER,
        (Hip12, 5) => OTHER_CLUSTER | PEER | HITM,
        (Hip12, 6) => OTHER_SOCKET | PEER,
        (Hip12, 7) => OTHER_SOCKET | PEER | HITM,
        (Hip12, 9) => hit(PERF_MEM_LVL_REM_RAM1, PERF_MEM_LVLNUM_RAM) | REMOTE,
        (Hip12, 13) => hit(PERF_MEM_LVL_IO, PERF_MEM_LVLNUM_IO) | NO_SNOOP,
        (Hip12, 17) => L2 | HITM,
        _ => return None,
    })
}

impl SpeRecord {
    fn shows(&self, event: Event) -> bool {
        self.event(event) == Some(true)
    }

    /// A load goes by the innermost cache that had the data, or else like a store by the outermost that was asked.
    fn level_by_events(&self, is_load: bool) -> u64 {
        use Event::*;
        let caches = [
            (L1Access, L1Refill, PERF_MEM_LVL_L1, PERF_MEM_LVLNUM_L1),
            (L2Access, L2Miss, PERF_MEM_LVL_L2, PERF_MEM_LVLNUM_L2),
            (
                LastLevelAccess,
                LastLevelMiss,
                PERF_MEM_LVL_L3,
                PERF_MEM_LVLNUM_L3,
            ),
        ];
        let outcomes = caches.map(|(access, miss, mask, number)| {
            match (self.shows(access), self.shows(miss)) {
                (_, true) => Some(level(mask | PERF_MEM_LVL_MISS, number)),
                (true, false) => Some(hit(mask, number)),
                (false, false) => None,
            }
        });
        let in_flight = self
            .shows(RecentlyFetched)
            .then_some(hit(PERF_MEM_LVL_LFB, PERF_MEM_LVLNUM_LFB));
        let mut inner_first = [outcomes[0], in_flight, outcomes[1], outcomes[2]]
            .into_iter()
            .flatten();
        let first_hit = inner_first.find(|outcome| is_load && outcome & hit(0, 0) != 0);
        first_hit
            .or(outcomes.into_iter().flatten().next_back())
            .unwrap_or(NO_LEVEL)
    }

    fn snoop_by_events(&self, core: Core) -> u64 {
        match (self.shows(Event::Snooped), self.shows(Event::Modified)) {
            (true, true) => HITM,
            (true, false) => SNOOP_HIT,
            (false, _) if core.reports(Event::Snooped) => NO_SNOOP,
            (false, _) => UNKNOWN_SNOOP,
        }
    }

    /// `None` unless it is a load or a store.
    #[inline]
    pub fn data_source(&self, core: Core) -> Option<u64> {
        let is_load = self
            .operation()
            .filter(|operation| operation.is_access())?
            .class
            == Class::Load;
        // A missing packet is no code 0, which would be a hit in L1 or in a peer.
        let (codes, code) = (core.source_codes(), self.get(Packet::DataSource));
        let known = codes
            .zip(code)
            .and_then(|(codes, code)| served(codes, code));
        let mut source = match (is_load, codes) {
            (true, _) => known,
            (false, Some(SourceCodes::AmpereOne)) if code.is_some() && known.is_none() => None,
            // The codes say nothing of a store, which may end in a buffer.
            (false, codes) => codes.map(|_| NO_LEVEL | UNKNOWN_SNOOP),
        }
        .unwrap_or_else(|| self.level_by_events(is_load));
        if source & ANY_SNOOP == 0 {
            source |= self.snoop_by_events(core);
        }
        let translation = match (self.shows(Event::TlbAccess), self.shows(Event::TlbWalk)) {
            (_, true) => PERF_MEM_TLB_WK | PERF_MEM_TLB_MISS,
            (true, false) => PERF_MEM_TLB_WK | PERF_MEM_TLB_HIT,
            (false, false) => 0,
        };
        let operation = if is_load {
            PERF_MEM_OP_LOAD
        } else {
            PERF_MEM_OP_STORE
        };
        let remote = if self.shows(Event::Remote) { REMOTE } else { 0 };
        Some(source | operation | remote | translation << PERF_MEM_TLB_SHIFT)
    }
}
