//! Functions that test and reshape stacks by the names of their frames.

use std::{ops::Range, sync::Arc};

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, StringViewArray, UInt32Array},
    buffer::{NullBuffer, OffsetBuffer},
    compute::take,
    datatypes::{DataType, Field},
};
use foldhash::HashMap;

use super::{Doc, ScalarFunction, argument, patterns::with_regex, texts_of};
use crate::error::Result;

/// Adds the places of the frames to keep, given whether each frame matches. `None` makes the stack NULL.
type Choice = fn(&[bool], &mut dyn FnMut(usize)) -> Option<()>;

fn stack_type() -> DataType {
    DataType::new_list(DataType::Utf8View, true)
}

pub fn all() -> Vec<ScalarFunction> {
    let matches = Doc {
        usage: "stack_matches(stack, regex)",
        text: "Whether the regex is found in any frame's name. pprof's `-focus` keeps such samples, and `-ignore` drops them.",
        example: "select count(*) from samples where stack_matches(stack, '^(sort|search)$')",
    };
    let focus = Doc {
        usage: "stack_focus(stack, regex)",
        text: "The stack with its outermost matching frame as the root, as with pprof's `-show_from`; NULL without a match.",
        example: "select fold(stack_focus(stack, '^sort$')), sum(period) from samples group by 1",
    };
    let prune = Doc {
        usage: "stack_prune(stack, regex)",
        text: "The stack with its innermost matching frame as the leaf, as with pprof's `-prune_from`; whole without a match.",
        example: "select stack_prune(stack, '^malloc$')[1], sum(period) from samples group by 1",
    };
    let drop = Doc {
        usage: "stack_drop(stack, regex)",
        text: "The stack without its matching frames, as with pprof's `-hide`.",
        example: "select fold(stack_drop(stack, '^(core|std)::')), sum(period) from samples group by 1",
    };
    let collapse = Doc {
        usage: "stack_collapse(stack)",
        text: "The stack without recursion, direct or not: `a;b;a;c` becomes `a;c`. Frames without a symbol stay.",
        example: "select fold(stack_collapse(stack)), sum(period) from samples group by 1",
    };
    let choosing = |doc, choice: Choice| {
        ScalarFunction::new(doc, 2..=2, stack_type(), move |arguments| {
            let mut stacks = MatchedStacks::of(arguments)?;
            reshaped(&stacks.lists.clone(), |row, keep| {
                Ok(stacks
                    .matches(row)?
                    .and_then(|matches| choice(matches, keep)))
            })
        })
    };
    vec![
        ScalarFunction::new(matches, 2..=2, DataType::Boolean, |arguments| {
            let mut stacks = MatchedStacks::of(arguments)?;
            let verdict = |row| Ok(stacks.matches(row)?.map(|matches| matches.contains(&true)));
            Ok(Arc::new(
                (0..arguments[0].len())
                    .map(verdict)
                    .collect::<Result<BooleanArray>>()?,
            ))
        }),
        choosing(focus, |matches, keep| {
            (0..=matches.iter().rposition(|&it| it)?).for_each(keep);
            Some(())
        }),
        choosing(prune, |matches, keep| {
            (matches.iter().position(|&it| it).unwrap_or(0)..matches.len()).for_each(keep);
            Some(())
        }),
        choosing(drop, |matches, keep| {
            (0..matches.len())
                .filter(|&place| !matches[place])
                .for_each(keep);
            Some(())
        }),
        ScalarFunction::new(collapse, 1..=1, stack_type(), collapsed),
    ]
}

pub(super) fn stacks_of(array: &ArrayRef) -> Result<ListArray> {
    Ok(argument(array, &stack_type())?.as_list().clone())
}

fn frames_of(stacks: &ListArray, row: usize) -> Range<usize> {
    stacks.value_offsets()[row] as usize..stacks.value_offsets()[row + 1] as usize
}

struct MatchedStacks {
    lists: ListArray,
    patterns: StringViewArray,
    /// By the views of a name and a pattern. A batch holds each name once, so equal names have equal views.
    verdicts: HashMap<(u128, u128), bool>,
    matches: Vec<bool>,
}

impl MatchedStacks {
    fn of(arguments: &[ArrayRef]) -> Result<Self> {
        Ok(Self {
            lists: stacks_of(&arguments[0])?,
            patterns: texts_of(&arguments[1])?,
            verdicts: HashMap::default(),
            matches: Vec::new(),
        })
    }

    /// Whether each frame of a row matches.
    fn matches(&mut self, row: usize) -> Result<Option<&[bool]>> {
        if self.lists.is_null(row) || self.patterns.is_null(row) {
            return Ok(None);
        }
        let names = self.lists.values().as_string_view();
        self.matches.clear();
        with_regex(self.patterns.value(row), |regex| {
            self.matches
                .extend(frames_of(&self.lists, row).map(|frame| {
                    let verdict = self
                        .verdicts
                        .entry((names.views()[frame], self.patterns.views()[row]));
                    names.is_valid(frame)
                        && *verdict.or_insert_with(|| regex.is_match(names.value(frame)))
                }))
        })?;
        Ok(Some(&self.matches))
    }
}

/// The stacks with the frames whose places `choose` gives for each row.
fn reshaped(
    stacks: &ListArray,
    mut choose: impl FnMut(usize, &mut dyn FnMut(usize)) -> Result<Option<()>>,
) -> Result<ArrayRef> {
    let (mut kept, mut lengths, mut known) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..stacks.len() {
        let (first, before) = (frames_of(stacks, row).start, kept.len());
        known.push(choose(row, &mut |place| kept.push((first + place) as u32))?.is_some());
        lengths.push(kept.len() - before);
    }
    Ok(Arc::new(ListArray::try_new(
        Arc::new(Field::new_list_field(DataType::Utf8View, true)),
        OffsetBuffer::from_lengths(lengths),
        take(stacks.values(), &UInt32Array::from(kept), None)?,
        Some(NullBuffer::from(known)),
    )?))
}

fn collapsed(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let stacks = stacks_of(&arguments[0])?;
    let names = stacks.values().as_string_view();
    let (mut path, mut innermost) = (Vec::new(), HashMap::default());
    reshaped(&stacks, |row, keep| {
        let frames = frames_of(&stacks, row);
        // A name in brackets is that of a file, and stands for any of its functions.
        let function = |place| {
            let frame = frames.start + place;
            names
                .is_valid(frame)
                .then(|| names.value(frame))
                .filter(|name| !name.starts_with('['))
        };
        innermost.clear();
        innermost.extend(
            (0..frames.len())
                .rev()
                .filter_map(|place| Some((function(place)?, place))),
        );
        // From the root, each function is followed by what its innermost call called.
        let mut above = frames.len();
        while let Some(place) = above.checked_sub(1) {
            above = function(place).map_or(place, |name| innermost[name]);
            path.push(above);
        }
        path.drain(..).rev().for_each(keep);
        Ok(stacks.is_valid(row).then_some(()))
    })
}
