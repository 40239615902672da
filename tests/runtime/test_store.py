"""The limit on the folders of compiled code."""

import os
import subprocess
import sys

import pytest

from kernelfold.compiler import store
from kernelfold.compiler.store import Artifact, Store
from kernelfold.environment import read_settings
from kernelfold.errors import UsageError

ENTRY = Artifact(bytes(940), {})


def name(number):
    return f"cache-jit-{number:016x}.o"


@pytest.fixture(autouse=True)
def in_use(monkeypatch):
    monkeypatch.setattr(store, "_in_use", set())


def test_the_least_recently_used_entries_go_and_other_files_stay(tmp_path):
    for number in range(10):
        Store(tmp_path, 10_000).put(name(number), ENTRY)
        os.utime(tmp_path / name(number), (1000 + number, 1000 + number))
    for foreign in ("notes.txt", name(99)):
        (tmp_path / foreign).write_text("not ours")
        os.utime(tmp_path / foreign, (1, 1))
    assert Store(tmp_path, 10_000).get(name(0)) == ENTRY
    store._in_use.clear()
    Store(tmp_path, 10_000).put(name(10), ENTRY)
    assert set(os.listdir(tmp_path)) == {"notes.txt", *map(name, [0, *range(3, 11), 99])}


def test_a_process_keeps_all_of_its_own_build(tmp_path):
    builds = Store(tmp_path, 2000)
    for number in range(5):
        builds.put(name(number), ENTRY)
    assert len(os.listdir(tmp_path)) == 5


def test_processes_that_trim_one_folder_read_whole_entries_or_none(tmp_path):
    text = """
import pathlib, random, sys
from kernelfold.compiler import store
folder, numbers = store.Store(pathlib.Path(sys.argv[1]), 10_000), random.Random(sys.argv[2])
for _ in range(1000):
    number = numbers.randrange(40)
    made = store.Artifact(bytes([number]) * 940, {})
    assert folder.get_or_make(f"{number:016x}.unit", lambda: made) == made
    store._in_use.clear()
"""
    commands = [[sys.executable, "-c", text, tmp_path, seed] for seed in "123"]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE) for command in commands]
    assert [process.communicate()[1] for process in processes] == [b""] * 3
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 13_000


def test_the_limit_has_a_default_and_a_variable():
    assert read_settings({}).store_limit == 256_000_000
    assert read_settings({"KERNELFOLD_CACHE_MB": "5"}).store_limit == 5_000_000
    with pytest.raises(UsageError, match="KERNELFOLD_CACHE_MB='1GB' is not valid"):
        read_settings({"KERNELFOLD_CACHE_MB": "1GB"})
