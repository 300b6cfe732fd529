//! Views answer for the recordings that are open.

use crate::support::*;

/// The rows of `sql` after `setup` ran on a recording of 2 samples, and one of 5 that starts later was opened.
fn after_reopening(setup: &str, sql: &str) -> Outcome {
    let (place, mut other) = (Place::with(&plain(2)), with_demo(&[event("cycles", 0)]));
    (0..5).for_each(|index| other.sample(sample(9000 + index, APP, demo::SORT)));
    place.put("other.data", other.file());
    place.put("teams.csv", "comm,team\napp,storage\n");
    place.feed(
        &["--format", "csv"],
        format!("{setup};\n.open other.data\n{sql}").as_bytes(),
    )
}

#[test]
fn a_view_is_planned_afresh() {
    let replaced = "create view a as select count(*) n from samples; create view b as from a; create or replace view a as select 0 n";
    assert_eq!(
        after_reopening(replaced, "select b.n, a.n from b, a").rows(),
        ["5,0"]
    );
    let on_itself = "create view a as from samples; create or replace view a as select * from a where elapsed > 0";
    assert_eq!(
        after_reopening(on_itself, "select count(*) from a").rows(),
        ["4"]
    );
    let hidden = "create view v as select samples from hotspots; create table hotspots as select 0 as samples";
    assert_eq!(
        after_reopening(hidden, "select v.samples, h.samples from v, hotspots h").rows(),
        ["5,0"]
    );
    let timed = "create view v as select count(*) from trace(since => 2ns, event => 'cycles')";
    assert_eq!(after_reopening(timed, "from v").rows(), ["3"]);
    let with_file = "create view v as select team, count(*) from samples join 'teams.csv' using (comm) group by 1";
    assert_eq!(after_reopening(with_file, "from v").rows(), ["storage,5"]);
}

#[test]
fn a_view_keeps_what_it_was_made_with() {
    let setup = ".set least=3\ncreate table t as select 7 as x; create view inner_view as select * from samples where elapsed >= $least;
        create view v as select count(*), max(x) from inner_view, t; drop view inner_view; drop table t;
        drop table if exists v;\n.set least=0\ncreate table t as select 8 as x";
    assert_eq!(
        after_reopening(setup, "select v.*, t.x from v, t").rows(),
        ["2,7,8"]
    );
    after_reopening(setup, "from inner_view").fails(1, "no table");
}
