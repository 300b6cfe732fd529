//! The units of columns, which travel as the metadata of Arrow fields.

use datafusion::arrow::datatypes::Field;

/// The key in a field's metadata whose value is `ns` if the column holds lengths of time in nanoseconds.
pub const UNIT_KEY: &str = "unit";
const NANOSECONDS: &str = "ns";

pub(crate) fn is_duration(field: &Field) -> bool {
    field
        .metadata()
        .get(UNIT_KEY)
        .is_some_and(|unit| unit == NANOSECONDS)
}

pub(crate) fn with_unit(mut field: Field, is_duration: bool) -> Field {
    if is_duration {
        field
            .metadata_mut()
            .insert(UNIT_KEY.into(), NANOSECONDS.into());
    } else {
        field.metadata_mut().remove(UNIT_KEY);
    }
    field
}
