//! DataFusion's messages without its own names for things, and without the Rust values that it prints.

use regex::{Captures, Regex};

const REPLACED: [(&str, &str); 13] = [
    ("Array overflow", " overflow"),
    ("Error during planning: ", ""),
    ("Execution error: ", ""),
    ("Arrow error: ", ""),
    ("Internal error: ", ""),
    ("Invalid argument error: ", ""),
    ("This feature is not implemented: ", ""),
    ("not supported: Unsupported ", "not supported: "),
    ("Unsupported Value '", "not supported: "),
    ("No infix parser for token", "not supported:"),
    ("but UDF support only 1", "but takes an item and its place"),
    ("logical ", ""),
    ("Physical plan", "SQL here"),
];

/// Patterns for literals and types, and their SQL.
const SPELLED: [(&str, &str); 14] = [
    (
        r#"\b(?:Large)?Utf8(?:View)?\("((?:[^"\\]|\\.)*)"\)"#,
        "'$1'",
    ),
    (
        r"\b(?:U?Int\d+|Float\d+|Boolean|Utf8(?:View)?)\(([^()]*)\)",
        "$1",
    ),
    (r"\b(?:Large)?Utf8(?:View)?\b|\bString\b", "TEXT"),
    (r"\bUInt64\b", "BIGINT UNSIGNED"),
    (r"\bInt64\b", "BIGINT"),
    (r"\bU?Int(?:8|16|32)\b", "INTEGER"),
    (r"\bFloat\d\d\b", "DOUBLE"),
    (r"\bBoolean\b", "BOOLEAN"),
    (r"\bDecimal\d+\(", "DECIMAL("),
    (r"\bTimestamp\([^()]*\)", "TIMESTAMP"),
    (r"\b(?:Interval|Duration)\(\w+\)", "INTERVAL"),
    (
        r"\b(?:Large|FixedSize)?List\((?:non-null )?([^(),]*)(?:,[^()]*)?\)",
        "$1[]",
    ),
    (r"\bList\((?:non-null )?([^(),]*)\)", "$1[]"),
    (r"\bStruct\(", "STRUCT("),
];

/// The start of a value as Rust's `Debug` prints it: `Name { field:` or `Name(Name`, `Name([` or `Name("`.
const RUST_VALUE: &str = r#"\[?\b([A-Z][a-z][A-Za-z]*|UNNEST)(?: \{ \w+:|\((?:[A-Z][a-z]|[\["{]))"#;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns here are valid")
}

pub fn in_sql_words(message: &str) -> String {
    let message = REPLACED
        .iter()
        .fold(message.to_owned(), |message, (inner, plain)| {
            message.replace(inner, plain)
        });
    let message = SPELLED.iter().fold(message, |message, (pattern, sql)| {
        regex(pattern).replace_all(&message, *sql).into_owned()
    });
    // What the user wrote in quotes stays, whatever it looks like.
    let is_outside_quotes =
        |found: &Captures| message[..found.get_match().start()].matches('\'').count() % 2 == 0;
    let Some(value) = regex(RUST_VALUE)
        .captures_iter(&message)
        .find(is_outside_quotes)
    else {
        return message;
    };
    let what = regex("([a-z])([A-Z])")
        .replace_all(&value[1], "$1 $2")
        .to_uppercase();
    let before = message[..value.get_match().start()].trim_end_matches([' ', ':']);
    if regex("(?i)unsupported|not support|not implemented").is_match(before) {
        format!("{what} is not supported here")
    } else {
        format!("{before}: {what}")
    }
}
