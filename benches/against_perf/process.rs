//! Scripts in which `$OURS` is the binary, `$PERF` is perf and `$FILE` a recording.

use std::{
    env,
    process::{Command, Stdio},
    time::Instant,
};

pub fn shell(script: &str, file: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .env("FILE", file)
        .env("SOURCE", env!("CARGO_MANIFEST_DIR"))
        .env("OURS", env!("CARGO_BIN_EXE_perf-sql"));
    command
        .env("PERF", env::var("PERF_SQL_PERF").unwrap_or("perf".into()))
        .stdin(Stdio::null());
    command
}

pub fn printed(script: &str, file: &str) -> String {
    String::from_utf8_lossy(&shell(script, file).output().unwrap().stdout)
        .trim()
        .into()
}

pub struct Run {
    pub seconds: f64,
    /// The most that was resident.
    pub megabytes: i64,
    pub has_succeeded: bool,
}

#[expect(clippy::zombie_processes, reason = "wait4 reaps the child")]
pub fn run_once(script: &str, file: &str) -> Run {
    let started = Instant::now();
    let child = shell(script, file)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut status = 0;
    // SAFETY: rusage is plain numbers, for which zeros are valid, and wait4 gets pointers to two live values.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    Run {
        seconds: started.elapsed().as_secs_f64(),
        megabytes: usage.ru_maxrss * 1024 / 1_000_000,
        has_succeeded: status == 0,
    }
}
