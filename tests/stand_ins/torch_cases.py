"""test_torch.py runs these in a process of their own, since the stand-in changes PyTorch for good."""

import copy
import io
import threading

import cupy
import numpy as np
import pytest
import torch
from numba import cuda


@cuda.jit
def multiply(out, a, b):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] * b[i]


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        out = torch.empty_like(x)
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        multiply[1, 32, stream](*(cuda.as_cuda_array(each.detach()) for each in (out, x, x)))
        ctx.save_for_backward(x, out)
        return out

    @staticmethod
    def backward(ctx, gradient):
        x, out = ctx.saved_tensors
        assert gradient.is_cuda and out.is_cuda
        result = torch.zeros(len(x), dtype=x.dtype, device=x.device)
        multiply[1, 32](result, gradient, 2 * x.detach())
        return result


def test_kernels_run_in_autograd_functions():
    leaf = torch.arange(4.0, dtype=torch.float64, requires_grad=True)
    there = leaf.cuda()
    there.retain_grad()
    Square.apply(there).cpu().sum().backward()
    assert there.grad.is_cuda and not leaf.grad.is_cuda and leaf.grad.tolist() == [0, 2, 4, 6]
    assert torch.autograd.gradcheck(Square.apply, there.detach().requires_grad_())


class Product(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(a, b):
        return a * b

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, gradient):
        return tuple(gradient * each for each in reversed(ctx.saved_tensors))

    @staticmethod
    def jvp(ctx, *tangents):
        return sum(t * each for t, each in zip(tangents, reversed(ctx.saved_tensors), strict=True))


def test_forward_mode_second_derivatives_and_transforms():
    a, b = (torch.rand(3, dtype=torch.float64, device="cuda", requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(Product.apply, (a, b), check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(Product.apply, (a, b))
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        assert torch.equal(transform(lambda x: Product.apply(x.clone(), b))(a), b.diag())


def test_gradients_are_where_their_tensors_are():
    x, seen = torch.ones(2, device="cuda", requires_grad=True), []
    x.register_hook(lambda gradient: seen.append(gradient.is_cuda))
    given = torch.ones(2)
    (gradient,) = torch.autograd.grad(x.cpu(), x, given)
    assert gradient.is_cuda and seen == [True] and not given.is_cuda
    recomputed = torch.utils.checkpoint.checkpoint(Square.apply, x, use_reentrant=False)
    recomputed.sum().backward()
    assert x.grad.tolist() == [2, 2]


ON_THE_GPU = """
host.cuda(); host.cuda(0, non_blocking=True); host.to("cuda"); host.to(0); host.to(gpu); host.type_as(gpu)
host.to(device=torch.device("cuda:0"), dtype=torch.int32); host.type(torch.cuda.DoubleTensor)
host.type("torch.cuda.IntTensor"); torch.cuda.FloatTensor([1]); torch.zeros_like(host, device="cuda")
torch.tensor([1], device="cuda"); torch.as_tensor(host.numpy(), device="cuda"); torch.tensor(1, device=0)
torch.as_tensor(host, device="cuda"); gpu.new_zeros(2); gpu.new(2); gpu[host.long()]; gpu[0]; gpu.double()
gpu.to(torch.half); gpu * host[0]; torch.cat([gpu, gpu]); gpu.max(0).indices; gpu.data; copy.deepcopy(gpu)
torch.nn.Parameter(gpu); torch.nn.functional.softmax(gpu, 0); gpu.to_sparse().to_dense(); gpu[:0].clone()
torch.rand(2, device="cuda", generator=torch.Generator("cuda")); torch.vmap(torch.sin)(gpu)
torch.compile(torch.sin)(gpu); torch.jit.trace(torch.sin, host)(gpu); torch.from_dlpack(gpu)
host.to(torch.device(0)); torch.nn.Linear(1, 1).to(0).weight; copy.deepcopy([gpu, gpu[1:]])[1]
"""
ON_THE_CPU = """
gpu.cpu(); gpu.to("cpu"); gpu.to(host); gpu.type_as(host); gpu.type(torch.FloatTensor); host.copy_(gpu)
torch.ones_like(gpu, device="cpu"); host.view_as(gpu); host.new_tensor(gpu); host.pin_memory(); host + 1
torch.as_tensor(gpu, device="cpu"); torch.zeros(2, pin_memory=True); copy.deepcopy([gpu, host])[1]
torch.tensor([gpu[0], gpu[1]])
"""


@pytest.mark.parametrize(
    ("text", "side"),
    [
        (text.strip(), side)
        for texts, side in ((ON_THE_GPU, "cuda"), (ON_THE_CPU, "cpu"))
        for text in texts.strip().replace("\n", ";").split(";")
    ],
)
def test_each_tensor_says_where_it_is(text, side):
    host, gpu = torch.zeros(2), torch.zeros(2, device="cuda")
    result = eval(text, {"torch": torch, "copy": copy, "host": host, "gpu": gpu})
    assert (result.device.type, result.is_cuda, result.is_cpu) == (side, side == "cuda", side == "cpu")
    assert gpu.is_cuda and not host.is_cuda


def test_moving_copies():
    host = torch.zeros(2)
    gpu = host.cuda()
    for moved in (host.cuda(), torch.as_tensor(host.numpy(), device="cuda"), gpu.cpu()):
        moved += 1
    assert not host.any() and not gpu.any() and gpu.cuda() is gpu and host.cpu() is host
    assert repr(gpu.int()) == "tensor([0, 0], device='cuda:0', dtype=torch.int32)"
    assert gpu.type() == "torch.cuda.FloatTensor" and isinstance(gpu, torch.cuda.FloatTensor)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *(
            (text, RuntimeError)
            for text in ("gpu + host", "host @ gpu", "1 - gpu < host", "host[gpu.long()]")
        ),
        ("torch.cat([gpu, host])", RuntimeError),
        ("torch.nn.Linear(2, 2)(gpu)", RuntimeError),
        ("host.to('cuda:1')", RuntimeError),
        ("gpu.requires_grad_().__cuda_array_interface__", RuntimeError),
        ("host.__cuda_array_interface__", AttributeError),
        ("gpu.numpy()", TypeError),
        ("np.asarray(gpu)", TypeError),
    ],
)
def test_what_a_gpu_refuses_is_refused(text, kind):
    with pytest.raises(kind):
        eval(text, {"torch": torch, "np": np, "host": torch.zeros(2), "gpu": torch.zeros(2).cuda()})


@pytest.mark.parametrize("optimiser", ["SGD", "Adam"])
def test_a_module_learns_as_on_the_cpu(optimiser):
    losses = {}
    for side in ("cpu", "cuda"):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.GRU(4, 1)).to(
            side
        )
        steps, x = getattr(torch.optim, optimiser)(model.parameters(), 0.1), torch.randn(8, 3).to(side)
        for _ in range(3):
            steps.zero_grad()
            loss = model(x)[0].square().mean()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            steps.step()
        assert {each.device.type for each in model.state_dict().values()} == {side}
        losses[side] = loss.item()
    assert losses["cuda"] == pytest.approx(losses["cpu"])
    assert not next(model.cpu().parameters()).is_cuda and next(model.cuda().parameters()).grad.is_cuda


def test_files_keep_the_side():
    torch.save([torch.ones(1), torch.ones(1).cuda()], file := io.BytesIO())
    for place, sides in ((None, [False, True]), ("cpu", [False, False]), ("cuda", [True, True])):
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location=place)
        assert [each.is_cuda for each in loaded] == sides


def test_threads_and_the_default_device():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(torch.ones(1).cuda().is_cuda))
    thread.start()
    thread.join()
    with torch.device("cuda"):
        seen += [torch.ones(1).is_cuda, torch.tensor([1]).is_cuda, torch.nn.Linear(1, 1).weight.is_cuda]
    torch.set_default_tensor_type(torch.cuda.DoubleTensor)
    seen.append(torch.ones(1).type() == "torch.cuda.DoubleTensor")
    torch.set_default_tensor_type("torch.FloatTensor")
    assert seen == [True] * 5 and not torch.ones(1).is_cuda


def test_the_device_is_the_one_that_kernels_see():
    numbas, ours = cuda.get_current_device(), torch.cuda.get_device_properties(0)
    assert torch.cuda.is_available() and torch.cuda.get_device_capability() == numbas.compute_capability
    assert ours.multi_processor_count == numbas.MULTIPROCESSOR_COUNT
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    before = torch.cuda.memory_allocated()
    with torch.cuda.device(0), torch.cuda.stream(stream := torch.cuda.Stream()):
        assert torch.cuda.current_stream() is stream
        start.record()
        tensor = torch.zeros(1000, device="cuda")
        end.record()
    assert start.elapsed_time(end) > 0 and torch.cuda.memory_allocated() == before + tensor.nbytes


def test_the_three_libraries_share_memory():
    numbas = cuda.to_device(np.zeros(3))
    tensor = torch.as_tensor(numbas, device="cuda")
    array = cupy.from_dlpack(tensor)
    array += 1
    torch.from_dlpack(array).mul_(3)
    torch.from_dlpack(cupy.fromDlpack(torch.to_dlpack(tensor)).toDlpack()).add_(torch.ones(3).cuda())
    assert numbas.copy_to_host().tolist() == [4, 4, 4]


def test_a_custom_operator_runs_the_function_for_its_side():
    @torch.library.custom_op("cases::square", mutates_args=(), device_types="cuda")
    def square(x: torch.Tensor) -> torch.Tensor:
        multiply[1, 32](out := torch.empty(len(x), device=x.device), x, x)
        assert out.is_cuda
        return out

    x = torch.full((2,), 3.0)
    with pytest.raises(NotImplementedError, match="cpu"):
        square(x)
    square.register_kernel("cpu")(lambda x: -x)
    assert square(x.cuda()).tolist() == [9, 9] and square(x).tolist() == [-3, -3]
