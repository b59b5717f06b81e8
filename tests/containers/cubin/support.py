"""Cubins to test with, and a view of any cubin through pyelftools."""

import io
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

from relower.containers.cubin import Body, Trap
from tools import toolchain

NOP = bytes.fromhex("18790000000000000000000000c00f00")
TRAP = Trap(bytes.fromhex("5c790000040000000000300000ea0f00") + NOP * 7)  # BPT.TRAP 0x1
INFO_TYPES = (0x70000000, 0x70000086)

# One of everything that a whole-program cubin can hold. It needs no header, so CUDA 11.8 can build it too.
MIXED = """
__constant__ float weights[8] = {1, 2};
__device__ int counter;
__device__ float history[4] = {4, 5};
__device__ float* second = history + 1;
__device__ float* first = history;
__device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
extern "C" __global__ void __launch_bounds__(64) busy(float* o, char c, double d) {
  __shared__ float a[128];
  a[threadIdx.x] = o[0] * weights[1];
  asm volatile("bar.sync 2, 64;");
  o[1] = a[3] + history[counter] + *second + *first + c + d;
  printf("%d", fib(counter));
}
extern "C" __global__ void literal(double* o) { o[1] = o[0] * 1.2345678 + 3.3333333; }
extern "C" __global__ void idle() {}
"""

LINKED = """
__device__ int counter;
extern "C" __device__ __noinline__ float leaf(float a, int n) { printf("x"); return a * n; }
extern "C" __device__ __noinline__ float middle(float a, int n) {
  __shared__ float z[64];
  z[n] = leaf(a, n);
  __syncthreads();
  return z[3] + counter;
}
extern "C" __device__ __noinline__ float pointee(float a, int n) { return a - n; }
__device__ float (*pointer)(float, int) = pointee;
extern "C" __global__ void direct(float* o) { o[1] = middle(o[0], counter); }
extern "C" __global__ void indirect(float* o) { o[1] = pointer(o[0], 2); }
extern "C" __global__ void alone(float* o) { o[1] = 2; }
"""


def mixed(sm=86, toolkit="12.9"):
    return as_we_write(MIXED if toolkit == "11.8" else "#include <cstdio>" + MIXED, sm, toolkit)


def kernels(name, sm=86, toolkit="12.9"):
    return as_we_write(toolchain.kernel_source(name), sm, toolkit)


def as_we_write(source, sm, toolkit="12.9", virtual=None):
    """Only CUDA 13 knows sm_110, and our sm_100 cubins are marked `a`."""
    if sm == 100:
        return toolchain.assemble(toolchain.ptx(source, virtual or 86), "100a", toolkit=toolkit)
    return toolchain.cubin(source, sm, virtual=virtual, toolkit="13.0" if sm == 110 else toolkit)


def unlinked(source, sm=86):
    return toolchain.assemble(toolchain.ptx("#include <cstdio>\n" + source, 86, "-rdc=true"), sm, "-c")


@cache
def linked(source=LINKED, sm=86):
    return toolchain.run_on(toolchain.BIN / "nvlink", unlinked(source, sm), ".cubin", f"-arch=sm_{sm}")


def unchanged(function):
    offsets = np.arange(0, len(function.code) + 16, 16)
    return Body(function.code, function.registers, offsets, offsets[:-1], function.literals)


def stretched(function):
    """A prologue, then a NOP before each instruction: offset x lands at 2x + 0x80 and does its work 0x10 later."""
    words = [NOP + function.code[offset : offset + 16] for offset in range(0, len(function.code), 16)]
    landings = 2 * np.arange(0, len(function.code) + 16, 16) + 0x80
    code = NOP * 8 + b"".join(words) + NOP * 8
    return Body(code, function.registers + 1, landings, landings[:-1] + 0x10, function.literals[::-1])


def run_tool(program, blob, *options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.cubin")
        path.write_bytes(blob)
        done = subprocess.run([toolchain.BIN / program, *options, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "error" not in done.stderr and "fatal" not in done.stderr
    return done.stdout


class View:
    """A cubin by name rather than by index, without its Mercury sections."""

    def __init__(self, blob):
        self.blob = blob
        self.file = ELFFile(io.BytesIO(blob))
        self.order = list(self.file.iter_sections())
        self.sections = {s.name: s for s in self.order if not s.name.startswith((".nv.merc", ".nv.capmerc"))}
        self.table = list(self.sections[".symtab"].iter_symbols())
        self.symbols = {symbol.name: symbol for symbol in self.table}

    def home(self, symbol):
        return None if symbol["st_shndx"] == "SHN_UNDEF" else self.order[symbol["st_shndx"]].name

    def attributes(self, section):
        """Every value of each id: a number, or a list of words."""
        found, content, position = {}, self.sections[section].data(), 0
        while position < len(content):
            form, name, value = struct.unpack_from("<BBH", content, position)
            position += 4
            if form == 4:
                value, position = list(struct.unpack_from(f"<{value // 4}I", content, position)), position + value
            found.setdefault(name, []).append(value)
        return found

    def figures(self, name):
        """An attribute of the module's .nv.info, by function."""
        return {self.table[symbol].name: value for symbol, value in self.attributes(".nv.info").get(name, [])}

    def relocations(self, section):
        found = []
        for table in (self.sections.get(prefix + section) for prefix in (".rel", ".rela")):
            for r in table.iter_relocations() if table is not None else ():
                assert self.order[table["sh_info"]].name == section
                found.append(
                    (r["r_offset"], r["r_info_type"], self.table[r["r_info_sym"]].name, r.entry.get("r_addend", 0))
                )
        return sorted(found)

    def call_graph(self):
        """Its four lists, with names for symbols and text for prototypes."""
        lists, strings = {}, self.sections[".strtab"]
        for symbol, other in struct.iter_unpack("<ii", self.sections[".nv.callgraph"].data()):
            if symbol == 0:
                heading = other
                lists[heading] = set()
            else:
                detail = strings.get_string(other) if heading in (-2, -3) else self.table[other].name
                lists[heading].add((self.table[symbol].name, detail))
        return lists

    def patched(self, section, offset, replacement):
        """A copy of the file with some bytes of a section's contents replaced."""
        return self._replaced(self.sections[section]["sh_offset"] + offset, replacement)

    def with_header_field(self, section, offset, replacement):
        index = self.order.index(self.sections[section])
        return self._replaced(self.file["e_shoff"] + 64 * index + offset, replacement)

    def _replaced(self, start, replacement):
        return self.blob[:start] + replacement + self.blob[start + len(replacement) :]
