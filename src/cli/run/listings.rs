//! What the shell tells about itself: commands, tables, columns, functions and saved queries.

use std::{io::Write, sync::Arc};

use datafusion::arrow::{
    array::{ArrayRef, AsArray, RecordBatch, StringArray},
    datatypes::Int64Type,
};
use unicode_width::UnicodeWidthStr;

use super::{report, runner::Runner};
use crate::{
    cli::terminal::console,
    error::Result,
    output,
    output::{
        Format,
        cells::{escape, escape_lines},
        layout::wrap,
    },
    sql::{functions, saved::parameters::Parameter},
    tables::schema::{column::type_name, table::Table},
};

/// Tables are counted row by row only in recordings with fewer samples than this.
const QUICK_TO_COUNT: u64 = 200_000;

/// Aligned columns, the last of them wrapped.
fn aligned<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| escape(&row[column]).width())
            .max()
            .unwrap_or(0)
    });
    let indent: usize = widths[..N - 1].iter().map(|width| width + 2).sum();
    let room = console::screen().map_or(usize::MAX, |(width, _)| {
        width.saturating_sub(indent + 1).max(24)
    });
    let mut text = String::new();
    for row in rows {
        let mut start: String = row
            .iter()
            .zip(widths)
            .take(N - 1)
            .map(|(cell, width)| format!("{:width$}  ", escape(cell)))
            .collect();
        for line in row[N - 1]
            .lines()
            .chain(row[N - 1].is_empty().then_some(""))
            .flat_map(|line| wrap(&escape(line), room))
        {
            text += (std::mem::replace(&mut start, " ".repeat(indent)) + &line).trim_end();
            text.push('\n');
        }
    }
    text
}

/// Prints `text` for people, or the rows in a format for programs.
fn print<const N: usize>(
    runner: &mut Runner,
    names: [&str; N],
    rows: &[[String; N]],
    text: &str,
) -> Result<()> {
    let (format, mut out) = (runner.format.unwrap_or_default(), runner.screen()?);
    if matches!(format, Format::Table | Format::Vertical) {
        return Ok(out.write_all(text.as_bytes())?);
    }
    let column = |index: usize| {
        Arc::new(StringArray::from_iter_values(
            rows.iter().map(|row| &row[index]),
        )) as ArrayRef
    };
    let batch = RecordBatch::try_from_iter(names.into_iter().zip((0..N).map(column)))?;
    let mut writer = output::writer(format, &batch.schema(), runner.screen_style(), &mut out)?;
    writer.write(&batch)?;
    writer.finish()
}

fn paragraph(text: &str) -> String {
    aligned(&[[text.to_owned()]])
}

pub fn help(runner: &mut Runner, rows: &[[String; 2]]) -> Result<()> {
    let tips = "SQL ends with ; and Tab completes. FROM takes a table, a saved query as in hotspots(comm => 'cc1'), or a file as in 'names.csv'.";
    print(
        runner,
        ["command", "help"],
        rows,
        &format!("{}\n{}", aligned(rows), paragraph(tips)),
    )
}

fn count(runner: &mut Runner, sql: String) -> Result<u64> {
    let batches = runner.wait(async |engine| engine.collect(&sql).await)?;
    Ok(batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values())
        .sum::<i64>() as u64)
}

/// The number of rows, or `None` if there are some and counting them would take long.
fn rows_of(runner: &mut Runner, table: &Table) -> Result<Option<u64>> {
    let catalog = &runner.engine.scope.catalog;
    if let Some(known) = catalog.known_rows(table) {
        return Ok(Some(known));
    }
    let is_small = catalog
        .members
        .iter()
        .map(|member| member.kept_and_lost().0)
        .sum::<u64>()
        < QUICK_TO_COUNT;
    match &*table.name {
        "frames" => Ok(None),
        name if is_small || table.recipe.is_none() => {
            count(runner, format!("select count(*) from {name}")).map(Some)
        }
        name => Ok(Some(count(
            runner,
            format!("select count(*) from (select 1 from {name} limit 1)"),
        )?)
        .filter(|&rows| rows == 0)),
    }
}

pub fn tables(runner: &mut Runner) -> Result<()> {
    runner.reopen_if_changed()?;
    let mut rows = Vec::new();
    for table in runner.engine.scope.catalog.tables.clone() {
        // Counting those would disassemble every sampled function.
        let count =
            if table.is_looked_up() && runner.engine.scope.catalog.known_rows(&table).is_none() {
                "?".into()
            } else {
                rows_of(runner, &table)?.map_or("many".into(), |rows| rows.to_string())
            };
        rows.push([table.name.clone(), count, table.doc.clone()]);
    }
    rows.extend(
        runner
            .engine
            .scope
            .own_tables()
            .into_iter()
            .map(|name| [name, String::new(), "Yours".into()]),
    );
    let (empty, mut filled): (Vec<_>, Vec<_>) = rows.iter().cloned().partition(|row| row[1] == "0");
    let width = filled.iter().map(|row| row[1].len()).max().unwrap_or(0);
    filled
        .iter_mut()
        .for_each(|row| row[1] = format!("{:>width$}", row[1]));
    let mut text = aligned(&filled);
    if !empty.is_empty() {
        text += &format!(
            "\n{}",
            paragraph(&format!(
                "Empty: {}",
                empty
                    .iter()
                    .map(|row| &*row[0])
                    .collect::<Vec<_>>()
                    .join(", ")
            ))
        );
    }
    print(runner, ["table", "rows", "doc"], &rows, &text)
}

fn signature(parameter: &Parameter) -> String {
    let kind = parameter.kind.name();
    format!(
        "{}={}",
        parameter.name,
        parameter.default.clone().unwrap_or(if kind.contains('|') {
            kind
        } else {
            kind.to_uppercase()
        })
    )
}

pub fn schema(runner: &mut Runner, name: &str) -> Result<()> {
    let name = name.to_lowercase().replace(':', ".");
    let (mut about, mut extra, mut docs) =
        (String::new(), String::new(), Vec::<(String, String)>::new());
    let recipe = |recipe: Option<&str>| {
        recipe
            .map(|recipe| format!("\nRecord with: {recipe}"))
            .unwrap_or_default()
    };
    if let Some(table) = runner.engine.scope.catalog.table(&name) {
        about = format!("{name}: {}{}", table.doc, recipe(table.recipe));
        docs.extend(
            table
                .columns
                .iter()
                .map(|column| (column.name.to_string(), column.doc.to_string())),
        );
    } else if let Some(query) = runner
        .engine
        .scope
        .library
        .find(&name)
        .transpose()?
        .filter(|_| !runner.engine.scope.own_tables().contains(&name))
    {
        about = format!(
            "{name}: {}{}",
            query.purpose,
            recipe(query.record.as_deref())
        );
        let parameters: Vec<_> = query
            .all_parameters()
            .map(|parameter| [signature(parameter), parameter.doc.clone()])
            .collect();
        extra = if parameters.is_empty() {
            extra
        } else {
            format!("\nParameters:\n{}", aligned(&parameters))
        };
        docs = query.columns;
    }
    let quoted: Vec<_> = name
        .split('.')
        .map(|part| format!("\"{}\"", part.replace('"', "\"\"")))
        .collect();
    let batches = runner.wait(async |engine| {
        engine
            .collect(&format!("select * from {} limit 0", quoted.join(".")))
            .await
    });
    let batches = batches.map_err(|error| {
        crate::error::Error::new(error.to_string().lines().next().unwrap_or_default())
    })?;
    let row = |field: &Arc<datafusion::arrow::datatypes::Field>| {
        let doc = docs
            .iter()
            .find(|(name, _)| name == field.name())
            .map(|(_, doc)| doc.clone());
        [
            field.name().clone(),
            type_name(field.data_type()),
            doc.unwrap_or_default(),
        ]
    };
    let rows: Vec<_> = batches
        .iter()
        .take(1)
        .flat_map(|batch| batch.schema_ref().fields())
        .map(row)
        .collect();
    let about = if about.is_empty() {
        about
    } else {
        paragraph(&about) + "\n"
    };
    print(
        runner,
        ["column", "type", "doc"],
        &rows,
        &format!("{about}{}{extra}", aligned(&rows)),
    )
}

pub fn functions(runner: &mut Runner, word: Option<&String>) -> Result<()> {
    let mut rows: Vec<_> = functions::docs()
        .iter()
        .map(|doc| {
            [
                doc.usage.to_owned(),
                format!("{}\n{};", doc.text, doc.example),
            ]
        })
        .collect();
    if let Some(word) = word.map(|word| word.to_lowercase()) {
        let state = runner.engine.scope.context.state();
        let scalars = state
            .scalar_functions()
            .values()
            .map(|function| function.documentation());
        let aggregates = state
            .aggregate_functions()
            .values()
            .map(|function| function.documentation());
        let docs = scalars
            .chain(aggregates)
            .chain(
                state
                    .window_functions()
                    .values()
                    .map(|function| function.documentation()),
            )
            .chain(
                state
                    .higher_order_functions()
                    .values()
                    .map(|function| function.documentation()),
            )
            .flatten();
        rows.extend(docs.map(|doc| {
            [
                doc.syntax_example
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                doc.description.clone(),
            ]
        }));
        rows.retain(|row| {
            row[0]
                .split('(')
                .next()
                .is_some_and(|name| name.contains(&word))
        });
        rows.sort();
        rows.dedup();
    }
    let entries = rows
        .iter()
        .map(|[usage, doc]| format!("{usage}\n{}", aligned(&[["  ".into(), doc.clone()]])));
    let more = word.is_none().then(|| {
        format!(
            "\n{}",
            paragraph(
                "The usual SQL functions are there too: .functions WORD searches their names."
            )
        )
    });
    print(
        runner,
        ["function", "doc"],
        &rows,
        &entries.chain(more).collect::<String>(),
    )
}

pub fn queries(runner: &mut Runner) -> Result<()> {
    let library = &runner.engine.scope.library;
    let row = |name: &str| match library.get(name) {
        Ok(query) => [
            name.into(),
            query.summary().into(),
            query
                .parameters
                .iter()
                .map(signature)
                .chain(
                    query
                        .filters
                        .iter()
                        .map(|shared| shared.parameter.name.clone()),
                )
                .collect::<Vec<_>>()
                .join(" "),
        ],
        Err(error) => [name.into(), error.to_string(), String::new()],
    };
    let rows: Vec<[String; 3]> = library.names().into_iter().map(row).collect();
    let joined: Vec<_> = rows
        .iter()
        .map(|[name, purpose, parameters]| [name.clone(), format!("{purpose}\n{parameters}")])
        .collect();
    print(
        runner,
        ["query", "purpose", "parameters"],
        &rows,
        &aligned(&joined),
    )
}

pub fn query_text(runner: &mut Runner, name: &str) -> Result<()> {
    let text = match runner.engine.scope.library.get(name) {
        Err(_) if name.eq_ignore_ascii_case(report::NAME) => report::SCRIPT.into(),
        query => query?.text,
    };
    let text = if console::screen().is_some() {
        escape_lines(&text.replace('\t', "    ")) + "\n"
    } else {
        text
    };
    Ok(runner.screen()?.write_all(text.as_bytes())?)
}

pub fn parameters(runner: &mut Runner) -> Result<()> {
    let rows: Vec<_> = runner
        .engine
        .arguments
        .iter()
        .map(|(name, value)| [name.clone(), value.to_string()])
        .collect();
    print(runner, ["name", "value"], &rows, &aligned(&rows))
}
