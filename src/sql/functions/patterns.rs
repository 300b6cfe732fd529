//! Functions that take text apart by regular expressions and separators.

use std::{cell::RefCell, sync::Arc};

use datafusion::arrow::{
    array::{
        Array, ArrayRef, AsArray, ListBuilder, StringArray, StringViewArray, StringViewBuilder,
    },
    datatypes::{DataType, Int64Type},
};
use regex::{Captures, Regex};

use super::{Doc, ScalarFunction, argument, texts_of};
use crate::error::{Error, Result, fail};

/// A query has few patterns, and each comes again with every row.
const REMEMBERED: usize = 8;

/// Calls `work` with the compiled pattern.
pub fn with_regex<T>(pattern: &str, work: impl FnOnce(&Regex) -> T) -> Result<T> {
    thread_local!(static RECENT: RefCell<Vec<Regex>> = const { RefCell::new(Vec::new()) });
    RECENT.with_borrow_mut(|recent| {
        if let Some(known) = recent.iter().find(|known| known.as_str() == pattern) {
            return Ok(work(known));
        }
        let regex = Regex::new(pattern).map_err(|error| {
            let cause = error.to_string();
            let cause = cause
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            Error::new(format!("'{pattern}' is no regular expression: {cause}"))
        })?;
        recent.truncate(REMEMBERED - 1);
        recent.insert(0, regex);
        Ok(work(&recent[0]))
    })
}

pub fn all() -> Vec<ScalarFunction> {
    let extract = Doc {
        usage: "regexp_extract(text, regex [, group [, flags]])",
        text: "The first match, or one of its groups. Without a match, empty text.",
        example: "select distinct regexp_extract(symbol, '^(\\w+)::', 1) from samples",
    };
    let extract_all = Doc {
        usage: "regexp_extract_all(text, regex [, group [, flags]])",
        text: "A list of all matches, or of one group of each.",
        example: "select regexp_extract_all('0-3,8', '\\d+')",
    };
    let split = Doc {
        usage: "string_split(text, separator)",
        text: "A list of the parts between the separators, or of the characters if the separator is empty.",
        example: "select distinct string_split(symbol, '::')[1] from samples",
    };
    let list = DataType::new_list(DataType::Utf8View, true);
    vec![
        ScalarFunction::new(extract, 2..=4, DataType::Utf8View, first_matches),
        ScalarFunction::new(extract_all, 2..=4, list.clone(), all_matches),
        ScalarFunction::new(split, 2..=2, list, parts),
        ScalarFunction::new(
            Doc::internal("glob_pattern(pattern)"),
            1..=1,
            DataType::Utf8,
            |arguments| {
                let patterns = texts_of(&arguments[0])?;
                Ok(Arc::new(
                    patterns
                        .iter()
                        .map(|glob| glob.map(as_regex))
                        .collect::<StringArray>(),
                ))
            },
        ),
    ]
}

/// Gives `take` each row's text, regex and group, unless one of them is NULL.
fn each_row(
    arguments: &[ArrayRef],
    mut take: impl FnMut(Option<(&str, &Regex, usize)>),
) -> Result<()> {
    let (texts, patterns) = (texts_of(&arguments[0])?, texts_of(&arguments[1])?);
    let groups = arguments
        .get(2)
        .map(|groups| argument(groups, &DataType::Int64))
        .transpose()?;
    let flags = arguments.get(3).map(texts_of).transpose()?;
    for row in 0..texts.len() {
        if arguments
            .iter()
            .any(|values| values.data_type().is_null() || values.is_null(row))
        {
            take(None);
            continue;
        }
        let group = groups
            .as_ref()
            .map_or(0, |groups| groups.as_primitive::<Int64Type>().value(row));
        let Ok(group) = usize::try_from(group) else {
            fail!("there is no group {group}; 0 is the whole match, and 1 the first group");
        };
        let flags = flags
            .as_ref()
            .map(|flags| flags.value(row).replace('c', ""));
        let flagged = flags
            .filter(|it| !it.is_empty())
            .map(|it| format!("(?{it}){}", patterns.value(row)));
        with_regex(flagged.as_deref().unwrap_or(patterns.value(row)), |regex| {
            take(Some((texts.value(row), regex, group)))
        })?;
    }
    Ok(())
}

fn first_matches(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut found = StringViewBuilder::new();
    each_row(arguments, |row| {
        found.append_option(row.map(|(text, regex, group)| {
            let part = regex.captures(text).and_then(|groups| groups.get(group));
            part.map_or("", |part| part.as_str())
        }))
    })?;
    Ok(Arc::new(found.finish()))
}

fn all_matches(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut found = ListBuilder::new(StringViewBuilder::new());
    each_row(arguments, |row| {
        found.append_option(row.map(|(text, regex, group)| {
            // Unlike `captures_iter`, DuckDB also gives an empty match right after another.
            let next = move |groups: &Captures| {
                let found = groups.get_match();
                let skipped = if found.is_empty() {
                    text[found.end()..].chars().next()?.len_utf8()
                } else {
                    0
                };
                regex.captures_at(text, found.end() + skipped)
            };
            std::iter::successors(regex.captures(text), next)
                .map(move |groups| Some(groups.get(group)?.as_str()))
        }))
    })?;
    Ok(Arc::new(found.finish()))
}

fn parts(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let [texts, separators]: [StringViewArray; 2] =
        [texts_of(&arguments[0])?, texts_of(&arguments[1])?];
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    for (text, separator) in texts.iter().zip(&separators) {
        match (text, separator) {
            (None, _) => lists.append_null(),
            (Some(""), _) | (_, None) => lists.append_value([text]),
            (Some(text), Some("")) => lists.append_value(text.split_inclusive(|_| true).map(Some)),
            (Some(text), Some(separator)) => lists.append_value(text.split(separator).map(Some)),
        }
    }
    Ok(Arc::new(lists.finish()))
}

/// The regular expression for a pattern of GLOB. One that ends within a bracket or an escape matches nothing.
fn as_regex(glob: &str) -> String {
    const NOTHING: &str = r"[^\s\S]";
    let literal = |character: char| format!("\\x{{{:x}}}", u32::from(character));
    let (mut regex, mut rest) = (String::from("(?s)^"), glob.chars().peekable());
    while let Some(character) = rest.next() {
        match character {
            '*' => regex += ".*",
            '?' => regex.push('.'),
            '\\' => regex += &rest.next().map_or(NOTHING.into(), literal),
            '[' => {
                regex += if rest.next_if_eq(&'!').is_some() {
                    "[^"
                } else {
                    "["
                };
                // The first character is a member even if it is a bracket.
                let mut members = Vec::from_iter(rest.next());
                members.extend(std::iter::from_fn(|| rest.next_if(|&next| next != ']')));
                let mut members = &members[..];
                while let [first, others @ ..] = members {
                    members = match others {
                        ['-', last, others @ ..] => {
                            regex += &if first <= last {
                                format!("{}-{}", literal(*first), literal(*last))
                            } else {
                                NOTHING.into()
                            };
                            others
                        }
                        _ => {
                            regex += &literal(*first);
                            others
                        }
                    };
                }
                if rest.next().is_none() {
                    return NOTHING.into();
                }
                regex.push(']');
            }
            _ => regex += &literal(character),
        }
    }
    regex + "$"
}
