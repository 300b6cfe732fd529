//! Errors in SQL, said plainly and with a caret under the place.

use datafusion::{
    common::SchemaError,
    error::DataFusionError,
    sql::sqlparser::tokenizer::{Location, Span, Token},
};
use unicode_width::UnicodeWidthStr;

use super::{
    script::{Statement, tokenize},
    wording::in_sql_words,
};
use crate::{
    error::{Error, ErrorKind},
    names::suggestion,
};

const SHOWN_AROUND: usize = 60;

const WINDOW_FUNCTIONS: [&str; 8] = [
    "row_number",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
    "ntile",
    "lag",
    "lead",
];
/// What shows in DataFusion's message, a word to point at, and our message.
const UNSUPPORTED: [(&str, &str, &str); 4] = [
    (
        "Unsupported LIMIT",
        "limit",
        "LIMIT needs a constant; filter on row_number() with QUALIFY instead",
    ),
    (
        "OuterReferenceColumn(",
        "select",
        "this cannot refer to an outer table; use a join",
    ),
    (
        "Unnest should be rewritten",
        "unnest",
        "unnest cannot stand here; put it after FROM, as in FROM samples, unnest(stack) t(frame)",
    ),
    (
        "WindowFunction(",
        "over",
        "a window function cannot stand here; filter on it with QUALIFY, or in an outer select",
    ),
];

pub struct Fault {
    error: Error,
    span: Option<Span>,
    /// A word of the statement to point at, if there is no span.
    word: Option<String>,
}

impl Fault {
    pub fn new(message: impl std::fmt::Display) -> Self {
        Error::new(message).into()
    }

    pub fn at(span: Span, message: impl std::fmt::Display) -> Self {
        Self::new(message).or_at(span)
    }

    pub fn or_at(self, span: Span) -> Self {
        Self {
            span: self.span.or((span.start.line > 0).then_some(span)),
            ..self
        }
    }

    /// For a fault in text other than the statement.
    pub fn inside(self, file: &str) -> Self {
        self.error.about(file).into()
    }

    /// The error as the user sees it: the file and line, the message, and the place.
    pub fn explain(self, statement: &Statement) -> Error {
        if !self.error.is_failure() {
            return self.error;
        }
        let (kind, message) = (self.error.kind(), self.error.to_string());
        let tokens = tokenize(&statement.text).0;
        let is_word = |token: &Token| matches!((token, &self.word), (Token::Word(found), Some(word)) if found.value.eq_ignore_ascii_case(word));
        let span = self.span.or_else(|| {
            match message.contains("found: EOF") || message.contains("found the end") {
                true => tokens
                    .last()
                    .map(|last| Span::new(last.span.end, last.span.end)),
                false => tokens
                    .iter()
                    .find(|token| is_word(&token.token))
                    .map(|token| token.span),
            }
        });
        let is_quoted = |token: &Token| {
            is_word(token) && matches!(token, Token::Word(word) if word.quote_style == Some('"'))
        };
        let advice = if message.contains("no column")
            && tokens.iter().any(|token| is_quoted(&token.token))
        {
            " (text goes in single quotes)"
        } else {
            ""
        };
        let first = tokens
            .iter()
            .find(|token| !super::script::is_space(token))
            .map(|token| token.span);
        let line = statement.line
            + span
                .or(first)
                .map_or(0, |span| span.start.line as usize - 1);
        let place = statement
            .file
            .as_ref()
            .map(|file| format!("{file}:{line}: "))
            .unwrap_or_default();
        Error::of_kind(
            kind,
            format!(
                "{place}{message}{advice}{}",
                span.and_then(|span| caret(&statement.text, span))
                    .unwrap_or_default()
            ),
        )
        .or_kind(ErrorKind::Sql)
    }
}

fn caret(text: &str, span: Span) -> Option<String> {
    let line: Vec<char> = text
        .lines()
        .nth(span.start.line as usize - 1)?
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    let start = (span.start.column as usize)
        .saturating_sub(1)
        .min(line.len());
    let end = if span.end.line == span.start.line {
        (span.end.column as usize).saturating_sub(1)
    } else {
        line.len()
    };
    let last = line.len().min(start + SHOWN_AROUND);
    let part = |range: std::ops::Range<usize>| line[range].iter().collect::<String>();
    let before = format!(
        "{}{}",
        if start > SHOWN_AROUND { "…" } else { "" },
        part(start.saturating_sub(SHOWN_AROUND)..start)
    );
    let marks = "^".repeat(part(start..end.clamp(start, last)).width().max(1));
    Some(format!(
        "\n  {before}{}\n  {}{marks}",
        part(start..last),
        " ".repeat(before.width())
    ))
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            error,
            span: None,
            word: None,
        }
    }
}

impl From<DataFusionError> for Fault {
    fn from(error: DataFusionError) -> Self {
        let first = error.iter().next().unwrap_or(&error);
        let diagnostic = first.diagnostic().cloned();
        let mut fault = match first.find_root() {
            DataFusionError::SchemaError(cause, _) => column_fault(cause),
            _ => None,
        };
        if let Some(grouping) = diagnostic
            .as_ref()
            .filter(|diagnostic| diagnostic.message.contains("GROUP BY"))
        {
            let column = grouping.message.split('\'').nth(1).unwrap_or_default();
            let column = column.rsplit('.').next().unwrap_or_default();
            fault = Some(Self {
                word: Some(column.into()),
                ..Self::new(format!(
                    "{column} must be in GROUP BY, or inside an aggregate such as max({column})"
                ))
            });
        }
        let mut fault = fault.unwrap_or_else(|| match Error::from(error) {
            error if error.kind() == ErrorKind::Other => reworded(&error.to_string()),
            other => other.into(),
        });
        if let Some(span) = diagnostic.and_then(|diagnostic| diagnostic.span) {
            fault = fault.or_at(Span::new(
                Location::new(span.start.line, span.start.column),
                Location::new(span.end.line, span.end.column),
            ));
        }
        fault
    }
}

fn column_fault(error: &SchemaError) -> Option<Fault> {
    let (name, message) = match error {
        SchemaError::FieldNotFound {
            field,
            valid_fields,
        } => {
            let names = valid_fields.iter().map(|known| known.name.as_str());
            let hint = match names
                .clone()
                .find(|known| known.eq_ignore_ascii_case(&field.name))
            {
                Some(known) if known != field.name => format!("; did you mean \"{known}\"?"),
                Some(_) => "; check the table's name before it".into(),
                None => suggestion(&field.name, names),
            };
            let hint = if hint.is_empty() {
                " (.schema TABLE lists them)".into()
            } else {
                hint
            };
            (
                &field.name,
                format!("there is no column {}{hint}", field.flat_name()),
            )
        }
        SchemaError::AmbiguousReference { field } => (
            &field.name,
            format!(
                "more than one table has a column {0}; write TABLE.{0}",
                field.name
            ),
        ),
        _ => return None,
    };
    Some(Fault {
        word: Some(name.clone()),
        ..Fault::new(message)
    })
}

/// One of DataFusion's or the parser's messages, in the words of the docs.
fn reworded(message: &str) -> Fault {
    let quoted = |marker: &str| Some(message.split_once(marker)?.1.split('\'').next()?.to_owned());
    let known = UNSUPPORTED.iter().find(|(sign, ..)| message.contains(sign));
    let (message, word) = if let Some((_, word, plain)) = known {
        ((*plain).into(), Some((*word).into()))
    } else if let Some(name) =
        quoted("Invalid function '").filter(|name| WINDOW_FUNCTIONS.contains(&&**name))
    {
        (format!("{name} needs a window; add OVER (…)"), Some(name))
    } else if let Some(name) = quoted("Invalid function '") {
        (
            format!("{name} cannot stand here, or not without OVER (…)"),
            Some(name),
        )
    } else if let Some(call) = quoted("name and argument types '") {
        let (name, arguments) = call.split_once('(').unwrap_or((&call, ")"));
        (
            format!("{name} cannot take ({arguments}; check its arguments, or cast them"),
            Some(name.into()),
        )
    } else if message.contains("regex parse error") {
        let cause = message
            .rsplit("error: ")
            .next()
            .unwrap_or_default()
            .trim_end_matches([')', '\n', '~']);
        (
            format!(
                "a pattern is no regular expression: {}",
                cause.lines().next().unwrap_or_default()
            ),
            None,
        )
    } else if message.contains("ecursion limit") || message.contains("RecursionLimit") {
        (
            "the statement is nested more deeply than the limit of 50 levels; name its parts with WITH"
                .into(),
            None,
        )
    } else {
        (
            message
                .lines()
                .next()
                .unwrap_or_default()
                .replace("Expected: ", "expected ")
                .replace("found: EOF", "found the end")
                .replace("found: ", "found "),
            None,
        )
    };
    let (message, location) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
    let location = location
        .split_once(", Column: ")
        .and_then(|(line, column)| Some(Location::new(line.parse().ok()?, column.parse().ok()?)));
    let message = in_sql_words(message);
    Fault {
        span: location
            .filter(|at| at.line > 0)
            .map(|at| Span::new(at, at)),
        word,
        ..Fault::new(message)
    }
}
