//! A statement between planning and running.

use datafusion::logical_expr::LogicalPlan;

use super::planning::CopyTarget;
use crate::sql::{dialect::names::sources::Sources, text::script::Statement};

/// A planned statement, which can be started any number of times. It keeps the tables that its names stood for.
#[derive(Clone, Default)]
pub struct Prepared {
    /// `None` if the statement has done its work already.
    pub(crate) plan: Option<LogicalPlan>,
    pub(crate) statement: Statement,
    pub(crate) sources: Sources,
    pub(crate) copy: Option<CopyTarget>,
    pub(crate) notes: Vec<String>,
}

impl Prepared {
    /// What a user should know about the statement, such as a choice that was made for them.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
