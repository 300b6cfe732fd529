//! The layers that parse, without DataFusion, which would take half an hour to instrument.

extern crate self as perf_sql;

#[path = "../src/error.rs"]
pub mod error;
#[path = "../src/format/mod.rs"]
pub mod format;
#[path = "../src/progress.rs"]
pub mod progress;
#[path = "../src/recording/mod.rs"]
pub mod recording;
#[path = "../src/symbols/mod.rs"]
pub mod symbols;
#[path = "../tests/integration/support/fuzz_targets.rs"]
pub mod targets;
