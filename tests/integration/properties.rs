//! Seeded property tests: results do not depend on how the work is divided, and no input causes a panic.

use perf_recording::exercise as targets;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::support::*;

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Braces mark where a table is read, so that the same statement can run with and without pushdown.
const STATEMENTS: [&str; 10] = [
    "select * from {samples} where tid = TID and time between 3000 and TIME",
    "select time, sample_id, comm from {samples} where event <> 'mem' order by time, sample_id limit 50",
    "select comm, symbol, count(*), count(addr), sum(period), sum(period * 2), min(cpu), count(distinct tid) from {samples} group by 1, 2 order by 1, 2",
    "select count(*), sum(weight), sum(period) filter (where symbol = 'sort') from {samples} where elapsed < TIME and dso = 'demo'",
    "select count(*), sum(period) from {samples} where tid = 99",
    "select tid, avg(weight), avg(weight) filter (where cpu > 1), count(weight), sum(weight), avg(period), avg(cpu), max(cpu) from {samples} group by 1 order by 1",
    "select symbol, inlined, sum(period), sum(depth), count(*) from {frames} where tid = TID group by 1, 2 order by 1, 2",
    "select symbol, source_line, count(*) from {frames} where not inlined and not repeated group by 1, 2 order by 1, 2",
    "select stack_id, line_id, level, count(*) from {mem_samples} where local_hitm or is_store group by 1, 2, 3 order by 1, 2, 3",
    "select type, event, count(*), sum(size) from {records} where type <> 'FORK' and time < TIME group by 1, 2 order by 1, 2",
];

fn mutations() -> impl Strategy<Value = Vec<(prop::sample::Index, Vec<u8>)>> {
    let bytes = prop_oneof![
        prop::collection::vec(any::<u8>(), 1..3),
        Just(vec![0; 8]),
        Just(vec![0xff; 8]),
        Just(vec![0x7f; 2])
    ];
    prop::collection::vec((any::<prop::sample::Index>(), bytes), 1..12)
}

fn mutated(mut bytes: Vec<u8>, changes: &[(prop::sample::Index, Vec<u8>)]) -> Vec<u8> {
    for (at, new) in changes {
        let at = at.index(bytes.len());
        bytes[at..]
            .iter_mut()
            .zip(new)
            .for_each(|(old, new)| *old = *new);
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn results_do_not_depend_on_threads_chunks_or_pushdown(seed: u64, threads in 2..9u32, chunk in 64..4000u32, tid in 10..13u32, time in 3000..14_000u32) {
        let place = Place::with(&everything(seed));
        let script = STATEMENTS.join(";").replace("TID", &tid.to_string()).replace("TIME", &time.to_string());
        let pushed = script.replace(['{', '}'], "");
        // Nothing is pushed through a limit.
        let unpushed = script.replace('{', "(select * from ").replace('}', " limit 1_000_000)");
        let (threads, chunk) = (threads.to_string(), chunk.to_string());
        let expected = place.rows_of(&["--threads", "1"], &unpushed);
        prop_assert!(expected.len() > 80);
        prop_assert_eq!(&place.rows_of(&["--threads", "1"], &pushed), &expected);
        prop_assert_eq!(&place.rows_of(&["--threads", &threads, "--chunk-size", &chunk], &pushed), &expected);
        let queries = "select * from trace; select * from sched_slices; select * from syscall_spans; select * from c2c; select * from inclusive";
        prop_assert_eq!(place.rows_of(&["--threads", &threads, "--chunk-size", &chunk], queries), place.rows_of(&["--threads", "1"], queries));
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_mutated_recording_causes_no_panic(changes in mutations(), variant in 0..3usize) {
        let mut writer = everything(1);
        writer.data.truncate(writer.offsets[40]);
        targets::recording(&mutated([writer.file(), writer.pipe(), writer.compressed(83, 500).file()][variant].clone(), &changes));
    }

    #[test]
    fn a_mutated_trace_causes_no_panic(changes in mutations()) {
        targets::recording(&mutated(spe::contention(30, 200).file(), &changes));
    }

    #[test]
    fn a_mutated_stream_of_spe_gives_the_same_records_wherever_it_is_cut(changes in mutations(), cut in 1..200usize) {
        let stream = mutated(spe::bytes_of(spe::operations(30).map(|(_, operation)| operation)), &changes);
        let (whole, in_pieces) = (targets::spe_records(&stream, stream.len()), targets::spe_records(&stream, cut));
        // A change spoils no more than two records, and the one after them.
        prop_assert!(whole.len() + 3 * changes.len() >= 30);
        prop_assert_eq!(whole, in_pieces);
    }

    #[test]
    fn mutated_side_files_cause_no_panic(changes in mutations()) {
        let writer = everything(1);
        let file = writer.file();
        let start = file.windows(8).position(|window| window == b"Dtracing").unwrap() - 2;
        targets::tracing_data(&mutated(file[start..].into(), &changes));
        targets::kallsyms(&mutated(b"ffffffff81000000 T _text\nffffffffc0000000 t poll\t[card]\n".into(), &changes));
        targets::perf_map(&mutated(b"5000 10 first\n5008 ffffffffffff second\n".into(), &changes));
        let dump = writer.bytes().halves(&[0x4A69_5444, 1, 40, 62, 0, 10]).words(&[1, 0]).halves(&[0, 64]).words(&[5, 0, 64, 64, 16, 1]).name("f");
        targets::jitdump(&mutated(dump.all, &changes));
    }

    #[test]
    fn a_mutated_binary_causes_no_panic(changes in mutations(), machine in prop::sample::select(&[3u8, 62, 62, 183, 243])) {
        const E_MACHINE: usize = 18;
        const CODE: usize = 0x1000;
        let mut bytes = demo_bytes();
        bytes[E_MACHINE] = machine;
        // Most of the file is padding, so the changes go to its code, and to its DWARF at the end.
        let dwarf = bytes.len() - 4500;
        for part in [CODE..CODE + 0x350, dwarf..bytes.len()] {
            let changed = mutated(bytes[part.clone()].into(), &changes);
            bytes[part].copy_from_slice(&changed);
        }
        targets::binary(&bytes);
    }

    #[test]
    fn a_mutated_name_causes_no_panic(changes in mutations()) {
        let names = [
            "_D3std4conv__T2toTHAyaiVAyaa2_6869Vde8PN3S_D1a1bFZvZQBpFNaKSQCh3fooDFiZvZQk",
            "Lapp/Cart;total([Ljava/lang/String;I)J",
            "camlShop__cart__$2b$2b_205",
        ];
        names.into_iter().for_each(|name| targets::name(&mutated(name.into(), &changes)));
    }
}
