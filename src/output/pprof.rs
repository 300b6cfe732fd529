//! Profiles in pprof's format: the fields of its `profile.proto` that stacks of names need.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use prost::Message;

use super::stacks::Tree;
use crate::error::Result;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<PprofSample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<PprofLocation>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<PprofFunction>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct PprofSample {
    /// Leaf first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct PprofLocation {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<PprofLine>,
}

#[derive(Message)]
struct PprofLine {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct PprofFunction {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

pub fn render(tree: &Tree, out: &mut dyn Write) -> Result<()> {
    // String 0 is empty. A name's string, function and location all have the same number.
    let count = tree.names.len() as u64;
    let extra = [
        if tree.is_duration {
            "nanoseconds"
        } else {
            "count"
        },
        &tree.weight_name,
        "before_period",
    ];
    // pprof shows the last kind of value by default.
    let kinds: &[usize] = if tree.is_comparison { &[1, 0] } else { &[0] };
    let sample = |(node, path): (&super::stacks::Node, Vec<usize>)| PprofSample {
        locations: path.into_iter().map(|name| name as u64 + 1).collect(),
        values: kinds.iter().map(|&kind| node.own[kind]).collect(),
    };
    let profile = Profile {
        sample_types: kinds
            .iter()
            .map(|&kind| ValueType {
                name: count + 2 + kind as u64,
                unit: count + 1,
            })
            .collect(),
        samples: tree.stacks().map(sample).collect(),
        locations: (1..=count)
            .map(|id| PprofLocation {
                id,
                lines: vec![PprofLine { function: id }],
            })
            .collect(),
        functions: (1..=count)
            .map(|id| PprofFunction { id, name: id })
            .collect(),
        strings: [""]
            .into_iter()
            .chain(tree.names.iter().map(|name| &**name))
            .chain(extra)
            .map(Into::into)
            .collect(),
    };
    let mut compressed = GzEncoder::new(out, Compression::default());
    compressed.write_all(&profile.encode_to_vec())?;
    Ok(compressed.try_finish()?)
}
