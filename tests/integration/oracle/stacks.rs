//! Stacks against `perf script`, and against objdump where they have frames that perf's lack.

use std::collections::{HashMap, HashSet};

use super::{
    Lab, nanoseconds,
    samples::{C, comparable},
};

const CPP: &str = "c++ -O2 -g -fno-omit-frame-pointer -o work $PROGRAMS/work.cpp";
/// rustc links with lld, whose file offsets differ from the addresses.
const RUST: &str = "rustc -O -g -C force-frame-pointers=yes -o work $PROGRAMS/work.rs";

/// A frame of perf's.
struct Printed {
    ip: u64,
    name: String,
}

#[derive(Clone, Debug)]
struct Frame {
    ip: u64,
    name: String,
    file: String,
    in_file: Option<u64>,
}

impl Frame {
    /// perf has a helper program that reads it.
    fn is_in_32_bit_vdso(&self) -> bool {
        self.file == "[vdso]" && self.ip >> 32 == 0
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

/// By time and tid, each stack's frames, leaf first.
fn perf_stacks(script: &str) -> HashMap<(u64, String), Vec<Printed>> {
    let frame = |line: &str| {
        let (ip, symbol) = line.trim().split_once(' ')?;
        // perf credits a call that ends a function to the start of the next one.
        let name = symbol
            .rsplit_once("+0x")
            .filter(|(_, offset)| *offset != "0")
            .map_or("", |(name, _)| name);
        Some(Printed {
            ip: hex(ip).filter(|&ip| ip != 0 && ip != u64::MAX)?,
            name: comparable(name),
        })
    };
    let stack = |block: &str| {
        let mut lines = block.lines().filter(|line| !line.is_empty());
        let (tid, time) = lines.next()?.trim().split_once(' ')?;
        Some((
            (nanoseconds(time.trim()), tid.into()),
            lines.filter_map(frame).collect(),
        ))
    };
    script.split("\n\n").filter_map(stack).collect()
}

/// What objdump shows of one file.
#[derive(Default)]
struct Code {
    /// By address.
    function_starts: Vec<u64>,
    /// By return address, the function that is called, where the instruction names one.
    calls: HashMap<u64, Option<u64>>,
    /// Functions that may jump on to another.
    jumping: HashSet<u64>,
}

impl Code {
    fn read(listing: &str) -> Self {
        let (mut code, mut call) = (Self::default(), None);
        for line in listing.lines() {
            let words: Vec<_> = line
                .split_whitespace()
                .filter(|word| !["addr32", "bnd", "notrack"].contains(word))
                .collect();
            let Some(address) = words
                .first()
                .and_then(|word| hex(word.trim_end_matches(':')))
            else {
                continue;
            };
            code.calls
                .extend(call.take().map(|target| (address, target)));
            match words[1..] {
                [label] if label.ends_with(">:") => code.function_starts.push(address),
                ["call", target, ..] => {
                    call = Some(hex(target).filter(|_| !line.contains(['+', '-'])))
                }
                [jump, ..]
                    if jump.starts_with('j') && (line.contains('*') || !line.contains('+')) =>
                {
                    code.jumping.extend(code.function_starts.last());
                }
                _ => {}
            }
        }
        code
    }

    fn function_of(&self, address: u64) -> Option<u64> {
        self.function_starts
            .iter()
            .copied()
            .rfind(|&start| start <= address)
    }
}

struct Judge<'a> {
    lab: &'a Lab,
    files: HashMap<String, Code>,
}

impl Judge<'_> {
    /// Whether `caller` is where a call returns to that can have led to `callee`.
    fn has_called(&mut self, caller: &Frame, callee: &Frame) -> bool {
        let Some(address) = caller.in_file.filter(|_| caller.file.starts_with('/')) else {
            return false;
        };
        let listing = || {
            Code::read(
                &self
                    .lab
                    .sh(&format!("objdump -d --no-show-raw-insn '{}'", caller.file)),
            )
        };
        let code = self
            .files
            .entry(caller.file.clone())
            .or_insert_with(listing);
        code.calls.get(&address).is_some_and(|target| {
            let inside = callee
                .in_file
                .filter(|_| callee.file == caller.file)
                .and_then(|at| code.function_of(at - 1));
            let own = callee.in_file.filter(|_| callee.file == caller.file);
            target.is_none_or(|target| {
                [inside, own].contains(&Some(target)) || code.jumping.contains(&target)
            })
        })
    }

    /// Ours must have each of perf's frames that has a name. They may have more, where perf's unwinder stops or falls
    /// back on frame pointers, but the code must vouch for each of those.
    fn accepts(&mut self, ours: &[Frame], theirs: &[Printed]) -> bool {
        let mut theirs = theirs.iter().peekable();
        for (depth, frame) in ours.iter().enumerate() {
            // Where perf unwinds a dump, it prints a return address less one.
            let is_same = |their: &&Printed| {
                [frame.ip, frame.ip.wrapping_sub(1)].contains(&their.ip)
                    && (their.name.is_empty()
                        || their.name == frame.name
                        || frame.is_in_32_bit_vdso())
            };
            // The first user frame is the sampled pc, which perf drops if no mapping holds it.
            let mut is_vouched =
                |callee: &Frame| callee.ip >> 63 > frame.ip >> 63 || self.has_called(frame, callee);
            if theirs.next_if(is_same).is_none()
                && !ours[..depth].last().is_some_and(&mut is_vouched)
            {
                return false;
            }
        }
        theirs.all(|their| their.name.is_empty())
    }
}

fn check_stacks(build: &str, call_graph: &str) {
    let lab = Lab::new();
    lab.sh(&format!(
        "{build}; $PERF record -m 2048 -e cpu-clock -F 3000 --call-graph {call_graph} -o perf.data ./work"
    ));
    lab.place.check_self_periods("perf.data");
    let theirs = perf_stacks(&lab.sh("$PERF script --ns --no-inline -F tid,time,ip,sym,symoff"));
    let paths: HashMap<_, _> = lab
        .cells("perf.data", "select dso, path from dsos")
        .into_iter()
        .map(|row| (row[0].clone(), row[1].clone()))
        .collect();
    let mut ours = HashMap::<_, Vec<_>>::new();
    for row in lab.cells(
        "perf.data",
        "select time, tid, ip, symbol, dso, dso_address from frames where not inlined",
    ) {
        let (name, file) = (
            comparable(&row[3]),
            paths.get(&row[4]).cloned().unwrap_or_default(),
        );
        let frame = Frame {
            ip: row[2].parse().unwrap(),
            name,
            file,
            in_file: row[5].parse().ok(),
        };
        ours.entry((row[0].parse().unwrap(), row[1].clone()))
            .or_default()
            .push(frame);
    }
    let mut judge = Judge {
        lab: &lab,
        files: HashMap::new(),
    };
    let differing: Vec<_> = theirs
        .iter()
        .filter(|(key, frames)| !judge.accepts(&ours[key], frames))
        .collect();
    let deep: Vec<_> = theirs
        .iter()
        .filter(|(_, frames)| frames.len() > 2)
        .collect();
    let shown = differing.iter().take(3).map(|(key, frames)| {
        (
            &ours[key],
            Vec::from_iter(frames.iter().map(|it| (it.ip, &it.name))),
        )
    });
    assert!(
        deep.len() > 200 && differing.len() * 200 <= theirs.len(),
        "{} of {} differ: {:x?}",
        differing.len(),
        theirs.len(),
        Vec::from_iter(shown)
    );
    eprintln!(
        "{call_graph}: {} of {} stacks agree with perf",
        theirs.len() - differing.len(),
        theirs.len()
    );

    // The comparison itself must notice an invented frame: here the leaf once more, as the root.
    let is_noticed = |(key, frames): &&(_, &Vec<Printed>)| {
        let stack: &Vec<Frame> = &ours[*key];
        !judge.accepts(&[&stack[..], &stack[..1]].concat(), frames)
    };
    assert!(deep.iter().filter(is_noticed).count() * 10 > deep.len() * 9);
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn c_stacks_agree_with_perf() {
    ["fp", "fp,defer", "dwarf,32768"]
        .into_iter()
        .for_each(|call_graph| check_stacks(C, call_graph));
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn dumps_unwind_without_frame_pointers() {
    let plain = "cc -O2 -g -pthread -o work $PROGRAMS/work.c";
    // Only .debug_frame describes the program, and with LD_BIND_NOT every call goes through the dynamic linker.
    for variant in [
        "",
        "-static -fno-asynchronous-unwind-tables",
        "-Wl,-z,lazy; export LD_BIND_NOT=1",
    ] {
        check_stacks(&format!("{plain} {variant}"), "dwarf,32768");
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_stack_that_reaches_the_dynamic_linkers_entry_is_whole() {
    let lab = Lab::new();
    lab.sh("$PERF record -m 2048 -c 1 -e page-faults:u --call-graph dwarf,32768 -o perf.data true");
    // A fault on a new page of the stack itself has no dump.
    let ends = "select distinct stack_status from samples \
                where array_has(stack, '_dl_start') and stack_status not like 'the stack dump ends%'";
    assert_eq!(lab.cells("perf.data", ends), [["ok"]]);
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn cpp_stacks_agree_with_perf() {
    ["fp", "dwarf"]
        .into_iter()
        .for_each(|call_graph| check_stacks(CPP, call_graph));
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn rust_stacks_agree_with_perf() {
    ["fp", "dwarf"]
        .into_iter()
        .for_each(|call_graph| check_stacks(RUST, call_graph));
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_32_bit_program_agrees_with_perf_and_has_its_own_system_calls() {
    check_stacks(
        "cc -m32 -idirafter /usr/include/x86_64-linux-gnu -O2 -g -fno-omit-frame-pointer -pthread -o work $PROGRAMS/work.c",
        "fp",
    );
    let lab = Lab::new();
    lab.sh("cc -m32 -idirafter /usr/include/x86_64-linux-gnu -O2 -g -pthread -o work $PROGRAMS/work.c
        $PERF record -m 2048 -e cpu-clock -e raw_syscalls:sys_enter/call-graph=no/ --call-graph dwarf,32768 -o perf.data ./work child");
    // The handler runs once in each of ten rounds, and the kernel is entered through the vdso.
    let stacks = "select bool_or(fold(stack) like '%main;worker;%on_signal;spin%'), \
        bool_or(fold(stack) like '%main;worker;use_kernel;%' and mode = 'kernel') from samples";
    assert_eq!(lab.cells("perf.data", stacks), [["true", "true"]]);
    assert_eq!(
        lab.cells(
            "perf.data",
            "select count(*) from syscall_spans where name = 'tgkill'"
        ),
        [["10"]]
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn the_sampled_kernel_function_leads_a_chain_of_user_frames() {
    let lab = Lab::new();
    lab.sh(&format!(
        "{C}; $PERF record -e cpu-clock -g --user-callchains -o perf.data ./work child"
    ));
    lab.place.check_self_periods("perf.data");
    assert_eq!(
        lab.cells(
            "perf.data",
            "select count(*) > 0 from samples where mode = 'kernel'"
        ),
        [["true"]]
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn stacks_of_fibers_and_of_musl_are_whole() {
    let lab = Lab::new();
    for (build, roots) in [
        ("cc -DFIBER", &["__start_context;fiber;spin"][..]),
        (
            "musl-gcc",
            &["[libc.so];main;spin", "[libc.so];thread;spin"],
        ),
        (
            "musl-gcc -static",
            &["libc_start_main_stage2;main;spin", "start;thread;spin"],
        ),
    ] {
        lab.sh(&format!("{build} -O1 -g -o roots $PROGRAMS/roots.c; $PERF record -e cpu-clock:u --call-graph dwarf -o perf.data ./roots"));
        let found = lab.cells(
            "perf.data",
            "select distinct fold(stack), stack_status from samples where symbol = 'spin' order by 1",
        );
        assert_eq!(
            found,
            Vec::from_iter(roots.iter().map(|root| [*root, "ok"])),
            "{build}"
        );
    }
}
