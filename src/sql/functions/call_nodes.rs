//! The aggregate that merges stacks into a tree of calls.

use std::{cmp::Reverse, sync::Arc};

use datafusion::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, Float64Array, Int64Array, Int64Builder, StringViewArray,
            StructArray, UInt32Array,
        },
        compute::take,
        datatypes::{DataType, Field, Fields, Float64Type, Int64Type, UInt32Type},
    },
    common::{ScalarValue, utils::SingleRowListArrayBuilder},
    error::Result,
    logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf},
};
use foldhash::HashMap;

use super::Doc;
use crate::error::Error;

pub const DOC: Doc = Doc {
    usage: "call_nodes(stack, weight, min_percent)",
    text: "An aggregate that merges stacks from the root down. It gives a list of the nodes that have at least that share of \
        the weight, the heaviest branch first, each with its `place` in the list, `depth`, `symbol`, `total`, `self` and `percent`.",
    example: "select unnest(call_nodes(stack, period, 5)) from samples",
};

fn node_fields() -> Fields {
    use DataType::*;
    let fields = [
        ("place", Int64),
        ("depth", Int64),
        ("symbol", Utf8View),
        ("total", Int64),
        ("self", Int64),
        ("percent", Float64),
    ];
    fields
        .into_iter()
        .map(|(name, kind)| Field::new(name, kind, true))
        .collect()
}

pub fn function() -> AggregateUDF {
    use DataType::*;
    let list = |item| DataType::new_list(item, true);
    create_udaf(
        DOC.name(),
        vec![list(Utf8View), Int64, Float64],
        Arc::new(list(Struct(node_fields()))),
        Volatility::Immutable,
        Arc::new(|call| {
            if call.is_distinct {
                let refusal = "call_nodes takes no DISTINCT; select distinct rows in a subquery";
                return Err(Error::new(refusal).into());
            }
            Ok(Box::<DistinctStacks>::default())
        }),
        Arc::new(vec![
            list(Utf8View),
            list(UInt32),
            list(UInt32),
            list(Int64),
            Float64,
        ]),
    )
}

/// The stacks so far, stored flat. A node costs ten times as much as a frame, so only those that are shown are built.
#[derive(Debug, Default)]
struct DistinctStacks {
    names: HashMap<Box<str>, u32>,
    /// Each stack's names, root first, and its weight.
    weights: HashMap<Box<[u32]>, Option<i64>>,
    min_percent: Option<f64>,
}

/// As for `sum`, NULL counts only if all is NULL.
fn add_up(sum: Option<i64>, more: Option<i64>) -> Result<Option<i64>> {
    let (Some(sum), Some(more)) = (sum, more) else {
        return Ok(sum.or(more));
    };
    let too_large = || Error::new("a sum does not fit in 64 bits; divide the weights");
    Ok(Some(sum.checked_add(more).ok_or_else(too_large)?))
}

pub(super) fn one_list(items: impl Array + 'static) -> ScalarValue {
    SingleRowListArrayBuilder::new(Arc::new(items)).build_list_scalar()
}

impl DistinctStacks {
    fn name(&mut self, name: &str) -> u32 {
        self.names.get(name).copied().unwrap_or_else(|| {
            self.names.insert(name.into(), self.names.len() as u32);
            self.names.len() as u32 - 1
        })
    }

    fn add(&mut self, stack: &[u32], weight: Option<i64>) -> Result<()> {
        match self.weights.get_mut(stack) {
            Some(sum) => *sum = add_up(*sum, weight)?,
            None => _ = self.weights.insert(stack.into(), weight),
        }
        Ok(())
    }

    fn note_min_percent(&mut self, values: &ArrayRef) {
        self.min_percent = self
            .min_percent
            .or_else(|| values.as_primitive::<Float64Type>().iter().flatten().next());
    }

    fn names_by_number(&self) -> StringViewArray {
        let mut names = vec![""; self.names.len()];
        for (name, &number) in &self.names {
            names[number as usize] = name;
        }
        StringViewArray::from_iter_values(names)
    }
}

/// A node: the sorted stacks that go through it.
struct Subtree<'a> {
    stacks: &'a [(&'a [u32], Option<i64>)],
    depth: usize,
    total: Option<i64>,
}

impl<'a> Subtree<'a> {
    fn new(stacks: &'a [(&'a [u32], Option<i64>)], depth: usize) -> Result<Self> {
        let total = stacks
            .iter()
            .try_fold(None, |sum, stack| add_up(sum, stack.1))?;
        Ok(Self {
            stacks,
            depth,
            total,
        })
    }

    fn name(&self) -> u32 {
        self.stacks[0].0[self.depth]
    }

    /// A stack that ends here sorts before those that go on.
    fn own_weight(&self) -> Option<i64> {
        let (first, weight) = self.stacks[0];
        if first.len() == self.depth + 1 {
            weight
        } else {
            self.total.and(Some(0))
        }
    }
}

impl Accumulator for DistinctStacks {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (stacks, weights) = (
            values[0].as_list::<i32>(),
            values[1].as_primitive::<Int64Type>(),
        );
        self.note_min_percent(&values[2]);
        // Within a batch, a name's view is quicker to look up than its text.
        let (names, mut by_view, mut stack) = (
            stacks.values().as_string_view(),
            HashMap::default(),
            Vec::new(),
        );
        for (row, (ends, weight)) in stacks.value_offsets().windows(2).zip(weights).enumerate() {
            stack.clear();
            for frame in (ends[0] as usize..ends[1] as usize).rev() {
                stack.push(match names.is_valid(frame) {
                    true => *by_view
                        .entry(names.views()[frame])
                        .or_insert_with(|| self.name(names.value(frame))),
                    false => self.name("[unknown]"),
                });
            }
            if stacks.is_valid(row) {
                self.add(&stack, weight)?;
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let (mut frames, mut lengths, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for (stack, weight) in std::mem::take(&mut self.weights) {
            frames.extend_from_slice(&stack);
            lengths.push(stack.len() as u32);
            weights.push(weight);
        }
        let [frames, lengths] = [frames, lengths].map(UInt32Array::from).map(one_list);
        Ok(vec![
            one_list(self.names_by_number()),
            frames,
            lengths,
            one_list(Int64Array::from(weights)),
            self.min_percent.into(),
        ])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.note_min_percent(&states[4]);
        for row in (0..states[0].len()).filter(|&row| states[0].is_valid(row)) {
            let [names, frames, lengths, weights] =
                [0, 1, 2, 3].map(|part| states[part].as_list::<i32>().value(row));
            let names: Vec<_> = names
                .as_string_view()
                .iter()
                .flatten()
                .map(|name| self.name(name))
                .collect();
            let mut frames = frames
                .as_primitive::<UInt32Type>()
                .values()
                .iter()
                .map(|&name| names[name as usize]);
            for (&length, weight) in lengths
                .as_primitive::<UInt32Type>()
                .values()
                .iter()
                .zip(weights.as_primitive::<Int64Type>())
            {
                self.add(
                    &frames.by_ref().take(length as usize).collect::<Vec<_>>(),
                    weight,
                )?;
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let names = self.names_by_number();
        let mut stacks: Vec<_> = self
            .weights
            .iter()
            .map(|(stack, &weight)| (&**stack, weight))
            .collect();
        stacks.sort_unstable();
        let whole = Subtree::new(&stacks, 0)?.total.filter(|&whole| whole != 0);
        let percent = |total: Option<i64>| Some(100.0 * total? as f64 / whole? as f64);
        let least = self.min_percent.filter(|&least| least > 0.0);

        let (mut depths, mut symbols) = (Vec::new(), Vec::new());
        let (mut totals, mut own) = (Int64Builder::new(), Int64Builder::new());
        let (mut waiting, mut below) = (Vec::new(), (&stacks[..], 0));
        loop {
            let ((stacks, depth), siblings) = (below, waiting.len());
            for stacks in stacks
                .chunk_by(|a, b| a.0.get(depth) == b.0.get(depth))
                .filter(|stacks| stacks[0].0.len() > depth)
            {
                let branch = Subtree::new(stacks, depth)?;
                if least.is_none() || percent(branch.total) >= least {
                    waiting.push(branch);
                }
            }
            // The heaviest goes on top.
            waiting[siblings..].sort_unstable_by_key(|branch| {
                (branch.total, Reverse(names.value(branch.name() as usize)))
            });
            let Some(branch) = waiting.pop() else { break };
            depths.push(branch.depth as i64);
            symbols.push(branch.name());
            totals.append_option(branch.total);
            own.append_option(branch.own_weight());
            below = (branch.stacks, branch.depth + 1);
        }
        let totals = totals.finish();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(1..=depths.len() as i64)),
            Arc::new(Int64Array::from(depths)),
            take(&names, &UInt32Array::from(symbols), None)?,
            Arc::new(totals.clone()),
            Arc::new(own.finish()),
            Arc::new(totals.iter().map(percent).collect::<Float64Array>()),
        ];
        Ok(one_list(StructArray::try_new(
            node_fields(),
            columns,
            None,
        )?))
    }

    /// The stacks are left out of the memory limit. They must all meet in the end, so spilling them would only fail later.
    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
