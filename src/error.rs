//! The one error type that reaches users.

use std::{fmt::Display, io, path::Path};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The cause and, where there is one, the remedy.
    #[error("{0}")]
    Failed(String),
    /// The command line is wrong.
    #[error("{0}")]
    Usage(String),
    #[error("cancelled")]
    Cancelled,
    /// The reader of our own output went away. No other broken pipe is this.
    #[error("the output was closed")]
    OutputClosed,
    /// A scan has given all the rows that the query needs. This never leaves the scan.
    #[error("no more rows are needed")]
    LimitReached,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// A failure to `action` (a verb) the file at `path`.
    pub fn file(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::Failed(format!("cannot {action} {}: {cause}", path.display()))
    }

    /// Puts `subject` in front of the message.
    pub fn about(self, subject: impl Display) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(format!("{subject}: {message}")),
            other => other,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::from(&error)
    }
}

impl From<&io::Error> for Error {
    fn from(error: &io::Error) -> Self {
        error
            .get_ref()
            .and_then(|inner| inner.downcast_ref::<Self>())
            .cloned()
            .unwrap_or_else(|| Self::new(error))
    }
}

/// Returns early with a formatted [`Error::Failed`].
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Failed(format!($($message)*)).into())
    };
}
pub(crate) use fail;

/// The candidate that `wrong` most likely stands for, if any is close.
pub fn nearest<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let edits = strsim::normalized_damerau_levenshtein(&wrong, &name);
        if wrong.len() > 2 && name.contains(&wrong) { 0.6 + edits * 0.4 } else { edits }
    };
    let scored = candidates.into_iter().map(|name| (likeness(name.as_ref()), name));
    scored.filter(|(score, _)| *score >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name)
}

/// `; did you mean NAME?`, or nothing when no candidate is close.
pub fn suggestion<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> String {
    nearest(wrong, candidates).map(|name| format!("; did you mean {}?", name.as_ref())).unwrap_or_default()
}
