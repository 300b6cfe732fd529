//! Uses perf-sql as a library: `cargo run --example embed -- examples/demo.data`.

use std::path::PathBuf;

use perf_sql::{
    Catalog, Environment, Session, Settings,
    datafusion::{arrow::util::pretty::print_batches, prelude::SessionContext},
};

#[tokio::main]
async fn main() -> perf_sql::Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let catalog = Catalog::open(&paths, &Environment::default())?;

    // The tables in a context of your own, beside whatever else it has.
    let context = SessionContext::new();
    catalog.register(&context)?;
    context
        .sql("select symbol, sum(period) as period from samples group by 1 order by 2 desc limit 5")
        .await?
        .show()
        .await?;

    // A session adds perf-sql's dialect, functions and saved queries.
    let mut session = Session::new(Settings::default())?;
    session.attach(paths, catalog).await?;
    Ok(print_batches(
        &session
            .collect("select symbol, total_percent from inclusive limit 5")
            .await?,
    )?)
}
