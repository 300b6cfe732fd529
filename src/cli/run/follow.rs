//! Running statements again and again while a recording grows.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;
use perf_recording::{
    live::{follower::Follower, is_growing},
    recording::Recording,
};

use super::runner::Runner;
use crate::{
    cli::terminal::{console, frame::Frame, signals},
    error::{ErrorKind, Result, fail},
    output::{cells::escape, outlet::stdout},
    tables::catalog::open_tables::OpenTables,
};

/// How often waiting looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);
/// Ctrl-C reaches the perf that feeds a pipe too. So long is waited for its last records.
const LAST_RECORDS: Duration = Duration::from_secs(2);
/// Of the messages that have been printed, so many are remembered.
const MAX_TOLD: usize = 1000;

/// The program that writes the recording, if it is ours to steer.
pub trait Recorder {
    /// Asks it to write out what its buffers hold.
    fn flush(&mut self) {}

    fn stop(&mut self) {}

    /// Waits for it to end, and tells of a failure.
    fn finish(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Called when nothing readable has come. Fails if it knows why.
    fn explain_nothing(&mut self) -> Result<()> {
        Ok(())
    }
}

pub struct Unknown;

impl Recorder for Unknown {}

/// What runs in each round. `reset` comes before the recording is attached.
pub struct Rounds<Reset, Run> {
    /// `None` for no round but the last.
    pub every: Option<Duration>,
    pub reset: Reset,
    pub run: Run,
}

/// The one of `paths` that can be followed, if any still grows.
pub fn growing(paths: &[PathBuf]) -> Result<Option<&Path>> {
    match (paths, paths.iter().find(|path| is_growing(path))) {
        (_, None) => Ok(None),
        ([only], _) => Ok(Some(only)),
        (_, Some(path)) => fail!(
            "{} is still being written, and can be followed only by itself",
            path.display()
        ),
    }
}

/// `.watch`. Afterwards the shell has the recording as it is then, and whole.
pub fn watch(
    runner: &mut Runner,
    every: Option<Duration>,
    window: Option<Duration>,
    mut run: impl FnMut(&mut Runner) -> Result<()>,
) -> Result<()> {
    let paths = runner.engine.paths().to_vec();
    let files = Vec::from_iter(paths.iter().filter(|path| path.is_file()).cloned());
    let Some(path) = growing(&files)?.filter(|_| files == paths) else {
        console::note("the recording does not grow, so the query runs once");
        return run(runner);
    };
    let mut environment = runner.engine.settings.environment.clone();
    environment.window = window
        .map(|window| window.as_nanos() as u64)
        .or(environment.window);
    let rounds = Rounds {
        every: every.or(Some(Duration::from_secs(1))),
        reset: |_: &mut Runner| Ok(()),
        run,
    };
    let outcome = follow(
        runner,
        &Follower::open(path, &environment)?,
        &mut Unknown,
        rounds,
    );
    runner.progress().restart();
    // Its warnings have been shown.
    outcome.and(console::holding(|| runner.open(paths)).0)
}

/// Runs rounds until the recording ends or the user presses Ctrl-C, and then a last one.
pub fn follow<Reset, Run>(
    runner: &mut Runner,
    follower: &Follower,
    recorder: &mut dyn Recorder,
    rounds: Rounds<Reset, Run>,
) -> Result<()>
where
    Reset: FnMut(&mut Runner) -> Result<()>,
    Run: FnMut(&mut Runner) -> Result<()>,
{
    let mut session = Following {
        runner,
        follower,
        rounds,
        told: HashSet::default(),
        lost: 0,
        has_drawn: false,
    };
    (session.runner.continued_files, session.runner.is_growing) = (Some(HashSet::default()), true);
    let did_cancel = signals::cancel_on_interrupt(true);
    let outcome = session.until_the_end(recorder);
    // A second Ctrl-C does what it usually does.
    signals::cancel_on_interrupt(did_cancel);
    let outcome = session.last_round(outcome, recorder);
    (runner.continued_files, runner.is_growing) = (None, false);
    outcome
}

struct Following<'a, Reset, Run> {
    runner: &'a mut Runner,
    follower: &'a Follower,
    rounds: Rounds<Reset, Run>,
    /// The messages that need not be printed again, and how many records were lost as of the last one.
    told: HashSet<String>,
    lost: u64,
    has_drawn: bool,
}

impl<Reset, Run> Following<'_, Reset, Run>
where
    Reset: FnMut(&mut Runner) -> Result<()>,
    Run: FnMut(&mut Runner) -> Result<()>,
{
    fn until_the_end(&mut self, recorder: &mut dyn Recorder) -> Result<()> {
        let mut due = self.rounds.every.map(|every| Instant::now() + every);
        loop {
            self.runner.progress().check()?;
            let left = due.map_or(TICK, |due| due.saturating_duration_since(Instant::now()));
            if left <= 2 * TICK && due.is_some() {
                recorder.flush();
            }
            if self.follower.wait(left.min(TICK)) {
                return Ok(());
            }
            if due.is_some_and(|due| due <= Instant::now()) {
                due = self.rounds.every.map(|every| Instant::now() + every);
                if let Some(recording) = self.follower.recording()? {
                    self.round(recording)?;
                }
                // After a slow round, the recorder still gets a moment to write.
                due = due.max(
                    self.rounds
                        .every
                        .map(|every| Instant::now() + every.min(2 * TICK)),
                );
            }
        }
    }

    fn run_on(&mut self, recording: Arc<Recording>) -> Result<()> {
        let name = self.follower.name();
        (self.rounds.reset)(self.runner)?;
        self.runner.attach(
            vec![name.into()],
            OpenTables::of_recording(name.to_string_lossy().into(), recording),
        )?;
        self.runner
            .engine
            .settings
            .environment
            .symbols
            .drop_unused();
        (self.rounds.run)(self.runner)?;
        Ok(stdout().flush()?)
    }

    fn round(&mut self, recording: Arc<Recording>) -> Result<()> {
        let (status, lost) = (self.status(&recording), recording.losses.lost());
        let layouts = recording.metadata.layouts.all().iter();
        let lacks_formats = layouts
            .zip(&recording.metadata.events)
            .any(|(layout, event)| layout.attr.is_tracepoint() && event.format.is_none());
        self.runner.frame = console::screen().map(Frame::new);
        let (outcome, mut messages) = console::holding(|| {
            if lacks_formats {
                console::note(
                    "perf writes the names and fields of tracepoints into a file only as it ends; follow perf record -o - instead",
                );
            }
            self.run_on(recording)
        });
        let frame = self.runner.frame.take();
        match outcome {
            Err(error) if frame.is_some() && error.kind() == ErrorKind::OutputClosed => {}
            Err(error)
                if lacks_formats && matches!(error.kind(), ErrorKind::Sql | ErrorKind::Usage) => {}
            // What the recording lacks for a picture may yet come.
            Err(error) if error.kind() == ErrorKind::Recording => {}
            other => other?,
        }
        let Some(frame) = frame else {
            // The share of what was lost changes with each round.
            let has_lost_more = lost > std::mem::replace(&mut self.lost, lost);
            messages.retain(|message| has_lost_more || !message.contains("samples were lost"));
            self.tell_once(messages);
            return Ok(());
        };
        if !std::mem::replace(&mut self.has_drawn, true) {
            frame.make_room()?;
        }
        frame.draw(&status, &messages)
    }

    fn tell_once(&mut self, messages: Vec<String>) {
        if self.told.len() > MAX_TOLD {
            self.told.clear();
        }
        messages
            .into_iter()
            .filter(|message| self.told.insert(message.clone()))
            .for_each(console::pass_on);
    }

    fn status(&self, recording: &Recording) -> String {
        let seconds = recording
            .sample_span
            .map_or(0.0, |(first, last)| (last - first) as f64 / 1e9);
        let which = if recording.window_start.is_some() {
            "the last "
        } else {
            ""
        };
        let name = self.follower.name().to_string_lossy();
        let name = if name == "-" {
            "standard input".into()
        } else {
            escape(&name)
        };
        format!(
            "{name}: {} samples in {which}{seconds:.1} s; Ctrl-C ends",
            recording.sample_count()
        )
    }

    fn last_round(&mut self, outcome: Result<()>, recorder: &mut dyn Recorder) -> Result<()> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                self.runner.progress().restart();
                recorder.stop();
                recorder.finish()?;
                if !self.runner.is_interactive {
                    self.follower.wait(LAST_RECORDS);
                }
            }
            other => other?,
        }
        let recording = self.follower.recording();
        if recording
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::Recording)
        {
            recorder.explain_nothing()?;
        }
        let Some(recording) = recording? else {
            fail!("{}: no record has come yet", self.follower.name().display());
        };
        let failure = recorder.finish()?;
        // The last words of a command that failed stay on the screen.
        if self.has_drawn && failure.is_none() {
            Frame::erase()?;
        }
        self.runner.is_growing = false;
        let (outcome, messages) = console::holding(|| self.run_on(recording));
        self.tell_once(messages);
        failure.iter().for_each(|failure| console::warn(failure));
        outcome
    }
}
