//! The questions that a binary's types answer. Each function is followed once, when it is first asked about.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::{HashMap, quality::FixedState};

pub(crate) use super::program::Image;
use super::{
    aarch64, flow,
    interpreter::Interpreter,
    layout::{self, Field},
    members::{Spot, in_object},
    program::{Callee, Program, Target, static_object},
    steps::Convention,
    variables::Variables,
    x86,
};
use crate::symbols::{
    code::{disassembly::Code, instruction::Machine},
    dwarf::{
        definitions::Definitions,
        locals::locals_of,
        types::{Shape, TypeId, Types},
    },
};

/// Each jump target keeps a state of some kilobytes while a function is followed.
const MAX_INSTRUCTIONS: usize = 1 << 20;

pub struct DataType {
    /// Equal for types with the same name and members, in any binary.
    pub hash: u64,
    pub name: String,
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
}

pub(crate) struct DataTypes {
    types: Types,
    callees: HashMap<u64, Callee>,
    /// By a function's start, and then by the addresses of its instructions.
    targets: HashMap<u64, HashMap<u64, Vec<Target>>>,
    described: HashMap<TypeId, Arc<DataType>>,
}

impl DataTypes {
    pub fn new(definitions: Definitions) -> Self {
        Self {
            types: Types::new(definitions),
            callees: HashMap::default(),
            targets: HashMap::default(),
            described: HashMap::default(),
        }
    }

    /// For the instruction at `address` of `function`.
    pub fn access(&mut self, image: Image, function: &Code, address: u64) -> Option<DataAccess> {
        if !self.targets.contains_key(&function.start) {
            let targets = self.follow(image, function).unwrap_or_default();
            self.targets.insert(function.start, targets);
        }
        let mut program = Program {
            image,
            types: &mut self.types,
            callees: &mut self.callees,
        };
        let targets = self.targets[&function.start].get(&address)?;
        let touch = targets.iter().find_map(|target| program.touch(target))?;
        Some(DataAccess {
            data_type: self.describe(touch.kind),
            offset: touch.offset,
            member: touch.member(),
            path: touch.path(),
        })
    }

    fn follow(&mut self, image: Image, code: &Code) -> Option<HashMap<u64, Vec<Target>>> {
        let (steps, convention): (fn(&Code, &[_]) -> _, _) = match code.machine {
            _ if image.elf.word_size != 8 => return None,
            Machine::X86_64 => (x86::steps, x86::CONVENTION),
            Machine::Aarch64 => (aarch64::steps, aarch64::CONVENTION),
            _ => return None,
        };
        let definitions = Arc::clone(&self.types.definitions);
        let function = definitions
            .entries
            .get(definitions.function_at(code.start)?)?;
        let instructions = Some(code.instructions()).filter(|all| all.len() <= MAX_INSTRUCTIONS)?;
        let variables = Variables::new(&mut self.types, locals_of(&function), &instructions);
        let is_go = function.unit.language() == Some(gimli::DW_LANG_Go);
        let targets = flow::targets(&mut Interpreter {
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
        let by_address = instructions.iter().map(|it| it.address).zip(targets);
        Some(by_address.filter(|(_, all)| !all.is_empty()).collect())
    }

    fn describe(&mut self, kind: TypeId) -> Arc<DataType> {
        let types = &mut self.types;
        let described = self.described.entry(kind).or_insert_with(|| {
            let (name, own) = (types.name(kind), types.get(kind));
            let members = (own.shape == Shape::Record).then(|| types.members(kind));
            let members = members.iter().flat_map(|all| all.iter());
            let places: Vec<_> = members.map(|it| (&it.name, it.offset)).collect();
            Arc::new(DataType {
                hash: FixedState::default().hash_one((&name, own.size, places)),
                name,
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
