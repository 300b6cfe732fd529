//! CSV and TSV as people type and save them: with semicolons, blank lines, and spaces around the cells.

use std::io::{self, BufRead};

/// The delimiter of the first line that has any text: `usual`, unless that line has only another one.
pub fn delimiter_of(input: impl BufRead, usual: u8) -> io::Result<u8> {
    let is_blank = |line: &Vec<u8>| {
        line.strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(line)
            .trim_ascii()
            .is_empty()
    };
    let header = input
        .split(b'\n')
        .find(|line| !line.as_ref().is_ok_and(is_blank))
        .transpose()?
        .unwrap_or_default();
    let unquoted: Vec<_> = header.split(|&byte| byte == b'"').step_by(2).collect();
    let occurs = |delimiter: &u8| unquoted.iter().any(|part| part.contains(delimiter));
    Ok([usual, b';', b'\t', b',']
        .into_iter()
        .find(occurs)
        .unwrap_or(usual))
}

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Gives `keep` all bytes but the spaces around cells, and tells whether there were any. Quotes protect spaces.
pub fn trim_cells(
    mut input: impl BufRead,
    delimiter: u8,
    mut keep: impl FnMut(u8),
) -> io::Result<bool> {
    #[derive(Clone, Copy, PartialEq, Eq)]
    enum CellState {
        Start,
        Bare,
        Quoted,
        AfterQuote,
    }
    if input.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        input.consume(BYTE_ORDER_MARK.len());
    }
    let (mut place, mut spaces, mut has_trimmed) = (CellState::Start, Vec::new(), false);
    for byte in input.bytes() {
        let byte = byte?;
        let is_end = byte == delimiter || byte == b'\n' || byte == b'\r';
        if place != CellState::Quoted && !is_end && (byte == b' ' || byte == b'\t') {
            spaces.push(byte);
            continue;
        }
        if is_end || place == CellState::Start {
            has_trimmed |= !spaces.is_empty();
            spaces.clear();
        }
        spaces.drain(..).chain([byte]).for_each(&mut keep);
        place = match (place, byte) {
            (CellState::Quoted, b'"') => CellState::AfterQuote,
            (CellState::Quoted, _) | (CellState::Start | CellState::AfterQuote, b'"') => {
                CellState::Quoted
            }
            _ if is_end => CellState::Start,
            _ => CellState::Bare,
        };
    }
    Ok(has_trimmed || !spaces.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quotes_keep_the_spaces_around_a_cell() {
        let mut kept = Vec::new();
        assert!(
            trim_cells(&b" a b , \" c, \"\" \" \n"[..], b',', |byte| kept
                .push(byte))
            .unwrap()
        );
        assert_eq!(kept, b"a b,\" c, \"\" \"\n");
        assert!(!trim_cells(&b"a b,\" c\"\n"[..], b',', drop).unwrap());
    }
}
