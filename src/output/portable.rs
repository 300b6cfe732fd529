//! Results in the types that pyarrow, pandas, Polars, DuckDB and Parquet all have.

use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, make_array},
    compute::{CastOptions, cast_with_options},
    datatypes::{
        DECIMAL128_MAX_PRECISION, DataType, DurationNanosecondType, FieldRef, IntervalMonthDayNano,
        IntervalMonthDayNanoType, IntervalUnit, Schema, SchemaRef, TimeUnit,
    },
    util::display::{ArrayFormatter, FormatOptions},
};

use crate::error::{Error, Result};

/// Converts the batches of one result for other libraries. A column whose type they all have is not copied.
///
/// An interval becomes a duration, in which a month has 30 days, as SQL compares it. Columns of one name are numbered.
#[derive(Debug, Clone)]
pub struct Portable(SchemaRef);

impl Portable {
    /// For batches of this schema. Text becomes plain strings, since pyarrow can neither sort nor filter views.
    pub fn new(schema: &Schema) -> Self {
        Self::with_text(schema, &DataType::Utf8)
    }

    /// The same for a reader that holds its text as views too, as Polars does.
    pub fn keeping_views(schema: &Schema) -> Self {
        Self::with_text(schema, &DataType::Utf8View)
    }

    fn with_text(schema: &Schema, text: &DataType) -> Self {
        let schema = with_unique_names(schema);
        let fields = schema
            .fields()
            .iter()
            .map(|field| portable_field(field, text));
        Self(Arc::new(Schema::new(Vec::from_iter(fields))))
    }

    /// That of the converted batches.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0)
    }

    /// Fails on a value that its new type cannot hold.
    pub fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns().iter().zip(self.0.fields());
        let columns = columns.map(|(array, field)| converted(array, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            self.schema(),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

/// A join can give two columns one name, and a reader of JSON or Parquet would keep only one of them.
pub(super) fn with_unique_names(schema: &Schema) -> Schema {
    let mut taken = foldhash::HashSet::default();
    let fields = schema.fields().iter().map(|field| {
        (**field)
            .clone()
            .with_name(crate::names::claim(field.name(), '_', &mut taken))
            .with_nullable(true)
    });
    Schema::new_with_metadata(Vec::from_iter(fields), schema.metadata().clone())
}

fn portable_field(field: &FieldRef, text: &DataType) -> FieldRef {
    let data_type = portable_type(field.data_type(), text);
    Arc::new((**field).clone().with_data_type(data_type))
}

fn portable_type(data_type: &DataType, text: &DataType) -> DataType {
    use DataType::*;
    let inner = |field| portable_field(field, text);
    match data_type {
        Utf8View | Union(..) => text.clone(),
        BinaryView if *text == Utf8 => Binary,
        Interval(_) => Duration(TimeUnit::Nanosecond),
        Duration(TimeUnit::Second) => Duration(TimeUnit::Millisecond),
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Date64 => Date32,
        // Polars knows zones only by name.
        Timestamp(unit, zone) => Timestamp(
            (*unit).max(TimeUnit::Millisecond),
            zone.clone().map(|zone| {
                if zone.starts_with(['+', '-']) {
                    "UTC".into()
                } else {
                    zone
                }
            }),
        ),
        Float16 => Float32,
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            match digits.saturating_add((*scale).min(0).unsigned_abs()) {
                digits @ ..=DECIMAL128_MAX_PRECISION => Decimal128(digits, (*scale).max(0)),
                _ => text.clone(),
            }
        }
        Dictionary(_, values) => portable_type(values, text),
        RunEndEncoded(_, values) => portable_type(values.data_type(), text),
        List(item) | ListView(item) | FixedSizeList(item, _) => List(inner(item)),
        LargeList(item) | LargeListView(item) => LargeList(inner(item)),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        Map(entries, is_sorted) => Map(inner(entries), *is_sorted),
        other => other.clone(),
    }
}

fn converted(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let cast = |array: &dyn Array, to: &DataType| {
        let options = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        cast_with_options(array, to, &options)
    };
    let by_way_of = |step: &DataType| converted(&cast(array, step)?, wanted);
    let with_children = |fields: &[FieldRef]| -> Result<ArrayRef> {
        let data = array.to_data();
        let children = data.child_data().iter().zip(fields);
        let children = children.map(|(child, field)| {
            Ok(converted(&make_array(child.clone()), field.data_type())?.into_data())
        });
        let children = children.collect::<Result<_>>()?;
        Ok(make_array(
            data.into_builder()
                .data_type(wanted.clone())
                .child_data(children)
                .build()?,
        ))
    };
    match (array.data_type(), wanted) {
        (own, _) if own == wanted => Ok(Arc::clone(array)),
        (Interval(IntervalUnit::MonthDayNano), _) => {
            let intervals = array.as_primitive::<IntervalMonthDayNanoType>();
            Ok(Arc::new(
                intervals.try_unary::<_, DurationNanosecondType, _>(nanoseconds)?,
            ))
        }
        (Interval(_), _) => by_way_of(&Interval(IntervalUnit::MonthDayNano)),
        (Dictionary(_, values), _) => by_way_of(values),
        (RunEndEncoded(_, values), _) => by_way_of(values.data_type()),
        (ListView(item) | FixedSizeList(item, _), _) => by_way_of(&List(Arc::clone(item))),
        (LargeListView(item), _) => by_way_of(&LargeList(Arc::clone(item))),
        (Union(..), _) => {
            let (texts, nulls) = (
                ArrayFormatter::try_new(array, &FormatOptions::new())?,
                array.logical_nulls(),
            );
            let is_known = |row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
            let texts =
                (0..array.len()).map(|row| is_known(&row).then(|| texts.value(row).to_string()));
            Ok(cast(&StringArray::from_iter(texts), wanted)?)
        }
        (_, List(item) | LargeList(item) | Map(item, _)) => {
            with_children(std::slice::from_ref(item))
        }
        (_, Struct(fields)) => with_children(fields),
        _ => Ok(cast(array, wanted)?),
    }
}

fn nanoseconds(interval: IntervalMonthDayNano) -> Result<i64> {
    const DAY: i128 = 86_400_000_000_000;
    let days = i128::from(interval.months) * 30 + i128::from(interval.days);
    i64::try_from(days * DAY + i128::from(interval.nanoseconds)).map_err(|_| {
        Error::new("an interval of more than 292 years has no duration; cast it to text")
    })
}
