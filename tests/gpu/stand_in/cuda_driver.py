"""The functions of libcuda.so.1 that kernelfold and stock Numba call, with the numbers of cuda.h."""

import ctypes
import fcntl
import math
import os
import threading
from ctypes import c_int

from gpu.stand_in import binaries
from gpu.stand_in.card import (
    INVALID_CONTEXT,
    INVALID_VALUE,
    NO_DEVICE,
    OUT_OF_RESOURCES,
    Card,
    i32,
    put,
    require,
)

NAME = "Stand-in for an NVIDIA GPU"
MOST_SHARED, USUAL_SHARED, MULTIPROCESSORS, CACHE = 227 << 10, 48 << 10, 8, 4 << 20
#: CUfunction_attribute
MAX_DYNAMIC_SHARED, CARVEOUT = 8, 9
_CONTEXT = 0xC000
_TEXT = ctypes.create_string_buffer(b"so says the stand-in")


class _LaunchConfig(ctypes.Structure):
    _fields_ = [
        ("sizes", ctypes.c_uint * 6),
        ("shared", ctypes.c_uint),
        ("stream", ctypes.c_uint64),
        ("attributes", ctypes.c_void_p),
        ("count", ctypes.c_uint),
    ]


def resident_blocks(kernel, threads, dynamic_shared):
    """By the rules of cuda_occupancy.h for sm_90, apart from kernelfold's own model."""
    warps, registers_of_warp = math.ceil(threads / 32), 256 * math.ceil(32 * kernel.registers / 256)
    shared = 1024 + 128 * math.ceil((kernel.shared + dynamic_shared) / 128)
    return min(32, 64 // warps, 4 * (16384 // registers_of_warp) // warps, (228 << 10) // shared)


class Cuda(Card):
    PREFIX = "cu"
    stack_limit = 1024
    #: With a file to lock, the cards are in exclusive-process mode.
    exclusive = None

    def __init__(self, arch):
        super().__init__(arch)
        #: The devices on which this process has made a context, each with its lock.
        self.contexts = {}

    def cuInit(self, flags):
        # The driver reads the variable here, and never again.
        self.visible = vars(self).get("visible", os.environ.get("CUDA_VISIBLE_DEVICES"))
        require(self.devices and self.visible != "", NO_DEVICE, "there is no device")

    def cuDriverGetVersion(self, out):
        put(out, self.version, c_int)

    def cuGetErrorString(self, status, out):
        put(out, ctypes.addressof(_TEXT))

    cuGetErrorName = cuGetErrorString

    def cuDeviceGetCount(self, out):
        put(out, self.devices, c_int)

    def cuDeviceGet(self, out, ordinal):
        require(i32(ordinal) < self.devices, 101, "there is no such device")
        put(out, i32(ordinal), c_int)

    def cuDeviceGetName(self, out, size, device):
        name = f"{NAME} {i32(device)}\0".encode()
        ctypes.memmove(out, name, len(name))

    def cuDeviceGetUuid(self, out, device):
        ctypes.memset(out, i32(device), 16)

    def cuDeviceGetAttribute(self, out, attribute, device):
        major, minor = divmod(int(self.arch[3:]), 10)
        known = {16: MULTIPROCESSORS, 38: CACHE, 75: major, 76: minor, 95: 1, 97: MOST_SHARED}
        known |= {20: 3 if self.exclusive else 0, 115: 0}
        put(out, known[i32(attribute)], c_int)

    def cuDevicePrimaryCtxRetain(self, out, device):
        if i32(device) not in self.contexts:
            self.contexts[i32(device)] = self.exclusive and self._lock(i32(device))
        put(out, _CONTEXT + i32(device))

    def _lock(self, device):
        lock = os.open(f"{self.exclusive}{device}", os.O_CREAT)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            require(False, 46, "another process has the device")
        return lock

    def cuDevicePrimaryCtxRelease(self, device):
        pass

    def cuCtxPushCurrent(self, context):
        require(0 <= context - _CONTEXT < self.devices, INVALID_CONTEXT, "not a context")
        self.stack.append(context - _CONTEXT)

    def cuCtxPopCurrent(self, out):
        context = _CONTEXT + self.current
        self.stack.pop()
        if out:
            put(out, context)

    def cuCtxSetCurrent(self, context):
        self.stack[-1:] = [context - _CONTEXT] if context else []

    def cuCtxGetCurrent(self, out):
        put(out, _CONTEXT + self.stack[-1] if self.stack else 0)

    def cuCtxGetDevice(self, out):
        put(out, self.current, c_int)

    def cuCtxGetStreamPriorityRange(self, least, greatest):
        put(least, 0, c_int)
        put(greatest, -5, c_int)

    def cuCtxGetLimit(self, out, limit):
        put(out, {0: self.stack_limit}[i32(limit)])

    def cuCtxSetLimit(self, limit, value):
        require(i32(limit) == 0, INVALID_VALUE, "only the stack's size is expected")
        self.wait()
        self.stack_limit = value

    def cuCtxSynchronize(self):
        self.wait()

    def cuMemGetInfo(self, free, total):
        put(free, self.capacity)
        put(total, self.capacity)

    def cuMemAlloc(self, out, size):
        put(out, self.allocate(size))

    def cuMemFree(self, address):
        self.free(address)

    def cuMemHostAlloc(self, out, size, flags):
        self.unsafe()
        require(i32(flags) & 2, INVALID_VALUE, "the memory is not mapped for the device")
        self.allocate_mapped(out, size)

    def cuMemHostGetDevicePointer(self, out, host, flags):
        put(out, host)

    def cuMemcpyHtoD(self, destination, source, size):
        self.cuMemcpyHtoDAsync(destination, source, size, 0)

    def cuMemcpyDtoH(self, destination, source, size):
        self.wait(0)
        self.cuMemcpyDtoHAsync(destination, source, size, 0)

    def cuMemcpyHtoDAsync(self, destination, source, size, stream):
        self.copy(destination, source, size, stream, True, False)

    def cuMemcpyDtoHAsync(self, destination, source, size, stream):
        self.copy(destination, source, size, stream, False, True)

    def cuMemcpyDtoDAsync(self, destination, source, size, stream):
        self.copy(destination, source, size, stream, True, True)

    def cuMemsetD8Async(self, address, value, size, stream):
        self.fill(address, value, size, stream)

    def cuPointerGetAttribute(self, out, attribute, address):
        require(self.owner(address), INVALID_VALUE, f"{address:#x} is not in a live allocation")
        put(out, {2: 2, 8: 0, 9: self.owner(address)[1]}[i32(attribute)], c_int)

    def _read(self, address):
        image = binaries.image_at(address)
        require(image.startswith(b"\x7fELF"), 221, "PTX, whose compiling only a warm cache would skip")
        return self.load(binaries.read_cubin(image))

    def cuModuleLoadData(self, out, image):
        self.create("module", self._read(image), out)

    def cuModuleUnload(self, module):
        del self.objects[module]

    def cuModuleGetFunction(self, out, module, name):
        self.create("function", self.kernel(self.find("module", module)[2], name), out)

    def cuModuleGetGlobal(self, address, size, module, name):
        self.variable(address, size, self.find("module", module)[2], name)

    def cuLibraryLoadData(self, out, image, options, values, count, own_options, own_values, own_count):
        self.create("library", self._read(image), out)

    def cuLibraryUnload(self, library):
        del self.objects[library]

    def cuLibraryGetKernel(self, out, library, name):
        self.create("function", self.kernel(self.find("library", library)[2], name), out)

    def cuKernelGetFunction(self, out, kernel):
        self.create("function", self.find("function", kernel)[2], out)

    def cuKernelGetAttribute(self, out, attribute, kernel, device):
        self.cuFuncGetAttribute(out, attribute, kernel)

    def cuFuncGetAttribute(self, out, attribute, function):
        kernel = self.find("function", function)[2]
        known = {0: kernel.most_threads, 1: kernel.shared, 2: 0, 3: kernel.stack, 4: kernel.registers}
        known[MAX_DYNAMIC_SHARED] = kernel.attributes.get(MAX_DYNAMIC_SHARED, USUAL_SHARED - kernel.shared)
        put(out, known[i32(attribute)], c_int)

    def cuFuncSetAttribute(self, function, attribute, value):
        kernel, attribute, value = self.find("function", function)[2], i32(attribute), i32(value)
        allowed = {MAX_DYNAMIC_SHARED: range(MOST_SHARED - kernel.shared + 1), CARVEOUT: range(-1, 101)}
        require(value in allowed[attribute], INVALID_VALUE, f"attribute {attribute} cannot be {value}")
        kernel.attributes[attribute] = value

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, out, function, threads, shared):
        put(out, resident_blocks(self.find("function", function)[2], i32(threads), shared), c_int)

    def _launch(self, function, sizes, shared, stream, pointers, cooperative):
        kernel = self.find("function", function)[2]
        blocks, threads = math.prod(map(i32, sizes[:3])), math.prod(map(i32, sizes[3:]))
        require(resident_blocks(kernel, threads, 0), OUT_OF_RESOURCES, "the block needs too many registers")
        most_blocks = MULTIPROCESSORS * resident_blocks(kernel, threads, i32(shared))
        require(not cooperative or blocks <= most_blocks, 720, "the grid does not fit")
        if kernel.stack > self.stack_limit and stream not in self.captures:
            # The driver waits for the device to grow the stack, between the launch's events.
            self.cuCtxSetLimit(0, kernel.stack)
        most = kernel.attributes.get(MAX_DYNAMIC_SHARED, USUAL_SHARED - kernel.shared)
        self.launch(kernel, sizes, shared, stream, pointers, most, cooperative)

    def cuLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra):
        require(not extra, INVALID_VALUE, "both ways of passing arguments")
        self._launch(function, (gx, gy, gz, bx, by, bz), shared, stream, pointers, False)

    def cuLaunchCooperativeKernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, pointers):
        self._launch(function, (gx, gy, gz, bx, by, bz), shared, stream, pointers, True)

    def cuLaunchKernelEx(self, address, function, pointers, extra):
        config = _LaunchConfig.from_address(address)
        cooperative = bool(config.count) and c_int.from_address(config.attributes).value == 2
        self._launch(function, config.sizes[:], config.shared, config.stream, pointers, cooperative)

    def cuStreamCreate(self, out, flags):
        stream = self.create("stream", None, out)
        if i32(flags) & 1:
            self.non_blocking.add(stream)

    def cuStreamBeginCapture(self, stream, mode):
        self.begin_capture(stream, i32(mode))

    def cuStreamEndCapture(self, stream, out):
        self.create("graph", self.end_capture(stream), out)

    def cuStreamIsCapturing(self, stream, out):
        self.is_capturing(stream, out)

    def cuThreadExchangeStreamCaptureMode(self, address):
        mode, thread = c_int.from_address(address), threading.current_thread()
        mode.value, self.capture_modes[thread] = self.capture_modes[thread], mode.value

    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        self.create("graph", self.find("graph", graph)[2], out)

    def cuGraphLaunch(self, graph, stream):
        for launched in self.find("graph", graph)[2]:
            self.run(launched._replace(stream=stream))

    def cuStreamGetCtx(self, stream, out):
        self.check_stream(stream)
        put(out, _CONTEXT + self.current)

    def cuStreamDestroy(self, stream):
        self.find("stream", stream)
        del self.objects[stream]

    def cuStreamSynchronize(self, stream):
        self.waited_for = stream
        self.wait(stream)

    def cuStreamWaitEvent(self, stream, event, flags):
        self.queue_wait(stream, event)

    def cuEventCreate(self, out, flags):
        self.new_event(out, flags)

    def cuEventDestroy(self, event):
        del self.objects[event]

    def cuEventRecord(self, event, stream):
        self.record(event, stream)

    def cuEventQuery(self, event):
        return self.query(event)

    def cuEventElapsedTime(self, out, start, end):
        self.elapsed(out, start, end)


card = Cuda("sm_90")
DISPATCH = card.dispatcher()
