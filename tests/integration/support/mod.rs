//! A folder to work in, and the binary run inside it.

mod compiled;
pub mod spe;
pub mod traces;
pub mod writer;

use std::{
    fmt::Debug,
    fs,
    io::{BufRead, BufReader, Lines, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

pub use compiled::*;
pub use writer::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_perf-sql");

pub fn source_path(relative: &str) -> String {
    format!("{}/{relative}", env!("CARGO_MANIFEST_DIR"))
}

/// A setting that an ignored test needs.
pub fn provided(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("this test needs {name}; docs/architecture.md says what that is")
    })
}

/// Addresses in examples/demo, from `nm` and `objdump`.
pub mod demo {
    pub const GENERATE: u64 = 0x40_1000;
    pub const PARTITION: u64 = 0x40_1072;
    pub const SORT: u64 = 0x40_1123;
    pub const SEARCH: u64 = 0x40_1174;
    pub const PREPARE: u64 = 0x40_11f6;
    pub const RUN: u64 = 0x40_1311;
    pub const STATS: u64 = 0x40_3000;
    pub const BUILD_ID: &[u8] =
        b"\xf7\xc4\x38\x87\xbb\x16\x97\x34\xf0\x70\x11\x08\xd4\xb8\xad\x0f\x45\xd3\x5b\x03";

    /// The code of the binary at `path`, where it was linked for.
    pub fn code(path: &str) -> super::Mapping<'_> {
        super::Mapping {
            offset: 0x1000,
            build_id: BUILD_ID,
            ..super::mapping(GENERATE, 0x1000, path)
        }
    }
}

pub fn demo_bytes() -> Vec<u8> {
    fs::read(source_path("examples/demo")).unwrap()
}

/// examples/demo with another build id.
pub fn demo_built_as(build_id: &[u8; 20]) -> Vec<u8> {
    let mut bytes = demo_bytes();
    let at = bytes
        .windows(20)
        .position(|window| window == demo::BUILD_ID)
        .unwrap();
    bytes[at..at + 20].copy_from_slice(build_id);
    bytes
}

/// The hottest functions of examples/demo.data, as perf report counts them.
pub const DEMO_HOTSPOTS: [&str; 3] = ["partition,90", "search,85", "generate,40"];

pub const APP: Task = (10, 10);

/// A recording in which process 10 has examples/demo mapped.
pub fn with_demo(events: &[Event]) -> Writer {
    let mut writer = Writer::new(events);
    writer.comm(0, APP, "app");
    writer.mmap(0, APP.0, demo::code(&source_path("examples/demo")));
    writer
}

/// `count` samples of process 10, at times 1000, 1001 and so on.
pub fn plain(count: u64) -> Writer {
    let mut writer = with_demo(&[event("cycles", 0)]);
    (0..count).for_each(|index| writer.sample(sample(1000 + index, APP, demo::SORT)));
    writer
}

pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Outcome {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.err);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.err.contains(words),
            "{words:?} is not in: {}",
            self.err
        );
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, words: &str) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.out, self.err);
        self.says(words)
    }

    /// The lines after the header of a run that succeeded.
    #[track_caller]
    pub fn rows(self) -> Vec<String> {
        self.ok().out.lines().skip(1).map(Into::into).collect()
    }
}

/// The binary while it runs, with pipes to it.
pub struct Running {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// Reads on to the first line that is wanted.
    #[track_caller]
    pub fn until(&mut self, is_wanted: impl Fn(&str) -> bool) -> String {
        const MAX_LINES: usize = 5000;
        let mut lines = self.lines.by_ref().take(MAX_LINES).map(Result::unwrap);
        lines
            .find(|line| is_wanted(line))
            .expect("the line never came")
    }

    /// Closes its input, and gives the rest of its lines once it has succeeded.
    #[track_caller]
    pub fn end(mut self) -> Vec<String> {
        drop(self.child.stdin.take());
        let rest = self.lines.by_ref().map(Result::unwrap).collect();
        assert!(self.child.wait().unwrap().success());
        rest
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Place(tempfile::TempDir);

impl Place {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A place whose perf.data is this recording.
    pub fn with(writer: &Writer) -> Self {
        let place = Self::new();
        place.put("perf.data", writer.file());
        place
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap())
            .and_then(|()| fs::write(self.path(name), content))
            .unwrap();
    }

    pub fn inode(&self, name: &str) -> Inode {
        let file = fs::metadata(self.path(name)).unwrap();
        let [major, minor] =
            [libc::major(file.dev()), libc::minor(file.dev())].map(u32::cast_signed);
        Inode {
            major,
            minor,
            number: file.ino(),
            generation: 0,
        }
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path(folder))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// A program that sees none of the user's own settings.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env("HOME", self.0.path())
            .env("TMPDIR", self.0.path())
            .env("OURS", BINARY);
        for name in [
            "XDG_CONFIG_HOME",
            "XDG_STATE_HOME",
            "XDG_CACHE_HOME",
            "DEBUGINFOD_URLS",
            "DEBUGINFOD_CACHE_PATH",
            "PERF_BUILDID_DIR",
            "PERF_SQL_TOKEN",
        ] {
            command.env_remove(name);
        }
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.feed(arguments, b"")
    }

    pub fn feed(&self, arguments: &[&str], input: &[u8]) -> Outcome {
        Outcome::of(self.command(BINARY).args(arguments), input)
    }

    /// Runs a shell script, in which `$OURS` is the binary.
    pub fn sh(&self, script: &str) -> Outcome {
        Outcome::of(self.command("sh").args(["-c", script]), b"")
    }

    /// The rows as CSV, with these further arguments.
    #[track_caller]
    pub fn rows_of(&self, arguments: &[&str], sql: &str) -> Vec<String> {
        self.run(&[arguments, &["--format", "csv", "--verbatim", "-c", sql]].concat())
            .rows()
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.rows_of(&[], sql)
    }

    /// Checks that `inclusive` gives each function the self period that `hotspots` does, for the events with stacks.
    #[track_caller]
    pub fn check_self_periods(&self, input: &str) {
        let listed = |rows: &str| {
            format!(
                "select recording, event, dso, symbol, period from ({rows}) order by 1, 2, 3, 4"
            )
        };
        let of_stacks = self.rows_of(
            &[input],
            &listed("select *, self_period as period from inclusive where self_period > 0"),
        );
        let with_stacks =
            "select distinct recording, event from samples where stack_id is not null";
        let of_samples = format!(
            "select * from hotspots join ({with_stacks}) using (recording, event) where period > 0"
        );
        assert!(!of_stacks.is_empty(), "{input} has no stacks");
        assert_same(
            of_stacks,
            self.rows_of(&[input], &listed(&of_samples)),
            input,
        );
    }

    /// Checks the rows of a statement on perf.data.
    #[track_caller]
    pub fn gives(&self, sql: &str, expected: &[&str]) {
        assert_eq!(self.rows(sql), expected, "{sql}");
    }
}

/// Like `assert_eq`, but shows only the first items that differ.
#[track_caller]
pub fn assert_same<A: PartialEq<B> + Debug, B: Debug>(
    ours: impl IntoIterator<Item = A>,
    theirs: impl IntoIterator<Item = B>,
    what: &str,
) {
    let (ours, theirs) = (Vec::from_iter(ours), Vec::from_iter(theirs));
    ours.iter()
        .zip(&theirs)
        .for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{what}"));
    assert_eq!(ours.len(), theirs.len(), "{what}");
}

pub fn saved_queries() -> Vec<String> {
    Place::new()
        .run(&["--list", "--format", "csv"])
        .rows()
        .iter()
        .map(|row| row.split(',').next().unwrap().into())
        .collect()
}

/// The arguments that print every saved query as CSV.
pub fn all_queries() -> Vec<String> {
    ["--format".into(), "csv".into()]
        .into_iter()
        .chain(
            saved_queries()
                .into_iter()
                .flat_map(|name| ["-q".into(), name]),
        )
        .collect()
}

/// A small recording with rows for nearly every table. Its records are out of time order.
pub fn everything(seed: u64) -> Writer {
    let mut writer = with_demo(&[
        event("cycles", field::CALLCHAIN | field::BRANCHES),
        event("mem", field::MEMORY),
    ]);
    let (switch, waking) = (add_sched_switch(&mut writer), add_sched_waking(&mut writer));
    let (enter, exit) = add_raw_syscalls(&mut writer);
    let mut dice = Dice(seed);
    writer.fork(500, APP, (10, 11));
    writer.fork(600, APP, (12, 12));
    for step in 0..120 {
        let task = [APP, (10, 11), (12, 12)][dice.below(3) as usize];
        let (time, cpu) = (
            1000 + step * 100 + dice.below(30) * 10,
            dice.below(4) as u32,
        );
        let ip =
            [demo::GENERATE + 0x28, demo::SORT, demo::SEARCH + 4, 0x9999][dice.below(4) as usize];
        let chain = [USER, ip, demo::PREPARE + 9, demo::RUN + 20];
        let (chain, branches) = (
            &chain[..2 + dice.below(3) as usize],
            &[[ip, demo::RUN, 1 + dice.below(2)]],
        );
        writer.sample(Sample {
            cpu,
            period: 1 + dice.below(9),
            chain,
            branches,
            ..sample(time, task, ip)
        });
        let source = [source::L1, source::LOCAL_HITM, source::STORE][dice.below(3) as usize];
        writer.sample(Sample {
            event: 1,
            cpu,
            source,
            addr: HEAP + dice.below(24) * 8,
            weight: dice.below(99),
            ..sample(time, task, ip)
        });
        writer.cpu = cpu;
        writer.hit(
            waking,
            time + 1,
            task,
            writer.bytes().name("other thread").halves(&[10, 120, 0]),
        );
        writer.hit(
            switch,
            time + 2,
            task,
            switch_payload(&writer, task.1, dice.below(2), 10 + dice.below(3) as i32),
        );
        writer.hit(
            enter,
            time + 3,
            task,
            writer.bytes().words(&[step % 3, 1, 2, 3, 4, 5, 6]),
        );
        writer.hit(
            exit,
            time + 4 + dice.below(5),
            task,
            writer
                .bytes()
                .words(&[step % 3, dice.below(2).wrapping_neg()]),
        );
        if step == 60 {
            writer.comm(time, task, "renamed");
        }
    }
    writer
}

pub fn add_sched_switch(writer: &mut Writer) -> usize {
    let fields = [
        ("char prev_comm[16]", 16),
        ("pid_t prev_pid", 4),
        ("int prev_prio", 4),
        ("long prev_state", 8),
        ("char next_comm[16]", 16),
        ("pid_t next_pid", 4),
        ("int next_prio", 4),
    ];
    writer.tracepoint(
        "sched:sched_switch",
        &fields,
        r#""prev_state=%s", __print_flags(REC->prev_state & 3, "|", { 0x01, "S" }, { 0x02, "D" })"#,
    )
}

pub fn switch_payload(writer: &Writer, previous: i32, state: u64, next: i32) -> Bytes {
    writer
        .bytes()
        .name("previous task")
        .halves(&[previous, 120])
        .words(&[state])
        .name("the next task")
        .halves(&[next, 120])
}

pub fn add_sched_waking(writer: &mut Writer) -> usize {
    writer.tracepoint(
        "sched:sched_waking",
        &[
            ("char comm[16]", 16),
            ("pid_t pid", 4),
            ("int prio", 4),
            ("int target_cpu", 4),
        ],
        "\"\"",
    )
}

pub fn add_raw_syscalls(writer: &mut Writer) -> (usize, usize) {
    let enter = writer.tracepoint(
        "raw_syscalls:sys_enter",
        &[("long id", 8), ("unsigned long args[6]", 48)],
        "\"\"",
    );
    (
        enter,
        writer.tracepoint(
            "raw_syscalls:sys_exit",
            &[("long id", 8), ("long ret", 8)],
            "\"\"",
        ),
    )
}
