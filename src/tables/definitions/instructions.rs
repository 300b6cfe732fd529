use std::rc::Rc;

use perf_recording::{
    analysis::{
        listing::Listing,
        sampled::{Wanted, list_functions},
    },
    format::bytes::hex,
    progress::Progress,
    recording::Recording,
    resolve::{instructions::type_id, resolver::Resolver},
    symbols::{
        code::{disassembly::InstructionText, instruction::Instruction},
        dwarf::debug_info::SourceFrame,
    },
};

use super::{code, source_lines};
use crate::tables::{
    scan::listed::{self, Take},
    schema::{column::Column, table::Table},
};

struct Line {
    function: Rc<Listing>,
    index: usize,
}

type C = Column<Line>;

impl Line {
    fn instruction(&self) -> Instruction {
        self.function.instructions[self.index]
    }

    fn text(&self, r: &Resolver) -> InstructionText {
        let syntax = r.recording.environment.symbols.options().syntax;
        self.function.text(self.index, syntax)
    }

    fn positions(&self) -> &[SourceFrame] {
        self.function.positions(self.index)
    }
}

fn list(
    recording: &Recording,
    progress: &Progress,
    wanted: Wanted,
    emit: Take<Line>,
) -> listed::Listing {
    list_functions(recording, progress, wanted, &mut |function| {
        let function = Rc::new(function);
        (0..function.instructions.len()).try_for_each(|index| {
            let function = Rc::clone(&function);
            emit(Line { function, index })
        })
    })
}

fn code_columns() -> [C; 13] {
    [
        C::id("function_id", "The function, as in `samples`", |_, row| {
            Some(row.function.id)
        })
        .looked_up(),
        C::text("symbol", "Its name", |_, row| Some(&row.function.name)),
        C::text("dso", "Its file's base name", |r, row| {
            Some(&r.recording.maps.dsos[row.function.dso as usize].name)
        }),
        C::int("symbol_offset", "Bytes from its start", |_, row| {
            Some(
                row.instruction()
                    .address
                    .wrapping_sub(row.function.code.start),
            )
        }),
        C::unsigned(
            "dso_address",
            "The address as objdump shows it; for generated code and a `--kcore` dump, as it ran",
            |_, row| Some(row.instruction().address),
        ),
        C::int("size", "Its bytes", |_, row| Some(row.instruction().size)),
        C::string("encoding", "Those bytes in hex", |_, row| {
            Some(hex(row.function.code.bytes_of(&row.instruction())))
        }),
        C::string(
            "instruction",
            "The instruction, disassembled; `.byte` for what does not decode",
            |r, row| Some(row.text(r).whole),
        ),
        C::string("mnemonic", code::MNEMONIC, |r, row| row.text(r).mnemonic),
        C::text(
            "flow",
            "`call`, `return`, `jump`, or `branch` for a conditional jump",
            |_, row| row.instruction().flow.name(),
        ),
        C::unsigned(
            "target_address",
            "Where a direct call or jump leads",
            |_, row| row.instruction().flow.target(),
        ),
        C::flag(
            "starts_block",
            "Whether a direct jump leads to it, or it follows a jump, a call or a return",
            |_, row| Some(row.function.starts_block(row.index)),
        ),
        C::text(
            "jumps",
            "Its row of a drawing of the function's jumps",
            |_, row| Some(row.function.drawing(row.index)),
        ),
    ]
}

fn debug_columns() -> [C; 9] {
    [
        C::text("source_file", "Its source file", |_, row| {
            row.positions().first()?.file.as_deref()
        }),
        C::int("source_line", "Its source line", |_, row| {
            row.positions().first()?.line
        }),
        C::string("source", source_lines::SOURCE, |r, row| {
            let (file, line) = row.function.source(r.recording, row.index)?;
            Some(file.ok()?.line(line)?.to_owned())
        }),
        C::text("source_status", source_lines::STATUS, |r, row| {
            Some(source_lines::status(
                &row.function.source(r.recording, row.index)?.0,
            ))
        }),
        C::text(
            "inlined",
            "The innermost inlined function that it is part of",
            |_, row| row.positions().split_last()?.1.first()?.function.as_deref(),
        ),
        C::string("data_type", code::DATA_TYPE, |_, row| {
            Some(row.function.data_access(row.index)?.data_type.name.clone())
        }),
        C::string("data_member", code::DATA_MEMBER, |_, row| {
            row.function.data_access(row.index)?.member
        }),
        C::string("data_path", code::DATA_PATH, |_, row| {
            row.function.data_access(row.index)?.path
        }),
        C::id("type_id", code::TYPE_ID, |_, row| {
            Some(type_id(&row.function.data_access(row.index)?.data_type))
        }),
    ]
}

pub fn table() -> Table {
    let columns = code_columns().into_iter().chain(debug_columns()).collect();
    let doc = "An instruction of a function that has a sample or a recorded branch";
    Table::looked_up("instructions", doc, list, columns).reading_sources()
}
