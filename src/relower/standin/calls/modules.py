"""Modules and their variables: those that nvcc's code registers, and those that a program loads."""

from dataclasses import dataclass
from pathlib import Path

from relower.containers.span import Span
from relower.errors import BadInput
from relower.standin.context import Context
from relower.standin.dispatch import Int, Needs, Unsigned, answers
from relower.standin.images import Module, code_at
from relower.standin.memory import Kind
from relower.standin.status import Failure, Lacking, Status, require

_LAZY = 2
_LINKABLE = (0, 1, 2)  # a cubin, PTX or a fatbin


@dataclass
class _Link:
    cubin: bytes = b""
    output: int = 0


def _file(c: Context, path: int) -> tuple[Span, str]:
    name = c.process.text(path)
    try:
        return Span.of(Path(c.process.working_folder(), name).read_bytes()), name
    except OSError:
        raise Failure(Status.FILE_NOT_FOUND) from None


@answers("cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary")
@answers("cuLibraryLoadData cudaLibraryLoadData", Needs.DEVICE)
def load(c: Context, result: int, image: int) -> None:
    c.give(result, c.loader.load(code_at(c.process, image), c.process.file_at(image)))


@answers("cuModuleLoad")
@answers("cuLibraryLoadFromFile cudaLibraryLoadFromFile", Needs.DEVICE)
def load_file(c: Context, result: int, path: int) -> None:
    c.give(result, c.loader.load(*_file(c, path)))


@answers("cuModuleUnload cuLibraryUnload cudaLibraryUnload", Needs.DEVICE)
def unload(c: Context, handle: int) -> None:
    module = c.get(handle, Module)
    for each in (handle, *module.kernels.values()):
        del c.handles[each]
    for address in module.program.buffers.values():
        c.emulator.free(address)


@answers("cuModuleGetFunction cuLibraryGetKernel cudaLibraryGetKernel", Needs.DEVICE)
def function_by_name(c: Context, result: int, module: int, name: int) -> None:
    c.process.put(result, "Q", c.kernel_in(c.get(module, Module), c.process.text(name)))


@answers("cuLibraryGetModule")
def module_of_library(c: Context, result: int, library: int) -> None:
    c.get(library, Module)
    c.process.put(result, "Q", library)


@answers("cuKernelGetFunction cudaGetKernel cudaGetFuncBySymbol")
def function_of(c: Context, result: int, handle: int) -> None:
    kernel = c.kernel(handle)
    c.process.put(result, "Q", c.kernel_in(kernel.module, kernel.name))


@answers("__cudaGetKernel", Needs.NOTHING)
def handle_for_launches(c: Context, result: int, stub: int) -> None:
    """nvcc's code asks once and ignores a failure, so the launch is left to find the image."""
    c.process.put(result, "Q", stub)


@answers("cuModuleGetGlobal_v2 cuLibraryGetGlobal cudaLibraryGetGlobal")
def variable_by_name(c: Context, address: int, size: int, module: int, name: int) -> None:
    try:
        found = c.get(module, Module).program.variable(c.process.text(name))
    except BadInput:
        raise Failure(Status.NOT_FOUND) from None
    c.process.offer(address, "Q", found[0])
    c.process.offer(size, "Q", found[1])


@answers("cudaGetSymbolAddress cudaGetSymbolSize")
def about_symbol(c: Context, result: int, symbol: int) -> None:
    c.process.put(result, "Q", c.symbol(symbol)[c.call.endswith("Size")])


@answers("__cudaInitModule", Needs.NOTHING)
def give_managed_variables(c: Context, handle: int) -> int:
    """nvcc's code calls this before it touches one. It returns whether they are there."""
    try:
        for pointer in [pointer for pointer, module, _ in c.managed_variables() if module == handle]:
            c.initialise()
            address, _ = c.symbol(pointer)
            c.memory.manage(address)
            c.process.put(pointer, "Q", address)
    except Failure:
        return False
    return True


@answers("cuModuleGetLoadingMode", Needs.DEVICE)
def loading_mode(c: Context, result: int) -> None:
    c.process.put(result, "i", _LAZY)


@answers("cuLinkCreate cuLinkCreate_v2")
def start_link(c: Context, count: Unsigned, options: int, values: int, result: int) -> None:
    c.give(result, _Link())


def _add_input(c: Context, handle: int, kind: int, code: Span, owner: str) -> None:
    link = c.get(handle, _Link)
    if link.cubin or kind not in _LINKABLE:
        raise Lacking("is emulated only for a link of one cubin, fatbin or PTX text")
    link.cubin = c.loader.choose(code, owner)[0]


@answers("cuLinkAddData cuLinkAddData_v2")
def add_data(c: Context, link: int, kind: Int, data: int, size: int) -> None:
    content = c.process.read(data, size)
    _add_input(c, link, kind, Span.of(content.rstrip(b"\0") if kind == 1 else content), c.process.file_at(data))


@answers("cuLinkAddFile cuLinkAddFile_v2")
def add_file(c: Context, link: int, kind: Int, path: int) -> None:
    _add_input(c, link, kind, *_file(c, path))


@answers("cuLinkComplete")
def finish_link(c: Context, handle: int, result: int, size: int) -> None:
    require((link := c.get(handle, _Link)).cubin)
    link.output = link.output or c.memory.allocate(len(link.cubin), Kind.HOST)
    c.memory.write(link.output, link.cubin)
    c.process.put(result, "Q", link.output)
    c.process.offer(size, "Q", len(link.cubin))


@answers("cuLinkDestroy")
def end_link(c: Context, handle: int) -> None:
    c.memory.free(c.get(handle, _Link).output, Kind.HOST)
    c.drop(handle, _Link)
