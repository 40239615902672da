"""What differs between releases of Proteus and of its benchmarks, with shell scripts in their place."""

import pytest

from kernelfold import cli
from kernelfold.analysis.folder import Results
from kernelfold.profilers import formats
from kernelfold.profilers.names import identify

STATISTICS = "echo '[proteus][JitEngineDevice] MemoryCache rank 0 HashValue 42 NumExecs 10 NumHits 9'"
RELEASES = {
    "2026.07": f'case "$PROTEUS_TRACE_OUTPUT" in *cache-stats*) {STATISTICS};; esac',
    "2026.03": f"""[ -z "$PROTEUS_TRACE_OUTPUT" ] && {STATISTICS} && exit
        echo "Unknown PROTEUS_TRACE_OUTPUT token: $PROTEUS_TRACE_OUTPUT" >&2; exit 1""",
    "2026.01": f"""[ -z "$PROTEUS_TRACE_OUTPUT" ] && {STATISTICS} && exit
        echo "  what():  stoi" >&2; kill -ABRT $$""",
}
BUILT = """
[G.config]
path = "."
exe = "toy"
build.cpu.command = "echo $CC,$CXX >> builds; install toy.sh toy"
[G.one]
"""


def build(project, script, more=""):
    project.write("toy.sh", f"#!/bin/sh\n{script}\n")
    project.write("benchmark.toml", BUILT + more)


def jit_records(project):
    return [record for record in project.records() if record.mode == "jit"]


@pytest.mark.parametrize("release", RELEASES)
def test_every_release_gives_its_statistics(project, release):
    build(project, RELEASES[release])
    assert project.drive("-r", "2") == 0, project.out
    rows = project.rows("cpu-one-jit-caching-direct.csv")
    assert [(row["HashValue"], row["NumHits"]) for row in rows] == [("42", "9")] * 2
    assert "statistics" not in project.err


def test_the_users_own_tracing_stays_and_missing_statistics_are_pointed_out(project, monkeypatch):
    monkeypatch.setenv("PROTEUS_TRACE_OUTPUT", "kernel-trace")
    build(project, "echo $PROTEUS_TRACE_OUTPUT >&2")
    assert project.drive("-r", "1") == 0
    assert jit_records(project)[0].stderr == "kernel-trace;cache-stats\n"
    assert "none of Proteus's cache statistics" in project.err


def test_cache_files_of_any_rank_and_kind_are_counted(project):
    names = ["0-cache-jit-1.o", "12-cache-jit-2.so", "cache-jit-3.o", "0-cache-jit-1.bc", "other.o"]
    build(project, f'for name in {" ".join(names)}; do printf 12345 > "$PROTEUS_CACHE_DIR/$name"; done')
    assert project.drive("-r", "1") == 0
    [record] = jit_records(project)
    assert (record.cache_size_obj, record.cache_size_bc) == (15, 5)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('"PROTEUS_SPECIALIZE_DIMS": 0', "0 0"),
        ('"PROTEUS_SPECIALIZE_DIMS": 1', "unset unset"),
        ('"PROTEUS_SPECIALIZE_DIMS": 0, "PROTEUS_SPECIALIZE_DIMS_RANGE": 1', "1 0"),
    ],
)
def test_no_folding_of_dimensions_means_no_index_ranges(project, settings, expected):
    build(project, "echo ${PROTEUS_SPECIALIZE_DIMS_RANGE-unset} ${PROTEUS_SPECIALIZE_DIMS_ASSUME-unset} >&2")
    assert project.drive("-r", "1", "--proteus-config", f"{{{settings}}}") == 0
    assert jit_records(project)[0].stderr.strip() == expected


@pytest.mark.parametrize("value", "01")
def test_the_launch_bounds_switch_of_early_2025(project, value):
    build(project, "echo $PROTEUS_SET_LAUNCH_BOUNDS $PROTEUS_SPECIALIZE_LAUNCH_BOUNDS >&2")
    project.write(
        "preset.toml", f'[[proteus]]\n[[proteus.env]]\nPROTEUS_SET_LAUNCH_BOUNDS = "{value}"\n[[dsl]]'
    )
    assert project.drive("-r", "1", "--runconfig", "preset.toml") == 0
    [record] = jit_records(project)
    assert record.stderr == f"{value} {value}\n" and record.switches["Bounds"] == (value == "1")


def test_a_forks_mode_is_left_out_with_one_warning(project):
    build(project, "", "cpu.proteus-dsl.exe = 'other'\ncpu.dsl.exe = 'other'\n[G.two]\ncpu.dsl.exe = 'other'")
    assert project.drive("-r", "1") == 0 and len(project.records()) == 4
    assert project.err.count("'dsl' is not one of kernelfold's modes") == 1
    build(project, "", "cpu.exe = 'misplaced'")
    assert project.drive("-l") == 2 and "G.one.cpu.exe: unknown key" in project.err


@pytest.mark.parametrize(
    ("options", "expected"), [("-c clang++", "clang++,"), ("-cc clang -c clang++", "clang,clang++")]
)
def test_the_compilers_of_both_command_lines(project, monkeypatch, options, expected):
    monkeypatch.delenv("CXX", raising=False)
    build(project, "")
    assert project.drive("-r", "1", "-x", "aot", *options.split()) == 0
    assert project.lines("builds") == [expected]


@pytest.mark.parametrize(
    "symbol",
    [
        "_Z4stepPfi.jit.42",
        "_Z4stepPfi.jit.42.kd",
        "step(float*, int) (.jit.42)",
        "step(float*, int) (.jit.42.kd)",
        "step(float*, int) [clone .jit.42] [clone .kd]",
        "step.jit.42",
    ],
)
def test_a_specialised_hip_kernel_has_its_generic_name(symbol):
    assert identify(symbol) == ("step", "42", False)


@pytest.mark.parametrize("table", ["A,B,C,D\n0,k,100.25,350.75", "A;B;C;D\n0;k;100,25;350,75"])
def test_fractional_timestamps(table):
    for letter, name in zip(
        "DCBA", ("End_Timestamp", "Start_Timestamp", "Kernel_Name", "Index"), strict=True
    ):
        table = table.replace(letter, name, 1)
    [launch] = formats.read_csv(table.encode(), "pmc_perf.csv").launches
    assert (launch.start, launch.duration) == (100, 251)


def test_nvprofs_device_column_does_not_split_upstreams_results(project):
    head = "Benchmark,Input,Compile,StoredCache,Bounds,RuntimeConstprop,SpecializeDims,ExeTime,repeat"
    for mode, time in (("aot", 3), ("proteus", 1)):
        run = f"b,default,{mode},False,False,True,False,{time},0"
        project.write(f"up/nvidia-b-{mode}-results-direct.csv", f"{head}\n{run}\n")
        launches = f"Device,Name,Duration,{head}\nTesla V100 (0),k(int),{time * 100},{run}\n"
        project.write(f"up/nvidia-b-{mode}-results-profiler.csv", launches)
    [comparison] = Results(project.folder / "up").contrasts()
    assert comparison.direct and comparison.profiled


HOST = """[ "$KERNELFOLD_MODE" = aot ] && exit
echo '[proteus][JitEngineHost] MemoryCache rank 0 HashValue 42 NumExecs 10 NumHits 9'
echo '[proteus][JitEngineHost]   axpy(double, double*)  rank=0  specializations=1  launches=10'
echo '[proteus][JitEngineHost] StorageCache rank 0 hits 0 accesses 1'"""


def test_launches_names_a_missed_cache_and_the_shells_settings_show(project, monkeypatch, capfd):
    monkeypatch.setenv("PROTEUS_OPT_LEVEL", "0")
    build(project, HOST)
    assert project.drive("-r", "1") == 0
    [record] = jit_records(project)
    assert (record.launches, record.kernels) == (10, {"axpy(double, double*)": {"launches": 10}})
    assert record.settings == {"PROTEUS_OPT_LEVEL": "0"} and "PROTEUS_OPT_LEVEL=0 comes from" in project.err
    assert "the stored cache was warm, yet this run compiled" in record.notes
    assert cli.main(["plot", "break-even"]) and "-x jit numba" not in capfd.readouterr().err


def test_runs_that_mean_nothing_on_the_host_are_skipped(project):
    build(project, HOST)
    settings = '{"PROTEUS_SPECIALIZE_ARGS": [0, 1]}'
    assert project.drive("-r", "1", "-p", "direct", "profiler", "--proteus-config", settings) == 0
    made = [
        (each.profmode, each.switches["RuntimeConstprop"])
        for each in jit_records(project)
        if each.status == "ok"
    ]
    assert made == [("direct", True)] and "failed" not in project.out
