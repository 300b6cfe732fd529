//! Nothing is destroyed or leaked, and no failure passes in silence.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::{FileExt, MetadataExt},
    process::{Child, Stdio},
    time::Duration,
};

use crate::support::*;

const SPILLING: [&str; 6] = [
    "--memory-limit",
    "16M",
    "--format",
    "csv",
    "-c",
    "select value, repeat('x', 200) from range(1_000_000_000) order by -value",
];

fn start(place: &Place, arguments: &[&str]) -> Child {
    place
        .command(BINARY)
        .args(arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn an_export_spares_archives_and_the_parts_of_recordings() {
    let place = Place::with(&plain(3));
    place.sh("$OURS --archive kept && mkdir -p parts/kcore_dir && cp perf.data parts/data && echo x | tee parts/data.0 parts/kcore_dir/kallsyms").ok();
    place
        .sh("ln -s kept/manifest.json link.json && echo '{}' > manifest.json")
        .ok();
    for target in [
        "kept/manifest.json",
        "link.json",
        "kept/samples/000000.parquet",
        "parts/data.0",
        "parts/kcore_dir/kallsyms",
    ] {
        let before = fs::read(place.path(target)).unwrap();
        place
            .run(&["-c", "select 1", "--format", "csv", "-o", target])
            .fails(1, "never overwrites");
        assert_eq!(fs::read(place.path(target)).unwrap(), before);
    }
    for target in ["kept/notes.csv", "kept/notes.csv", "manifest.json"] {
        place.run(&["-c", "select 1", "-o", target]).ok();
    }
}

#[test]
fn an_export_to_a_descriptor_shares_it() {
    let place = Place::with(&plain(1));
    for (target, number) in [
        ("/dev/stdout", 1),
        ("/dev/stderr", 2),
        ("/dev/fd/3", 3),
        ("/proc/self/fd/3", 3),
    ] {
        let export = format!("$OURS -c 'select 7 as x' --format csv -o {target}");
        place
            .sh(&format!(
                "{{ echo first >&{number}; {export}; echo last >&{number}; }} {number}> log"
            ))
            .ok();
        assert_eq!(place.text("log"), "first\nx\n7\nlast\n", "{target}");
    }
}

#[test]
fn a_copy_whose_reader_leaves_fails() {
    let copy = "copy (select * from range(1_000_000_000)) to 'fifo.csv'; select assert(false)";
    Place::with(&plain(1))
        .sh(&format!(
            "mkfifo fifo.csv; head -n 1 fifo.csv & $OURS -c \"{copy}\""
        ))
        .fails(1, "reader has closed it");
}

#[test]
fn a_later_run_removes_what_a_killed_one_left() {
    let place = Place::with(&plain(1));
    place.put("perf-sql-spill-of-my-own/file", "");
    let leftovers = || {
        place
            .names_in(".")
            .into_iter()
            .filter(|name| name.contains("perf-sql-"))
            .count()
            - 1
    };
    let mut child = start(&place, &[&SPILLING[..], &["-o", "out.csv"]].concat());
    while leftovers() < 2 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(5));
    }
    place.run(&["-c", "select 1", "-o", "other.csv"]).ok();
    assert_eq!(leftovers(), 2, "those of a live run stay");
    child.kill().and_then(|()| child.wait()).unwrap();
    place.run(&["-c", "select 1", "-o", "other.csv"]).ok();
    assert_eq!(leftovers(), 0);
}

#[test]
fn a_spill_without_room_names_tmpdir() {
    let arguments = SPILLING.map(|argument| format!("\"{argument}\"")).join(" ");
    let place = Place::with(&plain(1));
    place
        .sh(&format!("ulimit -f 64; $OURS {arguments}"))
        .fails(1, "set TMPDIR");
    place
        .sh(&format!("TMPDIR=absent $OURS {arguments}"))
        .fails(1, "cannot spill to absent");
}

#[test]
fn a_recording_that_changes_during_a_query_fails_it() {
    let run = |change: &dyn Fn(&fs::File, u64)| {
        let place = Place::with(&plain(200_000));
        let sql = "select time, repeat('x', 200) from samples";
        let mut child = start(
            &place,
            &[
                "--threads",
                "1",
                "--chunk-size",
                "64k",
                "--format",
                "csv",
                "-c",
                sql,
            ],
        );
        let mut rows = BufReader::new(child.stdout.take().unwrap()).lines();
        rows.next();
        let file = fs::File::options()
            .write(true)
            .open(place.path("perf.data"))
            .unwrap();
        change(&file, file.metadata().unwrap().len());
        (rows.count(), child.wait_with_output().unwrap())
    };
    let (_, outcome) = run(&|file, size| file.write_all_at(&[0; 64], size / 10 * 9).unwrap());
    assert_eq!(outcome.status.code(), Some(1));
    assert!(
        String::from_utf8_lossy(&outcome.stderr)
            .contains("perf.data changed while it was being read")
    );
    let (rows, outcome) = run(&|file, size| file.write_all_at(&[0; 64], size).unwrap());
    assert_eq!(
        (rows, outcome.status.code()),
        (200_000, Some(0)),
        "growth leaves what was opened as it is"
    );
}

#[test]
fn an_archive_is_no_more_readable_than_its_recordings() {
    let place = Place::with(&plain(1));
    place.put("private.data", plain(2).file());
    let modes = |paths: &[&str]| {
        paths
            .iter()
            .map(|path| place.path(path).metadata().unwrap().mode() & 0o777)
            .collect::<Vec<_>>()
    };
    let files = ["a", "a/manifest.json", "a/samples/000000.parquet"];
    for (setup, expected) in [
        (
            "chmod 600 perf.data; $OURS --archive a",
            [0o700, 0o600, 0o600],
        ),
        (
            "chmod 644 perf.data; chmod 700 .; $OURS --archive a",
            [0o700, 0o600, 0o600],
        ),
        (
            "chmod 755 .; cat perf.data | $OURS - --archive a",
            [0o700, 0o600, 0o600],
        ),
    ] {
        place.sh(&format!("umask 022; rm -rf a; {setup}")).ok();
        assert_eq!(modes(&files), expected, "{setup}");
    }
    if place
        .path("")
        .ancestors()
        .all(|folder| folder.metadata().unwrap().mode() & 0o11 == 0o11)
    {
        place.sh("umask 022; rm -rf a; $OURS --archive a").ok();
        assert_eq!(modes(&files), [0o755, 0o644, 0o644]);
    }
    place
        .sh("umask 022; chmod 600 private.data; $OURS private.data --archive a")
        .ok();
    assert_eq!(
        modes(&["a/manifest.json", "a/samples/000001.parquet"]),
        [0o600, 0o600]
    );
}

#[test]
fn the_binary_is_position_independent() {
    const ET_DYN: [u8; 2] = 3u16.to_ne_bytes();
    let mut kind = [0; 2];
    fs::File::open(BINARY)
        .unwrap()
        .read_exact_at(&mut kind, 16)
        .unwrap();
    assert_eq!(kind, ET_DYN);
}

#[test]
fn no_format_lets_a_name_command_the_terminal() {
    let place = Place::with(&plain(1));
    let sql =
        "select 'a' || chr(27) || chr(155) || chr(8238) || chr(8207) || 'z' as stack, 1 as period";
    place
        .sh("for name in x.svg x.folded x.parquet; do ln -s /dev/stdout $name; done")
        .ok();
    let on_terminal = |flags: &[&str]| {
        let mut command = place.command(BINARY);
        command.args(["-c", sql]).args(flags).env("NO_COLOR", "1");
        rexpect::session::spawn_command(command, Some(60_000))
            .unwrap()
            .exp_eof()
            .unwrap()
    };
    let formats = [
        "table", "vertical", "csv", "tsv", "json", "jsonl", "markdown",
    ];
    let printed = formats.iter().flat_map(|format| {
        ["-", "/dev/stdout"].map(|target| on_terminal(&["--format", format, "-o", target]))
    });
    for text in printed.chain(["x.svg", "x.folded"].map(|target| on_terminal(&["-o", target]))) {
        assert!(
            text.contains("202e") && text.contains("200f") && !text.contains('\x1b'),
            "{text:?}"
        );
    }
    assert!(on_terminal(&["-o", "x.parquet"]).contains("is a terminal"));
}

#[test]
fn a_typed_csv_file_joins_like_a_clean_one() {
    let place = Place::with(&plain(2));
    for text in [
        "comm;pid;team\napp;10;a, b\n",
        "\n  \ncomm,pid,team\r\n\r\n \t\r\napp,10,\"a, b\"\r\n\n",
        "\u{feff} Comm , pid ,team\n app , 10 , \"a, b\" \nother, ,x",
    ] {
        place.put("teams.csv", text);
        place.gives(
            "select team, count(*) from samples join 'teams.csv' using (comm, pid) group by 1",
            &["\"a, b\",2"],
        );
    }
    place.gives(
        "copy (select 'Web Content ' as comm) to 'own.csv'; select length(comm) from 'own.csv'",
        &["12"],
    );
    place.put("wide.csv", b"\xff\xfea\0");
    place.run(&["-c", "from 'wide.csv'"]).fails(1, "UTF-8");
}
