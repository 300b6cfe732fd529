//! Names that must differ from one another.

use foldhash::HashSet;

/// Takes `name`, or if that is taken the first free one of `name_2`, `name_3` and so on, with this separator.
pub fn claim(name: &str, separator: char, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}{separator}{number}"));
    std::iter::once(name.to_owned())
        .chain(numbered)
        .find(|candidate| taken.insert(candidate.clone()))
        .unwrap_or_default()
}
