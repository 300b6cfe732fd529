//! What decides the columns of a tracepoint's table. Archives store it, and clients send it to workers.

use perf_recording::format::tracing::{Shape, TraceField, TraceFormat};
use serde::{Deserialize, Serialize};

/// Follows a field's name in the column that spells its values.
pub const NAME_SUFFIX: &str = "_name";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tracepoint {
    pub system: String,
    pub name: String,
    pub fields: Vec<FieldType>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FieldType {
    pub name: String,
    #[serde(with = "StoredShape")]
    pub shape: Shape,
    pub c_type: String,
    /// Those of an enum's values or of flags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Shape", rename_all = "lowercase")]
enum StoredShape {
    Signed,
    Unsigned,
    Text,
    #[serde(rename = "signed list")]
    SignedList,
    #[serde(rename = "unsigned list")]
    UnsignedList,
    Bytes,
}

impl From<&TraceFormat> for Tracepoint {
    fn from(format: &TraceFormat) -> Self {
        let field = |field: &TraceField| FieldType {
            name: field.name.clone(),
            shape: field.shape,
            c_type: field.c_type.clone(),
            names: field.value_names(),
        };
        Self {
            system: format.system.clone(),
            name: format.name.clone(),
            fields: format.fields.iter().map(field).collect(),
        }
    }
}
