//! Colours for the line being typed.

use std::borrow::Cow;

use datafusion::sql::sqlparser::tokenizer::Token;
use rustyline::highlight::{CmdKind, Highlighter};

use super::completion::{Assistant, is_keyword};
use crate::sql::text::script::{Offsets, tokenize};

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        if !self.has_colour || line.starts_with(['.', '\\']) {
            return line.into();
        }
        let (mut offsets, mut painted, mut start) = (Offsets::new(line), String::new(), 0);
        for token in tokenize(line).0 {
            let end = offsets.of(token.span.end);
            let code = match &token.token {
                Token::Word(word) if word.quote_style.is_none() && is_keyword(&word.value) => {
                    "1;34"
                }
                Token::SingleQuotedString(_) => "32",
                Token::Number(..) | Token::HexStringLiteral(_) => "35",
                Token::Placeholder(_) => "33",
                Token::Whitespace(_) if !line[start..end].trim().is_empty() => "2",
                _ => "",
            };
            painted += &if code.is_empty() {
                line[start..end].into()
            } else {
                format!("\x1b[{code}m{}\x1b[0m", &line[start..end])
            };
            start = end;
        }
        (painted + &line[start..]).into()
    }

    /// A word changes colour as it is completed, so each character redraws the line.
    fn highlight_char(&self, line: &str, _: usize, kind: CmdKind) -> bool {
        self.has_colour && kind != CmdKind::MoveCursor && !line.starts_with(['.', '\\'])
    }
}
