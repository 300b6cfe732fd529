//! Shortening stacks and the lines of trees, so that what tells them apart stays.

use std::{borrow::Cow, collections::BTreeSet};

use unicode_width::UnicodeWidthStr;

use super::layout::cut;

/// A stack is compared with this many rows on either side.
const NEIGHBOURS: usize = 40;
/// A name is not cut shorter than this to make room for another.
const NARROWEST_NAME: usize = 12;

/// A line of a tree loses its indentation before its name.
pub fn of_indented(line: &str, width: usize) -> String {
    let name = line.trim_start();
    let indent = line.len() - name.len();
    let kept = indent.min(width.saturating_sub(name.width()).max(width / 4).max(2));
    let name = if name.width() > width - kept {
        cut(name, width - kept)
    } else {
        name.into()
    };
    format!("{:>kept$}{name}", if kept < indent { "… " } else { "" })
}

/// A stack as a cell shows it: `root;leaf`, or the list `[leaf, root]`.
struct Stack<'a> {
    /// From the leaf up. A run of one name is one frame.
    frames: Vec<Cow<'a, str>>,
    is_list: bool,
}

impl<'a> Stack<'a> {
    fn of(cell: &'a str, is_list: bool) -> Self {
        let names = match cell
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(items) if is_list => split_items(items),
            _ => cell.rsplit(';').collect(),
        };
        let as_one = |run: &[&'a str]| match run {
            [only] => Cow::from(*only),
            _ => format!("{} ×{}", run[0], run.len()).into(),
        };
        let frames = names.chunk_by(|a, b| a == b).map(as_one).collect();
        Self { frames, is_list }
    }

    /// The frame nearest to the leaf that shows the difference, unless one of `kept` does already.
    fn telling_from(&self, other: &Self, kept: &[usize]) -> Option<usize> {
        let is_own = |place: &usize| !other.frames.contains(&self.frames[*place]);
        let differs = |place: &usize| other.frames.get(*place) != Some(&self.frames[*place]);
        let mut places = 0..self.frames.len();
        (!kept.iter().any(is_own))
            .then(|| places.clone().find(is_own).or_else(|| places.find(differs)))?
    }

    /// The frames at these places, none wider than `widest`, with `…` for each run of others.
    fn spelled(&self, kept: &[usize], widest: usize) -> String {
        let (mut parts, mut next) = (Vec::<String>::new(), 0);
        for &place in BTreeSet::from_iter(kept) {
            let name = &*self.frames[place];
            parts.extend((place > next).then(|| "…".into()));
            parts.push(if name.width() > widest {
                cut(name, widest)
            } else {
                name.into()
            });
            next = place + 1;
        }
        parts.extend((next < self.frames.len()).then(|| "…".into()));
        if self.is_list {
            return format!("[{}]", parts.join(", "));
        }
        parts.reverse();
        parts.join(";")
    }
}

/// Splits at the commas that are not within a name's own brackets.
fn split_items(items: &str) -> Vec<&str> {
    let mut depth = 0;
    let ends_item = |character| {
        depth = (depth + i32::from("<([".contains(character))
            - i32::from(">)]".contains(character)))
        .max(0);
        character == ',' && depth == 0
    };
    items.split(ends_item).map(str::trim_start).collect()
}

/// The cell in `row` within `width`, if it is a stack: its leaf, the frames that tell it from its neighbours, and then
/// as many callers as fit. Unless `is_known`, prose or settings with semicolons must not be taken for one.
pub fn of_stack(
    cells: &[Option<String>],
    row: usize,
    width: usize,
    is_known: bool,
) -> Option<String> {
    let cell = cells[row].as_deref()?;
    let is_folded = cell.contains(';') && !cell.contains("; ") && (is_known || !cell.contains('='));
    let is_list = is_known && !is_folded && cell.starts_with('[') && cell.ends_with(']');
    let stack = (is_list || is_folded).then(|| Stack::of(cell, is_list))?;
    let fits = |kept: &[usize], widest| stack.spelled(kept, widest).width() <= width;
    let mut kept = vec![0];
    let nearby = (1..=NEIGHBOURS).flat_map(|distance| [row.wrapping_sub(distance), row + distance]);
    for other in nearby.filter_map(|row| cells.get(row)?.as_deref()) {
        let telling = stack.telling_from(&Stack::of(other, is_list), &kept);
        if let Some(place) = telling.filter(|place| !kept.contains(place)) {
            kept.push(place);
            kept.truncate(kept.len() - usize::from(!fits(&kept, NARROWEST_NAME)));
        }
    }
    let widest = (2..=width).rfind(|&widest| fits(&kept, widest))?;
    for caller in 1..stack.frames.len() {
        kept.push(caller);
        if !fits(&kept, widest) {
            kept.pop();
            break;
        }
    }
    Some(stack.spelled(&kept, widest))
}
