//! The public API, as a program that embeds us uses it.

use std::{fs, sync::Arc};

use perf_sql::{
    Catalog, Environment, Error, ErrorKind, Session, Settings, UNIT_KEY,
    datafusion::{
        arrow::{array::RecordBatch, util::pretty::pretty_format_batches},
        prelude::SessionContext,
    },
};

use crate::support::*;

fn open(place: &Place) -> Catalog {
    Catalog::open(&[place.path("perf.data")], &Environment::default()).unwrap()
}

async fn session_on(place: &Place) -> Session {
    let mut session = Session::new(Settings::default()).unwrap();
    session
        .attach(vec![place.path("perf.data")], open(place))
        .await
        .unwrap();
    session
}

fn text(batches: &[RecordBatch]) -> String {
    pretty_format_batches(batches).unwrap().to_string()
}

#[tokio::test]
async fn a_foreign_context_gets_the_grouped_scan_and_exact_sums() {
    let mut writer = with_demo(&[event("cycles", 0)]);
    for time in 1..=3 {
        writer.sample(Sample {
            period: 1 << 62,
            ..sample(time, APP, demo::SORT)
        });
    }
    let (place, context) = (Place::with(&writer), SessionContext::new());
    open(&place).register(&context).unwrap();
    open(&place).register(&context).unwrap();
    let run = async |sql: &str| context.sql(sql).await?.collect().await;
    let plan = text(
        &run("explain verbose select symbol, sum(tid) from samples group by 1")
            .await
            .unwrap(),
    );
    assert!(
        plan.contains("after group_in_scan") && plan.contains("mode=grouped"),
        "{plan}"
    );
    assert!(
        text(
            &run("select symbol, sum(tid) from samples group by 1")
                .await
                .unwrap()
        )
        .contains("| sort   | 30 ")
    );
    for sums in [
        "sum(period)",
        "sum(period) over ()",
        "sum(period + 1), sum(period + 2)",
    ] {
        let error = Error::from(
            run(&format!("select {sums} from samples"))
                .await
                .unwrap_err(),
        );
        assert!(
            error.to_string().contains("does not fit"),
            "{sums}: {error}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_run_at_once_and_are_cancelled_apart() {
    let place = Place::with(&plain(50_000));
    let session = Arc::new(session_on(&place).await);
    let mut endless = session
        .query("select sum(time % 7 + value % 7) from samples, range(1_000_000_000)")
        .await
        .unwrap();
    let canceller = endless.canceller();
    let endless = tokio::spawn(async move { endless.next().await });
    let mut other = session.query("select time from samples").await.unwrap();
    let mut rows = other.next().await.unwrap().unwrap().num_rows();
    // By then the join is under way, and asks its inputs for nothing for minutes.
    std::thread::sleep(std::time::Duration::from_secs(1));
    canceller.cancel();
    assert_eq!(
        endless.await.unwrap().unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    while let Some(batch) = other.next().await.unwrap() {
        rows += batch.num_rows();
    }
    assert_eq!(rows, 50_000);
    let shared = Arc::clone(&session);
    let counted =
        tokio::spawn(async move { shared.collect("select count(tid) from samples").await });
    assert!(text(&counted.await.unwrap().unwrap()).contains("50000"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_in_the_making_holds_up_no_other_statement() {
    let place = Place::with(&everything(1));
    let session = session_on(&place).await;
    let endless = "create table t as select sum(value) from range(1_000_000_000_000_000)";
    let mut making = Box::pin(session.query(endless));
    assert!(futures::poll!(&mut making).is_pending());
    let rows = session.collect("select 1").await.unwrap();
    assert_eq!(rows.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recording_that_is_cut_fails_the_query_and_not_the_process() {
    let place = Place::with(&everything(1));
    let session = session_on(&place).await;
    fs::File::options()
        .write(true)
        .open(place.path("perf.data"))
        .unwrap()
        .set_len(100)
        .unwrap();
    for table in [
        "samples",
        "frames",
        "trace",
        "sched_slices",
        "syscall_spans",
        "mem_samples",
        "mmaps",
    ] {
        let error = session
            .collect(&format!("select * from {table}"))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Changed, "{table}: {error}");
    }
    session.collect("select 1").await.unwrap();
}

#[tokio::test]
async fn errors_have_kinds() {
    let place = Place::with(&plain(1));
    let session = session_on(&place).await;
    for (sql, kind) in [
        ("select nothing", ErrorKind::Sql),
        ("select 1 / (period - 1) from samples", ErrorKind::Sql),
        ("from hotspots(pid => 'x')", ErrorKind::Usage),
    ] {
        assert_eq!(
            session.collect(sql).await.unwrap_err().kind(),
            kind,
            "{sql}"
        );
    }
}

#[tokio::test]
async fn lengths_of_time_carry_their_unit() {
    let place = Place::with(&everything(1));
    place.put("queries/own.sql", "-- column: a: Nanoseconds of a\n-- column: b duration: Of b\n-- column: c: Other\nselect 1 a, 2 b, 3 c");
    let mut settings = Settings::default();
    settings.query_folders.push(place.path("queries"));
    let mut session = Session::new(settings).unwrap();
    session.attach(Vec::new(), open(&place)).await.unwrap();
    for (sql, expected) in [
        (
            "select time, elapsed, elapsed / 2 as half, cast(elapsed as text) as text from samples",
            &["elapsed"][..],
        ),
        (
            "select max(elapsed) as last, array_agg(elapsed), array_agg(struct(elapsed)) from samples",
            &["last", "array_agg(elapsed)"],
        ),
        (
            "select elapsed, lag(elapsed) over () from samples union all select elapsed, pid from samples",
            &["elapsed"],
        ),
        (
            "select elapsed from samples union all select tid from samples",
            &[],
        ),
        (
            "select calls, total_time from syscall_summary",
            &["total_time"],
        ),
        ("from own", &["a", "b"]),
    ] {
        let schema = session.collect(sql).await.unwrap().pop().unwrap().schema();
        let in_nanoseconds = schema
            .fields()
            .iter()
            .filter(|field| field.metadata().contains_key(UNIT_KEY));
        assert_eq!(
            in_nanoseconds.map(|field| field.name()).collect::<Vec<_>>(),
            expected,
            "{sql}"
        );
    }
}
