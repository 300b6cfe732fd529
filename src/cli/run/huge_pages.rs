//! Whether the process gets transparent huge pages.

/// Huge pages speed up long work. But clearing them would take much of a short run, and each thread takes a few of its own.
pub fn fit_huge_pages(recorded_bytes: u64, threads: usize) {
    allow_huge_pages(recorded_bytes > 4 << 20 && threads <= 8);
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
