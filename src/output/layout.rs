//! Fitting columns to a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// In a pipe or a file, a longer cell pushes the rest of its row to the right. One name of 10 KB would else widen every row.
pub const MAX_PADDED: usize = 256;
pub const GAP: usize = 2;
/// Text is not cut shorter than this.
const NARROWEST_TEXT: usize = 18;
const FEWEST_FOR_HEADINGS: usize = 7;

#[derive(Clone, Default)]
pub struct ScreenColumn {
    pub index: usize,
    pub name: String,
    /// The spanning heading above it, and what is left of its name.
    pub heading: Option<(String, String)>,
    pub width: usize,
    pub is_number: bool,
    /// For text that needs more room than most.
    pub narrowest: Option<usize>,
}

impl ScreenColumn {
    pub fn label(&self) -> &str {
        self.heading.as_ref().map_or(&self.name, |(_, rest)| rest)
    }

    fn least_width(&self) -> usize {
        if self.is_number {
            self.width
        } else {
            self.width.min(self.narrowest.unwrap_or(NARROWEST_TEXT))
        }
    }
}

/// In a wide table, neighbours whose names share the first or the last word sit under that word.
pub fn add_headings(columns: &mut [ScreenColumn]) {
    type Split = fn(&str) -> Option<(&str, &str)>;
    let splits: [Split; 2] = [
        |name| name.split_once('_'),
        |name| name.rsplit_once('_').map(|(rest, word)| (word, rest)),
    ];
    let mut start = if columns.len() >= FEWEST_FOR_HEADINGS {
        0
    } else {
        columns.len()
    };
    while start < columns.len() {
        let run = |split: Split| {
            let word = |column: &ScreenColumn| {
                split(&column.name)
                    .map(|(word, _)| word.to_owned())
                    .filter(|word| word != "id" && word.chars().all(char::is_alphanumeric))
            };
            (
                columns[start..]
                    .iter()
                    .take_while(|column| {
                        word(column).is_some() && word(column) == word(&columns[start])
                    })
                    .count(),
                split,
            )
        };
        let (length, split) = std::cmp::max_by_key(run(splits[1]), run(splits[0]), |run| run.0);
        for column in columns[start..start + length]
            .iter_mut()
            .filter(|_| length > 1)
        {
            column.heading = split(&column.name).map(|(word, rest)| (word.into(), rest.into()));
        }
        start += length.max(1);
    }
}

pub fn total(widths: impl Iterator<Item = usize>) -> usize {
    widths
        .map(|width| width + GAP)
        .sum::<usize>()
        .saturating_sub(GAP)
}

/// How many of the first columns fit in `room` once text is cut. At least one.
pub fn fitting(columns: &[ScreenColumn], room: usize) -> usize {
    (2..=columns.len())
        .take_while(|&count| total(columns[..count].iter().map(ScreenColumn::least_width)) <= room)
        .last()
        .unwrap_or(columns.len().min(1))
}

/// Narrows the widest text columns until all fit.
pub fn shrink(columns: &mut [ScreenColumn], room: usize) {
    let capped =
        |column: &ScreenColumn, cap: usize| column.width.min(cap).max(column.least_width());
    let cap = (NARROWEST_TEXT..=room)
        .rfind(|&cap| total(columns.iter().map(|column| capped(column, cap))) <= room);
    columns
        .iter_mut()
        .for_each(|column| column.width = capped(column, cap.unwrap_or(NARROWEST_TEXT)));
}

fn prefix(characters: impl Iterator<Item = char>, width: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    characters.take_while(move |c| {
        used += c.width().unwrap_or(0);
        used <= width
    })
}

/// A path or a qualified name loses its middle, since its end tells the most.
pub fn cut(text: &str, width: usize) -> String {
    let tail_width = if text.contains("::") || text.contains(['/', ';']) {
        (width - 1) * 2 / 3
    } else {
        0
    };
    let tail: Vec<char> = prefix(text.chars().rev(), tail_width).collect();
    prefix(text.chars(), width - 1 - tail_width)
        .chain(['…'])
        .chain(tail.into_iter().rev())
        .collect()
}

pub fn cut_end(text: &str, width: usize) -> String {
    prefix(text.chars(), width.saturating_sub(1))
        .chain(['…'])
        .collect()
}

/// Breaks text into lines at its spaces. A longer word keeps a line to itself.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines
            .last_mut()
            .filter(|line| line.width() + 1 + word.width() <= width)
        {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines
}
