"""Warp operations on wavefronts of 32 lanes: the code compiles, and its logic is PTX's."""

import ctypes
import itertools

import llvmlite.binding as llvm
import pytest
from gpu.compiling import Built, array, needs_rocm
from gpu.stand_in.binaries import read_code_object

import kernelfold as kf
from kernelfold import cuda
from kernelfold.backends.amd import support
from kernelfold.errors import UnsupportedError

#: In the place of the hardware: a lane offers 100 plus its number, and the test says who is there and agrees.
WAVEFRONT = """
@lane = global i32 0
@active = global i32 0
@ayes = global i32 0
define i32 @wave.mbcnt.lo(i32 %mask, i32 %base) {
  %lane = load i32, ptr @lane
  ret i32 %lane
}
define i32 @wave.ds.bpermute(i32 %byte, i32 %value) {
  %source = lshr i32 %byte, 2
  %offered = add i32 %source, 100
  ret i32 %offered
}
define i32 @wave.ballot.i32(i1 %is.constant.true) {
  %where = select i1 %is.constant.true, ptr @active, ptr @ayes
  %lanes = load i32, ptr %where
  ret i32 %lanes
}
define i64 @flatten({i32, i1} %pair) {
  %word = extractvalue {i32, i1} %pair, 0
  %flag = extractvalue {i32, i1} %pair, 1
  %low = zext i32 %word to i64
  %high = select i1 %flag, i64 4294967296, i64 0
  %both = or i64 %low, %high
  ret i64 %both
}
define i64 @shuffle(i32 %lane, i32 %mode, i32 %operand, i32 %limit) {
  store i32 %lane, ptr @lane
  %pair = call {i32, i1} @"nvvm.shfl.sync.i32"(i32 -1, i32 %mode, i32 0, i32 %operand, i32 %limit)
  %both = call i64 @flatten({i32, i1} %pair)
  ret i64 %both
}
define i64 @vote(i32 %active, i32 %ayes, i32 %mask, i32 %mode) {
  store i32 %active, ptr @active
  store i32 %ayes, ptr @ayes
  %pair = call {i32, i1} @"nvvm.vote.sync"(i32 %mask, i32 %mode, i1 false)
  %both = call i64 @flatten({i32, i1} %pair)
  ret i64 %both
}
"""


@pytest.fixture(scope="module")
def on_host():
    """Calls the back end's bodies, compiled for this processor."""
    signatures = {"nvvm.shfl.sync.i32": ["i32"] * 5, "nvvm.vote.sync": ["i32", "i32", "i1"]}
    bodies = [
        support.define(name, support.FunctionType("{i32, i1}", each), []) for name, each in signatures.items()
    ]
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly("\n".join(bodies).replace("@llvm.amdgcn.", "@wave.") + WAVEFRONT)
    engine = llvm.create_mcjit_compiler(module, llvm.Target.from_default_triple().create_target_machine())
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint32] * 4)
    return lambda name, *arguments: divmod(prototype(engine.get_function_address(name))(*arguments), 1 << 32)


def test_a_shuffle_reads_the_lane_that_ptx_would(on_host):
    for lane, operand in itertools.product(range(32), range(40)):
        step = operand % 32
        for mode, source in enumerate((step, lane - step, lane + step, lane ^ step)):
            within = 0 <= source < 32
            expected = (within, 100 + (source if within else lane))
            assert on_host("shuffle", lane, mode, operand, 0 if mode == 1 else 31) == expected


def test_a_vote_counts_the_active_lanes_of_its_mask(on_host):
    for active, agreeing, mask in itertools.product(range(1, 8), range(8), range(1, 8)):
        answers = [bool(agreeing >> lane & 1) for lane in range(3) if (active & mask) >> lane & 1]
        ballot = active & agreeing & mask
        for mode, outcome in enumerate((all(answers), any(answers), len(set(answers)) < 2)):
            assert on_host("vote", active, active & agreeing, mask, mode) == (outcome, ballot)


@kf.jit
def exchange(x):
    value = cuda.shfl_xor_sync(-1, x[cuda.threadIdx.x], 1)
    cuda.syncwarp()
    x[cuda.threadIdx.x] = value + cuda.ballot_sync(-1, value > 0) + cuda.activemask() + cuda.lanemask_lt()


@needs_rocm
@pytest.mark.parametrize("arch", ["gfx1030", "gfx1100", "gfx1201"])
def test_warp_operations_compile_where_a_wavefront_is_a_warp(arch):
    built = Built(exchange, [array("f8")], arch)
    assert built.text().count("ds_bpermute_b32") == 2
    assert read_code_object(built.binary().data).kernels["k"].attributes[".wavefront_size"] == 32


def test_they_are_refused_where_it_is_not():
    with pytest.raises(UnsupportedError, match="a wavefront of this architecture has 64"):
        Built(exchange, [array("f8")], "gfx942")
