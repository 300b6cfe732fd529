//! Runs statements and delivers their results. The shell and scripts both go through here.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;
use perf_recording::{progress::Progress, symbols::binaries::store::SymbolStore};
use tokio::{runtime::Runtime, time::timeout};

use super::{huge_pages::fit_huge_pages, outline::Outline, task::Task};
use crate::{
    cli::{
        options::{args::Args, folders::expand_home},
        terminal::{console, console::Meter, frame::Frame, pager::Paged},
    },
    error::{Error, ErrorKind, Result, fail},
    output,
    output::{
        Format, Style,
        cells::readable_duration,
        export::Export,
        page::{Heading, Page, Section},
    },
    sql::engine::{
        rows::Rows,
        statements::{Destination, Engine, Outcome},
    },
    tables::catalog::{
        member::{Member, Source},
        open_tables::OpenTables,
    },
};

/// How often waiting work looks for a cancellation.
const TICK: Duration = Duration::from_millis(50);
/// After this many ticks without a row, the rows so far are shown.
const TICKS_TO_IDLE: u32 = 5;

pub struct Runner {
    pub engine: Engine,
    pub runtime: &'static Runtime,
    pub format: Option<Format>,
    /// The file of `.output`, and whether it has a result yet.
    pub redirection: Option<(PathBuf, bool)>,
    pub is_timed: bool,
    pub is_interactive: bool,
    /// The last task that gave rows.
    pub last: Option<Task>,
    /// How many `.read` commands are in progress.
    pub nesting: usize,
    pub wants_to_quit: bool,
    /// Whether more records may come after this round.
    pub is_growing: bool,
    /// While a recording is followed: the screenful that results go to in place of the screen.
    pub frame: Option<Frame>,
    /// The same: the files that earlier rounds have written, to which later ones add.
    pub continued_files: Option<HashSet<PathBuf>>,
    /// While a report is made: the page that results go to.
    pub page: Option<Page>,
    /// Told after the result, where they are not scrolled away.
    notes: Vec<String>,
    is_verbatim: bool,
    is_strict: bool,
    has_printed: bool,
}

/// Waits for `work`, unless the user cancels it first.
async fn unless_cancelled<T>(
    progress: &Progress,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        progress.check()?;
        if let Ok(outcome) = timeout(TICK, &mut work).await {
            return outcome;
        }
    }
}

impl Runner {
    pub fn new(mut engine: Engine, runtime: &'static Runtime, args: &Args) -> Self {
        engine.arguments.extend(args.parameters.clone());
        Self {
            engine,
            runtime,
            format: args.format,
            redirection: None,
            is_timed: args.timer,
            is_interactive: false,
            last: None,
            nesting: 0,
            wants_to_quit: false,
            is_growing: false,
            frame: None,
            continued_files: None,
            page: None,
            notes: Vec::new(),
            is_verbatim: args.verbatim,
            is_strict: args.strict,
            has_printed: false,
        }
    }

    /// Forgets all that statements have made or set, so that a script can run again. The symbols stay.
    pub fn start_again(&mut self, args: &Args) -> Result<()> {
        *self = Self {
            is_growing: self.is_growing,
            frame: self.frame.take(),
            continued_files: self.continued_files.take(),
            has_printed: self.has_printed,
            ..Self::new(
                Engine::new(self.engine.settings.clone())?,
                self.runtime,
                args,
            )
        };
        Ok(())
    }

    pub fn progress(&self) -> &Arc<Progress> {
        &self.engine.settings.environment.progress
    }

    /// Runs asynchronous work on the session.
    pub fn wait<T>(&mut self, work: impl AsyncFnOnce(&Engine) -> Result<T>) -> Result<T> {
        let progress = Arc::clone(self.progress());
        self.runtime
            .block_on(unless_cancelled(&progress, work(&self.engine)))
    }

    /// Opens recordings in place of those that are open, which stay if that fails.
    pub fn open(&mut self, paths: Vec<PathBuf>) -> Result<()> {
        let meter = Meter::start(self.progress(), "opening");
        // Binaries may have been rebuilt along with the recording.
        let environment = &mut self.engine.settings.environment;
        environment.symbols = Arc::new(SymbolStore::new((**environment.symbols.options()).clone()));
        let catalog = OpenTables::open(&paths, environment)?;
        drop(meter);
        let size = |member: &Member| {
            if let Source::Raw(recording) = &member.source {
                recording.size()
            } else {
                0
            }
        };
        fit_huge_pages(
            catalog.members.iter().map(size).sum(),
            self.engine.settings.limits.threads(),
        );
        self.attach(paths, catalog)
    }

    /// Puts `catalog`, which was opened from `paths`, in place of the open recordings.
    pub fn attach(&mut self, paths: Vec<PathBuf>, catalog: OpenTables) -> Result<()> {
        catalog
            .faults(self.is_strict)?
            .iter()
            .for_each(|fault| console::warn(fault));
        self.notes = self.runtime.block_on(self.engine.attach(paths, catalog))?;
        self.tell();
        Ok(())
    }

    /// Reading the map of a file that has shrunk would end the process.
    pub fn reopen_if_changed(&mut self) -> Result<()> {
        if self.engine.scope.catalog.is_current() {
            return Ok(());
        }
        let members = self.engine.scope.catalog.members.iter();
        let changed: Vec<_> = members
            .filter(|member| !member.is_current())
            .map(|member| member.name.clone())
            .collect();
        if self
            .engine
            .paths()
            .iter()
            .any(|path| path == Path::new("-"))
        {
            fail!(
                "{} has changed, and standard input cannot be read again; start anew",
                changed.join(", ")
            );
        }
        self.open(self.engine.paths().to_vec())?;
        console::note(&format!(
            "{} has changed, and was reopened",
            changed.join(", ")
        ));
        Ok(())
    }

    fn tell(&mut self) {
        for warning in self.engine.scope.catalog.take_warnings() {
            console::warn(&warning);
            self.page
                .iter_mut()
                .for_each(|page| page.remarks.push(warning.clone()));
        }
        self.notes.drain(..).for_each(|note| console::note(&note));
    }

    /// Runs SQL or a saved query. Its result goes to `output`, or else where results go.
    pub fn run_timed(&mut self, task: &Task, output: Option<&Path>) -> Result<()> {
        let started = Instant::now();
        let outcome = self.run_query(task, output);
        self.tell();
        if self.is_timed && outcome.is_ok() {
            let time = readable_duration(started.elapsed().as_nanos() as f64);
            console::say(&format!("time: {}", time.trim_end()));
        }
        outcome
    }

    fn run_query(&mut self, task: &Task, output: Option<&Path>) -> Result<()> {
        self.progress().check()?;
        self.progress().restart();
        self.reopen_if_changed()?;
        let heading = self.page.as_ref().map(|_| Outline::of(task));
        if heading
            .as_ref()
            .is_some_and(|it| it.cannot_be_filled(&self.engine.scope.catalog))
        {
            return Ok(());
        }
        let meter = Meter::start(self.progress(), "reading");
        let progress = Arc::clone(self.progress());
        let Outcome {
            mut rows,
            destination,
        } = self.wait(async |engine| match task {
            Task::Statement(statement) => engine.execute(statement, progress).await,
            Task::Saved(query, arguments) => {
                engine
                    .start(engine.prepare_saved(query, arguments).await?, progress)
                    .await
            }
        })?;
        self.notes.extend_from_slice(rows.notes());
        let count = match destination {
            Destination::Nowhere => return Ok(()),
            Destination::File { path, format } => {
                let path = expand_home(&path.to_string_lossy());
                let named = format
                    .map(|name| Format::of_file(Path::new(&format!(".{name}")), None))
                    .transpose();
                let format = named
                    .and_then(|named| named.map_or_else(|| Format::of_file(&path, None), Ok))
                    .map_err(Error::new)?;
                self.export(&mut rows, &path, format, false, meter)
                    .map_err(|error| match error {
                        // The statements after this one must not be skipped in silence.
                        _ if error.kind() == ErrorKind::OutputClosed
                            && !output::export::is_standard_output(&path) =>
                        {
                            Error::file("write", &path, "its reader has closed it")
                        }
                        other => other,
                    })?
            }
            Destination::Caller if let Some(Outline { heading, .. }) = heading => {
                return self.add_section(&mut rows, heading, meter);
            }
            Destination::Caller => {
                self.last = task
                    .may_give_rows()
                    .then(|| task.clone())
                    .or(self.last.take());
                self.deliver(&mut rows, output, meter)?
            }
        };
        // What a growing recording lacks may yet come.
        if count == 0
            && !self.is_growing
            && let Some(advice) =
                self.wait(async |engine| engine.explain_emptiness(&rows.sources).await)?
        {
            console::note(&advice);
        }
        Ok(())
    }

    fn add_section(&mut self, rows: &mut Rows, mut heading: Heading, meter: Meter) -> Result<()> {
        heading.notes = std::mem::take(&mut self.notes);
        let mut section = Section::new(heading, &rows.schema());
        match self.pump(rows, false, meter, || Ok(Box::new(&mut section))) {
            Err(error) if error.kind() != ErrorKind::LimitReached => return Err(error),
            _ => self.page.get_or_insert_default().add(section),
        }
        Ok(())
    }

    fn deliver(&mut self, rows: &mut Rows, output: Option<&Path>, meter: Meter) -> Result<usize> {
        if let Some(path) = output {
            return self.export(
                rows,
                path,
                Format::of_file(path, self.format)?,
                false,
                meter,
            );
        }
        if let Some((path, has_result)) = self.redirection.clone() {
            let format = Format::of_file(&path, self.format)?;
            if has_result && !format.can_append() {
                fail!(
                    "{} holds one result, and has it; name another file with .output",
                    path.display()
                );
            }
            let count = self.export(rows, &path, format, has_result, meter)?;
            self.redirection = Some((path, true));
            return Ok(count);
        }
        let (format, mut out) = (self.format.unwrap_or_default(), self.screen()?);
        let (style, schema) = (self.screen_style(), rows.schema());
        self.pump(rows, style.width.is_some(), meter, || {
            output::writer(format, &schema, style, &mut out)
        })
    }

    /// Standard output, through the pager in the shell.
    pub fn screen(&mut self) -> Result<Box<dyn Write + Send>> {
        let height = console::screen()
            .filter(|_| self.is_interactive)
            .map(|(_, height)| height);
        let mut out: Box<dyn Write + Send> = match &self.frame {
            Some(frame) => Box::new(frame.clone()),
            None => Box::new(Paged::new(height)),
        };
        let is_for_people = matches!(
            self.format.unwrap_or_default(),
            Format::Table | Format::Vertical | Format::Markdown
        );
        if std::mem::replace(&mut self.has_printed, true) && is_for_people && !self.is_interactive {
            writeln!(out)?;
        }
        Ok(out)
    }

    pub fn screen_style(&self) -> Style {
        let width = console::screen().map(|(width, _)| width);
        Style {
            is_terminal: width.is_some(),
            width,
            has_colour: console::has_colour(&io::stdout()),
            is_verbatim: self.is_verbatim,
        }
    }

    fn export(
        &mut self,
        rows: &mut Rows,
        path: &Path,
        format: Format,
        is_appending: bool,
        meter: Meter,
    ) -> Result<usize> {
        // Folded stacks of several rounds would be added up by their reader.
        let continued = self
            .continued_files
            .as_mut()
            .filter(|_| format.can_append() && format != Format::Folded);
        let mut export =
            match continued.is_some_and(|files| !files.insert(path.into())) && path.exists() {
                true => Export::continuing(path)?,
                false => Export::of_result(path, format, is_appending, &self.engine.scope.catalog)?,
            };
        let schema = rows.schema();
        let style = Style {
            is_terminal: export.is_terminal(),
            is_verbatim: self.is_verbatim,
            ..Style::default()
        };
        let written = self
            .pump(rows, false, meter, || {
                output::writer(format, &schema, style, &mut export.out)
            })
            .and_then(|count| export.commit().map(|()| count));
        let count = written.map_err(|error| {
            if rows.has_failed {
                error
            } else {
                error.about(format_args!("cannot write {}", path.display()))
            }
        })?;
        if self.is_interactive {
            let rows = if count == 1 { "row" } else { "rows" };
            console::say(&format!("wrote {count} {rows} to {}", path.display()));
        }
        Ok(count)
    }

    /// Writes all rows, and returns how many there were.
    fn pump<'a>(
        &self,
        rows: &mut Rows,
        is_on_screen: bool,
        meter: Meter,
        start: impl FnOnce() -> Result<Box<dyn output::Writer + 'a>>,
    ) -> Result<usize> {
        let mut meter = Some(meter);
        // The writer starts with the first rows, so that a statement that fails prints nothing.
        let (mut unstarted, mut writer, mut count, mut quiet_ticks) = (Some(start), None, 0, 0);
        loop {
            self.progress().check()?;
            let Ok(batch) = self
                .runtime
                .block_on(async { timeout(TICK, rows.next()).await })
            else {
                quiet_ticks += 1;
                writer
                    .iter_mut()
                    .filter(|_| quiet_ticks >= TICKS_TO_IDLE)
                    .try_for_each(|writer: &mut Box<dyn output::Writer>| writer.idle())?;
                continue;
            };
            let batch = batch?;
            meter.take_if(|_| is_on_screen);
            if let Some(start) = unstarted.take() {
                writer = Some(start()?);
            }
            let Some(batch) = batch else {
                return writer
                    .map_or(Ok(()), |writer| writer.finish())
                    .map(|()| count);
            };
            count += batch.num_rows();
            writer
                .iter_mut()
                .try_for_each(|writer| writer.write(&batch))?;
        }
    }
}
