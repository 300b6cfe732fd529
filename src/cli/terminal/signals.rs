//! Signals. In the shell Ctrl-C cancels the work at hand; any other ending first removes unfinished files.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, Ordering::Relaxed},
    },
    time::Duration,
};

use libc::{SIG_IGN, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ, c_int};
use perf_recording::progress::Progress;
use signal_hook::{iterator::Signals, low_level::emulate_default_handler};

use crate::{error::Result, scratch};

static INTERRUPT_CANCELS: AtomicBool = AtomicBool::new(false);

/// Sets whether Ctrl-C cancels the work at hand or ends the process, and tells what it did before.
pub fn cancel_on_interrupt(cancels: bool) -> bool {
    INTERRUPT_CANCELS.swap(cancels, Relaxed)
}

/// A child that must have ended before we do, or 0.
static DEPENDENT: AtomicI32 = AtomicI32::new(0);

pub fn set_dependent(pid: Option<u32>) {
    DEPENDENT.store(pid.unwrap_or(0).cast_signed(), Relaxed);
}

/// Gives the child a moment to end in order. Without us to read its pipe, perf would die before it stops its command.
pub fn end_dependent() {
    let pid = DEPENDENT.swap(0, Relaxed);
    // SAFETY: the calls take numbers, and a null pointer where that is allowed. The pid is that of our child until it has
    // been waited for, which the first call checks.
    unsafe {
        let is_running = || libc::waitpid(pid, std::ptr::null_mut(), libc::WNOHANG) == 0;
        if pid != 0 && is_running() {
            libc::kill(pid, SIGTERM);
            (0..200)
                .take_while(|_| is_running())
                .for_each(|_| std::thread::sleep(Duration::from_millis(10)));
        }
    }
}

fn set_action(signal: c_int, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the action is to ignore, so no code of ours runs in a handler.
    unsafe { libc::signal(signal, action) }
}

pub fn install(progress: &Arc<Progress>) -> Result<()> {
    // A write past a file size limit then fails like one on a full disk.
    set_action(SIGXFSZ, SIG_IGN);
    // What the parent had us ignore, as nohup does, stays ignored.
    let endings = [SIGINT, SIGTERM, SIGHUP, SIGQUIT]
        .into_iter()
        .filter(|&signal| set_action(signal, SIG_IGN) != SIG_IGN);
    let (mut signals, progress) = (Signals::new(endings)?, Arc::clone(progress));
    std::thread::spawn(move || {
        for signal in &mut signals {
            match signal {
                SIGINT if INTERRUPT_CANCELS.load(Relaxed) => progress.cancel(),
                _ => scratch::remove_all_and(|| {
                    end_dependent();
                    _ = emulate_default_handler(signal);
                }),
            }
        }
    });
    Ok(())
}
