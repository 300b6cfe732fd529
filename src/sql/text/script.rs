//! Splitting typed or saved text into statements and dot commands.

use std::{fs, path::Path, sync::Arc};

use datafusion::sql::sqlparser::{
    dialect::GenericDialect,
    tokenizer::{Location, Token, TokenWithSpan, Tokenizer, TokenizerError},
};

use crate::error::{Error, Result};

/// A statement or a dot command, and where it came from.
#[derive(Debug, Clone, Default)]
pub struct Statement {
    pub text: String,
    pub is_command: bool,
    pub file: Option<Arc<str>>,
    /// The line of the file on which `text` starts.
    pub line: usize,
}

impl From<&str> for Statement {
    fn from(text: &str) -> Self {
        Self {
            text: text.into(),
            line: 1,
            ..Self::default()
        }
    }
}

/// The tokens up to the first error.
pub fn tokenize(text: &str) -> (Vec<TokenWithSpan>, Option<TokenizerError>) {
    let mut tokens = Vec::new();
    let error = Tokenizer::new(&GenericDialect, text)
        .tokenize_with_location_into_buf(&mut tokens)
        .err();
    (tokens, error)
}

pub fn is_space(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

/// Turns rising locations into byte offsets, in one pass over the text.
pub struct Offsets<'a> {
    characters: std::iter::Peekable<std::str::CharIndices<'a>>,
    at: Location,
    length: usize,
}

impl<'a> Offsets<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            characters: text.char_indices().peekable(),
            at: Location::new(1, 1),
            length: text.len(),
        }
    }

    pub fn of(&mut self, location: Location) -> usize {
        while let Some((_, character)) = self.characters.next_if(|_| self.at < location) {
            self.at = if character == '\n' {
                Location::new(self.at.line + 1, 1)
            } else {
                Location::new(self.at.line, self.at.column + 1)
            };
        }
        self.characters
            .peek()
            .map_or(self.length, |(offset, _)| *offset)
    }
}

fn is_blank(text: &str) -> bool {
    let (tokens, error) = tokenize(text);
    error.is_none() && tokens.iter().all(is_space)
}

/// The statements of `text`, and whether its last one still lacks its semicolon.
pub fn split(text: &str, file: Option<&str>) -> (Vec<Statement>, bool) {
    let (file, mut statements) = (file.map(Arc::<str>::from), Vec::new());
    let mut add = |text: &str, line, is_command| {
        // Leading empty lines would put an error's line before the statement.
        let start = text[..text.len() - text.trim_start().len()]
            .rfind('\n')
            .map_or(0, |at| at + 1);
        let line = line + text[..start].matches('\n').count();
        statements.push(Statement {
            text: text[start..].trim_end().into(),
            is_command,
            file: file.clone(),
            line,
        });
    };
    let (mut pending, mut first_line) = (String::new(), 1);
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        if line.trim_start().starts_with(['.', '\\']) && is_blank(&pending) {
            add(line.trim(), number, true);
            (pending, first_line) = (String::new(), number + 1);
            continue;
        }
        pending.extend([line, "\n"]);
        if line.contains(';') {
            let (mut offsets, mut start, mut is_empty, line_of_pending) =
                (Offsets::new(&pending), 0, true, first_line);
            for token in tokenize(&pending).0.iter().filter(|token| !is_space(token)) {
                if token.token != Token::SemiColon {
                    is_empty = false;
                    continue;
                }
                let end = offsets.of(token.span.start);
                if !is_empty {
                    add(&pending[start..end], first_line, false);
                }
                (start, is_empty, first_line) = (
                    end + 1,
                    true,
                    line_of_pending + token.span.start.line as usize - 1,
                );
            }
            pending.drain(..start);
        }
    }
    let is_open = !is_blank(&pending);
    if is_open {
        add(&pending, first_line, false);
    }
    (statements, is_open)
}

pub fn decode(bytes: Vec<u8>, name: &str) -> Result<String> {
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = text.map(|text| text.replace("\r\n", "\n").replace('\r', "\n"));
    text.ok_or_else(|| Error::new(format!("{name} is not UTF-8 text; save the SQL as UTF-8")))
}

pub fn read(path: &Path) -> Result<String> {
    decode(
        fs::read(path).map_err(|error| Error::file("read", path, error))?,
        &path.to_string_lossy(),
    )
}

/// The lower-case name of each `$name` in `text`.
pub fn placeholders(text: &str) -> impl Iterator<Item = String> {
    tokenize(text)
        .0
        .into_iter()
        .filter_map(|token| match token.token {
            Token::Placeholder(name) => Some(name.trim_start_matches('$').to_lowercase()),
            _ => None,
        })
}

/// Each word of `text` outside strings and comments, in lower case.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    tokenize(text)
        .0
        .into_iter()
        .filter_map(|token| match token.token {
            Token::Word(word) => Some(word.value.to_lowercase()),
            _ => None,
        })
}
