//! A binary's instructions: their bytes, the names that they refer to, their source text and the data that they touch.

use std::{path::Path, sync::Mutex};

use super::binary::Binary;
use crate::{
    locks::locked,
    symbols::{
        code::{
            disassembly::{Code, MAX_FUNCTION_BYTES, with_offset},
            instruction::Machine,
        },
        elf::got::{Got, SlotTarget},
        names::demangle::demangle,
        search::sources::{Compiled, NoSource, SourceFile},
        types::{
            data_types::{DataAccess, DataType, DataTypes, Image, may_touch_data},
            layout::Field,
        },
    },
};

impl Binary {
    /// Up to `length` bytes of code from `start` on.
    fn code_from(&self, start: u64, length: u64) -> Option<Code> {
        let own = self.code().map(|elf| (elf, 0));
        let image = self
            .loaded()
            .image
            .as_ref()
            .map(|(elf, shift)| (elf, *shift));
        let (elf, shift) = own.filter(|(elf, _)| !elf.segments.is_empty()).or(image)?;
        let bytes = elf.bytes_at(start.wrapping_add(shift))?;
        Some(Code {
            machine: Machine::of(elf.architecture)?,
            start,
            bytes: elf
                .bytes
                .share(&bytes[..bytes.len().min(length.try_into().ok()?)]),
        })
    }

    /// The code of the function that holds `address`.
    pub fn function_code(&self, address: u64) -> Option<Code> {
        let symbol = self.symbol_at(address)?;
        let size = Some(symbol.end - symbol.start).filter(|&size| size <= MAX_FUNCTION_BYTES)?;
        self.code_from(symbol.start, size)
    }

    /// Code that holds the instruction at `address`, whether or not a symbol does.
    pub fn code_around(&self, address: u64) -> Option<Code> {
        const LONGEST_INSTRUCTION: u64 = 16;
        self.function_code(address)
            .or_else(|| self.code_from(address, LONGEST_INSTRUCTION))
    }

    /// Why [`Self::function_code`] has nothing for a function that has a name, and what to do.
    pub fn explain_missing_code(&self) -> &'static str {
        match self.code() {
            Some(elf) if Machine::of(elf.architecture).is_none() => {
                "only x86, aarch64 and RISC-V code is decoded"
            }
            _ if self.is_of_kernel() => {
                "pass --vmlinux, or record with --kcore, which also has the modules"
            }
            Some(_) => "it is larger than 64 MiB, or lies outside the file",
            None => "only its debug file was found; pass --symfs with the binary itself",
        }
    }

    fn got(&self) -> Option<&Got> {
        self.got.get_or_init(|| Got::load(self.code()?)).as_ref()
    }

    /// What is at `address`, as in `main+0x10`. A slot of the global offset table goes by what it points at.
    pub fn place_name(&self, address: u64) -> Option<String> {
        let named = |address| {
            let symbol = self.symbol_at(address)?;
            Some(with_offset(&symbol.name(), address - symbol.start))
        };
        let pointed_at = || match self.got()?.target(self.code()?, address)? {
            SlotTarget::Own(target) => named(target),
            SlotTarget::Imported(name) => Some(demangle(&name).into_owned()),
        };
        (pointed_at().map(|name| name + "@got")).or_else(|| named(address))
    }

    /// The file at `path`, from which the instruction at `address` was compiled.
    pub fn source_file(&self, path: &str, address: u64) -> Result<SourceFile, NoSource> {
        let files = &self.loaded().files;
        let product = (files.runtime.as_ref().or(files.dwarf.as_ref())).ok_or(NoSource::Missing)?;
        // The time of a download says nothing of the build.
        let server = self.options.debuginfod.as_ref();
        let stored = (files.runtime.iter().chain(&files.dwarf))
            .filter(|elf| server.is_none_or(|server| !server.has_cached(&elf.site.path)));
        let compiled = Compiled {
            path: Path::new(path),
            product: &product.site,
            built: stored.filter_map(|elf| elf.modified).min(),
            build_id: product.build_id.as_deref(),
            md5: self.with_debug_info(|info| info.checksum(address, Path::new(path))),
        };
        compiled.find(&self.options)
    }

    fn with_data_types<T>(&self, ask: impl FnOnce(&mut DataTypes) -> Option<T>) -> Option<T> {
        let load = || {
            let elf = self.loaded().files.dwarf.as_ref()?;
            let definitions = self.with_debug_info(|info| Some(info.definitions(elf)))?;
            Some(Mutex::new(DataTypes::new(definitions)))
        };
        ask(&mut locked(self.data_types.get_or_init(load).as_ref()?))
    }

    /// What the memory operand of the instruction at `address` touches.
    pub fn data_access(&self, address: u64) -> Option<DataAccess> {
        let function = self
            .function_code(address)
            .filter(|code| may_touch_data(code, address))?;
        self.with_data_types(|types| {
            let image = Image {
                elf: self.code()?,
                symbols: self.table(),
                got: self.got(),
                unwind_tables: self.unwind_tables(),
            };
            types.access(image, &function, address)
        })
    }

    /// The members and holes of a type that [`Self::data_access`] gave.
    pub fn fields(&self, data_type: &DataType) -> Vec<Field> {
        self.with_data_types(|types| Some(types.fields(data_type)))
            .unwrap_or_default()
    }

    /// The member of a static object that `address` lies in.
    pub fn field_at(&self, address: u64) -> Option<String> {
        self.with_data_types(|types| types.field_at(address))
    }
}
