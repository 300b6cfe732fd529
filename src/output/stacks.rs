//! A result with a stack and a weight, gathered into a tree for flame graphs and profiles.

use std::{collections::BTreeSet, io::Write, rc::Rc};

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch},
    compute::cast,
    datatypes::{DataType, Float64Type, Int64Type, Schema},
};
use foldhash::{HashMap, HashSet};
use perf_recording::symbols::names::folded::FRAME_SEMICOLON;

use super::{Sink, Writer, cells::escape};
use crate::{
    error::{Error, ErrorKind, Result, fail},
    subject::Subject,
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
    /// Whether any row has had a stack.
    pub has_stacks: bool,
    pub subject: Subject,
    name_ids: HashMap<Rc<str>, usize>,
    children: HashMap<(u32, u32), u32>,
}

impl Tree {
    fn intern(&mut self, name: &str) -> usize {
        self.name_ids.get(name).copied().unwrap_or_else(|| {
            self.names.push(name.into());
            self.name_ids.insert(name.into(), self.names.len() - 1);
            self.names.len() - 1
        })
    }

    fn child(&mut self, parent: usize, name: &str) -> usize {
        let name = self.intern(name);
        self.child_named(parent, name)
    }

    fn child_named(&mut self, parent: usize, name: usize) -> usize {
        *self
            .children
            .entry((parent as u32, name as u32))
            .or_insert_with(|| {
                self.nodes.push(Node {
                    name,
                    parent,
                    own: [0; 2],
                });
                self.nodes.len() as u32 - 1
            }) as usize
    }

    pub fn require_stacks(&self) -> Result<()> {
        if !self.has_stacks && !self.has_states {
            let advice = "the result has no stacks to draw; check its filters, and select the column stack of a recording made with perf record -g";
            return Err(Error::of_kind(ErrorKind::Recording, advice));
        }
        Ok(())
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

/// Reads the rows of a result as the nodes of a tree.
pub struct StackReader {
    pub tree: Tree,
    stack: usize,
    /// Whether the column was taken for want of a better one. Its texts are then stacks only if one has a `;`.
    is_guessed: bool,
    /// Without a column, each row weighs 1.
    weights: [Option<usize>; 2],
    state: Option<usize>,
}

impl StackReader {
    pub fn new(schema: &Schema) -> Result<Self> {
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
        let stack = stack.or_else(|| first(&|_, kind| kind.is_nested()));
        let is_guessed = stack.is_none();
        let stack = stack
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
            subject: Subject::of(schema),
            ..Tree::default()
        };
        Ok(Self {
            tree,
            stack,
            weights,
            state: named("state").filter(|&column| schema.field(column).data_type().is_string()),
            is_guessed,
        })
    }

    /// The place of the column that has the stacks.
    pub fn column(&self) -> usize {
        self.stack
    }

    /// Whether it reads that column.
    pub fn reads(&self, column: usize) -> bool {
        [
            Some(self.stack),
            self.weights[0],
            self.weights[1],
            self.state,
        ]
        .contains(&Some(column))
    }

    /// For each row, the node at which its stack ends, and its weights.
    pub fn read(&mut self, batch: &RecordBatch) -> Result<Vec<(usize, [i64; 2])>> {
        let [weights, before] = self.weights.map(|column| {
            column
                .map(|column| whole_numbers(batch.column(column)))
                .transpose()
        });
        let (weights, before, stacks) = (weights?, before?, batch.column(self.stack));
        let texts = match stacks.data_type().is_nested() {
            true => DataType::new_list(DataType::Utf8View, true),
            false => DataType::Utf8View,
        };
        let stacks = cast(stacks, &texts)?;
        let states = self
            .state
            .map(|column| cast(batch.column(column), &DataType::Utf8View))
            .transpose()?;
        let (tree, lists) = (&mut self.tree, stacks.as_list_opt::<i32>());
        // Equal views have equal texts, and are faster to compare.
        let mut names = HashMap::default();
        let mut leaf_of = |row: usize| {
            let states = states.as_ref().filter(|states| states.is_valid(row));
            let state = states.map(|states| states.as_string_view().value(row));
            let state = state.filter(|state| STATES.iter().any(|(name, _)| name == state));
            let root = state.map_or(0, |state| tree.child(0, state));
            tree.has_states |= state.is_some();
            let leaf = match lists {
                _ if stacks.is_null(row) => root,
                Some(lists) => {
                    let (frames, ends) = (lists.values().as_string_view(), lists.value_offsets());
                    (ends[row] as usize..ends[row + 1] as usize).rfold(root, |node, frame| {
                        let name = match frames.is_valid(frame) {
                            true => *names
                                .entry(frames.views()[frame])
                                .or_insert_with(|| tree.intern(frames.value(frame))),
                            false => tree.intern("[unknown]"),
                        };
                        tree.child_named(node, name)
                    })
                }
                None => stacks
                    .as_string_view()
                    .value(row)
                    .split(';')
                    .fold(root, |node, name| {
                        tree.child(node, &name.replace(FRAME_SEMICOLON, ";"))
                    }),
            };
            if leaf == root {
                return tree.child(root, "[no stack]");
            }
            tree.has_stacks |= !self.is_guessed || tree.nodes[leaf].parent != root;
            leaf
        };
        let weight = |weights: &Option<Vec<i64>>, row: usize| Some(weights.as_ref()?[row]);
        let weighed = |row| {
            (
                leaf_of(row),
                [
                    weight(&weights, row).unwrap_or(1),
                    weight(&before, row).unwrap_or(0),
                ],
            )
        };
        Ok((0..batch.num_rows()).map(weighed).collect())
    }
}

type Render = fn(&Tree, &mut dyn Write) -> Result<()>;

pub struct StackWriter<'a> {
    reader: StackReader,
    /// The values of the columns `event` and `recording`.
    seen: [BTreeSet<Option<String>>; 2],
    render: Render,
    out: Sink<'a>,
}

impl<'a> StackWriter<'a> {
    pub fn new(schema: &Schema, render: Render, out: Sink<'a>) -> Result<Self> {
        Ok(Self {
            reader: StackReader::new(schema)?,
            seen: Default::default(),
            render,
            out,
        })
    }
}

pub const SEVERAL_EVENTS: &str = "the result has several events, whose periods cannot be added up; choose one with WHERE event = '…'";

fn whole_numbers(array: &ArrayRef) -> Result<Vec<i64>> {
    let rounded: Option<Float64Array> = array
        .as_primitive_opt::<Float64Type>()
        .map(|floats| floats.unary(f64::round));
    if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
        let sum = |part: fn(f64) -> f64| floats.iter().flatten().map(part).sum::<f64>();
        if sum(|weight| (weight - weight.round()).abs()) > 0.001 * sum(f64::abs) {
            fail!(
                "the weights of stacks are whole numbers, and rounding would distort these; multiply them, or leave out a division"
            );
        }
    }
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
        for (name, seen) in ["event", "recording"].into_iter().zip(&mut self.seen) {
            if let Some(column) = batch.column_by_name(name) {
                let texts = cast(column, &DataType::Utf8View)?;
                let distinct = HashSet::from_iter(texts.as_string_view());
                seen.extend(distinct.into_iter().map(|text| text.map(String::from)));
            }
        }
        if self.seen[0].len() > 1 {
            fail!("{SEVERAL_EVENTS}");
        }
        for (leaf, added) in self.reader.read(batch)? {
            let own = &mut self.reader.tree.nodes[leaf].own;
            *own = [0, 1].map(|side| own[side].saturating_add(added[side]));
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let (mut tree, [events, recordings]) = (
            self.reader.tree,
            self.seen
                .map(|seen| Vec::from_iter(seen.into_iter().flatten())),
        );
        let named = Subject::new(&events, &recordings);
        tree.subject = Subject {
            event: named.event.or(tree.subject.event),
            recording: named.recording.or(tree.subject.recording),
        };
        (self.render)(&tree, self.out)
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
