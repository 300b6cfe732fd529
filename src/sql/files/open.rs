//! CSV and Parquet files that a statement names by their paths.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    sync::Arc,
};

use datafusion::{
    arrow::{array::AsArray, datatypes::DataType},
    catalog::TableProvider,
    execution::object_store::ObjectStoreUrl,
    functions_aggregate::expr_fn::bool_and,
    object_store::{ObjectStoreExt, memory::InMemory},
    prelude::{
        CsvReadOptions, DataFrame, Expr, ParquetReadOptions, SessionContext, cast, ident, try_cast,
    },
};

use super::delimited;
use crate::{
    error::{Error, Result, fail},
    names::unquoted,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    /// Without a delimiter, the first line tells it.
    Delimited {
        delimiter: Option<u8>,
        has_header: bool,
    },
    Parquet,
}

/// A file, or a pattern for several, that a statement reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileTable {
    pub path: PathBuf,
    /// Without one, the extension tells it.
    pub format: Option<FileFormat>,
}

impl FileTable {
    /// What it is called while its statement is planned.
    pub fn name(&self) -> String {
        let path = self.path.to_string_lossy();
        match self.format {
            None => path.into(),
            Some(FileFormat::Parquet) => format!("{path} as Parquet"),
            Some(FileFormat::Delimited {
                delimiter,
                has_header,
            }) => {
                let parts = delimiter.map(|byte| format!(" parted by {:?}", char::from(byte)));
                let header = if has_header { "" } else { " without a header" };
                format!("{path} as CSV{}{header}", parts.unwrap_or_default())
            }
        }
    }
}

pub async fn open_file(
    context: &SessionContext,
    file: &FileTable,
) -> Result<Arc<dyn TableProvider>> {
    let (path, location) = (&file.path, file.path.to_string_lossy());
    if !path.exists() && !location.contains('*') {
        fail!("there is no file {location}");
    }
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let format = match (file.format, &*extension) {
        (Some(format), _) => format,
        (None, "csv" | "tsv") => FileFormat::Delimited {
            delimiter: None,
            has_header: true,
        },
        (None, "parquet") => FileFormat::Parquet,
        _ => fail!(
            "{location} is not a .csv, .tsv or .parquet file; open a recording on the command line or with .open"
        ),
    };
    let rows = match format {
        FileFormat::Delimited {
            delimiter,
            has_header,
        } => {
            let usual = if extension == "tsv" { b'\t' } else { b',' };
            read_delimited(context, &location, (delimiter, usual), has_header).await
        }
        FileFormat::Parquet => context
            .read_parquet(&*location, ParquetReadOptions::new().file_extension(""))
            .await
            .map_err(Error::from),
    };
    let rows = rows.map_err(|error| Error::file("read", path, error))?;
    let addresses = if format == FileFormat::Parquet {
        Vec::new()
    } else {
        addresses(&rows).await?
    };
    let names = Vec::from_iter(
        rows.schema()
            .fields()
            .iter()
            .map(|field| field.name().clone()),
    );
    let aliases = match format {
        FileFormat::Delimited {
            has_header: false, ..
        } => (0..names.len())
            .map(|place| format!("column{place}"))
            .collect(),
        _ => unquoted(&names),
    };
    let columns = names.iter().zip(aliases).map(|(name, alias)| {
        let values = match rows
            .schema()
            .field_with_unqualified_name(name)
            .map(|field| field.data_type())
        {
            _ if addresses.contains(name) => as_unsigned(name),
            // As for a cast that the user writes.
            Ok(DataType::Decimal128(..=20, 0)) => cast(ident(name), DataType::Decimal128(38, 0)),
            _ => ident(name),
        };
        values.alias(alias)
    });
    let columns: Vec<_> = columns.collect();
    Ok(rows.select(columns)?.into_view())
}

/// Tidy files are read as the query needs them. Those with padded cells were typed, and are small enough to hold.
async fn read_delimited(
    context: &SessionContext,
    location: &str,
    (chosen, usual): (Option<u8>, u8),
    has_header: bool,
) -> Result<DataFrame> {
    let paths: Vec<PathBuf> = match Path::new(location).exists() {
        true => vec![location.into()],
        false => glob::glob(location)
            .map_err(Error::new)?
            .flatten()
            .collect(),
    };
    let open = |path: &PathBuf| File::open(path).map(BufReader::new);
    let Some(first) = paths.first() else {
        fail!("no file matches this pattern")
    };
    if !first.is_file() {
        fail!("it is not a regular file, so it cannot be read twice; copy it to one");
    }
    if [[0xff, 0xfe], [0xfe, 0xff]].iter().any(|mark| {
        open(first).is_ok_and(|mut file| file.fill_buf().is_ok_and(|start| start.starts_with(mark)))
    }) {
        fail!("it is in UTF-16; save it as UTF-8");
    }
    let delimiter = match chosen {
        Some(chosen) => chosen,
        None => delimited::delimiter_of(open(first)?, usual)?,
    };
    let mut is_padded = false;
    for path in &paths {
        is_padded |= delimited::trim_cells(open(path)?, delimiter, drop)?;
    }
    let options = CsvReadOptions::new()
        .delimiter(delimiter)
        .has_header(has_header)
        .file_extension("")
        .newlines_in_values(true)
        .schema_infer_max_records(usize::MAX);
    if !is_padded {
        return Ok(context.read_csv(location, options).await?);
    }
    let (store, url) = (InMemory::new(), ObjectStoreUrl::parse("trimmed://")?);
    for (number, path) in paths.iter().enumerate() {
        let mut bytes = Vec::new();
        delimited::trim_cells(open(path)?, delimiter, |byte| bytes.push(byte))?;
        store
            .put(&format!("{number:09}").into(), bytes.into())
            .await
            .map_err(Error::new)?;
    }
    context.register_object_store(url.as_ref(), Arc::new(store));
    let rows = async {
        context
            .read_csv("trimmed:///", options)
            .await?
            .cache()
            .await
    }
    .await;
    context.deregister_object_store(url.as_ref())?;
    Ok(rows?)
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
    let is_number =
        |name: &&String| bool_and(ident(*name).is_null().or(as_unsigned(name).is_not_null()));
    let verdicts = rows
        .clone()
        .aggregate(Vec::new(), texts.iter().map(is_number).collect())?
        .collect()
        .await?;
    let verdicts = verdicts
        .iter()
        .flat_map(|batch| batch.columns())
        .map(|verdict| verdict.as_boolean().has_true());
    Ok(texts
        .into_iter()
        .zip(verdicts)
        .filter(|(_, is_number)| *is_number)
        .map(|(name, _)| name.clone())
        .collect())
}
