//! Signals. In the shell Ctrl-C cancels the work at hand; any other ending first removes unfinished files.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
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
                _ => scratch::remove_all_and(|| _ = emulate_default_handler(signal)),
            }
        }
    });
    Ok(())
}
