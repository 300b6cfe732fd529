//! An ELF file: its build id, segments and sections.

use std::{borrow::Cow, fs::File, ops::Range, time::SystemTime};

use object::{Object, ObjectSection, ObjectSegment};

use super::packed::unpack;
use crate::{
    format::bytes::Endian,
    symbols::files::{blob::Blob, site::Site},
};

#[derive(Clone)]
pub struct Elf {
    pub site: Site,
    pub bytes: Blob,
    pub build_id: Option<Vec<u8>>,
    pub architecture: object::Architecture,
    pub endian: Endian,
    /// Bytes in a pointer.
    pub word_size: usize,
    pub entry: u64,
    pub segments: Vec<LoadSegment>,
    /// A separate debug file keeps the headers of the code but not its bytes.
    pub has_code: bool,
    /// The entries of `.symtab`.
    pub symbol_count: usize,
    pub has_dwarf: bool,
    /// Whether it is not position-independent.
    pub has_fixed_addresses: bool,
    pub modified: Option<SystemTime>,
}

#[derive(Clone)]
pub struct LoadSegment {
    pub offsets: Range<u64>,
    pub addresses: Range<u64>,
    pub is_executable: bool,
}

impl Elf {
    pub fn open(site: impl Into<Site>) -> Option<Self> {
        let site = site.into();
        Self::read(&site.open()?, site)
    }

    pub fn read(file: &File, site: Site) -> Option<Self> {
        Some(Self {
            modified: file.metadata().and_then(|state| state.modified()).ok(),
            ..Self::parse(site, Blob::map(file)?)?
        })
    }

    /// A kernel module, which may be compressed.
    pub fn read_module(file: &File, site: Site) -> Option<Self> {
        let bytes = Blob::map(file)?;
        Self::parse(site, unpack(&bytes).map_or(bytes, Blob::from))
    }

    pub fn build_id_of(file: &File) -> Option<Vec<u8>> {
        Some(
            object::File::parse(&*Blob::map(file)?)
                .ok()?
                .build_id()
                .ok()??
                .to_vec(),
        )
    }

    pub fn parse(site: Site, bytes: Blob) -> Option<Self> {
        let file = object::File::parse(&*bytes).ok()?;
        let segments = file.segments().map(|segment| {
            let (offset, length) = segment.file_range();
            LoadSegment {
                offsets: offset..offset.saturating_add(length),
                addresses: segment.address()..segment.address().saturating_add(segment.size()),
                is_executable: segment.permissions().executable(),
            }
        });
        let is_stored = |name| {
            file.section_by_name(name)
                .map(|section| section.file_range().is_some())
        };
        Some(Self {
            site,
            build_id: file.build_id().ok().flatten().map(<[u8]>::to_vec),
            architecture: file.architecture(),
            endian: if file.is_little_endian() {
                Endian::Little
            } else {
                Endian::Big
            },
            word_size: if file.is_64() { 8 } else { 4 },
            entry: file.entry(),
            segments: segments.collect(),
            has_code: is_stored(".text").unwrap_or(true),
            symbol_count: match &file {
                object::File::Elf32(file) => file.elf_symbol_table().len(),
                object::File::Elf64(file) => file.elf_symbol_table().len(),
                _ => 0,
            },
            has_dwarf: is_stored(".debug_info").unwrap_or(false),
            has_fixed_addresses: file.kind() == object::ObjectKind::Executable,
            modified: None,
            bytes: bytes.clone(),
        })
    }

    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    /// A section's address and its bytes, decompressed if need be.
    pub fn section(&self, name: &str) -> Option<(u64, Blob)> {
        let file = self.object()?;
        let section = file.section_by_name(name)?;
        let bytes = match section.uncompressed_data().ok()? {
            Cow::Borrowed(bytes) => self.bytes.share(bytes),
            Cow::Owned(bytes) => bytes.into(),
        };
        (!bytes.is_empty()).then(|| (section.address(), bytes))
    }

    /// The code or data that is loaded at `address`, to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let segment = self
            .segments
            .iter()
            .find(|segment| segment.addresses.contains(&address))?;
        let start = segment
            .offsets
            .start
            .checked_add(address - segment.addresses.start)?;
        self.bytes
            .get(start.try_into().ok()?..segment.offsets.end.try_into().ok()?)
    }

    /// The small ELF file of symbols that some distributions embed in stripped binaries.
    pub fn mini_debug_info(&self) -> Option<Self> {
        Self::parse(
            self.site.clone(),
            unpack(&self.section(".gnu_debugdata")?.1)?.into(),
        )
    }

    pub fn symbol_address(&self, name: &str) -> Option<u64> {
        Some(object::ObjectSymbol::address(
            &self.object()?.symbol_by_name(name)?,
        ))
    }

    /// The pointer that is stored at `address`.
    pub fn word_at(&self, address: u64) -> Option<u64> {
        self.word(self.bytes_at(address)?, 0)
    }

    /// The word with this index.
    pub fn word(&self, bytes: &[u8], index: usize) -> Option<u64> {
        let at = index.checked_mul(self.word_size)?;
        if self.word_size == 8 {
            self.endian.u64(bytes, at)
        } else {
            self.endian.u32(bytes, at).map(u64::from)
        }
    }
}
