//! `perf-sql -- COMMAND`, with a script in the place of perf.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

/// Notes its arguments, and copies a recording to where `-o` says.
const PERF: &str = r#"#!/bin/sh
printf '%s|' "$@" > arguments
while [ "$1" != -o ]; do shift; done
if [ "$2" = - ]; then cat given; else cat given > "$2"; echo from the command; fi
"#;

fn place_with(perf: &str) -> Place {
    let place = Place::new();
    place.put("given", everything(1).pipe());
    place.put("bin/perf", perf);
    fs::set_permissions(place.path("bin/perf"), fs::Permissions::from_mode(0o755)).unwrap();
    place
}

fn record(place: &Place, arguments: &str) -> Outcome {
    place.sh(&format!("PATH=$PWD/bin:$PATH $OURS {arguments}"))
}

#[track_caller]
fn arguments_for(place: &Place, arguments: &str) -> String {
    record(place, &format!("new.data {arguments} -- true")).ok();
    fs::remove_file(place.path("new.data")).unwrap();
    place
        .text("arguments")
        .replace("|-o|new.data|--|true|", "")
        .replace('|', " ")
}

#[test]
fn it_records_into_a_new_file_and_prints_only_results() {
    let place = place_with(PERF);
    place.put("perf.data", "mine");
    let outcome = record(
        &place,
        "--format csv -c 'select count(*) from samples' -- echo 'a b' '$(touch x)'",
    );
    let outcome = outcome
        .says("+ perf record -g -o perf.1.data -- echo 'a b' '$(touch x)'")
        .says("from the command");
    assert_eq!(outcome.rows(), ["720"]);
    assert_eq!(
        place.text("arguments"),
        "record|-g|-o|perf.1.data|--|echo|a b|$(touch x)|"
    );
    record(&place, "perf.data -- true").fails(1, "replaces no file");
    assert_eq!(place.text("perf.data"), "mine");
}

#[test]
fn the_flags_are_those_that_the_queries_ask_for() {
    let place = place_with(PERF);
    assert_eq!(arguments_for(&place, "-q hotspots"), "record");
    assert_eq!(arguments_for(&place, "-q c2c -q c2c_detail"), "c2c record");
    assert_eq!(
        arguments_for(&place, "-q folded -q syscall_summary"),
        "record -g -e raw_syscalls:* -e cpu-clock"
    );
    assert_eq!(
        arguments_for(&place, "-q cpu_usage"),
        "record --switch-events --sample-cpu"
    );
    assert_eq!(
        arguments_for(&place, "-q cpu_usage --system-wide"),
        "sched record"
    );
    place.put(
        "mine.sql",
        "\u{feff}-- Record: perf record -F99 --event='a;b $(c)'\r\nselect 1",
    );
    assert_eq!(
        arguments_for(&place, "-f mine.sql"),
        "record -F 99 -e a;b $(c)"
    );
}

#[test]
fn no_saved_query_records_the_whole_system_unasked() {
    let place = place_with("#!/bin/sh\necho \"$@\" >> lines; exit 1");
    let refused = saved_queries()
        .into_iter()
        .filter(|name| record(&place, &format!("-q {name} -- true")).status == Some(2));
    let refused = Vec::from_iter(refused);
    let expected = [
        "allocation_sites",
        "block_latency",
        "block_requests",
        "irq_time",
        "kvm_accesses",
        "kvm_exits",
        "kwork",
        "sched_counters",
    ];
    assert_eq!(refused, expected);
    for line in place.text("lines").lines() {
        assert!(
            !line.contains(" -a ")
                && ["record ", "c2c ", "mem ", "stat "]
                    .iter()
                    .any(|start| line.starts_with(start)),
            "{line}"
        );
    }
    record(&place, "-q irq_time -- true").fails(2, "add --system-wide");
}

#[test]
fn a_query_cannot_make_perf_do_more_than_record_the_command() {
    let place = place_with(PERF);
    for line in [
        "record -ag",
        "record --all-c",
        "record -C 0",
        "record -p 1",
        "record -o x",
        "record touch x",
        "c2c record -e -a",
        "script -s x.py",
    ] {
        place.put("own/mine.sql", format!("-- record: perf {line}\nselect 1"));
        record(&place, "--queries own -q mine -- true").fails(2, "record it yourself");
    }
    record(&place, "-- -a").fails(1, "is no program");
    assert_eq!(place.names_in("."), ["bin", "given", "own"]);
}

#[test]
fn a_followed_command_is_kept_unless_there_is_a_window() {
    let place = place_with(PERF);
    let count = "--format csv -c 'select count(*) from samples' --every 1h";
    assert_eq!(
        record(&place, &format!("{count} --window 1s -- true")).rows(),
        ["720"]
    );
    assert!(!place.path("perf.data").exists());
    assert_eq!(record(&place, &format!("{count} -- true")).rows(), ["720"]);
    place.gives("select count(*) from samples", &["720"]);
}

#[test]
fn what_is_missing_or_refused_gets_its_remedy() {
    let place =
        place_with("#!/bin/sh\necho 'Access to performance monitoring is limited.' >&2; exit 255");
    for mode in ["", "--every 1s"] {
        record(&place, &format!("{mode} -- true"))
            .fails(1, "kernel.perf_event_paranoid")
            .says("is limited");
        place
            .sh(&format!("PATH=/nowhere $OURS {mode} -- /bin/sh"))
            .fails(1, "perf is not on the PATH; install it");
    }
    record(&place, "-- ./nothing").fails(1, "no such program");
    assert_eq!(place.names_in("."), ["bin", "given"]);
}

#[test]
fn perf_is_ended_in_order_when_we_fail_first() {
    let place = place_with(
        "#!/bin/sh\ntrap 'echo in order > ended; exit' TERM INT\ncat given\nwhile :; do sleep 0.05; done",
    );
    let unwritable =
        place.sh("PATH=$PWD/bin:$PATH TMPDIR=/nowhere $OURS --every 50ms --window 1s -- true");
    unwritable.fails(1, "set TMPDIR");
    assert_eq!(place.text("ended"), "in order\n");
}
