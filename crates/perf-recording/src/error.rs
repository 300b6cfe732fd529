//! The one error type. Its message is written for users.

use std::{fmt::Display, io, path::Path};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A recording or an archive is missing, damaged or of another format.
    Recording,
    /// A file was written over or cut short while it was being read.
    Changed,
    /// A statement is wrong, or failed on its values.
    Sql,
    /// An option or a parameter is wrong.
    Usage,
    /// A file could not be read or written.
    Io,
    /// The memory limit or the room for temporary files was not enough.
    Resources,
    /// A worker of the cluster failed or could not be reached.
    Worker,
    /// The caller cancelled the work.
    Cancelled,
    /// The reader of our own output went away. No other broken pipe is this.
    OutputClosed,
    /// A scan has given all the rows that its query needs. This never leaves the scan.
    LimitReached,
    /// Anything else.
    Other,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The cause and, where there is one, the remedy.
    pub message: String,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self::of_kind(ErrorKind::Other, message)
    }

    pub fn of_kind(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
        }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::of_kind(ErrorKind::Usage, message)
    }

    /// A failure to `action` (a verb) the file at `path`.
    pub fn file(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::of_kind(
            ErrorKind::Io,
            format!("cannot {action} {}: {cause}", path.display()),
        )
    }

    /// Whether it tells of a failure, as opposed to wrong usage or a wish to stop.
    pub fn is_failure(&self) -> bool {
        use ErrorKind::*;
        !matches!(self.kind, Usage | Cancelled | OutputClosed | LimitReached)
    }

    /// Puts `subject` in front of a failure's message.
    pub fn about(self, subject: impl Display) -> Self {
        if self.is_failure() {
            Self::of_kind(self.kind, format!("{subject}: {self}"))
        } else {
            self
        }
    }

    /// Gives it a kind, unless it has one.
    pub fn or_kind(self, kind: ErrorKind) -> Self {
        if self.kind == ErrorKind::Other {
            Self { kind, ..self }
        } else {
            self
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::of_kind(ErrorKind::Io, error)
    }
}

/// Returns early with a formatted [`Error`].
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::error::Error::new(format!($($message)*)))
    };
}
pub(crate) use fail;
