"""What the card says of itself. Its limits are its architecture's; its clocks and caches are made up."""

import struct
from typing import NamedTuple

from relower.emulate.sass.architecture import RESERVED_SHARED
from relower.standin.context import DEFAULT_SHARED, Context
from relower.standin.dispatch import Int, Needs, Unsigned, answers
from relower.standin.status import Lacking, Status, require

_UUID = b"relower emulator"
_BUS = "0000:00:00.0"
_LAST_ATTRIBUTE = 147
_NVML_DEVICE = 1
_NVML_TEXTS = {0: "Success", 2: "Invalid Argument", 3: "Not Supported"}
_PROPERTIES_SIZES = {11: 728, 12: 1032, 13: 1008}


class _Fact(NamedTuple):
    attribute: int
    value: int
    offsets: tuple[int | None, int | None] = (None, None)  # in cudaDeviceProp: up to CUDA 12, and in 13
    layout: str = "i"


def _facts(c: Context) -> list[_Fact]:
    """Every other attribute is 0: the card lacks that feature."""
    card, has = c.emulator.card, c.emulator.resources()
    return [
        _Fact(1, 1024, (320, 320)),  # threads of a block
        *(_Fact(2 + at, most, (324 + 4 * at,) * 2) for at, most in enumerate((1024, 1024, 64))),
        *(_Fact(5 + at, most, (336 + 4 * at,) * 2) for at, most in enumerate((2**31 - 1, 65535, 65535))),
        _Fact(8, DEFAULT_SHARED, (296, 296), "Q"),
        _Fact(9, 65536, (352, 352), "Q"),  # constant memory
        _Fact(10, 32, (308, 308)),  # warp size
        _Fact(11, 2**31 - 1, (312, 312), "Q"),  # pitch
        _Fact(12, has.registers, (304, 304)),
        _Fact(13, 1_000_000, (348, None)),  # kHz
        _Fact(14, 512, (368, 368), "Q"),  # texture alignment
        _Fact(16, card.multiprocessors, (388, 384)),
        _Fact(19, 1, (400, 392)),  # maps host memory
        _Fact(36, 1_000_000, (608, None)),  # memory's kHz
        _Fact(37, 256, (612, 592)),  # memory's bus
        _Fact(38, 4 << 20, (616, 596)),  # L2
        _Fact(39, has.threads, (624, 604)),
        _Fact(41, 1, (604, 588)),  # unified addressing
        _Fact(51, 32, (376, 376), "Q"),  # texture pitch alignment
        _Fact(69, 1 << 28, (416, None)),  # texels of a linear texture
        _Fact(75, card.sm // 10, (360, 360)),
        _Fact(76, card.sm % 10, (364, 364)),
        _Fact(78, 1, (628, 608)),  # stream priorities
        _Fact(81, has.shared, (640, 624), "Q"),
        _Fact(82, has.registers, (648, 632)),
        _Fact(83, 1, (652, 636)),  # managed memory
        _Fact(89, 1, (676, 656)),  # which the host may touch at any time
        _Fact(95, 1, (688, 668)),  # cooperative launches
        _Fact(97, has.shared_per_block, (696, 672), "Q"),
        _Fact(99, 1, (728, 704)),  # registers host memory
        _Fact(106, has.blocks, (712, 688)),
        _Fact(111, RESERVED_SHARED, (720, 696), "Q"),
        _Fact(115, 1, (744, 720)),  # memory pools
    ]


def require_device(ordinal: int) -> None:
    require(ordinal == 0, Status.INVALID_DEVICE)


def _name(c: Context) -> str:
    return f"relower emulated sm_{c.options.sm}"


@answers("cudaDeviceGetAttribute cuDeviceGetAttribute", Needs.DEVICE)
def attribute(c: Context, result: int, number: Int, device: Int) -> None:
    require_device(device)
    require(1 <= number <= _LAST_ATTRIBUTE)
    c.process.put(result, "i", next((fact.value for fact in _facts(c) if fact.attribute == number), 0))


@answers("cudaGetDeviceProperties cudaGetDeviceProperties_v2", Needs.DEVICE)
def properties(c: Context, result: int, device: Int) -> None:
    require_device(device)
    if (major := c.library.major) not in _PROPERTIES_SIZES:
        raise Lacking(f"is emulated for CUDA 11 to 13, not {major}")
    record = bytearray(max(_PROPERTIES_SIZES.values()))
    struct.pack_into("256s16s16xQ", record, 0, _name(c).encode(), _UUID, c.memory.size)
    for fact in _facts(c):
        if offset := fact.offsets[major >= 13]:
            struct.pack_into(fact.layout, record, offset, fact.value)
    is_old_form = major == 12 and not c.call.endswith("_v2")
    c.process.write(result, bytes(record[: _PROPERTIES_SIZES[11 if is_old_form else major]]))


@answers("cudaGetDeviceCount cuDeviceGetCount", Needs.NOTHING)
def count(c: Context, result: int) -> None:
    c.process.put(result, "i", 0)
    require(c.is_runtime or c.is_initialised, Status.NOT_INITIALIZED)
    c.initialise()
    c.process.put(result, "i", 1)


@answers("cuDeviceGet", Needs.DEVICE)
def by_ordinal(c: Context, result: int, device: Int) -> None:
    require_device(device)
    c.process.put(result, "i", 0)


@answers("cuDeviceGetName", Needs.DEVICE)
def name(c: Context, result: int, room: Int, device: Int) -> None:
    require_device(device)
    c.process.put_text(result, room, _name(c))


@answers("cudaDeviceGetPCIBusId cuDeviceGetPCIBusId", Needs.DEVICE)
def bus(c: Context, result: int, room: Int, device: Int) -> None:
    require_device(device)
    c.process.put_text(result, room, _BUS)


@answers("cuDeviceGetUuid cuDeviceGetUuid_v2", Needs.DEVICE)
def uuid(c: Context, result: int, device: Int) -> None:
    require_device(device)
    c.process.write(result, _UUID)


@answers("cuDeviceTotalMem_v2", Needs.DEVICE)
def memory_size(c: Context, result: int, device: Int) -> None:
    require_device(device)
    c.process.put(result, "Q", c.memory.size)


@answers("cuDeviceComputeCapability", Needs.DEVICE)
def capability(c: Context, major: int, minor: int, device: Int) -> None:
    require_device(device)
    nvml_capability(c, _NVML_DEVICE, major, minor)


@answers("cudaDeviceCanAccessPeer cuDeviceCanAccessPeer", Needs.DEVICE)
def has_peer(c: Context, result: int, device: Int, peer: Int) -> None:
    require_device(device | peer)
    c.process.put(result, "i", 0)


@answers("nvmlInit nvmlInit_v2 nvmlInitWithFlags nvmlShutdown", Needs.NOTHING)
def nvml_start(c: Context) -> None:
    """NVML has no state here."""


@answers("nvmlErrorString", Needs.NOTHING)
def nvml_text(c: Context, code: Int) -> int:
    return c.process.lasting(_NVML_TEXTS.get(code, "Unknown Error"))


@answers("nvmlDeviceGetCount nvmlDeviceGetCount_v2", Needs.NOTHING)
def nvml_count(c: Context, result: int) -> None:
    c.process.put(result, "I", 1)


@answers("nvmlDeviceGetHandleByIndex nvmlDeviceGetHandleByIndex_v2", Needs.NOTHING)
def nvml_by_index(c: Context, device: Unsigned, result: int) -> None:
    require_device(device)
    c.process.put(result, "Q", _NVML_DEVICE)


@answers("nvmlDeviceGetName", Needs.NOTHING)
def nvml_name(c: Context, device: int, result: int, room: Unsigned) -> None:
    require(device == _NVML_DEVICE)
    c.process.put_text(result, room, _name(c))


@answers("nvmlDeviceGetCudaComputeCapability", Needs.NOTHING)
def nvml_capability(c: Context, device: int, major: int, minor: int) -> None:
    require(device == _NVML_DEVICE)
    c.process.put(major, "i", c.options.sm // 10)
    c.process.put(minor, "i", c.options.sm % 10)


@answers("nvmlDeviceGetMemoryInfo", Needs.NOTHING)
def nvml_memory(c: Context, device: int, result: int) -> None:
    require(device == _NVML_DEVICE)
    c.process.put(result, "3Q", c.memory.size, c.memory.available, c.memory.size - c.memory.available)
