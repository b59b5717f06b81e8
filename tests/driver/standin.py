"""The driver's C interface, as cuda.h declares it, backed by the emulator. The real cuda-bindings call it.

STANDIN_SM is the card, or 0 for none. STANDIN_ROUNDS shortens the self-test's kernels. STANDIN_FAULT is a kernel's
name and what happens when a port of it is launched: `integers:hang`, `integers:crash` or `integers:fault`.
"""

import os
import struct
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

from relower.containers.cubin import written_by
from relower.containers.fatbin import SIGNATURE, read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.emulate.sass import Emulator
from relower.errors import Refused
from tools.toolchain import assemble

SM = int(os.environ["STANDIN_SM"])
INVALID_VALUE, NO_DEVICE, INVALID_CONTEXT, NO_BINARY, NOT_FOUND, ILLEGAL_ADDRESS, UNKNOWN = (
    1,
    100,
    201,
    209,
    500,
    700,
    999,
)
CONTEXT, MULTIPROCESSORS = 0xC0, 2
INT, HANDLE = POINTER(c_int), POINTER(c_void_p)

emulator = Emulator()
callbacks, modules, functions, events, shared_limits = {}, [None], [None], [None], {}
state = {"context": None, "fault": 0, "clock": 0.0}


def exported(*types, needs_context=True):
    def register(function):
        def call(*arguments):
            try:
                return INVALID_CONTEXT if needs_context and not state["context"] else function(*arguments) or 0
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
    version[0] = 13010


@exported(INT, c_int, needs_context=False)
def cuDeviceGet(device, ordinal):
    device[0] = ordinal


@exported(c_void_p, c_int, c_int, needs_context=False)
def cuDeviceGetName(name, size, device):
    memmove(name, b"Stand-in\0", 9)


@exported(INT, c_int, c_int, needs_context=False)
def cuDeviceGetAttribute(value, attribute, device):
    value[0] = {16: MULTIPROCESSORS, 75: SM // 10, 76: SM % 10}[attribute]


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
    return state["fault"]


def cubins_at(address):
    head = string_at(address, 64)
    if head.startswith(SIGNATURE):
        fatbin = string_at(address, 16 + struct.unpack_from("<Q", head, 8)[0])
        return [image.packed().unpack() for image in read_fatbin(Span.of(fatbin), 0, Limits()).images]
    if head.startswith(b"\x7fELF"):
        segments, sections, _, _, segment, segment_count, section, section_count = struct.unpack_from(
            "<QQI5H", head, 32
        )
        return [string_at(address, max(segments + segment * segment_count, sections + section * section_count))]
    return [assemble(string_at(address), SM)]


@exported(HANDLE, c_void_p)
def cuModuleLoadData(module, image):
    for cubin in cubins_at(image):
        if (loaded := emulator.load(cubin)).cubin.sm == SM:
            module[0] = add(modules, (loaded, bool(written_by(cubin))))
            return 0
    return NO_BINARY


@exported(HANDLE, c_void_p, c_char_p)
def cuModuleGetFunction(function, module, name):
    loaded, is_port = modules[module]
    for kernel in loaded.cubin.functions:
        if kernel.name == name.decode():
            function[0] = add(functions, (loaded, kernel, is_port))
            return 0
    return NOT_FOUND


@exported(INT, c_int, c_void_p)
def cuFuncGetAttribute(value, attribute, function):
    loaded, kernel, _ = functions[function]
    value[0] = {1: max(0, kernel.shared_size - 1024), 5: loaded.cubin.virtual_sm}[attribute]


@exported(c_void_p, c_int, c_int)
def cuFuncSetAttribute(function, attribute, value):
    assert attribute == 8
    shared_limits[function] = value


@exported(INT, c_void_p, c_int, c_size_t)
def cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared):
    blocks[0] = 1


@exported(POINTER(c_uint64), c_size_t)
def cuMemAlloc(address, size):
    address[0] = emulator.upload(b"?" * size)
    return 0 if size else INVALID_VALUE


@exported(c_uint64, c_void_p, c_size_t)
def cuMemcpyHtoD(address, source, size):
    emulator._memory.span(address, size).data[:] = string_at(source, size)


@exported(c_void_p, c_uint64, c_size_t)
def cuMemcpyDtoH(destination, address, size):
    memmove(destination, emulator.download(address, size), size)


def launch(function, sizes, pointers, cooperative):
    loaded, kernel, is_port = functions[function]
    if sizes[6] > shared_limits.get(function, 48 << 10):
        return INVALID_VALUE
    arguments = [string_at(pointers[at], size) for at, (_, size) in enumerate(kernel.parameters)]
    if rounds := os.environ.get("STANDIN_ROUNDS"):
        arguments[3] = struct.pack("<I", int(rounds))
    victim, _, fate = os.environ.get("STANDIN_FAULT", "").partition(":")
    if is_port and kernel.name == victim:
        {"hang": lambda: time.sleep(3600), "crash": lambda: os._exit(11), "fault": lambda: None}[fate]()
        state["fault"] = ILLEGAL_ADDRESS
    try:
        emulator.launch(loaded, kernel.name, sizes[:3], sizes[3:6], arguments, shared=sizes[6], cooperative=cooperative)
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


@exported(c_void_p, c_void_p)
def cuEventRecord(event, stream):
    events[event] = state["clock"]


@exported(POINTER(c_float), c_void_p, c_void_p)
def cuEventElapsedTime(milliseconds, start, end):
    milliseconds[0] = events[end] - events[start]


@CFUNCTYPE(c_void_p, c_char_p)
def lookup(name):
    return cast(callbacks.get(name.decode()), c_void_p).value


c_void_p.in_dll(CDLL("libcuda.so.1"), "lookup").value = cast(lookup, c_void_p).value
