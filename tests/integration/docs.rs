//! The docs are true: their SQL runs, and the reference is the generated one.

use std::fs;

use crate::support::*;

#[test]
fn the_reference_is_up_to_date() {
    let committed = fs::read_to_string(source_path("docs/reference.md")).unwrap();
    assert!(
        Place::new().run(&["--reference"]).ok().out == committed,
        "run: cargo run -- --reference > docs/reference.md"
    );
}

#[test]
fn every_sql_example_runs() {
    let mut writer = everything(1);
    writer.tracepoint(
        "probe_app:handle",
        &[("unsigned long __probe_ip", 8)],
        "\"\"",
    );
    writer.tracepoint(
        "probe_app:handle__return",
        &[("unsigned long __probe_func", 8)],
        "\"\"",
    );
    writer.sample(Sample {
        chain: &[USER, demo::SORT],
        ..sample(200_000_000, APP, demo::SORT)
    });
    let place = Place::with(&writer);
    place.put("teams.csv", "comm,team\napp,storage\n");
    let pages = place
        .names_in(&source_path("docs"))
        .into_iter()
        .filter(|name| name.ends_with(".md"))
        .map(|name| format!("docs/{name}"));
    let mut count = 0;
    for page in pages.chain(["README.md".into()]) {
        let text = fs::read_to_string(source_path(&page)).unwrap();
        let blocks = text
            .split("```sql\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap());
        let inline = text
            .split('`')
            .filter(|span| span.starts_with("select ") && span.contains(" from "));
        for sql in blocks.chain(inline) {
            let outcome = place.run(&["-c", sql]);
            assert_eq!(outcome.status, Some(0), "{page}: {sql}\n{}", outcome.err);
            count += 1;
        }
    }
    assert!(count > 30);
}

#[test]
fn the_example_recording_has_function_names() {
    let rows = Place::new().rows_of(
        &[&source_path("examples/demo.data")],
        "select symbol, samples from hotspots limit 3",
    );
    assert_eq!(rows, DEMO_HOTSPOTS);
}

#[test]
fn help_completions_and_the_man_page_know_the_flags() {
    let place = Place::new();
    for flags in [
        &["--help"][..],
        &["--completions", "bash"],
        &["--completions", "zsh"],
        &["--completions", "fish"],
        &["--man"],
    ] {
        assert!(place.run(flags).ok().out.contains("kallsyms"), "{flags:?}");
    }
    assert_eq!(
        place.run(&["--version"]).ok().out,
        format!("perf-sql {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn every_recipe_of_the_cookbook_gives_rows() {
    let place = Place::with(&everything(1));
    place.put("teams.csv", "comm,team\napp,storage\n");
    let text = fs::read_to_string(source_path("docs/cookbook.md")).unwrap();
    let recipes: Vec<_> = text.split("```sql\n").skip(1).collect();
    assert!(recipes.len() >= 20);
    for recipe in recipes {
        let sql = recipe.split("```").next().unwrap();
        assert!(!place.rows(sql).is_empty(), "{sql}");
    }
}
