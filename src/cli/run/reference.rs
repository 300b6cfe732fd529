//! The reference page, made from the declarations of tables, functions and saved queries.

use crate::{
    error::Result,
    sql::{engine::statements::Engine, functions},
    tables::schema::column::type_name,
};

const INTRODUCTION: &str = "# Reference

`perf-sql --reference` prints this page. In the shell, `.schema NAME` and `.functions` show the same.

Every table exists for every recording, and what was not recorded is NULL. Times are nanoseconds on the recording's clock.
Each recorded tracepoint is a table too: see [Tracepoints](tracepoints.md).
";

fn grid<const N: usize>(names: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!(
            "| {} |\n",
            cells.map(|cell| cell.replace('|', "\\|")).join(" | ")
        )
    };
    let rows: String = rows.map(line).collect();
    if rows.is_empty() {
        rows
    } else {
        format!(
            "\n{}{}{rows}",
            line(names.map(Into::into)),
            line(names.map(|_| "---".into()))
        )
    }
}

pub fn markdown(engine: &Engine) -> Result<String> {
    let mut page = format!("{INTRODUCTION}\n## Tables\n");
    let of_samples = engine
        .scope
        .catalog
        .table("samples")
        .map_or(&[][..], |table| &table.columns);
    for table in &engine.scope.catalog.tables {
        page += &format!("\n### {}\n\n{}.", table.name, table.doc);
        page.extend(
            table
                .recipe
                .map(|recipe| format!(" Record with `{}`.", recipe.replace(", or ", "` or `"))),
        );
        let extends_samples = table.columns.len() > of_samples.len();
        page += if extends_samples {
            " It has the columns of `samples`, and these.\n"
        } else {
            "\n"
        };
        let own = table.columns.iter().filter(|column| {
            !extends_samples || of_samples.iter().all(|known| known.name != column.name)
        });
        page += &grid(
            ["column", "type", "meaning"],
            own.map(|column| {
                [
                    format!("`{}`", column.name),
                    type_name(&column.data_type),
                    column.doc.to_string(),
                ]
            }),
        );
    }
    page += "\n## Functions\n\nThese add to [DataFusion's](https://datafusion.apache.org/user-guide/sql/).\n";
    for doc in functions::docs() {
        page += &format!(
            "\n### `{}`\n\n{}\n\n```sql\n{};\n```\n",
            doc.usage, doc.text, doc.example
        );
    }
    page += "\n## Saved queries\n";
    for name in engine.scope.library.names() {
        let query = engine.scope.library.get(name)?;
        page += &format!("\n### {name}\n\n{}\n", query.purpose.replace(" \n", "\n\n"));
        page.extend(
            query
                .record
                .map(|record| format!("\nRecord with: {record}\n")),
        );
        let filters: Vec<_> = query
            .filters
            .iter()
            .map(|shared| format!("`{}`", shared.parameter.name))
            .collect();
        page.extend(
            (!filters.is_empty())
                .then(|| format!("\n[Filters](sql.md#filters): {}\n", filters.join(", "))),
        );
        let parameters = query.parameters.into_iter().map(|it| {
            [
                format!("`{}`", it.name),
                it.kind.name(),
                it.default.unwrap_or_default(),
                it.doc,
            ]
        });
        page += &grid(["parameter", "type", "default", "meaning"], parameters);
        page += &grid(
            ["column", "meaning"],
            query
                .columns
                .into_iter()
                .map(|(name, doc)| [format!("`{name}`"), doc]),
        );
    }
    Ok(page)
}
