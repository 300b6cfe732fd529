//! Each of DataFusion's faults that we guard against. A test fails if we are wrong, or once DataFusion is right.

use datafusion::{
    arrow::util::display::array_value_to_string, error::Result, prelude::SessionContext,
};

use crate::support::*;

const TABLES: &str = "with a(k) as (values (1), (2), (3)), b(k, y) as (values (1, 10), (1, 20), (2, 30)), \
                      n(y) as (values (1), (null)), grouped as (select k from a group by k)";

async fn stock_rows(sql: &str) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    for batch in SessionContext::new().sql(sql).await?.collect().await? {
        for row in 0..batch.num_rows() {
            let cells = batch
                .columns()
                .iter()
                .map(|column| array_value_to_string(column, row));
            rows.push(cells.collect::<Result<Vec<_>, _>>()?.join(","));
        }
    }
    Ok(rows)
}

/// Rows are parted by `;`. DataFusion must give other rows for the first statement, and not merely refuse it.
#[track_caller]
fn guard(cases: &[(&str, &str)]) {
    let (place, runtime) = (
        Place::with(&plain(1)),
        tokio::runtime::Runtime::new().unwrap(),
    );
    for (sql, right) in cases {
        assert_eq!(
            place.rows(&format!("{TABLES} {sql}")).join(";"),
            *right,
            "{sql}"
        );
    }
    let (sql, right) = cases[0];
    let stock = runtime
        .block_on(stock_rows(&format!("{TABLES} {sql}")))
        .unwrap();
    assert_ne!(
        stock.join(";"),
        right,
        "DataFusion no longer needs the guard for: {sql}"
    );
}

#[test]
fn coerce_sparing_lists() {
    guard(&[
        ("select length(['ab', 'cd'])", "2"),
        (
            "select char_length((['ab'])), length(cast([1] as text))",
            "1,3",
        ),
    ]);
    let place = Place::with(&everything(1));
    place.gives(
        "create view v as select max(length(stack)) = max(cardinality(stack)) from samples; from v",
        &["true"],
    );
    for test in [
        "substr(stack, 2) = 'a'",
        "stack like '%a%'",
        "upper(stack) = 'A'",
        "concat(stack, 'a') = ''",
        "stack || 'a' = 'a'",
    ] {
        place
            .run(&["-c", &format!("select count(*) from samples where {test}")])
            .fails(1, "error");
    }
}

#[test]
fn forget_false_keys() {
    guard(&[
        (
            "select count(*) from (select k, unnest([1, 2]) u from grouped where k = 1) group by k, u",
            "1;1",
        ),
        (
            "select count(*) from (select distinct k from (select k, unnest([1, 2]) u from grouped))",
            "3",
        ),
        (
            "select count(*) from (select distinct k from (select k, unnest([1, 2]) from (select distinct k from b)))",
            "2",
        ),
        (
            "select u from (select k, unnest([2, 1]) u from grouped) order by k, u limit 2",
            "1;2",
        ),
    ]);
}

#[test]
fn keep_in_lists_apart() {
    guard(&[
        (
            "select count(*) from a where k in (1, 2) and k not in (2, null)",
            "0",
        ),
        (
            "select count(*) from b where k in (1, 4, 5, 6) and k in (y / 10, 7, 8, 9)",
            "1",
        ),
    ]);
}

#[test]
fn nullable_scalars() {
    guard(&[
        ("select (select 1 where false) is null", "true"),
        ("select coalesce((select 1 limit 0), 2)", "2"),
    ]);
}

#[test]
fn standard_similar_to() {
    guard(&[
        ("select 'abc' similar to 'b'", "false"),
        (
            "select 'abc' similar to '%(b|d)_', 'abc' similar to 'a.c', 'a%' not similar to 'a\\%'",
            "true,false,false",
        ),
    ]);
}

#[test]
fn subqueries_to_joins_keep_nulls() {
    guard(&[
        (
            "select count(*) from a where not (k in (select y from n) and k > 0)",
            "0",
        ),
        (
            "select count(*) from a where not ((k in (select y from n))) or k = 3",
            "1",
        ),
        (
            "select count(*) from a where 9 not in (select y from n)",
            "0",
        ),
        (
            "select count(*) from a where k not in (select y from n where y > k or y < k)",
            "3",
        ),
        (
            "select k, k in (select y from n), k > all (select y from n) from a where k < 3 order by k",
            "1,true,false;2,,",
        ),
    ]);
}

#[test]
fn subqueries_to_joins_see_one_outer_row() {
    guard(&[
        (
            "select n from a, lateral (select count(*) over () n from b where b.k = a.k) order by k",
            "2;2;1",
        ),
        (
            "select (select max(n) from (select count(*) n from b where b.k = a.k)) from a order by k",
            "2;1;0",
        ),
        (
            "select k, (select y from b where b.k <= a.k order by y desc limit 1) from a order by k",
            "1,20;2,30;3,30",
        ),
        (
            "select k from a where exists (select 1 from b where b.k = a.k offset 1)",
            "1",
        ),
        (
            "select k from a where 0 in (select count(*) from b where b.k = a.k)",
            "3",
        ),
        (
            "select k from a where exists (select 1 from b where b.k = a.k having count(*) < 2) order by k",
            "2;3",
        ),
    ]);
    let place = Place::with(&plain(1));
    place
        .run(&[
            "-c",
            &format!("{TABLES} select (select y from b where b.k = a.k) from a"),
        ])
        .fails(1, "several rows");
}

#[test]
fn forget_equalities() {
    guard(&[
        (
            "select k, y from b where k * 10 = y and k = y / 10 and k = 1 group by rollup (k, y) order by k, y nulls first",
            "1,;1,10;,",
        ),
        (
            "select x, z from (values (1, 1)) t(x, z) where x = z group by cube (x, z) order by x, z nulls first limit 1",
            "1,",
        ),
    ]);
}

#[test]
fn guards_keep_the_schema_of_a_new_table() {
    let sql = "create table t as select k, k in (1, 2) and k in (2, 3), (select 1 where false), max(k) over (partition by k)
               from (select 2 as k union all select 2); from t";
    Place::with(&plain(1)).gives(sql, &["2,true,,2"; 2]);
}

#[test]
fn push_down_safe_filters() {
    guard(&[
        (
            "select count(*) from (select count(*), 1 as tag from a) where tag = 2",
            "0",
        ),
        (
            "select count(*) from (select k from a group by rollup (k) having (select false))",
            "0",
        ),
        (
            "select count(*) from (select count(*) n from range(999) having random() < 0.5) where n <> 999",
            "0",
        ),
    ]);
}

#[test]
fn keep_sums_whole_and_exact() {
    let sql = "select sum(k + 4611686018427387904), sum(k + 1) from (values (1), (2), (3)) t(k)";
    Place::with(&plain(1))
        .run(&["-c", sql])
        .fails(1, "does not fit");
    assert!(
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(stock_rows(sql))
            .is_ok()
    );
}

#[test]
fn push_down_by_unique_names() {
    let sides = "(select cast(k as text) as s, y from b) l full join (select arrow_cast(s, 'Utf8') as s from (values ('1'), (null)) v(s)) r";
    let merged = "case when r.s is null then l.s else r.s end";
    let sql = format!(
        "select r.s, max(y) from {sides} on l.s = r.s where ({merged} = r.s or {merged} = {merged}) and r.s = '1' group by r.s"
    );
    Place::with(&plain(1)).gives(&format!("{TABLES} {sql}"), &["1,20"]);
    assert_ne!(
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(stock_rows(&format!("{TABLES} {sql}")))
            .unwrap_or_default(),
        ["1,20"]
    );
}

#[test]
fn distinctions_bind_tighter_than_and() {
    guard(&[
        ("select true is distinct from true and false", "false"),
        ("select 1 is distinct from 1 is true", "false"),
        (
            "select false and true is not distinct from true or true",
            "true",
        ),
        (
            "select not 1 is distinct from 1 and false, 1 is distinct from 2 and 3 is distinct from 3 or false",
            "false,false",
        ),
    ]);
}

#[test]
fn using_merges_columns() {
    guard(&[
        (
            "select k from ((select 9 as k) l right join (select 2 as k) r using (k))",
            "2",
        ),
        (
            "select * from (values (1)) p(x) cross join (values (2)) q(y) left join (values (1, 2, 3)) r(x, y, z) using (x, y)",
            "1,2,3",
        ),
        (
            "select k, y from b natural right join a order by k desc, y limit 2",
            "3,;2,30",
        ),
        (
            "select k, a.k, b.k from b full join a using (k) where y is null",
            "3,3,",
        ),
        (
            "select k, a.k from a left join b using (k) where y is null",
            "3,3",
        ),
        (
            "select j.k from (b full join a using (k)) j where y is null",
            "3",
        ),
        (
            "select * exclude (y) from b full join a using (k) where y is null",
            "3",
        ),
        (
            "select (select count(*) from n where y < k) from b right join a using (k) where b.y is null",
            "1",
        ),
        (
            "select (select max(k) from b) from b right join a using (k) where b.y is null",
            "2",
        ),
        (
            "select count(*) from b full join a using (k) join n on k = n.y + 2",
            "1",
        ),
    ]);
}

#[test]
fn windows_extend_named_ones() {
    guard(&[
        (
            "select sum(y) over (w order by y) from b window w as (partition by k) order by y",
            "10;30;30",
        ),
        (
            "select sum(y) over v from b window w as (partition by k), v as (w order by y desc) order by y",
            "30;20;30",
        ),
    ]);
}

#[test]
fn short_forms_are_not_ignored() {
    guard(&[(
        "select count(*) from b group by k with rollup order by 1",
        "1;2;3",
    )]);
    guard(&[("from b order by y limit 1", "1,10")]);
}

#[test]
fn a_key_that_a_join_repeats_does_not_decide_the_next_grouping() {
    guard(&[(
        "select y from grouped join b on b.k >= grouped.k where grouped.k < 2 group by grouped.k, y order by grouped.k, y desc",
        "30;20;10",
    )]);
}

#[test]
fn a_window_that_gathers_is_not_run_backwards() {
    guard(&[(
        "select array_to_string(array_agg(r) over (order by r desc), ' ') s \
         from (select row_number() over (order by k) r from a) order by length(s)",
        "3;3 2;3 2 1",
    )]);
}

#[test]
fn lambdas_and_list_literals_find_their_names() {
    let place = Place::with(&plain(1));
    for (sql, right) in [
        (
            "select list_transform([a], x -> [x, a][1]) from (values (1, 2)) t(a, b)",
            "[1]",
        ),
        (
            "select (select sum(f) from unnest([t.a, 2]) u(f)) from (values (1)) t(a)",
            "3",
        ),
        ("select [i for x, i in [5, 6] if x > 5]", "[2]"),
    ] {
        place.gives(sql, &[right]);
    }
}
