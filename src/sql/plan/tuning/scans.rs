//! Finding our own scans in a plan, and changing their mode.

use std::sync::Arc;

use datafusion::{
    datasource::{provider_as_source, source_as_provider},
    logical_expr::TableScan,
};

use crate::tables::{catalog::provider::Provider, schema::job::ScanMode};

/// The provider of a scan of one of our tables.
pub fn provider_of(scan: &TableScan) -> Option<Provider> {
    source_as_provider(&scan.source)
        .ok()?
        .downcast_ref::<Provider>()
        .cloned()
}

pub fn in_mode(scan: &TableScan, provider: Provider, mode: ScanMode) -> TableScan {
    TableScan {
        source: provider_as_source(Arc::new(Provider { mode, ..provider })),
        ..scan.clone()
    }
}
