//! One function with all its instructions, and what is known of each. Every part is worked out on first use.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use foldhash::HashMap;

use crate::{
    recording::Recording,
    resolve::{
        instructions::{function_id, place_name},
        locations::{LocationId, Locations},
    },
    symbols::{
        binaries::binary::Binary,
        code::{
            disassembly::{Code, InstructionText},
            instruction::{Instruction, Syntax},
            jumps,
        },
        dwarf::debug_info::SourceFrame,
        jit::code::JitFunction,
        search::sources::{NoSource, SourceFile},
        types::data_types::DataAccess,
    },
};

/// How many lines before and after those with instructions [`Listing::source_lines`] gives.
pub const CONTEXT_LINES: u32 = 10;

pub type Source = Result<Rc<SourceFile>, NoSource>;
/// By dso and path. Many functions share a file.
pub type SourceCache = Rc<RefCell<HashMap<(u32, String), Source>>>;

enum Maker {
    Compiler(Arc<Binary>),
    /// With the names of the addresses that the function refers to.
    Runtime(JitFunction, HashMap<u64, String>),
}

pub struct Listing {
    pub id: u64,
    pub name: String,
    /// Its place among the recording's.
    pub dso: u32,
    pub code: Code,
    pub instructions: Vec<Instruction>,
    maker: Maker,
    sources: SourceCache,
    positions: OnceCell<Vec<Vec<SourceFrame>>>,
    block_starts: OnceCell<Vec<bool>>,
    drawing: OnceCell<Vec<String>>,
}

/// A line of source in or near a function.
pub struct SourceLine {
    pub file: Rc<str>,
    pub number: u32,
    /// Lines to the nearest one that has an instruction of the function.
    pub distance: u32,
    pub source: Source,
}

impl Listing {
    /// Of the function at a location, or else why its code cannot be had.
    pub fn at(
        locations: &mut Locations,
        location: LocationId,
        sources: &SourceCache,
    ) -> Option<Result<Self, &'static str>> {
        let (id, name) = (
            function_id(locations, location)?,
            locations.symbol(location)?.to_owned(),
        );
        let (code, mut maker) = match (
            locations.generated_function(location),
            &locations.dso(location)?.binary,
        ) {
            (Some(function), _) => (
                function
                    .code()
                    .ok_or("only a jitdump has generated code; have the runtime write one"),
                Maker::Runtime(function.clone(), HashMap::default()),
            ),
            (None, Some(binary)) => (
                (binary.function_code(locations.in_binary(location)?.1))
                    .ok_or_else(|| binary.explain_missing_code()),
                Maker::Compiler(Arc::clone(binary)),
            ),
            (None, None) => return Some(Err("the code that a kernel generates is not recorded")),
        };
        let dso = locations.map(location)?.dso?;
        Some(code.map(|code| {
            let instructions = code.instructions();
            if let Maker::Runtime(_, names) = &mut maker {
                let addresses = instructions
                    .iter()
                    .filter_map(|it| it.reference.or(it.flow.target()));
                names.extend(
                    addresses.filter_map(|it| Some((it, place_name(locations, location, it)?))),
                );
            }
            Self {
                id,
                name,
                dso,
                code,
                instructions,
                maker,
                sources: Rc::clone(sources),
                positions: OnceCell::new(),
                block_starts: OnceCell::new(),
                drawing: OnceCell::new(),
            }
        }))
    }

    pub fn place_name(&self, address: u64) -> Option<String> {
        match &self.maker {
            Maker::Compiler(binary) => binary.place_name(address),
            Maker::Runtime(_, names) => names.get(&address).cloned(),
        }
    }

    pub fn text(&self, index: usize, syntax: Syntax) -> InstructionText {
        let name_of = |address| self.place_name(address);
        self.code.text(&self.instructions[index], syntax, name_of)
    }

    pub fn starts_block(&self, index: usize) -> bool {
        self.block_starts
            .get_or_init(|| jumps::block_starts(&self.instructions))[index]
    }

    pub fn drawing(&self, index: usize) -> &str {
        &self
            .drawing
            .get_or_init(|| jumps::drawing(&self.instructions))[index]
    }

    pub fn data_access(&self, index: usize) -> Option<DataAccess> {
        match &self.maker {
            Maker::Compiler(binary) => binary
                .data_access(self.instructions[index].address)
                .filter(|it| !it.is_of_previous),
            Maker::Runtime(..) => None,
        }
    }

    /// The functions at an instruction, innermost first. All but the last were inlined.
    pub fn positions(&self, index: usize) -> &[SourceFrame] {
        let at = |instruction: &Instruction| match &self.maker {
            Maker::Compiler(binary) => binary.source_frames(instruction.address),
            Maker::Runtime(function, _) => {
                let line = function.line_at(instruction.address);
                Vec::from_iter(line.map(|line| SourceFrame {
                    function: None,
                    file: line.file.as_deref().map(str::to_owned),
                    line: Some(line.number),
                }))
            }
        };
        &self
            .positions
            .get_or_init(|| self.instructions.iter().map(at).collect())[index]
    }

    fn position(&self, index: usize) -> Option<(&str, u32)> {
        let innermost = self.positions(index).first()?;
        innermost.file.as_deref().zip(innermost.line)
    }

    /// The file that an instruction was compiled from, and the number of its line.
    pub fn source(&self, recording: &Recording, index: usize) -> Option<(Source, u32)> {
        let (path, line) = self.position(index)?;
        let read = || {
            let found = match &self.maker {
                Maker::Compiler(binary) => {
                    binary.source_file(path, self.instructions[index].address)
                }
                Maker::Runtime(function, _) => {
                    function.source_file(path, recording.environment.symbols.options())
                }
            };
            match &found {
                Ok(file) => file
                    .path
                    .iter()
                    .for_each(|path| recording.note_source(path)),
                Err(cause @ (NoSource::Newer | NoSource::OtherChecksum)) => {
                    recording.warn(format!(
                        "a source file of {} is not shown, since it is {}",
                        recording.maps.dsos[self.dso as usize].name,
                        cause.describe()
                    ))
                }
                Err(_) => {}
            }
            found.map(Rc::new)
        };
        let mut cache = self.sources.borrow_mut();
        let source = cache.entry((self.dso, path.into())).or_insert_with(read);
        Some((source.clone(), line))
    }

    /// The lines that have instructions, and where there is a text those around them.
    pub fn source_lines(&self, recording: &Recording) -> Vec<SourceLine> {
        // By file, an instruction that comes from it, and the lines that have any.
        let mut files = BTreeMap::<&str, (usize, BTreeSet<u32>)>::new();
        for index in 0..self.instructions.len() {
            if let Some((path, line)) = self.position(index) {
                files
                    .entry(path)
                    .or_insert((index, BTreeSet::new()))
                    .1
                    .insert(line);
            }
        }
        let mut lines = Vec::new();
        for (path, (index, numbers)) in files {
            let Some((source, _)) = self.source(recording, index) else {
                continue;
            };
            let has_text = |number| {
                source
                    .as_ref()
                    .is_ok_and(|file| file.line(number).is_some())
            };
            let mut distances = BTreeMap::new();
            for &own in &numbers {
                let around = own.saturating_sub(CONTEXT_LINES)..=own.saturating_add(CONTEXT_LINES);
                for number in around.filter(|&number| number == own || has_text(number)) {
                    let distance = distances.entry(number).or_insert(u32::MAX);
                    *distance = own.abs_diff(number).min(*distance);
                }
            }
            let file = Rc::<str>::from(path);
            lines.extend(distances.into_iter().map(|(number, distance)| SourceLine {
                file: Rc::clone(&file),
                number,
                distance,
                source: source.clone(),
            }));
        }
        lines
    }
}
