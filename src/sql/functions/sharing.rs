//! The aggregate that tells false sharing from true.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray},
        datatypes::{DataType, Int64Type},
    },
    common::ScalarValue,
    error::Result,
    logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf},
};
use foldhash::{HashMap, HashSet};

use super::Doc;

pub const DOC: Doc = Doc {
    usage: "sharing(thread_id, offset, is_store)",
    text: "An aggregate over the accesses to one line. `true`: a written offset is used by two threads. `false`: a thread \
        uses the line but never an offset that another writes. `mixed`: both. `unknown`: neither was seen.",
    example: "select line_id, sharing(thread_id, line_offset, is_store) from mem_samples group by 1",
};

pub fn function() -> AggregateUDF {
    let arguments = vec![DataType::Int64, DataType::Int64, DataType::Boolean];
    let state = Arc::new(vec![DataType::Binary]);
    create_udaf(
        DOC.name(),
        arguments,
        Arc::new(DataType::Utf8View),
        Volatility::Immutable,
        Arc::new(|_| Ok(Box::<Uses>::default())),
        state,
    )
}

/// For each offset and thread, whether the thread wrote there.
#[derive(Debug, Default)]
struct Uses(HashMap<(i64, i64), bool>);

impl Uses {
    fn add(&mut self, offset: i64, thread: i64, is_store: bool) {
        match self.0.get_mut(&(offset, thread)) {
            Some(has_stored) => *has_stored |= is_store,
            None => _ = self.0.insert((offset, thread), is_store),
        }
    }
}

impl Accumulator for Uses {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (threads, offsets) = (
            values[0].as_primitive::<Int64Type>(),
            values[1].as_primitive::<Int64Type>(),
        );
        for ((thread, offset), is_store) in threads.iter().zip(offsets).zip(values[2].as_boolean())
        {
            if let Some((thread, offset)) = thread.zip(offset) {
                self.add(offset, thread, is_store == Some(true));
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let words = self
            .0
            .iter()
            .flat_map(|(&(offset, thread), &is_store)| [offset, thread, is_store.into()]);
        Ok(vec![ScalarValue::Binary(Some(
            words.flat_map(i64::to_le_bytes).collect(),
        ))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_binary::<i32>().iter().flatten() {
            for words in state.as_chunks::<8>().0.as_chunks::<3>().0 {
                let [offset, thread, is_store] = words.map(i64::from_le_bytes);
                self.add(offset, thread, is_store != 0);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let threads = self
            .0
            .keys()
            .map(|(_, thread)| thread)
            .collect::<HashSet<_>>()
            .len();
        let mut offsets = HashMap::<i64, (usize, bool)>::default();
        for (&(offset, _), &is_store) in &self.0 {
            let (users, is_written) = offsets.entry(offset).or_default();
            (*users, *is_written) = (*users + 1, *is_written || is_store);
        }
        let written = || {
            offsets
                .values()
                .filter(|(_, is_written)| *is_written)
                .map(|(users, _)| *users)
        };
        let verdict = match (
            written().any(|users| users > 1),
            written().any(|users| users < threads),
        ) {
            (true, true) => "mixed",
            (true, false) => "true",
            (false, true) => "false",
            (false, false) => "unknown",
        };
        Ok(ScalarValue::Utf8View(Some(verdict.into())))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.capacity() * 25
    }
}
