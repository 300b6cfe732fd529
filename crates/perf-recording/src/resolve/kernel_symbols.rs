//! Names for kernel addresses that are not a sample's, such as those in a tracepoint's fields.

use std::ops::Range;

use crate::{recording::Recording, state::dso::DsoKind, symbols::binaries::binary::Placement};

/// The symbol at `address`, among the modules as they last were and in the kernel.
pub fn kernel_symbol(recording: &Recording, address: u64) -> Option<String> {
    let maps = &recording.maps;
    let map = maps
        .find(maps.kernel_spaces.latest().unwrap_or_default(), address)
        .or(maps.kernel_map())?;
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
pub fn kernel_symbols(recording: &Recording) -> Vec<(Range<u64>, String)> {
    let mut symbols = Vec::new();
    for map in &recording.maps.all {
        let Some(dso) = map.dso.map(|dso| &recording.maps.dsos[dso as usize]) else {
            continue;
        };
        symbols.extend(
            (dso.kind == DsoKind::KernelSymbol).then(|| (map.range.clone(), dso.name.clone())),
        );
    }
    let binaries = recording
        .maps
        .dsos
        .iter()
        .filter(|dso| matches!(dso.kind, DsoKind::Kernel | DsoKind::Module(_)));
    let listed = binaries
        .filter_map(|dso| dso.binary.as_ref())
        .flat_map(|binary| binary.kernel_symbols());
    symbols.extend(listed.map(|symbol| (symbol.start..symbol.end, symbol.name())));
    symbols.sort_by_key(|(range, _)| range.start);
    symbols
}
