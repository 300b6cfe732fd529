//! Code that a program moved onto anonymous huge pages at the same addresses. It is still its file's.
//!
//! Nothing records an unmap, so anonymous code where a library was may just as well be generated code. It counts as
//! moved only in the program itself, which is never unloaded, or if it is made of whole huge pages.

use std::ops::Range;

use super::{
    dso::DsoKind,
    maps::{Map, Maps},
};
use crate::symbols::jit::layers::Version;

const HUGE_PAGE: u64 = 2 << 20;

fn is_huge(range: &Range<u64>) -> bool {
    (range.start | range.end).is_multiple_of(HUGE_PAGE)
}

impl Maps {
    /// The mapping of a file's code whose content a new anonymous mapping takes over.
    pub(crate) fn moved_from(&self, range: &Range<u64>, space: Version) -> Option<u32> {
        let top = self.find(space, range.start)?;
        // The pages are first mapped to be filled, and then again to be run.
        let index = self.all[top as usize].moved_from.unwrap_or(top);
        let (file, dso) = (&self.all[index as usize], self.dso_of(index)?);
        let holds =
            file.is_executable && file.range.start <= range.start && range.end <= file.range.end;
        (holds && dso.kind == DsoKind::File && (file.is_program || is_huge(range))).then_some(index)
    }

    /// Where perf lists a process that had already moved its code, the rest of the file's code follows the pages.
    pub(crate) fn reclaim_before(&mut self, rest: u32, space: Version) -> Option<()> {
        let file = &self.all[rest as usize];
        let index = self.find(space, file.range.start.checked_sub(1)?)?;
        let (pages, kind) = (&self.all[index as usize].range, &self.dso_of(index)?.kind);
        let fits = pages.end == file.range.start && pages.end - pages.start <= file.page_offset;
        (fits && is_huge(pages) && matches!(kind, DsoKind::Jit(_))).then(|| self.adopt(index, rest))
    }

    /// Makes the anonymous mapping `index` a part of the file that `source` maps.
    pub(crate) fn adopt(&mut self, index: u32, source: u32) {
        let Map {
            dso,
            page_offset,
            ref range,
            ..
        } = self.all[source as usize];
        let offset_of_zero = page_offset.wrapping_sub(range.start);
        let map = &mut self.all[index as usize];
        (map.dso, map.page_offset) = (dso, offset_of_zero.wrapping_add(map.range.start));
    }
}
