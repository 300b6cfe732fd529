//! Ctrl-C for threads other than the main one, to which alone Python tells it.
//!
//! DuckDB reads a stream on a thread of its own, and cannot stop while that waits for us. So for as long as one does, a
//! handler of ours stands before Python's. It is put there anew each time, since a notebook resets it for every cell.

use std::{
    ffi::c_int,
    mem, ptr,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut libc::c_void);

static PRESSES: AtomicUsize = AtomicUsize::new(0);
static NEXT_HANDLER: AtomicUsize = AtomicUsize::new(0);
/// How many listen, and the action that ours has replaced.
static LISTENERS: Mutex<(usize, Option<libc::sigaction>)> = Mutex::new((0, None));

extern "C" fn count_press(
    signal: c_int,
    details: *mut libc::siginfo_t,
    context: *mut libc::c_void,
) {
    PRESSES.fetch_add(1, Relaxed);
    // SAFETY: it was a handler of this signal, and was stored before this one could run. The kernel passes every handler
    // these three arguments, whether it declares them or not.
    let next: Handler = unsafe { mem::transmute(NEXT_HANDLER.load(Relaxed)) };
    next(signal, details, context);
}

/// Returns the action that was there.
fn replace_action(new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and both pointers are to live ones, or null.
    unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(
            libc::SIGINT,
            new.map_or(ptr::null(), ptr::from_ref),
            &raw mut old,
        );
        old
    }
}

/// Notices Ctrl-C until it is dropped.
pub struct Interrupts(usize);

impl Interrupts {
    /// `None` on the main thread.
    pub fn listen() -> Option<Self> {
        // SAFETY: gettid takes nothing and cannot fail.
        if unsafe { libc::syscall(libc::SYS_gettid) } == std::process::id() as libc::c_long {
            return None;
        }
        let (count, replaced) = &mut *LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        let action = replace_action(None);
        let is_absent =
            replaced.is_none_or(|replaced| replaced.sa_sigaction == action.sa_sigaction);
        if is_absent && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction) {
            NEXT_HANDLER.store(action.sa_sigaction, Relaxed);
            let own = libc::sigaction {
                sa_sigaction: count_press as Handler as usize,
                sa_flags: action.sa_flags | libc::SA_SIGINFO,
                ..action
            };
            *replaced = Some(replace_action(Some(&own)));
        }
        *count += 1;
        Some(Self(PRESSES.load(Relaxed)))
    }

    pub fn has_any(&self) -> bool {
        PRESSES.load(Relaxed) != self.0
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        let (count, replaced) = &mut *LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        // A handler that came later may call ours, which then must neither go nor come before it again.
        if *count == 0 && replace_action(None).sa_sigaction == count_press as Handler as usize {
            replace_action(replaced.take().as_ref());
        }
    }
}
