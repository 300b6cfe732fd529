//! Saved queries: the built-in files and a user's own, each described by the comment at its top.

use std::{collections::BTreeMap, fs, path::PathBuf, sync::OnceLock};

use super::{
    filters,
    filters::SharedFilter,
    parameters::{Parameter, Type},
};
use crate::{
    error::{Error, Result},
    names::suggestion,
    sql::text::{script, script::Statement},
    units::Unit,
};

macro_rules! built_in {
    ($($name:ident)*) => {
        [$((stringify!($name), include_str!(concat!("../../../queries/", stringify!($name), ".sql")))),*]
    };
}

const BUILT_IN: &[(&str, &str)] = &built_in! {
    allocation_sites annotate annotate_source block_latency block_requests blocks branch_misses c2c
    c2c_detail c2c_summary call_tree callees callers chrome_trace cpu_usage critical_path data_types
    diff diff_folded diff_runs diff_sides event_ratio folded health histogram hot_addresses
    hot_lines hotspots inclusive instruction_mix irq_time kvm_accesses kvm_exits kwork latency locks
    maps mem_accesses mem_levels off_cpu page_faults parallelism profile regressions rss
    sched_counters sched_latency sched_timehist slow_syscalls stat stats
    syscall_summary task_counters tasks timeline trace type_layout wakeups wall_clock
};

#[derive(Debug, Clone, Default)]
pub struct SavedQuery {
    pub name: String,
    /// The whole file.
    pub text: String,
    pub file: String,
    pub purpose: String,
    pub record: Option<String>,
    /// A table that must have rows, or else words for what an empty result lacks.
    pub needs: Option<String>,
    /// A select whose rows are told to the user.
    pub note_query: Option<String>,
    /// Its own, without those of `filters`.
    pub parameters: Vec<Parameter>,
    pub filters: Vec<SharedFilter>,
    /// Names and docs.
    pub columns: Vec<(String, String)>,
    /// The columns that are declared to have a unit.
    pub units: Vec<(String, Unit)>,
    /// Tables that read as empty if they were not recorded, with the fields that the query reads.
    pub tracepoints: Vec<(String, Vec<String>)>,
}

impl SavedQuery {
    pub fn parse(name: &str, file: &str, text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let mut query = Self {
            name: name.into(),
            text: text.into(),
            file: file.into(),
            ..Self::default()
        };
        let lines = (1..)
            .zip(text.lines().map(str::trim))
            .filter(|(_, line)| !line.is_empty());
        for (number, line) in
            lines.map_while(|(number, line)| Some((number, line.strip_prefix("--")?.trim())))
        {
            query
                .add_line(line)
                .map_err(|error| error.about(format_args!("{file}:{number}")))?;
        }
        query.purpose = query.purpose.trim().into();
        let own = &query.parameters;
        query
            .filters
            .retain(|shared| own.iter().all(|own| own.name != shared.parameter.name));
        Ok(query)
    }

    fn add_line(&mut self, line: &str) -> Result<()> {
        let (key, rest) = line
            .split_once(':')
            .map_or(("", line), |(key, rest)| (key, rest.trim()));
        let (head, doc) = rest.split_once(": ").unwrap_or((rest, ""));
        match &*key.to_lowercase() {
            "record" => self.record = Some(rest.into()),
            "filters" if let Some(listed) = filters::parse(rest) => self.filters = listed,
            "needs" => self.needs = Some(rest.into()),
            "note query" => self.note_query.get_or_insert_default().extend([rest, "\n"]),
            "column" => {
                let (name, kind) = head.trim().split_once(' ').unwrap_or((head.trim(), ""));
                let declared = match &*kind.trim().to_lowercase() {
                    "duration" => Some(Unit::Duration),
                    "period" => Some(Unit::Period),
                    _ => None,
                };
                // The docs promise users that this word is enough.
                let is_described = doc.trim().starts_with("Nanoseconds") && name != "time";
                let name = if declared.is_some() {
                    name
                } else {
                    head.trim()
                };
                let unit = declared.or(is_described.then_some(Unit::Duration));
                self.units.extend(unit.map(|unit| (name.to_owned(), unit)));
                self.columns.push((name.into(), doc.trim().into()));
            }
            "tracepoint" => self.tracepoints.push((
                head.trim().into(),
                doc.split(',').map(|field| field.trim().into()).collect(),
            )),
            "param" => {
                let (declaration, default) =
                    head.split_once('=').map_or((head, None), |(left, right)| {
                        (left, Some(right.trim().into()))
                    });
                let [name, kind] = declaration.split_whitespace().collect::<Vec<_>>()[..] else {
                    return Err(Error::new(
                        "write a parameter as `-- param: NAME TYPE = DEFAULT: what it does`",
                    ));
                };
                let name = name.trim_start_matches('$').to_lowercase();
                self.parameters.push(Parameter {
                    name,
                    kind: Type::parse(kind)?,
                    default,
                    doc: doc.trim().into(),
                });
            }
            _ => self
                .purpose
                .extend([line, if line.is_empty() { "\n" } else { " " }]),
        }
        Ok(())
    }

    /// The first sentence of the purpose.
    pub fn summary(&self) -> &str {
        let paragraph = self.purpose.lines().next().unwrap_or_default().trim();
        paragraph
            .split(". ")
            .next()
            .unwrap_or_default()
            .trim_end_matches('.')
    }

    pub fn statement(&self) -> Result<Statement> {
        match &script::split(&self.text, Some(&self.file)).0[..] {
            [only] if !only.is_command => Ok(only.clone()),
            _ => Err(Error::new(format!(
                "{}: a saved query is one select; run a longer script with -f",
                self.file
            ))),
        }
    }

    /// Its own parameters, and then those of the shared filters.
    pub fn all_parameters(&self) -> impl Iterator<Item = &Parameter> {
        let shared = self.filters.iter().map(|shared| &shared.parameter);
        self.parameters.iter().chain(shared)
    }

    /// Its declared parameters, and any other `$name` in it.
    pub fn parameter_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .all_parameters()
            .map(|parameter| parameter.name.clone())
            .collect();
        for name in script::placeholders(&self.text) {
            let is_filters = name == filters::PLACEHOLDER && !self.filters.is_empty();
            if !is_filters && !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// Refuses an argument that the query has no parameter for.
    pub fn check<'a>(&self, mut given: impl Iterator<Item = &'a String>) -> Result<()> {
        let names = self.parameter_names();
        let Some(wrong) = given.find(|name| !names.contains(name)) else {
            return Ok(());
        };
        let known = if names.is_empty() {
            "it has none".into()
        } else {
            format!("it has {}", names.join(", "))
        };
        Err(Error::usage(format!(
            "{} has no parameter {wrong} ({known}){}",
            self.name,
            suggestion(wrong, &names)
        )))
    }
}

#[derive(Default)]
pub struct Library {
    /// A later folder's file wins over an earlier one's, and both over a built-in one.
    folders: Vec<PathBuf>,
    files: OnceLock<BTreeMap<String, PathBuf>>,
}

impl Library {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self {
            folders,
            files: OnceLock::new(),
        }
    }

    fn files(&self) -> &BTreeMap<String, PathBuf> {
        self.files.get_or_init(|| {
            let paths = self
                .folders
                .iter()
                .filter_map(|folder| fs::read_dir(folder).ok())
                .flatten()
                .flatten()
                .map(|entry| entry.path());
            let named = paths.filter_map(|path| {
                Some((
                    path.file_name()?
                        .to_str()?
                        .to_lowercase()
                        .strip_suffix(".sql")?
                        .to_owned(),
                    path,
                ))
            });
            named
                .filter(|(name, path)| !name.starts_with('.') && path.is_file())
                .collect()
        })
    }

    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = BUILT_IN
            .iter()
            .map(|(name, _)| *name)
            .chain(self.files().keys().map(String::as_str))
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn find(&self, name: &str) -> Option<Result<SavedQuery>> {
        let name = name.to_lowercase();
        if let Some(path) = self.files().get(&name) {
            return Some(
                script::read(path)
                    .and_then(|text| SavedQuery::parse(&name, &path.to_string_lossy(), &text)),
            );
        }
        let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
        Some(SavedQuery::parse(&name, &format!("{name}.sql"), text))
    }

    pub fn get(&self, name: &str) -> Result<SavedQuery> {
        let missing = || {
            Error::usage(format!(
                "there is no saved query {name} (--list shows them){}",
                suggestion(name, self.names())
            ))
        };
        self.find(name).unwrap_or_else(|| Err(missing()))
    }
}
