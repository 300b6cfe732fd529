//! A column is worked out once for each key, and a grouped scan gives one row for many. Neither may change a value.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{shared::recordings, support::*};

fn rows(place: &Place, arguments: &[&str], sql: &str) -> Vec<Value> {
    let out = place
        .run(&[arguments, &["--format", "jsonl", "-c", sql]].concat())
        .ok()
        .out;
    out.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// The rows and the period of each value of each column.
type Tally = BTreeMap<(String, String), (u64, u64)>;

/// Returns how many values were compared.
fn compare_with_the_plain_path(place: &Place, input: &str, table: &str) -> usize {
    let all = format!("select * from {table}");
    // A chunk, and so a batch, then holds one record, and no two samples share a key.
    let plain = rows(place, &[input, "--chunk-size", "1"], &all);
    assert_same(rows(place, &[input], &all), plain.clone(), table);
    let Some(first) = plain.first().and_then(Value::as_object) else {
        return 0;
    };
    let period = if first.contains_key("period") {
        "sum(period)"
    } else {
        "0"
    };
    let script = first.keys().map(|name| {
        format!("select '{name}' as name, \"{name}\" as value, count(*) as n, {period} as period from {table} group by 2;")
    });
    let (mut expected, mut grouped) = (Tally::new(), Tally::new());
    for row in &plain {
        for (name, value) in row.as_object().unwrap() {
            let total = expected
                .entry((name.clone(), value.to_string()))
                .or_default();
            *total = (total.0 + 1, total.1 + row["period"].as_u64().unwrap_or(0));
        }
    }
    for row in rows(place, &[input], &script.collect::<String>()) {
        let total = (
            row["n"].as_u64().unwrap(),
            row["period"].as_u64().unwrap_or(0),
        );
        assert!(
            grouped
                .insert(
                    (
                        row["name"].as_str().unwrap().into(),
                        row["value"].to_string()
                    ),
                    total
                )
                .is_none()
        );
    }
    let count = expected.len();
    assert_same(grouped, expected, table);
    count
}

/// Accesses whose addresses lie in one mapping or in none, and yet belong to different objects.
fn with_owners_outside_their_mappings() -> Writer {
    let mut writer = everything(1);
    let path = source_path("examples/demo");
    writer.mmap(
        0,
        APP.0,
        Mapping {
            start: 0x40_2000,
            offset: 0x2000,
            is_data: true,
            ..demo::code(&path)
        },
    );
    for pid in [APP.0, 20] {
        writer.mmap(
            0,
            pid,
            Mapping {
                is_data: true,
                ..mapping(demo::STATS, 0x3000, "//anon")
            },
        );
    }
    for (task, offset) in [
        ((20, 20), 0),
        (APP, 0),
        (APP, 16),
        ((20, 20), 16),
        (APP, 0x2ff0),
    ] {
        writer.sample(Sample {
            event: 1,
            addr: demo::STATS + offset,
            source: source::L1,
            ..sample(400, task, demo::SORT)
        });
    }
    writer
}

#[test]
fn every_column_is_decided_by_its_key() {
    let place = Place::with(&with_owners_outside_their_mappings());
    place.gives(
        "select pid, data_symbol, count(*) from mem_samples where time = 400 group by 1, 2 order by 1, 2",
        &["10,stats,2", "10,,1", "20,,2"],
    );
    let tables = "select table_schema || '.' || table_name from information_schema.tables where table_schema <> 'information_schema'";
    let compared = place
        .rows(tables)
        .into_iter()
        .map(|table| compare_with_the_plain_path(&place, "perf.data", &table));
    assert!(compared.sum::<usize>() > 5000);
}

#[test]
#[ignore = "needs PERF_SQL_RECORDINGS"]
fn keys_hold_in_real_recordings() {
    let place = recordings();
    for (file, table) in [
        ("made/deferred.data", "frames"),
        ("made/tid-reuse.data", "samples"),
        ("quipper/perf.data.weight_struct", "mem_samples"),
    ] {
        assert!(
            compare_with_the_plain_path(&place, &format!("shared/{file}"), table) > 100,
            "{file}"
        );
    }
}

#[test]
fn the_grouped_scan_is_chosen() {
    let place = Place::with(&everything(1));
    let is_grouped = |sql: &str| {
        place
            .rows(&format!("explain {sql}"))
            .concat()
            .contains("mode=grouped")
    };
    for query in [
        "hotspots",
        "inclusive",
        "folded",
        "callers",
        "hot_lines",
        "stats",
    ] {
        assert!(is_grouped(&format!("select * from {query}")), "{query}");
    }
    assert!(is_grouped(
        "select data_symbol, sum(weight), avg(weight), count(distinct tid) from (select * from mem_samples) m group by 1"
    ));
    assert!(!is_grouped(
        "select comm, median(period) from samples group by 1"
    ));
}
