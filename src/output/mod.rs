//! Results, on their way to a screen or a file.

pub mod cells;
pub mod columnar;
pub mod delimited;
mod elision;
pub mod export;
mod firefox;
mod flame;
pub mod layout;
pub mod lines;
mod listing;
mod long_table;
pub mod outlet;
pub mod page;
pub mod portable;
pub mod pprof;
pub mod preview;
mod samples;
pub mod stacks;
pub mod table;
pub mod values;

use std::{io::Write, path::Path, sync::Arc};

use clap::ValueEnum;
use datafusion::arrow::{array::RecordBatch, datatypes::Schema};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Vertical,
    Csv,
    Tsv,
    Json,
    Jsonl,
    Markdown,
    #[value(skip)]
    Parquet,
    #[value(skip)]
    Arrow,
    #[value(skip)]
    FlameGraph,
    #[value(skip)]
    Folded,
    #[value(skip)]
    Pprof,
    #[value(skip)]
    Firefox,
}

impl Format {
    const EXTENSIONS: [(&str, Self); 12] = [
        (".parquet", Self::Parquet),
        (".csv", Self::Csv),
        (".tsv", Self::Tsv),
        (".json", Self::Json),
        (".jsonl", Self::Jsonl),
        (".arrow", Self::Arrow),
        (".md", Self::Markdown),
        (".txt", Self::Table),
        (".svg", Self::FlameGraph),
        (".folded", Self::Folded),
        (".pb.gz", Self::Pprof),
        (".json.gz", Self::Firefox),
    ];

    /// The format that the file's extension stands for. `chosen` decides for `.txt` and unknown ones.
    pub fn of_file(path: &Path, chosen: Option<Self>) -> Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let by_extension = Self::EXTENSIONS
            .iter()
            .find(|(extension, _)| name.ends_with(extension))
            .map(|known| known.1);
        by_extension.filter(|&format| format != Self::Table).or(chosen).or(by_extension).ok_or_else(|| {
            let known = Self::EXTENSIONS.map(|known| known.0).join(" ");
            let page = if name.ends_with(".html") { "; --report writes a page" } else { "" };
            Error::usage(format!(
                "cannot tell the format of {}; end its name in one of {known}, or choose a format{page}",
                path.display()
            ))
        })
    }

    pub fn is_binary(self) -> bool {
        matches!(
            self,
            Self::Parquet | Self::Arrow | Self::Pprof | Self::Firefox
        )
    }

    /// Whether one result can follow another in a file.
    pub fn can_append(self) -> bool {
        !matches!(
            self,
            Self::Json
                | Self::Parquet
                | Self::Arrow
                | Self::FlameGraph
                | Self::Pprof
                | Self::Firefox
        )
    }
}

#[derive(Debug, Clone, Default)]
pub struct Style {
    /// Whether the output goes to a terminal, which would obey control characters.
    pub is_terminal: bool,
    /// The width that rows are cut to, on the screen.
    pub width: Option<usize>,
    pub has_colour: bool,
    /// Leave cells that a spreadsheet would run as they are.
    pub is_verbatim: bool,
}

pub type Sink<'a> = &'a mut (dyn Write + Send);

pub trait Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Called while no rows come, to show those that wait.
    fn idle(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()>;
}

pub fn writer<'a>(
    format: Format,
    schema: &Schema,
    style: Style,
    out: Sink<'a>,
) -> Result<Box<dyn Writer + 'a>> {
    let schema = Arc::new(portable::with_unique_names(schema));
    Ok(match format {
        Format::Table => Box::new(table::TableWriter::new(&schema, style, out)),
        Format::Parquet => Box::new(columnar::Parquet::new(&schema, out)?),
        Format::Arrow => Box::new(columnar::Arrow::new(&schema, out)?),
        Format::FlameGraph => Box::new(stacks::StackWriter::new(&schema, flame::render, out)?),
        Format::Folded => Box::new(stacks::StackWriter::new(
            &schema,
            stacks::render_folded,
            out,
        )?),
        Format::Pprof => Box::new(stacks::StackWriter::new(&schema, pprof::render, out)?),
        Format::Firefox => Box::new(firefox::FirefoxWriter::new(&schema, out)?),
        _ => Box::new(lines::Lines::new(format, &schema, style, out)?),
    })
}

pub fn write_all(
    format: Format,
    schema: &Schema,
    style: Style,
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    out: Sink,
) -> Result<()> {
    let mut writer = writer(format, schema, style, out)?;
    batches.try_for_each(|batch| writer.write(&batch?))?;
    writer.finish()
}
