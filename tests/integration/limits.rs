//! Extreme input gets an answer or a clear refusal, within a cap on memory and CPU time.

use crate::support::*;

/// The caps are far above the need, so they catch only a cost that grows out of proportion.
fn capped(place: &Place, flags: &str, sql: &str) -> Outcome {
    place.put("capped.sql", sql);
    place.sh(&format!(
        "ulimit -d 4000000; ulimit -t 200; $OURS --threads 2 --format csv {flags} -f capped.sql"
    ))
}

#[test]
fn a_zstd_bomb_is_refused() {
    let mut writer = plain(0);
    // One long run of equal bytes compresses best, and reads as records of the size that its bytes spell.
    writer.data = vec![0x80; 400 << 20];
    capped(&Place::with(&writer.compressed(83, 60_000)), "", "select 1")
        .fails(1, "limit of 2000 to 1");
}

#[test]
fn absurd_counts_in_a_header_allocate_nothing() {
    let mut writer = plain(2);
    for feature in [7, 11, 13, 14, 16, 17, 20, 22, 30] {
        writer.features.insert(feature, vec![0xff; 64]);
    }
    assert_eq!(
        capped(
            &Place::with(&writer),
            "",
            "select count(*) from samples, (select max(cpu) from cpus)"
        )
        .rows(),
        ["2"]
    );
    for word in 2..7 {
        let (place, mut bytes) = (Place::new(), plain(2).file());
        bytes[word * 8..][..8].fill(0x7f);
        place.put("perf.data", bytes);
        let outcome = capped(&place, "--strict", "select 1");
        assert_eq!(outcome.status, Some(1), "word {word}: {}", outcome.err);
    }
}

#[test]
fn a_cycle_of_parents_is_still_a_tree() {
    let mut writer = plain(0);
    [(1, 2), (2, 3), (3, 1), (4, 4)]
        .into_iter()
        .for_each(|(parent, child)| writer.fork(0, (parent, parent), (child, child)));
    assert_eq!(
        capped(
            &Place::with(&writer),
            "",
            "select count(*), max(depth) from tasks"
        )
        .rows(),
        ["5,2"]
    );
}

#[test]
fn deep_and_wide_trees_have_right_totals() {
    let mut writer = plain(0);
    for pid in 11..10_011 {
        writer.fork(pid as u64, (pid - 1, pid - 1), (pid, pid));
        writer.sample(sample(pid as u64, (pid, pid), demo::SORT));
    }
    let sql = "select count(*), max(subtree_samples), sum(subtree_samples) from task_counters";
    assert_eq!(
        capped(&Place::with(&writer), "", sql).rows(),
        ["10001,10000,50015000"]
    );
}

#[test]
fn many_forks_share_many_mappings() {
    let mut writer = plain(0);
    (0..1000).for_each(|index| {
        writer.mmap(
            1,
            10,
            mapping(HEAP + index * 4096, 4096, &format!("/lib{index}")),
        )
    });
    for pid in 11..100_011 {
        writer.fork(2, APP, (pid, pid));
        writer.sample(sample(3, (pid, pid), HEAP + pid as u64 % 1000 * 4096));
    }
    let sql = "select (select count(distinct dso) from samples), count(*), sum(samples) from tasks";
    assert_eq!(
        capped(&Place::with(&writer), "", sql).rows(),
        ["1000,100001,100000"]
    );
}

#[test]
fn a_million_mappings_in_one_process() {
    let mut writer = plain(0);
    for index in 0..1_000_000 {
        writer.mmap(
            1 + index,
            10,
            mapping(
                HEAP + index * 4096,
                8192,
                ["/even", "/odd"][index as usize % 2],
            ),
        );
    }
    [2, 2_000_000]
        .into_iter()
        .for_each(|time| writer.sample(sample(time, APP, HEAP + 2 * 4096)));
    assert_eq!(
        capped(&Place::with(&writer), "", "select dso from samples").rows(),
        ["odd", "even"]
    );
}

#[test]
fn deep_sql_is_answered_or_refused() {
    let place = Place::with(&plain(1));
    capped(
        &place,
        "",
        &format!("select {}1{}", "(".repeat(100_000), ")".repeat(100_000)),
    )
    .fails(1, "limit");
    capped(&place, "", &format!("select 1{}", " + 1".repeat(100_000))).fails(1, "limit");
    capped(
        &place,
        "",
        &format!("select 1{}", " union all select 1".repeat(10_000)),
    )
    .fails(1, "limit");
    assert_eq!(
        capped(
            &place,
            "",
            &format!("select period{} from samples", " + 1".repeat(300))
        )
        .rows(),
        ["301"]
    );
}

#[test]
fn a_fifo_or_a_device_named_as_a_library_is_not_opened() {
    let (place, mut writer) = (Place::new(), plain(0));
    place.sh("mkfifo pipe.so").ok();
    for (index, path) in (1..).zip([place.path("pipe.so").to_str().unwrap(), "/dev/null", "/"]) {
        writer.mmap(
            1,
            10,
            Mapping {
                build_id: &[index as u8; 20],
                ..mapping(index << 12, 4096, path)
            },
        );
        writer.sample(sample(2, APP, index << 12));
    }
    place.put("perf.data", writer.file());
    assert_eq!(
        capped(&place, "", "select count(*), count(symbol) from samples").rows(),
        ["3,0"]
    );
}

#[test]
fn sorts_groups_and_joins_spill_and_clean_up() {
    let place = Place::with(&plain(1));
    let limit = "--memory-limit 48M";
    let texts = "(select value, repeat('x', 40) || value as text from range(900_000))";
    assert_eq!(
        capped(
            &place,
            limit,
            &format!("select value from {texts} order by text desc")
        )
        .rows()[0],
        "99999"
    );
    assert_eq!(
        capped(
            &place,
            limit,
            &format!(
                "select count(*), sum(n) from (select text, count(*) as n from {texts} group by 1)"
            )
        )
        .rows(),
        ["900000,900000"]
    );
    assert_eq!(
        capped(
            &place,
            limit,
            &format!(
                "select count(*), max(a.value - b.value) from {texts} a join {texts} b using (text)"
            )
        )
        .rows(),
        ["900000,0"]
    );
    capped(
        &place,
        limit,
        &format!("select cardinality(array_agg(text || text)) from {texts}"),
    )
    .fails(1, "--memory-limit");
    assert_eq!(place.names_in("."), ["capped.sql", "perf.data"]);
}
