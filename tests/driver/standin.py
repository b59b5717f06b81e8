"""The driver's C interface, as cuda.h declares it, backed by the emulator. The real cuda-bindings call it.

STANDIN_SM is the card, or 0 for none. STANDIN_ROUNDS shortens the self-test's kernels. STANDIN_FAULT is a kernel's
name and what happens when a port of it is launched: `integers:hang`, `integers:crash`, `integers:fault` or
`integers:wrong`. STANDIN_DRIVER is the driver's CUDA version. STANDIN_QUIRK names what a real driver might do:
`no-ptx`, `no-bare-ports`, `no-first-port` or `own-ptx-version`.

It asks nothing of the emulator but what `Device` declares, and what it printed. It imports nothing of the
repository's, so that it can stand under the GPU kit.
"""

import os
import struct
import subprocess
import tempfile
import time
import traceback
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    c_char_p,
    c_float,
    c_int,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
    cast,
    memmove,
    string_at,
)
from pathlib import Path
from types import SimpleNamespace

from relower.containers.cubin import architecture, written_by
from relower.containers.fatbin import SIGNATURE, read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.device import Device
from relower.emulate.sass import Emulator
from relower.errors import BadInput, Refused

SM = int(os.environ["STANDIN_SM"])
DRIVER, QUIRK = int(os.environ.get("STANDIN_DRIVER", "13010")), os.environ.get("STANDIN_QUIRK")
INVALID_VALUE, NO_DEVICE, INVALID_IMAGE, INVALID_CONTEXT, NO_BINARY = 1, 100, 200, 201, 209
UNSUPPORTED_PTX_VERSION, NOT_FOUND, ILLEGAL_ADDRESS, UNKNOWN = 222, 500, 700, 999
CONTEXT, MULTIPROCESSORS = 0xC0, 2
SELFTEST_PARAMETERS = [8, 8, 8, 4, 128]
INT, HANDLE = POINTER(c_int), POINTER(c_void_p)

emulator = Emulator(target=SM or None)
declared = [name for name in dir(Device) if not name.startswith("_") and name != "card"]
device = SimpleNamespace(**{name: getattr(emulator, name) for name in declared})
callbacks, modules, functions, events, shared_limits = {}, [None], [None], [None], {}
state = {"context": None, "fault": 0, "clock": 0.0, "ports": 0}


def exported(*types, needs_context=True):
    def register(function):
        def call(*arguments):
            try:
                if needs_context and (state["fault"] or not state["context"]):
                    return state["fault"] or INVALID_CONTEXT
                return function(*arguments) or 0
            except Exception:
                traceback.print_exc()
                return UNKNOWN

        callbacks[function.__name__] = CFUNCTYPE(c_int, *types)(call)

    return register


def add(handles, item):
    handles.append(item)
    return len(handles) - 1


@exported(c_uint, needs_context=False)
def cuInit(flags):
    return 0 if SM else NO_DEVICE


@exported(INT, needs_context=False)
def cuDriverGetVersion(version):
    version[0] = DRIVER


@exported(INT, c_int, needs_context=False)
def cuDeviceGet(device, ordinal):
    device[0] = ordinal


@exported(c_void_p, c_int, c_int, needs_context=False)
def cuDeviceGetName(name, size, device):
    memmove(name, b"Stand-in\0", 9)


@exported(INT, c_int, c_int, needs_context=False)
def cuDeviceGetAttribute(value, attribute, ordinal):
    has = device.resources()
    resources = {39: has.threads, 81: has.shared, 82: has.registers, 97: has.shared_per_block, 106: has.blocks}
    value[0] = {16: MULTIPROCESSORS, 75: SM // 10, 76: SM % 10, **resources}[attribute]


@exported(POINTER(c_size_t), c_int, needs_context=False)
def cuDeviceTotalMem(size, ordinal):
    size[0] = device.memory_size()


@exported(HANDLE, c_int, needs_context=False)
def cuDevicePrimaryCtxRetain(context, device):
    context[0] = CONTEXT


@exported(c_void_p, needs_context=False)
def cuCtxSetCurrent(context):
    state["context"] = context == CONTEXT


@exported()
def cuCtxSynchronize():
    print(*emulator.printed, sep="", end="")
    emulator.printed.clear()


def image_at(address):
    """A fatbin or a cubin, or None for PTX. The driver is told no size."""
    head = string_at(address, 64)
    if head.startswith(SIGNATURE):
        return string_at(address, 16 + struct.unpack_from("<Q", head, 8)[0])
    if head.startswith(b"\x7fELF"):
        segments, sections, _, _, segment, segment_count, section, section_count = struct.unpack_from(
            "<QQI5H", head, 32
        )
        return string_at(address, max(segments + segment * segment_count, sections + section * section_count))
    return None


def assemble(ptx):
    with tempfile.NamedTemporaryFile() as cubin:
        subprocess.run([os.environ["STANDIN_PTXAS"], f"-arch=sm_{SM}", "-", "-o", cubin.name], input=ptx, check=True)
        return Path(cubin.name).read_bytes()


@exported(HANDLE, c_void_p)
def cuModuleLoadData(module, address):
    image = image_at(address)
    if not image and QUIRK == "no-ptx":
        return UNSUPPORTED_PTX_VERSION
    image = image or assemble(string_at(address))
    entries = read_fatbin(Span.of(image), 0, Limits()).images if image.startswith(SIGNATURE) else []
    if not all(entry.flags & 1 for entry in entries):  # marked as 32-bit
        return INVALID_IMAGE
    cubin = entries[-1].packed().unpack() if entries else image
    is_port = bool(written_by(cubin))
    state["ports"] += is_port
    if is_port and {"no-bare-ports": not entries, "no-first-port": state["ports"] == 1}.get(QUIRK):
        return INVALID_IMAGE
    if is_port and architecture(cubin) != SM:  # the worse of the two answers for sm_120 code on sm_121
        return NO_BINARY
    try:
        module[0] = add(modules, (device.load(image), is_port))
    except BadInput:
        return NO_BINARY
    return 0


@exported(HANDLE, c_void_p, c_char_p)
def cuModuleGetFunction(function, module, name):
    loaded, is_port = modules[module]
    try:
        device.attributes(loaded, name.decode())
    except BadInput:
        return NOT_FOUND
    function[0] = add(functions, (loaded, name.decode(), is_port))
    return 0


@exported(POINTER(c_uint64), POINTER(c_size_t), c_void_p, c_char_p)
def cuModuleGetGlobal(address, size, module, name):
    address[0], size[0] = device.variable(modules[module][0], name.decode())


@exported(INT, c_int, c_void_p)
def cuFuncGetAttribute(value, attribute, function):
    has = device.attributes(*functions[function][:2])
    virtual = SM if QUIRK == "own-ptx-version" else has.virtual_sm
    value[0] = {0: has.most_threads, 1: has.static_shared, 3: has.local, 4: has.registers, 5: virtual, 6: has.sm}[
        attribute
    ]


@exported(c_void_p, c_size_t, POINTER(c_size_t), POINTER(c_size_t))
def cuFuncGetParamInfo(function, index, offset, size):
    sizes = device.parameter_sizes(*functions[function][:2])
    if index >= len(sizes):
        return INVALID_VALUE
    size[0] = sizes[index]
    return 0


@exported(c_void_p, c_int, c_int)
def cuFuncSetAttribute(function, attribute, value):
    assert attribute == 8
    shared_limits[function] = value


@exported(INT, c_void_p, c_int, c_size_t)
def cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared):
    blocks[0] = 1


@exported(POINTER(c_uint64), c_size_t)
def cuMemAlloc(address, size):
    address[0] = device.allocate(size)
    return 0 if size else INVALID_VALUE


@exported(c_uint64)
def cuMemFree(address):
    device.free(address)


@exported(c_uint64, c_void_p, c_size_t)
def cuMemcpyHtoD(address, source, size):
    device.write(address, string_at(source, size))


@exported(c_void_p, c_uint64, c_size_t)
def cuMemcpyDtoH(destination, address, size):
    memmove(destination, device.download(address, size), size)


def launch(function, sizes, pointers, cooperative):
    loaded, name, is_port = functions[function]
    if sizes[6] > shared_limits.get(function, 48 << 10):
        return INVALID_VALUE
    arguments = [string_at(pointers[at], size) for at, size in enumerate(device.parameter_sizes(loaded, name))]
    if (rounds := os.environ.get("STANDIN_ROUNDS")) and [*map(len, arguments)] == SELFTEST_PARAMETERS:
        arguments[3] = struct.pack("<I", int(rounds))
    victim, _, fate = os.environ.get("STANDIN_FAULT", "").partition(":")
    if is_port and name == victim:
        {"hang": lambda: time.sleep(3600), "crash": lambda: os._exit(11)}.get(fate, lambda: None)()
        state["fault"] = ILLEGAL_ADDRESS * (fate == "fault")
        return 0
    try:
        device.launch(loaded, name, sizes[:3], sizes[3:6], arguments, shared=sizes[6], cooperative=cooperative)
    except Refused:
        state["fault"] = ILLEGAL_ADDRESS
    state["clock"] += 3.0 if is_port else 2.0
    return 0


@exported(c_void_p, *[c_uint] * 7, c_void_p, HANDLE, c_void_p)
def cuLaunchKernel(function, *rest):
    return INVALID_VALUE if rest[9] else launch(function, rest[:7], rest[8], cooperative=False)


@exported(c_void_p, *[c_uint] * 7, c_void_p, HANDLE)
def cuLaunchCooperativeKernel(function, *rest):
    return launch(function, rest[:7], rest[8], cooperative=True)


@exported(HANDLE, c_uint)
def cuEventCreate(event, flags):
    event[0] = add(events, None)


@exported(c_void_p, c_void_p, needs_context=False)  # a fault shows only once the host waits
def cuEventRecord(event, stream):
    events[event] = state["clock"]


@exported(POINTER(c_float), c_void_p, c_void_p)
def cuEventElapsedTime(milliseconds, start, end):
    milliseconds[0] = events[end] - events[start]


@exported(c_char_p, HANDLE, c_int, c_uint64, INT, needs_context=False)
def cuGetProcAddress(name, found, version, flags, status):
    found[0] = address_of(name, version)
    status[0] = 0 if found[0] else 1


def address_of(name, version):
    """A driver has no version of a function that is newer than itself."""
    return cast(callbacks.get(name.decode()), c_void_p).value if version <= DRIVER else None


lookup = CFUNCTYPE(c_void_p, c_char_p, c_int)(address_of)


c_void_p.in_dll(CDLL("libcuda.so.1"), "lookup").value = cast(lookup, c_void_p).value
