//! Signals. In the shell Ctrl-C cancels the work at hand; any other ending first removes unfinished files.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use libc::{SIG_DFL, SIG_IGN, SIGBUS, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ, c_int};
use signal_hook::{iterator::Signals, low_level::emulate_default_handler};

use super::console;
use crate::{
    error::{Error, Result},
    progress::Progress,
    scratch,
};

static INTERRUPT_CANCELS: AtomicBool = AtomicBool::new(false);

pub fn cancel_on_interrupt() {
    INTERRUPT_CANCELS.store(true, Relaxed);
}

fn set_action(signal: c_int, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the action is the default one or to ignore, so no code of ours runs in a handler.
    unsafe { libc::signal(signal, action) }
}

pub fn install(progress: &Arc<Progress>) -> Result<()> {
    // A write past a file size limit then fails like one on a full disk.
    set_action(SIGXFSZ, SIG_IGN);
    // Rust's own handler would end the process before ours could say why.
    set_action(SIGBUS, SIG_DFL);
    // What the parent had us ignore, as nohup does, stays ignored.
    let endings = [SIGINT, SIGTERM, SIGHUP, SIGQUIT]
        .into_iter()
        .filter(|&signal| set_action(signal, SIG_IGN) != SIG_IGN);
    let (mut signals, progress) = (Signals::new(endings.chain([SIGBUS]))?, Arc::clone(progress));
    std::thread::spawn(move || {
        for signal in &mut signals {
            match signal {
                SIGINT if INTERRUPT_CANCELS.load(Relaxed) => progress.cancel(),
                SIGBUS => scratch::remove_all_and(|| {
                    console::error(&Error::new(
                        "a file was cut short while it was being read; run again once it is complete",
                    ));
                    std::process::exit(1);
                }),
                _ => scratch::remove_all_and(|| _ = emulate_default_handler(signal)),
            }
        }
    });
    Ok(())
}
