"""PyTorch's CUDA tensors, as CPU tensors whose storage has a mark.

`marks` keeps the marks, and `mode` sees each call of PyTorch's: it answers for marked tensors, and marks
what is computed from them. `autograd` does so for gradients, `bypasses` for the calls that no mode sees, and
`cuda` replaces the functions of `torch.cuda`.
"""

from kernelfold import environment


def install() -> None:
    """PyTorch must have been imported."""
    from kernelfold.stand_ins.torch import autograd, bypasses, cuda, mode

    # torch.compile would generate code for a GPU.
    environment.export("TORCHDYNAMO_DISABLE", "1")
    cuda.install()
    autograd.install()
    bypasses.install()
    mode.install()
