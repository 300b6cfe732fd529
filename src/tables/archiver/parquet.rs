//! How our Parquet files are written.

use datafusion::{
    arrow::datatypes::{DataType, Field, Schema},
    parquet::{
        arrow::arrow_writer::ArrowWriterOptions,
        basic::{Compression, Encoding, ZstdLevel},
        file::{
            metadata::KeyValue,
            properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder},
        },
    },
};
use serde_json::json;

use crate::tables::archive::layout::GROUP_ROWS;

/// The metadata that makes pandas read integers and flags into its types that can be missing, and not into floats.
pub fn pandas_types(schema: &Schema) -> (String, String) {
    let columns = schema.fields().iter().filter_map(|field| {
        // Arrow and pandas spell the integers' types alike.
        let (plain, nullable) = match field.data_type() {
            DataType::Boolean => ("bool".into(), "boolean".into()),
            integer if integer.is_integer() => (integer.to_string().to_lowercase(), integer.to_string()),
            _ => return None,
        };
        let name = field.name();
        Some(json!({"name": name, "field_name": name, "pandas_type": plain, "numpy_type": nullable, "metadata": null}))
    });
    let types =
        json!({"index_columns": [], "column_indexes": [], "columns": Vec::from_iter(columns)});
    ("pandas".into(), types.to_string())
}

/// Whether the column is best stored as the differences between its values.
pub fn rises(field: &Field) -> bool {
    const RISING: [&str; 6] = [
        "time",
        "elapsed",
        "sample_id",
        "file_offset",
        "sequence",
        "start_time",
    ];
    RISING.contains(&field.name().as_str()) && *field.data_type() == DataType::Int64
}

pub fn parquet_properties(schema: &Schema) -> WriterPropertiesBuilder {
    let (key, types) = pandas_types(schema);
    let mut properties = WriterProperties::builder()
        .set_key_value_metadata(Some(vec![KeyValue::new(key, types)]))
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_max_row_group_row_count(Some(GROUP_ROWS));
    for field in schema.fields().iter().filter(|field| rises(field)) {
        let column = || field.name().as_str().into();
        properties = properties
            .set_column_dictionary_enabled(column(), false)
            .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
    }
    properties
}

/// Without Arrow's own metadata, other tools read text as plain strings.
pub fn parquet_options(properties: WriterPropertiesBuilder) -> ArrowWriterOptions {
    ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true)
}
