//! Lets the partitions of a grouped scan share out their chunks as they go. Otherwise each has every nth chunk, and one
//! whose core also plans or loads symbols ends long after the others.
//!
//! A table that can be paired in stretches of time shares those out too. Which partition has a row then differs from run
//! to run, so that is done only under an aggregate that cannot tell.
//!
//! They agree in memory, so a plan that goes to workers must not get this.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    datasource::source::DataSourceExec,
    error::Result,
    physical_plan::{ExecutionPlan, aggregates::AggregateExec},
};

use super::scans::scan_of;
use crate::tables::{catalog::provider::Scan, schema::job::ScanMode};

type Plan = Arc<dyn ExecutionPlan>;

/// Steps that treat each row by itself.
const ROW_BY_ROW: [&str; 4] = [
    "ProjectionExec",
    "FilterExec",
    "CooperativeExec",
    "RepartitionExec",
];

pub fn share_out(plan: Plan) -> Result<Plan> {
    let balanced = |step: Plan| match scan_of(&step) {
        // Equal scans may each run only some of the partitions.
        Some(scan)
            if matches!(scan.job.mode, ScanMode::Grouped { .. }) && scan.shared.is_none() =>
        {
            Ok(with_claims(scan))
        }
        _ if step.downcast_ref().is_some_and(is_blind_to_order) => step.map_children(in_stretches),
        _ => Ok(Transformed::no(step)),
    };
    Ok(plan.transform_up(balanced)?.data)
}

fn with_claims(scan: &Scan) -> Transformed<Plan> {
    let mut scan = scan.clone();
    scan.job.claims = Some(Arc::default());
    Transformed::yes(DataSourceExec::from_data_source(scan))
}

fn is_blind_to_order(aggregate: &AggregateExec) -> bool {
    let mut calls = aggregate.aggr_expr().iter();
    calls.all(|call| call.order_bys().is_empty() && !call.fun().name().starts_with("approx_"))
}

fn in_stretches(input: Plan) -> Result<Transformed<Plan>> {
    input.transform_down(|step| {
        Ok(match scan_of(&step) {
            Some(scan) if scan.job.mode == ScanMode::Parallel && !scan.table.is_scanned() => {
                with_claims(scan)
            }
            _ if ROW_BY_ROW.contains(&step.name()) && step.fetch().is_none() => {
                Transformed::no(step)
            }
            _ => Transformed::new(step, false, TreeNodeRecursion::Jump),
        })
    })
}
