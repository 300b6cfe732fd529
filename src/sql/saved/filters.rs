//! The filters that saved queries share. A query lists those that it takes in its comment, and applies them with `$filters`.

use super::parameters::{Parameter, Type};

pub const PLACEHOLDER: &str = "filters";

/// The filter, its parameter, how a column is compared with that, and its type and doc.
const PARAMETERS: [(&str, &str, &str, Type, &str); 7] = [
    (
        "time",
        "since",
        ">=",
        Type::Time,
        "from this time on, as in 1.5s from the start",
    ),
    ("time", "until", "<", Type::Time, "before this time"),
    ("pid", "pid", "=", Type::Integer, "only this process"),
    ("tid", "tid", "=", Type::Integer, "only this thread"),
    ("comm", "comm", "=", Type::Text, "only threads of this name"),
    ("cpu", "cpu", "=", Type::Integer, "only this CPU"),
    ("event", "event", "=", Type::Event, "only this event"),
];

/// One parameter of a filter that a query takes.
#[derive(Debug, Clone)]
pub struct SharedFilter {
    pub filter: &'static str,
    pub parameter: Parameter,
    /// SQL that holds for the rows that pass.
    pub condition: String,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    PARAMETERS.iter().map(|(filter, ..)| *filter)
}

/// Reads a list such as `all time=start_time`, or `pid comm`. `None` if it is no such list.
pub fn parse(list: &str) -> Option<Vec<SharedFilter>> {
    let list = list.to_lowercase();
    let words = list
        .split_whitespace()
        .map(|word| word.trim_end_matches(','));
    let named: Vec<_> = words
        .map(|word| word.split_once('=').unwrap_or((word, word)))
        .collect();
    let is_known = |name: &str| name == "all" || names().any(|known| known == name);
    let has_all = named.contains(&("all", "all"));
    let taken = |(filter, name, comparison, kind, doc): (_, &str, _, _, &str)| {
        let own = named
            .iter()
            .find(|(known, _)| *known == filter)
            .map(|(_, column)| *column);
        let column = own.or(has_all.then_some(filter))?;
        Some(SharedFilter {
            filter,
            parameter: Parameter {
                name: name.into(),
                kind,
                default: None,
                doc: doc.into(),
            },
            condition: format!("{column} {comparison} ${name}"),
        })
    };
    named
        .iter()
        .all(|(name, _)| is_known(name))
        .then(|| PARAMETERS.into_iter().filter_map(taken).collect())
}
