//! CSV and Parquet files that a statement names by their paths.

use std::{path::Path, sync::Arc};

use datafusion::{
    arrow::{array::AsArray, datatypes::DataType},
    catalog::TableProvider,
    functions_aggregate::expr_fn::bool_and,
    prelude::{CsvReadOptions, DataFrame, Expr, ParquetReadOptions, SessionContext, ident, try_cast},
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
        "parquet" => context.read_parquet(&*location, ParquetReadOptions::new().file_extension("")).await,
        _ => fail!(
            "{location} is not a .csv, .tsv or .parquet file; open a recording on the command line or with .open"
        ),
    };
    let rows = rows.map_err(|error| Error::file("read", path, Error::from(error)))?;
    let addresses = if extension == "parquet" { Vec::new() } else { addresses(&rows).await? };
    // Names without quotes are read in lower case, so a header such as `PID` would otherwise need them.
    let names: Vec<_> = rows
        .schema()
        .fields()
        .iter()
        .map(|field| (field.name().clone(), field.name().trim().to_lowercase()))
        .collect();
    let columns = names.iter().map(|(name, lower)| {
        let is_unique = names.iter().filter(|(_, other)| other == lower).count() == 1;
        let values = if addresses.contains(name) { as_unsigned(name) } else { ident(name) };
        values.alias(if is_unique { lower } else { name })
    });
    Ok(rows.select(columns)?.into_view())
}

fn as_unsigned(column: &str) -> Expr {
    try_cast(ident(column), DataType::UInt64)
}

/// The columns that were taken for text only because their numbers need all 64 bits.
async fn addresses(rows: &DataFrame) -> Result<Vec<String>> {
    let texts: Vec<_> = rows
        .schema()
        .fields()
        .iter()
        .filter(|field| field.data_type().is_string())
        .map(|field| field.name())
        .collect();
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    let is_number = |name: &&String| bool_and(ident(*name).is_null().or(as_unsigned(name).is_not_null()));
    let verdicts =
        rows.clone().aggregate(Vec::new(), texts.iter().map(is_number).collect())?.collect().await?;
    let verdicts =
        verdicts.iter().flat_map(|batch| batch.columns()).map(|verdict| verdict.as_boolean().has_true());
    Ok(texts
        .into_iter()
        .zip(verdicts)
        .filter(|(_, is_number)| *is_number)
        .map(|(name, _)| name.clone())
        .collect())
}
