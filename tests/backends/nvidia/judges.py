"""Build LLVM IR for a GPU, and run it in the emulator."""

import re
import tempfile
from pathlib import Path

import numpy as np

from relower.arch import parse_target
from relower.containers.cubin import read_cubin
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.jobs.compiling.nvidia import compile_cubin
from relower.sass.codec import decode
from relower.sass.text import listing, show
from tests.backends.connex.judges import Cpu

HEADER = 'target triple = "nvptx64-nvidia-cuda"\n'
THREAD = "%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()"


def build(text, machine, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.ll")
        path.write_text(text)
        return compile_cubin(path, machine, **options)


def run(cubin, *arguments, kernel="k", threads=32, blocks=1, seed=0, restless=True):
    """Divergent paths may interleave after every instruction."""
    emulator = Emulator(seed, restless=restless, patience=10**6)
    return Call(kernel, arguments, blocks, threads).run(emulator, emulator.load(cubin)).buffers


def listed_code(blob, kernel="k"):
    cubin = read_cubin(blob)
    (code,) = [each.code for each in cubin.functions if each.name == kernel]
    return "\n".join(listing(decode(code, parse_target(str(cubin.sm)).isa)))


def edge_values(kind, count, random):
    """Bits of numbers in one of PTX's formats: edges, ties, small ones and any. A `count` is a small integer."""
    if kind == "count":
        return random.choice([*range(18), 31, 32, 33, 63, 64, 65, 200], count).astype(np.uint64)
    if kind.endswith("x2"):
        return edge_values(kind[:-2], count, random) | edge_values(kind[:-2], count, random) << np.uint64(16)
    bits = int(kind.lstrip("bsuf"))
    powers = [
        sign * (2**n + step) for n in (0, 7, 8, 11, 15, 16, 24, 31, 32, 63) for step in (-1, 0, 1) for sign in (1, -1)
    ]
    ties = [2**n + 2 ** (n - digits) + step for n in (30, 60) for digits in (8, 11, 24) for step in (-1, 0, 1)]
    if "f" in kind:
        real = np.finfo("f4" if kind == "bf16" else f"f{bits // 8}")
        special = [
            0,
            0.5,
            1.5,
            2.5,
            real.max,
            real.tiny,
            real.tiny / 4,
            2.0**127,
            np.inf,
            np.nan,
            1 + 2**-11 + 2**-40,
        ] * 3
        with np.errstate(over="ignore"):
            numbers = np.array([*special, *np.negative(special), *powers, *ties, *random.normal(0, 4, 99)], real.dtype)
        chosen = (numbers.view(f"u{real.bits // 8}") >> real.bits - bits).tolist()
    else:
        chosen = [each % 2**bits for each in (*powers, *ties)]
    return random.choice(np.array(chosen + random.integers(0, 2**bits, 60, np.uint64).tolist(), np.uint64), count)


def one_nan(column, kind):
    """The same bits, but for the sign and payload of a NaN."""
    if kind.endswith("x2"):
        return one_nan(column & np.uint64(0xFFFF), kind[:-2]) | one_nan(
            column >> np.uint64(16), kind[:-2]
        ) << np.uint64(16)
    if "f" not in kind:
        return column
    magnitude = np.uint64(2 ** (int(kind.lstrip("bf")) - 1) - 1)
    infinity = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0xFF << 23, "f64": 0x7FF << 52}[kind]
    return np.where(column & magnitude > infinity, magnitude, column)


def assert_barriers_pair_up(blob):
    """On every path, a thread is in a convergence barrier just from its BSSY to its BSYNC, BREAK or EXIT."""
    cubin = read_cubin(blob)
    for kernel in cubin.functions:
        lines = [show(row, 16 * at) for at, row in enumerate(decode(kernel.code, parse_target(str(cubin.sm)).isa))]
        held, pending = {}, [(0, frozenset())]
        while pending:
            at, barriers = pending.pop()
            if at in held:
                assert held[at] == barriers or lines[at] == "EXIT", (kernel.name, at)
                continue
            held[at] = barriers
            guard, name, rest = re.match(r"(@\S+ )?(\w+)(.*)", lines[at]).groups()
            if name in ("BSSY", "BSYNC", "BREAK"):
                barrier = rest.partition(",")[0]
                assert (barrier in barriers) == (name != "BSSY"), (kernel.name, at)
                assert not any(each != barrier and each.split()[-1] == barrier.split()[-1] for each in barriers)
                barriers ^= {barrier}
            if name == "BRA":
                pending.append((int(rest, 16) // 16, barriers))
            if guard or name not in ("BRA", "EXIT"):
                pending.append((at + 1, barriers))


def over_rows(body, width):
    """A kernel and a CPU function that each call `@body` on every row of `width` words of 64 bits."""
    call = f"%row = getelementptr [{width} x i64], ptr %rows, i32 %thread\n  call void @body(ptr %row)"
    kernel = f"{HEADER}define ptx_kernel void @k(ptr %rows) {{\n  {THREAD}\n  {call}\n  ret void\n}}\n{body}"
    loop = f"""define void @k(ptr %rows, i32 %count) {{
start:
  br label %loop
loop:
  %thread = phi i32 [0, %start], [%next, %loop]
  {call}
  %next = add i32 %thread, 1
  %more = icmp ult i32 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}}
{body}"""
    return kernel, loop


def on_cpu(loop, rows):
    return Cpu(loop).run([rows, len(rows)])["arg0"]


def on_gpu(cubin, rows, seed=0):
    parts = [run(cubin, part, threads=len(part), seed=seed)[0] for part in np.split(rows, range(256, len(rows), 256))]
    return np.concatenate(parts)


def as_bits(name, type):
    """Lines that make `%name.bits`, an i64, from `%name`. All NaNs become one."""
    if type == "i64":
        return [f"{name}.bits = freeze i64 {name}"]
    if re.fullmatch(r"i\d+", type):
        return [f"{name}.bits = zext {type} {name} to i64"]
    integer = {"half": "i16", "float": "i32", "double": "i64"}[type]
    return [
        f"{name}.nan = fcmp uno {type} {name}, {name}",
        f"{name}.raw = bitcast {type} {name} to {integer}",
        f"{name}.one = select i1 {name}.nan, {integer} -1, {integer} {name}.raw",
        as_bits(f"{name}.one", integer)[0].replace(".one.bits", ".bits"),
    ]
