//! What the program headers alone say, for a file whose section headers were removed.

use object::{
    Endianness, elf, pod,
    read::elf::{Dyn, ElfFile, FileHeader, GnuHashTable, HashTable, ProgramHeader},
};

use super::file::Elf;

/// The exported symbols and the pool of their names.
pub fn dynamic_symbols<'a, H>(elf: &'a Elf, file: &ElfFile<H>) -> Option<(&'a [H::Sym], &'a [u8])>
where
    H: FileHeader<Endian = Endianness>,
{
    let (endian, headers) = (file.endian(), file.elf_program_headers());
    let entries = headers
        .iter()
        .find_map(|header| header.dynamic(endian, file.data()).ok()?)?;
    let table = |tag| {
        elf.bytes_at(
            entries
                .iter()
                .find(|entry| entry.d_tag(endian) == tag)?
                .d_val(endian)
                .into(),
        )
    };
    // Only the hash tables tell how many symbols there are.
    let by_gnu_hash = || {
        GnuHashTable::<H>::parse(endian, table(elf::DT_GNU_HASH)?)
            .ok()?
            .symbol_table_length(endian)
    };
    let by_hash = || {
        Some(
            HashTable::<H>::parse(endian, table(elf::DT_HASH)?)
                .ok()?
                .symbol_table_length(),
        )
    };
    let (symbols, _) = pod::slice_from_bytes(
        table(elf::DT_SYMTAB)?,
        by_hash().or_else(by_gnu_hash)? as usize,
    )
    .ok()?;
    Some((symbols, table(elf::DT_STRTAB)?))
}

/// The addresses of the segment of this type.
pub fn segment(elf: &Elf, wanted: elf::ProgramType) -> Option<std::ops::Range<u64>> {
    fn find<H: FileHeader>(file: &ElfFile<H>, wanted: elf::ProgramType) -> Option<(u64, u64)> {
        let endian = file.endian();
        let header = file
            .elf_program_headers()
            .iter()
            .find(|header| header.p_type(endian) == wanted)?;
        Some((
            header.p_vaddr(endian).into(),
            header.p_filesz(endian).into(),
        ))
    }
    let (start, size) = match elf.object()? {
        object::File::Elf32(file) => find(&file, wanted),
        object::File::Elf64(file) => find(&file, wanted),
        _ => None,
    }?;
    Some(start..start.checked_add(size)?)
}

/// The address of `.eh_frame`, from the index that the loader maps.
pub fn eh_frame_address(elf: &Elf) -> Option<u64> {
    let index = segment(elf, elf::PT_GNU_EH_FRAME)?.start;
    let header = gimli::EhFrameHdr::new(elf.bytes_at(index)?, gimli::LittleEndian);
    let header = header.parse(
        &gimli::BaseAddresses::default().set_eh_frame_hdr(index),
        elf.word_size as u8,
    );
    header.ok()?.eh_frame_ptr().direct().ok()
}
