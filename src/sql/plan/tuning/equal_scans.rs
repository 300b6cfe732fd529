//! Lets the equal grouped scans of a statement run once. DataFusion repeats the plan of a WITH wherever it is named.
//!
//! The rows are shared in memory, so a plan that goes to workers must not get this.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    datasource::source::DataSourceExec,
    error::Result,
    physical_plan::ExecutionPlan,
};

use super::scans::scan_of;
use crate::tables::{
    catalog::{provider::Scan, shared_rows::SharedRows},
    schema::job::ScanMode,
};

fn is_shareable(scan: &&Scan) -> bool {
    matches!(scan.job.mode, ScanMode::Grouped { .. }) && scan.job.wanted_values.is_empty()
}

fn are_equal(a: &Scan, b: &Scan) -> bool {
    let slots = |scan: &Scan| Vec::from_iter(scan.members.iter().map(|member| member.slot));
    let filters = |scan: &Scan| Vec::from_iter(scan.job.filters.iter().map(|it| it.expr.clone()));
    Arc::ptr_eq(&a.table, &b.table)
        && (&a.job.schema, &a.job.mode, a.job.limit) == (&b.job.schema, &b.job.mode, b.job.limit)
        && (a.partitions, slots(a), filters(a)) == (b.partitions, slots(b), filters(b))
}

pub fn share(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    // One scan of each kind, with a place for its rows if there is another.
    let mut kinds: Vec<Scan> = Vec::new();
    plan.apply(|step| {
        if let Some(scan) = scan_of(step).filter(is_shareable) {
            match kinds.iter_mut().find(|kind| are_equal(kind, scan)) {
                Some(kind) => kind.shared = Some(SharedRows::new(scan.partitions).into()),
                None => kinds.push(scan.clone()),
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    kinds.retain(|kind| kind.shared.is_some());
    let shared = |step: Arc<dyn ExecutionPlan>| {
        let scan = scan_of(&step).filter(is_shareable);
        Ok(
            match scan.and_then(|scan| kinds.iter().find(|kind| are_equal(kind, scan))) {
                Some(kind) => Transformed::yes(DataSourceExec::from_data_source(kind.clone()) as _),
                None => Transformed::no(step),
            },
        )
    };
    Ok(plan.transform_up(shared)?.data)
}
