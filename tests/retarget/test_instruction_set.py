"""PTX statements whose forms no corpus wheel has. `make sweep` does every statement of tools/wide_ptx.py."""

import re

import numpy as np
import pytest

from relower.arch import SM90, SM120
from relower.arch.isa import ISA_8X
from relower.containers.cubin import read_cubin
from relower.jobs.checked import checked_port
from relower.sass.codec import decode
from relower.sass.text import listing
from tests.retarget.builds import HEADER, benches, builds
from tools import sweep, wide_ptx

# With what each must show in its sm_86 code.
STATEMENTS = {
    "cvt.rn.relu.f16.f32 d, a": "MERGE_C",
    "cvt.rz.satfinite.bf16.f32 d, a": "MERGE_C",
    "cvt.rni.u8.f32 d, a": "F2IP",
    "cvt.rzi.u8.f32 d, a": "F2IP",
    "cvt.pack.sat.s8.s32.b32 d32, a, b, c": ".H1",
    "cvt.pack.sat.u4.s32.b32 d32, a, b, c": ".24",
    "cvt.pack.sat.s2.s32.b32 d32, a, b, c": ".28",
    "atom.shared.or.b32 d, [m], b": "ATOMS.OR",
    "neg.f16x2 %x, a; mul.f16x2 d, %x, b": "HMUL2",
    "setp.lt.ftz.f32 %p, a, b; selp.f32 d, 0f3F800000, 0f00000000, %p": "FSET.BF.LT.FTZ",
    "ld.mmio.relaxed.sys.b32 d, [m]": "LD.E.MMIO.SYS",
    "ld.mmio.relaxed.sys.global.b32 d, [m]": ".U32+UR",
    "st.mmio.relaxed.sys.b32 [m], a": "ST.E.MMIO.SYS",
    "st.mmio.relaxed.sys.global.b32 [m], a": "[UR",
    "isspacep.global d1, a64": "[UR",
    "and.b64 %address, %own, 8; prefetch.local.L2 [%address]": "CCTLL",
    "nanosleep.u32 a": "NANOSLEEP c[",
    "bar.sync 1; or.b32 d, a, 16; and.b32 %u32, %block, 1; shl.b32 %t, %block, 5; add.s32 %t, %t, 32; "
    "bar.sync %u32, %t": "BAR.SYNC",
    "mov.u32 d, %envreg7": "c[0x0][0xa4]",
    "mov.u32 d, %envreg15": "c[0x0][0xc4]",
    "mov.u32 d, %envreg16": "c[0x0][0xc8]",
}
MODULE = HEADER + "\n".join(wide_ptx.kernel(f"k{at}", text) for at, text in enumerate(STATEMENTS))


@pytest.mark.parametrize(("at", "statement"), list(enumerate(STATEMENTS)), ids=range(len(STATEMENTS)))
def test_ports_do_what_the_original_and_native_builds_do(at, statement):
    (function,) = (each for each in read_cubin(builds(MODULE)[0]).functions if each.name == f"k{at}")
    assert STATEMENTS[statement] in "\n".join(listing(decode(function.code, ISA_8X)))
    results = [
        bench(*sweep.arguments(at), shared=sweep.SHARED_BYTES)[0].tobytes() for bench in benches(MODULE, f"k{at}")
    ]
    assert results[1:] == results[:-1]


@pytest.mark.parametrize("target", [SM90, SM120], ids=lambda target: target.name)
def test_they_pass_the_checks(target):
    assert [each.refusal for each in checked_port(builds(MODULE)[0], target, safe=False).outcomes if each.refusal] == []


@pytest.mark.parametrize(
    ("word", "text"),
    [
        (0x000E64000000400003C0000000FF731C, "B2R.RESULT RZ, P0"),
        (0x002E6200000000FF00000003FF08038C, "@P0 ATOMS.ADD R8, [RZ], R3"),
        (0x000FCA0003B400FF0000000405047231, "HFMA2.BF16_V2 R4, R5, R4, -RZ.H0_H0"),
    ],
)
def test_cuda_11_0_fills_unused_fields(word, text):
    """The words are ptxas 11.0's, and the texts nvdisasm's."""
    (line,) = listing(decode(word.to_bytes(16, "little"), ISA_8X))
    assert line.endswith(text)


UNIFORM_POINTER = (
    HEADER
    + """.visible .entry k(.param .u64 out, .param .u32 in_shared) {
    .shared .align 8 .u64 cell; .reg .b64 %out, %where, %sum; .reg .b32 %choice; .reg .pred %p;
    ld.param.u64 %out, [out]; ld.param.u32 %choice, [in_shared]; setp.ne.u32 %p, %choice, 0;
    cvta.shared.u64 %where, cell; selp.b64 %where, %where, %out, %p;
    st.shared.u64 [cell], 100; bar.sync 0; red.add.u64 [%where], 5; bar.sync 0;
    ld.shared.u64 %sum, [cell]; st.global.u64 [%out+8], %sum; ret; }"""
)


def test_an_atomic_through_a_generic_pointer_in_uniform_registers():
    (function,) = read_cubin(builds(UNIFORM_POINTER)[0]).functions
    assert re.search(r"ULOP3.*0xffffff,", "\n".join(listing(decode(function.code, ISA_8X))))
    for bench in benches(UNIFORM_POINTER, "k"):
        assert bench(np.zeros(2, np.uint64), 1)[0].tolist() == [0, 260]
        assert bench(np.zeros(2, np.uint64), 0)[0].tolist() == [160, 100]
    for target in (SM90, SM120):
        assert not checked_port(builds(UNIFORM_POINTER)[0], target, safe=False).outcomes[0].refusal


HIGH_CONSTANT = f"""{HEADER} .const .u32 table[10000] = {{{", ".join(map(str, range(10000)))}}};
    .visible .entry k(.param .u64 out) {{
    .reg .b64 %out; .reg .b32 %t, %x; ld.param.u64 %out, [out]; mov.u32 %t, %ntid.x;
    ld.const.u32 %x, [table+36000]; mul.lo.u32 %x, %x, %t; st.global.u32 [%out], %x; ret; }}"""


def test_a_constant_in_the_upper_half_of_its_bank():
    for bench in benches(HIGH_CONSTANT, "k"):
        assert bench(np.zeros(1, np.uint32))[0].tolist() == [9000 * 32]
