//! A result with a stack and a weight, gathered into a tree for flame graphs and profiles.

use std::{io::Write, rc::Rc};

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch},
    compute::cast,
    datatypes::{DataType, Float64Type, Int64Type, Schema},
};
use foldhash::HashMap;
use perf_recording::symbols::names::folded::FRAME_SEMICOLON;

use super::{Sink, Writer, cells::escape};
use crate::{
    error::{Result, fail},
    units,
};

/// The values of a column `state` that become outermost frames, and the hues that their flames start at.
pub const STATES: [(&str, u32); 3] = [("running", 8), ("runnable", 95), ("blocked", 190)];

#[derive(Default)]
pub struct Node {
    pub name: usize,
    pub parent: usize,
    /// The weight of the stacks that end here, and for a comparison their weight before.
    pub own: [i64; 2],
}

/// Node 0 is the root, and every node comes after its parent.
#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    pub names: Vec<Rc<str>>,
    pub weight_name: String,
    pub is_duration: bool,
    pub is_comparison: bool,
    /// Whether the outermost frames are the states of threads.
    pub has_states: bool,
    name_ids: HashMap<Rc<str>, usize>,
    children: HashMap<(usize, usize), usize>,
}

impl Tree {
    fn child(&mut self, parent: usize, name: &str) -> usize {
        let name = self.name_ids.get(name).copied().unwrap_or_else(|| {
            self.names.push(name.into());
            self.name_ids.insert(name.into(), self.names.len() - 1);
            self.names.len() - 1
        });
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Node {
                name,
                parent,
                own: [0; 2],
            });
            self.nodes.len() - 1
        })
    }

    /// Each node at which stacks end, with the names from it up to the root.
    pub fn stacks(&self) -> impl Iterator<Item = (&Node, Vec<usize>)> {
        let path = |node: usize| {
            std::iter::successors(Some(node), |&node| Some(self.nodes[node].parent))
                .take_while(|&node| node != 0)
        };
        let ends = self
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.own != [0, 0]);
        ends.map(move |(index, node)| {
            (
                node,
                path(index).map(|node| self.nodes[node].name).collect(),
            )
        })
    }
}

type Render = fn(&Tree, &mut dyn Write) -> Result<()>;

pub struct StackWriter<'a> {
    tree: Tree,
    stack: usize,
    /// Without a column, each row weighs 1.
    weights: [Option<usize>; 2],
    state: Option<usize>,
    event: Option<(usize, Option<ArrayRef>)>,
    render: Render,
    out: Sink<'a>,
}

impl<'a> StackWriter<'a> {
    pub fn new(schema: &Schema, render: Render, out: Sink<'a>) -> Result<Self> {
        let named = |name| schema.index_of(name).ok();
        let first = |fits: &dyn Fn(&str, &DataType) -> bool| {
            schema
                .fields()
                .iter()
                .position(|field| fits(field.name(), field.data_type()))
        };
        let stack = named("stack").or_else(|| {
            first(&|name, kind| name.contains("stack") && (kind.is_string() || kind.is_nested()))
        });
        let stack = stack
            .or_else(|| first(&|_, kind| kind.is_nested()))
            .or_else(|| first(&|_, kind| kind.is_string()).filter(|_| schema.fields().len() == 2));
        let Some(stack) = stack else {
            fail!(
                "this format needs a stack and a weight; use -q folded, or select stack, sum(period) from samples group by 1"
            );
        };
        let is_label = |name: &str| {
            ["pid", "tid", "cpu", "time", "elapsed", "depth"].contains(&name)
                || name.ends_with("_id")
        };
        let weights = match (named("after_period"), named("before_period")) {
            (after @ Some(_), before @ Some(_)) => [after, before],
            _ => [
                named("period").or_else(|| {
                    first(&|name, kind| {
                        kind.is_numeric() && *kind != DataType::UInt64 && !is_label(name)
                    })
                }),
                None,
            ],
        };
        let weight_name = weights[0].map_or("samples".into(), |column| {
            schema.field(column).name().clone()
        });
        let is_duration = weights[0].is_some_and(|column| units::is_duration(schema.field(column)));
        let tree = Tree {
            nodes: vec![Node::default()],
            weight_name,
            is_duration,
            is_comparison: weights[1].is_some(),
            ..Tree::default()
        };
        Ok(Self {
            tree,
            stack,
            weights,
            state: named("state").filter(|&column| schema.field(column).data_type().is_string()),
            event: named("event").map(|column| (column, None)),
            render,
            out,
        })
    }

    fn check_one_event(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some((column, first)) = &mut self.event else {
            return Ok(());
        };
        let events = cast(batch.column(*column), &DataType::Utf8View)?;
        let first = first
            .get_or_insert_with(|| events.slice(0, 1))
            .as_string_view()
            .iter()
            .next()
            .flatten();
        if events.as_string_view().iter().any(|event| event != first) {
            fail!(
                "the result has several events, whose periods cannot be added up; choose one with WHERE event = '…'"
            );
        }
        Ok(())
    }
}

fn whole_numbers(array: &ArrayRef) -> Result<Vec<i64>> {
    let rounded: Option<Float64Array> = array
        .as_primitive_opt::<Float64Type>()
        .map(|floats| floats.unary(f64::round));
    let numbers = cast(
        rounded
            .as_ref()
            .map_or(array as &dyn Array, |floats| floats),
        &DataType::Int64,
    )?;
    let numbers: Vec<i64> = numbers
        .as_primitive::<Int64Type>()
        .iter()
        .map(Option::unwrap_or_default)
        .collect();
    if numbers.iter().any(|&number| number < 0) {
        fail!("a stack has a negative weight; to compare two runs, use -q diff_folded");
    }
    Ok(numbers)
}

impl Writer for StackWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        self.check_one_event(batch)?;
        let [weights, before] = self.weights.map(|column| {
            column
                .map(|column| whole_numbers(batch.column(column)))
                .transpose()
        });
        let (weights, before, stacks) = (weights?, before?, batch.column(self.stack));
        let stacks = cast(
            stacks,
            &if stacks.data_type().is_nested() {
                DataType::new_list(DataType::Utf8View, true)
            } else {
                DataType::Utf8View
            },
        )?;
        let states = self
            .state
            .map(|column| cast(batch.column(column), &DataType::Utf8View))
            .transpose()?;
        for row in 0..batch.num_rows() {
            let tree = &mut self.tree;
            let states = states.as_ref().filter(|states| states.is_valid(row));
            let state = states.map(|states| states.as_string_view().value(row));
            let root = match state.filter(|state| STATES.iter().any(|(name, _)| name == state)) {
                Some(state) => {
                    tree.has_states = true;
                    tree.child(0, state)
                }
                None => 0,
            };
            let leaf = match (stacks.as_list_opt::<i32>(), stacks.as_string_view_opt()) {
                _ if stacks.is_null(row) => root,
                (Some(lists), _) => lists
                    .value(row)
                    .as_string_view()
                    .iter()
                    .rfold(root, |node, name| {
                        tree.child(node, name.unwrap_or("[unknown]"))
                    }),
                (_, Some(folded)) => folded.value(row).split(';').fold(root, |node, name| {
                    tree.child(node, &name.replace(FRAME_SEMICOLON, ";"))
                }),
                _ => root,
            };
            let leaf = if leaf == root {
                tree.child(root, "[no stack]")
            } else {
                leaf
            };
            let added = [
                weights.as_ref().map_or(1, |weights| weights[row]),
                before.as_ref().map_or(0, |weights| weights[row]),
            ];
            tree.nodes[leaf]
                .own
                .iter_mut()
                .zip(added)
                .for_each(|(own, added)| *own = own.saturating_add(added));
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        (self.render)(&self.tree, self.out)
    }
}

/// A line for each stack: its frames, root first, and its weight. A comparison has the weight before, then after.
pub fn render_folded(tree: &Tree, out: &mut dyn Write) -> Result<()> {
    let names: Vec<String> = tree
        .names
        .iter()
        .map(|name| escape(name).replace(';', FRAME_SEMICOLON))
        .collect();
    let mut lines: Vec<_> = tree
        .stacks()
        .map(|(node, path)| {
            (
                path.iter()
                    .rev()
                    .map(|&name| &*names[name])
                    .collect::<Vec<_>>()
                    .join(";"),
                node.own,
            )
        })
        .collect();
    lines.sort_unstable();
    for (mut stack, [weight, before]) in lines {
        // flamegraph.pl would take the number that ends `Worker 2` for a count.
        if let Some((name, last)) = stack.trim_end().rsplit_once(char::is_whitespace)
            && last.starts_with(|first: char| first.is_ascii_digit())
            && last
                .chars()
                .all(|character| character.is_ascii_digit() || character == '.')
        {
            stack = format!("{name}_{last}");
        }
        if tree.is_comparison {
            writeln!(out, "{stack} {before} {weight}")?
        } else {
            writeln!(out, "{stack} {weight}")?
        }
    }
    Ok(())
}
