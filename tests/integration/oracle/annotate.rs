//! Instructions against `perf annotate`, and members against `perf report -s typeoff`.

use std::collections::BTreeMap;

use super::Lab;
use crate::support::assert_same;

const BUILDS: [&str; 3] = [
    "cc -O2 -g -o app $PROGRAMS/orders.c",
    "c++ -O2 -g -o app $PROGRAMS/orders.cpp",
    "rustc --edition 2024 -O -g -o app $PROGRAMS/orders.rs",
];

fn recorded(build: &str) -> Lab {
    let lab = Lab::new();
    lab.sh(&format!(
        "{build}; $PERF record -q -e cpu-clock:u -c 50000 -o perf.data ./app"
    ));
    lab
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn addresses_and_counts_equal_perf_annotate() {
    for build in BUILDS {
        let lab = recorded(build);
        let hottest = lab.cells(
            "perf.data",
            "select symbol from hotspots where dso = 'app' limit 3",
        );
        assert_eq!(hottest.len(), 3);
        for symbol in hottest.concat() {
            let listing = lab.sh(&format!(
                "$PERF annotate -i perf.data --stdio -n --no-source -s '{symbol}'"
            ));
            let row = |line: &str| {
                let (count, rest) = line.split_once(" : ")?;
                let address = u64::from_str_radix(rest.trim().split_once(':')?.0, 16).ok()?;
                Some(vec![
                    address.to_string(),
                    count.trim().parse::<u64>().ok()?.to_string(),
                ])
            };
            let ours = format!(
                "select dso_address, samples from annotate(symbol => '{symbol}', dso => 'app')"
            );
            assert_same(
                lab.cells("perf.data", &ours),
                listing.lines().filter_map(row),
                &symbol,
            );
        }
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn members_are_those_that_perf_names() {
    let (mut compared, mut different) = (0, Vec::new());
    for build in BUILDS {
        let lab = recorded(build);
        let report = lab
            .sh("$PERF report -i perf.data --stdio -d app -t '\t' -s symoff,typeoff -w 10,500,500");
        let row = |line: &str| {
            let [_, place, touched] = line.split('\t').map(str::trim).collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (kind, member) = touched.strip_suffix(')')?.rsplit_once(" (")?;
            let place = place
                .strip_prefix("[.] ")
                .filter(|_| member != "no field")?;
            Some((
                place.to_owned(),
                [kind.rsplit_once(" +")?.0.to_owned(), member.to_owned()],
            ))
        };
        let theirs: BTreeMap<_, _> = report.lines().filter_map(row).collect();
        let ours = lab.cells(
            "perf.data",
            "select distinct symbol || '+' || hex(symbol_offset), data_type, data_member, instruction from samples where dso = 'app'",
        );

        for cells in ours {
            // perf passes a member on through any number of additions.
            let is_ours_to_name =
                !cells[2].is_empty() || (cells[3].contains('(') && !cells[3].starts_with("lea"));
            // It takes half of a Rust slice in a register for a pointer to the slice.
            let named = theirs
                .get(&cells[0])
                .filter(|[kind, _]| !kind.contains('['));
            if let Some([kind, member]) = named.filter(|_| is_ours_to_name) {
                // It stops at a base class and at an enum.
                if cells[1] != *kind || !cells[2].starts_with(member) {
                    different.push(format!("{cells:?}: {kind} {member}"));
                }
                compared += 1;
            }
        }
    }
    assert!(
        compared >= 5 && different.is_empty(),
        "{compared}: {different:#?}"
    );
}
