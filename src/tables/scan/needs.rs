//! What a job's columns need: the keys of its two rounds of grouping, and how much its stacks must tell.

use perf_recording::{
    format::sample::Layout, recording::Recording, resolve::stacks::Precision,
    symbols::binaries::binary::Detail,
};

use super::{builder::GroupKey, row_source::Items};
use crate::tables::schema::{column::ColumnInfo, key::Key};

pub struct Needs<'a> {
    /// The columns that are built or tested after grouping, with their places.
    pub columns: Vec<(usize, &'a ColumnInfo)>,
    pub items: Option<Items>,
    /// Whether only the frames of some functions are wanted.
    pub has_passages: bool,
    /// Whether a filter drops inlined frames.
    pub excludes_inlined: bool,
    pub has_one_event: bool,
}

impl Needs<'_> {
    fn any(&self, test: impl Fn(&ColumnInfo) -> bool) -> bool {
        self.columns.iter().any(|(_, info)| test(info))
    }

    pub fn has_key(&self, key: Key) -> bool {
        self.any(|info| info.key == key)
    }

    pub fn detail(&self) -> Option<Detail> {
        self.columns
            .iter()
            .filter_map(|(_, info)| info.detail)
            .max()
    }

    pub fn with_inlined(&self) -> bool {
        !self.excludes_inlined || self.any(|info| info.counts_inlined)
    }

    pub fn precision(&self) -> Precision {
        let tells_calls_apart = self.any(|info| info.key == Key::Frame || info.tells_calls_apart);
        if self.any(|info| info.is_frame_address) {
            Precision::Address
        } else if self.items != Some(Items::Frames)
            || self.with_inlined()
            || self.has_passages
            || tells_calls_apart
        {
            Precision::Code
        } else {
            Precision::Function
        }
    }

    /// Samples are grouped by their stacks first and by frames or names second, so that each stack is symbolized once.
    pub fn has_second_round(&self) -> bool {
        self.items.is_some() || (self.has_key(Key::Labels) && !self.has_key(Key::Stack))
    }

    /// What tells stacks apart in the first round.
    pub fn stack_key(&self, recording: &Recording) -> Key {
        // A dump would have to be unwound again.
        let has_dumps = recording
            .metadata
            .layouts
            .all()
            .iter()
            .any(Layout::has_stack_dump);
        if self.has_passages && !self.any(|info| info.is_per_item && !info.is_by_passage) {
            Key::Passage
        } else if self.has_second_round() && !has_dumps {
            Key::Chain
        } else {
            Key::Stack
        }
    }

    fn key(&self, &(column, info): &(usize, &ColumnInfo)) -> GroupKey {
        match info.key {
            Key::Event if self.has_one_event => (Key::Constant, None),
            Key::Value => (Key::Value, Some(column)),
            other => (other, None),
        }
    }

    pub fn first_keys(&self, stack_key: Key) -> Vec<GroupKey> {
        let of_samples = self.columns.iter().filter(|(_, info)| !info.is_per_item);
        let unnamed = |key: GroupKey| {
            if key.0 == Key::Labels {
                (stack_key, None)
            } else {
                key
            }
        };
        let of_items = self.items.map(|items| match items {
            Items::Frames => (stack_key, None),
            Items::Branches => (Key::Row, None),
        });
        of_samples
            .map(|column| unnamed(self.key(column)))
            .chain(of_items)
            .collect()
    }

    pub fn second_keys(&self) -> Vec<GroupKey> {
        self.columns.iter().map(|column| self.key(column)).collect()
    }
}
