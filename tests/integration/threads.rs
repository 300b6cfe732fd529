//! What threads pool or pair between them adds up to what the input was built from.

use std::collections::BTreeMap;

use crate::support::*;

const FUNCTIONS: [(&str, u64); 5] = [
    ("generate", demo::GENERATE),
    ("partition", demo::PARTITION),
    ("sort", demo::SORT),
    ("search", demo::SEARCH),
    ("run", demo::RUN),
];

/// The limit lets each of many threads have its partition.
fn with_threads(count: &str) -> [&str; 6] {
    [
        "--threads",
        count,
        "--chunk-size",
        "4096",
        "--memory-limit",
        "4G",
    ]
}

#[test]
fn stacks_count_once_however_many_threads_share_them() {
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN)]);
    let (mut dice, mut totals, mut roots) = (Dice(22), BTreeMap::new(), BTreeMap::new());
    for time in 1..=20_000 {
        let (depth, period) = (1 + dice.below(6), 1 + dice.below(9));
        let calls = (0..depth).map(|_| (FUNCTIONS[dice.below(5) as usize], 1 + dice.below(3)));
        let (mut names, addresses): (Vec<_>, Vec<_>) = calls
            .map(|((name, start), offset)| (name, start + offset))
            .unzip();
        let chain = [&[USER], &addresses[..]].concat();
        writer.sample(Sample {
            chain: &chain,
            period,
            ..sample(time, APP, addresses[0])
        });
        *roots.entry(names[names.len() - 1]).or_insert(0) += period;
        totals.entry(names[0]).or_insert([0; 3])[0] += period;
        names.sort();
        names.dedup();
        for name in names {
            let [_, total, samples] = totals.entry(name).or_insert([0; 3]);
            (*total, *samples) = (*total + period, *samples + 1);
        }
    }
    let place = Place::with(&writer);
    for threads in ["1", "2", "64"] {
        let rows = |sql| place.rows_of(&with_threads(threads), sql);
        assert_same(
            rows("select symbol, self_period, total_period, samples from inclusive order by 1"),
            totals
                .iter()
                .map(|(name, [own, total, samples])| format!("{name},{own},{total},{samples}")),
            threads,
        );
        assert_same(
            rows("select stack[-1], sum(period) from samples group by 1 order by 1"),
            roots
                .iter()
                .map(|(name, period)| format!("{name},{period}")),
            threads,
        );
    }
}

#[test]
fn system_calls_pair_across_the_stretches_of_threads() {
    const EXECVE: u64 = 59;
    let mut writer = Writer::new(&[]);
    let (enter, exit) = add_raw_syscalls(&mut writer);
    let (mut dice, mut expected) = (Dice(5), Vec::new());
    // For each thread, the start and number of its call. The later threads run rarely, so their calls span stretches.
    let mut open = [None; 8];
    let mut end = |tid: usize, start: Option<u64>, duration: Option<u64>| {
        let text = |value: Option<u64>| value.map_or(String::new(), |value| value.to_string());
        expected.push(format!("{},{},{}", 10 + tid, text(start), text(duration)));
    };
    for time in 1..=6000 {
        let thread = (dice.below(1 << 12) | 1 << 7).trailing_zeros() as usize;
        let (task, is_odd) = ((10, 10 + thread as i32), dice.below(8) == 0);
        match open[thread].take() {
            // An exec that succeeds returns in the main thread.
            Some((start, EXECVE)) => {
                writer.hit(exit, time, APP, writer.bytes().words(&[EXECVE, 0]));
                end(thread, Some(start), Some(time - start));
            }
            Some((start, number)) if !is_odd => {
                writer.hit(exit, time, task, writer.bytes().words(&[number, 1]));
                end(thread, Some(start), Some(time - start));
            }
            None if is_odd => {
                writer.hit(exit, time, task, writer.bytes().words(&[3, 1]));
                end(thread, None, None);
            }
            unfinished => {
                unfinished.inspect(|(start, _)| end(thread, Some(*start), None));
                let number = if thread == 3 && dice.below(4) == 0 {
                    EXECVE
                } else {
                    dice.below(3)
                };
                writer.hit(
                    enter,
                    time,
                    task,
                    writer.bytes().words(&[number, 0, 0, 0, 0, 0, 0]),
                );
                open[thread] = Some((time, number));
            }
        }
    }
    for (thread, (start, _)) in (0..)
        .zip(open)
        .filter_map(|(thread, call)| Some((thread, call?)))
    {
        end(thread, Some(start), None);
    }
    expected.sort();
    let (place, sql) = (
        Place::with(&writer),
        "select tid, start_time, duration from syscall_spans group by sample_id, 1, 2, 3 having count(*) = 1",
    );
    for threads in ["1", "2", "16"] {
        let mut rows = place.rows_of(&with_threads(threads), sql);
        rows.sort();
        assert_same(rows, expected.clone(), threads);
    }
    let tied = "select start_time from syscall_spans order by tid limit 200";
    assert_eq!(
        place.rows_of(&with_threads("16"), tied),
        place.rows_of(&with_threads("1"), tied)
    );
    let plan = place
        .rows_of(&with_threads("2"), &format!("explain {sql}"))
        .concat();
    assert!(plan.contains("input_partitions=2"), "{plan}");
}
