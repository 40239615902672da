"""What we tell LLVM must be true of the code, and what we rewrite must be found."""

import numpy as np
import pytest
from llvmlite import binding
from runtime_sessions import running

import kernelfold as kf
from kernelfold import cuda
from kernelfold.backends.cpu import codegen, host
from kernelfold.backends.nvidia.remainder import make_exact
from kernelfold.compiler import array_flow, ir, llvm
from kernelfold.compiler.arithmetic import define_edges
from kernelfold.compiler.ir.reader import canonical
from kernelfold.compiler.roles import Target
from kernelfold.errors import UnsupportedError
from kernelfold.runtime.argument_types import type_of


@pytest.mark.parametrize("isa", host.supported(), ids=lambda isa: isa.name)
def test_an_array_of_any_layout_sees_its_own_stores(tmp_path, isa):
    def drift(position, velocity, steps):
        i = cuda.grid(1)
        if i < position.size:
            for _ in range(steps):
                velocity[i - 5] += 1
                position[i - 5] += velocity[i - 5]

    x, v = np.zeros(100, np.float32), np.zeros(100, np.float32)
    with running(tmp_path, KERNELFOLD_CPU_ISA=isa.name):
        kf.jit("void(float32[:], float32[:], int64)")(drift)[2, 64](x, v, 5)
    assert (x == 15).all() and (v == 5).all()


@pytest.mark.parametrize(
    "kind",
    [
        "i1",
        "i24",
        "i128",
        "<3 x float>",
        "<5 x i8>",
        "<8 x i1>",
        "[3 x <3 x half>]",
        "{ i8, <3 x double>, i16 }",
    ],
)
def test_sizes_are_llvms(kind):
    machine = codegen.machine(host.chosen())
    module = llvm.parse(f"@x = external global {kind}", machine)
    data: binding.TargetData = machine.target_data
    actual = module.get_global_variable("x").global_value_type
    assert ir.layout(kind)[:2] == (data.get_abi_size(actual), data.get_abi_alignment(actual))


@pytest.mark.parametrize(
    "instruction",
    [
        '%"r" = shl <4 x i32> %"x", %"n"',
        '%"r" = fptosi half %"x" to i32',
        '%"r" = frem <2 x float> %"x", %"y"',
    ],
)
@pytest.mark.parametrize("has_ptx", [False, True])
def test_an_instruction_that_a_rewrite_misses_is_an_error(instruction, has_ptx):
    with pytest.raises(UnsupportedError, match="a GPU's meaning"):
        make_exact(define_edges(f"  {instruction}\n", has_ptx))


@pytest.mark.parametrize(
    "instruction", ["shl i64 %x, %y", "sdiv i64 %x, %y", "add nsw i64 %x, 1", "frem float %x, %y"]
)
def test_a_rewrite_does_not_depend_on_quotes(instruction):
    bare = f"  %r = {instruction}\n"
    plain, quoted = (make_exact(define_edges(text, False)) for text in (bare, canonical(bare)))
    assert plain != bare and canonical(plain) == canonical(quoted)


def test_arrays_are_followed_under_any_name_and_distrusted_past_a_strange_line(tmp_path):
    def kernel(größe, 数据, unused):
        größe[0] += 数据[0]

    with running(tmp_path):
        signature = (type_of(kf.to_device(np.zeros(1))),) * 3
        unit = kf.jit(kernel)._frontend.compile(signature, Target("cpu", "any"), {})
    found = [(flow.is_read, flow.is_written) for flow in array_flow.flows(unit)]
    assert found == [(True, True), (True, False), (False, False)]
    strange = array_flow._Analysis("define void @k(ptr %a) {\n  %? = what\n}", ["%a"], set(), False)
    assert strange.read == strange.written == {"%a"}
