//! From the command line to the exit status.

use std::{
    ffi::OsString,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use clap::CommandFactory;
use perf_recording::live::follower::Follower;

use crate::{
    cli::{
        options::args::Args,
        record::{
            perf::{NewFile, Perf, check_workload},
            recipe::Recipe,
        },
        run::{
            batch,
            follow::{Recorder, Rounds, Unknown, follow, growing},
            huge_pages::allow_huge_pages,
            listings, reference, report,
            runner::Runner,
            scripts,
            task::Task,
        },
        shell,
        terminal::{console, signals},
    },
    error::{Error, ErrorKind, Result},
    output::outlet::stdout,
    scratch,
    sql::engine::statements::Engine,
    tables::archiver::{write, write::Archiving},
};

/// Planning recurses over the statement. Pages of a stack cost nothing until they are touched.
const STACK_BYTES: usize = 128 << 20;

pub fn main(line: impl IntoIterator<Item = OsString>) -> ! {
    allow_huge_pages(false);
    let args = Args::read(line).unwrap_or_else(|error| error.exit());
    let worker = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || exit(run(args)));
    exit(worker.map_err(Error::from).and_then(|worker| {
        worker
            .join()
            .map_err(|_| Error::new("stopped by an internal fault; please report it"))
    }))
}

/// Ends at once: threads that still scan for a finished query need not be waited for.
fn exit(outcome: Result<()>) -> ! {
    let status = match outcome.and_then(|()| Ok(stdout().flush()?)) {
        Ok(()) => 0,
        Err(error) if error.kind() == ErrorKind::OutputClosed => 0,
        Err(error) => {
            console::error(&error);
            if error.kind() == ErrorKind::Usage {
                2
            } else {
                1
            }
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
    scratch::remove_abandoned(&std::env::temp_dir(), scratch::ScratchKind::Spill);
    if let Some(threads) = settings.limits.threads {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build_global()
            .map_err(Error::new)?;
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(settings.limits.threads())
        .thread_stack_size(STACK_BYTES / 4)
        .enable_all()
        .build()?;
    let runtime = Box::leak(Box::new(runtime));
    #[cfg(feature = "cluster")]
    if let Some(service) = args.cluster.service()? {
        return runtime.block_on(
            service.serve(settings.limits, settings.environment, |address| {
                console::say(&format!("listening on {address}"))
            }),
        );
    }
    // Leaked, since freeing a recording's state takes time that nobody gains from.
    let runner = Box::leak(Box::new(Runner::new(
        Engine::new(settings)?,
        runtime,
        &args,
    )));
    if args.reference {
        return Ok(stdout().write_all(reference::markdown(&runner.engine)?.as_bytes())?);
    }
    if args.list {
        return listings::queries(runner);
    }
    if let Some(name) = &args.show {
        return listings::query_text(runner, name);
    }

    let is_interactive = args.steps.is_empty()
        && (args.archive.is_none()
            && args.output.is_none()
            && args.report.is_none()
            && args.every.is_none())
        && io::stdout().is_terminal()
        && (io::stdin().is_terminal() || args.reads_recording_from_stdin());
    let script = if is_interactive {
        Vec::new()
    } else {
        batch::prepare(&args, &runner.engine)?
    };
    let run_script = |runner: &mut Runner| match &args.report {
        Some(path) => report::write(runner, path, |runner| {
            scripts::run_tasks(runner, &script, None)
        }),
        None => scripts::run_tasks(runner, &script, args.output.as_deref()),
    };
    let rounds = Rounds {
        every: args.every,
        reset: |runner: &mut Runner| runner.start_again(&args),
        run: run_script,
    };
    match input(runner, &args, &script)? {
        Input::Finished(paths) => runner.open(paths)?,
        Input::Growing(follower, mut recorder) if is_interactive => {
            follow(
                runner,
                &follower,
                &mut *recorder,
                Rounds {
                    every: None,
                    reset: |_: &mut Runner| Ok(()),
                    run: |_: &mut Runner| Ok(()),
                },
            )?;
        }
        Input::Growing(follower, mut recorder) => {
            return follow(runner, &follower, &mut *recorder, rounds);
        }
    }
    if let Some(folder) = &args.archive {
        add_to_archive(runner, folder)?;
    }
    if is_interactive {
        shell::run(runner)
    } else {
        run_script(runner)
    }
}

enum Input {
    Finished(Vec<PathBuf>),
    Growing(Follower, Box<dyn Recorder>),
}

/// The recordings that are named, or that of the command after `--`.
fn input(runner: &Runner, args: &Args, script: &[Task]) -> Result<Input> {
    let environment = &runner.engine.settings.environment;
    if args.workload.is_empty() {
        let paths = args.recordings();
        // A window alone waits for the end of a pipe, as any statement does, but takes a file as it is.
        let is_followed = args.every.is_some()
            || (args.window.is_some() && matches!(&paths[..], [only] if !only.is_file()));
        if let ([only], Some(_)) = (&paths[..], args.every) {
            wait_for_file(only);
        }
        return Ok(
            match is_followed.then(|| growing(&paths)).transpose()?.flatten() {
                Some(path) => Input::Growing(Follower::open(path, environment)?, Box::new(Unknown)),
                None => Input::Finished(paths),
            },
        );
    }
    // The statement that stands in for none says nothing of what the user will ask next.
    let asked = Vec::from_iter(
        script
            .iter()
            .filter(|_| !args.steps.is_empty())
            .map(Task::header),
    );
    let (recipe, named) = (
        Recipe::of(&asked, args.system_wide)?,
        args.named_recording()?,
    );
    check_workload(&args.workload)?;
    if args.every.is_none() && args.window.is_none() {
        let path = Perf::record(
            &recipe,
            &args.workload,
            NewFile::create(named)?,
            runner.progress(),
        )?;
        return Ok(Input::Finished(vec![path]));
    }
    // A window is there to keep the space flat, so then a file is made only on request.
    let copy = (named.is_some() || args.window.is_none())
        .then(|| NewFile::create(named))
        .transpose()?;
    let (perf, follower) = Perf::stream(&recipe, &args.workload, copy, environment)?;
    Ok(Input::Growing(follower, Box::new(perf)))
}

/// A perf that was started just before us has not made its file yet.
fn wait_for_file(path: &Path) {
    let deadline = Instant::now() + Duration::from_secs(2);
    while path != Path::new("-") && !path.exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn add_to_archive(runner: &Runner, folder: &Path) -> Result<()> {
    let engine = &runner.engine;
    let meter = console::Meter::start(runner.progress(), "archiving");
    let outcomes = write::add(
        folder,
        &engine.scope.catalog.members,
        engine.settings.limits.threads(),
        runner.progress(),
    )?;
    drop(meter);
    engine
        .scope
        .catalog
        .take_warnings()
        .iter()
        .for_each(|warning| console::warn(warning));
    for outcome in outcomes {
        match outcome {
            Archiving::Added { name, stored_as } if name == stored_as => {
                console::note(&format!("archived {name}"))
            }
            Archiving::Added { name, stored_as } => {
                console::note(&format!("archived {name} as {stored_as}"))
            }
            Archiving::AlreadyThere { name, stored_as } => {
                console::note(&format!("{name} is already in the archive, as {stored_as}"))
            }
        }
    }
    Ok(())
}
