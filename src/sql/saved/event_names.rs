//! The recorded events that a name stands for. On a hybrid CPU, `cycles` is one event for each kind of core.

use crate::{names::nearest, tables::catalog::open_tables::OpenTables};

/// The parts of `cycles:P`, `cpu_core/cycles/P` or `cpu_core/mem-loads,ldlat=30/P`.
struct Parts<'a> {
    pmu: Option<&'a str>,
    bare: &'a str,
    /// What follows the first comma.
    terms: &'a str,
    modifiers: &'a str,
}

impl<'a> Parts<'a> {
    fn of(name: &'a str) -> Self {
        let with_pmu = name
            .split_once('/')
            .and_then(|(pmu, rest)| Some((pmu, rest.rsplit_once('/')?)));
        let (pmu, (terms, after)) =
            with_pmu.map_or((None, (name, "")), |(pmu, rest)| (Some(pmu), rest));
        let (terms, modifiers) = terms.split_once(':').unwrap_or((terms, after));
        let (bare, terms) = terms.split_once(',').unwrap_or((terms, ""));
        Self {
            pmu,
            bare: if bare == "cpu-cycles" { "cycles" } else { bare },
            terms,
            modifiers,
        }
    }

    fn answers_to(&self, given: &Parts) -> bool {
        let agrees =
            |own: Option<&str>, given: &str| own.is_some_and(|own| own.eq_ignore_ascii_case(given));
        agrees(Some(self.bare), given.bare)
            && (given.terms.is_empty() || agrees(Some(self.terms), given.terms))
            && given.pmu.is_none_or(|pmu| agrees(self.pmu, pmu))
            && (given.modifiers.is_empty() || self.modifiers == given.modifiers)
    }

    fn is_of_core(&self) -> bool {
        self.pmu.is_none_or(|pmu| {
            ["cpu", "armv", "apple_"]
                .iter()
                .any(|prefix| pmu.starts_with(prefix))
        })
    }
}

/// At most one event of each PMU. Empty if there is none, or if the name could mean two of one PMU.
pub fn matching<'a>(given: &str, recorded: &'a [String]) -> Vec<&'a String> {
    let (wanted, exact) = (
        Parts::of(given),
        recorded
            .iter()
            .find(|name| name.eq_ignore_ascii_case(given)),
    );
    let is_outdone = |parts: &Parts| exact.is_some_and(|exact| Parts::of(exact).pmu == parts.pmu);
    let similar = recorded.iter().filter(|name| {
        let parts = Parts::of(name);
        parts.answers_to(&wanted) && !is_outdone(&parts)
    });
    let mut found: Vec<_> = exact.into_iter().chain(similar).collect();
    // A cache's or a memory controller's `cycles` are not a core's.
    if found.iter().any(|name| Parts::of(name).is_of_core()) {
        found.retain(|name| Parts::of(name).is_of_core());
    }
    found.sort_by_key(|name| Parts::of(name).pmu);
    // `cpu` is the one PMU of a CPU that is not hybrid, so its event is a second one of that name.
    if found
        .first()
        .is_some_and(|first| Parts::of(first).pmu.is_none())
    {
        found.retain(|name| Parts::of(name).pmu != Some("cpu"));
    }
    if found
        .windows(2)
        .any(|pair| Parts::of(pair[0]).pmu == Parts::of(pair[1]).pmu)
    {
        return exact.into_iter().collect();
    }
    if found.is_empty() {
        // A PMU's own name, such as `ibs_op`.
        found.extend(recorded.iter().filter(|name| {
            Parts::of(name)
                .pmu
                .is_some_and(|pmu| pmu.eq_ignore_ascii_case(given))
        }));
        found.truncate(usize::from(found.len() == 1));
    }
    found
}

/// A note, if no event has exactly this name.
pub fn doubt(name: &str, catalog: &OpenTables) -> Option<String> {
    let recorded: Vec<_> = catalog
        .members
        .iter()
        .flat_map(|member| member.events())
        .map(|(name, _)| name)
        .collect();
    if recorded.iter().any(|known| known == name) {
        return None;
    }
    let mut distinct = recorded.clone();
    distinct.sort();
    distinct.dedup();
    let hint = match matching(name, &distinct)
        .first()
        .copied()
        .or_else(|| nearest(name, &distinct))
    {
        Some(near) => format!("did you mean '{near}'?"),
        None => format!(
            "the table events lists those that were, such as '{}'",
            recorded.first()?
        ),
    };
    Some(format!("no event named '{name}' was recorded; {hint}"))
}
