//! The questions that a binary's types answer. Each function is followed once, when it is first asked about.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, HashSet, quality::FixedState};

pub(crate) use super::program::Image;
use super::{
    aarch64,
    flow::{self, Operand},
    interpreter::Interpreter,
    layout::{self, Field},
    members::{Spot, in_object},
    program::{Anchor, Callee, Program, Target, static_object},
    steps::{Convention, Step},
    variables::Variables,
    x86,
};
use crate::symbols::{
    code::{
        disassembly::Code,
        instruction::{Instruction, Machine, index_of},
    },
    dwarf::{
        definitions::Definitions,
        locals::locals_of,
        types::{Shape, TypeId, Types},
    },
};

/// Each jump target keeps a state of some kilobytes while a function is followed.
const MAX_INSTRUCTIONS: usize = 1 << 20;

pub struct DataType {
    /// Equal for types with the same own name and members, in any binary.
    pub hash: u64,
    /// As the code declares it.
    pub name: String,
    /// The same without typedefs.
    pub own_name: String,
    pub size: Option<u64>,
    pub(crate) kind: TypeId,
}

/// What an instruction's memory operand touches.
pub struct DataAccess {
    pub data_type: Arc<DataType>,
    /// `None` if it depends on an index.
    pub offset: Option<u64>,
    /// Up to the first array, as in `price.tax` and `slots`.
    pub member: Option<String>,
    /// Through arrays too, as in `slots[2].hits`.
    pub path: Option<String>,
    /// Whether this is what the instruction before touches, which holds only for a sample that came late.
    pub is_of_previous: bool,
}

pub(crate) struct DataTypes {
    types: Types,
    callees: HashMap<u64, Callee>,
    /// By a function's start, and then by the addresses of its instructions.
    operands: HashMap<u64, HashMap<u64, Operand>>,
    described: HashMap<TypeId, Arc<DataType>>,
}

type Steps = fn(&Code, &[Instruction]) -> Vec<Step>;

fn machine(code: &Code) -> Option<(Steps, Convention)> {
    match code.machine {
        Machine::X86_64 => Some((x86::steps, x86::CONVENTION)),
        Machine::Aarch64 => Some((aarch64::steps, aarch64::CONVENTION)),
        _ => None,
    }
}

/// Whether the instruction at `address`, or the arithmetic before it, has a memory operand. That needs no DWARF.
pub(crate) fn may_touch_data(function: &Code, address: u64) -> bool {
    /// Decoding a longer function for each of its addresses would cost more than it can save.
    const SHORT_BYTES: usize = 1024;
    let Some((steps, _)) = machine(function) else {
        return false;
    };
    if function.bytes.len() > SHORT_BYTES {
        return true;
    }
    let instructions = function.instructions();
    index_of(&instructions, address).is_some_and(|index| {
        match &steps(function, &instructions[index.saturating_sub(1)..=index])[..] {
            [before, own] => {
                own.access.is_some() || (before.fuses_with_branch && before.access.is_some())
            }
            first => first.iter().any(|own| own.access.is_some()),
        }
    })
}

impl DataTypes {
    pub fn new(definitions: Definitions) -> Self {
        Self {
            types: Types::new(definitions),
            callees: HashMap::default(),
            operands: HashMap::default(),
            described: HashMap::default(),
        }
    }

    /// For the instruction at `address` of `function`.
    pub fn access(&mut self, image: Image, function: &Code, address: u64) -> Option<DataAccess> {
        if !self.operands.contains_key(&function.start) {
            let operands = self.follow(image, function).unwrap_or_default();
            self.operands.insert(function.start, operands);
        }
        let mut program = Program {
            image,
            types: &mut self.types,
            callees: &mut self.callees,
        };
        let operand = self.operands[&function.start].get(&address)?;
        let touch = operand
            .targets
            .iter()
            .find_map(|target| program.touch(target))?;
        Some(DataAccess {
            is_of_previous: operand.is_of_previous,
            data_type: self.describe(touch.kind),
            offset: touch.offset,
            member: touch.member(),
            path: touch.path(),
        })
    }

    fn follow(&mut self, image: Image, code: &Code) -> Option<HashMap<u64, Operand>> {
        let (steps, convention) = machine(code).filter(|_| image.elf.word_size == 8)?;
        let definitions = Arc::clone(&self.types.definitions);
        let function = definitions
            .entries
            .get(definitions.function_at(code.start)?)?;
        let instructions = Some(code.instructions()).filter(|all| all.len() <= MAX_INSTRUCTIONS)?;
        let variables = Variables::new(&mut self.types, locals_of(&function), &instructions);
        let is_go = function.unit.language() == Some(gimli::DW_LANG_Go);
        let mut operands = flow::operands(&mut Interpreter {
            program: Program {
                image,
                types: &mut self.types,
                callees: &mut self.callees,
            },
            convention: &Convention {
                preserved: if is_go { &[] } else { convention.preserved },
                ..convention
            },
            instructions: &instructions,
            steps: &steps(code, &instructions),
            variables: &variables,
            unit: function.unit.id,
        })?;
        self.wrap_around_elements(&mut operands);
        let by_address = instructions.iter().map(|it| it.address).zip(operands);
        Some(
            by_address
                .filter(|(_, it)| !it.targets.is_empty())
                .collect(),
        )
    }

    /// What lies after a struct may be other data that it is the header of. It is taken for the next of an array, as in
    /// an unrolled loop, only if the function also steps from one such struct to another.
    /// What lies just before one, as `all[i - 1]` does, always is.
    fn wrap_around_elements(&self, operands: &mut [Operand]) {
        let element = |target: &Target| {
            let Anchor::Pointee(kind) = target.anchor else {
                return None;
            };
            let (kind, stride) = (self.types.get(kind), target.spot.stride);
            let size = kind
                .size
                .filter(|&size| stride != 0 && stride.is_multiple_of(size))?;
            Some((kind.identity, i64::try_from(size).ok()?))
        };
        let targets = operands.iter().flat_map(|operand| &operand.targets);
        let in_arrays: HashSet<_> = targets
            .filter_map(|it| element(it).filter(|(_, size)| (0..*size).contains(&it.spot.offset)))
            .collect();
        for target in operands.iter_mut().flat_map(|operand| &mut operand.targets) {
            if let Some((_, size)) = element(target)
                .filter(|it| in_arrays.contains(it) || (-it.1..0).contains(&target.spot.offset))
            {
                target.spot.offset = target.spot.offset.rem_euclid(size);
            }
        }
    }

    fn describe(&mut self, kind: TypeId) -> Arc<DataType> {
        let types = &mut self.types;
        let described = self.described.entry(kind).or_insert_with(|| {
            let (own, plain) = (types.get(kind), types.without_typedef(kind));
            let own_name = types.name(plain);
            let members = (own.shape == Shape::Record).then(|| types.members(kind));
            let members = members.iter().flat_map(|all| all.iter());
            let places: Vec<_> = members.map(|it| (&it.name, it.offset)).collect();
            Arc::new(DataType {
                hash: FixedState::default().hash_one((&own_name, own.size, places)),
                name: types.name(kind),
                own_name,
                size: own.size,
                kind,
            })
        });
        Arc::clone(described)
    }

    pub fn fields(&mut self, data_type: &DataType) -> Vec<Field> {
        layout::fields(&mut self.types, data_type.kind)
    }

    /// The member of a static object that `address` lies in, as in `stats.per_cpu[3].hits`. Padding and unions end
    /// the path, since no one member is the answer there.
    pub fn field_at(&mut self, address: u64) -> Option<String> {
        let (name, kind, offset) = static_object(&mut self.types, address, None)?;
        let spot = Spot {
            offset,
            stride: 0,
            // No member has this size, so none of a union is preferred.
            size: 0,
        };
        Some(name? + &in_object(&mut self.types, kind, spot)?.suffix())
    }
}
