//! The units of columns, which travel as the metadata of Arrow fields.

use datafusion::arrow::datatypes::Field;

/// The key in a field's metadata whose value is `ns` if the column holds lengths of time in nanoseconds.
///
/// It is `period` for the periods of samples where only some events are clocks.
pub const UNIT_KEY: &str = "unit";
const NANOSECONDS: &str = "ns";
const PERIOD: &str = "period";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// A length of time, in nanoseconds.
    Duration,
    /// A point on the recording's clock.
    Time,
    /// Nanoseconds for a clock event, and a count for any other.
    Period,
}

/// Whether the event's periods are nanoseconds.
pub(crate) fn is_clock(event: &str) -> bool {
    let bare = event.split([':', '/']).next().unwrap_or_default();
    ["cpu-clock", "task-clock", "offcpu-time"].contains(&bare)
}

fn has(field: &Field, unit: &str) -> bool {
    field
        .metadata()
        .get(UNIT_KEY)
        .is_some_and(|own| own == unit)
}

pub(crate) fn is_duration(field: &Field) -> bool {
    has(field, NANOSECONDS)
}

pub(crate) fn is_period(field: &Field) -> bool {
    has(field, PERIOD)
}

pub(crate) fn with_unit(mut field: Field, unit: Option<Unit>) -> Field {
    match unit {
        Some(Unit::Duration) => field
            .metadata_mut()
            .insert(UNIT_KEY.into(), NANOSECONDS.into()),
        Some(Unit::Period) => field.metadata_mut().insert(UNIT_KEY.into(), PERIOD.into()),
        Some(Unit::Time) | None => field.metadata_mut().remove(UNIT_KEY),
    };
    field
}
