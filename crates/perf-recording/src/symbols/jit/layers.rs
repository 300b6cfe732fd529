//! Address ranges painted over one another, with every earlier state still readable.
//!
//! This is a persistent segment tree. Painting copies one path of nodes, so a forked process shares
//! its parent's maps, and a million mappings cost a million short paths.

use std::ops::Range;

/// One state of the layers. The default is empty.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Version(pub u32);

#[derive(Clone, Copy, Default)]
struct LayerNode {
    children: [u32; 2],
    /// One more than the latest layer that covers the node's whole range.
    layer: u32,
}

pub struct Layers {
    edges: Vec<u64>,
    nodes: Vec<LayerNode>,
}

impl Default for Layers {
    fn default() -> Self {
        Self::new([])
    }
}

impl Layers {
    /// Room for `ranges`, which must include every range that will be painted.
    pub fn new(ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut edges: Vec<u64> = ranges
            .into_iter()
            .flat_map(|range| [range.start, range.end])
            .collect();
        edges.sort_unstable();
        edges.dedup();
        Self {
            edges,
            nodes: vec![LayerNode::default()],
        }
    }

    /// `below` with `layer` on top of `range`. Layer numbers must rise from one call to the next.
    pub fn paint(&mut self, below: Version, range: &Range<u64>, layer: u32) -> Version {
        let slot = |address| self.edges.partition_point(|&edge| edge < address);
        let slots = slot(range.start)..slot(range.end);
        if slots.is_empty() {
            return below;
        }
        Version(self.paint_node(below.0, 0..self.edges.len(), &slots, layer))
    }

    fn paint_node(
        &mut self,
        index: u32,
        span: Range<usize>,
        slots: &Range<usize>,
        layer: u32,
    ) -> u32 {
        if slots.end <= span.start || span.end <= slots.start {
            return index;
        }
        let mut node = self.nodes[index as usize];
        if slots.start <= span.start && span.end <= slots.end {
            node = LayerNode {
                children: [0, 0],
                layer: layer + 1,
            };
        } else {
            let middle = span.start.midpoint(span.end);
            node.children[0] = self.paint_node(node.children[0], span.start..middle, slots, layer);
            node.children[1] = self.paint_node(node.children[1], middle..span.end, slots, layer);
        }
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    /// Each range that shows, by address, with its layer.
    pub fn visible(&self, version: Version) -> Vec<(Range<u64>, u32)> {
        let (mut parts, mut waiting) = (
            Vec::<(Range<u64>, u32)>::new(),
            vec![(version.0, 0..self.edges.len(), 0)],
        );
        while let Some((index, span, above)) = waiting.pop() {
            let (node, middle) = (self.nodes[index as usize], span.start.midpoint(span.end));
            let top = node.layer.max(above);
            if node.children != [0, 0] {
                waiting.extend([
                    (node.children[1], middle..span.end, top),
                    (node.children[0], span.start..middle, top),
                ]);
            } else if let Some(layer) = top.checked_sub(1) {
                let range = self.edges[span.start]..self.edges[span.end];
                match parts.last_mut() {
                    Some((last, last_layer)) if *last_layer == layer && last.end == range.start => {
                        last.end = range.end
                    }
                    _ => parts.push((range, layer)),
                }
            }
        }
        parts
    }

    /// The addresses around `address` that have the same top layer as it in every version.
    pub fn cell(&self, address: u64) -> Range<u64> {
        let next = self.edges.partition_point(|&edge| edge <= address);
        let start = self.edges[..next].last().copied().unwrap_or(0);
        start..self.edges.get(next).copied().unwrap_or(u64::MAX)
    }

    /// The topmost layer at the highest address below this one that has any.
    pub fn top_before(&self, version: Version, address: u64) -> Option<u32> {
        let slots = self.edges.partition_point(|&edge| edge < address);
        let mut waiting = vec![(version.0, 0..self.edges.len(), 0)];
        while let Some((index, span, above)) = waiting.pop() {
            let (node, middle) = (self.nodes[index as usize], span.start.midpoint(span.end));
            let top = node.layer.max(above);
            match node.children {
                _ if span.start >= slots => {}
                [0, 0] if top > 0 => return Some(top - 1),
                [0, 0] => {}
                [low, high] => waiting.extend([
                    (low, span.start..middle, top),
                    (high, middle..span.end, top),
                ]),
            }
        }
        None
    }

    /// The topmost layer at `address`.
    pub fn top(&self, version: Version, address: u64) -> Option<u32> {
        let slot = self
            .edges
            .partition_point(|&edge| edge <= address)
            .checked_sub(1)?;
        let (mut index, mut span, mut top) = (version.0, 0..self.edges.len(), 0);
        while index != 0 {
            let (node, middle) = (self.nodes[index as usize], span.start.midpoint(span.end));
            top = top.max(node.layer);
            index = node.children[usize::from(slot >= middle)];
            span = if slot >= middle {
                middle..span.end
            } else {
                span.start..middle
            };
        }
        top.checked_sub(1)
    }
}
