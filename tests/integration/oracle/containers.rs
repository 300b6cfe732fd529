//! Programs whose files are not at their paths: in containers, replaced or deleted.

use super::Lab;

/// Builds `guest` and `host`, which differ in the name of their busy function and have no build id.
const BUILD: &str = "for name in guest host; do cc -O1 -Wl,--build-id=none -DNAME=in_$name -o $name $PROGRAMS/resident.c; done";

/// The program's own names that samples have.
const NAMES: &str = "$OURS perf.data --format csv -c \"select string_agg(distinct symbol, ' ' order by symbol) as names \
    from samples where symbol like 'in_%' and mode = 'user'\" | tail -n 1";

/// Starts `command` in a container whose /tmp is its own, records it while it runs, and then runs `after`.
fn attached(lab: &Lab, command: &str, after: &str) -> Vec<String> {
    let output = lab.sh(&format!(
        "rm -f ready; unshare --pid --mount --fork --kill-child sh -c '{command}' > ready &
        outer=$!; trap 'kill -9 $outer 2> /dev/null || true' EXIT
        until [ -s ready ]; do kill -0 $outer; sleep 0.05; done
        pid=$(cat /proc/$outer/task/$outer/children)
        $PERF record -N -e cpu-clock -o perf.data -p $pid -- sleep 0.5 > /dev/null
        {after}"
    ));
    output
        .lines()
        .map(|line| line.trim_matches('"').into())
        .collect()
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_running_container_names_its_own_program_and_code_and_an_ended_one_nothing() {
    let lab = Lab::new();
    lab.sh(BUILD);
    let command = "exec 3< guest; mount -t tmpfs none /tmp; mkdir -p $PWD; cat <&3 > $PWD/host; chmod +x $PWD/host; exec $PWD/host";
    let after = format!("{NAMES}; kill -9 $pid; wait $outer || true; {NAMES}");
    assert_eq!(
        attached(&lab, command, &after),
        ["in_generated in_guest", ""]
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_containers_link_does_not_lead_to_the_hosts_files() {
    let lab = Lab::new();
    lab.sh(BUILD);
    // The link's target exists on the host alone.
    let after = format!(
        "root=/proc/${{pid% }}/root; cp $root/tmp/perf-1.map copy; ln -sf $PWD/copy $root/tmp/perf-1.map; {NAMES}
        mkdir -p $root$PWD; cp copy $root$PWD; {NAMES}"
    );
    let command = "exec 3< guest; mount -t tmpfs none /tmp; cat <&3 > /tmp/app; chmod +x /tmp/app; exec /tmp/app";
    assert_eq!(
        attached(&lab, command, &after),
        ["in_guest", "in_generated in_guest"]
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_program_that_was_replaced_while_it_runs_keeps_its_names() {
    let lab = Lab::new();
    lab.sh(BUILD);
    let command =
        "cp guest app; exec 3< app; mv host app; mount -t tmpfs none /tmp; exec /proc/self/fd/3";
    assert_eq!(attached(&lab, command, NAMES), ["in_generated in_guest"]);
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn of_two_builds_at_one_path_the_header_names_only_the_last() {
    let lab = Lab::new();
    lab.sh(&BUILD.replace("=none", ""));
    for replace in ["mv app old; cp host app", "rm app; cp host app"] {
        lab.sh(&format!(
            "$PERF record --no-buildid-mmap -e cpu-clock -o perf.data sh -c 'cp guest app; ./app brief; {replace}; ./app brief'"
        ));
        let pids = "select symbol, count(distinct pid) from samples where symbol in ('in_guest', 'in_host') group by 1";
        assert_eq!(
            lab.cells("perf.data", pids),
            [["in_host", "1"]],
            "{replace}"
        );
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_program_without_section_headers_has_its_exported_names_and_its_stacks() {
    let lab = Lab::new();
    lab.sh("cc -O1 -rdynamic -DNAME=busy -o app $PROGRAMS/resident.c
        for field in '40 8' '60 4'; do set -- $field; dd if=/dev/zero of=app bs=1 seek=$1 count=$2 conv=notrunc; done
        $PERF record -N -e cpu-clock:u --call-graph dwarf -o perf.data ./app brief");
    let stacks = "select distinct stack[2], stack_status from samples where symbol = 'busy'";
    assert_eq!(lab.cells("perf.data", stacks), [["main", "ok"]]);
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn perf_inject_changes_no_name() {
    let lab = Lab::new();
    lab.sh("$PERF record --no-buildid-mmap -g -e cpu-clock -o perf.data dd if=/dev/zero of=/dev/null count=200000");
    let names = "select dso, symbol, count(*) from frames where not inlined and dso is not null group by 1, 2 order by 1, 2";
    for style in ["-b", "-B", "--buildid-all", "--mmap2-buildid-all"] {
        lab.sh(&format!("$PERF inject {style} -i perf.data -o injected"));
        assert_eq!(
            lab.cells("injected", names),
            lab.cells("perf.data", names),
            "{style}"
        );
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_copy_of_a_recording_does_not_name_a_container_after_the_host() {
    let lab = Lab::new();
    lab.sh(&BUILD.replace("=none", ""));
    lab.sh("$PERF record --no-buildid-mmap -e cpu-clock -o perf.data unshare --mount sh -c 'mount --bind guest host; exec ./host brief'
        cp perf.data copy");
    for recording in ["perf.data", "copy"] {
        assert_eq!(
            lab.cells(
                recording,
                "select count(*) from samples where symbol = 'in_host'"
            ),
            [["0"]]
        );
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_program_that_is_replaced_after_the_recording_is_read_through_its_process() {
    let lab = Lab::new();
    lab.sh(BUILD);
    let names = lab.sh(&format!(
        "./guest > ready & pid=$!; trap 'kill -9 $pid; rm -f /tmp/perf-$pid.map' EXIT
        until [ -s ready ]; do sleep 0.05; done
        $PERF record -N -e cpu-clock -o perf.data -p $pid -- sleep 0.5 > /dev/null
        mv host guest; {NAMES}"
    ));
    assert_eq!(names.trim().trim_matches('"'), "in_generated in_guest");
}
