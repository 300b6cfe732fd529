//! What decides the columns of a tracepoint's table. Archives store it, and clients send it to workers.

use perf_recording::format::{
    print_format::Presentation,
    tracing::{Shape, TraceField, TraceFormat},
};
use serde::{Deserialize, Serialize};

/// Follows a field's name in the column that spells its values.
pub const NAME_SUFFIX: &str = "_name";

/// The key in a field's metadata whose value is its [`ValueNames`] as JSON, or `null` where the recordings disagree on them.
pub const VALUE_NAMES_KEY: &str = "value_names";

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub names: Option<ValueNames>,
    /// Whether some open recording has other names, or none.
    #[serde(skip)]
    pub names_differ: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueNames(#[serde(with = "StoredPresentation")] pub Presentation);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Presentation")]
struct StoredPresentation {
    is_decimal: bool,
    is_task_state: bool,
    separator: Option<String>,
    names: Vec<(u64, String)>,
    #[serde(skip)]
    choices: Vec<Vec<(u64, String)>>,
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
            names: field.value_names().cloned().map(ValueNames),
            names_differ: false,
        };
        Self {
            system: format.system.clone(),
            name: format.name.clone(),
            fields: format.fields.iter().map(field).collect(),
        }
    }
}
