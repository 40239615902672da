import contextlib
import json
import sqlite3
import sys

import numpy as np
import pytest

PLAIN = """\
Benchmark,Subbench,Device,Variant,N{io},Time
scan,a,gpu µ,base,1,0.004
scan,a,gpu µ,base,2,0.004
scan,b,gpu µ,base,,0.004
scan,a,gpu µ,x_1,1,0.002
scan,a,gpu µ,x_1,2,0.001
scan,b,gpu µ,x_1,,0.004
"""
HEADER, *ROWS = PLAIN.splitlines(keepends=True)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace(",", ";").replace(".", ",").encode(),
        PLAIN.replace(",", " , ").replace("Variant", "variant").encode(),
        PLAIN.replace("x_1,1,", "x_1,1.0,").encode(),
        PLAIN.replace(",1,", ',"2,048",').replace(",2,", ',"1,048,576",').encode(),
        PLAIN.replace("{io}", "{IO}").replace("gpu ", "gpu\xa0", 1).encode(),
        f"Results of Monday\n\n{PLAIN}\n,,,,,\n".encode(),
        "".join([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]).encode(),
        "".join([f",{HEADER}", *(f"{index},{row}" for index, row in enumerate(ROWS))]).encode(),
    ],
    ids=[
        "plain",
        "bom",
        "ansi",
        "utf16",
        "german",
        "spaces",
        "floats",
        "thousands",
        "retyped",
        "title",
        "joined",
        "index",
    ],
)
def test_a_csv_is_read_however_it_was_saved(tmp_path, kernelfold, content):
    (tmp_path / "t.csv").write_bytes(content)
    result = kernelfold("analyze", "t.csv")
    assert result.err == ""
    assert result.tables["scan[] on gpu µ"]["x_1"][0] == round((0.6 * 2 + 0.98 * 4 + 1) / 2.58, 6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv has no measurements"),
        (HEADER, "t.csv has no measurements"),
        ("a,b\n1,2\n", "Variant and Time"),
        (PLAIN.replace("Device", "GPU"), "no column Device"),
        (PLAIN.replace("0.002", "2 ms"), "line 5: Time is '2 ms'"),
        (PLAIN.replace("0.002", "0"), "line 5: Time is 0"),
        (PLAIN.replace("x_1,2", ",2"), "line 6: Variant is empty"),
        (PLAIN.replace("0.001", "0,001"), "line 6: the row has 7 cells"),
    ],
)
def test_a_bad_csv_is_refused_with_its_line(tmp_path, kernelfold, content, message):
    (tmp_path / "t.csv").write_text(content)
    result = kernelfold("analyze", "t.csv")
    assert result.code == 2 and message in result.err


def test_the_rows_of_a_workload_need_not_be_together(tmp_path, kernelfold):
    times = [("base", 1), ("base", 8), ("base", 9), ("x_1", 4), ("x_1", 1), ("base", 7), ("x_1", 3)]
    (tmp_path / "t.csv").write_text(HEADER + "".join(f"scan,a,gpu,{name},1,{time}\n" for name, time in times))
    assert kernelfold("analyze", "t.csv").scores["x_1"] == 7.5 / 3


def test_samples_are_written_a_file_per_workload(write_csv, kernelfold, tmp_path):
    rows = [
        {"Variant": name, "Op": op, "Device": device, "Time": [3 * time, time, 2 * time]}
        for name, time in (("base", 1.0), ("x_1", 0.25))
        for op in ("../a=b", "../a/b")
        for device in "AB"
    ]
    assert kernelfold("analyze", "-o", write_csv(rows)).code == 0
    saved = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert sorted((each["device"], each["axes"]["Op"]) for each in saved) == [
        (device, op) for device in "AB" for op in ("../a/b", "../a=b")
    ]
    assert saved[0]["variants"][1] == {
        "variant": "x_1",
        "center": 0.5,
        "speedup": 4,
        "samples": [0.25, 0.5, 0.75],
    }


def write_database(path, compress):
    """Two GPUs and two versions, on which ipt_7 is 2, 3 and 4 times as fast as base. ipt_8 failed."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE subbenches (algorithm TEXT, bench TEXT)")
        database.execute("INSERT INTO subbenches VALUES ('cub.scan', 'base'), ('cub.scan', 'no axes')")
        database.execute(
            'CREATE TABLE "cub.scan.base" (ctk TEXT, cccl TEXT, gpu TEXT, variant TEXT, elapsed REAL, '
            'center REAL, bw REAL, samples BLOB, "T{ct}" TEXT, "Elements{io}[pow2]" TEXT)'
        )
        for gpu, version, speedup in (("A", "v1", 2), ("B", "v1", 3), ("A", "v2", 4)):
            for variant, time in (("base", 1e-3), ("ipt_7", 1e-3 / speedup), ("ipt_8", np.inf)):
                blob = compress(np.float32(time * np.linspace(0.9, 1.1, 21)))
                rows = [("13.0", version, gpu, variant, 1.0, time, 0.5, blob, "I8", n) for n in ("16", "20")]
                database.executemany('INSERT INTO "cub.scan.base" VALUES (?,?,?,?,?,?,?,?,?,?)', rows)
    return path


def test_gpus_and_versions_of_a_database_are_ranked_apart_without_fpzip(tmp_path, kernelfold, monkeypatch):
    monkeypatch.setitem(sys.modules, "fpzip", None)
    path = write_database(tmp_path / "what? #1.db", lambda samples: b"")
    tables = kernelfold("analyze", path).tables
    assert {title: {name: row[0] for name, row in table.items()} for title, table in tables.items()} == {
        "cub.scan[T{ct}=I8] on A, CTK 13.0, CCCL v1": {"ipt_7": 2, "base": 1},
        "cub.scan[T{ct}=I8] on A, CTK 13.0, CCCL v2": {"ipt_7": 4, "base": 1},
        "cub.scan[T{ct}=I8] on B, CTK 13.0, CCCL v1": {"ipt_7": 3, "base": 1},
    }
    (tmp_path / "cccl_meta_bench.csv").write_text(
        "ctk_version,13.0\ncub.scan,A|ipt=7:24:1,B|tpb=128:1024:32,C|ipv=1:2:1\n"
    )
    assert kernelfold("analyze", path, "--coverage").out.count("coverage: 1 / 1044 (0.0958%)\n") == 3
    result = kernelfold("analyze", path, "--alpha", 0.05)
    assert result.code == 2 and "pip install 'fpzip>=" in result.err


def test_the_samples_of_a_database(tmp_path, kernelfold):
    fpzip = pytest.importorskip("fpzip")
    path = write_database(tmp_path / "good.db", fpzip.compress)
    result = kernelfold("analyze", path, "--alpha", 0.05, "--top", 1, "-o", "-a", "Elements=16")
    assert [table["ipt_7"][0] for table in result.tables.values()] == [2, 4, 3]
    base = json.loads(next(tmp_path.glob("*.json")).read_text())["variants"][0]
    assert base["samples"] == pytest.approx(np.linspace(0.9e-3, 1.1e-3, 21))
    result = kernelfold("analyze", write_database(tmp_path / "bad.db", lambda samples: b"junk" * 9), "-o")
    assert result.code == 2 and "bad.db: cub.scan base: the samples are missing or damaged" in result.err


def test_another_programs_database_is_refused(tmp_path, kernelfold):
    with contextlib.closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE books (title TEXT)")
    result = kernelfold("analyze", "other.db")
    assert result.code == 2 and "other.db: no such table: subbenches" in result.err
