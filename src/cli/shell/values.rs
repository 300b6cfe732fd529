//! The symbols, thread names, events and files that the open recordings have, for completion inside quotes.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use datafusion::{arrow::array::AsArray, prelude::SessionContext};
use tokio::{runtime::Runtime, time::timeout};

use crate::output::cells::is_unsafe;

/// Nothing can cancel a completion, so it gives up by itself.
const PATIENCE: Duration = Duration::from_secs(5);

/// The ends of the names of columns, parameters and functions, and a select of the values that go with them.
const KINDS: [(&[&str], &str); 5] = [
    (
        &["symbol", "stack", "caller", "callee"],
        "select symbol from samples group by 1 union select symbol from frames where not inlined group by 1",
    ),
    (
        &["comm", "process"],
        "select comm from comms union select comm from threads",
    ),
    (
        &["event", "numerator", "denominator"],
        "select event from events",
    ),
    (&["dso"], "select dso from dsos"),
    (
        &["recording", "before", "after"],
        "select recording from recordings",
    ),
];

pub struct Values {
    context: SessionContext,
    runtime: &'static Runtime,
    /// By select.
    known: RefCell<BTreeMap<&'static str, Vec<String>>>,
}

impl Values {
    pub fn new(context: SessionContext, runtime: &'static Runtime) -> Self {
        Self {
            context,
            runtime,
            known: RefCell::default(),
        }
    }

    /// The values that start with `typed`, of the kind that the last telling one of the `earlier` words asks for.
    pub fn after(&self, earlier: &[String], typed: &str) -> Vec<String> {
        let mut clauses = earlier
            .rsplit(|word| ["and", "or", "where", "select", "on", "when", ";"].contains(&&**word));
        let kind_of = |word: &String| {
            KINDS
                .iter()
                .find(|(ends, _)| ends.iter().any(|end| word.ends_with(end)))
        };
        let Some((_, select)) = clauses
            .next()
            .unwrap_or_default()
            .iter()
            .rev()
            .find_map(kind_of)
        else {
            return Vec::new();
        };
        let mut known = self.known.borrow_mut();
        let values = known
            .entry(select)
            .or_insert_with(|| self.read(select).unwrap_or_default());
        values
            .iter()
            .filter(|value| value.starts_with(typed))
            .cloned()
            .collect()
    }

    fn read(&self, select: &str) -> Option<Vec<String>> {
        let rows = async {
            timeout(PATIENCE, self.context.sql(select).await.ok()?.collect())
                .await
                .ok()?
                .ok()
        };
        let batches = self.runtime.block_on(rows)?;
        let columns = batches
            .iter()
            .filter_map(|batch| batch.column(0).as_string_view_opt());
        let mut values: Vec<String> = columns
            .flatten()
            .flatten()
            .filter(|it| !it.contains(is_unsafe))
            .map(Into::into)
            .collect();
        values.sort();
        values.dedup();
        Some(values)
    }
}
