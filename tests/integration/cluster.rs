//! Real workers on loopback.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use crate::support::*;

struct Worker {
    child: Child,
    address: String,
}

impl Worker {
    fn start(place: &Place, flags: &[&str]) -> Self {
        let mut child = place
            .command(BINARY)
            .args(["--serve", "0", "--root", "shared"])
            .args(flags)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stderr.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let address = line
            .trim()
            .strip_prefix("listening on ")
            .expect(&line)
            .to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { child, address }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

const GROUPED: &str = "select symbol, count(*) from samples group by 1 order by 1";

fn storage() -> Place {
    let place = Place::new();
    (1..=3).for_each(|seed| place.put(&format!("shared/{seed}.data"), everything(seed).file()));
    place
}

#[test]
fn two_workers_give_the_local_answers() {
    let place = storage();
    place
        .sh("$OURS shared/3.data --archive shared/kept && rm shared/3.data")
        .ok();
    let workers = [Worker::start(&place, &[]), Worker::start(&place, &[])];
    let addresses = format!("{},{}", workers[0].address, workers[1].address);
    for query in saved_queries() {
        let run = |flags: &[&str]| {
            place
                .run(&[&["shared", "--format", "csv", "-q", &query], flags].concat())
                .ok()
                .out
        };
        assert_same(
            run(&["--workers", &addresses]).lines(),
            run(&[]).lines(),
            &query,
        );
    }
    let lists = "select event, count(distinct stack), max(stack), sum(tid + 1) from samples group by 1 order by 1";
    assert_eq!(
        place.rows_of(&["shared", "--workers", &addresses], lists),
        place.rows_of(&["shared"], lists)
    );
    let plan = place
        .rows_of(
            &["shared", "--workers", &addresses],
            &format!("explain analyze {GROUPED}"),
        )
        .concat();
    assert!(plan.contains("Network"), "{plan}");

    place.put("private/1.data", plain(1).file());
    place
        .sh("cp private/1.data private/2.data && ln -s ../private shared/link")
        .ok();
    for path in ["private", "shared/link"] {
        place
            .run(&[path, "--workers", &addresses, "-c", GROUPED])
            .fails(1, "--root");
    }

    drop(workers.into_iter().next_back());
    assert_eq!(
        place
            .run(&["shared", "--workers", &addresses, "-c", GROUPED])
            .fails(1, "worker")
            .out,
        ""
    );
}

#[test]
fn a_worker_that_dies_during_a_query_gives_an_error() {
    let place = storage();
    // More than all buffers hold, so the worker is still sending when it dies.
    (1..=2).for_each(|name| place.put(&format!("shared/{name}.data"), plain(60_000).file()));
    let (kept, doomed) = (Worker::start(&place, &[]), Worker::start(&place, &[]));
    let sql = "select time, repeat('x', 4000) from samples order by time";
    let workers = format!("{},{}", kept.address, doomed.address);
    let mut client = place.command(BINARY);
    let mut client = client
        .args([
            "shared",
            "--workers",
            &workers,
            "--format",
            "csv",
            "-c",
            sql,
        ])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut rows = BufReader::new(client.stdout.take().unwrap());
    rows.read_line(&mut String::new()).unwrap();
    let address = doomed.address.clone();
    drop(doomed);
    std::io::copy(&mut rows, &mut std::io::sink()).unwrap();
    let outcome = client.wait_with_output().unwrap();
    assert_eq!(outcome.status.code(), Some(1));
    assert!(
        String::from_utf8_lossy(&outcome.stderr).contains(&address),
        "{outcome:?}"
    );
}

#[test]
fn other_addresses_need_tls_and_a_token() {
    let place = storage();
    place.put("token", "secret\r\n");
    place.put("wrong", "guess");
    // The refusal comes before any socket is made.
    place
        .run(&[
            "--serve",
            "0.0.0.0:0",
            "--root",
            "shared",
            "--token-file",
            "token",
        ])
        .fails(2, "TLS and a token");

    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    place.put("cert.pem", pair.cert.pem());
    place.put("key.pem", pair.signing_key.serialize_pem());
    let flags = [
        "--tls-cert",
        "cert.pem",
        "--tls-key",
        "key.pem",
        "--token-file",
        "token",
    ];
    let workers = [Worker::start(&place, &flags), Worker::start(&place, &flags)];
    let addresses = format!("{},{}", workers[0].address, workers[1].address);
    let client = |token| {
        [
            "shared",
            "--workers",
            &addresses,
            "--tls-ca",
            "cert.pem",
            "--token-file",
            token,
        ]
    };
    assert_eq!(
        place.rows_of(&client("token"), GROUPED),
        place.rows_of(&["shared"], GROUPED)
    );
    place
        .run(&[&client("wrong")[..], &["-c", GROUPED]].concat())
        .fails(1, "token");
    for _ in 0..10 {
        place
            .run(&[
                "shared",
                "--workers",
                &addresses,
                "--token-file",
                "token",
                "-c",
                GROUPED,
            ])
            .fails(1, "--tls-ca");
    }
}

#[test]
fn a_worker_on_loopback_answers_only_its_user() {
    let place = storage();
    let workers = [Worker::start(&place, &[]), Worker::start(&place, &[])];
    let addresses = format!("{},{}", workers[0].address, workers[1].address);
    assert_eq!(
        place.sh("stat -c %a .local/state/perf-sql/token").ok().out,
        "600\n"
    );
    place
        .sh(&format!(
            "HOME=$PWD/other $OURS shared --workers {addresses} -c '{GROUPED}'"
        ))
        .fails(1, "refused the token");
    place
        .run(&["shared/1.data", "--workers", &addresses, "-c", GROUPED])
        .ok()
        .says("one recording");
    place
        .run(&["shared", "--workers", &workers[0].address, "-c", GROUPED])
        .ok()
        .says("only one");
    assert_eq!(
        place
            .run(&["shared", "--workers", &addresses, "-c", GROUPED])
            .ok()
            .err,
        ""
    );
}

#[test]
fn sources_and_intel_syntax_stay_with_the_client() {
    let place = storage();
    let workers = [Worker::start(&place, &[]), Worker::start(&place, &[])];
    let addresses = format!("{},{}", workers[0].address, workers[1].address);
    for (style, sql, reason) in [
        (
            "att",
            "select max(source) from instructions",
            "source files",
        ),
        (
            "intel",
            "select max(instruction) from samples",
            "Intel syntax",
        ),
    ] {
        let flags = ["shared", "--trust-sources", "-M", style, "-c", sql];
        let spread = place.run(&[&flags[..], &["--workers", &addresses]].concat());
        assert_eq!(spread.ok().says(reason).out, place.run(&flags).ok().out);
    }
}
