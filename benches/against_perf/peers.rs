//! Stacks with their names, beside the other programs that read them from perf.data.

use crate::{measure, recordings::make};

const OURS: &str = "$OURS $FILE -q folded -o peer.folded";
const SAMPLY: &str =
    "${PERF_SQL_SAMPLY:-samply} import $FILE --save-only --unstable-presymbolicate -o peer.json";
const HOTSPOT: &str = "${PERF_SQL_PERFPARSER:-/usr/lib/$(uname -m)-linux-gnu/libexec/hotspot-perfparser} --input $FILE >peer.stream";

pub fn run() {
    println!(
        "\n| stacks | seconds | samply | faster | hotspot's parser | faster |\n|---|--:|--:|--:|--:|--:|"
    );
    for (name, file) in [
        ("2 million, by frame pointer", "2m.data"),
        ("a `cargo build`", "cargo.data"),
        ("DWARF, C", "dwarf.data"),
        ("DWARF, Rust", "dwarf-rust.data"),
        ("DWARF, GCC's C++ compiler", "dwarf-cpp.data"),
    ] {
        make(file);
        let figures = measure(&[OURS, SAMPLY, HOTSPOT].map(String::from), file);
        let ours = figures[0].0;
        let [samply, hotspot] =
            [1, 2].map(|peer| format!("{:.3} | {:.1}x", figures[peer].0, figures[peer].0 / ours));
        println!("| {name} | {ours:.3} | {samply} | {hotspot} |");
    }
}
