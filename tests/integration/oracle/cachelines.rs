//! Cache lines against `perf c2c report`.

use super::Lab;
use crate::support::{assert_same, contention};

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn counts_equal_perf_c2c_on_two_nodes() {
    let lab = Lab::new();
    lab.place.put("perf.data", contention(20_000).file());
    let report = lab.sh("$PERF c2c report --stdio --show-all");
    let total = |label| {
        report
            .lines()
            .find(|line| line.trim().starts_with(label))
            .unwrap()
            .rsplit(' ')
            .next()
            .unwrap()
    };
    let labels = [
        "Total records",
        "Load Operations",
        "Store Operations",
        "Load Local HITM",
        "Load Remote HITM",
        "Load L1D hit",
        "Load Local DRAM",
        "Total Shared Cache Lines",
    ];
    let ours = lab.cells("perf.data", "select records, loads, stores, local_hitm, remote_hitm, loads_l1, local_dram, shared_lines from c2c_summary");
    assert_eq!(ours, [labels.map(total)]);

    let table = report
        .split("Shared Data Cache Line Table")
        .nth(1)
        .unwrap()
        .split("Shared Cache Line Distribution")
        .next()
        .unwrap();
    let rows = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|words| words.len() > 12 && words[1].starts_with("0x") && words[5] != "0");
    let mut theirs: Vec<_> = rows
        .map(|words| [1, 6, 7, 8, 9, 10].map(|column| words[column]).to_vec())
        .collect();
    theirs.sort();
    assert!(theirs.len() > 700);
    assert_same(
        lab.cells(
            "perf.data",
            "select hex(cacheline), local_hitm, remote_hitm, records, loads, stores from c2c order by 1",
        ),
        theirs,
        "lines",
    );
}
