//! The formats in which a row does not depend on the others, so that batches are encoded in parallel.

use std::{
    collections::VecDeque,
    io::Write,
    sync::{Arc, mpsc},
};

use datafusion::arrow::{array::RecordBatch, datatypes::SchemaRef};
use unicode_width::UnicodeWidthStr;

use super::{
    Format, Sink, Style, Writer,
    cells::{cells_in, escape},
    delimited,
    values::{Values, json_object},
};
use crate::error::{Error, Result};

/// A smaller batch is not worth a thread.
const FEWEST_PARALLEL: usize = 1024;

struct Encoder {
    format: Format,
    schema: SchemaRef,
    style: Style,
}

pub struct Lines<'a> {
    encoder: Arc<Encoder>,
    out: Sink<'a>,
    pending: VecDeque<mpsc::Receiver<Result<Vec<u8>>>>,
    rows: usize,
}

impl<'a> Lines<'a> {
    pub fn new(format: Format, schema: &SchemaRef, style: Style, out: Sink<'a>) -> Result<Self> {
        let encoder = Encoder {
            format,
            schema: Arc::clone(schema),
            style,
        };
        out.write_all(&encoder.header())?;
        Ok(Self {
            encoder: Arc::new(encoder),
            out,
            pending: VecDeque::new(),
            rows: 0,
        })
    }

    fn drain_to(&mut self, left: usize) -> Result<()> {
        for encoded in self
            .pending
            .drain(..self.pending.len().saturating_sub(left))
        {
            self.out.write_all(&encoded.recv().map_err(Error::new)??)?;
        }
        Ok(())
    }
}

impl Writer for Lines<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let first_row = self.rows;
        self.rows += batch.num_rows();
        if batch.num_rows() < FEWEST_PARALLEL {
            self.drain_to(0)?;
            return Ok(self
                .out
                .write_all(&self.encoder.encode(batch, first_row)?)?);
        }
        let ((sender, receiver), encoder, batch) =
            (mpsc::channel(), Arc::clone(&self.encoder), batch.clone());
        rayon::spawn(move || _ = sender.send(encoder.encode(&batch, first_row)));
        self.pending.push_back(receiver);
        self.drain_to(2 * rayon::current_num_threads())
    }

    fn idle(&mut self) -> Result<()> {
        self.drain_to(0)?;
        Ok(self.out.flush()?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.drain_to(0)?;
        if self.encoder.format == Format::Json {
            self.out
                .write_all(if self.rows == 0 { b"]\n" } else { b"\n]\n" })?;
        }
        Ok(())
    }
}

impl Encoder {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
    }

    fn delimiter(&self) -> u8 {
        if self.format == Format::Tsv {
            b'\t'
        } else {
            b','
        }
    }

    fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self.format {
            Format::Json => out.push(b'['),
            Format::Csv | Format::Tsv => {
                for (index, name) in self.names().enumerate() {
                    out.extend((index > 0).then_some(self.delimiter()));
                    self.delimited_text(name, &mut out);
                }
                out.push(b'\n');
            }
            Format::Markdown => {
                let rules = self.schema.fields().iter().map(|field| {
                    if field.data_type().is_numeric() {
                        "---:"
                    } else {
                        "---"
                    }
                });
                markdown_row(
                    self.names().map(|name| markdown_text(&escape(name))),
                    &mut out,
                );
                markdown_row(rules.map(Into::into), &mut out);
            }
            _ => {}
        }
        out
    }

    fn encode(&self, batch: &RecordBatch, first_row: usize) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        if matches!(self.format, Format::Markdown | Format::Vertical) {
            self.encode_for_people(batch, first_row, &mut out)?;
            return Ok(out);
        }
        let columns = self
            .names()
            .zip(batch.columns())
            .map(|(name, array)| Ok((name, Values::new(array)?)))
            .collect::<Result<Vec<_>>>()?;
        if matches!(self.format, Format::Csv | Format::Tsv) {
            let write_text = |text: &str, out: &mut Vec<u8>| self.delimited_text(text, out);
            return Ok(delimited::rows(
                &columns,
                batch.num_rows(),
                self.delimiter(),
                write_text,
            ));
        }
        out.reserve(batch.num_rows() * batch.num_columns() * 16);
        for row in 0..batch.num_rows() {
            if self.format == Format::Json {
                out.extend_from_slice(if first_row + row == 0 { b"\n" } else { b",\n" });
            }
            json_object(&columns, row, &mut out);
            out.extend((self.format == Format::Jsonl).then_some(b'\n'));
        }
        Ok(out)
    }

    /// Empty text is quoted, to tell it from NULL, and so is text with a space at an end, to tell that from padding.
    #[inline]
    fn delimited_text(&self, text: &str, out: &mut Vec<u8>) {
        let text = if self.style.is_terminal {
            escape(text)
        } else {
            text.into()
        };
        let is_formula = text.starts_with(['\t', '\r'])
            || matches!(
                text.as_bytes().trim_ascii_start(),
                [b'=' | b'+' | b'-' | b'@', ..]
            );
        let guard = (is_formula && !self.style.is_verbatim).then_some(b'\'');
        let delimiter = self.delimiter();
        let is_special = |found, byte| {
            found | (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r')
        };
        if !text.is_empty()
            && text.trim_ascii().len() == text.len()
            && !text.bytes().fold(false, is_special)
        {
            out.extend(guard);
            out.extend_from_slice(text.as_bytes());
            return;
        }
        out.push(b'"');
        out.extend(guard);
        out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
        out.push(b'"');
    }

    fn encode_for_people(
        &self,
        batch: &RecordBatch,
        first_row: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let columns = (0..batch.num_columns())
            .map(|column| cells_in(batch, column, &self.style))
            .collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = self.names().map(escape).collect();
        let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
        for row in 0..batch.num_rows() {
            let values = columns
                .iter()
                .map(|cells| cells[row].as_deref().unwrap_or("NULL"));
            if self.format == Format::Markdown {
                markdown_row(values.map(markdown_text), out);
                continue;
            }
            writeln!(out, "── row {} ──", first_row + row + 1)?;
            for (name, value) in names.iter().zip(values) {
                writeln!(out, "{name}{}  {value}", " ".repeat(width - name.width()))?;
            }
        }
        Ok(())
    }
}

fn markdown_row(cells: impl Iterator<Item = String>, out: &mut Vec<u8>) {
    cells.for_each(|cell| _ = write!(out, "| {cell} "));
    out.extend_from_slice(b"|\n");
}

fn markdown_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        // An underscore inside a word is plain text.
        let is_inside_word = || {
            text[..at].ends_with(char::is_alphanumeric)
                && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        match c {
            '<' => escaped += "&lt;",
            '&' => escaped += "&amp;",
            '_' if is_inside_word() => escaped.push(c),
            '\\' | '|' | '*' | '_' | '`' | '[' | ']' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
