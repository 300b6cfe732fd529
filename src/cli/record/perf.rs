//! The perf that records a command for us.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, PipeWriter, Read, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::{
            fs::{OpenOptionsExt, PermissionsExt},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use perf_recording::{live::follower::Follower, open::context::OpenContext, progress::Progress};

use super::recipe::Recipe;
use crate::{
    cli::{
        run::follow::Recorder,
        terminal::{console, signals},
    },
    error::{Error, Result, fail},
};

/// How long perf may take to end before that counts as not ending.
const PATIENCE: Duration = Duration::from_secs(2);

/// A file that did not exist before. perf would rename one that did, over the one with `.old`.
pub struct NewFile {
    pub path: PathBuf,
    file: File,
}

impl NewFile {
    /// `named`, or else the first of perf.data, perf.1.data and so on that is free.
    pub fn create(named: Option<&Path>) -> Result<Self> {
        for number in 0.. {
            let usual = if number == 0 {
                "perf.data".into()
            } else {
                format!("perf.{number}.data")
            };
            let path = named.map_or(usual.into(), Path::to_owned);
            match File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)
            {
                Ok(file) => return Ok(Self { path, file }),
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(Error::file("write", &path, error));
                }
                Err(_) if named.is_some() => fail!(
                    "{} exists, and a recording replaces no file; name another",
                    path.display()
                ),
                Err(_) => {}
            }
        }
        unreachable!("the numbers do not end")
    }
}

fn is_empty(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.len() == 0)
}

/// perf's pipe, which is also written to a file.
struct Stream(Option<ChildStdout>, Option<NewFile>);

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.as_mut().map_or(Ok(0), |pipe| pipe.read(buffer))?;
        if let Some(NewFile { path, file }) = &mut self.1 {
            file.write_all(&buffer[..length])
                .map_err(|error| io::Error::other(Error::file("write", path, error)))?;
        }
        Ok(length)
    }
}

/// A broken pipe would kill perf before it has stopped its command.
impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(mut pipe) = self.0.take() {
            std::thread::spawn(move || io::copy(&mut pipe, &mut io::sink()));
        }
    }
}

/// Fails unless the command's program is there. perf would start, and say so only afterwards.
pub fn check_workload(workload: &[OsString]) -> Result<()> {
    let program = Path::new(&workload[0]);
    let runs = |path: &Path| {
        fs::metadata(path)
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let is_found = match workload[0].as_encoded_bytes() {
        [b'-', ..] => fail!(
            "{} is no program; after -- comes only the command to record",
            program.display()
        ),
        name if name.contains(&b'/') => runs(program),
        _ => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| runs(&folder.join(program))),
    };
    if !is_found {
        fail!(
            "cannot run {}: there is no such program; after -- comes the command to record",
            program.display()
        );
    }
    Ok(())
}

/// What to do if the kernel has refused, which is the usual reason for perf to record nothing.
fn remedy() -> String {
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    let now = level
        .trim()
        .parse()
        .map_or(String::new(), |level: i32| format!(" (it is {level})"));
    format!(
        "if it was refused permission, use sudo, or lower the limit with sudo sysctl kernel.perf_event_paranoid=-1{now}; \
         tracepoints need root, and a container needs --cap-add PERFMON"
    )
}

pub struct Perf {
    child: Child,
    /// The file that we made for it.
    path: Option<PathBuf>,
    control: Option<PipeWriter>,
    has_been_stopped: bool,
}

impl Perf {
    /// Without `output`, it writes to a pipe.
    fn start(
        recipe: &Recipe,
        workload: &[OsString],
        output: Option<&Path>,
        path: Option<PathBuf>,
    ) -> Result<Self> {
        let mut command = Command::new("perf");
        command.args(recipe.arguments());
        let control = (output.is_none() && recipe.takes_control())
            .then(io::pipe)
            .transpose()?;
        let descriptor = control.as_ref().map(|(reader, _)| reader.as_raw_fd());
        command.args(descriptor.map(|descriptor| format!("--control=fd:{descriptor}")));
        command
            .arg("-o")
            .arg(output.unwrap_or(Path::new("-")))
            .arg("--")
            .args(workload);
        // Our standard output is for results. With a pipe, perf itself sends the command's to standard error.
        command.stdout(match output {
            Some(_) => io::stderr().as_fd().try_clone_to_owned()?.into(),
            None => Stdio::piped(),
        });
        // SAFETY: between fork and exec, this makes only two system calls, which take numbers.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                descriptor
                    .iter()
                    .for_each(|&descriptor| _ = libc::fcntl(descriptor, libc::F_SETFD, 0));
                Ok(())
            })
        };
        let words = Vec::from_iter(command.get_args().map(OsStr::to_string_lossy));
        let quoted = words.iter().map(|word| {
            match word.contains(|c: char| !c.is_alphanumeric() && !"-_=:,./".contains(c))
                || word.is_empty()
            {
                true => shlex::try_quote(word).unwrap_or_default(),
                false => word.clone(),
            }
        });
        console::say(&format!("+ perf {}", Vec::from_iter(quoted).join(" ")));
        let child = command.spawn().map_err(|error| {
            path.iter().for_each(|path| _ = fs::remove_file(path));
            match error.kind() {
                io::ErrorKind::NotFound => Error::new(
                    "perf is not on the PATH; install it: linux-perf on Debian, linux-tools-$(uname -r) on Ubuntu, perf elsewhere",
                ),
                _ => Error::new(format!("cannot run perf: {error}")),
            }
        })?;
        signals::set_dependent(Some(child.id()));
        let control = control.map(|(_, writer)| writer);
        // SAFETY: the request takes only numbers. With it, a perf that does not listen cannot hold us up.
        control.iter().for_each(|pipe| {
            _ = unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) }
        });
        Ok(Self {
            child,
            path,
            control,
            has_been_stopped: false,
        })
    }

    fn ends_within(&mut self, time: Duration) -> Result<bool> {
        let deadline = Instant::now() + time;
        while self.child.try_wait()?.is_none() {
            if Instant::now() > deadline {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(true)
    }

    /// Records until the command ends, or until the user presses Ctrl-C.
    pub fn record(
        recipe: &Recipe,
        workload: &[OsString],
        NewFile { path, .. }: NewFile,
        progress: &Progress,
    ) -> Result<PathBuf> {
        let did_cancel = signals::cancel_on_interrupt(true);
        let mut perf = Self::start(recipe, workload, Some(&path), Some(path.clone()))?;
        while progress.check().is_ok() && !perf.ends_within(Duration::from_millis(20))? {}
        signals::cancel_on_interrupt(did_cancel);
        if progress.check().is_err() {
            perf.stop();
        }
        let failure = perf.finish()?;
        progress.restart();
        if is_empty(&path) || !path.exists() {
            perf.explain_nothing()?;
        }
        failure.iter().for_each(|failure| console::warn(failure));
        Ok(path)
    }

    /// Records into a pipe, which is also written to `copy`.
    pub fn stream(
        recipe: &Recipe,
        workload: &[OsString],
        copy: Option<NewFile>,
        environment: &OpenContext,
    ) -> Result<(Self, Follower)> {
        let path = copy.as_ref().map(|copy| copy.path.clone());
        let mut perf = Self::start(recipe, workload, None, path.clone())?;
        path.iter().for_each(|path| {
            console::note(&format!("the recording is kept as {}", path.display()))
        });
        let follower = Follower::of_stream(
            path.as_deref().unwrap_or(Path::new("perf")),
            Stream(perf.child.stdout.take(), copy),
            environment,
        )?;
        Ok((perf, follower))
    }
}

impl Recorder for Perf {
    fn flush(&mut self) {
        self.control
            .iter_mut()
            .for_each(|pipe| _ = pipe.write(b"ping\n"));
    }

    fn stop(&mut self) {
        self.has_been_stopped = true;
        if let Ok(None) = self.child.try_wait() {
            // SAFETY: the call takes only numbers, and the pid is that of a child which has not been waited for.
            unsafe { libc::kill(self.child.id().cast_signed(), libc::SIGINT) };
        }
    }

    fn finish(&mut self) -> Result<Option<String>> {
        if !self.ends_within(PATIENCE)? && self.has_been_stopped {
            console::note("waiting for the command to end; Ctrl-C again leaves without a result");
        }
        let status = self.child.wait()?;
        Ok((!status.success() && !self.has_been_stopped)
            .then(|| format!("the command or perf failed ({status})")))
    }

    fn explain_nothing(&mut self) -> Result<()> {
        if self.ends_within(PATIENCE)?
            && let Some(code @ 1..) = self.child.wait()?.code()
        {
            self.path
                .iter()
                .filter(|path| is_empty(path))
                .for_each(|path| _ = fs::remove_file(path));
            fail!("perf recorded nothing (exit status {code}); {}", remedy());
        }
        Ok(())
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        signals::end_dependent();
    }
}
