//! Functions of stacks, as lists of names.

use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array},
    buffer::OffsetBuffer,
    compute::take,
    datatypes::{DataType, Field, Fields},
};
use foldhash::HashSet;

use super::{Doc, ScalarFunction, stacks::stacks_of};
use crate::error::Result;

fn pair_fields() -> Fields {
    ["item", "next"]
        .into_iter()
        .map(|name| Field::new(name, DataType::Utf8View, true))
        .collect()
}

pub fn all() -> Vec<ScalarFunction> {
    let pairs = Doc {
        usage: "distinct_pairs(stack)",
        text: "Each `item` with the `next`, which is NULL after the last. A pair that recursion repeats comes once.",
        example: "select unnest(distinct_pairs(stack)) from samples limit 3",
    };
    vec![ScalarFunction::new(
        pairs,
        1..=1,
        DataType::new_list(DataType::Struct(pair_fields()), true),
        distinct_pairs,
    )]
}

fn distinct_pairs(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let stacks = &stacks_of(&arguments[0])?;
    let names = stacks.values().as_string_view();
    let name = |index: u32| {
        names
            .is_valid(index as usize)
            .then(|| names.value(index as usize))
    };
    let (mut items, mut nexts, mut lengths, mut seen) =
        (Vec::new(), Vec::new(), Vec::new(), HashSet::default());
    for ends in stacks.value_offsets().windows(2) {
        seen.clear();
        for item in ends[0] as u32..ends[1] as u32 {
            let next = Some(item + 1).filter(|&next| next < ends[1] as u32);
            if seen.insert((name(item), next.and_then(name))) {
                items.push(Some(item));
                nexts.push(next);
            }
        }
        lengths.push(seen.len());
    }
    let columns = [items, nexts]
        .into_iter()
        .map(|indexes| take(names, &UInt32Array::from(indexes), None));
    let pairs = StructArray::try_new(pair_fields(), columns.collect::<Result<_, _>>()?, None)?;
    let field = Arc::new(Field::new_list_field(pairs.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        Arc::new(pairs),
        stacks.nulls().cloned(),
    )?))
}
