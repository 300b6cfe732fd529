//! Archives: every table of some recordings as `DIR/TABLE/N.parquet`, listed in `DIR/manifest.json`.

use std::path::{Path, PathBuf};

use super::manifest;

/// The rows of a row group, which is the unit of parallel reading.
pub const GROUP_ROWS: usize = 1 << 17;

/// The names that `kernel_symbol` gives. Only recordings of tracepoints have addresses to ask it about.
pub const KERNEL_SYMBOLS: &str = "kernel_symbols";

pub fn is_archive(path: &Path) -> bool {
    path.join(manifest::FILE_NAME).is_file()
}

/// Whether the file is an archive's manifest, or one of its tables.
pub fn is_part_of_archive(file: &Path) -> bool {
    if file.ends_with(manifest::FILE_NAME) {
        return manifest::is_ours(file);
    }
    let number = file
        .file_name()
        .and_then(|name| name.to_str()?.strip_suffix(".parquet")?.parse::<u64>().ok());
    number
        .and(file.ancestors().nth(2))
        .is_some_and(|folder| manifest::is_ours(&folder.join(manifest::FILE_NAME)))
}

pub fn table_file(folder: &Path, table: &str, slot: u64) -> PathBuf {
    folder.join(table).join(format!("{slot:06}.parquet"))
}
