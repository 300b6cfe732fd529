//! Arrays and keys for a batch of rows.

use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array},
    buffer::BooleanBuffer,
    compute::take,
    datatypes::{DataType, Int64Type, UInt64Type},
};
use foldhash::HashMap;
use perf_recording::{recording::row::Row, resolve::resolver::Resolver};

use super::grouping::{Keys, retain};
use crate::{
    error::Result,
    slots::slot_of,
    tables::schema::{column::Column, job::Filter, key::Key},
};

const RECENT_BITS: u32 = 11;
const NO_INDEX: u32 = u32::MAX;

/// A key to group by. Only [`Key::Value`] has a column.
pub type GroupKey = (Key, Option<usize>);

/// How many words the keys take. A chain's second one comes last.
pub fn words_of(keys: &[GroupKey]) -> usize {
    keys.len() + usize::from(keys.contains(&(Key::Chain, None)))
}

pub struct Builder<'a> {
    pub columns: &'a [Column<Row>],
    pub resolver: Resolver<'a>,
    /// What filters on the stack have said, by the address of the first and by the stack's id.
    pub verdicts: HashMap<(usize, Option<u32>), bool>,
}

impl Builder<'_> {
    /// Builds the columns. Each is worked out for one row of each key, and copied to the others.
    pub fn build(&mut self, columns: &[usize], rows: &mut [Row]) -> Result<Vec<ArrayRef>> {
        self.build_with(columns, rows, |values, indexes| {
            Ok(take(&values, indexes, None)?)
        })
    }

    /// The same, with dictionaries in the place of those copies.
    pub fn build_dictionaries(
        &mut self,
        columns: &[usize],
        rows: &mut [Row],
    ) -> Result<Vec<ArrayRef>> {
        self.build_with(columns, rows, |values, indexes| {
            // SAFETY: each index is that of a first row, and there is a value for each of those.
            Ok(Arc::new(unsafe {
                DictionaryArray::new_unchecked(indexes.clone(), values)
            }))
        })
    }

    fn build_with(
        &mut self,
        columns: &[usize],
        rows: &mut [Row],
        spread: fn(ArrayRef, &UInt32Array) -> Result<ArrayRef>,
    ) -> Result<Vec<ArrayRef>> {
        let mut distinct = HashMap::<Key, (Vec<Row>, UInt32Array)>::default();
        let mut samples = None;
        let build = |&column: &usize| {
            let Column { info, fill } = &self.columns[column];
            if !info.is_per_item
                && info.key != Key::Constant
                && rows.first().is_some_and(Row::is_item)
            {
                let (firsts, indexes) = samples.get_or_insert_with(|| first_of_each_sample(rows));
                return spread(fill(&mut self.resolver, firsts), indexes);
            }
            if !info.key.is_worth_deduplicating() {
                return Ok(fill(&mut self.resolver, rows));
            }
            let keys = columns.iter().map(|&column| self.columns[column].info.key);
            let key = keys
                .filter(|key| key.refines(info.key))
                .max()
                .unwrap_or(info.key);
            let (firsts, indexes) = distinct
                .entry(key)
                .or_insert_with(|| first_of_each(key, &mut self.resolver, rows));
            let values = fill(&mut self.resolver, firsts);
            if firsts.len() == indexes.len() {
                return Ok(values);
            }
            spread(values, indexes)
        };
        columns.iter().map(build).collect()
    }

    /// Keeps only the rows that pass all filters. `retain_others` gets each mask, so that the caller can filter the
    /// rows' counts and sums too.
    pub fn filter(
        &mut self,
        filters: &[&Filter],
        rows: &mut Vec<Row>,
        mut retain_others: impl FnMut(&BooleanBuffer),
    ) -> Result<()> {
        let columns = self.columns;
        let key_of = |filter: &Filter| {
            let mut keys = filter
                .columns
                .iter()
                .map(|&column| columns[column].info.key);
            keys.next()
                .filter(|first| first.is_worth_deduplicating() && keys.all(|key| key == *first))
        };
        for run in filters.chunk_by(|a, b| key_of(a).is_some() && key_of(a) == key_of(b)) {
            let passes = match key_of(run[0]) {
                Some(key) => self.passes_by_key(key, run, rows)?,
                None => run[0].passes(self.build(&run[0].columns, rows)?, rows.len())?,
            };
            retain(rows, &passes);
            retain_others(&passes);
        }
        Ok(())
    }

    /// Tests one row of each key. As for whole rows, a filter sees only what those before it have let pass.
    fn passes_by_key(
        &mut self,
        key: Key,
        filters: &[&Filter],
        rows: &mut [Row],
    ) -> Result<BooleanBuffer> {
        let (mut firsts, indexes) = first_of_each(key, &mut self.resolver, rows);
        let (mut verdicts, mut left) = (vec![false; firsts.len()], Vec::from_iter(0..firsts.len()));
        let is_on_stack = matches!(key, Key::Stack | Key::Labels);
        let question = |row: &Row| (std::ptr::from_ref(filters[0]).addr(), row.known_stack());
        if is_on_stack {
            let is_new = BooleanBuffer::collect_bool(firsts.len(), |first| {
                let known = self.verdicts.get(&question(&firsts[first]));
                verdicts[first] = known == Some(&true);
                known.is_none()
            });
            retain(&mut firsts, &is_new);
            retain(&mut left, &is_new);
            self.verdicts
                .extend(firsts.iter().map(|row| (question(row), false)));
        }
        for filter in filters {
            let values = filter
                .columns
                .iter()
                .map(|&column| (self.columns[column].fill)(&mut self.resolver, &firsts));
            let passes = filter.passes(values.collect(), firsts.len())?;
            retain(&mut firsts, &passes);
            retain(&mut left, &passes);
        }
        if is_on_stack {
            self.verdicts
                .extend(firsts.iter().map(|row| (question(row), true)));
        }
        left.into_iter().for_each(|first| verdicts[first] = true);
        Ok(BooleanBuffer::collect_bool(rows.len(), |row| {
            verdicts[indexes.value(row) as usize]
        }))
    }

    pub fn integers(&mut self, column: usize, rows: &[Row]) -> Vec<Option<i64>> {
        let values = (self.columns[column].fill)(&mut self.resolver, rows);
        let values = values.as_primitive::<Int64Type>();
        match values.nulls() {
            None => values.values().iter().copied().map(Some).collect(),
            Some(_) => values.iter().collect(),
        }
    }

    pub fn keys(&mut self, wanted: &[GroupKey], rows: &mut [Row]) -> Keys {
        let mut keys = Keys::new(rows.len(), words_of(wanted));
        for (index, (key, column)) in wanted.iter().enumerate() {
            if *key == Key::Chain {
                for (place, row) in rows.iter().enumerate() {
                    let halves = self.resolver.chain_key(row);
                    keys.set(place, index, halves.map(|halves| halves[0]));
                    keys.set(place, wanted.len(), halves.map(|halves| halves[1]));
                }
                continue;
            }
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
    let (mut firsts, mut indexes) = (Firsts::new(), vec![0; rows.len()]);
    key.read(resolver, rows, |row, value| {
        indexes[row] = firsts.index_of(value, row)
    });
    let firsts = firsts.rows.into_iter().map(|row| rows[row]).collect();
    (firsts, indexes.into())
}

/// The same for the frames or branches of each sample, which follow each other.
fn first_of_each_sample(rows: &[Row]) -> (Vec<Row>, UInt32Array) {
    let (mut firsts, mut indexes) = (Vec::new(), Vec::with_capacity(rows.len()));
    for items in rows.chunk_by(|a, b| a.id() == b.id()) {
        indexes.resize(indexes.len() + items.len(), firsts.len() as u32);
        firsts.push(items[0]);
    }
    (firsts, indexes.into())
}

/// Numbers the values of a key in the order in which they first come.
struct Firsts {
    rows: Vec<usize>,
    known: HashMap<Option<u64>, u32>,
    /// Most keys have few values, which a small cache finds faster than the map.
    recent: Box<[(u64, u32); 1 << RECENT_BITS]>,
}

impl Firsts {
    fn new() -> Self {
        Self {
            rows: Vec::new(),
            known: HashMap::default(),
            recent: Box::new([(0, NO_INDEX); _]),
        }
    }

    #[inline(always)]
    fn index_of(&mut self, value: Option<u64>, row: usize) -> u32 {
        let Some(word) = value else {
            return self.look_up(None, row);
        };
        let slot = slot_of(word, RECENT_BITS);
        match self.recent[slot] {
            (cached, index) if cached == word && index != NO_INDEX => index,
            _ => {
                let index = self.look_up(value, row);
                self.recent[slot] = (word, index);
                index
            }
        }
    }

    #[inline(never)]
    fn look_up(&mut self, value: Option<u64>, row: usize) -> u32 {
        *self.known.entry(value).or_insert_with(|| {
            self.rows.push(row);
            self.rows.len() as u32 - 1
        })
    }
}
