//! Whether the process gets transparent huge pages.

/// Huge pages speed up long work, but clearing them would take much of a short run.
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
