//! A table for each recorded tracepoint, typed from the formats in the recordings.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::{
    arrow::{
        array::{ArrayRef, BinaryArray, StringViewArray},
        datatypes::{DataType, Int64Type, UInt64Type},
    },
    sql::sqlparser::{ast, dialect::GenericDialect, keywords::ALL_KEYWORDS, parser::Parser},
};
use perf_recording::{
    format::{
        bytes::text,
        tracing::{Shape, TraceField, TraceFormat},
    },
    recording::row::Row,
    resolve::resolver::Resolver,
};

use super::common;
use crate::tables::{
    scan::row_source::RowSource,
    schema::{
        column::{Column, lists, primitives},
        table::Table,
        tracepoint::{FieldType, NAME_SUFFIX, Tracepoint},
    },
};

/// A name that needs no quotes.
fn plain(name: &str) -> String {
    let name: String = name
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '_'
            }
        })
        .collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) {
        name
    } else {
        format!("_{name}")
    }
}

fn table_name(system: &str, name: &str) -> String {
    format!("{}.{}", plain(system), plain(name))
}

/// Whether SQL reads the word as something other than a column.
fn is_reserved(word: &str) -> bool {
    let is_column = || {
        let sql = format!(
            "select {word}, {word} from t where {word} = 1 group by a, {word} order by a, {word}"
        );
        let statements = Parser::parse_sql(&GenericDialect, &sql).ok()?;
        let ast::Statement::Query(query) = statements.first()? else {
            return None;
        };
        let items = &query.body.as_select()?.projection;
        Some(
            items.len() == 2
                && items.iter().all(|item| {
                    matches!(item, ast::SelectItem::UnnamedExpr(ast::Expr::Identifier(_)))
                }),
        )
    };
    ALL_KEYWORDS
        .binary_search(&word.to_uppercase().as_str())
        .is_ok()
        && is_column() != Some(true)
}

/// One table for each tracepoint, with the fields that it has in any of the recordings.
pub fn tables(tracepoints: impl Iterator<Item = Tracepoint>) -> Vec<Table> {
    let mut merged = BTreeMap::<String, Tracepoint>::new();
    for Tracepoint {
        system,
        name,
        fields,
    } in tracepoints
    {
        let known = &mut merged
            .entry(table_name(&system, &name))
            .or_insert(Tracepoint {
                system,
                name,
                fields: Vec::new(),
            })
            .fields;
        for field in fields {
            match known.iter_mut().find(|known| known.name == field.name) {
                Some(known) => {
                    known.shape = common_shape(known.shape, field.shape);
                    known.names_differ |= known.names != field.names;
                    known.names = known.names.take().or(field.names);
                }
                None => known.push(field),
            }
        }
    }
    merged
        .into_iter()
        .map(|(name, tracepoint)| table(name, tracepoint))
        .collect()
}

fn common_shape(a: Shape, b: Shape) -> Shape {
    use Shape::*;
    match (a, b) {
        _ if a == b => a,
        (Signed | Unsigned, Signed | Unsigned) => Signed,
        (SignedList | UnsignedList, SignedList | UnsignedList) => SignedList,
        _ => Text,
    }
}

fn table(name: String, tracepoint: Tracepoint) -> Table {
    let mut columns = vec![
        common::sample_id(),
        common::time(),
        common::cpu(),
        common::pid().named("common_pid"),
        common::tid().named("common_tid"),
        common::comm().named("common_comm"),
    ];
    let mut spelled = Vec::new();
    for field in tracepoint.fields.clone() {
        let mut name = plain(&field.name);
        // A scan prunes by `elapsed` and `recording` wherever they are columns.
        while ["recording", "elapsed"].contains(&&*name)
            || is_reserved(&name)
            || columns.iter().any(|column| column.info.name == name)
        {
            name.insert_str(0, "field_");
        }
        let mut values = column(name.clone(), field.clone());
        if let Some(names) = &field.names {
            let agreed = (!field.names_differ).then_some(names);
            values.info.value_names = serde_json::to_string(&agreed).ok();
            spelled.push(names_column(&name, field));
        }
        columns.push(values);
    }
    spelled.retain(|names| columns.iter().all(|own| own.info.name != names.info.name));
    columns.extend(spelled);
    let own_name = name.clone();
    let rows = RowSource::samples(move |recording, event| {
        recording.metadata.events[event]
            .format
            .as_ref()
            .is_some_and(|format| table_name(&format.system, &format.name) == own_name)
    });
    let table = Table::scanned(
        name,
        format!(
            "A hit of the tracepoint {}:{}",
            tracepoint.system, tracepoint.name
        ),
        rows,
        columns,
    );
    Table {
        tracepoint: Some(tracepoint),
        ..table
    }
}

fn column(name: String, field: FieldType) -> Column<Row> {
    let data_type = match field.shape {
        Shape::Signed => DataType::Int64,
        Shape::Unsigned => DataType::UInt64,
        Shape::Text => DataType::Utf8View,
        Shape::SignedList => DataType::new_list(DataType::Int64, true),
        Shape::UnsignedList => DataType::new_list(DataType::UInt64, true),
        Shape::Bytes => DataType::Binary,
    };
    Column::new(
        name,
        format!("`{}`", field.c_type),
        data_type,
        move |r, rows| -> ArrayRef {
            let values = payloads(r, rows, &field.name);
            let integers = || {
                values
                    .iter()
                    .map(|value| value.and_then(|(field, payload)| field.integer(payload)))
            };
            let items = || {
                values
                    .iter()
                    .map(|value| value.and_then(|(field, payload)| field.integers(payload)))
            };
            match field.shape {
                Shape::Signed => Arc::new(primitives::<Int64Type>(
                    integers().map(|value| value.map(u64::cast_signed)),
                )),
                Shape::Unsigned => Arc::new(primitives::<UInt64Type>(integers())),
                Shape::SignedList => lists::<Int64Type>(
                    items().map(|items| Some(items?.into_iter().map(u64::cast_signed).collect())),
                ),
                Shape::UnsignedList => lists::<UInt64Type>(items()),
                Shape::Bytes => Arc::new(
                    values
                        .iter()
                        .map(|value| value.and_then(|(field, payload)| field.bytes(payload)))
                        .collect::<BinaryArray>(),
                ),
                Shape::Text => {
                    let spell = |(field, payload): (&TraceField, _)| match field.shape {
                        Shape::Text => field.bytes(payload).map(text),
                        _ => field.describe(payload).map(Into::into),
                    };
                    Arc::new(
                        values
                            .iter()
                            .map(|value| value.and_then(spell))
                            .collect::<StringViewArray>(),
                    )
                }
            }
        },
    )
}

/// The names of a field's values, as the kernel prints them.
fn names_column(of: &str, field: FieldType) -> Column<Row> {
    Column::new(
        format!("{of}{NAME_SUFFIX}"),
        format!("`{of}` by name"),
        DataType::Utf8View,
        move |r, rows| {
            let name = |(field, payload): (&TraceField, _)| field.name_of(field.integer(payload)?);
            let values = payloads(r, rows, &field.name).into_iter();
            Arc::new(
                values
                    .map(|value| value.and_then(name))
                    .collect::<StringViewArray>(),
            )
        },
    )
}

/// Each row's payload with the field that reads it. Warns about those that it cannot read.
fn payloads<'a>(
    r: &Resolver<'a>,
    rows: &[Row],
    name: &str,
) -> Vec<Option<(&'a TraceField, &'a [u8])>> {
    let (recording, mut known, mut faulty) = (r.recording, None, None);
    let read = |row: &Row| {
        let format = recording.event(row)?.format.as_deref()?;
        let field = match known {
            Some((event, field)) if event == row.event_index() => field,
            _ => known.insert((row.event_index(), format.field(name))).1,
        };
        let value = field.zip(recording.payload(row));
        if format.is_malformed
            || value.is_some_and(|(field, payload)| field.bytes(payload).is_none())
        {
            faulty = Some(format);
        }
        value
    };
    let values = rows.iter().map(read).collect();
    if let Some(TraceFormat {
        system,
        name,
        is_malformed,
        ..
    }) = faulty
    {
        let cause = if *is_malformed {
            "is malformed"
        } else {
            "is longer than some of its payloads"
        };
        recording.warn(format!(
            "the format of {system}:{name} {cause}, so the fields that cannot be read are NULL"
        ));
    }
    values
}
