"""`torch.cuda`: the device, its streams and events, and the old tensor types."""

import contextlib
import contextvars
import functools
from types import SimpleNamespace
from typing import Any

import torch

from kernelfold.compiler import abi
from kernelfold.stand_ins import device
from kernelfold.stand_ins.torch import marks

_TYPES = "BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"


class Event(device.Event):
    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        super().__init__(enable_timing)

    wait, elapsed_time = device.nothing, device.Event._milliseconds_until

    def query(self) -> bool:
        return True


class Stream(device.Stream):
    """Its handle is the default stream's, which kernels know."""

    _entered = contextvars.ContextVar("torch_streams", default=())
    wait_stream, query = device.nothing, Event.query
    cuda_stream, device, device_index = 0, marks.GPU, 0

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        _choose(device)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, device: Any = None) -> None:
        self.cuda_stream = stream_ptr


class _Device(contextlib.nullcontext[None]):
    def __init__(self, device: Any) -> None:
        super().__init__()
        _choose(device)


class _TensorType(type):
    """For `torch.cuda.FloatTensor` and its kin."""

    dtype: Any
    is_cuda = True

    def __call__(cls, *arguments: Any, device: Any = None) -> Any:
        return getattr(torch, cls.__name__)(*arguments).cuda(device)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype


_TorchsGenerator = torch.Generator


class _GeneratorType(type(_TorchsGenerator)):  # type: ignore[misc]
    def __call__(cls, device: Any = "cpu") -> Any:
        return _TorchsGenerator("cpu" if marks.names_the_gpu(device) else device)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _TorchsGenerator)


def _choose(place: Any = None) -> None:
    """A negative number chooses no device."""
    if place is not None and not isinstance(place, _Device) and not (isinstance(place, int) and place < 0):
        marks.names_the_gpu(place)


def _properties(place: Any = None) -> SimpleNamespace:
    _choose(place)
    found = device.properties()
    return SimpleNamespace(
        name=found["name"].decode(),
        major=found["major"],
        minor=found["minor"],
        total_memory=found["totalGlobalMem"],
        multi_processor_count=found["multiProcessorCount"],
        max_threads_per_multi_processor=found["maxThreadsPerMultiProcessor"],
        shared_memory_per_block=found["sharedMemPerBlock"],
        warp_size=found["warpSize"],
    )


def _memory_info(*arguments: Any, **keywords: Any) -> tuple[int, int]:
    return device.free_and_total_memory()


def _seed(seed: int) -> None:
    """Both sides draw from the CPU's generator."""
    torch.default_generator.manual_seed(int(seed))


def _set_default_tensor_type(usual: Any, kind: Any) -> None:
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    usual(name.replace(".cuda.", "."))
    torch.set_default_device("cuda" if ".cuda." in name else None)


def install() -> None:
    default = Stream()
    answers = {
        "is_available": True,
        "is_initialized": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "default_stream": default,
        "get_device_capability": abi.CAPABILITY,
    }
    names: dict[str, Any] = {name: _answering(answer) for name, answer in answers.items()}
    names |= dict.fromkeys(("init", "synchronize", "empty_cache", "ipc_collect"), device.nothing)
    names |= dict.fromkeys(("manual_seed", "manual_seed_all"), _seed)
    for kind in ("allocated", "reserved"):
        names[f"memory_{kind}"] = lambda device=None: marks.in_use.now
        names[f"max_memory_{kind}"] = lambda device=None: marks.in_use.peak
    for name in (f"{kind}Tensor" for kind in _TYPES):
        names[name] = _TensorType(name, (), {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype})
    vars(torch.cuda).update(
        names,
        Event=Event,
        Stream=Stream,
        ExternalStream=ExternalStream,
        device=_Device,
        device_of=lambda obj: _Device(None),
        set_device=lambda device: _choose(device),
        stream=lambda stream: stream or contextlib.nullcontext(),
        set_stream=Stream._make_current,
        current_stream=lambda device=None: Stream._current(default),
        get_device_properties=lambda device=None: _properties(device),
        get_device_name=lambda device=None: _properties(device).name,
        mem_get_info=_memory_info,
        reset_peak_memory_stats=lambda device=None: marks.in_use.reset_peak(),
        get_rng_state=lambda device=None: torch.get_rng_state(),
        get_rng_state_all=lambda: [torch.get_rng_state()],
        set_rng_state=lambda new_state, device=None: torch.set_rng_state(new_state),
        set_rng_state_all=lambda new_states: torch.set_rng_state(*new_states),
    )
    vars(torch.cuda.nvtx).update(dict.fromkeys(("range_push", "range_pop", "mark"), device.nothing))
    torch.backends.cudnn.is_acceptable = _answering(False)
    torch.set_default_tensor_type = functools.partial(_set_default_tensor_type, torch.set_default_tensor_type)
    torch.Generator = _GeneratorType("Generator", (), {"__module__": "torch"})


def _answering(answer: Any) -> Any:
    return lambda *arguments, **keywords: answer
