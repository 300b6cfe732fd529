//! The text of source files, where it is known to be what was compiled.

use std::{
    io::Read,
    path::{Path, PathBuf},
    time::SystemTime,
};

use md5::{Digest, Md5};

use super::finder::SymbolOptions;
use crate::symbols::files::site::Site;

/// The largest amalgamations and generated parsers have some tens of megabytes.
pub const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// Where to look for source files.
#[derive(Debug, Clone, Default)]
pub struct SourceOptions {
    /// Recorded folders, each with the one that stands for it here.
    pub prefixes: Vec<(PathBuf, PathBuf)>,
    /// Whether a file counts even if it is newer than its binary.
    pub trusts_newer: bool,
    /// A worker reads no file for a client just because a recording names it.
    pub is_forbidden: bool,
}

/// Why there is no text. A later cause says more than an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoSource {
    Forbidden,
    Missing,
    Newer,
    OtherChecksum,
}

impl NoSource {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Forbidden => "not read: a worker reads no source files",
            Self::Missing => "not found; pass --source-map OLD=NEW, or use --debuginfod",
            Self::Newer => "newer than the binary; pass --trust-sources if it is what was compiled",
            Self::OtherChecksum => "not what was compiled: its checksum differs",
        }
    }
}

pub struct SourceFile {
    pub lines: Vec<Box<str>>,
    /// Where it was read, unless a server sent it.
    pub path: Option<PathBuf>,
}

impl SourceFile {
    /// Lines count from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        Some(self.lines.get(number.checked_sub(1)? as usize)?)
    }
}

/// A source file, and what is known of the code that was made from it.
pub(crate) struct Compiled<'a> {
    pub path: &'a Path,
    /// The binary or the jitdump.
    pub product: &'a Site,
    pub built: Option<SystemTime>,
    pub build_id: Option<&'a [u8]>,
    pub md5: Option<[u8; 16]>,
}

impl Compiled<'_> {
    fn sites(&self, options: &SymbolOptions) -> Vec<Site> {
        let mapped = options
            .sources
            .prefixes
            .iter()
            .filter_map(|(recorded, here)| {
                Some(here.join(self.path.strip_prefix(recorded).ok()?).into())
            });
        let mut sites: Vec<Site> = mapped.collect();
        if self.path.is_absolute() {
            sites.push(options.beside(self.product, self.path));
        } else {
            sites.push(
                self.product
                    .with_path(self.product.path.with_file_name(self.path)),
            );
        }
        // A container or a copy of another machine seldom has the sources, and the user who built it has.
        sites.push(self.path.to_owned().into());
        sites
    }

    fn read(&self, site: &Site, checks_age: bool) -> Result<Vec<Box<str>>, NoSource> {
        let file = site.open().ok_or(NoSource::Missing)?;
        let state = file.metadata().map_err(|_| NoSource::Missing)?;
        // A file of /proc claims to be empty, and reading it may never end.
        if !(1..=MAX_SOURCE_BYTES).contains(&state.len()) {
            return Err(NoSource::Missing);
        }
        let is_older =
            (state.modified().ok().zip(self.built)).is_some_and(|(own, built)| own <= built);
        if checks_age && self.md5.is_none() && !is_older {
            return Err(NoSource::Newer);
        }
        let mut bytes = Vec::new();
        let read = file.take(state.len()).read_to_end(&mut bytes);
        read.map_err(|_| NoSource::Missing)?;
        if self.md5.is_some_and(|md5| Md5::digest(&bytes)[..] != md5) {
            return Err(NoSource::OtherChecksum);
        }
        let text = String::from_utf8_lossy(&bytes);
        Ok(text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(Box::from)
            .collect())
    }

    pub fn find(&self, options: &SymbolOptions) -> Result<SourceFile, NoSource> {
        if options.sources.is_forbidden {
            return Err(NoSource::Forbidden);
        }
        let mut cause = NoSource::Missing;
        for site in self.sites(options) {
            match self.read(&site, !options.sources.trusts_newer) {
                Ok(lines) => {
                    let path = Some(site.shown());
                    return Ok(SourceFile { lines, path });
                }
                Err(other) => cause = cause.max(other),
            }
        }
        let (client, build_id) = options
            .debuginfod
            .as_ref()
            .zip(self.build_id)
            .ok_or(cause)?;
        let served = client.fetch_source(build_id, self.path).ok_or(cause)?;
        let lines = self
            .read(&served.into(), false)
            .map_err(|other| cause.max(other))?;
        Ok(SourceFile { lines, path: None })
    }
}
