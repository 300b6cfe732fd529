//! A table: its columns with their docs, and what reads its rows from one recording.

use std::{fmt, sync::Arc};

use datafusion::{
    arrow::{
        array::RecordBatch,
        datatypes::{Field, Schema, SchemaRef},
    },
    common::TableReference,
};
use perf_recording::recording::Recording;

use super::{
    column::{Column, ColumnInfo},
    job::Job,
    tracepoint::{Tracepoint, VALUE_NAMES_KEY},
};
use crate::{error::Result, units};

/// Takes a batch of rows, and fails once no more are wanted.
pub type Emit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

#[derive(Debug, Clone, Copy)]
pub enum RowCount {
    Exact(u64),
    About(u64),
}

/// The name and the place of a recording among those that are open.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub name: &'a str,
    pub slot: u64,
}

pub(crate) trait TableReader: Send + Sync {
    fn read(&self, job: &Job, label: Label, recording: &Recording, emit: Emit) -> Result<()>;

    fn row_count(&self, recording: &Recording) -> RowCount;

    /// Into how many stretches of time partitions with [`Job::claims`] divide it, if they do.
    fn stretch_count(&self, _: &Recording) -> Option<usize> {
        None
    }

    /// Whether it reads chunks of records, and so can divide, order and group its work.
    fn is_scanned(&self) -> bool {
        false
    }
}

pub struct Table {
    /// `NAME`, or `SYSTEM.NAME` for a tracepoint.
    pub name: String,
    pub doc: String,
    /// The command that records what the table needs, if plain `perf record` does not.
    pub recipe: Option<&'static str>,
    pub columns: Vec<ColumnInfo>,
    pub schema: SchemaRef,
    pub tracepoint: Option<Tracepoint>,
    /// Whether its rows can hold the text of source files.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub reads_sources: bool,
    pub(crate) reader: Box<dyn TableReader>,
}

impl Table {
    pub(crate) fn new<T: 'static, R: TableReader + 'static>(
        name: impl Into<String>,
        doc: impl Into<String>,
        mut columns: Vec<Column<T>>,
        reader: impl FnOnce(Vec<Column<T>>) -> R,
    ) -> Self {
        columns.push(Column::recording());
        let infos: Vec<_> = columns.iter().map(|column| column.info.clone()).collect();
        let fields: Vec<_> = infos
            .iter()
            .map(|info| {
                let names = info
                    .value_names
                    .iter()
                    .map(|names| (VALUE_NAMES_KEY.into(), names.clone()));
                units::with_unit(
                    Field::new(&*info.name, info.data_type.clone(), true).with_metadata(
                        names.collect::<std::collections::HashMap<String, String>>(),
                    ),
                    info.unit.filter(|unit| *unit == units::Unit::Duration),
                )
            })
            .collect();
        let schema = Arc::new(Schema::new(fields));
        Self {
            name: name.into(),
            doc: doc.into(),
            recipe: None,
            reads_sources: false,
            tracepoint: None,
            columns: infos,
            schema,
            reader: Box::new(reader(columns)),
        }
    }

    pub(crate) fn recorded_by(self, recipe: &'static str) -> Self {
        Self {
            recipe: Some(recipe),
            ..self
        }
    }

    pub(crate) fn reading_sources(self) -> Self {
        Self {
            reads_sources: true,
            ..self
        }
    }

    pub fn is_scanned(&self) -> bool {
        self.reader.is_scanned()
    }

    /// Whether its rows are made from binaries, for the ids that a join asks for or else for all that were sampled.
    pub fn is_looked_up(&self) -> bool {
        !self.is_scanned() && self.columns.iter().any(|info| info.is_looked_up)
    }

    /// Whether a scan can add up this column while it groups rows.
    pub fn can_sum(&self, column: usize) -> bool {
        let info = &self.columns[column];
        info.data_type == datafusion::arrow::datatypes::DataType::Int64 && !info.is_per_item
    }

    /// Whether a scan saves work if it knows which values of this column are wanted.
    pub fn gains_from_keys(&self, column: usize) -> bool {
        let info = &self.columns[column];
        info.is_looked_up || (self.is_scanned() && self.can_sum(column) && !info.is_costly)
    }

    /// Whether the column is one of a scan's own: a tracepoint may have a field with the name of one.
    pub fn is_ordered_by(&self, column: &str) -> bool {
        self.is_scanned()
            && self
                .columns
                .iter()
                .any(|info| info.name == column && info.is_rising)
    }

    pub fn reference(&self) -> TableReference {
        match self.name.split_once('.') {
            Some((system, name)) => TableReference::partial(system, name),
            None => TableReference::bare(&*self.name),
        }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
