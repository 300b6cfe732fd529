//! Whole C libraries, decoded by us and by objdump.

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use perf_recording::symbols::{
    code::{
        disassembly::Code,
        instruction::{Instruction, Machine, Syntax},
    },
    elf::file::Elf,
};

/// By address, each instruction of `.text` without its comment.
fn by_objdump(objdump: &str, library: &str) -> BTreeMap<u64, String> {
    let flags = ["-dz", "--no-show-raw-insn", "-j", ".text", library];
    let output = Command::new(objdump).args(flags).output().unwrap();
    let line = |line: &str| {
        let (address, text) = line.trim().split_once(":\t")?;
        Some((u64::from_str_radix(address, 16).ok()?, bare(text)))
    };
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().filter_map(line).collect()
}

fn bare(text: &str) -> String {
    let words = text.split_whitespace();
    let is_remark = |word: &&str| word.starts_with(['<', '/']) || *word == "#";
    Vec::from_iter(words.take_while(|word| !is_remark(word))).join(" ")
}

/// Checks the boundaries and the targets, and returns the shares of instructions that decode, and that are spelled alike.
fn compare(objdump: &str, library: &str) -> (f64, f64) {
    let elf = Elf::open(PathBuf::from(library)).expect(library);
    let (start, bytes) = elf.section(".text").unwrap();
    let machine = Machine::of(elf.architecture).unwrap();
    let code = Code {
        machine,
        start,
        bytes,
    };
    let (ours, theirs) = (code.instructions(), by_objdump(objdump, library));
    assert!(theirs.len() > 50_000, "{library}");
    let (mut decoded, mut alike) = (0, 0);
    for (own, (&address, text)) in ours.iter().zip(&theirs) {
        let spelled = code.text(own, Syntax::Att, |_| None);
        assert_eq!(own.address, address, "{library}: {text}");
        if let Instruction {
            flow,
            reference: None,
            ..
        } = own
            && let Some(target) = flow.target()
        {
            assert!(
                text.ends_with(&format!("{target:x}")),
                "{library}: {own:x?} is {text}"
            );
        }
        decoded += usize::from(spelled.mnemonic.is_some());
        alike += usize::from(bare(&spelled.whole) == *text);
    }
    assert_eq!(ours.len(), theirs.len(), "{library}");
    println!(
        "{library}: {} instructions, {decoded} decoded, {alike} spelled alike",
        ours.len()
    );
    let share = |count| count as f64 / ours.len() as f64;
    (share(decoded), share(alike))
}

#[test]
#[ignore = "needs objdump, and Debian's C library of 32 and 64 bits"]
fn x86_code_is_divided_and_spelled_as_by_objdump() {
    for library in [
        "/usr/lib/x86_64-linux-gnu/libc.so.6",
        "/usr/lib/x86_64-linux-gnu/libm.so.6",
        "/usr/lib32/libc.so.6",
    ] {
        let (decoded, alike) = compare("objdump", library);
        assert!(
            decoded == 1.0 && alike > 0.95,
            "{library}: {decoded}, {alike}"
        );
    }
}

#[test]
#[ignore = "needs Debian's binutils and C libraries for aarch64 and riscv64"]
fn risc_code_is_divided_as_by_objdump() {
    for system in ["aarch64-linux-gnu", "riscv64-linux-gnu"] {
        let library = format!("/usr/{system}/lib/libc.so.6");
        let (decoded, _) = compare(&format!("{system}-objdump"), &library);
        assert!(decoded > 0.999, "{library}: {decoded}");
    }
}
