//! Memory samples and cache line contention.

use crate::support::*;

fn access(writer: &mut Writer, task: Task, addr: u64, source: u64) {
    writer.sample(Sample {
        addr,
        source,
        weight: 100,
        cpu: task.1 as u32 % 4,
        ..sample(5, task, demo::SORT)
    });
}

fn writer() -> Writer {
    with_demo(&[event("mem", field::MEMORY)])
}

#[test]
fn planted_sharing_is_identified() {
    let mut writer = contention(3000);
    // Loads alone cannot tell who wrote.
    [APP, (10, 11)]
        .into_iter()
        .for_each(|task| access(&mut writer, task, HEAP + 3 * 64, source::LOCAL_HITM));
    let sql = format!(
        "select cacheline - {HEAP}, sharing from c2c where cacheline < {HEAP} + 256 order by 1"
    );
    Place::with(&writer).gives(&sql, &["0,false", "64,true", "128,mixed", "192,unknown"]);
}

#[test]
fn lines_are_counted_and_ranked() {
    let mut writer = writer();
    let accesses = [
        (0, source::LOCAL_HITM),
        (8, source::LOCAL_HITM),
        (8, source::STORE),
        (16, source::L1),
        (64, source::REMOTE_HITM),
        (128, source::L1),
        (192, source::LOCAL_PEER),
    ];
    accesses
        .into_iter()
        .for_each(|(offset, source)| access(&mut writer, APP, 4096 + offset, source));
    let place = Place::with(&writer);
    let counts = "select cacheline, records, loads, stores, local_hitm, remote_hitm, round(hitm_percent) from c2c";
    place.gives(
        counts,
        &[
            "4096,4,3,1,2,0,67.0",
            "4160,1,1,0,0,1,33.0",
            "4288,1,1,0,0,0,0.0",
        ],
    );
    place.gives(
        "select cacheline from c2c(by => 'remote') limit 1",
        &["4160"],
    );
    place.gives(
        "select cacheline, records from c2c(line_size => 128)",
        &["4096,5", "4224,2"],
    );
    place.gives(
        "select loads, stores, local_hitm, remote_hitm, local_peer, loads_l1, shared_lines from c2c_summary",
        &["6,1,2,1,1,2,3"],
    );
    let detail = "select line_offset, symbol, records, mean_local_hitm, cpus, nodes from c2c_detail(cacheline => 0x1000)";
    place.gives(
        detail,
        &["0,sort,1,100.0,2,1", "8,sort,2,100.0,2,1", "16,sort,1,,2,1"],
    );
    place.gives(
        "select loads, latency_p99 from mem_levels where level = 'L1'",
        &["2,100.0"],
    );
    writer.set_arch("aarch64");
    Place::with(&writer).gives("select cacheline from c2c limit 1", &["4288"]);
}

#[test]
fn a_line_is_the_same_memory() {
    let (mut writer, other) = (writer(), (20, 20));
    for (pid, shared_at) in [(10, 0x10_0000), (20, 0x90_0000)] {
        writer.mmap(
            1,
            pid,
            Mapping {
                is_data: true,
                ..mapping(HEAP, 0x1000, "[heap]")
            },
        );
        writer.mmap(
            1,
            pid,
            Mapping {
                is_data: true,
                is_shared: true,
                inode: inode(5),
                ..mapping(shared_at, 0x1000, "/dev/shm/ring")
            },
        );
        writer.mmap(
            1,
            pid,
            Mapping {
                is_data: true,
                inode: inode(6),
                ..mapping(0x50_0000, 0x1000, "/lib/private.so")
            },
        );
    }
    let accesses = [
        (APP, HEAP),
        (other, HEAP),
        (APP, 0x10_0040),
        (other, 0x90_0048),
        (APP, 0x50_0000),
        (other, 0x50_0000),
    ];
    accesses
        .into_iter()
        .for_each(|(task, addr)| access(&mut writer, task, addr, source::LOCAL_HITM));
    Place::with(&writer).gives(
        "select data_dso, count(distinct line_id) from mem_samples group by 1 order by 1",
        &["[heap],2", "private.so,2", "ring,1"],
    );
}

#[test]
fn a_level_number_alone_describes_a_load() {
    const LOAD: u64 = 2;
    const REMOTE: u64 = 1 << 37;
    let mut writer = writer();
    let sources = [
        LOAD | 2 << 33,
        LOAD | 13 << 33 | REMOTE,
        LOAD | 11 << 33 | REMOTE | 16 << 19,
        LOAD | 3 << 33 | 2 << 38,
        1,
    ];
    sources
        .into_iter()
        .for_each(|source| access(&mut writer, APP, 64, source));
    let expected = [
        "load,L2,false,false",
        "load,remote RAM,false,false",
        "load,remote cache,true,false",
        "load,L3,false,true",
        ",,false,false",
    ];
    Place::with(&writer).gives(
        "select op, level, remote_hitm, local_peer from mem_samples",
        &expected,
    );
}

#[test]
fn a_static_object_has_its_member_named() {
    let mut writer = writer();
    writer.mmap(
        0,
        10,
        Mapping {
            start: 0x40_2000,
            offset: 0x2000,
            is_data: true,
            ..demo::code(&source_path("examples/demo"))
        },
    );
    writer.mmap(
        0,
        10,
        Mapping {
            is_data: true,
            ..mapping(demo::STATS, 0x3000, "//anon")
        },
    );
    [0, 8 + 3 * 16, 16]
        .into_iter()
        .for_each(|offset| access(&mut writer, APP, demo::STATS + offset, source::LOCAL_HITM));
    let place = Place::with(&writer);
    place.gives(
        "select data_symbol, data_field from mem_samples",
        &[
            "stats,stats.total",
            "stats,stats.per_cpu[3].hits",
            "stats,stats.per_cpu[0].misses",
        ],
    );
    place.gives(
        "select data_field, source_line from c2c_detail limit 1",
        &["stats.total,35"],
    );
}
