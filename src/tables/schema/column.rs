//! A column is declared once: its name, type and doc, and how it is filled.

use std::{borrow::Cow, ops::Deref, sync::Arc};

use datafusion::{
    arrow::{
        array::{
            ArrayBuilder, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray,
            PrimitiveArray, StringViewBuilder, UInt32Array, new_null_array,
        },
        buffer::{BooleanBuffer, NullBuffer, OffsetBuffer},
        compute::take,
        datatypes::{
            DataType, Field, Float64Type, Int64Type, TimeUnit, TimestampNanosecondType, UInt64Type,
        },
    },
    common::ScalarValue,
};
use perf_recording::{
    resolve::{names::NameId, resolver::Resolver},
    symbols::binaries::binary::Detail,
};

use super::{
    key::Key,
    nulls::{note_null, null_buffer},
    texts::Texts,
};
use crate::units::Unit;

/// How a column's values depend on which recordings are open together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnRole {
    Plain,
    /// Made by [`Resolver::global_id`].
    Id,
    Label,
    Slot,
}

#[derive(Debug, Clone)]
pub struct ColumnInfo {
    pub name: Cow<'static, str>,
    pub doc: Cow<'static, str>,
    pub data_type: DataType,
    pub unit: Option<Unit>,
    /// For a tracepoint's enum or flags, the metadata that names its values.
    pub(crate) value_names: Option<String>,
    pub(crate) role: ColumnRole,
    pub(crate) key: Key,
    /// Whether filters on it wait until the cheaper ones have run.
    pub(crate) is_costly: bool,
    /// Whether it differs among the frames or branches of one sample.
    pub(crate) is_per_item: bool,
    /// Whether it is a time, or rises among rows of equal time.
    pub(crate) is_rising: bool,
    pub(crate) detail: Option<Detail>,
    /// Whether it tells where a process had mapped a frame's code.
    pub(crate) is_frame_address: bool,
    /// Whether it depends on which calls of a function a stack has, though its key is not [`Key::Frame`].
    pub(crate) tells_calls_apart: bool,
    /// Whether it counts inlined frames, even where a filter leaves them out.
    pub(crate) counts_inlined: bool,
    /// Whether it is an id by which the table can leave out rows before it makes them.
    pub(crate) is_looked_up: bool,
    /// Whether it is the same for the frames of all stacks with one [`Key::Passage`].
    pub(crate) is_by_passage: bool,
}

/// The SQL name of a type.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Int64 => "BIGINT".into(),
        DataType::Int32 => "INTEGER".into(),
        DataType::UInt64 => "BIGINT UNSIGNED".into(),
        DataType::Float64 => "DOUBLE".into(),
        DataType::Utf8View | DataType::Utf8 | DataType::LargeUtf8 => "TEXT".into(),
        DataType::Timestamp(..) => "TIMESTAMP".into(),
        DataType::List(item) => format!("{}[]", type_name(item.data_type())),
        other => other.to_string().to_uppercase(),
    }
}

type Fill<T> = Box<dyn Fn(&mut Resolver, &[T]) -> ArrayRef + Send + Sync>;
type Words = Cow<'static, str>;

pub struct Column<T> {
    pub info: ColumnInfo,
    pub fill: Fill<T>,
}

/// Reads one value of a row.
pub trait Getter<T, V>: Fn(&mut Resolver, &T) -> Option<V> + Send + Sync + 'static {}
impl<T, V, F: Fn(&mut Resolver, &T) -> Option<V> + Send + Sync + 'static> Getter<T, V> for F {}

#[inline]
pub fn primitives<P: ArrowPrimitiveType>(
    values: impl ExactSizeIterator<Item = Option<P::Native>>,
) -> PrimitiveArray<P> {
    let (count, mut nulls) = (values.len(), None);
    let values: Vec<_> = values
        .enumerate()
        .map(|(row, value)| value.unwrap_or_else(|| note_null(&mut nulls, count, row)))
        .collect();
    PrimitiveArray::new(values.into(), null_buffer(nulls, count))
}

impl<T: 'static> Column<T> {
    pub fn new(
        name: impl Into<Words>,
        doc: impl Into<Words>,
        data_type: DataType,
        fill: impl Fn(&mut Resolver, &[T]) -> ArrayRef + Send + Sync + 'static,
    ) -> Self {
        let key = if matches!(
            data_type,
            DataType::Int64 | DataType::UInt64 | DataType::Boolean
        ) {
            Key::Value
        } else {
            Key::Row
        };
        let info = ColumnInfo {
            name: name.into(),
            doc: doc.into(),
            data_type,
            unit: None,
            value_names: None,
            role: ColumnRole::Plain,
            key,
            is_costly: false,
            is_per_item: false,
            is_rising: false,
            detail: None,
            is_frame_address: false,
            tells_calls_apart: false,
            counts_inlined: false,
            is_looked_up: false,
            is_by_passage: false,
        };
        Self {
            info,
            fill: Box::new(fill),
        }
    }

    /// A value that does not fit is NULL.
    pub fn int<V: TryInto<i64>>(
        name: &'static str,
        doc: &'static str,
        get: impl Getter<T, V>,
    ) -> Self {
        Self::new(name, doc, DataType::Int64, move |r, rows| {
            Arc::new(primitives::<Int64Type>(
                rows.iter().map(|row| get(r, row)?.try_into().ok()),
            ))
        })
    }

    /// A length of time, in nanoseconds.
    pub fn duration<V: TryInto<i64>>(
        name: &'static str,
        doc: &'static str,
        get: impl Getter<T, V>,
    ) -> Self {
        Self::int(name, doc, get).in_unit(Unit::Duration)
    }

    /// A point on the recording's clock.
    pub fn time<V: TryInto<i64>>(
        name: &'static str,
        doc: &'static str,
        get: impl Getter<T, V>,
    ) -> Self {
        Self::int(name, doc, get).in_unit(Unit::Time)
    }

    pub fn in_unit(mut self, unit: Unit) -> Self {
        self.info.unit = Some(unit);
        self
    }

    /// An id within the recording, made unique among all that are open.
    pub fn id<V: Into<u64>>(name: &'static str, doc: &'static str, get: impl Getter<T, V>) -> Self {
        Self::int(name, doc, move |r, row| {
            get(r, row).map(|id| r.global_id(id))
        })
        .in_role(ColumnRole::Id)
    }

    /// An address or a bit field.
    pub fn unsigned(name: &'static str, doc: &'static str, get: impl Getter<T, u64>) -> Self {
        Self::new(name, doc, DataType::UInt64, move |r, rows| {
            Arc::new(primitives::<UInt64Type>(rows.iter().map(|row| get(r, row))))
        })
    }

    pub fn float(name: &'static str, doc: &'static str, get: impl Getter<T, f64>) -> Self {
        Self::new(name, doc, DataType::Float64, move |r, rows| {
            Arc::new(primitives::<Float64Type>(
                rows.iter().map(|row| get(r, row)),
            ))
        })
    }

    /// Nanoseconds since 1970, in UTC.
    pub fn timestamp(name: &'static str, doc: &'static str, get: impl Getter<T, i64>) -> Self {
        const UTC: &str = "+00:00";
        Self::new(
            name,
            doc,
            DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into())),
            move |r, rows| {
                Arc::new(
                    primitives::<TimestampNanosecondType>(rows.iter().map(|row| get(r, row)))
                        .with_timezone(UTC),
                )
            },
        )
    }

    pub fn flag(name: &'static str, doc: &'static str, get: impl Getter<T, bool>) -> Self {
        Self::new(name, doc, DataType::Boolean, move |r, rows| {
            let mut nulls = None;
            let values = BooleanBuffer::collect_bool(rows.len(), |row| {
                get(r, &rows[row]).unwrap_or_else(|| note_null(&mut nulls, rows.len(), row))
            });
            Arc::new(BooleanArray::new(values, null_buffer(nulls, rows.len())))
        })
    }

    /// Text that the recording or the resolver holds.
    pub fn text(
        name: &'static str,
        doc: &'static str,
        get: impl for<'r> Fn(&'r mut Resolver, &'r T) -> Option<&'r str> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, doc, DataType::Utf8View, move |r, rows| {
            let mut texts = Texts::new(rows.len());
            rows.iter().for_each(|row| texts.push(get(r, row)));
            texts.finish()
        })
    }

    /// Text that is made for each row.
    pub fn string<V: Deref<Target = str>>(
        name: &'static str,
        doc: &'static str,
        get: impl Getter<T, V>,
    ) -> Self {
        let column = Self::new(name, doc, DataType::Utf8View, move |r, rows| {
            let mut texts = Texts::new(rows.len());
            rows.iter()
                .for_each(|row| texts.push(get(r, row).as_deref()));
            texts.finish()
        });
        column.costly()
    }

    /// `push` adds the row's texts, or gives `None` before it adds any. A batch holds each text once.
    pub fn texts(
        name: &'static str,
        doc: &'static str,
        push: impl Fn(&mut Resolver, &T, &mut Vec<NameId>) -> Option<()> + Send + Sync + 'static,
    ) -> Self {
        let item = Arc::new(Field::new_list_field(DataType::Utf8View, true));
        Self::new(
            name,
            doc,
            DataType::List(Arc::clone(&item)),
            move |r, rows| {
                let (mut names, mut lengths) = (Vec::new(), Vec::with_capacity(rows.len()));
                let add = |row| {
                    let start = names.len();
                    let is_known = push(r, row, &mut names).is_some();
                    lengths.push(names.len() - start);
                    is_known
                };
                let known: NullBuffer = rows.iter().map(add).collect();
                let texts = spelled(r, &names);
                Arc::new(ListArray::new(
                    Arc::clone(&item),
                    OffsetBuffer::from_lengths(lengths),
                    texts,
                    Some(known),
                ))
            },
        )
    }

    pub fn words(name: &'static str, doc: &'static str, get: impl Getter<T, Vec<u64>>) -> Self {
        Self::new(
            name,
            doc,
            DataType::new_list(DataType::UInt64, true),
            move |r, rows| lists::<UInt64Type>(rows.iter().map(|row| get(r, row))),
        )
    }

    pub fn ints(name: &'static str, doc: &'static str, get: impl Getter<T, Vec<i64>>) -> Self {
        Self::new(
            name,
            doc,
            DataType::new_list(DataType::Int64, true),
            move |r, rows| lists::<Int64Type>(rows.iter().map(|row| get(r, row))),
        )
    }

    pub fn bytes(
        name: &'static str,
        doc: &'static str,
        get: impl for<'a> Fn(&Resolver<'a>, &T) -> Option<&'a [u8]> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, doc, DataType::Binary, move |r, rows| {
            Arc::new(rows.iter().map(|row| get(r, row)).collect::<BinaryArray>())
        })
    }

    /// Declares that rows with the same key have the same value, so that it is worked out once for them all.
    pub fn by(mut self, key: Key) -> Self {
        self.info.key = key;
        self.info.is_by_passage = matches!(key, Key::FrameFunction | Key::Frame);
        self.info.is_costly = matches!(
            key,
            Key::Function
                | Key::Location
                | Key::Operand
                | Key::Stack
                | Key::Labels
                | Key::FrameFunction
                | Key::Frame
                | Key::Data
        );
        self
    }

    /// Declares what it reads of binaries, so that they load while the scan goes on.
    pub fn reading(mut self, detail: Detail) -> Self {
        self.info.detail = Some(detail);
        self
    }

    pub fn frame_address(mut self) -> Self {
        self.info.is_frame_address = true;
        self
    }

    pub(crate) fn telling_calls_apart(mut self) -> Self {
        self.info.tells_calls_apart = true;
        self
    }

    pub fn counting_inlined(mut self) -> Self {
        self.info.counts_inlined = true;
        self.reading(Detail::Sources)
    }

    pub(crate) fn looked_up(mut self) -> Self {
        self.info.is_looked_up = true;
        self
    }

    pub(crate) fn by_passage(mut self) -> Self {
        self.info.is_by_passage = true;
        self
    }

    pub fn costly(mut self) -> Self {
        self.info.is_costly = true;
        self
    }

    pub fn rising(mut self) -> Self {
        self.info.is_rising = true;
        self.by(Key::Row)
    }

    pub fn per_item(mut self) -> Self {
        self.info.is_per_item = true;
        self
    }

    pub(crate) fn in_role(mut self, role: ColumnRole) -> Self {
        self.info.role = role;
        self
    }

    pub fn named(mut self, name: &'static str) -> Self {
        self.info.name = name.into();
        self
    }

    pub(crate) fn recording() -> Self {
        Self::new(
            "recording",
            "The recording's path, as given",
            DataType::Utf8View,
            |r, rows| {
                let label =
                    ScalarValue::Utf8View(Some(r.label.into())).to_array_of_size(rows.len());
                label.unwrap_or_else(|_| new_null_array(&DataType::Utf8View, rows.len()))
            },
        )
        .by(Key::Constant)
        .in_role(ColumnRole::Label)
    }
}

fn spelled(resolver: &Resolver, names: &[NameId]) -> ArrayRef {
    const UNSEEN: u32 = u32::MAX;
    let count = names.iter().max().map_or(0, |&last| last as usize + 1);
    let (mut distinct, mut indexes) = (StringViewBuilder::new(), vec![UNSEEN; count]);
    let index = |&name: &NameId| {
        if indexes[name as usize] == UNSEEN {
            indexes[name as usize] = distinct.len() as u32;
            distinct.append_value(resolver.name(name));
        }
        indexes[name as usize]
    };
    let indexes = UInt32Array::from_iter_values(names.iter().map(index));
    take(&distinct.finish(), &indexes, None).expect("each index is that of a text")
}

pub fn lists<P: ArrowPrimitiveType>(
    rows: impl Iterator<Item = Option<Vec<P::Native>>>,
) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<P, _, _>(
        rows.map(|items| items.map(|items| items.into_iter().map(Some))),
    ))
}
