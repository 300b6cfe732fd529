//! The columns of a sample that come from its instruction.

use perf_recording::{
    recording::row::Row,
    resolve::{instructions::type_id, resolver::Resolver},
    symbols::{
        binaries::binary::Detail, code::disassembly::InstructionText, types::data_types::DataAccess,
    },
};

use crate::tables::schema::{column::Column, key::Key};

type C = Column<Row>;

pub const FUNCTION_ID: &str =
    "The function in `instructions`. It tells two functions of one name apart";
pub const MNEMONIC: &str = "The instruction's first word, with any `lock` or `rep` before it";
pub const DATA_TYPE: &str = "The type that its memory operand touches, as in `struct order`";
pub const DATA_MEMBER: &str =
    "The member of that type up to the first array, as in `price.tax`; `a|b` where both fit";
pub const DATA_PATH: &str =
    "The member through arrays too, as in `slots[2].hits`; `[]` is an index that varies";
pub const TYPE_ID: &str = "The type in `type_members`, whatever typedef names it";

fn text<'r>(r: &'r mut Resolver, row: &Row) -> Option<&'r InstructionText> {
    r.location(row).and_then(|at| r.instruction(at))
}

fn access<'r>(r: &'r mut Resolver, row: &Row) -> Option<&'r DataAccess> {
    let has_skid = r.recording.has_skid(row);
    let access = r.location(row).and_then(|at| r.data_access(at))?;
    (has_skid || !access.is_of_previous).then_some(access)
}

pub fn columns() -> impl Iterator<Item = C> {
    let of_code = [
        C::id("function_id", FUNCTION_ID, |r, row| {
            r.location(row).and_then(|at| r.function_id(at))
        }),
        C::text("instruction", "The instruction, disassembled", |r, row| {
            Some(&text(r, row)?.whole)
        }),
        C::text("mnemonic", MNEMONIC, |r, row| {
            text(r, row)?.mnemonic.as_deref()
        }),
    ];
    let of_data = [
        C::text("data_type", DATA_TYPE, |r, row| {
            Some(&access(r, row)?.data_type.name)
        }),
        C::text("data_member", DATA_MEMBER, |r, row| {
            access(r, row)?.member.as_deref()
        }),
        C::text("data_path", DATA_PATH, |r, row| {
            access(r, row)?.path.as_deref()
        }),
        C::int(
            "data_type_offset",
            "Bytes from the start of the type, unless that depends on an index",
            |r, row| access(r, row)?.offset,
        ),
        C::id("type_id", TYPE_ID, |r, row| {
            Some(type_id(&access(r, row)?.data_type))
        }),
    ];
    let of_code = of_code.map(|column| column.by(Key::Location));
    let of_data = of_data.map(|column| column.by(Key::Operand));
    // DWARF is loaded only for the binaries in which a sampled instruction touches memory.
    (of_code.into_iter().chain(of_data)).map(|column| column.reading(Detail::Symbols))
}
