"""What needs no card: versions, errors, and looking up the driver's functions."""

import re
from functools import cache

from relower.standin.context import Context
from relower.standin.dispatch import Int, Needs, answers
from relower.standin.libraries import driver_names
from relower.standin.process import Action, Order
from relower.standin.status import IN_THE_DRIVER, Failure, Lacking, Status, require

DRIVER_VERSION = 13000
_NEWEST_MINOR = {11: 8, 12: 9}  # a runtime's file tells only its major version
# When a function's later forms came, by cudaTypedefs.h. Any other `_v2` is as old as CUDA 11, or is not emulated.
_SINCE = {
    "cuCtxCreate_v3": 11040, "cuCtxCreate_v4": 12050, "cuCtxGetDevice_v2": 13000, "cuGetProcAddress_v2": 12000,
    "cuMemAdvise_v2": 12020, "cuMemPrefetchAsync_v2": 12020, "cuCtxSynchronize_v2": 13000,
    "cuStreamGetCaptureInfo_v2": 11030, "cuStreamGetCaptureInfo_v3": 12030, "cuStreamGetCtx_v2": 12050,
}  # fmt: skip
_COMPILERS = re.compile(r"/lib(nvrtc|nvJitLink|nvvm)[^/]*$")  # they ask for a cache, and do without
_KNOWN = {int(status): status for status in Status}


@answers("cudaDriverGetVersion cuDriverGetVersion nvmlSystemGetCudaDriverVersion", Needs.NOTHING)
@answers("nvmlSystemGetCudaDriverVersion_v2", Needs.NOTHING)
def driver_version(c: Context, result: int) -> None:
    c.process.put(result, "i", DRIVER_VERSION)


@answers("cudaRuntimeGetVersion", Needs.NOTHING)
def runtime_version(c: Context, result: int) -> None:
    c.process.put(result, "i", 1000 * c.library.major + 10 * _NEWEST_MINOR.get(c.library.major, 0))


@answers("cudaGetLastError cudaPeekAtLastError", Needs.NOTHING)
def last_error(c: Context) -> int:
    status = c.thread.last_error
    if c.call == "cudaGetLastError" and not (c.fault and status == c.fault):
        c.thread.last_error = Status.SUCCESS
    return status


@answers("cudaGetErrorString cudaGetErrorName", Needs.NOTHING)
def runtime_text(c: Context, code: Int) -> int:
    if code not in _KNOWN:
        return c.process.lasting("unrecognized error code")
    return c.process.lasting(_KNOWN[code].text if c.call.endswith("String") else _KNOWN[code].runtime_name)


@answers("cuGetErrorString cuGetErrorName", Needs.NOTHING)
def driver_text(c: Context, code: Int, result: int) -> None:
    c.process.put(result, "Q", 0)
    require(code in _KNOWN and code not in IN_THE_DRIVER)
    text = _KNOWN[code].text if c.call.endswith("String") else _KNOWN[code].driver_name
    c.process.put(result, "Q", c.process.lasting(text))


@cache
def _forms() -> dict[str, list[str]]:
    """Of each function, the oldest first."""
    forms: dict[str, list[str]] = {}
    for name in sorted(driver_names()):
        forms.setdefault(re.sub(r"_v\d$", "", name), []).append(name)
    return forms


def _find(c: Context, symbol: int, result: int, version: int, found: int) -> Order | None:
    forms = [name for name in _forms().get(c.process.text(symbol), ()) if _SINCE.get(name, 0) <= version]
    c.process.put(result, "Q", 0)
    c.process.offer(found, "i", not forms)
    if not forms:
        return None
    return Order(Action.FIND, c.process.lasting("libcuda.so.1"), c.process.lasting(forms[-1]), result)


@answers("cuGetProcAddress", Needs.NOTHING)
def find_or_fail(c: Context, symbol: int, result: int, version: Int) -> Order:
    if not (order := _find(c, symbol, result, version, 0)):
        raise Failure(Status.NOT_FOUND)
    return order


@answers("cuGetProcAddress_v2 cudaGetDriverEntryPointByVersion", Needs.NOTHING)
def find(c: Context, symbol: int, result: int, version: Int, flags: int, found: int) -> Order | None:
    return _find(c, symbol, result, version, found)


@answers("cudaGetDriverEntryPoint", Needs.NOTHING)
def find_for_runtime(c: Context, symbol: int, result: int, flags: int, found: int) -> Order | None:
    major = c.library.major
    return _find(c, symbol, result, 1000 * major + 10 * _NEWEST_MINOR.get(major, 0), found if major > 11 else 0)


@answers("cuGetExportTable cudaGetExportTable", Needs.NOTHING)
def private_table(c: Context) -> None:
    file = c.process.file_at(c.request.caller)
    require(not _COMPILERS.search(file), Status.NOT_SUPPORTED)
    raise Lacking(f"is private to NVIDIA: {file} has a statically linked CUDA runtime, which cannot be emulated")
