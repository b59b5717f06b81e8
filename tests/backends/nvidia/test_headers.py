"""CUDA's own headers through clang, beside the same IR built by LLVM's NVPTX back end and ptxas."""

import re
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from relower.arch import SM90, SM120
from relower.containers.cubin import attributes, read_cubin
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.errors import RelowerError
from tests.backends.nvidia.judges import build, edge_values, listed_code, one_nan, run
from tests.targets import sampled
from tools import cuda_ir, nvdisasm

pytestmark = pytest.mark.skipif(not shutil.which(cuda_ir.NEW_CLANG), reason=f"needs {cuda_ir.NEW_CLANG}")
MACHINES = pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
SOURCE = Path(__file__).with_name("headers.cu").read_text()
KINDS = {"__half": "f16", "__half2": "f16x2", "__nv_bfloat16": "bf16", "__nv_bfloat162": "bf16x2", "float": "f32"}
KINDS |= {"double": "f64", "int": "s32", "unsigned int": "u32", "short int": "s16", "unsigned short int": "u16"}
KINDS |= {"long long int": "s64", "unsigned long long int": "u64", "bool": "u16", "signed char": "s16"}


def peer(source, machine):
    """From the headers' code for sm_80: the emulator lacks the conversions of bfloats that ptxas has for sm_90."""
    return cuda_ir.peer_cubin(cuda_ir.ir_with_headers(source), machine.sm, "--fmad=false")


@cache
def both(source, machine):
    return build(cuda_ir.ir_with_headers(source), machine), peer(source, machine)


def finished(cubin, kernel, n=3):
    random, emulator = np.random.default_rng(0), Emulator(patience=10**6)
    arguments = (random.integers(-(2**29), 2**29, 512, np.int32), random.normal(0, 40, 512).astype("f4"), np.int32(n))
    buffers = Call(kernel, arguments, 2, 64, cooperative=True).run(emulator, emulator.load(cubin)).buffers
    assert any((buffer != arguments[at]).any() for at, buffer in buffers.items())
    return [each.tobytes() for each in buffers.values()], sorted(emulator.printed)


@MACHINES
@pytest.mark.parametrize("kernel", re.findall(r"(?m)^TEST\((\w+)", SOURCE))
def test_equals_what_ptxas_builds(kernel, machine):
    ours, theirs = both(SOURCE, machine)
    assert finished(ours, kernel) == finished(theirs, kernel)


@MACHINES
def test_a_failed_assertion_says_where(machine):
    with pytest.raises(RelowerError, match=r":\d+: void printing.*assertion `n < 100` failed"):
        finished(both(SOURCE, machine)[0], "printing", n=100)


@MACHINES
def test_driver_calls_are_declared_as_ptxas_declares_them(machine):
    def declared(blob):
        cubin = read_cubin(blob)
        (graph,) = [each for each in cubin.layout.sections if each.name == ".nv.callgraph"]
        edges = np.frombuffer(graph.content, "<i4").reshape(-1, 2).tolist()
        found = {(cubin.symbols[caller].name, cubin.symbols[callee][:3]) for caller, callee in edges if caller}
        for kernel, parts in zip(cubin.functions, cubin.parts, strict=True):
            lists = {
                name: attributes.words(value) for name, kind, value in parts.attributes if kind == attributes.SIZED
            }
            found |= {(kernel.name, cubin.symbols[each].name) for each in lists.get(attributes.EXTERNS, ())}
            lines = listed_code(blob, kernel.name).splitlines()
            calls = [16 * at for at, line in enumerate(lines) if "CALL.ABS" in line]
            assert sorted(lists.get(attributes.SYSCALL_OFFSETS, ())) == calls
        return found

    ours, theirs = both(SOURCE, machine)
    assert ("heap", "malloc") in declared(ours) == declared(theirs)
    assert min(map(int, re.findall(r"BSSY\S* B(\d+)", listed_code(ours, "printing")))) == 6
    assert nvdisasm.run(ours).returncode == 0


def functions_of(header):
    """All that take and give plain numbers: the name, and the types of the result and the parameters.

    The emulator lacks the swizzle in ptxas's `__hcmadd`.
    """
    text = (cuda_ir.CUDA / "include" / header).read_text()
    for result, name, listed in re.findall(r"(?m)^__CUDA_\w+_DECL__ ([\w ]+) (\w+)\(([^)]+)\);", text):
        types = [result, *(each.replace("const ", "").strip().rpartition(" ")[0] for each in listed.split(","))]
        if all(each in KINDS for each in types) and not re.search("shfl|hcmadd", name) and "*" not in listed:
            yield name, types


@pytest.mark.parametrize(
    ("header", "machine", "virtual"),
    [("cuda_fp16.h", SM120, 80), ("cuda_bf16.h", SM120, 80), ("cuda_bf16.h", SM90, 90)],
    ids=["fp16", "bf16", "bf16 for sm_90"],
)
def test_every_function_of_a_number_format(header, machine, virtual):
    functions, types = list(functions_of(header)), list(KINDS)
    first, random = 3 * len(types), np.random.default_rng(0)
    lines = [f"row += (blockIdx.x * 128 + threadIdx.x) * {first + len(functions)};"]
    for at, (name, (result, *parameters)) in enumerate(functions, first):
        arguments = (f"*({type}*)(row + {3 * types.index(type) + n})" for n, type in enumerate(parameters))
        lines.append(f"*({result}*)(row + {at}) = {name}({', '.join(arguments)});")
    source = f'#include <{header}>\nextern "C" __global__ void k(long* row) {{ {"".join(lines)} }}'
    rows = np.zeros((512, first + len(functions)), np.uint64)
    rows[:, :first] = np.transpose([edge_values(KINDS[type], len(rows), random) for type in types for _ in range(3)])
    cubins = build(cuda_ir.ir_with_headers(source, virtual), machine), peer(source, machine)
    ours, theirs = (run(cubin, rows, threads=128, blocks=4, restless=False)[0].T[first:] for cubin in cubins)
    assert len(functions) == 196
    assert [
        name
        for (name, (result, *_)), a, b in zip(functions, ours, theirs, strict=True)
        if (one_nan(a, KINDS[result]) != one_nan(b, KINDS[result])).any()
    ] == []
