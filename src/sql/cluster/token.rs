//! The token that one user's workers and clients share on one machine, where they are given none.

use std::{
    fs::{DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::Path,
};

use crate::{
    error::{Error, Result},
    scratch::is_own,
};

/// Reads the token in `folder`, and makes it first if there is none.
pub fn private_token(folder: &Path) -> Result<String> {
    let path = folder.join("token");
    let create = || {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)?;
        // A temporary file is private. Of two processes that start together, the first one's stays.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(draft, "{}", blake3::Hash::from_bytes(secret))?;
        draft.persist_noclobber(&path).map(drop).or_else(|failure| {
            if path.exists() {
                Ok(())
            } else {
                Err(failure.error)
            }
        })
    };
    let read = || {
        if !path.exists() {
            create()?;
        }
        let (mut file, mut token) = (File::open(&path)?, String::new());
        let found = file.metadata()?;
        if found.mode() & 0o077 != 0 || !is_own(&found) {
            return Err(io::Error::other("other users can read it, so remove it"));
        }
        file.read_to_string(&mut token).map(|_| token)
    };
    read().map_err(|error| {
        Error::file(
            "use the token",
            &path,
            format!("{error}; or give one with --token-file"),
        )
    })
}
