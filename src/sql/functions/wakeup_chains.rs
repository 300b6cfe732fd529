//! Follows a thread's sleeps back through those who woke it.

use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, Int64Array, ListArray, StructArray},
    buffer::OffsetBuffer,
    datatypes::{DataType, Field, Fields, Int64Type},
};

use super::{Doc, ScalarFunction, argument};
use crate::error::{Result, fail};

/// A longer chain is cut, and the last sleep in it stays a sleep.
const MAX_DEPTH: i64 = 256;
const STEP_FIELDS: [&str; 5] = [
    "thread_id",
    "stretch_start",
    "start_time",
    "end_time",
    "depth",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stretch {
    thread: i64,
    start: i64,
    end: i64,
    waker: Option<i64>,
}

fn step_fields() -> Fields {
    STEP_FIELDS
        .map(|name| Field::new(name, DataType::Int64, true))
        .into_iter()
        .collect()
}

pub fn function() -> ScalarFunction {
    let doc = Doc {
        usage: "wakeup_chain(stretches, thread_id, since, until)",
        text: "What a thread was waiting for. `stretches` has `[thread_id, start_time, end_time, waker_thread_id]` for rows of \
            `thread_states`. Each sleep is replaced by what its waker did meanwhile, and each step has the `thread_id` and \
            `stretch_start` of a row, its own `start_time` and `end_time`, and its `depth` in the chain.",
        example: "select unnest(wakeup_chain([[1, 0, 9, 2], [2, 0, 9, null]], 1, 0, 5))",
    };
    let steps = DataType::new_list(DataType::Struct(step_fields()), true);
    ScalarFunction::new(doc, 4..=4, steps, chains)
}

/// By thread and time. Those of one thread do not overlap.
fn stretches_of(list: &dyn Array) -> Result<Vec<Stretch>> {
    let list = list.as_list::<i32>();
    let (numbers, mut all) = (list.values().as_primitive::<Int64Type>(), Vec::new());
    for ends in list.value_offsets().windows(2) {
        let number = |place: usize| {
            Some(ends[0] as usize + place)
                .filter(|&it| numbers.is_valid(it))
                .map(|it| numbers.value(it))
        };
        match (ends[1] - ends[0] == 4).then(|| [0, 1, 2, 3].map(number)) {
            Some([Some(thread), Some(start), Some(end), waker]) => all.push(Stretch {
                thread,
                start,
                end,
                waker,
            }),
            _ => fail!("wakeup_chain needs lists of a thread, a start, an end and a waker"),
        }
    }
    all.sort_unstable();
    if all
        .windows(2)
        .any(|pair| pair[0].thread == pair[1].thread && pair[0].end > pair[1].start)
    {
        fail!("wakeup_chain needs stretches that do not overlap within a thread");
    }
    Ok(all)
}

/// Adds the steps of `thread` from `start` to `end`. Where it was not seen, the sleep that led to it stays.
fn follow(
    all: &[Stretch],
    thread: i64,
    [start, end]: [i64; 2],
    sleep: Option<&Stretch>,
    depth: i64,
    steps: &mut Vec<[i64; 5]>,
) {
    let unexplained = |from: i64, to: i64| {
        sleep
            .filter(|_| from < to)
            .map(|it| [it.thread, it.start, from, to, depth - 1])
    };
    let first = all.partition_point(|it| (it.thread, it.end) <= (thread, start));
    let mut covered = start;
    for stretch in all[first..]
        .iter()
        .take_while(|it| it.thread == thread && it.start < end)
    {
        let [from, to] = [stretch.start.max(start), stretch.end.min(end)];
        steps.extend(unexplained(covered, from));
        match stretch.waker.filter(|_| depth < MAX_DEPTH) {
            _ if from >= to => continue,
            Some(waker) => follow(all, waker, [from, to], Some(stretch), depth + 1, steps),
            None => steps.push([thread, stretch.start, from, to, depth]),
        }
        covered = to;
    }
    steps.extend(unexplained(covered, end));
}

fn chains(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let numbers = DataType::new_list(DataType::Int64, true);
    let lists = argument(&arguments[0], &DataType::new_list(numbers, true))?;
    let others = arguments[1..]
        .iter()
        .map(|array| argument(array, &DataType::Int64));
    let others = others.collect::<Result<Vec<_>>>()?;
    let (mut steps, mut lengths) = (Vec::new(), Vec::new());
    for (row, list) in lists.as_list::<i32>().iter().enumerate() {
        let number = |place: usize| {
            others[place]
                .is_valid(row)
                .then(|| others[place].as_primitive::<Int64Type>().value(row))
        };
        let before = steps.len();
        if let Some((list, thread)) = list.zip(number(0)) {
            let span = [number(1).unwrap_or(i64::MIN), number(2).unwrap_or(i64::MAX)];
            follow(&stretches_of(&list)?, thread, span, None, 0, &mut steps);
        }
        lengths.push(steps.len() - before);
    }
    let column = |place: usize| {
        Arc::new(Int64Array::from_iter_values(
            steps.iter().map(|step| step[place]),
        )) as ArrayRef
    };
    let steps = StructArray::try_new(
        step_fields(),
        (0..STEP_FIELDS.len()).map(column).collect(),
        None,
    )?;
    let field = Arc::new(Field::new_list_field(steps.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        Arc::new(steps),
        None,
    )?))
}
