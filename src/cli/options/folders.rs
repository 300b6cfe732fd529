//! The folders of a user's own files.

use std::path::PathBuf;

use etcetera::base_strategy::Xdg;

/// Where a user's files of this kind belong.
pub fn user_folder(kind: fn(&Xdg) -> Option<PathBuf>) -> Option<PathBuf> {
    Some(kind(&Xdg::new().ok()?)?.join("perf-sql"))
}

pub fn expand_home(word: &str) -> PathBuf {
    word.strip_prefix("~/")
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)))
        .unwrap_or(word.into())
}
