//! Output that goes to `$PAGER` once it is longer than the screen.

use std::{
    io::{self, Write},
    process::{Child, Command, Stdio},
};

use crate::{
    error::Error,
    output::outlet::{Outlet, stdout},
};

pub struct Paged {
    /// The text so far, while it may still fit, and the lines that are left for it.
    held: Vec<u8>,
    room: Option<usize>,
    pager: Option<Child>,
}

impl Paged {
    /// With no height, everything goes straight to standard output.
    pub fn new(height: Option<usize>) -> Self {
        Self {
            held: Vec::new(),
            room: height.map(|height| height.saturating_sub(1)),
            pager: None,
        }
    }

    fn start_pager() -> Option<Child> {
        let line = std::env::var("PAGER")
            .unwrap_or("command -v less >/dev/null && exec less || exec cat".into());
        let mut command = Command::new("sh");
        if std::env::var_os("LESS").is_none() {
            command.env("LESS", "FRX");
        }
        (!line.trim().is_empty()).then(|| {
            command
                .arg("-c")
                .arg(line)
                .stdin(Stdio::piped())
                .spawn()
                .ok()
        })?
    }

    fn release(&mut self) -> io::Result<()> {
        let held = std::mem::take(&mut self.held);
        self.pass_on(&held)
    }

    fn pass_on(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.pager.as_mut().and_then(|pager| pager.stdin.as_mut()) {
            Some(input) => Outlet(input).write_all(bytes),
            None => stdout().write_all(bytes),
        }
    }
}

impl Write for Paged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(room) = self.room else {
            return self.pass_on(bytes).map(|()| bytes.len());
        };
        self.held.extend_from_slice(bytes);
        self.room = room.checked_sub(memchr::memchr_iter(b'\n', bytes).count());
        if self.room.is_none() {
            self.pager = Self::start_pager();
            self.release()?;
        }
        Ok(bytes.len())
    }

    /// Fails once the user has left the pager, which ends the query.
    fn flush(&mut self) -> io::Result<()> {
        if self
            .pager
            .as_mut()
            .is_some_and(|pager| !matches!(pager.try_wait(), Ok(None)))
        {
            return Err(io::Error::other(Error::output_closed()));
        }
        self.release()?;
        stdout().flush()
    }
}

impl Drop for Paged {
    fn drop(&mut self) {
        _ = self.flush();
        _ = self.pager.as_mut().map(Child::wait);
    }
}
