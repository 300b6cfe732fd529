//! The command line.

use std::{
    ffi::OsString,
    num::NonZeroU16,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use clap::{CommandFactory, FromArgMatches, Parser, ValueEnum, ValueHint};
use etcetera::BaseStrategy;
use perf_recording::{
    open::context::OpenContext,
    symbols::{
        binaries::store::SymbolStore,
        code::instruction::Syntax,
        search::{debuginfod::Debuginfod, finder::SymbolOptions, sources::SourceOptions},
    },
};

use super::folders::{expand_home, user_folder};
use crate::{
    error::{Error, Result, fail},
    output::Format,
    sql::{
        engine::statements::EngineSettings,
        resources::limits::Limits,
        saved::{literals, parameters, values::Value},
    },
};

const EXAMPLES: &str = "Examples:
  perf-sql                                   a shell on ./perf.data
  perf-sql -q hotspots                       run a saved query; --list shows them all
  perf-sql -c 'select comm, count(*) from samples group by 1'
  perf-sql -q trace -p since=1.5s -p comm=nginx
  perf-sql -q folded -o flame.svg            a flame graph
  perf-sql before.data after.data -q diff
  perf-sql --report report.html              one page for a colleague
  perf-sql -q hotspots -- ./app args         record a command, then query it
  perf record -o - ./app | perf-sql - -q hotspots --every 1s --window 10s

Exit status: 0, 1 for a failed statement or an unreadable file, 2 for wrong usage.";

/// One of -c, -f and -q.
pub enum ScriptStep {
    Sql(String),
    File(PathBuf),
    Query(String),
}

#[derive(Clone, Copy, ValueEnum)]
enum DisassemblerStyle {
    Att,
    Intel,
}

/// SQL over Linux perf.data recordings.
///
/// Without -c, -f or -q, statements are read from standard input: as a shell on a terminal, else as a script.
#[derive(Parser)]
#[command(name = "perf-sql", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Args {
    /// Recordings, archives, folders of them or patterns; - is standard input [default: perf.data]
    #[arg(value_name = "RECORDING")]
    recordings: Vec<PathBuf>,
    /// A recording, as in perf
    #[arg(short, long, value_name = "FILE")]
    input: Vec<PathBuf>,

    /// Run statements. -c, -f and -q repeat, and run in the order given
    #[arg(
        short,
        long,
        value_name = "SQL",
        allow_hyphen_values = true,
        help_heading = "Statements"
    )]
    command: Vec<String>,
    /// Run a file of statements
    #[arg(short, long, value_name = "FILE", help_heading = "Statements")]
    file: Vec<PathBuf>,
    /// Run a saved query
    #[arg(short, long, value_name = "NAME", help_heading = "Statements")]
    query: Vec<String>,
    /// Give $NAME a value
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = parameters::assignment, help_heading = "Statements")]
    pub parameters: Vec<(String, Value)>,
    /// List the saved queries with their parameters
    #[arg(long, help_heading = "Statements")]
    pub list: bool,
    /// Print a saved query's SQL
    #[arg(long, value_name = "NAME", help_heading = "Statements")]
    pub show: Option<String>,
    /// A folder of your own saved queries, besides ~/.config/perf-sql/queries
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Statements")]
    queries: Vec<PathBuf>,

    /// How to print results [default: table]
    #[arg(long, ignore_case = true, help_heading = "Output")]
    pub format: Option<Format>,
    /// Write the last result to a .parquet .csv .tsv .json .jsonl .arrow .md .txt .svg .folded .pb.gz or .json.gz file
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,
    /// In CSV and TSV, do not put ' before text that a spreadsheet would run as a formula
    #[arg(long, help_heading = "Output")]
    pub verbatim: bool,
    /// Print each statement's time to standard error
    #[arg(long, help_heading = "Output")]
    pub timer: bool,
    /// Add the recordings, with their symbols, to a folder of Parquet files
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Output")]
    pub archive: Option<PathBuf>,

    /// Write one page that opens offline: the results of -c, -f and -q, or else of the script that --show report prints
    #[arg(long, value_name = "FILE.html", conflicts_with_all = ["output", "format"], help_heading = "Output")]
    pub report: Option<PathBuf>,

    /// Run the statements again at this interval while the recording grows, as in 1s [default statement: -q hotspots]
    #[arg(long, value_name = "DURATION", value_parser = interval, conflicts_with = "archive", help_heading = "Live")]
    pub every: Option<Duration>,
    /// Keep only this much time before the last sample, as in 10s
    #[arg(long, value_name = "DURATION", value_parser = interval, conflicts_with = "archive", help_heading = "Live")]
    pub window: Option<Duration>,
    /// Let a saved query record the whole system while COMMAND runs, if it needs to
    #[arg(short = 'a', long, requires = "workload", help_heading = "Live")]
    pub system_wide: bool,
    /// Record this command with perf, using the flags that the saved queries ask for
    #[arg(last = true, value_name = "COMMAND", value_hint = ValueHint::CommandName, help_heading = "Live")]
    pub workload: Vec<OsString>,

    /// Look for binaries under this folder instead of /
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Symbols")]
    symfs: Option<PathBuf>,
    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", help_heading = "Symbols")]
    kallsyms: Option<PathBuf>,
    /// The recorded kernel's image
    #[arg(long, value_name = "FILE", help_heading = "Symbols")]
    vmlinux: Option<PathBuf>,
    /// perf's build-id cache, or an unpacked perf archive [default: ~/.debug]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Symbols")]
    buildid_dir: Option<PathBuf>,
    /// Fetch missing binaries and debug files from the servers in DEBUGINFOD_URLS
    #[arg(long, help_heading = "Symbols")]
    debuginfod: bool,

    /// Look for the source files of the folder OLD in NEW; it can be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = folder_pair, help_heading = "Code")]
    source_map: Vec<(PathBuf, PathBuf)>,
    /// Show a source file even if it is newer than its binary, as after a fresh checkout
    #[arg(long, help_heading = "Code")]
    trust_sources: bool,
    /// How to spell x86 instructions
    #[arg(
        short = 'M',
        long,
        value_name = "STYLE",
        default_value = "att",
        ignore_case = true,
        help_heading = "Code"
    )]
    disassembler_style: DisassemblerStyle,

    /// Threads to use [default: one for each core]
    #[arg(long, value_name = "N", help_heading = "Resources")]
    threads: Option<NonZeroU16>,
    /// Memory for sorts, groupings and joins, as in 2G; more spills to TMPDIR [default: half of the machine's or the cgroup's]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Resources")]
    memory_limit: Option<usize>,
    /// The unit of parallel work
    #[arg(long, value_name = "SIZE", value_parser = size, hide = true)]
    chunk_size: Option<usize>,

    #[cfg(feature = "cluster")]
    #[command(flatten)]
    pub cluster: super::cluster::ClusterArgs,

    /// Refuse a damaged recording instead of reading its whole records
    #[arg(long)]
    pub strict: bool,
    /// Print completions for a shell
    #[arg(long, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,
    /// Print the man page
    #[arg(long)]
    pub man: bool,
    /// Print the reference of tables, functions and saved queries as Markdown
    #[arg(long)]
    pub reference: bool,

    #[arg(skip)]
    pub steps: Vec<ScriptStep>,
}

/// Bytes, from text such as `512M` or `1.5GiB`.
fn size(text: &str) -> Result<usize> {
    let lower = text.trim().to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| unit.trim_end_matches('b').trim_end_matches('i') == *prefix);
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes
        .filter(|bytes| (1.0..1e18).contains(bytes))
        .map(|bytes| bytes as usize)
        .ok_or_else(|| Error::new("write a size such as 512M or 2G"))
}

/// A length of time, from text such as `500ms`. A bare number is seconds.
pub fn interval(text: &str) -> Result<Duration> {
    let lower = text.trim().to_lowercase();
    let nanoseconds = match lower.strip_suffix('h') {
        Some(hours) => literals::duration(&format!("{hours}min")).and_then(|it| it.checked_mul(60)),
        None => literals::duration(&lower).or_else(|| {
            literals::duration(&format!("{lower}s"))
                .filter(|_| !lower.ends_with(char::is_alphabetic))
        }),
    };
    let nanoseconds = nanoseconds.filter(|&nanoseconds| nanoseconds > 0);
    nanoseconds
        .map(|it| Duration::from_nanos(it.cast_unsigned()))
        .ok_or_else(|| Error::new("write a duration such as 500ms, 10s or 5min"))
}

fn folder_pair(text: &str) -> Result<(PathBuf, PathBuf)> {
    let missing =
        || Error::new("write the recorded folder, =, and the one here, as in /build=./src");
    let (recorded, here) = text.split_once('=').ok_or_else(missing)?;
    Ok((recorded.into(), expand_home(here)))
}

impl Args {
    /// Parses a command line. A request for help is an error too.
    pub fn read(line: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches_from(line)?;
        let mut args = Self::from_arg_matches(&matches)?;
        let places = |name| matches.indices_of(name).into_iter().flatten();
        let mut steps: Vec<_> = places("command")
            .zip(args.command.drain(..).map(ScriptStep::Sql))
            .collect();
        steps.extend(places("file").zip(args.file.drain(..).map(ScriptStep::File)));
        steps.extend(places("query").zip(args.query.drain(..).map(ScriptStep::Query)));
        steps.sort_by_key(|step| step.0);
        args.steps = steps.into_iter().map(|step| step.1).collect();
        // The order matters to `diff`.
        let mut paths: Vec<_> = places("recordings")
            .zip(args.recordings.drain(..))
            .chain(places("input").zip(args.input.drain(..)))
            .collect();
        paths.sort_by_key(|path| path.0);
        args.recordings = paths.into_iter().map(|path| path.1).collect();
        Ok(args)
    }

    pub fn recordings(&self) -> Vec<PathBuf> {
        if self.recordings.is_empty() {
            vec!["perf.data".into()]
        } else {
            self.recordings.clone()
        }
    }

    /// For a caller that records nothing, `--` only ends the flags.
    pub fn take_workload_as_recordings(&mut self) {
        self.recordings
            .extend(self.workload.drain(..).map(PathBuf::from));
    }

    /// The file to record a command into, if one is named.
    pub fn named_recording(&self) -> Result<Option<&Path>> {
        match &self.recordings[..] {
            [] => Ok(None),
            [only] if only != Path::new("-") => Ok(Some(only)),
            _ => Err(Error::usage(
                "what follows -- is a command to record; name at most one new file for it",
            )),
        }
    }

    pub fn reads_recording_from_stdin(&self) -> bool {
        self.recordings.iter().any(|path| path == Path::new("-"))
    }

    fn symbol_options(&self) -> Result<SymbolOptions> {
        for (flag, path) in [("--kallsyms", &self.kallsyms), ("--vmlinux", &self.vmlinux)] {
            if let Some(path) = path.as_ref().filter(|path| !path.is_file()) {
                fail!("{flag} {}: there is no such regular file", path.display());
            }
        }
        let mapped = self
            .source_map
            .iter()
            .map(|(_, here)| ("--source-map", here));
        let own = (self.queries.iter().map(|folder| ("--queries", folder))).chain(mapped);
        let folders = [
            ("--symfs", &self.symfs),
            ("--buildid-dir", &self.buildid_dir),
        ]
        .into_iter()
        .filter_map(|(flag, path)| Some((flag, path.as_ref()?)));
        if let Some((flag, path)) = folders.chain(own).find(|(_, path)| !path.is_dir()) {
            fail!("{flag} {}: there is no such folder", path.display());
        }
        let debuginfod = self
            .debuginfod
            .then(Debuginfod::from_environment)
            .transpose()?
            .map(Arc::new);
        let (symfs, kallsyms, vmlinux) = (
            self.symfs.clone(),
            self.kallsyms.clone(),
            self.vmlinux.clone(),
        );
        Ok(SymbolOptions {
            symfs,
            kallsyms,
            vmlinux,
            build_id_dir: self.buildid_dir.clone(),
            debuginfod,
            sources: SourceOptions {
                prefixes: self.source_map.clone(),
                trusts_newer: self.trust_sources,
                is_forbidden: self.is_worker(),
            },
            // A client that wants another spelling does the work itself.
            syntax: match self.disassembler_style {
                DisassemblerStyle::Intel if !self.is_worker() => Syntax::Intel,
                _ => Syntax::Att,
            },
        })
    }

    fn is_worker(&self) -> bool {
        #[cfg(feature = "cluster")]
        return self.cluster.is_worker();
        #[cfg(not(feature = "cluster"))]
        false
    }

    pub fn settings(&self) -> Result<EngineSettings> {
        const MAX_THREADS: u16 = 1024;
        let mut environment = OpenContext {
            symbols: Arc::new(SymbolStore::new(self.symbol_options()?)),
            ..OpenContext::default()
        };
        environment.chunk_bytes = self.chunk_size.unwrap_or(environment.chunk_bytes);
        environment.window = self.window.map(|window| window.as_nanos() as u64);
        let configured =
            user_folder(|xdg| Some(xdg.config_dir())).map(|folder| folder.join("queries"));
        let limits = Limits {
            threads: self
                .threads
                .map(|threads| threads.get().min(MAX_THREADS).into()),
            memory_limit: self.memory_limit,
        };
        environment.inflated_memory = limits.inflated_memory();
        Ok(EngineSettings {
            environment,
            limits,
            query_folders: configured.into_iter().chain(self.queries.clone()).collect(),
            #[cfg(feature = "cluster")]
            cluster: self.cluster.workers()?,
        })
    }
}
