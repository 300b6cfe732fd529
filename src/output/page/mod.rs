//! Results as one HTML file that needs nothing else: stacks as flame graphs, series over time as charts, the rest as tables.

mod chart;
mod folding;
mod lanes;
mod profile;
mod table;

use std::io::Write;

use datafusion::arrow::{array::RecordBatch, compute::concat_batches, datatypes::Schema};

use self::profile::Profile;
use super::{Writer, cells::escape, portable::with_unique_names};
use crate::error::{Error, Result};

/// Rows that are read of a result without stacks. A chart shows them all, and a table the first.
const MAX_ROWS: usize = 200_000;
/// For the stacks of all flame graphs together.
const PROFILE_BYTES: usize = 6_000_000;
const SCRIPTS: [&str; 6] = [
    include_str!("scripts/common.js"),
    include_str!("scripts/tables.js"),
    include_str!("scripts/stacks.js"),
    include_str!("scripts/flames.js"),
    include_str!("scripts/timeline.js"),
    include_str!("scripts/profiles.js"),
];

/// Text that stays text, in an element or in an attribute.
fn html(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn paragraph(class: &str, text: &str) -> String {
    format!("<p class=\"{class}\">{}</p>\n", html(&escape(text)))
}

/// What stands around a result.
#[derive(Default)]
pub struct Heading {
    pub title: Option<String>,
    pub purpose: String,
    pub sql: String,
    pub notes: Vec<String>,
    /// Whether the section is left out if it has no rows.
    pub is_optional: bool,
}

/// Takes in the rows of one result.
pub struct Section {
    heading: Heading,
    schema: Schema,
    profile: Option<Profile>,
    batches: Vec<RecordBatch>,
    rows: usize,
}

impl Section {
    pub fn new(heading: Heading, schema: &Schema) -> Self {
        let schema = with_unique_names(schema);
        Self {
            heading,
            profile: Profile::new(&schema),
            schema,
            batches: Vec::new(),
            rows: 0,
        }
    }

    fn body(&mut self, profile_bytes: usize) -> Result<String> {
        if self.rows == 0 {
            return Ok(paragraph("note", "No rows."));
        }
        if let Some(profile) = self.profile.take() {
            return profile.html(profile_bytes);
        }
        let rows = concat_batches(&self.batches[0].schema(), &self.batches)?;
        let rows = RecordBatch::try_new(self.schema.clone().into(), rows.columns().to_vec())?;
        let is_whole = self.rows <= MAX_ROWS;
        Ok(chart::html(&rows, is_whole)? + &table::html(&rows, is_whole)?)
    }
}

impl Writer for &mut Section {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        if let Some(profile) = &mut self.profile {
            return profile.add(batch);
        }
        self.batches.push(batch.clone());
        if self.rows > MAX_ROWS {
            Err(Error::limit_reached())
        } else {
            Ok(())
        }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Page {
    sections: Vec<Section>,
    /// What the queries have warned of, such as source that is not shown.
    pub remarks: Vec<String>,
}

impl Page {
    pub fn add(&mut self, section: Section) {
        if section.rows > 0 || !section.heading.is_optional {
            self.sections.push(section);
        }
    }

    pub fn write(mut self, title: &str, warnings: &[String], out: &mut dyn Write) -> Result<()> {
        let heading = |(section, number): (&Section, usize)| {
            html(&escape(
                &section
                    .heading
                    .title
                    .clone()
                    .unwrap_or(format!("Result {number}")),
            ))
        };
        let (title, headings) = (
            html(&escape(title)),
            Vec::from_iter(self.sections.iter().zip(1..).map(heading)),
        );
        let link = |(heading, number)| format!("<a href=\"#section-{number}\">{heading}</a>\n");
        write!(
            out,
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>
{}</style>
</head>
<body>
<header>
<h1>{title}</h1>
<nav aria-label="Sections">
{}</nav>
</header>
<main>
{}"#,
            include_str!("page.css"),
            String::from_iter(headings.iter().zip(1..).map(link)),
            String::from_iter(warnings.iter().map(|warning| paragraph("warning", warning))),
        )?;
        let profiles = self
            .sections
            .iter()
            .filter(|section| section.profile.is_some())
            .count();
        for ((section, heading), number) in self.sections.iter_mut().zip(&headings).zip(1..) {
            let body = section.body(PROFILE_BYTES / profiles.max(1))?;
            let Heading {
                purpose,
                sql,
                notes,
                ..
            } = &section.heading;
            let purpose = Some(purpose).filter(|purpose| !purpose.is_empty());
            write!(
                out,
                "<section id=\"section-{number}\">\n<h2>{heading}</h2>\n{}{body}{}\
                 <details><summary>SQL</summary><pre>{}</pre></details>\n</section>\n",
                purpose
                    .map(|purpose| paragraph("purpose", purpose))
                    .unwrap_or_default(),
                String::from_iter(notes.iter().map(|note| paragraph("note", note))),
                html(&super::cells::escape_lines(&sql.replace('\t', "    "))),
            )?;
        }
        self.remarks
            .iter()
            .try_for_each(|remark| out.write_all(paragraph("remark", remark).as_bytes()))?;
        Ok(write!(
            out,
            "</main>\n<footer>Made by perf-sql {}. <code>perf-sql --show report</code> prints the usual sections, to change \
             and run with <code>-f</code>.</footer>\n<script>\n{}</script>\n</body>\n</html>\n",
            env!("CARGO_PKG_VERSION"),
            SCRIPTS.concat(),
        )?)
    }
}
