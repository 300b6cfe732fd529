//! From the paths that a user names to recordings and archives: files, folders and patterns.

use std::{
    fs,
    path::{Path, PathBuf},
};

use perf_recording::open::data::{is_recording_file, is_recording_folder};

use crate::{
    error::{Error, Result, fail},
    tables::archive::layout,
};

pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        let pattern = path
            .to_str()
            .filter(|text| text.contains(['*', '?', '[']) && !path.exists());
        let Some(pattern) = pattern else {
            add(path, &mut found)?;
            continue;
        };
        let before = found.len();
        for matched in
            glob::glob(pattern).map_err(|error| Error::new(format!("{pattern}: {error}")))?
        {
            add(&matched.map_err(Error::new)?, &mut found)?;
        }
        if found.len() == before {
            fail!("{pattern}: no file matches this pattern");
        }
    }
    // Overlapping folders and patterns find a file once. One that is named twice opens twice, as for a diff with itself.
    let (mut seen, named) = (
        foldhash::HashSet::default(),
        foldhash::HashSet::from_iter(paths),
    );
    found.retain(|path| {
        seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) || named.contains(path)
    });
    Ok(found)
}

fn is_one_input(folder: &Path) -> bool {
    is_recording_folder(folder) || layout::is_archive(folder)
}

fn add(path: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() || is_one_input(path) {
        found.push(path.into());
        return Ok(());
    }
    let before = found.len();
    search(path, found)?;
    if found.len() == before {
        fail!(
            "{}: the folder holds no recording; name a file that perf record wrote",
            path.display()
        );
    }
    Ok(())
}

/// Takes every file that starts like a recording, and every one named like one, so that a bad one is reported.
fn search(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    let list = || {
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<Vec<_>>>()
    };
    let mut entries = list().map_err(|error| Error::file("list", folder, error))?;
    entries.sort();
    for path in entries {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let is_named = name.ends_with(".data") || name.ends_with("perf.data.old");
        if name.starts_with('.') {
            continue;
        } else if path.is_dir() && !is_one_input(&path) {
            // A link to a folder could lead in a circle.
            if !path.is_symlink() {
                search(&path, found)?;
            }
        } else if path.is_dir()
            || (path.is_file() && (is_named || is_recording_file(&path).unwrap_or(true)))
            || (is_named && !path.exists())
        {
            found.push(path);
        }
    }
    Ok(())
}
