//! The members that compiled code touches are those that its source names.

use std::{collections::BTreeSet, fs};

use crate::support::*;

/// For each function of a program, the members that the comment before it lists, as `type: member`.
fn promised(source: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(source_path(&format!("tests/programs/{source}"))).unwrap();
    let mut members = BTreeSet::new();
    for case in text.split("\n//=").skip(1) {
        let (list, code) = case.split_once('\n').unwrap();
        let head = code.lines().find(|line| !line.starts_with('#')).unwrap();
        let function = head
            .split('(')
            .next()
            .unwrap()
            .rsplit([' ', '*'])
            .next()
            .unwrap();
        members.insert(function.to_owned());
        for (kind, names) in list.split(';').filter_map(|group| group.split_once(": ")) {
            members.extend(
                names
                    .split(", ")
                    .map(|name| format!("{function},{},{name}", kind.trim())),
            );
        }
    }
    members
}

fn check(source: &str, builds: &[&str]) {
    let expected = promised(source);
    let functions = expected
        .iter()
        .filter(|line| !line.contains(','))
        .map(|name| &**name)
        .collect();
    for build in builds {
        let place = Place::new();
        let source = source_path(&format!("tests/programs/{source}"));
        let home = std::env::home_dir().unwrap();
        let rustup = format!(
            "export RUSTUP_HOME=\"${{RUSTUP_HOME:-{}/.rustup}}\"",
            home.display()
        );
        place.sh(&format!("{rustup}; {build} -o app {source}")).ok();
        place.put("perf.data", sampled_all_over(&place, &functions).file());
        let found = place.rows(
            "select symbol || ',' || data_type || ',' || data_path from samples where data_path is not null \
             union select symbol from samples",
        );
        let found: BTreeSet<_> = found
            .iter()
            .map(|row| row.trim_matches('"').to_owned())
            .collect();
        let differences: Vec<_> = found
            .symmetric_difference(&expected)
            .map(|it| (expected.contains(it), it))
            .filter(|(_, it)| !it.ends_with('?') && !expected.contains(&format!("{it}?")))
            .collect();
        assert!(
            differences.is_empty(),
            "{build}: true for what is missing: {differences:#?}"
        );
    }
}

#[test]
#[ignore = "needs gcc and clang, and gcc for aarch64"]
fn members_in_c() {
    check(
        "orders.c",
        &[
            "gcc -O2 -g",
            "gcc -O0 -g",
            "gcc -O2 -gdwarf-4 -fno-pie -no-pie -fno-omit-frame-pointer",
            "gcc -O2 -g -gsplit-dwarf -fPIC -shared -fno-semantic-interposition",
            "gcc -O2 -g -flto",
            "clang -O2 -g -Wl,--build-id",
            "aarch64-linux-gnu-gcc-12 -O2 -g",
            "aarch64-linux-gnu-gcc-12 -O0 -g -fPIC",
            "clang --target=aarch64-linux-gnu -O2 -g -Wl,--build-id",
        ],
    );
}

#[test]
#[ignore = "needs g++ and clang++, and g++ for aarch64"]
fn members_in_cpp() {
    check(
        "orders.cpp",
        &[
            "g++ -O2 -g",
            "g++ -O2 -g -fdebug-types-section",
            "clang++ -O2 -g -Wl,--build-id",
            "aarch64-linux-gnu-g++-12 -O2 -g -march=armv8.1-a",
        ],
    );
}

#[test]
#[ignore = "needs rustc"]
fn members_in_rust() {
    check("orders.rs", &["rustc --edition 2024 -O -g"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn false_sharing_on_the_heap_has_the_names_of_members() {
    let place = Place::new();
    place.put(
        "app.c",
        "struct queue { long head; char flag; long tail; char name[48]; };
         void pop(struct queue *queue) { queue->head++; }
         void push(struct queue *queue) { queue->tail++; }
         int main(void) {}",
    );
    place
        .sh("cc -O2 -g -fcf-protection=none -Wl,--build-id -o app app.c")
        .ok();
    let (mut writer, code) = with_app(
        &place,
        &[event("mem", field::MEMORY)],
        &["pop", "push"].into(),
    );
    writer.fork(0, APP, (10, 11));
    for (task, function, offset, sources) in [
        (APP, &code[0], 0, &[source::LOCAL_HITM, source::STORE][..]),
        (
            (10, 11),
            &code[1],
            16,
            &[
                source::LOCAL_HITM,
                source::REMOTE_HITM,
                source::L1,
                source::STORE,
            ],
        ),
    ] {
        for &source in sources {
            writer.sample(Sample {
                addr: HEAP + offset,
                source,
                ..sample(5, task, function.start)
            });
        }
    }
    place.put("perf.data", writer.file());
    place.gives(
        "select line_offset, data_type, data_member, tid from c2c_detail",
        &["0,struct queue,head,10", "16,struct queue,tail,11"],
    );
    place.gives(
        "select data_type, data_member, samples from data_types",
        &["struct queue,tail,4", "struct queue,head,2"],
    );
    for query in ["type_layout", "type_layout(data_type => 'queue')"] {
        place.gives(
            &format!("select member_offset, size, data_member, member_type, loads, stores, hitms, border from {query}"),
            &[
                "0,8,head,long int,1,1,1,starts line 0",
                "8,1,flag,char,0,0,0,\"\"",
                "9,7,,(hole),0,0,0,\"\"",
                "16,8,tail,long int,3,1,2,\"\"",
                "24,48,name,char[48],0,0,0,reaches into line 1",
            ],
        );
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_late_sample_has_the_member_of_the_addition_before_it_under_any_typedef() {
    const PAGE_FAULTS: u64 = 2;
    let place = Place::new();
    let add = "{ __asm__(\"add %1, %0; inc %0\" : \"+r\"(sum) : \"m\"(it->b)); return sum; }";
    place.put(
        "app.c",
        format!(
            "typedef struct pair {{ long a, b; }} pair_t; int main(void) {{}}
             long plain(struct pair *it, long sum) {add} long aliased(pair_t *it, long sum) {add}"
        ),
    );
    place
        .sh("cc -O2 -g -fno-ipa-icf -fcf-protection=none -Wl,--build-id -o app app.c")
        .ok();
    let events = [
        event("cpu-clock", 0),
        Event {
            config: PAGE_FAULTS,
            ..event("page-faults", 0)
        },
    ];
    let (mut writer, code) = with_app(&place, &events, &["plain", "aliased"].into());
    for address in code.into_iter().flatten() {
        (0..2).for_each(|event| {
            writer.sample(Sample {
                event,
                ..sample(5, APP, address)
            })
        });
    }
    place.put("perf.data", writer.file());
    place.gives(
        "select distinct event, mnemonic, data_member from samples where data_type is not null order by all",
        &["cpu-clock,add,b", "cpu-clock,inc,b", "page-faults,add,b"],
    );
    place.gives(
        "select count(distinct data_type), count(distinct type_id) from samples",
        &["2,1"],
    );
    place.gives("select samples from data_types", &["4", "2"]);
    for name in ["pair", "pair_t"] {
        let layout = format!("select data_type, samples from type_layout(data_type => '{name}')");
        place.gives(&layout, &["struct pair,0", "struct pair,6"]);
    }
}
