//! ASOF joins, joins of points to ranges and groupings above joins, against sums that are worked out here.

use crate::support::*;

/// Enough for a sweep to let go of closed ranges several times.
const ROWS: i64 = 100_000;

/// A key and a time for each number. Every 50th has no time.
fn row(number: i64, step: i64) -> (i64, Option<i64>) {
    (
        number % 7,
        (number % 50 != 0).then_some(number * step % 1_000_003),
    )
}

fn views() -> String {
    let view = |name, step| {
        format!(
            "create view {name} as select value as id, value % 7 as key, 'row number ' || value as label, \
             case when value % 50 <> 0 then value * {step} % 1000003 end as time from range({ROWS});"
        )
    };
    view("a", 7919) + &view("b", 104_729)
}

/// The rows of `b` that have a time, as key, time and id, in order.
fn sorted_b() -> Vec<(i64, i64, i64)> {
    let known = (0..ROWS).filter_map(|id| Some((row(id, 104_729).0, row(id, 104_729).1?, id)));
    let mut rows: Vec<_> = known.collect();
    rows.sort_unstable();
    rows
}

#[test]
fn asof_finds_the_nearest_row_in_either_direction() {
    let (place, b) = (Place::with(&plain(1)), sorted_b());
    for (operator, looks_back) in [(">=", true), ("<", false)] {
        let nearest = (0..ROWS).filter_map(|id| {
            let (key, time) = (row(id, 7919).0, row(id, 7919).1?);
            let after = b.partition_point(|other| (other.0, other.1) <= (key, time));
            let found = b
                .get(after.checked_sub(looks_back.into())?)
                .filter(|other| other.0 == key)?;
            Some(id * found.2)
        });
        let (count, sum) = (nearest.clone().count(), nearest.sum::<i64>());
        let sql = format!(
            "select count(*), count(b.id), sum(a.id * cast(b.label[12:] as bigint)) \
             from a asof left join b on a.key = b.key and a.time {operator} b.time"
        );
        let rows = place.rows_of(&["--memory-limit", "64M"], &(views() + &sql));
        assert_eq!(rows, [format!("{ROWS},{count},{sum}")], "{operator}");
    }
}

#[test]
fn points_meet_their_ranges_in_every_kind_of_join() {
    let (place, b) = (Place::with(&plain(1)), sorted_b());
    let mut pairs = Vec::new();
    for id in 0..ROWS {
        let (key, Some(time)) = row(id, 7919) else {
            continue;
        };
        let place_of = |time| b.partition_point(|other| (other.0, other.1) <= (key, time));
        let around = b[place_of(time - 100)..place_of(time)].iter();
        pairs.extend(
            around
                .filter(|other| (id + other.2) % 3 != 0)
                .map(|other| (id, other.2)),
        );
    }
    let distinct = |side: fn(&(i64, i64)) -> i64| {
        std::collections::BTreeSet::from_iter(pairs.iter().map(side)).len() as i64
    };
    let (points, ranges) = (distinct(|pair| pair.0), distinct(|pair| pair.1));
    let sum: i64 = pairs.iter().map(|pair| pair.0 * pair.1).sum();
    let on =
        "a.key = b.key and a.time >= b.time and a.time < b.time + 100 and (a.id + b.id) % 3 <> 0";
    let all = pairs.len() as i64 + 2 * ROWS - points - ranges;
    for (sql, expected) in [
        (
            format!("select count(*), sum(a.id * b.id) from b full join a on {on}"),
            format!("{all},{sum}"),
        ),
        (
            format!("select count(*) from a semi join b on {on}"),
            points.to_string(),
        ),
        (
            format!("select count(*) from b anti join a on {on}"),
            (ROWS - ranges).to_string(),
        ),
        (
            format!("select count_if(exists (from b where {on})) from a"),
            points.to_string(),
        ),
    ] {
        place.gives(&(views() + &sql), &[&expected]);
        assert!(
            place
                .rows(&format!("{} explain {sql}", views()))
                .concat()
                .contains("SweepJoinExec"),
            "{sql}"
        );
    }
}

#[test]
fn our_scans_need_no_sort_for_a_join_on_time() {
    let sql = "explain select b.symbol from samples a asof join samples b on a.tid = b.tid and a.time > b.time where a.cpu = 1";
    let plan = Place::with(&everything(1)).rows(sql).join("\n");
    assert!(
        plan.contains("SweepJoinExec")
            && !plan.contains("SortExec")
            && !plan.contains("FilterExec"),
        "{plan}"
    );
}

#[test]
fn grouped_samples_keep_their_weights_through_joins() {
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN)]);
    for time in 0..300 {
        let (tid, chain) = (10 + time as i32 % 3, &[USER, demo::SORT, demo::RUN + 20]);
        writer.sample(Sample {
            period: 2,
            chain,
            ..sample(1000 + time, (10, tid), demo::SORT)
        });
    }
    let (place, teams) = (
        Place::with(&writer),
        "(values (10, 1), (10, 2), (11, 4)) t(tid, size)",
    );
    for (from, expected) in [
        (format!("samples join {teams} using (tid)"), "300,600,700"),
        (
            format!("samples left join {teams} using (tid)"),
            "400,800,700",
        ),
        (
            format!("samples join {teams} on samples.tid = t.tid and period = size"),
            "100,200,200",
        ),
        (
            "samples, unnest(stack) with ordinality u(frame, size)".into(),
            "600,1200,900",
        ),
    ] {
        let sql = format!("select count(*), sum(period), sum(size) from {from}");
        place.gives(&sql, &[expected]);
        assert!(
            place
                .rows(&format!("explain {sql}"))
                .concat()
                .contains("mode=grouped"),
            "{sql}"
        );
    }
}

#[test]
fn exists_over_wide_ranges_builds_no_pairs() {
    // All pairs would be five billion.
    let sides = "with p as (select value * 2 t from range(100000)), r as (select value + 11 l, value + 150000 h from range(100000) \
        union all select 300000, 400000 union all select 3, 3)";
    let place = Place::with(&plain(3));
    for (rest, expected) in [
        ("p where exists (from r where t between l and h)", "99994"),
        ("p where not exists (from r where t between l and h)", "6"),
        ("r where exists (from p where t between l and h)", "100000"),
        ("r where not exists (from p where t between l and h)", "2"),
    ] {
        place.gives(&format!("{sides} select count(*) from {rest}"), &[expected]);
    }
    place.gives(
        "select count(*) from (values (0.0, 1)) a(k, t) join (values (-0.0, 0, 2)) b(k, l, h) on a.k = b.k and t between l and h",
        &["1"],
    );
}

#[test]
fn more_open_ranges_than_memory_are_joined_by_their_keys() {
    let sql = "select count(*) from (select value k, value t from range(600000)) a \
        join (select value k, value l, value + 1000000 h from range(600000)) b on a.k = b.k and t between l and h";
    let rows = Place::with(&plain(3)).rows_of(&["--memory-limit", "64M"], sql);
    assert_eq!(rows, ["600000"]);
}

#[test]
fn a_merged_column_can_be_selected_and_stand_in_a_window_after_order_by() {
    Place::with(&plain(1)).gives(
        "select k from (values (1, 0), (2, 0)) a(k, x) full join (values (1, 5), (3, 1), (3, 2)) b(k, y) using (k) \
         order by sum(y) over (partition by k), k",
        &["3", "3", "1", "2"],
    );
}
