//! Real runtimes, each running a function whose name is known. `PERF_SQL_RUNTIMES` names a conda environment
//! with .NET, a recent Go and Python 3.13.

use super::Lab;
use crate::support::provided;

impl Lab {
    fn with_runtimes() -> Self {
        provided("PERF_SQL_RUNTIMES");
        Self::new()
    }

    /// Checks that nine in ten of the chosen samples of perf.data meet a condition.
    #[track_caller]
    fn mostly(&self, condition: &str, chosen: &str) {
        let sql = format!(
            "select count(*) filter (where {condition}), count(*) from samples where {chosen}"
        );
        let [met, all] = [0, 1].map(|column| {
            self.cells("perf.data", &sql)[0][column]
                .parse::<u64>()
                .unwrap()
        });
        assert!(
            all > 20 && met * 10 >= all * 9,
            "{met} of {all}: {condition}"
        );
        self.place.check_self_periods("perf.data");
    }

    /// Removes what the recorded runtimes left in /tmp.
    fn tidy(&self) {
        for pid in self
            .cells("perf.data", "select distinct pid from samples")
            .concat()
        {
            self.sh(&format!(
                "rm -f /tmp/perf-{pid}.map /tmp/perfinfo-{pid}.map /tmp/jit-{pid}.dump /tmp/jitted-{pid}-*.so"
            ));
        }
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn node_is_named_by_its_map_and_by_its_jitdump() {
    let lab = Lab::new();
    lab.place.put("spin.js", "function busyLoop(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) % 1e9; return x }\nfor (let i = 0; i < 300; i++) busyLoop(1e5)");
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        lab.sh(&format!(
            "$PERF record -k mono -g -e cpu-clock -o perf.data node {flag} spin.js"
        ));
        let hottest = lab.cells(
            "perf.data",
            "select symbol, dso from hotspots where dso like '[JIT]%' limit 1",
        );
        _ = std::fs::remove_file(format!(
            "/tmp/perf-{}.map",
            hottest[0][1].rsplit(' ').next().unwrap()
        ));
        assert!(hottest[0][0].contains("busyLoop"), "{flag}: {hottest:?}");
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF and PERF_SQL_RUNTIMES"]
fn go_is_named_and_unwound_stripped_or_not() {
    let lab = Lab::with_runtimes();
    let source = "package main\nvar sink int\n//go:noinline\nfunc leaf() { for i := 0; i < 1e8; i++ { sink += i } }\n\
        //go:noinline\nfunc middle() { leaf(); sink++ }\nfunc main() { middle() }\n";
    lab.place.put("app.go", source);
    // The layout of the function table, and where it lies, differ between old and new releases and between linkers.
    for go in ["go", "$PERF_SQL_RUNTIMES/bin/go"] {
        for flags in [
            "",
            "-ldflags=-s",
            "-buildmode=pie -ldflags='-s -w'",
            "-ldflags='-s -w -linkmode=external'",
        ] {
            lab.sh(&format!(
                "CC=cc CGO_ENABLED=1 {go} build {flags} -o app app.go; $PERF record -e cpu-clock:u --call-graph dwarf -o perf.data ./app"
            ));
            let whole = "fold(stack) like 'runtime.goexit%;runtime.main;main.main;main.middle;main.leaf' and not stack_truncated";
            lab.mostly(whole, "dso = 'app'");
        }
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF and PERF_SQL_RUNTIMES"]
fn python_is_unwound_through_its_trampolines_and_told_to_use_dwarf() {
    let lab = Lab::with_runtimes();
    lab.place.put(
        "app.py",
        "def inner():\n    for _ in range(1000): sum(range(20000))\ndef outer(): inner()\nouter()\n",
    );
    let python = "$PERF_SQL_RUNTIMES/bin/python3.13";
    lab.sh(&format!("$PERF record -m 2048 -k mono -e cpu-clock -F 999 --call-graph dwarf,16384 -o perf.data {python} -X perf_jit app.py"));
    let check = || {
        let whole = "fold(stack) like '%py::outer%py::inner%' and not stack_truncated";
        lab.mostly(whole, "fold(stack) like '%builtin_sum%'");
    };
    check();
    lab.sh("$PERF inject --jit -i perf.data -o injected; mv injected perf.data");
    check();
    lab.tidy();

    lab.sh(&format!(
        "$PERF record -g -e cpu-clock:u -o perf.data {python} app.py"
    ));
    let advice = lab.cells(
        "perf.data",
        "select advice from health where problem = 'short stacks' and percent > 50",
    );
    assert!(
        advice[0][0].contains("without frame pointers")
            && advice[0][0].contains("--call-graph dwarf"),
        "{advice:?}"
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF and PERF_SQL_RUNTIMES"]
fn dotnet_is_named_in_its_memfd() {
    let lab = Lab::with_runtimes();
    lab.place.put(
        "app.cs",
        "using System.Runtime.CompilerServices;
        static class App {
            static long sink;
            [MethodImpl(MethodImplOptions.NoInlining)]
            static void Churn() { for (int i = 0; i < 1000000; i++) sink = sink * 31 + i; }
            static void Main() { for (int i = 0; i < 150; i++) Churn(); }
        }",
    );
    let home = "export DOTNET_ROOT=$PERF_SQL_RUNTIMES/lib/dotnet DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1; PATH=$DOTNET_ROOT:$PATH";
    lab.sh(&format!(
        r#"{home}; version=$(ls $DOTNET_ROOT/shared/Microsoft.NETCore.App)
        echo '{{"runtimeOptions": {{"framework": {{"name": "Microsoft.NETCore.App", "version": "'$version'"}}}}}}' > app.runtimeconfig.json
        dotnet $DOTNET_ROOT/sdk/*/Roslyn/bincore/csc.dll -optimize -out:app.dll app.cs \
            -r:$(ls $DOTNET_ROOT/packs/Microsoft.NETCore.App.Ref/*/ref/*/System.Runtime.dll)"#
    ));
    // A perf map with a jitdump, which this runtime leaves unfinished, and a perf map alone.
    for files in [1, 3] {
        lab.sh(&format!("{home}; DOTNET_PerfMapEnabled={files} $PERF record -k mono -g -e cpu-clock -o perf.data dotnet app.dll"));
        lab.mostly("symbol like '%Churn%'", "dso like 'memfd%'");
        lab.tidy();
    }
}
