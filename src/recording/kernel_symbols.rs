//! Names for kernel addresses that are not a sample's, such as those in a tracepoint's fields.

use std::ops::Range;

use super::{Recording, dso::DsoKind};
use crate::symbols::Placement;

impl Recording {
    /// The symbol at `address`, among the modules as they last were and in the kernel.
    pub fn kernel_symbol(&self, address: u64) -> Option<String> {
        let maps = &self.maps;
        let map = maps.find(maps.kernel_spaces.latest().unwrap_or_default(), address).or(maps.kernel_map())?;
        let dso = maps.dso_of(map)?;
        if dso.kind == DsoKind::KernelSymbol {
            return Some(dso.name.clone());
        }
        let binary = dso.binary.as_ref()?;
        Some(
            binary
                .symbol_at(binary.address_of(Placement {
                    address,
                    map_start: 0,
                    map_length: 0,
                    page_offset: 0,
                })?)?
                .name(),
        )
    }

    /// Every symbol of the kernel and its modules, by address.
    pub fn kernel_symbols(&self) -> Vec<(Range<u64>, String)> {
        let mut symbols = Vec::new();
        for map in &self.maps.all {
            let Some(dso) = map.dso.map(|dso| &self.maps.dsos[dso as usize]) else { continue };
            symbols
                .extend((dso.kind == DsoKind::KernelSymbol).then(|| (map.range.clone(), dso.name.clone())));
        }
        let binaries =
            self.maps.dsos.iter().filter(|dso| matches!(dso.kind, DsoKind::Kernel | DsoKind::Module(_)));
        let listed =
            binaries.filter_map(|dso| dso.binary.as_ref()).flat_map(|binary| binary.kernel_symbols());
        symbols.extend(listed.map(|symbol| (symbol.start..symbol.end, symbol.name())));
        symbols.sort_by_key(|(range, _)| range.start);
        symbols
    }
}
