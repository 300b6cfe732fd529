//! Arm SPE against perf, and against what another writer planted. `PERF_SQL_MAKE_SPE` names that program.

use super::{Lab, nanoseconds};
use crate::support::{spe::*, *};

/// Has perf's loads and stores be ours, in time, thread, CPU, address, data source, latency and ip.
fn assert_same_accesses(lab: &Lab) {
    let text = lab.sh("$PERF script --itrace=M --ns -F tid,cpu,time,addr,data_src,weight,ip");
    let theirs = text.lines().map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [tid, cpu, time, addr, source, .., weight, ip] = words[..] else {
            panic!("{line}")
        };
        let cpu: u32 = cpu.trim_matches(['[', ']']).parse().unwrap();
        format!(
            "{},{tid},{cpu},0x{addr},0x{source},{weight},0x{ip}",
            nanoseconds(time)
        )
    });
    let ours = lab.place.rows("select time, tid, cpu, hex(addr), hex(data_src), weight, hex(ip) from mem_samples order by time");
    assert!(ours.len() > 1000);
    assert_same(ours, Vec::from_iter(theirs), "accesses");
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn every_source_code_of_every_core_means_what_it_does_to_perf() {
    let (lab, mut dice) = (Lab::new(), Dice(1));
    let mut trace = Trace::on([NEOVERSE_N1, AMPERE_ONE, HIP12, NEOVERSE_N3]);
    for cpu in 0..4 {
        let of_step = |step: u64| Operation {
            kind: [LOAD, LOAD, STORE][dice.below(3) as usize],
            source: Some((step % 20) as u8),
            events: (dice.below(1 << 24) & dice.below(1 << 24)) as u32,
            ..load(100 + step * 4 + cpu as u64)
        };
        trace.add(cpu, &bytes_of((0..1000).map(of_step)));
    }
    lab.place.put("perf.data", trace.indexed().file());
    assert_same_accesses(&lab);
}

#[test]
#[ignore = "needs PERF_SQL_PERF and PERF_SQL_MAKE_SPE"]
fn every_option_of_the_generator_gives_its_truth() {
    let (lab, generator) = (Lab::new(), provided("PERF_SQL_MAKE_SPE"));
    // With whether perf reads it rightly.
    let options = [
        ("", true),
        ("--cpus 3 --metadata 1", true),
        ("--midr 410fd8e0", true),
        ("--tids switch", false),
        ("--tids task-switch", false),
        ("--no-index", false),
        ("--chunk 1000", false),
        ("--chunk 37 --tids task-switch --cpus 5", false),
    ];
    for (options, is_perf_right) in options {
        lab.sh(&format!("'{generator}' perf.data 12000 5 {options}"));
        let truth: serde_json::Value =
            serde_json::from_str(&lab.place.text("perf.data.truth.json")).unwrap();
        let by_tid = truth["records_by_tid"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(tid, count)| format!("4000,{tid},{count}"));
        assert_eq!(
            lab.place
                .rows("select pid, tid, count(*) from samples group by all order by 2"),
            Vec::from_iter(by_tid),
            "{options}"
        );
        lab.place.gives(
            "select sum(weight), min(period), max(period) from samples",
            &[&format!("{},4096,4096", truth["latency_sum"])],
        );

        // The conditions are those that the docs give for perf's events.
        let page = std::fs::read_to_string(source_path("docs/arm-spe.md")).unwrap();
        for (event, count) in truth["events"].as_object().unwrap() {
            let row = page
                .lines()
                .find(|line| line.starts_with(&format!("| `{event}` |")))
                .unwrap();
            let condition = row.split('`').nth(3).unwrap();
            lab.place.gives(
                &format!("select count(*) from spe where {condition}"),
                &[&count.to_string()],
            );
        }
        let lines = [("false_line", "false"), ("true_line", "true")].map(|(name, sharing)| {
            let counts = ["loads", "stores", "local_peer", "remote_peer"]
                .map(|count| truth["lines"][name][count].to_string());
            format!("{name},{sharing},{}", counts.join(","))
        });
        let found = lab.place.rows("select data_symbol, sharing, loads, stores, local_peer, remote_peer from c2c order by 1");
        assert_eq!(
            found,
            lines[..if options.contains("midr") { 0 } else { 2 }],
            "{options}"
        );
        if is_perf_right {
            assert_same_accesses(&lab);
        }
    }
}
