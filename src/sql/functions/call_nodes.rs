//! The aggregate that merges stacks into a tree of calls.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, Float64Array, Int64Array, ListArray, StringViewArray,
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
        Arc::new(|_| Ok(Box::new(CallTree::new()))),
        Arc::new(vec![
            list(Utf8View),
            list(UInt32),
            list(UInt32),
            list(Int64),
            Float64,
        ]),
    )
}

/// Node 0 is above the roots, and a parent comes before its children.
#[derive(Debug, Default)]
struct CallTree {
    names: HashMap<Box<str>, u32>,
    name_bytes: usize,
    /// By its parent and its name, each node.
    children: HashMap<(u32, u32), u32>,
    /// By node, the weight of the stacks that end there.
    own: Vec<i64>,
    has_weights: bool,
    min_percent: Option<f64>,
}

fn add_up(sum: &mut i64, more: i64) -> Result<()> {
    *sum = sum
        .checked_add(more)
        .ok_or_else(|| Error::new("a sum does not fit in 64 bits; divide the weights"))?;
    Ok(())
}

fn one_list(items: impl Array + 'static) -> ScalarValue {
    SingleRowListArrayBuilder::new(Arc::new(items)).build_list_scalar()
}

impl CallTree {
    fn new() -> Self {
        Self {
            own: vec![0],
            ..Self::default()
        }
    }

    fn name(&mut self, name: &str) -> u32 {
        self.names.get(name).copied().unwrap_or_else(|| {
            self.name_bytes += name.len();
            self.names.insert(name.into(), self.names.len() as u32);
            self.names.len() as u32 - 1
        })
    }

    fn child(&mut self, parent: u32, name: u32) -> u32 {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.own.push(0);
            self.own.len() as u32 - 1
        })
    }

    /// The names by their numbers, and by node its parent and its name.
    fn take_apart(&self) -> (StringViewArray, Vec<(u32, u32)>) {
        let (mut names, mut links) = (vec![""; self.names.len()], vec![(0, 0); self.own.len()]);
        self.names
            .iter()
            .for_each(|(name, &number)| names[number as usize] = name);
        self.children
            .iter()
            .for_each(|(&link, &node)| links[node as usize] = link);
        (StringViewArray::from_iter_values(names), links)
    }
}

impl Accumulator for CallTree {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (stacks, weights) = (
            values[0].as_list::<i32>(),
            values[1].as_primitive::<Int64Type>(),
        );
        self.min_percent = self.min_percent.or_else(|| {
            values[2]
                .as_primitive::<Float64Type>()
                .iter()
                .flatten()
                .next()
        });
        // Within a batch, a name's view is quicker to look up than its text.
        let (names, mut by_view) = (stacks.values().as_string_view(), HashMap::default());
        for (row, ends) in stacks
            .value_offsets()
            .windows(2)
            .enumerate()
            .filter(|(row, _)| stacks.is_valid(*row))
        {
            let mut node = 0;
            for frame in (ends[0] as usize..ends[1] as usize).rev() {
                let name = match names.is_valid(frame) {
                    true => *by_view
                        .entry(names.views()[frame])
                        .or_insert_with(|| self.name(names.value(frame))),
                    false => self.name("[unknown]"),
                };
                node = self.child(node, name);
            }
            if weights.is_valid(row) {
                self.has_weights = true;
                add_up(&mut self.own[node as usize], weights.value(row))?;
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let (names, links) = self.take_apart();
        let (parents, numbers): (Vec<_>, Vec<_>) = links.into_iter().unzip();
        let own = if self.has_weights {
            self.own.clone()
        } else {
            Vec::new()
        };
        let [parents, numbers] = [parents, numbers].map(UInt32Array::from).map(one_list);
        Ok(vec![
            one_list(names),
            parents,
            numbers,
            one_list(Int64Array::from(own)),
            self.min_percent.into(),
        ])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.min_percent = self.min_percent.or_else(|| {
            states[4]
                .as_primitive::<Float64Type>()
                .iter()
                .flatten()
                .next()
        });
        for row in (0..states[0].len()).filter(|&row| states[0].is_valid(row)) {
            let [names, parents, numbers, own] =
                [0, 1, 2, 3].map(|part| ListArray::value(states[part].as_list(), row));
            let names: Vec<_> = names
                .as_string_view()
                .iter()
                .flatten()
                .map(|name| self.name(name))
                .collect();
            let links = parents
                .as_primitive::<UInt32Type>()
                .values()
                .iter()
                .zip(numbers.as_primitive::<UInt32Type>().values());
            let mut nodes = vec![0];
            for (&parent, &name) in links.skip(1) {
                nodes.push(self.child(nodes[parent as usize], names[name as usize]));
            }
            self.has_weights |= !own.is_empty();
            for (node, &weight) in nodes
                .into_iter()
                .zip(own.as_primitive::<Int64Type>().values())
            {
                add_up(&mut self.own[node as usize], weight)?;
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let ((names, links), mut totals) = (self.take_apart(), self.own.clone());
        for (node, &(parent, _)) in links.iter().enumerate().skip(1).rev() {
            let total = totals[node];
            add_up(&mut totals[parent as usize], total)?;
        }
        let percent =
            |node: usize| (totals[0] != 0).then(|| 100.0 * totals[node] as f64 / totals[0] as f64);
        let least = self.min_percent.filter(|&least| least > 0.0);
        let mut kept: Vec<usize> = (1..links.len())
            .filter(|&node| least.is_none() || percent(node) >= least)
            .collect();
        kept.sort_unstable_by_key(|&node| {
            (
                links[node].0,
                std::cmp::Reverse(totals[node]),
                names.value(links[node].1 as usize),
            )
        });

        let (mut shown, mut waiting) = (Vec::with_capacity(kept.len() + 1), vec![(0, -1)]);
        while let Some((node, depth)) = waiting.pop() {
            shown.push((node, depth));
            let first = kept.partition_point(|&other| (links[other].0 as usize) < node);
            let count = kept[first..]
                .iter()
                .take_while(|&&other| links[other].0 as usize == node)
                .count();
            waiting.extend(
                kept[first..first + count]
                    .iter()
                    .rev()
                    .map(|&child| (child, depth + 1)),
            );
        }
        let nodes = || shown[1..].iter().map(|&(node, _)| node);
        let weights = |of: &[i64]| {
            Arc::new(
                nodes()
                    .map(|node| self.has_weights.then_some(of[node]))
                    .collect::<Int64Array>(),
            )
        };
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(1..shown.len() as i64)),
            Arc::new(Int64Array::from_iter_values(
                shown[1..].iter().map(|&(_, depth)| depth),
            )),
            take(
                &names,
                &UInt32Array::from_iter_values(nodes().map(|node| links[node].1)),
                None,
            )?,
            weights(&totals),
            weights(&self.own),
            Arc::new(nodes().map(percent).collect::<Float64Array>()),
        ];
        Ok(one_list(StructArray::try_new(
            node_fields(),
            columns,
            None,
        )?))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self.names.capacity() * 25
            + self.name_bytes
            + self.children.capacity() * 13
            + self.own.capacity() * 8
    }
}
