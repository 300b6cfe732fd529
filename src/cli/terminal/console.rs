//! What goes to standard error: messages, and progress on a terminal.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use perf_recording::progress::Progress;

use crate::{
    error::Error,
    output::{
        cells::{escape, escape_lines},
        layout::wrap,
    },
};

/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    stream.is_terminal() && !is_refused
}

/// The columns and lines of the terminal on standard output.
pub fn screen() -> Option<(usize, usize)> {
    let size = || {
        terminal_size::terminal_size_of(io::stdout()).map_or((80, 24), |(width, height)| {
            (width.0.into(), height.0.into())
        })
    };
    io::stdout().is_terminal().then(size)
}

/// The messages so far, while they are held back.
static HELD: Mutex<Option<Vec<String>>> = Mutex::new(None);

fn held() -> MutexGuard<'static, Option<Vec<String>>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Also gives the messages of `work`, which are not printed. It shows no progress either.
pub fn holding<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    /// Lets messages through again, even after a panic.
    struct Release;
    impl Drop for Release {
        fn drop(&mut self) {
            *held() = None;
        }
    }
    let _release = Release;
    *held() = Some(Vec::new());
    let outcome = work();
    (outcome, held().take().unwrap_or_default())
}

/// Prints a message that is ready for the terminal.
pub fn pass_on(message: String) {
    match &mut *held() {
        Some(held) => held.push(message),
        None => _ = writeln!(io::stderr(), "{message}"),
    }
}

pub fn say(text: &str) {
    pass_on(escape_lines(text));
}

fn labelled(label: &str, colour: u8, text: &str) {
    let label = if has_colour(&io::stderr()) {
        format!("\x1b[1;{colour}m{label}:\x1b[0m")
    } else {
        format!("{label}:")
    };
    let (first, rest) = text
        .split_once('\n')
        .map_or((text, None), |(first, rest)| (first, Some(rest)));
    let width = terminal_size::terminal_size_of(io::stderr()).map_or(usize::MAX, |(width, _)| {
        usize::from(width.0).saturating_sub(9).max(40)
    });
    let lines = wrap(&escape(first), width)
        .into_iter()
        .chain(rest.map(escape_lines));
    pass_on(format!("{label} {}", lines.collect::<Vec<_>>().join("\n")));
}

pub fn error(error: &Error) {
    labelled("error", 31, &error.to_string());
}

pub fn warn(text: &str) {
    labelled("warning", 33, text);
}

pub fn note(text: &str) {
    labelled("note", 36, text);
}

/// A progress bar that lasts until it is dropped.
pub struct Meter(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Meter {
    pub fn start(progress: &Arc<Progress>, activity: &'static str) -> Self {
        if !io::stderr().is_terminal() || held().is_some() {
            return Self(None);
        }
        let ((stop, stopped), progress) = (mpsc::channel(), Arc::clone(progress));
        let draw = move || {
            let (mut bar, mut wait) = (None, PATIENCE);
            while stopped.recv_timeout(wait) == Err(mpsc::RecvTimeoutError::Timeout) {
                let bar = bar.get_or_insert_with(|| {
                    let style =
                        ProgressStyle::with_template("{msg} {bar:30} {percent:>3}% {elapsed}");
                    ProgressBar::no_length()
                        .with_style(style.unwrap_or(ProgressStyle::default_bar()))
                        .with_message(activity)
                });
                let (done, expected) = progress.position();
                bar.set_length(expected.max(done + 1));
                bar.set_position(done);
                wait = Duration::from_millis(100);
            }
            bar.iter().for_each(ProgressBar::finish_and_clear);
        };
        Self(Some((stop, std::thread::spawn(draw))))
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
