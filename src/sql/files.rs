//! CSV, JSON and Parquet files that a statement names by their paths.

use std::{path::Path, sync::Arc};

use datafusion::{
    catalog::TableProvider,
    common::Column,
    prelude::{CsvReadOptions, Expr, JsonReadOptions, ParquetReadOptions, SessionContext},
};

use crate::error::{Error, Result, fail};

pub async fn open(context: &SessionContext, path: &Path) -> Result<Arc<dyn TableProvider>> {
    let location = path.to_string_lossy();
    if !path.exists() && !location.contains('*') {
        fail!("there is no file {location}");
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let delimited = |delimiter| {
        CsvReadOptions::new()
            .delimiter(delimiter)
            .file_extension("")
            .newlines_in_values(true)
            .schema_infer_max_records(usize::MAX)
    };
    let rows = match &*extension {
        "csv" => context.read_csv(&*location, delimited(b',')).await,
        "tsv" => context.read_csv(&*location, delimited(b'\t')).await,
        "jsonl" | "ndjson" => {
            context.read_json(&*location, JsonReadOptions::default().file_extension("")).await
        }
        "parquet" => context.read_parquet(&*location, ParquetReadOptions::new().file_extension("")).await,
        _ => fail!(
            "{location} is not a .csv, .tsv, .jsonl or .parquet file; open a recording on the command line or with .open"
        ),
    };
    let rows = rows.map_err(|error| Error::file("read", path, Error::from(error)))?;
    // Names without quotes are read in lower case, so a header such as `PID` would otherwise need them.
    let names: Vec<_> = rows
        .schema()
        .fields()
        .iter()
        .map(|field| (field.name().clone(), field.name().trim().to_lowercase()))
        .collect();
    let columns = names.iter().map(|(name, lower)| {
        let is_unique = names.iter().filter(|(_, other)| other == lower).count() == 1;
        Expr::Column(Column::new_unqualified(name)).alias(if is_unique { lower } else { name })
    });
    Ok(rows.select(columns)?.into_view())
}
