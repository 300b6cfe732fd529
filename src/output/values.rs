//! Values for programs: plain numbers and text, and JSON for whatever is nested.

use std::{io::Write, ops::Range};

use datafusion::arrow::{
    array::{Array, AsArray, Int64Array, StringViewArray, UInt64Array},
    buffer::NullBuffer,
    datatypes::DataType,
    util::display::{ArrayFormatter, FormatOptions},
};

use super::cells::is_unsafe;
use crate::error::Result;

enum ValueKind<'a> {
    Signed(&'a Int64Array),
    Unsigned(&'a UInt64Array),
    Text(&'a StringViewArray),
    /// A number or a flag, which JSON leaves bare.
    Bare(ArrayFormatter<'a>),
    /// Anything else that prints as text.
    Printed(ArrayFormatter<'a>),
    List(&'a [i32], Box<Values<'a>>),
    Struct(Vec<(&'a str, Values<'a>)>),
}

pub struct Values<'a> {
    kind: ValueKind<'a>,
    nulls: Option<NullBuffer>,
}

impl<'a> Values<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        const OPTIONS: FormatOptions = FormatOptions::new();
        let kind = match array.data_type() {
            DataType::Int64 => ValueKind::Signed(array.as_primitive()),
            DataType::UInt64 => ValueKind::Unsigned(array.as_primitive()),
            DataType::Utf8View => ValueKind::Text(array.as_string_view()),
            DataType::List(_) => ValueKind::List(
                array.as_list::<i32>().value_offsets(),
                Box::new(Self::new(array.as_list::<i32>().values())?),
            ),
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                ValueKind::Struct(
                    members
                        .map(|(field, values)| Ok((field.name().as_str(), Self::new(values)?)))
                        .collect::<Result<_>>()?,
                )
            }
            other if other.is_numeric() || *other == DataType::Boolean => {
                ValueKind::Bare(ArrayFormatter::try_new(array, &OPTIONS)?)
            }
            _ => ValueKind::Printed(ArrayFormatter::try_new(array, &OPTIONS)?),
        };
        Ok(Self {
            kind,
            nulls: array.logical_nulls(),
        })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Gives each row a number that is equal only for equal values, or `None` if it is NULL or its type has no such number.
    #[inline(always)]
    pub fn for_each_identity(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, Option<u128>),
    ) {
        let (words, views): (&[u64], &[u128]) = match &self.kind {
            ValueKind::Signed(values) => (values.values().inner().typed_data(), &[]),
            ValueKind::Unsigned(values) => (values.values(), &[]),
            ValueKind::Text(values) => (&[], values.views()),
            _ => (&[], &[]),
        };
        for row in rows {
            let identity = words
                .get(row)
                .map(|&word| word.into())
                .or(views.get(row).copied());
            visit(row, identity.filter(|_| !self.is_null(row)));
        }
    }

    /// Writes a number to `out`, and gives anything else to `write_text`.
    #[inline]
    pub fn plain(
        &self,
        row: usize,
        out: &mut Vec<u8>,
        write_text: impl FnOnce(&str, &mut Vec<u8>),
    ) {
        match &self.kind {
            ValueKind::Signed(values) => {
                out.extend_from_slice(itoa::Buffer::new().format(values.value(row)).as_bytes())
            }
            ValueKind::Unsigned(values) => {
                out.extend_from_slice(itoa::Buffer::new().format(values.value(row)).as_bytes())
            }
            ValueKind::Text(values) => write_text(values.value(row), out),
            ValueKind::Bare(values) => _ = write!(out, "{}", values.value(row)),
            ValueKind::Printed(values) => write_text(&values.value(row).to_string(), out),
            ValueKind::List(..) | ValueKind::Struct(_) => {
                let mut nested = Vec::new();
                self.json(row, &mut nested);
                write_text(&String::from_utf8_lossy(&nested), out);
            }
        }
    }

    pub fn json(&self, row: usize, out: &mut Vec<u8>) {
        match &self.kind {
            _ if self.is_null(row) => out.extend_from_slice(b"null"),
            // JSON has no infinity and no NaN.
            ValueKind::Bare(values)
                if ["inf", "-inf", "NaN"].contains(&&*values.value(row).to_string()) =>
            {
                out.extend_from_slice(b"null")
            }
            ValueKind::List(offsets, items) => {
                out.push(b'[');
                for item in offsets[row]..offsets[row + 1] {
                    out.extend((item > offsets[row]).then_some(b','));
                    items.json(item as usize, out);
                }
                out.push(b']');
            }
            ValueKind::Struct(members) => json_object(members, row, out),
            _ => self.plain(row, out, json_text),
        }
    }
}

pub fn json_object(members: &[(&str, Values)], row: usize, out: &mut Vec<u8>) {
    out.push(b'{');
    for (index, (name, values)) in members.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        json_text(name, out);
        out.push(b':');
        values.json(row, out);
    }
    out.push(b'}');
}

fn json_text(text: &str, out: &mut Vec<u8>) {
    let start = out.len();
    _ = serde_json::to_writer(&mut *out, text);
    // JSON allows all but the first 32 as they are, and a terminal would obey them.
    if text.bytes().any(|byte| byte >= 0x7f) && text.contains(is_unsafe) {
        for c in String::from_utf8_lossy(&out.split_off(start)).chars() {
            _ = if is_unsafe(c) {
                write!(out, "\\u{:04x}", u32::from(c))
            } else {
                write!(out, "{c}")
            };
        }
    }
}
