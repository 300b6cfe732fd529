//! Which records are a table's rows, and what it has several of for each.

use std::ops::Range;

use perf_recording::{
    recording::{
        Recording,
        order::Untimed,
        row::{Part, Row, Selection},
    },
    resolve::resolver::Resolver,
};

/// What a table has several of for each sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Items {
    Frames,
    Branches,
}

impl Items {
    pub fn part(self, number: u32) -> Part {
        match self {
            Self::Frames => Part::Frame(number),
            Self::Branches => Part::Branch(number),
        }
    }

    /// The numbers of one sample's parts.
    pub fn of(self, resolver: &mut Resolver, row: &Row, with_inlined: bool) -> Range<u32> {
        match self {
            Self::Frames => resolver.passing_frames(row, with_inlined),
            Self::Branches => {
                0..resolver
                    .recording
                    .sample(row)
                    .map_or(0, |sample| sample.branch_count() as u32)
            }
        }
    }
}

/// Which records are a table's rows.
pub struct RowSource {
    pub select: Box<dyn Fn(&Recording) -> Selection + Send + Sync>,
    pub items: Option<Items>,
    pub untimed: Untimed,
}

impl RowSource {
    pub fn selected(select: impl Fn(&Recording) -> Selection + Send + Sync + 'static) -> Self {
        Self {
            select: Box::new(select),
            items: None,
            untimed: Untimed::Last,
        }
    }

    /// The samples of the events, by index, that `wants` accepts.
    pub fn samples(wants: impl Fn(&Recording, usize) -> bool + Send + Sync + 'static) -> Self {
        Self::selected(move |recording| {
            let events = (0..recording.metadata.events.len()).map(|event| wants(recording, event));
            Selection {
                events: Some(events.collect()),
                ..Selection::samples()
            }
        })
    }
}
