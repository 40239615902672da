"""The functions of libamdhip64.so that kernelfold calls, with the numbers of hip_runtime_api.h."""

import ctypes
from ctypes import c_int

from gpu.stand_in import binaries
from gpu.stand_in.card import INVALID_VALUE, NO_DEVICE, Card, i32, put, require

NAME = "Stand-in for an AMD GPU"
MOST_SHARED, CACHE = 64 << 10, 4 << 20
#: Offsets in hipDeviceProp_tR0600.
_NAME, _ARCH = 0, 1160


class Hip(Card):
    PREFIX = "hip"
    hip_version = 60_443_482

    @property
    def current(self):
        """Unlike CUDA's driver, HIP starts every thread on the first device."""
        return self.stack[-1] if self.stack else 0

    def hipInit(self, flags):
        require(self.devices, NO_DEVICE, "there is no device")

    def hipGetLastError(self):
        pass

    def hipRuntimeGetVersion(self, out):
        put(out, self.hip_version, c_int)

    def hipGetDeviceCount(self, out):
        put(out, self.devices, c_int)

    def hipGetDevice(self, out):
        put(out, self.current, c_int)

    def hipSetDevice(self, device):
        require(i32(device) < self.devices, 101, "there is no such device")
        self.stack[:] = [i32(device)]

    def hipGetDevicePropertiesR0600(self, out, device):
        from rocm.bindings import hip

        for offset, text in ((_NAME, f"{NAME} {i32(device)}"), (_ARCH, f"{self.arch}:sramecc+:xnack-")):
            ctypes.memmove(out + offset, text.encode() + b"\0", len(text) + 1)
        properties = hip.hipDeviceProp_t.fromObj(out)
        properties.sharedMemPerBlock, properties.l2CacheSize = MOST_SHARED, CACHE

    def hipDeviceSynchronize(self):
        self.wait()

    def hipMalloc(self, out, size):
        put(out, self.allocate(size))

    def hipHostMalloc(self, out, size, flags):
        require(i32(flags) == 0x4000_0002, INVALID_VALUE, "a running kernel would not see the host's writes")
        self.allocate_mapped(out, size)

    def hipHostGetDevicePointer(self, out, host, flags):
        put(out, host)

    def hipFree(self, address):
        self.free(address)

    def hipMemcpyAsync(self, destination, source, size, kind, stream):
        self.copy(
            destination,
            source,
            size,
            stream,
            *{1: (True, False), 2: (False, True), 3: (True, True)}[i32(kind)],
        )

    def hipMemsetAsync(self, address, value, size, stream):
        self.fill(address, value, size, stream)

    def hipPointerGetAttributes(self, out, address):
        """Since ROCm 6, an unknown address is no error: its type is 0."""
        found = self.owner(address)
        put(out, 2 if found else 0, c_int)
        put(out + 4, found[1] if found else -2, c_int)

    def hipModuleLoadData(self, out, image):
        self.create("module", self.load(binaries.read_code_object(binaries.image_at(image))), out)

    def hipModuleGetFunction(self, out, module, name):
        self.create("function", self.kernel(self.find("module", module)[2], name), out)

    def hipModuleGetGlobal(self, address, size, module, name):
        self.variable(address, size, self.find("module", module)[2], name)

    def hipFuncGetAttribute(self, out, attribute, function):
        put(out, {1: self.find("function", function)[2].shared}[i32(attribute)], c_int)

    def hipModuleLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra):
        require(not extra, INVALID_VALUE, "both ways of passing arguments")
        kernel = self.find("function", function)[2]
        self.launch(kernel, (gx, gy, gz, bx, by, bz), shared, stream, pointers, MOST_SHARED - kernel.shared)

    def hipStreamCreate(self, out):
        self.create("stream", None, out)

    def hipStreamDestroy(self, stream):
        self.find("stream", stream)
        del self.objects[stream]

    def hipStreamSynchronize(self, stream):
        self.waited_for = stream
        self.wait(stream)

    def hipStreamWaitEvent(self, stream, event, flags):
        self.queue_wait(stream, event)

    def hipEventCreateWithFlags(self, out, flags):
        self.new_event(out, flags)

    def hipStreamIsCapturing(self, stream, out):
        self.is_capturing(stream, out)

    def hipEventRecord(self, event, stream):
        self.record(event, stream)

    def hipEventQuery(self, event):
        return self.query(event)

    def hipEventElapsedTime(self, out, start, end):
        self.elapsed(out, start, end)


card = Hip("gfx90a")
DISPATCH = card.dispatcher()
