"""Projects laid out for LLNL's proteus-benchmarks, with a C program that behaves as Proteus's do."""

import json
import shutil

import pytest

pytestmark = pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")

#: Like early Proteus, it keeps its cache in ./.proteus and knows nothing of PROTEUS_CACHE_DIR.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
const char *flavour(void);
int main(int argc, char **argv) {
    int warm = access(".proteus/cache-jit-1.o", F_OK) == 0;
    if (access("../data.txt", R_OK)) return 9;
    fprintf(stderr, "%s warm=%d", flavour(), warm);
    for (int i = 1; i < argc; i++) fprintf(stderr, " [%s]", argv[i]);
    if (*getenv("ENV_PROTEUS_USE_STORED_CACHE") == '1') {
        mkdir(".proteus", 0777);
        fputs("object", fopen(".proteus/cache-jit-1.o", "w"));
        fputs("ir", fopen(".proteus/cache-jit-1.bc", "w"));
    }
    puts("HashValue 18446744073709551615 NumExecs 100 NumHits 99");
}
"""
MAKEFILE = """
NAME = toy-$(if $(filter yes,$(ENABLE_PROTEUS)),proteus,aot).x
$(NAME): toy.c
	echo "$(CC) $(ENABLE_PROTEUS) $(PROTEUS_PATH)" >> ../builds
	echo 'const char *flavour(void) { return "$(ENABLE_PROTEUS)"; }' | $(CC) -shared -fPIC -xc - -o libtoy.so
	$(CC) toy.c -L. -ltoy -Wl,-rpath,"$$PWD",--$(or $(TAGS),enable)-new-dtags -o $@
	cp $@ same.x
clean:
	rm -f *.x *.so
"""
FLAT = """
[toy]
[toy.nvidia]
aot = "src"
proteus = "src"
[toy.inputs]
default = "1 'two words'"
"""
GROUPED = """
[G.config]
path = "src"
exe = "same.x"
build_once = true
[G.config.build.amd]
command = ["true", "make -j"]
clean.command = "make clean"
[G.config.amd.proteus]
args = "--group"
[G.one]
args = "-k $WHO"
inputs.default = "in"
[G.two]
inputs.default = ""
amd.proteus = { path = "src", exe = "toy-proteus.x" }
"""
RUNCONFIG = """
[[proteus]]
profmode = "direct"
[[proteus.env]]
PROTEUS_USE_STORED_CACHE = "1"
PROTEUS_SPECIALIZE_ARGS = "1"
[[proteus.env]]
PROTEUS_SPECIALIZE_DIMS = "1"
"""
SWITCHES = ("StoredCache", "Bounds", "RuntimeConstprop", "SpecializeDims")


@pytest.fixture
def toy(project):
    project.write("src/toy.c", PROGRAM)
    project.write("src/Makefile", MAKEFILE)
    project.write("data.txt", "")
    project.write("flat.toml", FLAT)
    project.write("grouped.toml", GROUPED)
    project.write("preset.toml", RUNCONFIG)
    return project


def outputs(project):
    return {(each.benchmark, each.stderr) for each in project.records()}


def test_the_old_command_line(toy):
    config = {"ENV_PROTEUS_USE_STORED_CACHE": ["0", "1"], "ENV_PROTEUS_SET_LAUNCH_BOUNDS": ["0"]}
    config |= {"ENV_PROTEUS_SPECIALIZE_ARGS": ["1"], "ENV_PROTEUS_SPECIALIZE_DIMS": ["1"]}
    args = "-t flat.toml -c cc -j /opt/proteus -x proteus -p direct -m nvidia -r 2 -b toy --suffix mine"
    assert toy.drive(*args.split(), "--proteus-config", json.dumps(config)) == 0, toy.out
    assert toy.lines("builds") == ["cc no /opt/proteus", "cc yes /opt/proteus"]
    flavours = ("no warm=0", "yes warm=0", "yes warm=1")
    assert outputs(toy) == {("toy", f"{flavour} [1] [two words]") for flavour in flavours}
    rows = toy.rows("nvidia-toy-jit-mine-results-direct.csv")
    assert len(rows) == 4 and {row["Bounds"] for row in rows} == {"False"}
    assert all(
        float(row["Ctime"]) > 0 and int(row["ExeSize"]) > 0 and row["KernelTime"] == "" for row in rows
    )
    keys = ("HashValue", "NumExecs", "NumHits", "StoredCache", "CacheSizeObj", "CacheSizeBC")
    caching = {tuple(map(row.get, keys)) for row in toy.rows("nvidia-toy-jit-mine-caching-direct.csv")}
    counts = ("18446744073709551615", "100", "99")
    assert caching == {(*counts, "False", "0", "0"), (*counts, "True", "6", "2")}
    assert "×" in toy.out and not (toy.folder / "src/.proteus").is_symlink()


def test_the_new_command_line(toy, monkeypatch):
    monkeypatch.setenv("WHO", "me")
    args = "-t grouped.toml -c cc -j /p -x proteus -m amd -r 1 --runconfig preset.toml --results-dir results"
    assert toy.drive(*args.split()) == 0, toy.out
    assert toy.lines("builds") == ["cc no /p", "cc yes /p"]
    assert outputs(toy) == {
        ("one", "no warm=0 [in] [-k] [me]"),
        ("two", "no warm=0"),
        *(("one", f"yes warm={warm} [in] [-k] [me] [--group]") for warm in "01"),
        *(("two", f"yes warm={warm} [--group]") for warm in "01"),
    }
    rows = toy.rows("amd-one-jit-results-direct.csv")
    assert {"".join(row[key][0] for key in SWITCHES) for row in rows} == {"TFTF", "FFFT"}


def test_without_build_once_each_benchmark_is_built(toy):
    toy.write("grouped.toml", GROUPED.replace("build_once = true", ""))
    assert toy.drive(*["-t", "grouped.toml", "-m", "amd", "-x", "aot", "-r", "1"]) == 0
    assert len(toy.lines("builds")) == 2


def test_a_build_that_does_nothing_is_pointed_out(toy):
    toy.write("grouped.toml", GROUPED.replace('clean.command = "make clean"', ""))
    args = ["-t", "grouped.toml", "-m", "amd", "-x", "aot", "-r", "1", "-b", "two"]
    assert toy.drive(*args) == toy.drive(*args) == 0
    assert "left same.x as it was" in toy.err
    assert [len(record.notes) for record in toy.records()] == [0, 1]


def test_a_cache_left_in_the_run_folder_is_neither_used_nor_deleted(toy):
    stale = toy.write("src/.proteus/cache-jit-1.o", "stale")
    assert toy.drive(*["-t", "flat.toml", "-m", "nvidia", "-r", "1"]) == 0
    assert {text.split(" [")[0] for _, text in outputs(toy)} == {"no warm=0", "yes warm=1"}
    assert stale.read_text() == "stale"


def test_what_a_program_writes_in_a_mirror_of_its_folder_is_kept(toy):
    toy.write("src/.proteus/taken", "")
    toy.write(
        "src/toy.c", PROGRAM.replace("    puts(", '    fputs("found", fopen("out.txt", "w"));\n    puts(')
    )
    assert toy.drive("-t", "flat.toml", "-m", "nvidia", "-r", "1") == 0
    kept = list(toy.results.glob("records/*/*/*-direct-*.files/out.txt"))
    assert [path.read_text() for path in kept] == ["found"] * 2


def test_another_modes_library_is_never_timed(toy, monkeypatch):
    monkeypatch.setenv("TAGS", "disable")
    assert toy.drive(*["-t", "flat.toml", "-m", "nvidia", "-r", "1"]) == 1
    assert all(each.status == "failed" and "libtoy.so" in each.reason for each in toy.records())


def test_a_failed_build_is_a_row_and_a_missing_mode_is_skipped(toy):
    toy.write("src/toy.c", "not C")
    assert toy.drive(*["-t", "flat.toml", "-m", "nvidia", "-x", "jitify", "-r", "2"]) == 1
    assert sorted((each.mode, each.status) for each in toy.records()) == [
        *[("aot", "failed")] * 2,
        *[("numba", "skipped")] * 2,
    ]
    assert len(toy.lines("builds")) == 1
    assert all("toy.c:1" in each.stderr for each in toy.records() if each.mode == "aot")


def test_resume_notices_an_edited_source_but_not_the_builds_products(toy):
    args = ["-t", "flat.toml", "-m", "nvidia", "-x", "aot", "-r", "1", "--resume"]
    assert toy.drive(*args) == toy.drive(*args) == 0
    assert len(toy.lines("builds")) == 1
    toy.write("src/toy.c", PROGRAM + "\n")
    assert toy.drive(*args) == 2 and "toy.c has changed" in toy.err


@pytest.mark.parametrize(
    ("toml", "args", "message"),
    [
        (FLAT, "", "give -m nvidia"),
        (
            FLAT.replace("proteus =", "proteos ="),
            "",
            "toy.nvidia.proteos: unknown key; did you mean 'proteus'?",
        ),
        (GROUPED.replace("build_once", "buildonce"), "", "did you mean 'build_once'?"),
        (GROUPED + "[H.config]", "", "one top-level table"),
        (GROUPED.replace('command = ["true", "make -j"]', ""), "", "`command` in [G.config.build.MACHINE]"),
        (FLAT, "-m nvidia -x jitify --runconfig preset.toml", "no block for numba"),
    ],
)
def test_mistakes_are_explained(toy, toml, args, message):
    toy.write("benchmark.toml", toml)
    assert toy.drive(*args.split()) == 2
    assert message in toy.err


def test_list_needs_no_machine(toy):
    assert toy.drive("-t", "grouped.toml", "-l") == 0
    assert "20 runs of 2 benchmarks on amd" in toy.out
