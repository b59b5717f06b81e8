"""Launches, kernels' attributes, and occupancy."""

import math
from dataclasses import replace

from relower.device import Shape, shape
from relower.emulate.sass.architecture import RESERVED_SHARED
from relower.emulate.sass.lanes import WARP
from relower.sass.occupancy import largest_block
from relower.standin.calls.streams import stream_of
from relower.standin.context import Context, Kernel
from relower.standin.dispatch import Int, Unsigned, answers
from relower.standin.launching import Launch, run
from relower.standin.status import Lacking, Status, require

_LARGEST_GRID, _LARGEST_BLOCK, _MOST_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
_MOST_DYNAMIC_SHARED, _CARVEOUT, _LAST_ATTRIBUTE = 8, 9, 15
_ATTRIBUTES_SIZES = {11: 56, 12: 144, 13: 144}  # of cudaFuncAttributes
_COOPERATIVE, _CLUSTER, _EVENTS = 2, 4, (7, 12)  # attributes of a launch. The others are hints
_LAUNCH_ATTRIBUTE_SIZE = 72
_BUFFER, _BUFFER_SIZE = 1, 2  # keys of a launch's `extra`
_SCHEDULERS, _REGISTER_GRAIN, _SHARED_GRAIN = 4, 8, 128


def _launch(c: Context, launch: Launch, stream: int) -> None:
    kernel, threads = launch.kernel, math.prod(launch.block)
    stream_of(c, stream)
    sizes = zip((*launch.grid, *launch.block, threads), (*_LARGEST_GRID, *_LARGEST_BLOCK, _MOST_THREADS), strict=True)
    require(all(1 <= size <= most for size, most in sizes), Status.INVALID_CONFIGURATION)
    require(threads <= largest_block(kernel.has.registers), Status.LAUNCH_OUT_OF_RESOURCES)
    require(threads <= kernel.has.most_threads and launch.shared <= kernel.most_dynamic_shared)
    if launch.cooperative:
        resident = _resident(c, kernel, threads, launch.shared) * c.emulator.card.multiprocessors
        require(math.prod(launch.grid) <= resident, Status.COOPERATIVE_LAUNCH_TOO_LARGE)
    run(c, launch)


def _arguments(c: Context, kernel: Kernel, pointers: int, extra: int = 0) -> list[bytes]:
    parameters = kernel.module.program.kernel(kernel.name).parameters
    if not extra:
        places = c.process.get(pointers, f"{len(parameters)}Q")
        return [c.process.read(place, size) for place, (_, size) in zip(places, parameters, strict=True)]
    given = {}
    while key := c.process.word(extra):
        given[key], extra = c.process.word(extra + 8), extra + 16
    require(not pointers and given.keys() == {_BUFFER, _BUFFER_SIZE})
    packed = c.process.read(given[_BUFFER], c.process.word(given[_BUFFER_SIZE]))
    require(all(offset + size <= len(packed) for offset, size in parameters))
    return [packed[offset : offset + size] for offset, size in parameters]


def _shape(xy: int, z: int) -> Shape:
    """A dim3 is passed in two registers."""
    return xy & 0xFFFFFFFF, xy >> 32, z


@answers("cudaLaunchKernel cudaLaunchCooperativeKernel __cudaLaunchKernel")
def launch_in_runtime(
    c: Context, handle: int, gxy: int, gz: Unsigned, bxy: int, bz: Unsigned, pointers: int, shared: int, stream: int
) -> None:
    kernel, cooperative = c.kernel(handle), "Cooperative" in c.call
    arguments = _arguments(c, kernel, pointers)
    _launch(c, Launch(kernel, _shape(gxy, gz), _shape(bxy, bz), arguments, shared, cooperative), stream)


@answers("cuLaunchKernel cuLaunchCooperativeKernel")
def launch_in_driver(c: Context) -> None:
    handle, *sizes, shared, stream, pointers, extra = c.process.get(c.request.arguments, "Q" + "I4x" * 7 + "3Q")
    kernel, cooperative = c.kernel(handle), "Cooperative" in c.call
    arguments = _arguments(c, kernel, pointers, 0 if cooperative else extra)
    _launch(c, Launch(kernel, shape(sizes[:3]), shape(sizes[3:]), arguments, shared, cooperative), stream)


@answers("cudaLaunchKernelExC cuLaunchKernelEx")
def launch_configured(c: Context, configuration: int, handle: int, pointers: int, extra: int) -> None:
    *sizes, shared, stream, attributes, count = c.process.get(configuration, "6IQQQI" if c.is_runtime else "7IQQI")
    kernel = c.kernel(handle)
    arguments = _arguments(c, kernel, pointers, 0 if c.is_runtime else extra)
    launch = Launch(kernel, shape(sizes[:3]), shape(sizes[3:]), arguments, shared, cooperative=False)
    for at in range(count):
        number, *values = c.process.get(attributes + at * _LAUNCH_ATTRIBUTE_SIZE, "I4x3I")
        if number in _EVENTS or (number == _CLUSTER and math.prod(values) > 1):
            raise Lacking("is not emulated for clusters, or for events within a launch")
        if number == _COOPERATIVE:
            launch = replace(launch, cooperative=bool(values[0]))
    _launch(c, launch, stream)


def _attributes(kernel: Kernel) -> list[int]:
    """As the driver numbers them."""
    has, data = kernel.has, kernel.module.program.cubin.data.values()
    constants = sum(each.size for each in data if each.bank == 3)
    fixed = [has.most_threads, has.static_shared, constants, has.local, has.registers, has.virtual_sm, has.sm, 0]
    return [*fixed, kernel.most_dynamic_shared, kernel.carveout, *[0] * (_LAST_ATTRIBUTE - _CARVEOUT)]


@answers("cudaFuncGetAttributes")
def attributes(c: Context, result: int, handle: int) -> None:
    threads, shared, constants, local, *rest = _attributes(c.kernel(handle))[: _CARVEOUT + 1]
    c.process.write(result, bytes(_ATTRIBUTES_SIZES.get(c.library.major, 0)))
    c.process.put(result, "3Q7i", shared, constants, local, threads, *rest)


@answers("cuFuncGetAttribute cuKernelGetAttribute")
def attribute(c: Context, result: int, number: Unsigned, handle: int) -> None:
    require(number <= _LAST_ATTRIBUTE)
    c.process.put(result, "i", _attributes(c.kernel(handle))[number])


@answers("cudaFuncSetAttribute cuFuncSetAttribute")
def set_attribute(c: Context, handle: int, number: Int, value: Int) -> None:
    kernel = c.kernel(handle)
    if number == _MOST_DYNAMIC_SHARED:
        require(0 <= value <= c.emulator.resources().shared_per_block - kernel.has.static_shared)
        kernel.most_dynamic_shared = value
    elif number > _CARVEOUT:
        raise Lacking("is not emulated for clusters")
    else:
        require(number == _CARVEOUT and -1 <= value <= 100)
        kernel.carveout = value


@answers("cuKernelSetAttribute")
def set_kernel_attribute(c: Context, number: Int, value: Int, handle: int) -> None:
    set_attribute(c, handle, number, value)


@answers("cudaFuncSetCacheConfig cudaFuncSetSharedMemConfig cuFuncSetCacheConfig cuFuncSetSharedMemConfig")
def prefer(c: Context, handle: int) -> None:
    """A card too may ignore these."""
    c.kernel(handle)


@answers("cudaFuncGetName cuFuncGetName cuKernelGetName")
def name(c: Context, result: int, handle: int) -> None:
    c.process.put(result, "Q", c.process.lasting(c.kernel(handle).name))


@answers("cudaFuncGetParamInfo cuFuncGetParamInfo cuKernelGetParamInfo")
def parameter(c: Context, handle: int, index: int, offset: int, size: int) -> None:
    kernel = c.kernel(handle)
    parameters = kernel.module.program.kernel(kernel.name).parameters
    require(index < len(parameters))
    c.process.put(offset, "Q", parameters[index][0])
    c.process.offer(size, "Q", parameters[index][1])


def _resident(c: Context, kernel: Kernel, threads: int, dynamic_shared: int) -> int:
    """Blocks on one multiprocessor."""
    card, has, warps = c.emulator.resources(), kernel.has, -(-threads // WARP)
    if threads > has.most_threads or dynamic_shared > kernel.most_dynamic_shared:
        return 0
    per_warp = -(-max(1, has.registers) // _REGISTER_GRAIN) * _REGISTER_GRAIN * WARP
    shared = -(-(has.static_shared + dynamic_shared + RESERVED_SHARED) // _SHARED_GRAIN) * _SHARED_GRAIN
    fitting_warps = min(card.threads // WARP, card.registers // _SCHEDULERS // per_warp * _SCHEDULERS)
    return min(card.blocks, fitting_warps // warps, card.shared // shared)


@answers("cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
@answers("cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def occupancy(c: Context, result: int, handle: int, threads: Int, shared: int) -> None:
    require(threads > 0)
    c.process.put(result, "i", _resident(c, c.kernel(handle), threads, shared))


@answers("cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags")
def best_block(c: Context, grid: int, block: int, handle: int, sizer: int, shared: int, limit: Int) -> None:
    if sizer:
        raise Lacking("is not emulated with a function that sizes shared memory")
    kernel = c.kernel(handle)
    most = min(limit if limit > 0 else _MOST_THREADS, kernel.has.most_threads)
    sizes = [most, *reversed(range(WARP, most, WARP))]
    best = max(sizes, key=lambda threads: threads * _resident(c, kernel, threads, shared))
    c.process.put(grid, "i", _resident(c, kernel, best, shared) * c.emulator.card.multiprocessors)
    c.process.put(block, "i", best)
