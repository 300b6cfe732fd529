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

fn text<'r>(r: &'r mut Resolver, row: &Row) -> Option<&'r InstructionText> {
    r.location(row).and_then(|at| r.instruction(at))
}

fn access<'r>(r: &'r mut Resolver, row: &Row) -> Option<&'r DataAccess> {
    r.location(row).and_then(|at| r.data_access(at))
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
        C::text(
            "data_path",
            "The member through arrays too, as in `slots[2].hits`; `[]` is an index that varies",
            |r, row| access(r, row)?.path.as_deref(),
        ),
        C::int(
            "data_type_offset",
            "Bytes from the start of the type, unless that depends on an index",
            |r, row| access(r, row)?.offset,
        ),
        C::id("type_id", "The type in `type_members`", |r, row| {
            Some(type_id(&access(r, row)?.data_type))
        }),
    ];
    let of_code = of_code.map(|column| column.reading(Detail::Symbols));
    let of_data = of_data.map(|column| column.reading(Detail::Sources));
    (of_code.into_iter().chain(of_data)).map(|column| column.by(Key::Location))
}
