//! The jobs that are timed beside perf.

const REPORT: &str = "$PERF report --stdio --no-children -g none --no-inline";
const INLINED: &str = "$PERF script --inline -F period,ip,sym -i $FILE";
const CHILDREN: &str = "$PERF report --stdio --children -g none --no-inline -i $FILE";
const TYPES: &str = "REPORT -s type,typeoff -i $FILE";
/// Without a symbol, perf starts with the hottest function and goes on to the others.
const ANNOTATE: &str = "$PERF annotate --stdio -n -i $FILE 2>/dev/null";
/// The name, the recording, our arguments, and perf's command for the same answer.
pub fn all() -> Vec<(&'static str, &'static str, &'static str, Option<String>)> {
    let grouped = "-c 'select dso, symbol, sum(period) from samples group by 1, 2 order by 3 desc'";
    let csv = "--format csv -c 'select comm, tid, time, period, event, ip, symbol, dso from samples order by time'";
    let sorted = "--memory-limit 256M --format csv -c 'select count(*), max(place) from (select row_number() over (order by total, moment) as place \
        from (select time / 2 as moment, sum(period) as total from samples group by 1))'";
    let listings = "-c 'select symbol, samples, dso_address, instruction, source_line, source from instructions left join \
        (select function_id, symbol_offset, count(*) as samples from samples group by 1, 2) using (function_id, symbol_offset) \
        order by symbol, dso_address'";
    let perf = |command: &str| Some(command.replace("REPORT", REPORT));
    vec![
        (
            "`hotspots`",
            "2m.data",
            "-q hotspots",
            perf("REPORT -i $FILE"),
        ),
        (
            "group by dso and symbol",
            "2m.data",
            grouped,
            perf("REPORT --sort dso,sym -i $FILE"),
        ),
        (
            "`hotspots` of a `cargo build`",
            "cargo.data",
            "-q hotspots",
            perf("REPORT -i $FILE"),
        ),
        (
            "`inclusive` of the same",
            "cargo.data",
            "-q inclusive",
            perf(CHILDREN),
        ),
        ("`inclusive`", "2m.data", "-q inclusive", perf(CHILDREN)),
        ("`folded`", "2m.data", "-q folded", perf(INLINED)),
        (
            "`folded`, 64 threads",
            "2m.data",
            "-q folded --threads 64",
            None,
        ),
        (
            "`folded`, DWARF stacks of C",
            "dwarf.data",
            "-q folded",
            perf(INLINED),
        ),
        (
            "`folded`, DWARF stacks of Rust",
            "dwarf-rust.data",
            "-q folded",
            perf(INLINED),
        ),
        (
            "`folded`, DWARF stacks of GCC's C++ compiler",
            "dwarf-cpp.data",
            "-q folded",
            perf(INLINED),
        ),
        (
            "`hotspots` of `-z`",
            "z.data",
            "-q hotspots",
            perf("REPORT -i $FILE"),
        ),
        ("`folded` of `-z`", "z.data", "-q folded", perf(INLINED)),
        (
            "`folded` of `-z`, DWARF stacks of C",
            "dwarf-z.data",
            "-q folded",
            perf(INLINED),
        ),
        (
            "`--archive`, beside `perf script`",
            "2m.data",
            "--archive kept.$$ && rm -r kept.$$",
            perf("$PERF script -i $FILE"),
        ),
        (
            "`call_tree`, from 0.5%",
            "2m.data",
            "-q call_tree -p min_percent=0.5",
            perf(
                "$PERF report --stdio --no-children --no-inline -g graph,0.5,caller --sort comm -i $FILE",
            ),
        ),
        (
            "`c2c_summary`, `c2c` and `c2c_detail`",
            "memory.data",
            "-q c2c_summary -q c2c -q c2c_detail",
            perf("$PERF c2c report --stdio -i $FILE"),
        ),
        (
            "`c2c` of Arm SPE",
            "spe.data",
            "-q c2c",
            perf("$PERF c2c report --stdio -i $FILE"),
        ),
        ("`annotate`", "flat.data", "-q annotate", perf(ANNOTATE)),
        (
            "`annotate`, with the cost of calls",
            "2m.data",
            "-q annotate",
            perf(ANNOTATE),
        ),
        (
            "`annotate` of CPython, every sampled function",
            "python.data",
            listings,
            perf(ANNOTATE),
        ),
        (
            "`annotate` of CPython, one named function",
            "python.data",
            "-q annotate -p symbol=_PyEval_EvalFrameDefault",
            perf(&format!("{ANNOTATE} -s _PyEval_EvalFrameDefault")),
        ),
        (
            "the same, where perf adds lines and data types too",
            "python.data",
            "-q annotate -p symbol=_PyEval_EvalFrameDefault",
            perf(&format!(
                "{ANNOTATE} -s _PyEval_EvalFrameDefault -l --code-with-type"
            )),
        ),
        ("`data_types`", "flat.data", "-q data_types", perf(TYPES)),
        (
            "`data_types` of CPython",
            "python.data",
            "-q data_types",
            perf(TYPES),
        ),
        (
            "CSV in time order",
            "2m.data",
            csv,
            perf("$PERF script -G --ns -F comm,tid,time,period,event,ip,sym,dso -i $FILE"),
        ),
        (
            "`syscall_summary`",
            "calls.data",
            "-q syscall_summary",
            perf("$PERF trace -s -i $FILE"),
        ),
        (
            "`latency`",
            "latency.data",
            "-q latency",
            perf("$PERF report --latency --stdio -i $FILE"),
        ),
        (
            "`locks`",
            "locks.data",
            "-q locks",
            perf("$PERF lock contention -l -i $FILE 2>&1"),
        ),
        (
            "`allocation_sites`",
            "kmem.data",
            "-q allocation_sites",
            perf("$PERF kmem -i $FILE --caller stat"),
        ),
        (
            "`kwork`",
            "kwork.data",
            "-q kwork",
            perf("$PERF kwork -k irq,softirq,workqueue report -i $FILE"),
        ),
        (
            "`kvm_exits`",
            "kvm.data",
            "-q kvm_exits",
            perf("$PERF kvm -i $FILE stat report --stdio 2>&1"),
        ),
        (
            "`kvm_accesses`",
            "kvm.data",
            "-q kvm_accesses",
            perf("$PERF kvm -i $FILE stat report --stdio --event mmio 2>&1"),
        ),
        (
            "`parallelism`",
            "latency.data",
            "-q parallelism",
            perf("$PERF report --stdio -s parallelism -i $FILE"),
        ),
        (
            "`count(*)`",
            "tiny.data",
            "-c 'select count(*) from samples'",
            perf("$PERF report --stats -i $FILE"),
        ),
        (
            "`hotspots` of 200 recordings",
            "fleet",
            "-q hotspots",
            perf("for file in $FILE/*; do REPORT -i $file; done"),
        ),
        (
            "a filter on one of them",
            "fleet",
            "-c \"select symbol, count(*) from samples where recording = 'fleet/1.data' group by 1\"",
            None,
        ),
        (
            "`hotspots` of their archive",
            "fleet.archive",
            "-q hotspots",
            None,
        ),
        ("opening alone", "2m.data", "-c 'select 1'", None),
        (
            "first 10 rows of `trace`",
            "2m.data",
            "-c 'select * from trace order by time limit 10'",
            None,
        ),
        ("`hotspots`, a tenth", "200k.data", "-q hotspots", None),
        (
            "`hotspots`, one thread",
            "2m.data",
            "-q hotspots --threads 1",
            None,
        ),
        ("`hotspots`, ten times", "20m.data", "-q hotspots", None),
        (
            "`hotspots`, ten times, one thread",
            "20m.data",
            "-q hotspots --threads 1",
            None,
        ),
        ("`trace` as CSV", "2m.data", "-q trace --format csv", None),
        (
            "`trace` as CSV, ten times",
            "20m.data",
            "-q trace --format csv",
            None,
        ),
        (
            "group and sort under `--memory-limit 256M`, ten times",
            "20m.data",
            sorted,
            None,
        ),
    ]
}
