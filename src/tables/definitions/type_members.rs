use std::sync::Arc;

use perf_recording::{
    analysis::sampled::list_fields,
    resolve::instructions::type_id,
    symbols::types::{data_types::DataType, layout::Field},
};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<(Arc<DataType>, Field)>;

pub fn table() -> Table {
    let columns = vec![
        C::id("type_id", "The type, as in `samples`", |_, (kind, _)| {
            Some(type_id(kind))
        })
        .looked_up(),
        C::text("data_type", "Its name, without typedefs", |_, (kind, _)| {
            Some(&kind.own_name)
        }),
        C::int("type_size", "Its bytes", |_, (kind, _)| kind.size),
        C::text(
            "data_member",
            "The path to a member that is no struct; NULL for a hole",
            |_, (_, field)| Some(&field.member.as_ref()?.0),
        ),
        C::text("member_type", "The member's type", |_, (_, field)| {
            Some(&field.member.as_ref()?.1)
        }),
        C::int(
            "member_offset",
            "Bytes from the start of the type",
            |_, (_, field)| Some(field.offset),
        ),
        C::int(
            "size",
            "Its bytes; NULL for a flexible array",
            |_, (_, field)| field.size,
        ),
        C::int(
            "bit_offset",
            "For a bit field, its first bit in its first byte",
            |_, (_, field)| Some(field.bits.as_ref()?.start),
        ),
        C::int("bits", "For a bit field, its width", |_, (_, field)| {
            field.bits.as_ref().map(|bits| bits.end - bits.start)
        }),
        C::int(
            "line_size",
            "Bytes in a cache line of the recorded machine",
            |r, _| Some(r.recording.metadata.line_size),
        ),
    ];
    let doc = "A member or a hole of a struct, class or union that a sample touched";
    Table::looked_up("type_members", doc, list_fields, columns)
}
