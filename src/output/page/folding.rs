//! Fitting stacks into a number of bytes.
//!
//! The heaviest nodes of the tree stay. A stack that goes on beyond them loses its middle, and keeps its last function. So
//! the nodes that stay have their true weights, and so has each function by itself.

use foldhash::HashMap;
use serde::Serialize;

use crate::output::{cells::escape, samples::Sample, stacks::Tree};

/// Stands for the frames that were left out.
const GAP: &str = "[…]";
const MAX_NAME_CHARACTERS: usize = 400;
/// About what a number takes as text, with its comma.
const NUMBER_BYTES: usize = 5;

/// A tree as the page gets it. Node 0 is the root, and every node comes after its parent.
#[derive(Default, Serialize)]
pub struct Nodes {
    names: Vec<String>,
    name: Vec<u32>,
    parent: Vec<u32>,
    #[serde(skip)]
    name_ids: HashMap<Option<u32>, u32>,
    #[serde(skip)]
    children: HashMap<(u32, u32), u32>,
}

impl Nodes {
    pub fn new() -> Self {
        Self {
            names: vec!["all".into()],
            name: vec![0],
            parent: vec![0],
            ..Self::default()
        }
    }

    /// `None` names a gap.
    fn child(&mut self, tree: &Tree, parent: u32, name: Option<u32>) -> u32 {
        let name = *self.name_ids.entry(name).or_insert_with(|| {
            let text = escape(name.map_or(GAP, |name| &tree.names[name as usize]));
            self.names
                .push(match text.char_indices().nth(MAX_NAME_CHARACTERS) {
                    Some((end, _)) => format!("{}…", &text[..end]),
                    None => text.into(),
                });
            self.names.len() as u32 - 1
        });
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.name.push(name);
            self.parent.push(parent);
            self.name.len() as u32 - 1
        })
    }
}

/// What is left of a stack: the last node that stays, whether frames are missing after it, and its last function.
type Rest = (u32, bool, Option<u32>);

/// Samples with their stacks folded.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cells {
    /// Each is a time, a lane, and then for each stack its node and its weights.
    runs: Vec<Vec<i64>>,
    /// The share of the weight whose stacks have a gap.
    folded_share: f64,
}

pub struct Folder<'a> {
    tree: &'a Tree,
    /// The weight of each node with all that it calls, and of each name by itself. The same, sorted, of those that have any.
    totals: [Vec<f64>; 2],
    ranked: [Vec<f64>; 2],
    pub nodes: Nodes,
}

impl<'a> Folder<'a> {
    pub fn new(tree: &'a Tree, samples: &[Sample]) -> Self {
        let (mut by_node, mut by_name) = (vec![0.0; tree.nodes.len()], vec![0.0; tree.names.len()]);
        for sample in samples {
            // Even a stack without weight stays while there is room.
            let weight = sample.weights[0].max(sample.weights[1]).max(1) as f64;
            by_node[sample.leaf as usize] += weight;
            by_name[tree.nodes[sample.leaf as usize].name] += weight;
        }
        for (index, node) in tree.nodes.iter().enumerate().skip(1).rev() {
            by_node[node.parent] += by_node[index];
        }
        let ranked = [&by_node, &by_name].map(|totals| {
            let mut ranked = Vec::from_iter(totals.iter().copied().filter(|&total| total > 0.0));
            ranked.sort_unstable_by(|a, b| b.total_cmp(a));
            ranked
        });
        Self {
            tree,
            totals: [by_node, by_name],
            ranked,
            nodes: Nodes::new(),
        }
    }

    /// With so many nodes staying: what is left of the stacks, and for each sample the index of its own.
    fn rests(&self, samples: &[Sample], count: usize) -> (Vec<Rest>, Vec<u32>) {
        let [least_node, least_name] = [(0, count), (1, 8 * count)]
            .map(|(kind, rank)| self.ranked[kind].get(rank).copied().unwrap_or(0.0));
        let mut anchors = vec![0; self.tree.nodes.len()];
        for (index, node) in self.tree.nodes.iter().enumerate().skip(1) {
            anchors[index] = if self.totals[0][index] > least_node {
                index as u32
            } else {
                anchors[node.parent]
            };
        }
        let (mut rests, mut indexes) = (Vec::new(), HashMap::default());
        let index = |sample: &Sample| {
            let (anchor, leaf) = (
                anchors[sample.leaf as usize],
                &self.tree.nodes[sample.leaf as usize],
            );
            let name = (self.totals[1][leaf.name] > least_name).then_some(leaf.name as u32);
            let rest = match anchor == sample.leaf {
                true => (anchor, false, None),
                false => (
                    anchor,
                    leaf.parent != anchor as usize || name.is_none(),
                    name,
                ),
            };
            *indexes.entry(rest).or_insert_with(|| {
                rests.push(rest);
                rests.len() as u32 - 1
            })
        };
        let indexes = samples.iter().map(index).collect();
        (rests, indexes)
    }

    /// About how many bytes they would take.
    fn cost(&self, samples: &[Sample], (rests, indexes): &(Vec<Rest>, Vec<u32>)) -> usize {
        let (mut last_run, mut cells) = (vec![None; rests.len()], 0);
        for (sample, &index) in samples.iter().zip(indexes) {
            let run = Some((sample.time, sample.thread));
            cells += usize::from(std::mem::replace(&mut last_run[index as usize], run) != run);
        }
        let (mut is_kept, mut is_named) = (
            vec![false; self.tree.nodes.len()],
            vec![false; self.tree.names.len()],
        );
        let mut nodes = 0;
        for &(anchor, has_gap, name) in rests {
            name.into_iter()
                .for_each(|name| is_named[name as usize] = true);
            nodes += usize::from(has_gap) + usize::from(name.is_some());
            let mut node = anchor as usize;
            while node != 0 && !std::mem::replace(&mut is_kept[node], true) {
                is_named[self.tree.nodes[node].name] = true;
                (node, nodes) = (self.tree.nodes[node].parent, nodes + 1);
            }
        }
        let names = self
            .tree
            .names
            .iter()
            .zip(is_named)
            .filter(|(_, is_named)| *is_named);
        let names: usize = names
            .map(|(name, _)| name.len().min(MAX_NAME_CHARACTERS) + 3)
            .sum();
        let numbers_of_cell = 2 + usize::from(self.tree.is_comparison);
        NUMBER_BYTES * (numbers_of_cell * cells + 2 * nodes) + names
    }

    /// `samples` are in the order of their times and lanes, which `thread` holds.
    pub fn fold(&mut self, samples: &[Sample], bytes: usize) -> Cells {
        let mut count = self.ranked[0].len().min(bytes / (2 * NUMBER_BYTES));
        let (rests, indexes) = loop {
            let trial = self.rests(samples, count);
            let cost = self.cost(samples, &trial);
            if cost <= bytes || count == 0 {
                break trial;
            }
            // The cost falls more slowly than the number of nodes.
            count = (count as f64 * (bytes as f64 / cost as f64).powi(2).clamp(0.1, 0.6)) as usize;
        };
        let mut copies = HashMap::from_iter([(0, 0)]);
        let nodes = Vec::from_iter(rests.iter().map(|rest| self.add(*rest, &mut copies)));
        let sides = 1 + usize::from(self.tree.is_comparison);
        let (mut indexes, mut runs, mut folded, mut whole) =
            (indexes.into_iter(), Vec::new(), 0.0, 0.0);
        for samples in samples.chunk_by(|a, b| (a.time, a.thread) == (b.time, b.thread)) {
            let (mut run, mut places) = (
                vec![samples[0].time, samples[0].thread.into()],
                HashMap::default(),
            );
            for (sample, index) in samples.iter().zip(&mut indexes) {
                let place = *places.entry(index).or_insert_with(|| {
                    run.extend(
                        [nodes[index as usize].into(), 0, 0]
                            .into_iter()
                            .take(1 + sides),
                    );
                    run.len() - sides
                });
                (0..sides).for_each(|side| {
                    run[place + side] = run[place + side].saturating_add(sample.weights[side])
                });
                whole += sample.weights[0] as f64;
                folded += if rests[index as usize].1 {
                    sample.weights[0] as f64
                } else {
                    0.0
                };
            }
            runs.push(run);
        }
        Cells {
            runs,
            folded_share: folded / f64::max(whole, 1.0),
        }
    }

    /// The node of the page's tree at which the stack ends. `copies` has those that stand for nodes of ours.
    fn add(&mut self, (anchor, has_gap, name): Rest, copies: &mut HashMap<usize, u32>) -> u32 {
        let (tree, nodes) = (self.tree, &mut self.nodes);
        let path =
            std::iter::successors(Some(anchor as usize), |&node| Some(tree.nodes[node].parent));
        for node in Vec::from_iter(path.take_while(|node| !copies.contains_key(node)))
            .into_iter()
            .rev()
        {
            let copy = nodes.child(
                tree,
                copies[&tree.nodes[node].parent],
                Some(tree.nodes[node].name as u32),
            );
            copies.insert(node, copy);
        }
        let further = has_gap.then_some(None).into_iter().chain(name.map(Some));
        further.fold(copies[&(anchor as usize)], |node, name| {
            nodes.child(tree, node, name)
        })
    }
}
