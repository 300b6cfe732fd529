//! From the words of a chain to calls, each at a location.

use super::{
    chain::Chain,
    leaf::{drop_stale_link, put_leaf},
    locations::{LocationId, Locations, Space},
};
use crate::format::{
    record::CpuMode,
    uapi::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER, PERF_CONTEXT_USER_DEFERRED},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub location: LocationId,
    /// The location is one byte before a return address, inside the call.
    pub is_return: bool,
}

impl Call {
    /// A small number that tells it from all others.
    #[inline(always)]
    pub fn index(self) -> usize {
        2 * self.location as usize + usize::from(self.is_return)
    }
}

/// All that decides a stack beside the words of its chain.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    pub user: Space,
    pub kernel: Space,
    pub mode: Option<CpuMode>,
    pub ip: Option<u64>,
    pub is_precise: bool,
    pub chain: Chain,
}

impl Setting {
    pub const WORDS: usize = 4;

    #[inline]
    pub fn words(self) -> [u64; Self::WORDS] {
        let Chain {
            end,
            is_by_frame_pointer,
        } = self.chain;
        let mode = self.mode.map_or(0, |mode| mode as u8 + 1);
        let small = [
            mode,
            end as u8,
            is_by_frame_pointer.into(),
            self.is_precise.into(),
            self.ip.is_some().into(),
            0,
            0,
            0,
        ];
        [
            self.user.0,
            self.kernel.0,
            self.ip.unwrap_or(0),
            u64::from_le_bytes(small),
        ]
    }

    /// Whether the chain starts at the sample's own ip, as nearly all do.
    pub fn leads(self, chain: &[u64]) -> bool {
        let marker = match self.mode {
            Some(CpuMode::User) => PERF_CONTEXT_USER,
            Some(CpuMode::Kernel) => PERF_CONTEXT_KERNEL,
            _ => return false,
        };
        self.ip
            .is_some_and(|ip| ip < PERF_CONTEXT_MAX && chain.starts_with(&[marker, ip]))
    }

    fn own_space(self) -> Space {
        match self.mode {
            Some(CpuMode::User) => self.user,
            Some(CpuMode::Kernel) => self.kernel,
            _ => Space::NOWHERE,
        }
    }

    /// Tells whether the chain went on after a null return address.
    pub fn locate_calls(
        self,
        words: &[u64],
        parts: &mut [Vec<Call>; 2],
        mut locate: impl FnMut(Space, u64, bool) -> LocationId,
    ) -> bool {
        // A chain without a first marker is in the sample's own mode.
        let (mut space, mut is_user) = (self.own_space(), self.mode == Some(CpuMode::User));
        let (mut is_return, mut has_null) = (false, false);
        for (index, &word) in words.iter().enumerate().skip(Self::WORDS) {
            match word {
                PERF_CONTEXT_KERNEL => (space, is_user) = (self.kernel, !parts[1].is_empty()),
                PERF_CONTEXT_USER | PERF_CONTEXT_USER_DEFERRED => {
                    (space, is_user) = (self.user, true)
                }
                PERF_CONTEXT_MAX.. => (space, is_user) = (Space::NOWHERE, !parts[1].is_empty()),
                // A null return address ends a chain of frame pointers.
                0 if is_return => has_null |= is_user && index + 1 < words.len(),
                address => {
                    let location = locate(space, address - u64::from(is_return), is_return);
                    parts[usize::from(is_user)].push(Call {
                        location,
                        is_return,
                    });
                }
            }
            is_return = word < PERF_CONTEXT_MAX;
        }
        has_null
    }

    /// Tells whether the calls may now differ from the chain.
    pub fn mend(self, locations: &mut Locations, [inner, user]: &mut [Vec<Call>; 2]) -> bool {
        let is_powerpc = locations.recording.metadata.features.is_powerpc();
        if is_powerpc {
            drop_stale_link(locations, inner);
            drop_stale_link(locations, user);
        }
        let Some(ip) = self.ip else {
            return is_powerpc;
        };
        let leaf = locations.locate(self.own_space(), ip);
        if inner.first().or(user.first())
            == Some(&Call {
                location: leaf,
                is_return: false,
            })
        {
            return is_powerpc;
        }
        // A sample of unknown mode is in no mapping, though its chain may say more.
        let first = if inner.is_empty() {
            user.first_mut()
        } else {
            inner.first_mut()
        };
        match first.filter(|first| locations.get(first.location).address == ip) {
            Some(first) => first.location = leaf,
            None if self.mode == Some(CpuMode::User) => {
                // The interrupt came after the program had entered the kernel.
                inner.clear();
                put_leaf(locations, leaf, self.is_precise, user);
            }
            None => put_leaf(
                locations,
                leaf,
                self.is_precise && self.mode == Some(CpuMode::Kernel),
                inner,
            ),
        }
        true
    }
}
