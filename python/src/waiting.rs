//! Work runs on threads of our own, while its caller waits without the GIL and listens for Ctrl-C.

use std::{
    sync::{
        OnceLock,
        mpsc::{RecvTimeoutError, sync_channel},
    },
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::{errors::Failure, interrupts::Interrupts};

const TICK: Duration = Duration::from_millis(50);
/// Planning recurses over the statement. Pages of a stack cost nothing until they are touched.
const STACK_BYTES: usize = 128 << 20;

/// With the process that has its threads.
static RUNTIME: OnceLock<(u32, std::io::Result<Runtime>)> = OnceLock::new();

fn runtime() -> Result<&'static Runtime, Failure> {
    let start = || {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        (
            std::process::id(),
            builder.thread_stack_size(STACK_BYTES).enable_all().build(),
        )
    };
    match RUNTIME.get_or_init(start) {
        (process, _) if *process != std::process::id() => Err(Failure::Own(
            "a fork does not inherit perf_sql's threads; start processes with multiprocessing.get_context('spawn')".into(),
        )),
        (_, runtime) => runtime.as_ref().map_err(|error| Failure::Own(error.to_string())),
    }
}

/// The thread of Python's that asked for some work.
pub struct Caller {
    thread: ThreadId,
    listened: Instant,
    /// Whether another library waits for the work, on whichever thread it likes.
    pub is_library: bool,
}

impl Caller {
    pub fn new(_: Python) -> Self {
        Self {
            thread: thread::current().id(),
            listened: Instant::now(),
            is_library: false,
        }
    }

    /// Runs `call` with the GIL, unless this is another library's thread: the caller may hold the GIL and wait for that one.
    pub fn in_python<T>(&self, call: impl FnOnce(Python) -> T) -> Option<T> {
        (self.thread == thread::current().id()).then(|| Python::try_attach(call))?
    }

    /// The outcome of `work`, or the exception of a signal's handler, which stops it.
    pub fn wait<T: Send + 'static>(
        &mut self,
        work: impl Future<Output = perf_sql::Result<T>> + Send + 'static,
    ) -> Result<T, Failure> {
        let interrupts = self.is_library.then(Interrupts::listen).flatten();
        let (sender, receiver) = sync_channel(1);
        let task = runtime()?.spawn(async move { _ = sender.send(work.await) });
        loop {
            self.listen().inspect_err(|_| task.abort())?;
            if interrupts.as_ref().is_some_and(Interrupts::has_any) {
                task.abort();
                return Err(Failure::Own("cancelled".into()));
            }
            // A timer of the runtime's would be late while all its threads plan or compute.
            match receiver.recv_timeout(TICK) {
                Ok(outcome) => return Ok(outcome?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Failure::Own(
                        "stopped by an internal fault; please report it".into(),
                    ));
                }
            }
        }
    }

    fn listen(&mut self) -> PyResult<()> {
        if self.listened.elapsed() < TICK {
            return Ok(());
        }
        self.listened = Instant::now();
        self.in_python(|py| py.check_signals()).unwrap_or(Ok(()))
    }
}

pub fn wait<T: Send + 'static>(
    py: Python,
    work: impl Future<Output = perf_sql::Result<T>> + Send + 'static,
) -> PyResult<T> {
    let mut caller = Caller::new(py);
    Ok(py.detach(|| caller.wait(work))?)
}
