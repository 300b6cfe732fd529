//! From the `record:` lines of queries to perf's arguments.
//!
//! A saved query may be anyone's, so only flags are taken that say what to record. Others could write files, run programs,
//! or record what the user has not named.

use crate::{
    error::{Error, Result},
    sql::saved::library::SavedQuery,
};

/// The ways to start a recording, and whether each takes in the whole system.
const COMMANDS: [(&str, bool); 11] = [
    ("record", false),
    ("c2c record", false),
    ("mem record", false),
    ("stat record", false),
    ("lock record", false),
    ("sched record", true),
    ("sched stats record", true),
    ("kmem record", true),
    ("kmem --slab --page record", true),
    ("kwork record", true),
    ("kwork -k irq,softirq,workqueue record", true),
];
const SWITCHES: [&str; 28] = [
    "-b",
    "-d",
    "-g",
    "-i",
    "-P",
    "-R",
    "-s",
    "-T",
    "-W",
    "-z",
    "--all-cgroups",
    "--all-kernel",
    "--all-user",
    "--branch-any",
    "--code-page-size",
    "--data",
    "--data-page-size",
    "--latency",
    "--namespaces",
    "--no-inherit",
    "--off-cpu",
    "--period",
    "--phys-data",
    "--sample-cpu",
    "--stat",
    "--switch-events",
    "--timestamp",
    "--weight",
];
/// The flags that take a value, each with the name that it is passed on by.
const VALUED: [(&str, &str); 15] = [
    ("-c", "-c"),
    ("--count", "-c"),
    ("-e", "-e"),
    ("--event", "-e"),
    ("-F", "-F"),
    ("--freq", "-F"),
    ("-j", "-j"),
    ("--branch-filter", "-j"),
    ("-k", "-k"),
    ("--clockid", "-k"),
    ("-m", "-m"),
    ("--mmap-pages", "-m"),
    ("--call-graph", "--call-graph"),
    ("--filter", "--filter"),
    ("--ldlat", "--ldlat"),
];

type Flag = (&'static str, Option<String>);

#[derive(Clone)]
pub struct Recipe {
    command: &'static str,
    flags: Vec<Flag>,
    is_system_wide: bool,
}

impl Recipe {
    /// For statements that do not say what they need.
    fn usual() -> Self {
        Self {
            command: "record",
            flags: vec![("-g", None)],
            is_system_wide: false,
        }
    }

    /// One way of a `record:` line, or why it cannot be taken.
    fn parse(way: &str) -> Result<Self, String> {
        let words = shlex::split(way).unwrap_or_default();
        let mut words = Vec::from_iter(words.iter().map(String::as_str));
        let starts = |(command, _): &&(&str, bool)| {
            words.starts_with(&Vec::from_iter(
                ["perf"].into_iter().chain(command.split(' ')),
            ))
        };
        let &(command, is_system_wide) = COMMANDS
            .iter()
            .find(starts)
            .ok_or("it is no command that perf-sql runs")?;
        let mut recipe = Self {
            command,
            flags: Vec::new(),
            is_system_wide,
        };
        let mut words = words.split_off(1 + command.split(' ').count()).into_iter();
        while let Some(word) = words.next() {
            let (name, attached) = match word.starts_with("--") {
                true => word
                    .split_once('=')
                    .map_or((word, None), |(name, value)| (name, Some(value))),
                false => word
                    .split_at_checked(2)
                    .map_or((word, None), |(name, rest)| {
                        (name, Some(rest).filter(|rest| !rest.is_empty()))
                    }),
            };
            if ["-a", "--all-cpus"].contains(&word) {
                recipe.is_system_wide = true;
                recipe.flags.push(("-a", None));
            } else if let Some(switch) = SWITCHES.into_iter().find(|switch| *switch == word) {
                recipe.flags.push((switch, None));
            } else if let Some((_, flag)) = VALUED.into_iter().find(|(known, _)| *known == name) {
                // A subcommand would take a value that looks like a flag for one.
                let value = attached
                    .or_else(|| words.next())
                    .filter(|value| !value.starts_with('-'));
                recipe.flags.push((
                    flag,
                    Some(value.ok_or(format!("its {name} has no value"))?.into()),
                ));
            } else {
                return Err(format!(
                    "{word} is not among the flags that a query may ask for"
                ));
            }
        }
        Ok(recipe)
    }

    /// The first way that the query names which is allowed.
    fn of_query(query: &SavedQuery, line: &str, allows_system: bool) -> Result<Self> {
        let ways = line
            .split(", ")
            .map(|way| Self::parse(way.trim().trim_start_matches("or ")));
        let ways = Vec::from_iter(ways);
        let name = if query.name.is_empty() {
            "the statement"
        } else {
            &query.name
        };
        match (
            ways.iter()
                .flatten()
                .find(|way| allows_system || !way.is_system_wide),
            &ways[0],
        ) {
            (Some(way), _) => Ok(way.clone()),
            (None, Ok(_)) => Err(Error::usage(format!(
                "{name} needs a recording of the whole system ({line}); add --system-wide to allow that"
            ))),
            (None, Err(cause)) => Err(Error::usage(format!(
                "cannot record for {name}, since {cause}; record it yourself: {line}"
            ))),
        }
    }

    /// One recording for all of these.
    pub fn of(queries: &[SavedQuery], allows_system: bool) -> Result<Self> {
        let lines = queries
            .iter()
            .filter_map(|query| Some((query, query.record.as_deref()?)));
        let commands = lines.filter(|(_, line)| line.starts_with("perf "));
        let mut all = commands
            .map(|(query, line)| Self::of_query(query, line, allows_system))
            .collect::<Result<Vec<_>>>()?;
        if all.is_empty() {
            all.push(Self::usual());
        }
        let mut merged = all[0].clone();
        for recipe in &all[1..] {
            if merged.command == "record" {
                merged.command = recipe.command;
            } else if ![merged.command, "record"].contains(&recipe.command) {
                return Err(Error::usage(format!(
                    "the queries need both perf {} and perf {}; run them one at a time",
                    merged.command, recipe.command
                )));
            }
            let new = Vec::from_iter(
                recipe
                    .flags
                    .iter()
                    .filter(|flag| !merged.flags.contains(flag))
                    .cloned(),
            );
            merged.flags.extend(new);
            merged.is_system_wide |= recipe.is_system_wide;
        }
        // perf samples time by default only if no event is named.
        let events = || {
            merged
                .flags
                .iter()
                .filter(|flag| flag.0 == "-e")
                .filter_map(|flag| flag.1.as_deref())
        };
        let wants_default = all
            .iter()
            .any(|recipe| recipe.command == "record" && !recipe.has("-e"));
        if wants_default
            && merged.has("-e")
            && !events().any(|event| event.contains("clock") || event.contains("cycles"))
        {
            merged.flags.push(("-e", Some("cpu-clock".into())));
        }
        if merged.has("--call-graph") {
            merged.flags.retain(|flag| flag.0 != "-g");
        }
        if allows_system && !merged.is_system_wide {
            merged.flags.push(("-a", None));
        }
        Ok(merged)
    }

    fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.0 == name)
    }

    /// Whether it ends up in `perf record`, which can be told to write out its buffers.
    pub fn takes_control(&self) -> bool {
        !["stat record", "sched stats record"].contains(&self.command)
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        let flags = self
            .flags
            .iter()
            .flat_map(|(flag, value)| [*flag].into_iter().chain(value.as_deref()));
        self.command.split(' ').chain(flags)
    }
}
