use perf_recording::{
    format::{
        record::{Body, Kinds},
        uapi::PERF_RECORD_NAMESPACES,
    },
    recording::row::{Row, Selection},
};

use super::common;
use crate::tables::{
    scan::row_source::RowSource,
    schema::{column::Column, table::Table},
};

type C = Column<Row>;

pub fn table() -> Table {
    let inode = |index: usize, name, doc| {
        C::int(name, doc, move |r, row| {
            let Body::Namespaces { links, .. } = r.recording.body(row)? else {
                return None;
            };
            // Each is a device and an inode. The device is the same for all.
            r.recording
                .metadata
                .endian
                .u64(links, 16 * index + 8)
                .filter(|&inode| inode != 0)
        })
    };
    let columns = vec![
        common::time(),
        common::pid(),
        common::tid(),
        common::thread_id(),
        inode(
            0,
            "net_ns",
            "Its network namespace, as the inode in /proc/PID/ns",
        ),
        inode(1, "uts_ns", "Its namespace of host names"),
        inode(2, "ipc_ns", "Its IPC namespace"),
        inode(3, "pid_ns", "Its pid namespace"),
        inode(4, "user_ns", "Its user namespace"),
        inode(5, "mnt_ns", "Its mount namespace"),
        inode(6, "cgroup_ns", "Its cgroup namespace"),
    ];
    let rows = RowSource::selected(|_| Selection::of(Kinds::of(&[PERF_RECORD_NAMESPACES])));
    Table::scanned(
        "namespaces",
        "A thread's namespaces, from that time on",
        rows,
        columns,
    )
    .recorded_by("perf record --namespaces")
}
