//! The debuginfod client, against servers on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use crate::support::*;

const ID: &str = "f7c43887bb169734f0701108d4b8ad0f45d35b03";

struct Server {
    url: String,
    requests: Receiver<String>,
}

impl Server {
    /// Connections stay open after `answer`, so one that sends too little stalls.
    fn new(answer: impl Fn(&mut TcpStream) + Send + 'static) -> Self {
        let (listener, (log, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let mut open = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty());
                _ = log.send(lines.collect::<Vec<_>>().join("\n"));
                answer(&mut stream);
                open.push(stream);
            }
        });
        Self { url, requests }
    }

    fn with(status: u16, body: Vec<u8>) -> Self {
        Self::new(move |stream| send(stream, status, body.len(), &body))
    }

    fn asked(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

fn send(stream: &mut TcpStream, status: u16, length: usize, body: &[u8]) {
    _ = write!(
        stream,
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
    );
    _ = stream.write_all(body);
}

/// A sample in `search` of each of these builds, none of which is at hand.
fn missing(build_ids: &[&[u8]]) -> Place {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    for (pid, build_id) in (1..).zip(build_ids) {
        writer.mmap(
            0,
            pid,
            Mapping {
                build_id,
                ..demo::code("/opt/gone/app")
            },
        );
        writer.sample(sample(5, (pid, pid), demo::SEARCH));
    }
    Place::with(&writer)
}

fn run(place: &Place, settings: &str, flag: &str) -> Outcome {
    let sql = "select coalesce(symbol, (select min(status) from dsos where dso = 'app')) from samples limit 1";
    place.sh(&format!(
        "no_proxy='*' NO_PROXY='*' {settings} $OURS {flag} --format tsv -c \"{sql}\""
    ))
}

/// The first sample's symbol, or else why it has none.
fn answer(place: &Place, urls: &str, settings: &str) -> String {
    run(
        place,
        &format!("DEBUGINFOD_URLS='{urls}' {settings}"),
        "--debuginfod",
    )
    .rows()
    .concat()
}

#[test]
fn it_is_asked_only_with_its_flag_and_only_once() {
    let (place, server) = (missing(&[demo::BUILD_ID]), Server::with(200, demo_bytes()));
    assert!(
        run(&place, &format!("DEBUGINFOD_URLS={}", server.url), "").rows()[0]
            .contains("use --debuginfod")
    );
    assert_eq!(server.asked().len(), 0);
    place.put("headers", "\u{feff}X-Token: secret\r\n \r\nAccept: */*\r\n");
    let settings = "DEBUGINFOD_TIMEOUT=0 DEBUGINFOD_CACHE_PATH= DEBUGINFOD_HEADERS_FILE=headers";
    assert_eq!(answer(&place, &server.url, settings), "search");
    let request = server.asked().concat();
    assert!(
        request.starts_with(&format!("GET /buildid/{ID}/executable"))
            && request.contains("x-token: secret")
    );
    assert_eq!(
        (answer(&place, &server.url, ""), server.asked().len()),
        ("search".into(), 0)
    );
    assert_eq!(place.names_in(".cache/debuginfod_client"), [ID]);
}

#[test]
fn a_folder_serves_a_short_build_id_that_the_recording_pads() {
    let mut padded = [0; 20];
    padded[..8].fill(0xab);
    let mut bytes = demo_built_as(&padded);
    // The note's header gives the length of the id.
    let at = bytes
        .windows(20)
        .position(|window| window == padded)
        .unwrap();
    bytes[at - 12] = 8;
    let place = missing(&[&padded]);
    place.put("served/buildid/abababababababab/executable", bytes);
    assert_eq!(
        answer(
            &place,
            &format!("file://{}/", place.path("served").display()),
            ""
        ),
        "search"
    );
}

#[test]
fn a_miss_is_remembered_for_as_long_as_the_cache_says() {
    let (place, server) = (missing(&[demo::BUILD_ID]), Server::with(404, Vec::new()));
    for (seconds, requests) in [("600", 2), ("600", 0), ("0", 2)] {
        place.put(".cache/debuginfod_client/cache_miss_s", seconds);
        assert!(answer(&place, &server.url, "").ends_with("debuginfod: no server has it"));
        assert_eq!(server.asked().len(), requests);
    }
}

#[test]
fn a_dead_server_is_given_up_once_and_the_next_one_serves() {
    for limit in ["DEBUGINFOD_TIMEOUT=1", "DEBUGINFOD_MAXTIME=1"] {
        let (dead, alive) = (Server::new(|_| {}), Server::with(200, demo_bytes()));
        let place = missing(&[demo::BUILD_ID, &[1; 20], &[2; 20]]);
        assert_eq!(
            answer(&place, &format!("{} {}", dead.url, alive.url), limit),
            "search"
        );
        assert_eq!(dead.asked().len(), 1);
    }
}

#[test]
fn a_failure_shows_in_the_status_and_leaves_no_file() {
    let stalling = || Server::new(|stream| send(stream, 200, 1 << 20, b"\x7fELF"));
    let dripping = Server::new(|stream| {
        send(stream, 200, 1 << 20, b"");
        while stream.write_all(b"x").is_ok() {
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    for (server, settings, cause) in [
        (
            stalling(),
            "DEBUGINFOD_TIMEOUT=1",
            "raise DEBUGINFOD_TIMEOUT",
        ),
        (dripping, "DEBUGINFOD_TIMEOUT=1", "raise DEBUGINFOD_TIMEOUT"),
        (
            stalling(),
            "DEBUGINFOD_MAXTIME=1",
            "raise DEBUGINFOD_MAXTIME",
        ),
        (
            Server::with(200, demo_bytes()),
            "DEBUGINFOD_MAXSIZE=1000",
            "raise DEBUGINFOD_MAXSIZE",
        ),
        (
            Server::with(200, demo_built_as(&[1; 20])),
            "",
            "other than a file with that build id",
        ),
        (Server::with(503, Vec::new()), "", "status 503"),
    ] {
        let place = missing(&[demo::BUILD_ID]);
        let status = answer(
            &place,
            &server.url.replace("//", "//user:secret@"),
            settings,
        );
        assert!(
            status.contains(cause) && !status.contains("secret"),
            "{status}"
        );
        assert_eq!(place.sh("find . -type f").ok().out, "./perf.data\n");
    }
}

#[test]
fn a_setting_that_makes_no_sense_is_named() {
    let place = missing(&[demo::BUILD_ID]);
    run(
        &place,
        "DEBUGINFOD_URLS=file:///none DEBUGINFOD_MAXSIZE=1G",
        "--debuginfod",
    )
    .fails(2, "DEBUGINFOD_MAXSIZE");
    place.put("headers", "secret\n");
    run(
        &place,
        "DEBUGINFOD_URLS=file:///none DEBUGINFOD_HEADERS_FILE=headers",
        "--debuginfod",
    )
    .fails(1, "line 1");
}

#[test]
fn a_source_file_is_fetched_once() {
    let place = Place::with(&plain(1));
    place.put(
        &format!("root{}", source_path("examples/demo")),
        demo_bytes(),
    );
    let server = Server::with(200, std::fs::read(source_path("examples/demo.c")).unwrap());
    let script = format!(
        "no_proxy='*' NO_PROXY='*' DEBUGINFOD_URLS={} $OURS --debuginfod --symfs root --format tsv \
         -c 'select source from annotate limit 1'",
        server.url
    );
    for _ in 0..2 {
        assert_eq!(place.sh(&script).rows(), ["void sort(int low, int high) {"]);
    }
    let asked = server.asked();
    assert_eq!(asked.len(), 1, "{asked:?}");
    assert!(
        asked[0].starts_with(&format!("GET /buildid/{ID}/source/demo.c ")),
        "{asked:?}"
    );
}
