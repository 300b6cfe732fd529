//! Names that must differ from one another, and names that were misspelled.

use foldhash::HashSet;

/// Takes `name`, or if that is taken the first free one of `name_2`, `name_3` and so on, with this separator.
pub fn claim(name: &str, separator: char, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}{separator}{number}"));
    std::iter::once(name.to_owned())
        .chain(numbered)
        .find(|candidate| taken.insert(candidate.clone()))
        .unwrap_or_default()
}

/// The candidate that `wrong` most likely stands for, if any is close.
pub fn nearest<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let edits = strsim::normalized_damerau_levenshtein(&wrong, &name);
        if wrong.len() > 2 && name.contains(&wrong) {
            0.6 + edits * 0.4
        } else {
            edits
        }
    };
    let scored = candidates
        .into_iter()
        .map(|name| (likeness(name.as_ref()), name));
    scored
        .filter(|(score, _)| *score >= 0.5)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, name)| name)
}

/// `; did you mean NAME?`, or nothing when no candidate is close.
pub fn suggestion<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> String {
    nearest(wrong, candidates)
        .map(|name| format!("; did you mean {}?", name.as_ref()))
        .unwrap_or_default()
}
