//! One step of a script.

use crate::sql::{
    saved::{library::SavedQuery, values::Arguments},
    text::{script, script::Statement},
};

#[derive(Clone)]
pub enum Task {
    Statement(Statement),
    Saved(Box<SavedQuery>, Arguments),
}

impl Task {
    /// What the comment at its top declares.
    pub fn header(&self) -> SavedQuery {
        match self {
            Self::Statement(statement) => {
                SavedQuery::parse("", "", &statement.text).unwrap_or_default()
            }
            Self::Saved(query, _) => (**query).clone(),
        }
    }

    pub fn may_give_rows(&self) -> bool {
        let Self::Statement(statement) = self else {
            return true;
        };
        let first = script::words(&statement.text).next().unwrap_or_default();
        match statement.is_command {
            true => ["run", "read", "i", "watch"].contains(&&*first),
            false => ![
                "create",
                "drop",
                "set",
                "reset",
                "copy",
                "insert",
                "prepare",
                "deallocate",
            ]
            .contains(&&*first),
        }
    }
}
