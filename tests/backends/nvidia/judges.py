"""Build LLVM IR for a GPU, and run it in the emulator."""

import re
import tempfile
from pathlib import Path

import numpy as np

from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.jobs.compiling.nvidia import compile_cubin
from relower.jobs.devices import Call
from relower.sass.codec import decode
from relower.sass.targets import parse_target
from relower.sass.text import show
from tests.backends.connex.judges import Cpu

HEADER = 'target triple = "nvptx64-nvidia-cuda"\n'
THREAD = "%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()"


def build(text, machine, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.ll")
        path.write_text(text)
        return compile_cubin(path, machine, **options)


def run(cubin, *arguments, kernel="k", threads=32, seed=0, restless=True):
    """Divergent paths may interleave after every instruction."""
    emulator = Emulator(seed, restless=restless, patience=10**6)
    return Call(kernel, arguments, 1, threads).run(emulator, emulator.load(cubin)).buffers


def assert_barriers_pair_up(blob):
    """On every path, a thread is in a convergence barrier just from its BSSY to its BSYNC, BREAK or EXIT."""
    cubin = read_cubin(blob)
    for kernel in cubin.functions:
        lines = [show(row, 16 * at) for at, row in enumerate(decode(kernel.code, parse_target(str(cubin.sm)).family))]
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
