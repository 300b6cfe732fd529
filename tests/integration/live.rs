//! Following a recording as it grows, and keeping only its last seconds.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::FileExt,
};

use crate::support::*;

const SECOND: u64 = 1_000_000_000;
const COUNT: &str = "select count(*), count(symbol) from samples";

fn follow(place: &Place, arguments: &[&str]) -> Running {
    Running::start(
        place
            .command(BINARY)
            .args(["--every", "20ms", "--format", "csv"])
            .args(arguments),
    )
}

#[test]
fn a_pipe_gives_rows_before_it_ends_and_half_a_record_is_no_damage() {
    let (writer, place) = (plain(100), Place::new());
    let stream = writer.pipe();
    let cut = stream.len() - writer.data.len() + writer.offsets[42] + 13;
    let sql = "create table seen as select * from samples; select count(symbol), (select damage from recordings) from seen";
    let mut running = follow(&place, &["-", "--strict", "-c", sql]);
    running.feed(&stream[..cut]);
    running.until(|line| line == "40,");
    running.feed(&stream[cut..]);
    assert_eq!(running.end().last().unwrap(), "100,");
}

#[test]
fn a_file_is_followed_until_perf_has_written_its_header() {
    let (writer, place) = (plain(100), Place::new());
    let (whole, mut file) = (
        writer.file(),
        File::create(place.path("perf.data")).unwrap(),
    );
    let mut unfinished = whole.clone();
    unfinished[48..56].fill(0);
    let cut = writer.data_offset() + writer.offsets[12] + 20;
    let sql = "select count(symbol), min(event), (select damage from recordings) from samples";
    let mut running = follow(&place, &["-c", sql]);
    file.write_all(&unfinished[..cut]).unwrap();
    running.until(|line| line == "10,cpu-clock,");
    // The features come before the header says where the records end.
    file.write_all(&unfinished[cut..]).unwrap();
    running.until(|line| line == "100,cpu-clock,");
    file.write_all_at(&whole[..104], 0).unwrap();
    assert_eq!(running.end().last().unwrap(), "100,cycles,");
}

#[test]
fn a_file_that_nobody_writes_any_more_ends() {
    let place = Place::new();
    place.put("stream.data", plain(7).pipe());
    assert_eq!(
        follow(&place, &["stream.data", "-c", COUNT])
            .end()
            .last()
            .unwrap(),
        "7,7"
    );
    place.put("perf.data", plain(9).file());
    assert_eq!(follow(&place, &["-c", COUNT]).end()[1..], ["9,9"]);
}

#[test]
fn the_last_round_equals_the_batch_result() {
    let (writer, place) = (everything(3), Place::new());
    let mut damaged = writer.pipe();
    let at = damaged.len() - writer.data.len() + writer.offsets[300];
    damaged[at..at + 8].fill(0);
    let cut = writer.pipe()[..damaged.len() - 30].to_vec();
    let script = [
        "trace",
        "inclusive",
        "sched_latency",
        "syscall_summary",
        "stats",
        "health",
    ]
    .map(|name| ["-q", name])
    .concat();
    let arguments = [
        &["-", "--format", "csv", "-c", "select * from samples"],
        &script[..],
    ]
    .concat();
    for stream in [
        writer.pipe(),
        writer.compressed(83, 700).pipe(),
        writer.file(),
        damaged,
        cut,
    ] {
        let batch = place.feed(&arguments, &stream).ok();
        let live = place
            .feed(&[&arguments[..], &["--every", "1h"]].concat(), &stream)
            .ok();
        assert_same(live.out.lines(), batch.out.lines(), "rows");
        assert_eq!(live.err, batch.err);
    }
}

#[test]
fn a_file_gets_the_rows_of_every_round_or_the_last_picture() {
    let (stream, place) = (plain(5).pipe(), Place::new());
    place.put("rounds.jsonl", "old\n");
    let script = "copy (select [symbol] as stack from samples) to 'last.folded'; select 1; select count(*) as n from samples";
    let mut running = follow(&place, &["-", "-c", script, "-o", "rounds.jsonl"]);
    running.feed(&stream);
    (0..3).for_each(|_| _ = running.until(|line| line == "1"));
    running.end();
    let rounds = place.text("rounds.jsonl");
    assert!(
        rounds.lines().count() >= 3 && rounds.ends_with("{\"n\":5}\n") && !rounds.contains("old"),
        "{rounds}"
    );
    assert_eq!(place.text("last.folded"), "sort 5\n");
}

/// A minute in which processes and threads come and go, take other names, and map files over one another.
fn busy_minute(seed: u64) -> Writer {
    let (mut writer, mut dice) = (Writer::new(&[event("cycles", 0)]), Dice(seed));
    let mut living = vec![APP];
    writer.comm(0, APP, "first");
    writer.mmap(0, APP.0, mapping(0x1000, 0x8000, "/first"));
    for step in 1..=3000 {
        let (time, task) = (
            step * SECOND / 50,
            living[dice.below(living.len() as u64) as usize],
        );
        // Few enough to be used again.
        let tid = 100 + dice.below(60) as i32;
        let is_free = living.iter().all(|other| other.0 != tid && other.1 != tid);
        let (name, path) = (format!("name{step}"), format!("/file{step}"));
        match dice.below(12) {
            kind @ 0..3 if is_free && living.len() < 12 => {
                living.push((if kind == 0 { task.0 } else { tid }, tid));
                writer.fork(time, task, living[living.len() - 1]);
            }
            3..6 if living.len() > 3 => {
                writer.exit(time, task, 1);
                living.retain(|other| *other != task);
            }
            6 => writer.comm(time, task, &name),
            7 if living
                .iter()
                .filter(|other| other.0 == task.0)
                .eq([&(task.0, task.0)]) =>
            {
                writer.exec(time, task, &name)
            }
            8..11 => writer.mmap(
                time,
                task.0,
                mapping(
                    0x1000 * (1 + dice.below(8)),
                    0x1000 * (1 + dice.below(3)),
                    &path,
                ),
            ),
            _ => {}
        }
        for &task in &living {
            writer.sample(sample(time + 1, task, 0x1000 + dice.below(0x8000)));
        }
    }
    writer
}

#[test]
fn a_window_has_the_last_samples_as_they_are_without_one() {
    let columns = "select sample_id, time, pid, tid, comm, process, dso from samples";
    for seed in 1..6 {
        let place = Place::with(&busy_minute(seed));
        let expected = place.rows(&format!(
            "{columns} where time > (select max(time) from samples) - 2s"
        ));
        assert_same(
            place.rows_of(&["--window", "2s", "--chunk-size", "20k"], columns),
            expected.clone(),
            "samples",
        );
        let figures = "select (select count(*) from samples), samples, duration, (select min(elapsed) from samples) from recordings";
        assert_eq!(
            place.rows_of(&["--window", "2"], figures),
            [format!("{0},{0},{1},0", expected.len(), 99 * SECOND / 50)]
        );
        for table in ["threads", "mmaps", "comms"] {
            let count = |arguments| {
                place.rows_of(arguments, &format!("select count(*) from {table}"))[0]
                    .parse::<u64>()
                    .unwrap()
            };
            assert!(count(&["--window", "2s"]) * 4 < count(&[]), "{table}");
        }
    }
}

#[test]
fn a_window_on_a_pipe_keeps_its_temporary_files_small() {
    const SAMPLES: u64 = 1_500_000;
    let (mut writer, place) = (with_demo(&[event("cycles", 0)]), Place::new());
    (1..=SAMPLES).for_each(|step| writer.sample(sample(step * SECOND / 10_000, APP, demo::SORT)));
    let sql = "select count(symbol), max(time) / 100000 from samples";
    let mut running = follow(&place, &["-", "--window", "1s", "-c", sql]);
    running.feed(&writer.pipe());
    running.until(|line| line == format!("10000,{SAMPLES}"));
    let maps = fs::read_to_string(format!("/proc/{}/maps", running.child.id())).unwrap();
    let size = |line: &str| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        u64::from_str_radix(end, 16).unwrap() - u64::from_str_radix(start, 16).unwrap()
    };
    let spooled: u64 = maps
        .lines()
        .filter(|line| line.ends_with("(deleted)") && line.contains(" r--s "))
        .map(size)
        .sum();
    assert!(
        (1..writer.data.len() as u64 / 2).contains(&spooled),
        "{spooled}"
    );
}

#[test]
fn a_counter_keeps_its_last_reading_from_before_the_window() {
    let mut writer = with_demo(&[
        event("cycles", field::READ),
        event("instructions", field::READ),
    ]);
    for step in 1..=1000 {
        writer.sample(Sample {
            readings: &[step * 7, step * 11],
            ..sample(step * SECOND / 100, APP, demo::SORT)
        });
    }
    let sql = "select event, count(*), max(period) from samples group by 1 order by 1";
    // Each record is a chunk, so none from before the window is left.
    let rows = Place::with(&writer).rows_of(&["--window", "1s", "--chunk-size", "64"], sql);
    assert_eq!(rows, ["cycles,100,7", "instructions,100,11"]);
}

#[test]
fn what_cannot_be_followed_says_why() {
    let place = Place::with(&plain(3));
    place.run(&["--every", "soon"]).fails(2, "write a duration");
    place.run(&["--window", "0s"]).fails(2, "write a duration");
    place
        .run(&["perf.data", "-", "--every", "1s"])
        .fails(1, "only by itself");
    place
        .feed(&["-", "--every", "1s"], b"not a recording at all")
        .fails(1, "not a perf recording");
    place.run(&["--archive", "kept"]).ok();
    place
        .run(&["kept", "--window", "1s", "-q", "hotspots"])
        .fails(2, "cannot cut an archive");
}

#[test]
fn a_window_moves_on_while_only_other_records_come() {
    let mut writer = plain(3);
    (1..=100).for_each(|step| writer.comm(step * SECOND, APP, "app"));
    let sql = "select count(*), (select count(*) from samples), (select duration from recordings) from records";
    assert_eq!(
        Place::with(&writer).rows_of(&["--window", "5s"], sql),
        ["10,0,"]
    );
}

#[test]
fn a_round_with_nothing_to_draw_yet_is_no_failure() {
    let (writer, place) = (plain(20), Place::new());
    let stream = writer.pipe();
    let cut = stream.len() - writer.data.len() + writer.offsets[5];
    let script =
        "select count(*) from samples; select [symbol] as stack from samples where time > 1010";
    let mut running = follow(&place, &["-", "-c", script, "-o", "x.svg"]);
    running.feed(&stream[..cut]);
    (0..2).for_each(|_| _ = running.until(|line| line == "3"));
    running.feed(&stream[cut..]);
    running.end();
    assert!(place.text("x.svg").contains("sort (9,"));
}
