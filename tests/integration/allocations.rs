//! What memory was faulted in, kept resident, allocated and freed.

use crate::support::*;

#[test]
fn a_fault_names_the_memory_that_was_mapped_then() {
    let mut writer = with_demo(&[event("page-faults", field::ADDR)]);
    let fault = |writer: &mut Writer, time, addr, period| {
        writer.sample(Sample {
            addr,
            period,
            ..sample(time, APP, demo::SORT)
        })
    };
    writer.mmap(1, 10, mapping(0x10_0000, 0x2000, "/data/table"));
    writer.mmap(1, 10, mapping(0x20_0000, 0x2000, "[heap]"));
    fault(&mut writer, 2, 0x10_0008, 8);
    fault(&mut writer, 3, 0x20_1000, 4);
    writer.mmap(4, 10, mapping(0x10_0000, 0x2000, "//anon"));
    fault(&mut writer, 5, 0x10_0008, 2);
    fault(&mut writer, 6, 0x30_0000, 1);
    // Thread 11 has mapped the lower half, and the kernel has joined the two.
    let joined = writer
        .bytes()
        .halves(&[10, 11])
        .words(&[0xf_e000, 0x4000, 0])
        .name("//anon");
    writer.timed(1, 2, 7, (10, 11), joined);
    fault(&mut writer, 8, 0x10_1000, 16);
    Place::with(&writer).gives(
        "select faults, memory, path, mapped_by from page_faults",
        &[
            "16,anonymous,//anon,",
            "8,file,/data/table,10",
            "4,heap,[heap],10",
            "2,anonymous,//anon,10",
            "1,,,",
        ],
    );
}

#[test]
fn resident_memory_keeps_each_kinds_last_size() {
    let mut writer = plain(0);
    let fields = [
        ("unsigned int mm_id", 4),
        ("unsigned int curr", 4),
        ("int member", 4),
        ("long size", 8),
    ];
    let event = writer.tracepoint("kmem:rss_stat", &fields, "\"\"");
    // The third fills the memory of a child, which makes the last.
    let changes = [
        (1, [7, 1, 0], 100),
        (2, [7, 1, 1], 20),
        (3, [8, 0, 1], 999),
        (4, [7, 1, 0], 50),
        (5, [8, 1, 0], 1),
    ];
    for (time, kind, size) in changes {
        writer.hit(
            event,
            time,
            if time == 5 { (20, 20) } else { APP },
            writer.bytes().halves(&kind).words(&[size]),
        );
    }
    Place::with(&writer).gives(
        "select time, rss, file, anonymous from rss",
        &["1,100,100,", "2,120,100,20", "4,70,50,20", "5,1000,1,999"],
    );
}

#[test]
fn a_programs_blocks_are_paired_with_their_frees() {
    let mut writer = plain(0);
    let mut probe = |name: &str, arguments: &[(&str, usize)]| {
        let fields = [&[("unsigned long __probe_ip", 8)], arguments].concat();
        writer.tracepoint(&format!("probe_libc:{name}"), &fields, "\"\"")
    };
    let (first, second) = (("u64 arg1", 8), ("u64 arg2", 8));
    let [malloc, malloc_return, realloc_return, free] =
        ["malloc", "malloc__return", "realloc__return", "free"].map(|name| probe(name, &[first]));
    let realloc = probe("realloc", &[first, second]);
    let other = (20, 20);
    let steps: [(u64, Task, usize, &[u64]); 13] = [
        (10, APP, malloc, &[8]),
        (11, APP, malloc_return, &[0x100]),
        (15, other, free, &[0x100]),
        (19, (10, 11), malloc, &[7]),
        (20, APP, realloc, &[0x100, 64]),
        (21, APP, malloc, &[64]),
        (22, APP, malloc_return, &[0x200]),
        (22, (10, 11), malloc_return, &[0x100]),
        (23, APP, realloc_return, &[0x200]),
        (50, (10, 11), free, &[0x200]),
        (60, APP, malloc, &[5]),
        (61, APP, malloc_return, &[0x100]),
        (70, APP, free, &[0]),
    ];
    for (time, task, event, arguments) in steps {
        writer.hit(
            event,
            time,
            task,
            writer.bytes().words(&[0]).words(arguments),
        );
    }
    Place::with(&writer).gives(
        "select allocator, requested, lifetime, free_tid from allocations order by start_time",
        &[
            "malloc,8,10,10",
            "malloc,7,,",
            "realloc,64,30,11",
            "malloc,5,,",
        ],
    );
}

#[test]
fn a_free_after_a_loss_may_be_another_blocks() {
    let mut writer = plain(0);
    let fields = [
        ("unsigned long call_site", 8),
        ("const void * ptr", 8),
        ("size_t bytes_req", 8),
        ("size_t bytes_alloc", 8),
    ];
    let kmalloc = writer.tracepoint("kmem:kmalloc", &fields, "\"\"");
    let kfree = writer.tracepoint("kmem:kfree", &fields[..2], "\"\"");
    let hit = |writer: &mut Writer, event, time, words: &[u64]| {
        writer.hit(event, time, APP, writer.bytes().words(words))
    };
    hit(&mut writer, kmalloc, 10, &[KERNEL_START, 0x100, 24, 32]);
    hit(&mut writer, kmalloc, 20, &[KERNEL_START, 0x200, 8, 8]);
    hit(&mut writer, kfree, 25, &[KERNEL_START, 0x100]);
    writer.lost(30, 2);
    hit(&mut writer, kfree, 40, &[KERNEL_START, 0x200]);
    Place::with(&writer).gives(
        "select allocations, requested, allocated, unfreed_bytes, avg_lifetime from allocation_sites",
        &["2,32,40,8,15"],
    );
}

#[test]
fn pages_are_freed_whole_or_not_at_all() {
    let mut writer = plain(0);
    let fields = [("unsigned long pfn", 8), ("unsigned int order", 4)];
    let [allocate, free] = ["alloc", "free"]
        .map(|step| writer.tracepoint(&format!("kmem:mm_page_{step}"), &fields, "\"\""));
    // The second request fails, and the third's pages are split.
    let steps = [
        (allocate, 8, 1),
        (allocate, u64::MAX, 0),
        (allocate, 16, 2),
        (free, 16, 0),
        (free, 8, 1),
    ];
    for (time, (event, frame, order)) in (1..).zip(steps) {
        writer.hit(
            event,
            time,
            APP,
            writer.bytes().words(&[frame]).halves(&[order]),
        );
    }
    Place::with(&writer).gives(
        "select allocator, address, allocated, lifetime from allocations order by start_time",
        &["alloc_pages,32768,8192,4", "alloc_pages,65536,16384,"],
    );
}
