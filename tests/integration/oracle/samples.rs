//! Samples and their names against `perf script`.

use super::{Lab, nanoseconds};

pub const C: &str = "cc -O2 -g -fno-omit-frame-pointer -fno-optimize-sibling-calls -pthread -o work $PROGRAMS/work.c";

/// The part of a name that both demanglers spell alike.
pub fn comparable(name: &str) -> String {
    let mut depth = 0;
    let outside_brackets = name
        .split(" [clone")
        .next()
        .unwrap_or_default()
        .chars()
        .filter(|&c| {
            depth += i32::from("<({".contains(c)) - i32::from(">)}".contains(c));
            depth == 0 && (c.is_alphanumeric() || "_:@[".contains(c))
        });
    let plain: String = outside_brackets.collect();
    // We name an unknown frame by its file, and perf leaves the stub of an ifunc without a name.
    if plain.starts_with('[') || plain.ends_with("@plt") {
        String::new()
    } else {
        plain
            .rsplit("::")
            .find(|part| !part.is_empty())
            .unwrap_or_default()
            .into()
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn each_sample_equals_perf_scripts() {
    let lab = Lab::new();
    lab.sh(C);
    let recordings = [
        "$PERF record -e cpu-clock,page-faults -o perf.data ./work",
        "$PERF record -e task-clock -z -o - ./work > perf.data",
        "$PERF record -e cpu-clock --threads -o perf.data ./work",
        "$PERF record -e '{cpu-clock,page-faults}:S' -o perf.data ./work",
    ];
    for recording in recordings {
        let script = lab.sh(&format!("rm -rf perf.data; {recording}; $PERF script -G --ns -F comm,tid,time,period,event,ip,sym -i perf.data"));
        let theirs = script.lines().map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            let at = words
                .iter()
                .position(|word| word.ends_with(':') && word.contains('.'))
                .unwrap();
            let (time, event, ip) = (
                nanoseconds(words[at]).to_string(),
                words[at + 2].trim_end_matches(':'),
                format!("0x{}", words[at + 3]),
            );
            [
                &time,
                words[at - 1],
                event,
                words[at + 1],
                &ip,
                &comparable(words[at + 4]),
                &words[..at - 1].join(" "),
            ]
            .map(String::from)
            .to_vec()
        });
        let mut ours = lab.cells(
            "perf.data",
            "select time, tid, event, period, hex(ip), symbol, comm from samples",
        );
        ours.iter_mut().for_each(|row| row[5] = comparable(&row[5]));
        let mut theirs: Vec<_> = theirs.collect();
        ours.sort();
        theirs.sort();
        assert!(
            ours.len() > 500 && ours.len() == theirs.len(),
            "{recording}: {} against {}",
            ours.len(),
            theirs.len()
        );
        for (ours, theirs) in ours.iter().zip(&theirs) {
            // perf script forgets a thread's name once it has exited.
            let compared = if theirs[6].starts_with(':') { 6 } else { 7 };
            assert_eq!(ours[..compared], theirs[..compared], "{recording}");
        }
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn debug_information_is_found_in_every_form() {
    let lab = Lab::new();
    let forms = [
        ("-gz", "", true),
        ("-gsplit-dwarf", "", true),
        ("-gsplit-dwarf -gdwarf-4", "dwp -e work; rm *.dwo", true),
        ("-flto", "", true),
        ("", "cp work twin; dwz -m common work twin", true),
        ("", "objcopy --remove-section .debug_aranges work", true),
        (
            "",
            "objcopy --only-keep-debug work work.debug; strip work; objcopy --add-gnu-debuglink=work.debug work",
            true,
        ),
        (
            "",
            "objcopy --only-keep-debug work mini; strip -g mini; xz mini; strip work; objcopy --add-section .gnu_debugdata=mini.xz work",
            false,
        ),
    ];
    // The program's unit is not the first.
    let build = C.replace("-o work", "-o work first.c");
    for (index, (flags, after, has_dwarf)) in forms.into_iter().enumerate() {
        lab.sh(&format!(
            "mkdir {index}; cd {index}; echo 'int first(int x) {{ return x + 1; }}' > first.c; {build} {flags}\n{after}\n$PERF record -N -g -e cpu-clock -o perf.data ./work child"
        ));
        let found = lab.cells(&format!("{index}/perf.data"), "select bool_or(symbol = 'spin'), bool_or(symbol = 'inlined_step' and source_line = 18) from frames");
        assert_eq!(found, [["true", &has_dwarf.to_string()]], "{flags}{after}");
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn data_fields_are_named_wherever_their_types_are() {
    let lab = Lab::new();
    // The link to the shared file leads nowhere, as in a debug file that was copied or downloaded.
    let by_build_id = "dwz -m common -M gone fields twin; id=$(readelf -n common | sed -n 's/.*Build ID: //p'); \
        install -D common usr/lib/debug/.build-id/${id%${id#??}}/${id#??}.debug";
    let forms = [
        ("", ""),
        ("-gsplit-dwarf", ""),
        ("-flto", ""),
        ("-fdebug-types-section", ""),
        ("-fdebug-types-section -gdwarf-4", ""),
        ("", "dwz -m common fields twin"),
        ("", by_build_id),
    ];
    for (index, (flags, after)) in forms.into_iter().enumerate() {
        lab.sh(&format!(
            "mkdir {index}; cd {index}; cc -O1 -g {flags} -o fields $PROGRAMS/fields.c; cp fields twin\n{after}\n\
            $PERF record -N -d -c 1 -e page-faults:u -o perf.data ./fields"
        ));
        let found = lab.place.rows_of(
            &[&format!("{index}/perf.data"), "--symfs", &index.to_string()],
            "select data_field from mem_samples where data_symbol = 'stats' order by time",
        );
        assert_eq!(
            found,
            ["stats.per_cpu[0].hits", "stats.per_cpu[1].hits"],
            "{flags}{after}"
        );
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn diff_finds_a_planted_slowdown_in_a_real_program() {
    let lab = Lab::new();
    lab.sh("cc -O1 -pthread -o tree $PROGRAMS/tree.c; for run in 'a 1' 'b 1' 'slow 12'; do set -- $run; $PERF record -e cpu-clock:u -o $1 ./tree 400 $2; done");
    let grown = |after| {
        lab.place.rows_of(
            &["a", after],
            "select symbol from diff where significant and delta > 0",
        )
    };
    assert_eq!(
        (grown("b"), grown("slow")),
        (vec![], vec!["step_11".into()])
    );
}
