//! One screenful of output, drawn over the one before.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    error::{Error, Result},
    output::{cells, outlet::stdout},
};

const HOME: &str = "\x1b[H";
const ERASE_LINE: &str = "\x1b[2K";
const ERASE_BELOW: &str = "\x1b[J";

/// Takes text until the screen is full, and then fails as a closed pipe does, which ends the query. Copies share the text.
#[derive(Clone)]
pub struct Frame {
    /// With the number of its lines.
    text: Arc<Mutex<(Vec<u8>, usize)>>,
    size: (usize, usize),
}

impl Write for Frame {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (text, lines) = &mut *self.text.lock().unwrap_or_else(PoisonError::into_inner);
        if *lines > self.size.1 {
            return Err(io::Error::other(Error::output_closed()));
        }
        text.extend_from_slice(bytes);
        *lines += memchr::memchr_iter(b'\n', bytes).count();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Frame {
    /// For a screen of so many columns and lines.
    pub fn new(size: (usize, usize)) -> Self {
        Self {
            text: Arc::default(),
            size,
        }
    }

    /// Moves what the screen shows into its history.
    pub fn make_room(&self) -> Result<()> {
        Ok(stdout().write_all("\n".repeat(self.size.1).as_bytes())?)
    }

    pub fn erase() -> Result<()> {
        write!(stdout(), "{HOME}{ERASE_BELOW}")?;
        Ok(stdout().flush()?)
    }

    /// The lines of the screen that one of text takes. A coloured one has been made to fit.
    fn height(&self, line: &str) -> usize {
        if line.contains('\x1b') {
            1
        } else {
            cells::width(&line.replace('\t', "        "))
                .div_ceil(self.size.0.max(1))
                .max(1)
        }
    }

    /// Draws the text, with `status` above it and `messages` below.
    pub fn draw(&self, status: &str, messages: &[String]) -> Result<()> {
        let text = self.text.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(&text.0);
        let messages = Vec::from_iter(
            messages
                .iter()
                .flat_map(|message| message.lines())
                .take(self.size.1 / 4),
        );
        // One line tells of a cut, and the last one holds the cursor.
        let taken: usize = messages
            .iter()
            .chain([&status])
            .map(|line| self.height(line))
            .sum();
        let mut room = self.size.1.saturating_sub(taken + 2);
        let fits = |line: &&str| {
            room.checked_sub(self.height(line))
                .map(|left| room = left)
                .is_some()
        };
        let mut lines = Vec::from_iter(text.lines().take_while(fits));
        if lines.len() < text.lines().count() {
            lines.push("… more lines do not fit");
        }
        let lines = [status].into_iter().chain(lines).chain(messages);
        let screen = String::from_iter(lines.map(|line| format!("{ERASE_LINE}{line}\n")));
        stdout().write_all(format!("{HOME}{screen}{ERASE_BELOW}").as_bytes())?;
        Ok(stdout().flush()?)
    }
}
