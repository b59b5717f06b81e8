"""The one device, and its contexts. They all share the process's memory and modules."""

from relower.standin.calls.properties import require_device
from relower.standin.context import PRIMARY, Context
from relower.standin.dispatch import Int, Needs, Unsigned, answers
from relower.standin.status import Status, require

# The stack, printf's buffer, the heap, nesting, pending launches, and two of L2's
_LIMITS = (1024, 1 << 20, 8 << 20, 2, 2048, 64, 0)
_STACK, _HEAP = 0, 2
_CONTEXT_VERSION = 3020


class _Created:
    pass


def _require_context(c: Context, handle: int) -> None:
    require(handle == PRIMARY or isinstance(c.handles.get(handle), _Created), Status.INVALID_CONTEXT)


@answers("cuInit", Needs.NOTHING)
def initialise(c: Context, flags: Unsigned) -> None:
    require(not flags)
    c.initialise()


@answers("cudaSetDevice cudaInitDevice", Needs.DEVICE)
def choose_device(c: Context, device: Int) -> None:
    require_device(device)
    c.thread.contexts[-1:], c.is_active = [PRIMARY], True


@answers("cudaGetDevice", Needs.DEVICE)
@answers("cuCtxGetDevice cuCtxGetDevice_v2")
def current_device(c: Context, result: int) -> None:
    c.process.put(result, "i", 0)


@answers("cudaDeviceSynchronize cudaThreadSynchronize cuCtxSynchronize cuCtxSynchronize_v2")
@answers("cudaProfilerStart cudaProfilerStop cuProfilerStart cuProfilerStop")
def synchronise(c: Context) -> None:
    """All work is done by the call that asks for it, and no profiler listens."""


@answers("cudaDeviceReset cudaThreadExit cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2", Needs.DEVICE)
def reset(c: Context) -> None:
    c.reset()


@answers("cudaSetDeviceFlags", Needs.DEVICE)
def set_flags(c: Context, flags: Unsigned) -> None:
    c.flags = flags


@answers("cudaGetDeviceFlags cuCtxGetFlags", Needs.DEVICE)
def get_flags(c: Context, result: int) -> None:
    c.process.put(result, "I", c.flags)


@answers("cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2", Needs.DEVICE)
def set_primary_flags(c: Context, device: Int, flags: Unsigned) -> None:
    require_device(device)
    c.flags = flags


@answers("cuDevicePrimaryCtxGetState", Needs.DEVICE)
def primary_state(c: Context, device: Int, flags: int, active: int) -> None:
    require_device(device)
    c.process.put(flags, "I", c.flags)
    c.process.put(active, "i", c.is_active)


@answers("cuDevicePrimaryCtxRetain", Needs.DEVICE)
def retain(c: Context, result: int, device: Int) -> None:
    require_device(device)
    c.is_active = True
    c.process.put(result, "Q", PRIMARY)


@answers("cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2", Needs.DEVICE)
def release(c: Context, device: Int) -> None:
    require_device(device)


@answers("cuCtxCreate_v2", Needs.DEVICE)
def create(c: Context, result: int, flags: Unsigned, device: Int) -> None:
    require_device(device)
    c.give(result, _Created())
    c.thread.contexts.append(c.process.word(result))


@answers("cuCtxCreate_v3", Needs.DEVICE)
def create_with_affinity(c: Context, result: int, affinities: int, count: Int, flags: Unsigned, device: Int) -> None:
    create(c, result, flags, device)


@answers("cuCtxCreate_v4", Needs.DEVICE)
def create_with_parameters(c: Context, result: int, parameters: int, flags: Unsigned, device: Int) -> None:
    create(c, result, flags, device)


@answers("cuCtxDestroy cuCtxDestroy_v2", Needs.DEVICE)
def destroy(c: Context, handle: int) -> None:
    require(isinstance(c.handles.get(handle), _Created), Status.INVALID_CONTEXT)
    del c.handles[handle]
    for thread in c.threads.values():
        thread.contexts = [each for each in thread.contexts if each != handle]
    if not c.is_active and not any(isinstance(each, _Created) for each in c.handles.values()):
        c.reset()


@answers("cuCtxGetCurrent", Needs.DEVICE)
def current(c: Context, result: int) -> None:
    c.process.put(result, "Q", c.thread.contexts[-1] if c.thread.contexts else 0)


@answers("cuCtxSetCurrent", Needs.DEVICE)
def make_current(c: Context, handle: int) -> None:
    if handle:
        _require_context(c, handle)
    c.thread.contexts[-1:] = [handle] if handle else []


@answers("cuCtxPushCurrent cuCtxPushCurrent_v2", Needs.DEVICE)
def push(c: Context, handle: int) -> None:
    _require_context(c, handle)
    c.thread.contexts.append(handle)


@answers("cuCtxPopCurrent cuCtxPopCurrent_v2", Needs.DEVICE)
def pop(c: Context, result: int) -> None:
    require(c.thread.contexts, Status.INVALID_CONTEXT)
    c.process.offer(result, "Q", c.thread.contexts.pop())


@answers("cuCtxGetApiVersion", Needs.DEVICE)
def version(c: Context, handle: int, result: int) -> None:
    c.process.put(result, "I", _CONTEXT_VERSION)


@answers("cudaDeviceSetLimit cuCtxSetLimit")
def set_limit(c: Context, limit: Unsigned, value: int) -> None:
    require(limit < len(_LIMITS), Status.UNSUPPORTED_LIMIT)
    c.settings["limit", limit] = value
    if limit == _STACK:
        c.emulator.spare_stack = value
    if limit == _HEAP:
        c.emulator.memory.heap = value


@answers("cudaDeviceGetLimit cuCtxGetLimit")
def get_limit(c: Context, result: int, limit: Unsigned) -> None:
    require(limit < len(_LIMITS), Status.UNSUPPORTED_LIMIT)
    c.process.put(result, "Q", c.settings.get(("limit", limit), _LIMITS[limit]))


@answers("cudaDeviceSetCacheConfig cuCtxSetCacheConfig cudaDeviceSetSharedMemConfig cuCtxSetSharedMemConfig")
def prefer(c: Context, choice: Int) -> None:
    c.settings["preference", "Cache" in c.call] = choice


@answers("cudaDeviceGetCacheConfig cuCtxGetCacheConfig cudaDeviceGetSharedMemConfig cuCtxGetSharedMemConfig")
def preference(c: Context, result: int) -> None:
    c.process.put(result, "i", c.settings.get(("preference", "Cache" in c.call), 0))
