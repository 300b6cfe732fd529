//! Lets the partitions of a grouped scan share out their chunks as they go. Otherwise each has every nth chunk, and one
//! whose core also plans or loads symbols ends long after the others. A table that is paired in stretches of time needs this
//! to use more than one partition for a recording.
//!
//! They agree in memory, so a plan that goes to workers must not get this.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    datasource::source::DataSourceExec,
    error::Result,
    physical_plan::ExecutionPlan,
};

use super::scans::scan_of;
use crate::tables::{catalog::provider::Scan, schema::job::ScanMode};

fn can_share_out(scan: &Scan) -> bool {
    match scan.job.mode {
        ScanMode::Grouped { .. } => true,
        ScanMode::Parallel => !scan.table.is_scanned() && scan.partitions > 1,
        ScanMode::FileOrder | ScanMode::TimeOrder => false,
    }
}

pub fn share_out(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let balanced = |step: Arc<dyn ExecutionPlan>| match scan_of(&step).cloned() {
        // Equal scans may each run only some of the partitions.
        Some(mut scan) if can_share_out(&scan) && scan.shared.is_none() => {
            scan.job.claims = Some(Arc::default());
            Ok(Transformed::yes(DataSourceExec::from_data_source(scan) as _))
        }
        _ => Ok(Transformed::no(step)),
    };
    Ok(plan.transform_up(balanced)?.data)
}
