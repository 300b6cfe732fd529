//! Our own output, which its reader may close without that being a failure.

use std::io::{self, Write};

use crate::error::Error;

pub struct Outlet<W>(pub W);

pub fn stdout() -> Outlet<io::Stdout> {
    Outlet(io::stdout())
}

fn marked(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        io::Error::other(Error::output_closed())
    } else {
        error
    }
}

impl<W: Write> Write for Outlet<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(marked)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(marked)
    }
}
