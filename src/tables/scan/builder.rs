//! Arrays and keys for a batch of rows.

use datafusion::arrow::{
    array::{ArrayRef, AsArray, UInt32Array},
    buffer::BooleanBuffer,
    compute::take,
    datatypes::{DataType, Int64Type, UInt64Type},
};
use foldhash::HashMap;
use perf_recording::{recording::row::Row, resolve::resolver::Resolver};

use super::grouping::Keys;
use crate::{
    error::Result,
    tables::schema::{column::Column, job::Filter, key::Key},
};

/// A key to group by. Only [`Key::Value`] has a column.
pub type GroupKey = (Key, Option<usize>);

pub struct Builder<'a> {
    pub columns: &'a [Column<Row>],
    pub resolver: Resolver<'a>,
}

impl Builder<'_> {
    /// Builds the columns. Each is worked out for one row of each key, and copied to the others.
    pub fn build(&mut self, columns: &[usize], rows: &mut [Row]) -> Result<Vec<ArrayRef>> {
        let mut distinct = HashMap::<Key, (Vec<Row>, UInt32Array)>::default();
        let build = |&column: &usize| {
            let Column { info, fill } = &self.columns[column];
            if matches!(info.key, Key::Value | Key::Row | Key::Constant) {
                return Ok(fill(&mut self.resolver, rows));
            }
            let (firsts, indexes) = distinct
                .entry(info.key)
                .or_insert_with(|| first_of_each(info.key, &mut self.resolver, rows));
            let values = fill(&mut self.resolver, firsts);
            Ok(if firsts.len() == indexes.len() {
                values
            } else {
                take(&values, indexes, None)?
            })
        };
        columns.iter().map(build).collect()
    }

    pub fn passes(&mut self, filter: &Filter, rows: &mut [Row]) -> Result<BooleanBuffer> {
        filter.passes(self.build(&filter.columns, rows)?, rows.len())
    }

    pub fn integers(&mut self, column: usize, rows: &[Row]) -> Vec<Option<i64>> {
        (self.columns[column].fill)(&mut self.resolver, rows)
            .as_primitive::<Int64Type>()
            .iter()
            .collect()
    }

    pub fn keys(&mut self, wanted: &[GroupKey], rows: &mut [Row]) -> Keys {
        let mut keys = Keys::new(rows.len(), wanted.len());
        for (index, (key, column)) in wanted.iter().enumerate() {
            let mut put = |row, value| keys.set(row, index, value);
            let Some(column) = column else {
                key.read(&mut self.resolver, rows, put);
                continue;
            };
            let values = (self.columns[*column].fill)(&mut self.resolver, rows);
            match values.data_type() {
                DataType::Boolean => values
                    .as_boolean()
                    .iter()
                    .enumerate()
                    .for_each(|(row, value)| put(row, value.map(u64::from))),
                DataType::UInt64 => values
                    .as_primitive::<UInt64Type>()
                    .iter()
                    .enumerate()
                    .for_each(|(row, value)| put(row, value)),
                _ => values
                    .as_primitive::<Int64Type>()
                    .iter()
                    .enumerate()
                    .for_each(|(row, value)| put(row, value.map(i64::cast_unsigned))),
            }
        }
        keys
    }
}

/// The first row of each key, and for every row the index of its first.
fn first_of_each(key: Key, resolver: &mut Resolver, rows: &mut [Row]) -> (Vec<Row>, UInt32Array) {
    let (mut known, mut firsts, mut indexes) = (
        HashMap::default(),
        Vec::new(),
        Vec::with_capacity(rows.len()),
    );
    // Most keys have few values, which a small cache finds faster than the map.
    let mut recent = [None; 256];
    key.read(resolver, rows, |row, value| {
        let slot =
            &mut recent[(value.unwrap_or(0).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
        let index = match *slot {
            Some((cached, index)) if cached == value => index,
            _ => *known.entry(value).or_insert_with(|| {
                firsts.push(row);
                firsts.len() as u32 - 1
            }),
        };
        *slot = Some((value, index));
        indexes.push(index);
    });
    (
        firsts.into_iter().map(|row| rows[row]).collect(),
        indexes.into(),
    )
}
