//! A table: its columns with their docs, and what reads its rows from one recording.

use std::{fmt, sync::Arc};

use datafusion::arrow::{
    array::RecordBatch,
    datatypes::{Field, Schema, SchemaRef},
};

use super::{
    column::{Column, ColumnInfo},
    definitions::{self, tracepoints::Tracepoint},
    job::Job,
    member::{Member, Source},
};
use crate::{error::Result, recording::Recording};

/// Takes a batch of rows, and fails once no more are wanted.
pub type Emit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

#[derive(Debug, Clone, Copy)]
pub enum RowCount {
    Exact(u64),
    About(u64),
}

pub(super) trait Reader: Send + Sync {
    fn read(&self, job: &Job, member: &Member, recording: &Recording, emit: Emit) -> Result<()>;

    fn row_count(&self, recording: &Recording) -> RowCount;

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
    pub(super) reader: Box<dyn Reader>,
}

impl Table {
    pub(super) fn new<T: 'static, R: Reader + 'static>(
        name: impl Into<String>,
        doc: impl Into<String>,
        mut columns: Vec<Column<T>>,
        reader: impl FnOnce(Vec<Column<T>>) -> R,
    ) -> Self {
        columns.push(Column::recording());
        let infos: Vec<_> = columns.iter().map(|column| column.info.clone()).collect();
        let fields: Vec<_> =
            infos.iter().map(|info| Field::new(&*info.name, info.data_type.clone(), true)).collect();
        let schema = Arc::new(Schema::new(fields));
        Self {
            name: name.into(),
            doc: doc.into(),
            recipe: None,
            tracepoint: None,
            columns: infos,
            schema,
            reader: Box::new(reader(columns)),
        }
    }

    /// The table of this name. A tracepoint's comes with its fields, as JSON.
    pub fn named(name: &str, tracepoint: Option<&str>) -> Option<Self> {
        let tracepoint = tracepoint.and_then(|text| Tracepoint::from_json(&serde_json::from_str(text).ok()?));
        definitions::fixed()
            .into_iter()
            .chain(definitions::tracepoints::tables(tracepoint.into_iter()))
            .find(|table| table.name == name)
    }

    pub(super) fn recorded_by(self, recipe: &'static str) -> Self {
        Self { recipe: Some(recipe), ..self }
    }

    pub fn is_scanned(&self) -> bool {
        self.reader.is_scanned()
    }

    /// Whether a scan can add up this column while it groups rows.
    pub fn can_sum(&self, column: usize) -> bool {
        let info = &self.columns[column];
        info.data_type == datafusion::arrow::datatypes::DataType::Int64 && !info.is_per_item
    }

    /// Whether the column is one of a scan's own: a tracepoint may have a field with the name of one.
    pub fn is_ordered_by(&self, column: &str) -> bool {
        self.is_scanned() && self.columns.iter().any(|info| info.name == column && info.is_rising)
    }

    pub(super) fn row_count(&self, member: &Member) -> RowCount {
        match &member.source {
            Source::Raw(recording) => self.reader.row_count(recording),
            Source::Archived(archived) => RowCount::Exact(archived.row_count(&self.name)),
        }
    }

    pub(super) fn read(&self, job: &Job, member: &Member, emit: Emit) -> Result<()> {
        match &member.source {
            Source::Raw(recording) => self.reader.read(job, member, recording, emit),
            Source::Archived(archived) => archived.read(self, job, member, emit),
        }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
