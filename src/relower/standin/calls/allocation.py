"""Memory of each kind, and what a pointer is."""

from relower.standin.calls.properties import require_device
from relower.standin.calls.streams import stream_of
from relower.standin.context import PRIMARY, Context
from relower.standin.dispatch import Int, Needs, Unsigned, answers
from relower.standin.memory import Allocation, Kind
from relower.standin.status import Failure, Lacking, Status, require

_PITCH = 512
_DEFAULT_POOL = PRIMARY + 8
_RELEASE_THRESHOLD = 4  # a pool's attributes below it are flags, and those above it are statistics
_NO_DEVICE = -2
_ATTRIBUTES_SIZES = {11: 24, 12: 24, 13: 88}  # of cudaPointerAttributes


def _allocate(c: Context, result: int, size: int, kind: Kind, flags: int = 0) -> None:
    require(size or c.is_runtime)
    c.process.put(result, "Q", 0)
    c.process.put(result, "Q", c.memory.allocate(size, kind, flags))


def _found(c: Context, address: int, status: Status = Status.INVALID_VALUE) -> Allocation:
    if not (found := c.memory.find(address)):
        raise Failure(status)
    return found


def _offset(found: Allocation, address: int) -> int:
    return address - (found.start if 0 <= address - found.start < found.size else found.host)


@answers("cudaMalloc cuMemAlloc_v2")
def allocate(c: Context, result: int, size: int) -> None:
    _allocate(c, result, size, Kind.DEVICE)


@answers("cudaMallocAsync cuMemAllocAsync")
def allocate_in_order(c: Context, result: int, size: int, stream: int) -> None:
    stream_of(c, stream)
    c.process.put(result, "Q", c.memory.allocate(size))


@answers("cudaMallocFromPoolAsync cuMemAllocFromPoolAsync")
def allocate_from_pool(c: Context, result: int, size: int, pool: int, stream: int) -> None:
    require(pool == _DEFAULT_POOL)
    allocate_in_order(c, result, size, stream)


@answers("cudaMallocPitch cuMemAllocPitch_v2")
def allocate_rows(c: Context, result: int, pitch: int, width: int, height: int) -> None:
    padded = -(-width // _PITCH) * _PITCH
    allocate(c, result, padded * height)
    c.process.put(pitch, "Q", padded)


@answers("cudaMalloc3D")
def allocate_planes(c: Context, result: int, width: int, height: int, depth: int) -> None:
    allocate_rows(c, result, result + 8, width, height * depth)
    c.process.put(result + 16, "2Q", width, height)


@answers("cudaMallocManaged cuMemAllocManaged")
def allocate_managed(c: Context, result: int, size: int) -> None:
    _allocate(c, result, size, Kind.MANAGED)


@answers("cudaMallocHost cuMemAllocHost_v2")
def allocate_pinned(c: Context, result: int, size: int) -> None:
    _allocate(c, result, size, Kind.HOST)


@answers("cudaHostAlloc cuMemHostAlloc")
def allocate_pinned_with_flags(c: Context, result: int, size: int, flags: Unsigned) -> None:
    _allocate(c, result, size, Kind.HOST, flags)


@answers("cudaFree cuMemFree_v2")
def free(c: Context, address: int) -> None:
    c.memory.free(address, Kind.DEVICE, Kind.MANAGED)


@answers("cudaFreeAsync cuMemFreeAsync")
def free_in_order(c: Context, address: int, stream: int) -> None:
    stream_of(c, stream)
    free(c, address)


@answers("cudaFreeHost cuMemFreeHost")
def free_pinned(c: Context, address: int) -> None:
    c.memory.free(address, Kind.HOST)


@answers("cudaHostRegister cuMemHostRegister cuMemHostRegister_v2")
def register(c: Context, address: int, size: int, flags: Unsigned) -> None:
    c.memory.register(address, size, flags)


@answers("cudaHostUnregister cuMemHostUnregister")
def unregister(c: Context, address: int) -> None:
    c.memory.unregister(address)


@answers("cudaHostGetDevicePointer cuMemHostGetDevicePointer_v2")
def device_pointer(c: Context, result: int, address: int) -> None:
    require((found := _found(c, address)).host)
    c.process.put(result, "Q", found.start + _offset(found, address))


@answers("cudaHostGetFlags cuMemHostGetFlags")
def pinned_flags(c: Context, result: int, address: int) -> None:
    require((found := _found(c, address)).kind is Kind.HOST)
    c.process.put(result, "I", found.flags)


@answers("cudaMemGetInfo cuMemGetInfo_v2")
def room(c: Context, available: int, total: int) -> None:
    c.process.offer(available, "Q", c.memory.available)
    c.process.offer(total, "Q", c.memory.size)


@answers("cuMemGetAddressRange_v2")
def address_range(c: Context, start: int, size: int, address: int) -> None:
    found = _found(c, address, Status.NOT_FOUND)
    c.process.offer(start, "Q", found.start)
    c.process.offer(size, "Q", found.size)


@answers("cudaMemAdvise cudaMemAdvise_v2 cudaMemPrefetchAsync cudaMemPrefetchAsync_v2")
@answers("cuMemAdvise cuMemAdvise_v2 cuMemPrefetchAsync cuMemPrefetchAsync_v2")
def hint(c: Context, address: int, size: int) -> None:
    """Where managed memory lies changes only its speed."""
    found = _found(c, address)
    require(found.kind is Kind.MANAGED and address + size <= found.start + found.size)


@answers("cudaPointerGetAttributes")
def pointer_attributes(c: Context, result: int, address: int) -> None:
    c.process.write(result, bytes(_ATTRIBUTES_SIZES.get(c.library.major, 0)))
    if found := c.memory.find(address):
        offset = _offset(found, address)
        c.process.put(result, "iiQQ", found.kind, 0, found.start + offset, found.host and found.host + offset)
    else:
        c.process.put(result, "iiQQ", 0, _NO_DEVICE, 0, address)


@answers("cuPointerGetAttribute", Needs.DEVICE)
def pointer_attribute(c: Context, result: int, number: Int, address: int) -> None:
    found = _found(c, address)
    require(found.host or number != 4)
    _put_attribute(c, result, number, found, address)


@answers("cuPointerGetAttributes", Needs.DEVICE)
def several_attributes(c: Context, count: Unsigned, numbers: int, results: int, address: int) -> None:
    for number, result in zip(c.process.get(numbers, f"{count}i"), c.process.get(results, f"{count}Q"), strict=True):
        _put_attribute(c, result, number, c.memory.find(address), address)


def _put_attribute(c: Context, result: int, number: int, found: Allocation | None, address: int) -> None:
    each = found or Allocation(Kind.HOST, 0, 0)
    offset = _offset(each, address)
    attributes = {
        1: ("Q", PRIMARY),
        2: ("I", Kind.HOST if each.kind is Kind.HOST else Kind.DEVICE),
        3: ("Q", each.start + offset),
        4: ("Q", each.host and each.host + offset),
        8: ("?", each.kind is Kind.MANAGED),
        9: ("i", 0),
        11: ("Q", each.start),
        12: ("Q", each.size),
        13: ("?", True),
    }
    if number not in attributes:
        raise Lacking(f"is not emulated for attribute {number}")
    layout, value = attributes[number]
    c.process.put(result, layout, value if found else 0)


@answers("cudaDeviceGetDefaultMemPool cudaDeviceGetMemPool cuDeviceGetDefaultMemPool cuDeviceGetMemPool", Needs.DEVICE)
def default_pool(c: Context, result: int, device: Int) -> None:
    require_device(device)
    c.process.put(result, "Q", _DEFAULT_POOL)


@answers("cudaMemPoolTrimTo cuMemPoolTrimTo")
def trim(c: Context, pool: int) -> None:
    """The pool keeps nothing that was freed."""
    require(pool == _DEFAULT_POOL)


def _pool_layout(pool: int, number: int) -> str:
    require(pool == _DEFAULT_POOL)
    if number > _RELEASE_THRESHOLD:
        raise Lacking("is not emulated for a pool's statistics")
    return "Q" if number == _RELEASE_THRESHOLD else "i"


@answers("cudaMemPoolSetAttribute cuMemPoolSetAttribute")
def set_pool_attribute(c: Context, pool: int, number: Int, value: int) -> None:
    (c.settings["pool", number],) = c.process.get(value, _pool_layout(pool, number))


@answers("cudaMemPoolGetAttribute cuMemPoolGetAttribute")
def get_pool_attribute(c: Context, pool: int, number: Int, result: int) -> None:
    c.process.put(result, _pool_layout(pool, number), c.settings.get(("pool", number), number < _RELEASE_THRESHOLD))
