//! Finding our own scans in a plan, and changing their mode.

use std::sync::Arc;

use datafusion::{
    datasource::{provider_as_source, source::DataSourceExec, source_as_provider},
    logical_expr::TableScan,
    physical_plan::ExecutionPlan,
};

use crate::tables::{
    catalog::provider::{Provider, Scan},
    schema::job::ScanMode,
};

/// The provider of a scan of one of our tables.
pub fn provider_of(scan: &TableScan) -> Option<Provider> {
    source_as_provider(&scan.source)
        .ok()?
        .downcast_ref::<Provider>()
        .cloned()
}

/// The same in a physical plan.
pub fn scan_of(plan: &Arc<dyn ExecutionPlan>) -> Option<&Scan> {
    plan.downcast_ref::<DataSourceExec>()?
        .data_source()
        .downcast_ref::<Scan>()
}

pub fn in_mode(scan: &TableScan, provider: Provider, mode: ScanMode) -> TableScan {
    TableScan {
        source: provider_as_source(Arc::new(Provider { mode, ..provider })),
        ..scan.clone()
    }
}
