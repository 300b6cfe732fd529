//! The shell, driven through a pseudo-terminal.

use std::os::unix::fs::PermissionsExt;

use rexpect::session::{PtySession, spawn_command};

use crate::support::*;

const PROMPT: &str = "perf-sql> ";
const ENDLESS: &str = "select count(*) from range(1_000_000_000_000) where value % 7 = 9;";

struct Shell(PtySession);

impl Shell {
    /// A terminal of 80 by 24 without colour.
    fn on(place: &Place, arguments: &str) -> Self {
        let mut command = place.command("sh");
        // Tests that run in the background inherit an ignored Ctrl-C.
        command.args([
            "-c",
            &format!("stty cols 80 rows 24; exec env --default-signal=INT $OURS {arguments}"),
        ]);
        command
            .env("TERM", "xterm")
            .env("NO_COLOR", "1")
            .env("PAGER", "head -n 30 > paged")
            .env("EDITOR", "sed -i s/111/222/");
        Self(spawn_command(command, Some(60_000)).unwrap())
    }

    fn start(place: &Place) -> Self {
        let mut shell = Self::on(place, "");
        shell.expect(PROMPT);
        shell
    }

    /// The output up to `text`.
    #[track_caller]
    fn expect(&mut self, text: &str) -> String {
        self.0.exp_string(text).unwrap()
    }

    fn keys(&mut self, keys: &str) {
        self.0.send(keys).and_then(|_| self.0.flush()).unwrap();
    }

    /// Types a line, and returns what is printed before the next prompt.
    #[track_caller]
    fn enter(&mut self, line: &str) -> String {
        self.keys(&format!("{line}\r"));
        self.expect("\n");
        self.expect(PROMPT)
    }

    #[track_caller]
    fn shows(&mut self, line: &str, text: &str) {
        let output = self.enter(line);
        assert!(
            output.contains(text),
            "{line}: {text:?} is not in {output:?}"
        );
    }
}

#[test]
fn it_opens_with_a_summary_and_keeps_private_history() {
    let place = Place::with(&everything(1));
    let mut shell = Shell::on(&place, "");
    let banner = shell.expect(PROMPT);
    assert!(
        ["testhost", "120 cycles", ".run c2c"]
            .iter()
            .all(|words| banner.contains(words)),
        "{banner}"
    );
    shell.keys("select 'a;\rb' as x, 6 *\r");
    shell.expect("6 *");
    shell.expect("...> ");
    shell.shows("7 as y;", "a;\\nb  42");
    shell.keys("\x04");
    shell.0.exp_eof().unwrap();
    let history = place.path(".local/state/perf-sql/history");
    assert_eq!(history.metadata().unwrap().permissions().mode() & 0o077, 0);
    let mut shell = Shell::start(&place);
    shell.keys("\x12as y\r");
    shell.expect("a;\\nb  42");
}

#[test]
fn tab_completes_what_fits_the_place() {
    let place = Place::with(&everything(1));
    place.put("script.sql", "select 1234 + 1;");
    let mut shell = Shell::start(&place);
    shell.shows("sel\t count(*) fr\t mem_sam\t;", "120");
    shell.shows("select count(*) from hotsp\t whe\t perc\t > 200;", "0");
    shell.shows(
        "select 1 from sched.sched_sw\t s where s.next_pi\t = 12 limit 1;",
        "(1 row)",
    );
    shell.shows("select errno_n\t2);", "ENOENT");
    shell.shows(".rea\t scri\t", "1235");
    shell.shows(".run timel\t buc\t1s ev\tmem", "(1 row");
}

#[test]
fn it_carries_on_after_errors_and_cancellations() {
    let place = Place::with(&plain(3));
    let mut shell = Shell::start(&place);
    shell.shows(
        "select comn from samples;",
        "did you mean comm?\r\n  select comn from samples\r\n         ^^^^",
    );
    shell.shows(".tabels", "did you mean .tables?");
    for statement in [
        ENDLESS,
        "copy (select * from range(1_000_000_000_000)) to 'out.parquet';",
    ] {
        shell.keys(&format!("{statement}\r"));
        shell.expect("reading");
        shell.keys("\x03");
        shell.expect("cancelled");
        shell.expect(PROMPT);
    }
    shell.keys("select nonsense\x03");
    shell.expect("\n");
    shell.expect(PROMPT);
    shell.shows("select count(*) + 1000 from samples;", "1003");
    assert_eq!(place.names_in("."), [".local", "perf.data"]);
}

#[test]
fn leaving_the_pager_ends_the_query() {
    let place = Place::with(&plain(1));
    let mut shell = Shell::start(&place);
    assert!(
        !shell
            .enter("select * from range(1_000_000_000_000);")
            .contains("error")
    );
    assert_eq!(
        place.text("paged").lines().last().map(str::trim),
        Some("27")
    );
}

#[test]
fn a_replaced_or_cut_recording_is_reopened() {
    let place = Place::with(&plain(5000));
    let mut shell = Shell::start(&place);
    shell.enter("create view latest as select max(time) as time from samples;");
    place.put("perf.data", plain(7).file());
    let output = shell.enter("select * from latest;");
    assert!(
        output.contains("reopened") && output.contains("1006"),
        "{output}"
    );
    place.put("perf.data", "");
    shell.shows("select * from latest;", "empty");
    place.put("perf.data", plain(2).file());
    shell.shows("select * from latest;", "1001");
}

#[test]
fn commands_do_what_their_help_says() {
    let place = Place::with(&plain(3));
    place.put("other.data", plain(41).file());
    let mut shell = Shell::start(&place);
    shell.shows("\\d lost", "BIGINT");
    shell.shows(".functions regexp", "regexp_like");
    shell.enter(".set n=111");
    shell.enter("select $n + 111 as sum;");
    shell.shows(".edit", "333");
    shell.shows(".export last.csv", "wrote 1 row");
    assert_eq!(place.text("last.csv"), "sum\n333\n");
    shell.shows(".open other.data", "41 cycles");
    for line in [
        ".output all.jsonl",
        "select 1 as a;",
        "select count(*) as b from samples;",
        ".output",
        "\\x",
        ".timer on",
    ] {
        shell.enter(line);
    }
    assert_eq!(place.text("all.jsonl"), "{\"a\":1}\n{\"b\":41}\n");
    shell.shows("select 5 as five;", "five  5\r\ntime: ");
    shell.keys("\\q\r");
    shell.0.exp_eof().unwrap();
}

#[test]
fn tables_fit_the_screen() {
    let (mut writer, place) = (everything(1), Place::new());
    writer.comm(9000, (12, 12), "\x1b[2J日本");
    place.put("perf.data", writer.file());
    place.put(
        "show.sql",
        "select tid, comm, null as nothing, '' as empty from threads;
         select 'std::vector<std::pair<' || repeat('very_long_name, ', 9) || '>>::push_back' as symbol, unsigned(255) as ip;
         select * exclude (dso_path, source_file, stack_status, file_offset, sample_id, stack_id, function_id, type_id) from samples limit 2;
         select * from tasks;
         select * exclude (line_id) from c2c;
         select * from syscall_summary;
         select max(duration) as worst, count(duration) as duration, percentile_cont(result, 1) from syscall_spans;
         select problem, advice from health where advice is not null and problem <> 'short stacks' limit 2;
         .tables",
    );
    let screen = Shell::on(&place, "-f show.sql 2>/dev/null")
        .0
        .exp_eof()
        .unwrap()
        .replace('\r', "");
    // The terminal's reader gives each byte as a character.
    let screen = String::from_utf8(screen.chars().map(|byte| byte as u8).collect()).unwrap();
    assert!(
        !screen.contains('\x1b') && screen.lines().all(|line| line.chars().count() <= 80),
        "{screen}"
    );
    insta::assert_snapshot!(screen);
}

#[test]
fn tab_completes_the_recordings_names_inside_quotes() {
    let mut writer = everything(1);
    writer.comm(9000, (12, 12), "it's mine");
    let place = Place::with(&writer);
    let mut shell = Shell::start(&place);
    shell.shows(
        "select distinct upper(symbol) from samples where symbol='gen\t';",
        "GENERATE",
    );
    shell.shows(
        "select count(*) > 0 from samples where stack && ['prep\t'];",
        "true",
    );
    shell.shows(
        "select distinct upper(comm) from samples where comm = 'it\t';",
        "IT'S MINE",
    );
    shell.shows(
        "select upper(event) from events where event in ('cy\t');",
        "CYCLES",
    );
    shell.shows(".run callers symbol=sea\t", "prepare");
}

#[test]
fn commands_have_the_names_of_other_shells() {
    let place = Place::with(&plain(3));
    let script = ".mode tabs\n.shell echo \"a  b\" 'c;' > said\n\\timing on\nselect 1 as a, 2 as b;\n\\dt\n\\! exit 3\nselect 'unreached'";
    let outcome = place
        .run(&["-c", script])
        .fails(1, "exit status: 3")
        .says("time: ");
    assert!(
        outcome.out.starts_with("a\tb\n1\t2\n")
            && outcome.out.contains("samples\t3")
            && !outcome.out.contains("unreached"),
        "{}",
        outcome.out
    );
    assert_eq!(place.text("said"), "a  b c;\n");
}

#[test]
fn units_survive_aggregates_and_only_clocks_have_periods_of_time() {
    let mut writer = with_demo(&[event("cpu-clock:u", 0), event("cycles", 0)]);
    for (event, time) in [(0, 1000), (1, 2_001_000)] {
        writer.sample(Sample {
            event,
            period: 250_000,
            ..sample(time, APP, demo::SORT)
        });
    }
    let place = Place::with(&writer);
    let mut shell = Shell::start(&place);
    shell.shows("select round(avg(elapsed)) from samples;", "1.000 ms");
    shell.shows(
        "select quantile_cont(elapsed, [0.25, 1]) q from samples;",
        "s, 2.000 ms]",
    );
    shell.shows(
        "select max(time) - min(time) as span, span / 1ms as n from samples;",
        "2.000 ms  ",
    );
    let periods = shell.enter("select period, event from hotspots;");
    assert!(
        periods.contains("s  cpu-clock:u") && periods.contains("250000  cycles"),
        "{periods}"
    );
}

#[test]
fn a_cut_keeps_what_tells_stacks_apart_and_the_names_of_a_deep_tree() {
    let place = Place::with(&plain(1));
    let mut shell = Shell::start(&place);
    place.put("view.sql", "create view s as select ['leaf'] || array_repeat('inner_call', 12) || [own] || array_repeat('outer_call', 12) as stack from unnest(['first_own', 'second_own']) t(own);");
    shell.enter(".read view.sql");
    for sql in ["select stack from s;", "select fold(stack) from s;"] {
        let shown = shell.enter(sql);
        assert!(
            ["first_own", "second_own", "leaf"]
                .iter()
                .all(|name| shown.contains(name)),
            "{shown}"
        );
    }
    shell.shows(
        "select repeat('  ', 64) || 'deep_function' as tree;",
        "deep_function",
    );
}

#[test]
fn a_growing_recording_is_drawn_in_place_until_ctrl_c() {
    use std::io::Write;
    let (place, writer) = (Place::new(), plain(60));
    let (stream, mut file) = (
        writer.pipe(),
        std::fs::File::create(place.path("perf.data")).unwrap(),
    );
    let cut = stream.len() - writer.data.len() + writer.offsets[12];
    file.write_all(&stream[..cut]).unwrap();
    let mut shell = Shell::start(&place);
    shell.shows(".watch", "no query to watch");
    shell.enter("select 'n=' || count(*) from samples;");
    shell.keys(".watch 50ms\r");
    shell.expect("\x1b[H\x1b[2Kperf.data: 10 samples");
    file.write_all(&stream[cut..]).unwrap();
    shell.expect("n=60");
    shell.keys("\x03");
    shell.expect(PROMPT);
    shell.shows("select 'all ' || count(*) from samples;", "all 60");

    let mut top = Shell::on(&place, "--every 50ms -c 'select time from samples'");
    top.expect("60 samples");
    let frame = top.expect("more lines do not fit");
    assert!(
        frame.contains("1010") && frame.lines().count() < 24,
        "{frame}"
    );
    top.keys("\x03");
    top.expect("(60 rows)");
}
