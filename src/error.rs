//! The one error type that reaches users.

mod conversions;

use std::{fmt::Display, io, path::Path};

use perf_recording::error as core;
pub use perf_recording::error::ErrorKind;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. It displays as a message for users, with the cause and, where there is one, the remedy.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(core::Error);

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn new(message: impl Display) -> Self {
        Self(core::Error::new(message))
    }

    pub(crate) fn of_kind(kind: ErrorKind, message: impl Display) -> Self {
        Self(core::Error::of_kind(kind, message))
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self(core::Error::usage(message))
    }

    pub(crate) fn file(action: &str, path: &Path, cause: impl Display) -> Self {
        Self(core::Error::file(action, path, cause))
    }

    pub(crate) fn limit_reached() -> Self {
        Self::of_kind(ErrorKind::LimitReached, "no more rows are needed")
    }

    pub(crate) fn output_closed() -> Self {
        Self::of_kind(ErrorKind::OutputClosed, "the output was closed")
    }

    pub(crate) fn is_failure(&self) -> bool {
        self.0.is_failure()
    }

    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self(self.0.about(subject))
    }

    pub(crate) fn or_kind(self, kind: ErrorKind) -> Self {
        Self(self.0.or_kind(kind))
    }
}

#[doc(hidden)]
impl From<core::Error> for Error {
    fn from(error: core::Error) -> Self {
        Self(error)
    }
}

#[doc(hidden)]
impl From<Error> for core::Error {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::from_io(&error)
    }
}

impl Error {
    /// A writer may have wrapped one of our own errors.
    fn from_io(error: &io::Error) -> Self {
        let own = error
            .get_ref()
            .and_then(|inner| inner.downcast_ref::<Self>());
        own.cloned()
            .unwrap_or_else(|| Self::of_kind(ErrorKind::Io, error))
    }
}

/// Returns early with a formatted [`Error`].
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::error::Error::new(format!($($message)*)).into())
    };
}
pub(crate) use fail;
