//! Tables whose rows one function lists, from the state of a recording or by pairing its records.

use super::{
    column::Column,
    grouping::retain,
    job::{Job, batch},
    member::Member,
    table::{Emit, Reader, RowCount, Table},
};
use crate::{
    error::Result,
    recording::{Recording, Resolver},
};

const BATCH_ROWS: usize = 8192;

type Take<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;
type List<T> = Box<dyn Fn(&Recording, Take<T>) -> Result<()> + Send + Sync>;

struct Listed<T> {
    columns: Vec<Column<T>>,
    list: List<T>,
    count: Option<fn(&Recording) -> usize>,
}

impl Table {
    pub(super) fn listed<T: 'static>(
        name: &str,
        doc: &str,
        list: fn(&Recording, Take<T>) -> Result<()>,
        columns: Vec<Column<T>>,
    ) -> Self {
        Self::new(name, doc, columns, |columns| Listed { columns, list: Box::new(list), count: None })
    }

    /// A table whose rows are the numbers below `count`.
    pub(super) fn indexed(
        name: &str,
        doc: &str,
        count: fn(&Recording) -> usize,
        columns: Vec<Column<usize>>,
    ) -> Self {
        let list: List<usize> = Box::new(move |recording, emit| (0..count(recording)).try_for_each(emit));
        Self::new(name, doc, columns, |columns| Listed { columns, list, count: Some(count) })
    }
}

impl<T> Listed<T> {
    fn flush(&self, job: &Job, resolver: &mut Resolver, rows: &mut Vec<T>, emit: Emit) -> Result<()> {
        resolver.recording.environment.progress.check()?;
        let mut fill = |columns: &[usize], rows: &[T]| {
            columns.iter().map(|&column| (self.columns[column].fill)(resolver, rows)).collect()
        };
        for filter in &job.filters {
            let passes = filter.passes(fill(&filter.columns, rows), rows.len())?;
            retain(rows, &passes);
        }
        emit(batch(&job.schema, fill(&job.projection, rows), rows.len())?)?;
        rows.clear();
        Ok(())
    }
}

impl<T> Reader for Listed<T> {
    fn read(&self, job: &Job, member: &Member, recording: &Recording, emit: Emit) -> Result<()> {
        if !job.owns(member.slot as usize) {
            return Ok(());
        }
        let (mut resolver, mut rows) = (Resolver::new(recording, &member.name, member.slot), Vec::new());
        (self.list)(recording, &mut |row| {
            rows.push(row);
            if rows.len() < BATCH_ROWS { Ok(()) } else { self.flush(job, &mut resolver, &mut rows, emit) }
        })?;
        self.flush(job, &mut resolver, &mut rows, emit)
    }

    fn row_count(&self, recording: &Recording) -> RowCount {
        self.count.map_or(RowCount::About(recording.sample_count() / 2 + 1), |count| {
            RowCount::Exact(count(recording) as u64)
        })
    }
}
