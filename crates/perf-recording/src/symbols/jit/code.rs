//! Code that a runtime generated, by address and time, and the `perf-PID.map` files that list it.

use std::{
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use super::layers::{Layers, Version};
use crate::symbols::{
    code::{
        disassembly::{Code, MAX_FUNCTION_BYTES},
        instruction::Machine,
    },
    dwarf::cfi::{FrameTable, Rule},
    files::site::Site,
    names::demangle::demangle,
    search::{
        finder::SymbolOptions,
        sources::{Compiled, NoSource, SourceFile},
    },
};

#[derive(Clone, Default)]
pub struct JitFunction {
    pub addresses: Range<u64>,
    /// As the runtime wrote it.
    pub(crate) mangled: Arc<str>,
    pub(crate) readable: OnceLock<Arc<str>>,
    pub(crate) time: u64,
    /// By offset.
    pub(crate) lines: Arc<[JitLine]>,
    pub(crate) frames: Option<FrameTable>,
    pub(crate) stored: Option<StoredCode>,
}

/// A jitdump. It can have gigabytes of code, so a function's is read again when it is needed.
pub struct DumpFile {
    pub site: Site,
    pub modified: Option<SystemTime>,
}

/// Where a function's bytes lie.
#[derive(Clone)]
pub(crate) struct StoredCode {
    pub file: Arc<DumpFile>,
    pub machine: Option<Machine>,
    pub offset: u64,
    /// Where its entry starts, and how. The time in that shows whether the file is still the same.
    pub header: (u64, [u8; 16]),
}

pub struct JitLine {
    /// Where its code starts in the function.
    pub(crate) offset: u64,
    pub file: Option<Arc<str>>,
    pub number: u32,
}

impl JitFunction {
    pub fn name(&self) -> &str {
        self.readable.get_or_init(|| demangle(&self.mangled).into())
    }

    pub fn line_at(&self, address: u64) -> Option<&JitLine> {
        let offset = address.wrapping_sub(self.addresses.start);
        self.lines[..self.lines.partition_point(|line| line.offset <= offset)].last()
    }

    pub fn code(&self) -> Option<Code> {
        let (stored, size) = (
            self.stored.as_ref()?,
            self.addresses.end - self.addresses.start,
        );
        let file = stored.file.site.open()?;
        let is_there = stored.offset.checked_add(size)? <= file.metadata().ok()?.len();
        (is_there && size <= MAX_FUNCTION_BYTES).then_some(())?;
        let (mut header, mut bytes) = ([0; 16], vec![0; size as usize]);
        file.read_exact_at(&mut header, stored.header.0).ok()?;
        file.read_exact_at(&mut bytes, stored.offset).ok()?;
        (header == stored.header.1).then_some(Code {
            machine: stored.machine?,
            start: self.addresses.start,
            bytes: bytes.into(),
        })
    }

    /// The file that one of its lines names.
    pub fn source_file(&self, path: &str, options: &SymbolOptions) -> Result<SourceFile, NoSource> {
        let dump = &self.stored.as_ref().ok_or(NoSource::Missing)?.file;
        let compiled = Compiled {
            // Node.js names the files of modules by their URLs.
            path: Path::new(path.strip_prefix("file://").unwrap_or(path)),
            product: &dump.site,
            built: dump.modified,
            build_id: None,
            md5: None,
        };
        compiled.find(options)
    }

    pub fn unwind_rule(&self, address: u64) -> Option<Rule> {
        self.frames.as_ref()?.rule_in(&self.addresses, address)
    }
}

pub struct JitCode {
    functions: Vec<JitFunction>,
    layers: Layers,
    /// The state after each function was added.
    versions: Vec<Version>,
    /// When times are unknown: the functions painted in reverse, to find addresses that were reused.
    reversed: Option<Version>,
}

impl JitCode {
    /// Reads lines of `START SIZE name`, with the numbers in hex.
    pub fn from_map(bytes: &[u8]) -> Self {
        let function = |line: &str| {
            let (start, rest) = line.trim().split_once([' ', '\t'])?;
            let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
            let number = |digits: &str| {
                u64::from_str_radix(digits.trim_start_matches("0x").trim_start_matches("0X"), 16)
                    .ok()
            };
            let start = number(start)?;
            let addresses = start..start.checked_add(number(size)?)?;
            Some(JitFunction {
                addresses,
                mangled: name.trim_start().into(),
                ..JitFunction::default()
            })
        };
        Self::new(
            String::from_utf8_lossy(bytes)
                .trim_start_matches('\u{feff}')
                .split(['\n', '\r'])
                .filter_map(function)
                .collect(),
            false,
        )
    }

    pub(crate) fn new(mut functions: Vec<JitFunction>, is_timed: bool) -> Self {
        functions.sort_by_key(|function| function.time);
        let mut layers = Layers::new(functions.iter().map(|function| function.addresses.clone()));
        let mut paint = |below: &mut Version, (layer, function): (usize, &JitFunction)| {
            *below = layers.paint(*below, &function.addresses, layer as u32);
            Some(*below)
        };
        let versions = functions
            .iter()
            .enumerate()
            .scan(Version::default(), &mut paint)
            .collect();
        let reversed = (!is_timed).then(|| {
            functions
                .iter()
                .rev()
                .enumerate()
                .scan(Version::default(), paint)
                .last()
        });
        Self {
            functions,
            layers,
            versions,
            reversed: reversed.flatten(),
        }
    }

    /// How many functions had been generated by `time`.
    pub fn epoch(&self, time: u64) -> u32 {
        self.functions
            .partition_point(|function| self.reversed.is_some() || function.time <= time)
            as u32
    }

    /// Whether every function had been generated by then.
    pub fn is_last_epoch(&self, epoch: u32) -> bool {
        epoch as usize >= self.functions.len()
    }

    /// The outer `None` is for an address that had no code by then. The function is unknown where untimed ones of
    /// different names overlap.
    pub fn function_at(&self, address: u64, epoch: u32) -> Option<Option<&JitFunction>> {
        let epoch = if self.reversed.is_some() {
            usize::MAX
        } else {
            epoch as usize
        };
        let version = self.versions[epoch.min(self.versions.len()).checked_sub(1)?];
        let function = &self.functions[self.layers.top(version, address)? as usize];
        let earliest = self
            .reversed
            .and_then(|reversed| self.layers.top(reversed, address));
        let is_ambiguous = earliest.is_some_and(|from_end| {
            self.functions[self.functions.len() - 1 - from_end as usize].mangled != function.mangled
        });
        Some((!is_ambiguous).then_some(function))
    }
}
