"""What is folded, what is part of a key, and what the caches do with it."""

import math
import struct
import weakref

import numpy as np
import pytest
from runtime_sessions import running

import kernelfold as kf
from kernelfold import cuda
from kernelfold.errors import UsageError
from kernelfold.frontends.common import fingerprint
from kernelfold.runtime import policy

OFFSET = 1


def fill(out, value, other):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = math.copysign(3.0, value) + other + OFFSET


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Builds are shared between these tests; stored caches are not."""
    return tmp_path_factory.mktemp("home")


def launches(home, cache, cases, **variables):
    with running(home, PROTEUS_CACHE_DIR=cache, **variables) as state:
        kernel, results = kf.jit(fill, specialize="value"), []
        for shape, *arguments in cases:
            results.append(np.zeros(70))
            kernel[shape](results[-1], *arguments)
    return state.report, [set(result) for result in results]


def test_arguments_and_dimensions_each_change_the_code_and_not_the_answer(home, tmp_path):
    for arguments, dimensions in np.ndindex(2, 2):
        switches = {"PROTEUS_SPECIALIZE_ARGS": arguments, "PROTEUS_SPECIALIZE_DIMS": dimensions}
        assert launches(home, tmp_path, [((2, 32), -1.0, 5.0)], **switches)[1] == [{3}]
    assert len({path.read_bytes().partition(b"\x7fELF")[2] for path in tmp_path.iterdir()}) == 4


def test_launch_bounds_do_nothing_on_the_cpu_and_it_says_so(home, tmp_path):
    notes = [
        launches(home, tmp_path, [((2, 32), 1.0, 0.0)], PROTEUS_SPECIALIZE_LAUNCH_BOUNDS=on)[0].notes
        for on in (0, 1)
    ]
    assert notes == [[], ["PROTEUS_SPECIALIZE_LAUNCH_BOUNDS does nothing on the cpu back end"]]
    assert len(list(tmp_path.iterdir())) == 1


def test_values_are_told_apart_by_their_bits(home, tmp_path):
    (negative_nan,) = struct.unpack("d", struct.pack("Q", 0xFFF8 << 48))
    values = [0.0, -0.0, math.nan, float("nan"), negative_nan, 0.0]
    report, results = launches(home, tmp_path, [((1, 32), value, 0.0) for value in values])
    assert results == [{4}, {-2}, {4}, {4}, {-2}, {4}]
    assert [stats.launches for stats in report.binaries] == [2, 1, 2, 1]


def test_what_is_not_folded_is_not_in_the_key(home, tmp_path):
    report, results = launches(
        home, tmp_path, [((1, 32), 1.0, 1.0), ((3, 50), 1.0, 2.0)], PROTEUS_SPECIALIZE_DIMS=0
    )
    assert (len(report.binaries), results) == (1, [{5}, {6}])
    report, results = launches(
        home, tmp_path, [((1, 32), 1.0, 0.0), ((1, 32), -1.0, 0.0)], PROTEUS_SPECIALIZE_ARGS=0
    )
    assert (len(report.binaries), results) == (1, [{4}, {-2}])


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-99] + b"\1" + b[-98:]]
)
def test_a_damaged_entry_is_a_miss(home, tmp_path, damage):
    case = [((1, 32), 1.0, 0.0)]
    launches(home, tmp_path, case)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for origin in ("compiled", "stored"):
        report, results = launches(home, tmp_path, case)
        assert (report.binaries[0].origin, results) == (origin, [{4}])


def test_a_cache_that_cannot_be_written_is_only_a_warning(home, tmp_path, capsys):
    (tmp_path / "file").touch()
    assert launches(home, tmp_path / "file", [((1, 32), 1.0, 0.0)])[1] == [{4}]
    assert "cannot keep compiled code" in capsys.readouterr().err


def test_an_argument_that_keeps_changing_ends_in_generic_code(home, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(policy, "MOST_SPECIALIZATIONS", 3)
    values = [1.0, -2.0, 3.0, -4.0, 5.0, -6.0, 1.0]
    report, results = launches(home, tmp_path, [((1, 32), value, 0.0) for value in values])
    assert results == [{4 if value > 0 else -2} for value in values]
    assert [(stats.origin, stats.launches) for stats in report.binaries][::3] == [
        ("compiled", 2),
        ("built", 3),
    ]
    assert capsys.readouterr().err.count("limit of 3 specialisations") == 1


def test_a_changed_global_is_not_served_from_the_caches(home, tmp_path, monkeypatch):
    case = [((1, 32), 1.0, 0.0)]
    assert launches(home, tmp_path, case)[1] == [{4}]
    monkeypatch.setitem(fill.__globals__, "OFFSET", 2)
    assert launches(home, tmp_path, case)[1] == [{5}]


def test_the_key_follows_what_the_source_reads_and_nothing_else():
    def key(text="def f(a): a[0] = G + a.size", **scope):
        scope = {"G": 0.0, "size": 1, "__name__": "user"} | scope
        exec(text, scope)
        return fingerprint.Fingerprint(scope["f"]).digest

    assert key() == key(size=2, unused=3) == key("\n\ndef f(a):\n    a[0] = G + a.size  # moved")
    values = [0.0, -0.0, 0, False, np.float32(0), (0.0,), np.zeros(3), np.ones(3), np.zeros(3, np.float32)]
    assert len({key(G=value) for value in values}) == len(values)
    assert key() != key("def f(a): a[0] = G - a.size")


def test_folding_an_array_folds_its_shape(home, tmp_path):
    with running(home, PROTEUS_CACHE_DIR=tmp_path) as state:
        kernel = kf.jit(fill, specialize="out")
        for size in (10, 40, 10):
            out = np.zeros(size)
            kernel[1, 32](out, 1.0, 0.0)
            assert set(out) == {4}
    assert [stats.launches for stats in state.report.binaries] == [2, 1]


def test_an_unknown_argument_or_option_is_named():
    with pytest.raises(UsageError, match="no argument 'valeu'.*out, value, other"):
        kf.jit(fill, specialize="valeu")
    with pytest.raises(UsageError, match="did you mean 'specialize'"):
        kf.jit(fill, specialise="value")


def test_a_repeated_launch_notices_any_new_argument_and_keeps_no_array_alive(home, tmp_path):
    with running(home, PROTEUS_CACHE_DIR=tmp_path) as state:
        launch, zero = kf.jit(fill, specialize="value")[1, 32], 0.0
        first, second = kf.device_array(70), kf.device_array(70)
        for out, value, expected in (
            (first, zero, 4),
            (first, zero, 4),
            (first, -zero, -2),
            (second, zero, 4),
        ):
            out[:] = 0
            launch(out, value, zero)
            assert set(out.copy_to_host()) == {expected}
        watched = weakref.ref(second._owner)
        del out, second
        assert watched() is None
    assert sum(stats.launches for stats in state.report.binaries) == 4


def test_switches_that_nobody_set_get_no_notice(home, tmp_path):
    assert launches(home, tmp_path, [((2, 32), 1.0, 0.0)])[0].notes == []
    ranges_alone = {"PROTEUS_SPECIALIZE_DIMS": 0, "PROTEUS_SPECIALIZE_DIMS_RANGE": 1}
    [note] = launches(home, tmp_path, [((2, 32), 1.0, 0.0)], **ranges_alone)[0].notes
    assert "while PROTEUS_SPECIALIZE_DIMS is off" in note


def test_an_entry_can_be_swapped_or_dropped_between_identical_launches(tmp_path):
    with running(tmp_path) as state:

        @kf.jit
        def count(x):
            x[0] += 1

        x = kf.device_array(1)
        count[1, 1](x)
        (overload,) = count._overloads.values()
        (entry,) = overload.code.shortcuts.values()
        entry.program = lambda launch, slots: None
        count[1, 1](x)
        assert x.copy_to_host() == [1]
        entry.program = None
        count[1, 1](x)
        assert x.copy_to_host() == [2] and len(state.report.binaries) == 2


def test_numba_mode_neither_folds_an_array_nor_compiles_again_for_its_shape(tmp_path):
    with running(tmp_path, KERNELFOLD_MODE="numba") as state:
        kernel = kf.jit(fill, specialize=("out", "value"))
        for size in (10, 40, 70):
            out = np.zeros(size)
            kernel[1, 32](out, 1.0, 0.0)
            assert set(out) == {4}
    assert [(stats.folded, stats.launches) for stats in state.report.binaries] == [({"value": "1.0"}, 3)]


def test_launch_sizes_are_folded_for_each_kernel_by_itself(tmp_path):
    def fill(out, n):
        out[0] = n

    for words, versions in ((["n"], 3), (["n", "-sizes"], 1), (["+sizes"], 3), (["-sizes"], 0)):
        with running(tmp_path) as state:
            kernel = kf.jit(fill, specialize=words)
            for threads in (1, 2, 3):
                kernel[1, threads](np.zeros(1), 7)
            assert sum(binary.origin != "built" for binary in state.report.binaries) == versions
