//! Archives: every table of some recordings as `DIR/TABLE/N.parquet`, listed in `DIR/manifest.json`.

mod access;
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

/// Whether the file is an archive's manifest, or one of its tables.
pub fn is_part_of_archive(file: &Path) -> bool {
    if file.ends_with(manifest::FILE_NAME) {
        return manifest::is_ours(file);
    }
    let number =
        file.file_name().and_then(|name| name.to_str()?.strip_suffix(".parquet")?.parse::<u64>().ok());
    number
        .and(file.ancestors().nth(2))
        .is_some_and(|folder| manifest::is_ours(&folder.join(manifest::FILE_NAME)))
}

fn table_file(folder: &Path, table: &str, slot: u64) -> PathBuf {
    folder.join(table).join(format!("{slot:06}.parquet"))
}
