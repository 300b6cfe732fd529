//! Whether the process gets transparent huge pages.

/// Huge pages speed up long work. In a shorter run they cost more to clear than they save, most of all in a virtual machine
/// that hands free ones back to its host. And each thread takes a few of its own.
pub fn fit_huge_pages(recorded_bytes: u64, threads: usize) {
    allow_huge_pages(recorded_bytes > 1 << 30 && threads <= 8);
}

pub fn allow_huge_pages(is_allowed: bool) {
    // SAFETY: this option of prctl takes only numbers.
    unsafe {
        libc::prctl(
            libc::PR_SET_THP_DISABLE,
            libc::c_ulong::from(!is_allowed),
            0,
            0,
            0,
        )
    };
}
