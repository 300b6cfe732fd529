//! Tracing data: the format of each recorded tracepoint, and reading a payload by it.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    bytes::{Endian, Reader, text},
    print_format,
    print_format::Presentation,
};

const TASK_STATE: &str = "prev_state";
/// Above any real event: the kernel's largest have about 50 fields, and probes take 128 arguments.
const MAX_FIELDS: usize = 1024;

#[derive(Default)]
pub struct TracingData {
    /// By tracepoint id, which is the attr's config.
    pub formats: HashMap<u64, Arc<TraceFormat>>,
}

#[derive(Debug)]
pub struct TraceFormat {
    pub system: String,
    pub name: String,
    /// The event's own fields, without the common ones.
    pub fields: Vec<TraceField>,
    pub is_malformed: bool,
    /// That of the machine, in bytes.
    pub page_size: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Signed,
    /// An address or a bit field.
    Unsigned,
    Text,
    SignedList,
    UnsignedList,
    Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FieldPlacement {
    Inline,
    /// From its offset to the end of the payload.
    Rest,
    /// `__data_loc`: an offset from the payload's start, and a length.
    Located,
    /// `__rel_loc`: an offset from the end of the field, and a length.
    Relative,
}

#[derive(Debug, Clone)]
pub struct TraceField {
    pub name: String,
    pub c_type: String,
    pub shape: Shape,
    pub presentation: Presentation,
    placement: FieldPlacement,
    offset: usize,
    size: usize,
    item_size: usize,
    is_signed: bool,
    /// The `syscalls` events store each argument as a whole register, whose upper half an `int` leaves undefined.
    is_int_in_word: bool,
    endian: Endian,
}

impl TracingData {
    /// Keeps the formats that come before any damage.
    pub fn parse(bytes: &[u8]) -> Self {
        let mut data = Self::default();
        data.read(bytes);
        data
    }

    fn read(&mut self, bytes: &[u8]) -> Option<()> {
        let mut reader = Reader::new(bytes.strip_prefix(b"\x17\x08Dtracing")?, Endian::Little);
        let _version = reader.terminated()?;
        reader.endian = if reader.u8()? == 0 {
            Endian::Little
        } else {
            Endian::Big
        };
        let (long_size, page_size) = (reader.u8()?, reader.u32()?);
        for _header in 0..2 {
            reader.terminated()?;
            reader.sized64()?;
        }
        let ftrace = reader.list(Reader::sized64)?;
        let endian = reader.endian;
        let mut add = |system: &str, source: &[u8]| {
            self.formats.extend(TraceFormat::parse(
                system,
                &text(source),
                endian,
                long_size.into(),
                page_size,
            ));
        };
        ftrace.iter().for_each(|source| add("ftrace", source));
        for _ in 0..reader.u32()? {
            let system = text(reader.terminated()?);
            for _ in 0..reader.u32()? {
                add(&system, reader.sized64()?);
            }
        }
        Some(())
    }
}

impl TraceFormat {
    fn parse(
        system: &str,
        source: &str,
        endian: Endian,
        long_size: usize,
        page_size: u32,
    ) -> Option<(u64, Arc<Self>)> {
        let (declarations, print) = source.split_once("print fmt:").unwrap_or((source, ""));
        let lines = || declarations.lines().map(str::trim);
        let value = |key: &str| {
            lines()
                .find_map(|line| line.strip_prefix(key))
                .map(str::trim)
        };
        let (id, name) = (value("ID:")?.parse().ok()?, value("name:")?);
        let presentations = print_format::presentations(print);
        let (mut fields, mut is_malformed) = (Vec::<TraceField>::new(), false);
        for line in lines()
            .filter_map(|line| line.strip_prefix("field:"))
            .take(MAX_FIELDS)
        {
            match TraceField::parse(line, &presentations, endian, long_size) {
                Some(field)
                    if field.name.starts_with("common_")
                        && field.offset < 12
                        && fields.is_empty() => {}
                Some(field) => {
                    is_malformed |= !field.is_readable();
                    fields.push(field);
                }
                None => is_malformed = true,
            }
        }
        Some((
            id,
            Arc::new(Self {
                system: system.into(),
                name: name.into(),
                fields,
                is_malformed,
                page_size,
            }),
        ))
    }

    pub fn field(&self, name: &str) -> Option<&TraceField> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl TraceField {
    /// Reads `TYPE NAME[N]; offset:N; size:N; signed:N;`. With bad numbers, the field is always NULL.
    fn parse(
        line: &str,
        presentations: &HashMap<String, Presentation>,
        endian: Endian,
        long_size: usize,
    ) -> Option<Self> {
        let mut parts = line.split(';').map(str::trim);
        let declaration = parts.next()?;
        let number = |key: &str| {
            parts
                .clone()
                .find_map(|part| part.strip_prefix(key)?.trim().parse::<u16>().ok())
        };
        let (offset, size) = number("offset:")
            .zip(number("size:"))
            .unwrap_or((u16::MAX, u16::MAX));
        let (offset, size) = (usize::from(offset), usize::from(size));

        let (declaration, length) = match declaration
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['))
        {
            Some((declaration, length)) => (declaration.trim_end(), Some(length)),
            None => (declaration, None),
        };
        let (c_type, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let (placement, c_type) = match (
            c_type.strip_prefix("__data_loc"),
            c_type.strip_prefix("__rel_loc"),
        ) {
            (Some(rest), _) => (FieldPlacement::Located, rest),
            (_, Some(rest)) => (FieldPlacement::Relative, rest),
            _ if size == 0 => (FieldPlacement::Rest, c_type),
            _ => (FieldPlacement::Inline, c_type),
        };
        let item = c_type
            .trim()
            .trim_end_matches("[]")
            .trim_start_matches("const ")
            .trim();
        let is_signed = number("signed:").map_or(!item.starts_with('u'), |signed| signed != 0);
        let presentation = Presentation {
            is_task_state: name == TASK_STATE,
            ..presentations.get(name).cloned().unwrap_or_default()
        };

        let is_scalar = placement == FieldPlacement::Inline && length.is_none();
        let counted = length
            .and_then(|length| size.checked_div(length.parse().ok()?))
            .filter(|&size| size > 0);
        let item_size = if is_scalar {
            Some(size)
        } else {
            counted.or(size_of_type(item, long_size))
        }
        .unwrap_or(0);
        let may_be_address =
            !is_signed && item_size >= long_size && is_plain_word(item) && !presentation.is_decimal;
        let is_unsigned = item.contains('*') || may_be_address;
        let shape = match (is_scalar, item_size) {
            (false, _) if item == "char" => Shape::Text,
            (true, 1 | 2 | 4 | 8 | 0xffff) if is_unsigned => Shape::Unsigned,
            (true, 1 | 2 | 4 | 8 | 0xffff) => Shape::Signed,
            (false, 1 | 2 | 4 | 8) if is_unsigned => Shape::UnsignedList,
            (false, 1 | 2 | 4 | 8) => Shape::SignedList,
            _ => Shape::Bytes,
        };
        let is_int_in_word = is_scalar
            && size == 8
            && [
                "int",
                "pid_t",
                "clockid_t",
                "key_t",
                "mqd_t",
                "timer_t",
                "__s32",
            ]
            .contains(&item);
        let c_type = format!(
            "{}{}",
            c_type.trim(),
            length
                .map(|length| format!("[{length}]"))
                .unwrap_or_default()
        );
        let field = Self {
            name: name.into(),
            c_type,
            shape,
            presentation,
            placement,
            offset,
            size,
            item_size,
            is_signed,
            is_int_in_word,
            endian,
        };
        (!name.is_empty()).then_some(field)
    }

    fn is_readable(&self) -> bool {
        self.offset + self.size <= u16::MAX.into()
    }

    /// The field's bytes, or `None` if they lie beyond the payload.
    pub fn bytes<'a>(&self, payload: &'a [u8]) -> Option<&'a [u8]> {
        let base = match self.placement {
            FieldPlacement::Inline => return payload.get(self.offset..self.offset + self.size),
            FieldPlacement::Rest => return payload.get(self.offset..),
            FieldPlacement::Located => 0,
            FieldPlacement::Relative => self.offset + 4,
        };
        let location = self.endian.u32(payload, self.offset)? as usize;
        payload
            .get(base + (location & 0xffff)..)?
            .get(..location >> 16)
    }

    /// A scalar's value, sign-extended if it is signed.
    #[inline(always)]
    pub fn integer(&self, payload: &[u8]) -> Option<u64> {
        self.item(payload, self.offset)
            .filter(|_| matches!(self.shape, Shape::Signed | Shape::Unsigned))
    }

    pub fn integers(&self, payload: &[u8]) -> Option<Vec<u64>> {
        let bytes = self.bytes(payload)?;
        (0..bytes.len().checked_div(self.item_size)?)
            .map(|index| self.item(bytes, index * self.item_size))
            .collect()
    }

    #[inline(always)]
    fn item(&self, bytes: &[u8], at: usize) -> Option<u64> {
        let value = match self.item_size {
            1 => self.endian.u8(bytes, at)?.into(),
            2 => self.endian.u16(bytes, at)?.into(),
            4 => self.endian.u32(bytes, at)?.into(),
            8 => self.endian.u64(bytes, at)?,
            _ => return None,
        };
        let unused_bits = if self.is_int_in_word {
            32
        } else {
            64 - 8 * self.item_size
        };
        Some(if self.is_signed || self.is_int_in_word {
            ((value << unused_bits) as i64 >> unused_bits) as u64
        } else {
            value
        })
    }

    /// The names that the format gives to the values or the flags of an integer.
    pub fn value_names(&self) -> Option<&Presentation> {
        let is_integer = matches!(self.shape, Shape::Signed | Shape::Unsigned);
        (is_integer && !self.presentation.all_names().is_empty()).then_some(&self.presentation)
    }

    /// The name of a value, or the names of its flags.
    pub fn name_of(&self, value: u64) -> Option<String> {
        self.presentation.spell(value)
    }

    /// The value as `trace` shows it.
    pub fn describe(&self, payload: &[u8]) -> Option<String> {
        let number = |value: u64| match self.shape {
            Shape::Unsigned | Shape::UnsignedList => format!("{value:#x}"),
            _ => (value as i64).to_string(),
        };
        Some(match self.shape {
            Shape::Text => text(self.bytes(payload)?).into_owned(),
            Shape::Bytes => super::bytes::hex(self.bytes(payload)?),
            Shape::SignedList | Shape::UnsignedList => {
                format!(
                    "[{}]",
                    self.integers(payload)?
                        .into_iter()
                        .map(number)
                        .collect::<Vec<_>>()
                        .join(",")
                )
            }
            Shape::Signed | Shape::Unsigned => {
                let value = self.integer(payload)?;
                self.name_of(value).unwrap_or_else(|| number(value))
            }
        })
    }
}

/// Types that the kernel uses for counts and addresses alike.
fn is_plain_word(c_type: &str) -> bool {
    let words = [
        "unsigned long",
        "unsigned long long",
        "long unsigned int",
        "u64",
        "__u64",
        "uint64_t",
        "uintptr_t",
    ];
    words.contains(&c_type) || c_type.ends_with("addr_t") || c_type.ends_with("val_t")
}

/// The item size of an array whose format states no length.
fn size_of_type(c_type: &str, long_size: usize) -> Option<usize> {
    let bare = c_type
        .trim_start_matches("unsigned ")
        .trim_start_matches("signed ")
        .trim_start_matches("__");
    match bare {
        "char" | "u8" | "s8" | "uint8_t" | "bool" => Some(1),
        "short" | "u16" | "s16" | "uint16_t" => Some(2),
        "int" | "u32" | "s32" | "uint32_t" | "pid_t" => Some(4),
        "long long" | "u64" | "s64" | "uint64_t" => Some(8),
        _ => (bare == "long" || bare.ends_with('*')).then_some(long_size),
    }
}
