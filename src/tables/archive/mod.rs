//! Archives: every table of some recordings as `DIR/TABLE/N.parquet`, listed in `DIR/manifest.json`.

mod manifest;
mod read;
mod write;

use std::path::{Path, PathBuf};

pub use manifest::Entry;
pub use read::{Archived, open};
pub use write::{Outcome, add, parquet_options};

/// The names that `kernel_symbol` gives. Only recordings of tracepoints have addresses to ask it about.
const KERNEL_SYMBOLS: &str = "kernel_symbols";

pub fn is_archive(path: &Path) -> bool {
    path.join(manifest::FILE_NAME).is_file()
}

fn table_file(folder: &Path, table: &str, slot: u64) -> PathBuf {
    folder.join(table).join(format!("{slot:06}.parquet"))
}
