//! Listed tables whose rows can also be paired in stretches of time, each by one partition from its records to its columns.
//! The partition that ends last pairs what the stretches left over.

use std::{ops::RangeInclusive, sync::Mutex};

use perf_recording::{
    locks::locked, progress::Progress, recording::Recording, resolve::resolver::Resolver,
};

use super::listed::{Batcher, Listed, Listing, Take, with_batcher};
use crate::{
    error::Result,
    tables::schema::{
        column::Column,
        job::Job,
        table::{Emit, Label, RowCount, Table, TableReader},
    },
};

type Stretch = RangeInclusive<u64>;
type Leftovers<Leftover> = perf_recording::error::Result<Vec<Leftover>>;

pub struct Pairing<T, Leftover> {
    /// All rows, in one order that never changes.
    pub list: fn(&Recording, &Progress, Take<T>) -> Listing,
    pub stretches: fn(&Recording) -> Vec<Stretch>,
    pub pair: fn(&Recording, &Progress, Stretch, &mut Batcher<T>) -> Leftovers<Leftover>,
    pub pair_leftovers: fn(&Recording, Vec<Leftover>, &mut Batcher<T>) -> Listing,
}

struct Divided<T, Leftover> {
    whole: Listed<T>,
    pairing: Pairing<T, Leftover>,
}

impl Table {
    pub(crate) fn divided<T: Send + 'static, Leftover: Send + 'static>(
        name: &str,
        doc: &str,
        pairing: Pairing<T, Leftover>,
        columns: Vec<Column<T>>,
    ) -> Self {
        Self::new(name, doc, columns, |columns| Divided {
            whole: Listed::ahead(columns, pairing.list),
            pairing,
        })
    }
}

impl<T, Leftover: Send + 'static> TableReader for Divided<T, Leftover> {
    fn read(&self, job: &Job, label: Label, recording: &Recording, emit: Emit) -> Result<()> {
        let Some(claims) = &job.claims else {
            return self.whole.read(job, label, recording, emit);
        };
        let (run, stretches) = (
            claims.begin(label.slot, job.share.0),
            (self.pairing.stretches)(recording),
        );
        let done = run.share(Mutex::<Vec<(usize, Vec<Leftover>)>>::default);
        let pair = |batcher: &mut Batcher<T>| {
            for piece in run.pieces().take_while(|&piece| piece < stretches.len()) {
                let leftovers = (self.pairing.pair)(
                    recording,
                    &job.progress,
                    stretches[piece].clone(),
                    batcher,
                )?;
                let mut done = locked(&done);
                done.push((piece, leftovers));
                if done.len() == stretches.len() {
                    done.sort_by_key(|(piece, _)| *piece);
                    let all = done
                        .drain(..)
                        .flat_map(|(_, leftovers)| leftovers)
                        .collect();
                    return (self.pairing.pair_leftovers)(recording, all, batcher);
                }
            }
            Ok(())
        };
        let mut resolver = Resolver::new(recording, label.name, label.slot);
        Ok(with_batcher(pair, &mut |rows| {
            Ok(self.whole.flush(job, &mut resolver, rows, emit)?)
        })?)
    }

    fn row_count(&self, recording: &Recording) -> RowCount {
        self.whole.row_count(recording)
    }

    fn stretch_count(&self, recording: &Recording) -> Option<usize> {
        Some((self.pairing.stretches)(recording).len())
    }
}
