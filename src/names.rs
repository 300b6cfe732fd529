//! Names that must differ from one another, and names that were misspelled.

use foldhash::{HashMap, HashSet};

/// Takes `name`, or if that is taken the first free one of `name_2`, `name_3` and so on, with this separator.
pub fn claim(name: &str, separator: char, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}{separator}{number}"));
    std::iter::once(name.to_owned())
        .chain(numbered)
        .find(|candidate| taken.insert(candidate.clone()))
        .unwrap_or_default()
}

/// Names without quotes are read in lower case, so a column such as `PID` gets such a name, unless another has it too.
pub fn unquoted(names: &[String]) -> Vec<String> {
    let plain = |name: &String| name.trim().to_lowercase();
    let mut counts = HashMap::<String, usize>::default();
    names
        .iter()
        .for_each(|name| *counts.entry(plain(name)).or_default() += 1);
    let choose = |name: &String| {
        Some(plain(name))
            .filter(|plain| counts[plain] == 1)
            .unwrap_or_else(|| name.clone())
    };
    names.iter().map(choose).collect()
}

/// The candidate that `wrong` most likely stands for, if it is a slip of the fingers or a part of one.
pub fn nearest<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let wrong = wrong.to_lowercase();
    let scored = candidates
        .into_iter()
        .filter_map(|name| Some((distance(&wrong, &name.as_ref().to_lowercase())?, name)));
    scored
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// `None` if nobody who wrote `wrong` meant `name`.
fn distance(wrong: &str, name: &str) -> Option<usize> {
    let edits = strsim::damerau_levenshtein(wrong, name);
    let sorted = |text: &str| {
        let mut letters: Vec<_> = text.chars().collect();
        letters.sort_unstable();
        letters.dedup();
        letters
    };
    let is_slip = match wrong.chars().count().min(name.chars().count()) {
        // One other letter makes a short name another word.
        ..=3 => edits <= 1 && (sorted(wrong) == sorted(name) || wrong.len().max(name.len()) > 3),
        4..=6 => edits <= 1,
        7..=11 => edits <= 2,
        _ => edits <= 3,
    };
    let starts_word = |(at, _): (usize, &str)| !name[..at].ends_with(char::is_alphanumeric);
    let is_part = wrong.len() > 2 && name.match_indices(wrong).any(starts_word);
    (is_slip || is_part).then_some(edits)
}

/// `; did you mean NAME?`, or nothing when no candidate is close.
pub fn suggestion<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> String {
    nearest(wrong, candidates)
        .map(|name| format!("; did you mean {}?", name.as_ref()))
        .unwrap_or_default()
}
