//! The values that parameters are given.

use std::{collections::BTreeMap, fmt};

/// The value of a parameter. It is never read as SQL.
///
/// A parameter with a declared type reads that type from the value's text.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Spelled as after the command's `-p`: a number, a duration or a flag if it looks like one, and otherwise text.
    Spelled(String),
    /// Text, whatever it looks like.
    Text(String),
    /// Any floating-point number.
    Float(f64),
    /// A list, as for `list_contains($tids, tid)`.
    List(Vec<Value>),
    /// NULL. It leaves a declared parameter unset.
    Null,
}

/// Values by lower-case name.
pub type Arguments = BTreeMap<String, Value>;

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Spelled(text) | Self::Text(text) => f.write_str(text),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::List(items) => write!(
                f,
                "[{}]",
                Vec::from_iter(items.iter().map(Self::to_string)).join(", ")
            ),
            Self::Null => f.write_str("NULL"),
        }
    }
}
