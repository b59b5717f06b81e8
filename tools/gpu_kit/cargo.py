"""The images that the steps load. They are made ahead, so that a card's minutes go to running them."""

import json
import re
from collections.abc import Iterator
from importlib.resources import as_file, files
from typing import TypeAlias

import numpy as np

from relower.arch import Target
from relower.containers.cubin import Body, read_cubin, write_cubin
from relower.jobs.checked import checked_port
from relower.jobs.compiling.nvidia import compile_cubin
from relower.sass.columns import INSTRUCTION_BYTES
from relower.selftest.images import in_fatbin
from relower.selftest.workloads import IR
from tests.emulate.sass.twin_cases import TWINS
from tools import native_code, toolchain, wide_ptx
from tools.gpu_kit import steps
from tools.sweep import arguments

Files: TypeAlias = Iterator[tuple[str, bytes]]

_SOURCE = 86
_EXIT = 0x94D


def _ports(stem: str, original: bytes, target: Target, kernel: str | None = None) -> Files:
    for mode in steps.MODES:
        ported = checked_port(original, target, safe=mode == "safe")
        for outcome in ported.outcomes:
            if outcome.refusal and kernel in (None, outcome.name):
                raise outcome.refusal
        yield f"{stem}{mode}", ported.cubin


def _rewritten(original: bytes, native: bytes, target: Target) -> bytes:
    """ptxas's code for the target, untouched, where the writer would put a port's. Only exits are listed by offset."""
    source, (kernel,) = read_cubin(original), read_cubin(native).functions
    old, new = (np.frombuffer(each.code, "<u2")[::8] & 0xFFF == _EXIT for each in (*source.functions, kernel))
    counterparts = np.zeros(len(old), np.int64)
    counterparts[old] = np.flatnonzero(new) * INSTRUCTION_BYTES
    body = Body(kernel.code, kernel.registers, np.append(counterparts, len(kernel.code)), counterparts, b"")
    return write_cubin(source, target.sm, [body])


def ladder(target: Target) -> Files:
    source = re.search(r"(?s).*?\n}\n", toolchain.kernel_source("basic"))[0]  # saxpy alone
    original, native = toolchain.cubin(source, _SOURCE), toolchain.cubin(source, target.sm)
    rewritten = _rewritten(original, native, target)
    for rung, cubin in [("native", native), ("rewritten", rewritten), *_ports("", original, target)]:
        yield f"ladder/{rung}.cubin", cubin
        yield f"ladder/{rung}.fatbin", in_fatbin(original, cubin)


def cpm_kernels(target: Target) -> Files:
    homes = {}
    for number, original in enumerate(native_code.images("cpm-kernels", _SOURCE)):
        homes |= {function.name: number for function in read_cubin(original).functions}
        yield from _ports(f"cpm/{number}.", original, target)
    yield "cpm/homes.json", json.dumps(homes).encode()


def libraries(target: Target) -> Files:
    symbols = {}
    for name in steps.LIBRARY_KERNELS:
        homes = native_code.linked_kernels(TWINS[name].wheel, _SOURCE)
        symbols[name] = symbol = min(each for each in homes if re.search(TWINS[name].pattern, each))
        yield f"libraries/{name}.original", homes[symbol]
        yield from _ports(f"libraries/{name}.", homes[symbol], target, symbol)
    yield "libraries/symbols.json", json.dumps(symbols).encode()


def compiled(target: Target) -> Files:
    with as_file(files("relower.selftest") / IR) as path:
        yield "compiled.cubin", compile_cubin(path, target)


def sweep(target: Target, step: int = 1) -> Files:
    statements, kernels = wide_ptx.statements(), []
    for number, module in enumerate(wide_ptx.modules(_SOURCE, step)):
        ported = checked_port(toolchain.assemble(module, _SOURCE), target, safe=False)
        native, port = f"sweep/{number}.native", f"sweep/{number}.port"
        yield native, toolchain.assemble(module, target.sm)
        yield port, ported.cubin
        for outcome in sorted(ported.outcomes, key=lambda each: int(each.name[1:])):
            statement = statements[int(outcome.name[1:])]
            images = {"native": native} if outcome.refusal else {"native": native, "port": port}
            ptx = wide_ptx.kernel(outcome.name, statement)
            kernels.append({"kernel": outcome.name, "statement": statement, "ptx": ptx, "images": images})
    yield "sweep/kernels.json", json.dumps(kernels).encode()
    yield "sweep/inputs", np.asarray(arguments(0)[0]).tobytes()


def times(target: Target) -> Files:
    for name in dict.fromkeys(steps.TIMED.values()):
        source = toolchain.kernel_source(name)
        yield f"times/{name}.native", toolchain.cubin(source, target.sm)
        yield from _ports(f"times/{name}.", toolchain.cubin(source, _SOURCE), target)


def for_target(target: Target) -> Files:
    for make in (ladder, cpm_kernels, libraries, compiled, sweep, times):
        yield from make(target)


def common(targets: list[Target]) -> Files:
    """For a machine without nvcc."""
    libraries = f"-L{toolchain.NVIDIA / 'cu13' / 'lib'}"
    for name, sms in (("old", [_SOURCE]), ("native", [target.sm for target in targets])):
        yield f"program/{name}", toolchain.nvcc(steps.PROGRAM.read_text(), *steps.link_options(*sms), libraries)
