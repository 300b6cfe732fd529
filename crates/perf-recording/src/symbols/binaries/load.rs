//! Choosing a binary's source of symbols by its origin, and saying why there is none.

use std::{path::Path, sync::Arc};

use super::{go::GoTable, store::Origin};
use crate::symbols::{
    elf::{file::Elf, plt},
    files::site::Site,
    kernel::{
        lists,
        lists::{KernelIdentity, KernelLists, ListSource, ModuleIdentity, SymbolList},
    },
    names::table::SymbolTable,
    search::{
        finder::{Files, Search, SymbolOptions, same_build},
        provenance::Provenance,
    },
};

#[derive(Default)]
pub(crate) struct Loaded {
    pub files: Files,
    pub table: SymbolTable,
    pub list: Option<Arc<SymbolList>>,
    /// For a stripped Go program.
    pub go: Option<GoTable>,
    /// For kernel code: added to a recorded address to get the symbol source's.
    pub shift: Option<u64>,
    /// For kernel code that has no file of its own: a dump or an image, and what is added to get an address in that.
    pub image: Option<(Elf, u64)>,
    pub status: String,
}

/// `None` if it is of another build than the recorded kernel.
fn open_vmlinux(path: &Path, kernel: &KernelIdentity) -> Option<Elf> {
    let elf = Elf::open(path.to_owned())?;
    let is_actual = |recorded| (elf.build_id.as_ref()).is_some_and(|own| same_build(recorded, own));
    kernel
        .build_id
        .as_deref()
        .is_none_or(is_actual)
        .then_some(elf)
}

impl Loaded {
    pub fn new(
        origin: &Origin,
        sites: &[Site],
        options: &SymbolOptions,
        lists: Option<&KernelLists>,
    ) -> Self {
        let unknown = Provenance::default();
        let search = |build_id| Search {
            options,
            build_id,
            provenance: &unknown,
            is_module: false,
        };
        match (origin, lists) {
            (Origin::Built(id), _) => {
                let vdso = sites.is_empty().then(lists::own_vdso).flatten();
                let vdso = vdso.filter(|vdso| {
                    vdso.build_id
                        .as_ref()
                        .is_some_and(|own| same_build(id, own))
                });
                Self::from_files(search(Some(id)).run(sites, vdso))
            }
            (Origin::Unidentified { provenance, .. }, _) => Self::from_files(
                Search {
                    provenance,
                    ..search(None)
                }
                .run(sites, None),
            ),
            (Origin::Vdso { is_running: true }, _) => {
                Self::from_files(search(None).run(&[], lists::own_vdso()))
            }
            (Origin::Vdso { .. }, _) => Self::absent(
                "no symbols: the vdso of another kernel or of a 32-bit program; record with --buildid-all and use perf archive",
            ),
            (Origin::Kernel(kernel), Some(lists)) => {
                Self::kernel(kernel, &search(kernel.build_id.as_deref()), lists)
                    .with_image(kernel, options.vmlinux.as_deref())
            }
            (Origin::Module(kernel, module), Some(lists)) => Self::module(
                module,
                &Search {
                    is_module: true,
                    ..search(module.build_id.as_deref())
                },
                sites,
                lists,
            )
            .with_image(kernel, None),
            (_, None) => Self::default(),
        }
    }

    fn kernel(identity: &KernelIdentity, search: &Search, lists: &KernelLists) -> Self {
        let options = search.options;
        let files = match (&options.vmlinux, &identity.build_id) {
            _ if options.kallsyms.is_some() => Files::default(),
            (Some(given), _) => match open_vmlinux(given, identity) {
                Some(elf) => search.run(&[], Some(elf)),
                None => Files {
                    refusal: Some(format!("{} has another build id", given.display())),
                    ..Files::default()
                },
            },
            // Without the reference, where the kernel was loaded is unknown.
            (None, Some(_)) if identity.reference_address.is_some() => {
                search.run(&lists::vmlinux_sites(identity), None)
            }
            (None, _) => Files::default(),
        };
        if let Some(vmlinux) = &files.symbols {
            let shift = lists::shift(vmlinux.symbol_address(&identity.reference_symbol), identity);
            return Self {
                shift: Some(shift),
                ..Self::from_files(files)
            };
        }
        let list = lists
            .from(&[ListSource::Given, ListSource::Cached, ListSource::Running])
            .next();
        match (list, files.refusal.filter(|_| options.vmlinux.is_some())) {
            (Some(list), _) => Self::from_list(list),
            (None, Some(refusal)) => Self::absent(&format!(
                "no symbols: {refusal}; pass the recorded kernel's vmlinux"
            )),
            (None, None) => {
                let download = files
                    .download_failure
                    .map(|cause| format!("; debuginfod: {cause}"));
                Self::absent(&format!(
                    "{}{}",
                    lists.explain_absence(),
                    download.unwrap_or_default()
                ))
            }
        }
    }

    /// A list has the module's data too, but only a file's build id rules out a rebuilt module.
    fn module(
        module: &ModuleIdentity,
        search: &Search,
        sites: &[Site],
        lists: &KernelLists,
    ) -> Self {
        let listed = |sources| {
            lists
                .from(sources)
                .find(|list| list.describes(module))
                .map(Self::from_list)
        };
        if let Some(loaded) = listed(&[ListSource::Given, ListSource::Running]) {
            return loaded;
        }
        let files = module
            .build_id
            .as_ref()
            .map(|_| search.run(sites, None))
            .unwrap_or_default();
        if files.symbols.is_some() {
            let shift = Some(module.addresses.start.wrapping_neg());
            return Self {
                shift,
                ..Self::from_files(Files {
                    dwarf: None,
                    ..files
                })
            };
        }
        listed(&[ListSource::Cached]).unwrap_or_else(|| {
            let refusal = files.refusal.map(|refusal| format!("{refusal}; ")).unwrap_or_default();
            let download = files.download_failure.map(|cause| format!("; debuginfod: {cause}"));
            Self::absent(&format!(
                "no symbols: {refusal}pass --kallsyms with the list of the recorded boot, or --symfs with the module{}",
                download.unwrap_or_default()
            ))
        })
    }

    /// Adds the code that goes with a list of symbols, or with a module's file, which is not relocated.
    fn with_image(self, kernel: &KernelIdentity, vmlinux: Option<&Path>) -> Self {
        let given = || {
            let elf = open_vmlinux(vmlinux.filter(|_| self.list.is_some())?, kernel)?;
            let shift = lists::shift(elf.symbol_address(&kernel.reference_symbol), kernel);
            elf.has_code.then_some((elf, shift))
        };
        let dumped = || {
            Some((
                Elf::open(kernel.own_list.as_ref()?.with_file_name("kcore"))?,
                0,
            ))
        };
        let image = given().or_else(dumped).zip(self.shift);
        Self {
            image: image.map(|((elf, shift), own)| (elf, shift.wrapping_sub(own))),
            ..self
        }
    }

    fn absent(status: &str) -> Self {
        Self {
            status: status.into(),
            ..Self::default()
        }
    }

    fn from_list(list: Arc<SymbolList>) -> Self {
        Self {
            shift: Some(list.shift),
            list: Some(list),
            ..Self::absent("ok")
        }
    }

    fn from_files(files: Files) -> Self {
        let mut table = SymbolTable::default();
        let embedded = || files.runtime.as_ref()?.mini_debug_info();
        let full = files.symbols.clone().or_else(embedded);
        let go = files
            .runtime
            .as_ref()
            .filter(|_| files.symbols.is_none())
            .and_then(GoTable::find);
        /// Room for the stubs and exported symbols of all but the largest files.
        const OTHERS: usize = 1 << 16;
        table.reserve(
            full.as_ref()
                .map_or(0, |elf| elf.symbol_count + OTHERS.min(elf.symbol_count)),
        );
        full.iter()
            .for_each(|elf| _ = elf.add_symbols(false, &mut table));
        go.iter().for_each(|go| go.add_symbols(&mut table));
        files
            .runtime
            .iter()
            .for_each(|elf| _ = elf.add_symbols(true, &mut table));
        files
            .runtime
            .iter()
            .for_each(|elf| _ = plt::add_stubs(elf, &mut table));
        table.finish();
        full.iter()
            .chain(&files.runtime)
            .for_each(|elf| elf.bytes.release());
        let download = match &files.download_failure {
            Some(cause) => format!("; debuginfod: {cause}"),
            None => ", or use --debuginfod".into(),
        };
        let remedy = format!(
            "pass --symfs with a copy of the recorded file, unpack a perf archive{download}"
        );
        let status = match (&files.runtime, &files.refusal) {
            _ if full.is_some() || go.is_some() => "ok".into(),
            (Some(_), _) => {
                format!("stripped: only exported symbols; install its debug symbols{download}")
            }
            (None, Some(refusal)) => format!("no symbols: {refusal}; {remedy}"),
            (None, None) => format!("no symbols: not found as a readable ELF file; {remedy}"),
        };
        Self {
            files,
            table,
            go,
            status,
            ..Self::default()
        }
    }
}
