//! The `perf-sql` command: arguments, batch runs and the shell.

mod args;
mod batch;
#[cfg(feature = "cluster")]
mod cluster_args;
mod commands;
mod console;
mod listings;
mod pager;
mod reference;
mod runner;
mod shell;
mod signals;

use std::io::{self, IsTerminal, Write};

use clap::CommandFactory;

use self::{args::Args, runner::Runner};
use crate::{
    error::{Error, Result},
    output::stdout,
    scratch,
    sql::Session,
    tables::archive::{self, Outcome},
};

/// Planning recurses over the statement. Pages of a stack cost nothing until they are touched.
const STACK_BYTES: usize = 128 << 20;

pub fn main() -> ! {
    allow_huge_pages(false);
    let args = Args::read();
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || exit(run(args)));
    exit(worker.map_err(Error::from).and_then(|worker| {
        worker.join().map_err(|_| Error::new("stopped by an internal fault; please report it"))
    }))
}

/// Huge pages speed up long work, but clearing them would take much of a short run.
fn allow_huge_pages(is_allowed: bool) {
    // SAFETY: this option of prctl takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, libc::c_ulong::from(!is_allowed), 0, 0, 0) };
}

/// Ends at once: threads that still scan for a finished query need not be waited for.
fn exit(outcome: Result<()>) -> ! {
    let status = match outcome.and_then(|()| Ok(stdout().flush()?)) {
        Ok(()) | Err(Error::OutputClosed) => 0,
        Err(error) => {
            console::error(&error);
            if matches!(error, Error::Usage(_)) { 2 } else { 1 }
        }
    };
    scratch::remove_all_and(|| std::process::exit(status));
    unreachable!("the process has exited")
}

fn run(args: Args) -> Result<()> {
    if let Some(shell) = args.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Args::command(), "perf-sql", &mut script);
        return Ok(stdout().write_all(&script)?);
    }
    if args.man {
        return Ok(clap_mangen::Man::new(Args::command()).render(&mut stdout())?);
    }
    let settings = args.settings()?;
    signals::install(&settings.environment.progress)?;
    scratch::remove_abandoned(&std::env::temp_dir(), scratch::Kind::Spill);
    if let Some(threads) = settings.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().map_err(Error::new)?;
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(settings.threads())
        .thread_stack_size(STACK_BYTES / 4)
        .enable_all()
        .build()?;
    let runtime = Box::leak(Box::new(runtime));
    #[cfg(feature = "cluster")]
    if let Some(service) = args.cluster.service()? {
        return runtime
            .block_on(service.serve(settings, |address| console::say(&format!("listening on {address}"))));
    }
    // Leaked, since freeing a recording's state takes time that nobody gains from.
    let runner = Box::leak(Box::new(Runner::new(Session::new(settings)?, runtime, &args)));
    if args.reference {
        return Ok(stdout().write_all(reference::markdown(&runner.session)?.as_bytes())?);
    }
    if args.list {
        return listings::queries(runner);
    }
    if let Some(name) = &args.show {
        return listings::query_text(runner, name);
    }

    let is_interactive = args.steps.is_empty()
        && args.archive.is_none()
        && args.output.is_none()
        && io::stdout().is_terminal()
        && (io::stdin().is_terminal() || args.reads_recording_from_stdin());
    let script = if is_interactive { Vec::new() } else { batch::prepare(&args, &runner.session)? };
    runner.open(args.recordings())?;
    if let Some(folder) = &args.archive {
        add_to_archive(runner, folder)?;
    }
    if is_interactive { shell::run(runner) } else { batch::run(runner, &script, args.output.as_deref()) }
}

fn add_to_archive(runner: &Runner, folder: &std::path::Path) -> Result<()> {
    let session = &runner.session;
    let meter = console::Meter::start(runner.progress(), "archiving");
    let outcomes = archive::add(folder, &session.catalog.members, session.settings.threads())?;
    drop(meter);
    session.catalog.take_warnings().iter().for_each(|warning| console::warn(warning));
    for outcome in outcomes {
        match outcome {
            Outcome::Added { name, stored_as } if name == stored_as => {
                console::note(&format!("archived {name}"))
            }
            Outcome::Added { name, stored_as } => console::note(&format!("archived {name} as {stored_as}")),
            Outcome::AlreadyThere { name, stored_as } => {
                console::note(&format!("{name} is already in the archive, as {stored_as}"))
            }
        }
    }
    Ok(())
}
