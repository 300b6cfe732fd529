//! The last changes to a physical plan that runs in this process. Workers could not decode them.

use std::sync::Arc;

use datafusion::{error::Result, physical_plan::ExecutionPlan};

use super::{equal_scans, join_keys, per_stack};

pub fn finish(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    equal_scans::share(join_keys::tell_scans(per_stack::evaluate_once(plan)?)?)
}
