//! A damaged recording gives its whole records and one warning. Other files get one line.

use crate::support::*;

/// The times of the samples, and the warning.
fn read(bytes: &[u8], chunk_size: &str) -> (Vec<u64>, String) {
    let place = Place::new();
    place.put("perf.data", bytes);
    let outcome = place.run(&[
        "--format",
        "csv",
        "--chunk-size",
        chunk_size,
        "-c",
        "select time from samples",
    ]);
    let warning = outcome.err.clone();
    assert_eq!(warning.lines().count(), 1, "{warning}");
    place
        .run(&["--strict", "-c", "select 1"])
        .fails(1, "--strict");
    (
        outcome
            .rows()
            .iter()
            .map(|time| time.parse().unwrap())
            .collect(),
        warning,
    )
}

/// Where sample `index` of [`plain`] starts in its file.
fn offset(writer: &Writer, index: usize) -> usize {
    writer.data_offset() + writer.offsets[2 + index]
}

#[test]
fn a_killed_recorder_and_a_cut_file_keep_their_whole_records() {
    let writer = plain(20);
    let mut bytes = writer.file()[..offset(&writer, 15) + 20].to_vec();
    let (times, warning) = read(&bytes, "1M");
    assert_eq!(times, Vec::from_iter(1000..1015));
    assert!(
        warning.contains(&format!(
            "cut short at offset {}, 20 bytes skipped",
            offset(&writer, 15)
        )),
        "{warning}"
    );
    bytes[48..56].fill(0);
    let (times, warning) = read(&bytes, "1M");
    assert_eq!(times, Vec::from_iter(1000..1015));
    assert!(warning.contains("killed"), "{warning}");
}

#[test]
fn text_after_a_stream_is_skipped() {
    let (times, warning) = read(
        &[&plain(3).pipe()[..], b"[ perf record: Woken up 1 times ]\n"].concat(),
        "1M",
    );
    assert_eq!(times, [1000, 1001, 1002]);
    assert!(
        warning.contains("text follows") && warning.contains("34 bytes"),
        "{warning}"
    );
}

#[test]
fn a_false_size_loses_only_its_record() {
    let writer = plain(2000);
    for size in [0u16, 4, 48, 112, 0xfff8, 0xffff] {
        let mut bytes = writer.file();
        bytes[offset(&writer, 50) + 6..][..2].copy_from_slice(&size.to_le_bytes());
        for chunk_size in ["1M", "40"] {
            let (times, warning) = read(&bytes, chunk_size);
            assert_eq!(
                times,
                Vec::from_iter((1000..3000).filter(|&time| time != 1050)),
                "size {size}"
            );
            assert!(
                warning.contains(&format!("offset {}, 56 bytes skipped", offset(&writer, 50))),
                "{warning}"
            );
        }
    }
}

#[test]
fn no_row_is_invented_from_a_damaged_stretch() {
    let (writer, mut dice) = (plain(300), Dice(7));
    let mut bytes = writer.file();
    let stretch = offset(&writer, 100)..offset(&writer, 200);
    bytes[stretch.clone()].fill_with(|| dice.below(256) as u8);
    // One record that looks whole is not enough to resume at.
    bytes[stretch.start + 800..][..56].copy_from_slice(&writer.file()[offset(&writer, 5)..][..56]);
    for chunk_size in ["1M", "64"] {
        let (times, warning) = read(&bytes, chunk_size);
        assert_eq!(times, Vec::from_iter((1000..1100).chain(1200..1300)));
        assert!(warning.contains("5600 bytes skipped"), "{warning}");
    }
}

#[test]
fn old_records_in_the_unused_part_of_stack_dumps_stay_out() {
    let events = [event("cycles", field::DUMP)];
    let (mut old, mut writer, mut dump) = (Writer::new(&events), with_demo(&events), [0; 512]);
    old.sample(Sample {
        dump: &dump,
        ..sample(7, APP, demo::SORT)
    });
    // Each dump holds the start of a sample that is as long as the real ones, so the old ones form a chain too.
    dump[128..256].copy_from_slice(&old.data[..128]);
    (1000..1040).for_each(|time| {
        writer.sample(Sample {
            dump: &dump,
            ..sample(time, APP, demo::SORT)
        })
    });
    let mut bytes = writer.file();
    bytes[offset(&writer, 10) + 6..][..2].fill(0);
    for chunk_size in ["1M", "40", "200"] {
        assert_eq!(
            read(&bytes, chunk_size).0,
            Vec::from_iter((1000..1010).chain(1011..1040))
        );
    }
}

#[test]
fn other_files_get_their_cause_and_a_remedy() {
    let place = Place::new();
    let cases: [(&[u8], _); 5] = [
        (b"", "empty"),
        (&[0; 4096], "zeroed"),
        (b"#!/bin/sh\necho hello\n", "not a perf recording"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0", "decompress"),
        (&plain(1).file()[..60], "header"),
    ];
    for (bytes, cause) in cases {
        place.put("perf.data", bytes);
        let message = place.run(&["-c", "select 1"]).fails(1, cause).err;
        assert!(
            message.lines().count() == 1 && message.contains("perf.data") && message.contains(';'),
            "{message}"
        );
    }
    place
        .run(&["absent.data", "-c", "select 1"])
        .fails(1, "absent.data: no such file");
}

#[test]
fn a_file_that_may_not_be_read_names_sudo() {
    use std::os::unix::{fs::PermissionsExt, process::CommandExt};
    let place = Place::with(&plain(1));
    let set_mode = |name, mode| {
        std::fs::set_permissions(place.path(name), PermissionsExt::from_mode(mode)).unwrap()
    };
    set_mode("perf.data", 0);
    let mut command = place.command(BINARY);
    if std::fs::File::open(place.path("perf.data")).is_ok() {
        // Root reads anything, so another user runs a copy that they can reach.
        std::fs::hard_link(BINARY, place.path("copy"))
            .or_else(|_| std::fs::copy(BINARY, place.path("copy")).map(drop))
            .unwrap();
        set_mode(".", 0o755);
        command = place.command("./copy");
        command.uid(65534);
    }
    Outcome::of(command.args(["-c", "select 1"]), b"").fails(1, "sudo");
}
