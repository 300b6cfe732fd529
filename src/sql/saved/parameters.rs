//! Parameters. A value becomes tokens of its type before parsing, so its text is never read as SQL.

use std::collections::BTreeMap;

use datafusion::{
    arrow::{array::StringArray, compute::like},
    sql::sqlparser::tokenizer::Token,
};

use super::{
    event_names,
    filters::SharedFilter,
    literals::{duration, fixed, integer, number, text, undeclared},
    values::{Arguments, Value},
};
use crate::{
    error::{Error, Result},
    names::suggestion,
    tables::catalog::open_tables::OpenTables,
};

/// Reads `name=value`.
pub fn assignment(text: &str) -> Result<(String, Value)> {
    let (name, value) = text
        .split_once('=')
        .ok_or_else(|| Error::usage(format!("{text} has no value; write name=value")))?;
    Ok((
        name.trim().trim_start_matches('$').to_lowercase(),
        Value::Spelled(value.into()),
    ))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Type {
    Text,
    Integer,
    Number,
    Boolean,
    Duration,
    /// A point on the recording's clock, or a duration from its start.
    Time,
    /// The name of a recorded event.
    Event,
    /// The same, and by default the one with the most samples.
    OneEvent,
    /// The same, and by default one that has stacks.
    StackEvent,
    /// A LIKE pattern that at least one open recording matches.
    Recordings,
    /// The name of a table or a column.
    Name,
    Choice(Vec<String>),
}

impl Type {
    const NAMED: [(&str, Self); 11] = [
        ("text", Self::Text),
        ("integer", Self::Integer),
        ("number", Self::Number),
        ("boolean", Self::Boolean),
        ("duration", Self::Duration),
        ("time", Self::Time),
        ("event", Self::Event),
        ("one_event", Self::OneEvent),
        ("stack_event", Self::StackEvent),
        ("recordings", Self::Recordings),
        ("name", Self::Name),
    ];

    pub fn parse(word: &str) -> Result<Self> {
        if word.contains('|') {
            return Ok(Self::Choice(word.split('|').map(str::to_owned).collect()));
        }
        let known = Self::NAMED
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(word))
            .map(|(_, kind)| kind);
        known.ok_or_else(|| {
            Error::new(format!(
                "{word} is not a parameter type; use {}, or choices as in a|b",
                Self::NAMED.map(|known| known.0).join(", ")
            ))
        })
    }

    pub fn name(&self) -> String {
        match self {
            Self::Choice(choices) => choices.join("|"),
            _ => Self::NAMED
                .iter()
                .filter(|(_, kind)| kind == self)
                .map(|(name, _)| *name)
                .collect(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Parameter {
    pub name: String,
    pub kind: Type,
    pub default: Option<String>,
    pub doc: String,
}

/// The tokens that stand for each parameter of one statement.
#[derive(Default)]
pub struct Bindings {
    values: BTreeMap<String, Vec<Token>>,
    /// The text of each value that is not NULL.
    typed: BTreeMap<String, String>,
    /// The parameters that stand for an event of each of several PMUs.
    event_sets: BTreeMap<String, Vec<String>>,
    /// Each shared filter that is set, and its condition. `None` if the statement takes none.
    pub filter_conditions: Option<Vec<(&'static str, String)>>,
    /// The names of the user's macros, whose named arguments are values and not a saved query's parameters.
    pub macro_names: Vec<String>,
    /// Choices that were made for the user.
    pub notes: Vec<String>,
}

impl Bindings {
    pub fn new(
        own: &[Parameter],
        shared: &[SharedFilter],
        arguments: &Arguments,
        catalog: &OpenTables,
    ) -> Result<Self> {
        let values = arguments
            .iter()
            .map(|(name, value)| (name.clone(), undeclared(value)))
            .collect();
        let is_list = |name| matches!(arguments.get(name), Some(Value::List(_)));
        let known = arguments.iter().filter(|(_, value)| **value != Value::Null);
        let arguments =
            BTreeMap::from_iter(known.map(|(name, value)| (name.clone(), value.to_string())));
        let mut bindings = Self {
            values,
            typed: arguments.clone(),
            ..Self::default()
        };
        let set = shared
            .iter()
            .filter(|shared| arguments.contains_key(&shared.parameter.name));
        if set.clone().any(|set| set.filter == "cpu") && lacks_cpus(catalog)? {
            bindings
                .notes
                .push("the samples have no CPU; record with --sample-cpu".into());
        }
        let conditions = set.map(|set| (set.filter, set.condition.clone()));
        bindings.filter_conditions = (!shared.is_empty()).then(|| conditions.collect());
        let declared = own
            .iter()
            .chain(shared.iter().map(|shared| &shared.parameter));
        for Parameter {
            name,
            kind,
            default,
            ..
        } in declared
        {
            if is_list(name) {
                return Err(Error::usage(format!("{name} takes one value, not a list")));
            }
            let value = arguments.get(name).or(default.as_ref());
            bindings
                .typed
                .extend(value.map(|value| (name.clone(), value.clone())));
            let tokens = match value {
                // A default event that was not recorded gives an empty result, with advice on what to record.
                Some(value) if *kind == Type::Event && !arguments.contains_key(name) => {
                    typed(kind, value, catalog).unwrap_or_else(|_| text(value))
                }
                Some(value) => typed(kind, value, catalog).map_err(|expected| {
                    Error::usage(format!("{name} cannot be {value}: {expected}"))
                })?,
                None => bindings.unset(kind, catalog)?,
            };
            bindings.values.insert(name.clone(), tokens);
            if matches!(kind, Type::Event | Type::OneEvent | Type::StackEvent) {
                let events = value
                    .and_then(|value| events_named(value, catalog).ok())
                    .unwrap_or_default();
                if *kind == Type::StackEvent && !events.is_empty() {
                    let with_stacks = events_with_stacks(catalog)?;
                    if let Some(other) = with_stacks
                        .first()
                        .filter(|_| !events.iter().any(|event| with_stacks.contains(event)))
                    {
                        bindings.notes.push(format!(
                            "{} was recorded without stacks; {other} has them",
                            events[0]
                        ));
                    }
                }
                bindings
                    .values
                    .entry(format!("{name}_is_hybrid"))
                    .or_insert(fixed(events.len() > 1));
                bindings
                    .event_sets
                    .extend((events.len() > 1).then(|| (name.clone(), events)));
            }
        }
        Ok(bindings)
    }

    fn unset(&mut self, kind: &Type, catalog: &OpenTables) -> Result<Vec<Token>> {
        if matches!(kind, Type::OneEvent | Type::StackEvent) {
            let mut sampled = events(catalog);
            sampled.retain(|(_, samples)| *samples > 0);
            let wanted = if *kind == Type::StackEvent && sampled.len() > 1 {
                events_with_stacks(catalog)?
            } else {
                Vec::new()
            };
            let with_stacks = sampled.iter().find(|(name, _)| wanted.contains(name));
            if let Some((most, _)) = with_stacks.or(sampled.first()) {
                let what = if *most == sampled[0].0 {
                    "samples"
                } else {
                    "stacks"
                };
                self.notes.extend((sampled.len() > 1).then(|| {
                    format!("using {most}, the event with the most {what}; choose another with event=NAME")
                }));
                return Ok(text(most));
            }
        }
        Ok(fixed(match kind {
            Type::Integer | Type::Duration | Type::Time => "cast(null as bigint)",
            Type::Number => "cast(null as double)",
            Type::Boolean => "cast(null as boolean)",
            _ => "cast(null as text)",
        }))
    }

    /// The names, joined by commas, of a parameter that stands for several events.
    pub fn event_set(&self, placeholder: &str) -> Option<Vec<Token>> {
        let events = self
            .event_sets
            .get(&placeholder.trim_start_matches('$').to_lowercase())?;
        Some(
            events
                .iter()
                .map(|event| text(event))
                .collect::<Vec<_>>()
                .join(&Token::Comma),
        )
    }

    /// The value as it was typed.
    pub fn typed(&self, placeholder: &str) -> Option<&str> {
        self.typed
            .get(&placeholder.trim_start_matches('$').to_lowercase())
            .map(String::as_str)
    }

    /// With `as_typed`, the value's text, to be passed on to a saved query.
    pub fn tokens(&self, placeholder: &str, as_typed: bool) -> Result<Vec<Token>, String> {
        let name = placeholder.trim_start_matches('$').to_lowercase();
        let passed_on = || {
            self.typed
                .get(&name)
                .map_or_else(|| vec![Token::make_keyword("NULL")], |value| text(value))
        };
        self.values.get(&name).map(|tokens| if as_typed { passed_on() } else { tokens.clone() }).ok_or_else(
            || {
                format!(
                    "{placeholder} has no value; give one with -p {name}=VALUE or .set {name}=VALUE{}",
                    suggestion(&name, self.values.keys())
                )
            },
        )
    }
}

/// The events of all recordings, those with the most samples first.
fn events(catalog: &OpenTables) -> Vec<(String, u64)> {
    let mut totals = BTreeMap::<String, u64>::new();
    for (name, samples) in catalog.members.iter().flat_map(|member| member.events()) {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(samples);
    }
    let mut events: Vec<_> = totals.into_iter().collect();
    events.sort_by_key(|(_, samples)| std::cmp::Reverse(*samples));
    events
}

fn events_with_stacks(catalog: &OpenTables) -> Result<Vec<String>> {
    Ok(catalog
        .members
        .iter()
        .map(|member| member.events_with_field(&["callchain", "stack_user"]))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// Whether there are samples, and none says on which CPU it was taken.
fn lacks_cpus(catalog: &OpenTables) -> Result<bool> {
    let with_cpus = catalog
        .members
        .iter()
        .map(|member| member.events_with_field(&["cpu"]));
    Ok(with_cpus.collect::<Result<Vec<_>>>()?.concat().is_empty()
        && events(catalog).iter().any(|(_, samples)| *samples > 0))
}

/// The value's tokens, or what was expected.
fn typed(kind: &Type, value: &str, catalog: &OpenTables) -> Result<Vec<Token>, String> {
    let lower = value.trim().to_lowercase();
    let (tokens, expected) = match kind {
        Type::Text => return Ok(text(value)),
        Type::Name => {
            let parts = lower
                .split('.')
                .flat_map(|part| [Token::Period, Token::make_word(part, Some('"'))]);
            return Ok(parts.skip(1).collect());
        }
        Type::Choice(choices) => {
            let chosen = choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(&lower));
            return chosen.map(|choice| text(choice)).ok_or_else(|| {
                format!(
                    "it is one of {}{}",
                    choices.join(", "),
                    suggestion(value, choices)
                )
            });
        }
        Type::Recordings => {
            let names =
                StringArray::from_iter_values(catalog.members.iter().map(|member| &member.name));
            if like(&names, &StringArray::new_scalar(value)).is_ok_and(|matches| matches.has_true())
            {
                return Ok(text(value));
            }
            let example = catalog
                .members
                .first()
                .map(|first| format!(", such as {}", first.name))
                .unwrap_or_default();
            return Err(format!(
                "it matches the whole name of no open recording{example}; % stands for any text"
            ));
        }
        Type::Event | Type::OneEvent | Type::StackEvent => {
            let events = events_named(value, catalog)?;
            return Ok(text(if let [only] = &events[..] {
                only
            } else {
                value
            }));
        }
        Type::Integer => (integer(value).map(number), "it is a whole number"),
        Type::Number => (
            lower
                .parse::<f64>()
                .ok()
                .filter(|value| value.is_finite())
                .map(|value| number(format_args!("{value:?}"))),
            "it is a number",
        ),
        Type::Boolean => (
            lower
                .parse::<bool>()
                .ok()
                .or(integer(value).map(|flag| flag != 0))
                .map(fixed),
            "it is true or false",
        ),
        Type::Duration => (
            integer(value)
                .or(duration(&lower).map(i128::from))
                .map(number),
            "it is a duration such as 10ms, or nanoseconds",
        ),
        Type::Time => {
            let on_clock = integer(value).or_else(|| {
                duration(&format!("{lower}s"))
                    .filter(|_| !lower.ends_with(char::is_alphabetic))
                    .map(i128::from)
            });
            let from_start = |elapsed: i64| match &catalog.members[..] {
                [only] if only.start_time().is_some() => {
                    number(i128::from(only.start_time().unwrap_or(0)) + i128::from(elapsed))
                }
                _ => fixed(format_args!("start_time(recording) + {elapsed}")),
            };
            (
                on_clock.map(number).or(duration(&lower).map(from_start)),
                "it is a time from the start such as 1.5s, or a time on the recording's clock",
            )
        }
    };
    tokens.ok_or_else(|| expected.into())
}

/// The full names of an event, which may be given without its PMU and modifiers.
fn events_named(given: &str, catalog: &OpenTables) -> Result<Vec<String>, String> {
    let events: Vec<String> = events(catalog).into_iter().map(|(name, _)| name).collect();
    let found: Vec<_> = event_names::matching(given, &events)
        .into_iter()
        .cloned()
        .collect();
    if found.is_empty() {
        return Err(format!(
            "no such event was recorded (see the table events){}",
            suggestion(given, &events)
        ));
    }
    Ok(found)
}
