"""What replaces an instruction that a target lacks gives NumPy's result, as the original and ptxas's own build do."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

from relower.arch.isa import ISA_8X
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.sass.codec import encode, padding
from relower.sass.text import assemble
from tests.emulate.sass.bench import Bench, i8, i32, i64, same, u8, u32
from tests.emulate.sass.cases.matrices import GROUP, MEMBER, TYPES, accumulators, fragments, quad
from tests.retarget.builds import HEADER, benches, ports
from tools import toolchain


class Product(NamedTuple):
    rows: int
    depth: int
    a: str
    b: str
    c: str = "s32"
    ending: str = ""
    selector: int | None = None  # of a sparse product

    @property
    def name(self):
        return "mma_" + "_".join(str(each).replace(".", "") for each in self if each not in ("", None))

    @property
    def ptx(self):
        def registers(letter, bits):
            return "{" + ",".join(f"%{letter}{at}" for at in range(bits // 1024)) + "}"

        is_sparse, width = self.selector is not None, TYPES[self.a][0]
        kinds = ".".join((self.c, *(kind.replace("f32", "tf32") for kind in (self.a, self.b)), self.c))
        name = f"mma{'.sp' * is_sparse}.sync.aligned.m{self.rows}n8k{self.depth}.row.col.{kinds}{self.ending}"
        a, b = registers("a", self.rows * self.depth * width >> is_sparse), registers("b", 8 * self.depth * width)
        c = registers("c", self.rows * 8 * TYPES[self.c][0])
        return kernel(self.name, f"{name} {c}, {a}, {b}, {c}" + f", %e0, {self.selector}" * is_sparse)


def kernel(name, instruction):
    """Each thread has four words of A, B, C and metadata, and writes C back over A."""
    loads = "".join(f"ld.global.v4.b32 {{%{x}0,%{x}1,%{x}2,%{x}3}}, [%p+{512 * at}];\n" for at, x in enumerate("abce"))
    return f""".visible .entry {name}(.param .u64 p, .param .u32 n) {{
        .reg .b32 %a<4>, %b<4>, %c<4>, %e<4>, %t, %n; .reg .b64 %p;
        ld.param.u64 %p, [p]; ld.param.u32 %n, [n]; mov.u32 %t, %tid.x; mad.wide.u32 %p, %t, 16, %p;
        {loads} {instruction}; st.global.v4.b32 [%p], {{%c0,%c1,%c2,%c3}}; ret; }}\n"""


def signs(width):
    return product((f"s{width}", f"u{width}"), repeat=2)


ENDINGS = ("", ".satfinite")
PRODUCTS = [
    *(Product(8, 16, a, b, ending=ending) for a, b in signs(8) for ending in ENDINGS),
    *(
        Product(*shape, a, b, ending=ending)
        for shape in ((8, 32), (16, 32), (16, 64))
        for a, b in signs(4)
        for ending in ENDINGS
    ),
    *(
        Product(*shape, "b1", "b1", ending=f".{logic}.popc")
        for shape in ((8, 128), (16, 128), (16, 256))
        for logic in ("and", "xor")
    ),
    *(
        Product(16, depth, a, b, c, ending, selector)
        for shallow, a, b, c, ending, selectors in (
            (16, "f16", "f16", "f32", "", 4),
            (16, "f16", "f16", "f16", "", 4),
            (16, "bf16", "bf16", "f32", "", 4),
            (8, "f32", "f32", "f32", "", 4),
            (32, "s8", "u8", "s32", "", 2),
            (32, "u8", "s8", "s32", ".satfinite", 2),
            (64, "s4", "u4", "s32", "", 2),
            (64, "u4", "s4", "s32", ".satfinite", 2),
        )
        for depth, count in ((shallow, selectors), (2 * shallow, selectors // 2))
        for selector in range(count)
    ),
]
# The instruction, the type of its numbers, and its second and third source
DIFFERENCES = {
    f"difference_{at}": (instruction, kind, b, c)
    for at, ((instruction, kind), (b, c)) in enumerate(
        product(
            (("sad.s32", i32), ("sad.u32", u32), ("vabsdiff4.u32.u32.u32", u8), ("vabsdiff4.u32.u32.u32.add", u8)),
            (("%b0", "%c0"), ("%n", "%c0"), ("%b0", "%n"), ("0x80ff7f01", "%c0"), ("%b0", "0x80ff7f01")),
        )
    )
}


@cache
def module():
    differences = (
        kernel(name, f"mov.b32 %e0, {b}; mov.b32 %e1, {c}; {op} %c0, %a0, %e0, %e1")
        for name, (op, _, b, c) in DIFFERENCES.items()
    )
    sums = kernel("saturating_sums", "add.sat.s32 %c0, %a0, %b0; sub.sat.s32 %c1, %a1, %n; add.sat.s32 %c2, %a2, 1<<30")
    return HEADER + "".join((*(each.ptx for each in PRODUCTS), *differences, sums))


def thinned(run, a, case):
    """A's stored part, A with its other numbers zeroed, and metadata whose indices come in either order."""
    width = TYPES[case.a][0]
    units = a.reshape(16, -1, 2 if width == 32 else 4, 2 if width == 4 else 1)
    places = run.random.random(units.shape[:3]).argsort(2)[..., : units.shape[2] // 2, None]
    stored, dense = np.take_along_axis(units, places, 2), np.zeros_like(units)
    np.put_along_axis(dense, places, stored, 2)
    nibbles = np.where(places[..., 0, 0], 0xE, 0x4) if width == 32 else places[..., 0, 0] | places[..., 1, 0] << 2

    # By the figures of the PTX manual. Threads that are not selected hold noise.
    metadata, owners, at = run.integers(32, 0, 2**32, i64), nibbles.shape[1] // 4, np.arange(8)
    owner = MEMBER % owners
    if width <= 8:
        mine = nibbles[GROUP + 8 * (owner % 2), 8 * (owner // 2) + at]
    else:
        mine = nibbles[GROUP + 8 * (at // 4), 4 * owner + at % 4]
    is_selected = MEMBER[:, 0] // owners == case.selector
    return stored.reshape(16, -1), dense.reshape(a.shape), np.where(is_selected, (mine << 4 * at).sum(1), metadata)


@pytest.mark.parametrize("case", PRODUCTS, ids=lambda case: case.name)
def test_products(case):
    for run in benches(module(), case.name):
        a, b, c = (
            run.integers(shape, *TYPES[kind][1:3], i64)
            for shape, kind in (((case.rows, case.depth), case.a), ((8, case.depth), case.b), ((case.rows, 8), case.c))
        )
        if case.c == "s32":  # most sums lie so near a limit that a part of the product would cross it
            c = np.where(c % 4, (c // 64) % 2**32 - 2**31, c)
        stored, a, metadata = (a, a, np.zeros(32, i64)) if case.selector is None else thinned(run, a, case)
        expected = c + ((a[:, None] ^ b).sum(2) if "xor" in case.ending else a @ b.T)
        expected = expected.clip(-(2**31), 2**31 - 1) if "sat" in case.ending else expected
        operands = fragments(stored, case.a), fragments(b, case.b), accumulators(c, case.c), [metadata]
        (result,) = run(np.array([quad(each) for each in operands]).astype(u32), 0)
        same(result[0], quad(accumulators(expected, case.c)))


@pytest.mark.parametrize("name", DIFFERENCES)
def test_differences(name):
    instruction, kind, *sources = DIFFERENCES[name]
    for run in benches(module(), name):
        words, n = run.integers((4, 32, 4), 0, 2**32, u32), run.integers((), 0, 2**32, u32)[()]
        words[:2, :16, 0] = np.transpose(list(product((0, 2**31 - 1, 2**31, 2**32 - 1), repeat=2)))
        values = {"%b0": words[1, :, 0], "%c0": words[2, :, 0], "%n": n, "0x80ff7f01": 0x80FF7F01}
        a, b, c = (np.full(32, each, u32) for each in (words[0, :, 0], *(values[source] for source in sources)))
        gaps = abs(a.view(kind).astype(i64) - b.view(kind)).reshape(32, -1)
        expected = gaps.astype(i8).view(u32)[:, 0] if instruction.endswith("u32.u32") else gaps.sum(1) + c
        same(run(words, n)[0][0, :, 0], expected)


def test_saturating_sums():
    for run in benches(module(), "saturating_sums"):
        words = run.integers((4, 32, 4))
        a, b = words[:2].astype(i64).transpose(0, 2, 1)
        expected = np.clip([a[0] + b[0], a[1] - 2_000_000_000, a[2] + 2**30], -(2**31), 2**31 - 1)
        same(run(words, 2_000_000_000)[0][0, :, :3], expected.T)


# Operands that ptxas seldom or never chooses. P0 holds in one of two warps, and P1 in some lanes of each.
ODD_OPERANDS = [
    "@P1 VABSDIFF R4, R4, R5, R4",
    "@!P1 VABSDIFF.U32 R4, RZ, c[0x0][0x168], R5",
    "VABSDIFF RZ, R4, R5, UR6",
    "@P1 VABSDIFF4 R5, R4, R5, R6",
    "@P1 VABSDIFF4.ACC R6, R6, UR6, R6",
    "VABSDIFF4.ACC R4, R5, RZ, c[0x0][0x168]",
    "@P0 IMMA.8816.S8.U8 R6, R7.ROW, R6.COL, RZ",
    "IMMA.8816.U8.U8.SAT RZ, RZ.ROW, R9.COL, R10",
    "@!P0 IMMA.8832.S4.S4.SAT R10, R11.ROW, R10.COL, R10",
    "IMMA.16832.U4.S4 R4, R6.ROW, R5.COL, RZ",
    "@P0 IMMA.16864.S4.S4 R4, R4.ROW, R10.COL, R12",
    "@P0 IMMA.16864.S4.U4 R8, R4.ROW, R10.COL, R8",
    "@P0 IMMA.16864.S4.U4 R12, R4.ROW, R10.COL, R16",
    "IMMA.16864.S4.S4 RZ, R4.ROW, RZ.COL, R12",
    "@P0 IMMA.16864.U4.S4.SAT R4, R4.ROW, R6.COL, R4",
    "IMMA.16864.S4.S4.SAT R8, R4.ROW, R10.COL, RZ",
    "@P0 BMMA.88128.XOR.POPC R4, R5.ROW, R4.COL, RZ",
    "BMMA.168128.XOR.POPC R4, RZ.ROW, R7.COL, R8",
    "@!P0 BMMA.168256.XOR.POPC R8, R8.ROW, R10.COL, R8",
    "BMMA.168256.AND.POPC R4, R4.ROW, R8.COL, RZ",
    "@P0 HMMA.SP.16832.F32 R4, R4, R4, RZ, R0, 0x1",
    "HMMA.SP.16816.F16 R4, RZ, R6, R8, R0, 0x3",
    "@!P0 IMMA.SP.16864.S8.S8 R8, R8.ROW, R8.COL, R8, R0, 0x0",
    "@P0 IMMA.SP.168128.S4.S4 R4, R8.ROW, R4.COL, R12, R0, 0x0",
    "IMMA.SP.16864.S4.U4.SAT R4, R4.ROW, R6.COL, RZ, R0, 0x1",
]


@cache
def carrier(registers):
    """A cubin whose code is to be overwritten, and which declares this many registers."""
    live = registers - 6
    loads, stores = (
        "".join(line.format(at, 4 * at) for at in range(live))
        for line in ("ld.volatile.global.b32 %r{0}, [%p+{1}];", "st.volatile.global.b32 [%p+{1}], %r{0};")
    )
    ptx = f"""{HEADER} .visible .entry k(.param .u64 p, .param .u32 n) .maxnreg {registers} {{
        .reg .b32 %r<{live}>; .reg .b64 %p; ld.param.u64 %p, [p]; {loads} {stores} ret; }}"""
    return toolchain.assemble(ptx.encode(), 86)


def around(instruction, count):
    """A kernel that loads every register it has, runs the instruction, and stores them all."""
    (function,) = read_cubin(carrier(count)).functions
    assert function.registers == count
    registers = [0, *range(4, count - 2)]
    lines = [
        "[------ -- -- 15] MOV R1, c[0x0][0x28]",
        "[------ -- -- 15] ULDC.64 UR4, c[0x0][0x118]",
        "[------ -- -- 15] ULDC UR6, c[0x0][0x168]",
        "[------ W0 -- 15] S2R R0, SR_TID.X",
        "[0----- -- -- 15] LOP3.LUT P0, RZ, R0, 0x20, RZ, 0xc0, !PT",
        "[------ -- -- 15] LOP3.LUT P1, RZ, R0, 0x5, RZ, 0xc0, !PT",
        "[------ -- -- 15] MOV R2, 0x100",
        "[------ -- -- 15] IMAD.WIDE R2, R0, R2, c[0x0][0x160]",
        *(f"[------ W0 -- 15] LDG.E R{each}, desc[UR4][R2.64+{4 * each:#x}]" for each in registers),
        f"[0----- -- -- 15] {instruction}",
        "[------ -- -- 15] NOP",
        *(f"[------ -- -- 15] STG.E desc[UR4][R2.64+{4 * each:#x}], R{each}" for each in registers),
        "[------ -- -- 15] EXIT",
    ]
    code = encode(assemble(lines, ISA_8X))[0].tobytes()
    assert len(code) <= len(function.code)
    return carrier(count).replace(function.code, code + padding() * ((len(function.code) - len(code)) // 16))


@pytest.mark.parametrize("count", [40, 64], ids=["new registers", "spills"])
@pytest.mark.parametrize("instruction", ODD_OPERANDS)
def test_odd_operands(instruction, count):
    original, random = around(instruction, count), np.random.default_rng(0)
    words = random.integers(0, 2**32, (64, 64), u32)
    if "HMMA" in instruction:
        words = random.integers(-4, 5, (64, 128)).astype(np.float16).view(u32)
    valid = [first | second << 2 for first in range(4) for second in range(4) if first != second]
    words[:, 0] = (random.choice(valid, (64, 8)) << 4 * np.arange(8)).sum(1)
    images = ports(original, unproven="VABSDIFF")
    expected, *ported = (Bench(Emulator(), image, "k")(words, -12345, block=64)[0] for image in (original, *images))
    has_result = not instruction.partition(",")[0].endswith("RZ")
    assert (expected != words).any() == has_result
    for each in ported:
        same(each, expected)
    assert (read_cubin(images[-1]).functions[0].frame_size > 0) == (count == 64 and has_result)
