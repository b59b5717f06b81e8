"""Mistakes that a card might forgive must show."""

from dataclasses import replace

import numpy as np
import pytest

from relower.arch import ARCHITECTURES
from relower.arch.isa import ISAS
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.emulate.sass.lanes import POISON
from relower.emulate.sass.meanings import MEANINGS, TRANSFERS
from relower.errors import BadInput, Reason, Refused
from relower.sass.codec import encode
from relower.sass.forms import by_mnemonic
from relower.sass.text import assemble
from tools.toolchain import cubin

HOST = r"""#include <cstdio>
extern "C" __global__ void k(unsigned* out) {
  __shared__ volatile int s[64]; s[*out] = 1; __syncthreads(); printf("!"); }"""
PLACES = {86: (0x160, 0x118), 90: (0x210, 0x208), 120: (0x380, 0x358)}  # of the parameters and the descriptor
LANES = np.arange(32)


def run(body, sm=86, *, emulator=None, block=32, raw=b""):
    """Run these in place of the host's code. R16 holds the thread, R18 its word of `out`; R0 is stored there."""
    parameters, descriptor = PLACES[sm]
    lines = [
        "S2R R16, SR_TID.X",
        f"LDC.64 R18, c[0x0][{parameters:#x}]",
        f"{'LDCU' if sm == 120 else 'ULDC'}.64 UR36, c[0x0][{descriptor:#x}]",
        "IMAD.WIDE R18, R16, 0x4, R18",
        *filter(None, map(str.strip, body.replace("\n", ";").split(";"))),  # from 0x40
        "STG.E desc[UR36][R18.64], R0",
        "EXIT",
    ]
    emulator = emulator or Emulator(patience=10**5)
    module = emulator.load(cubin(HOST, sm))
    code = encode(assemble(lines, ARCHITECTURES[sm].isa))[0].tobytes()
    (kernel,) = module.cubin.functions
    module.cubin = replace(module.cubin, functions=(replace(kernel, code=raw + code),))
    return Call("k", [np.zeros(block, np.uint32)], block=block).run(emulator, module).buffers[0]


@pytest.mark.parametrize("isa", ISAS)
def test_every_mnemonic_has_a_meaning(isa):
    assert by_mnemonic(isa).keys() - MEANINGS.keys() - TRANSFERS.keys() <= {"ARRIVES"}  # mbarrier


@pytest.mark.parametrize(
    ("sm", "body"),
    [
        (86, "MOV R0, R9"),
        (120, "MOV R0, UR70"),
        (86, "LDS R0, [0x10]"),
        (86, "LDS R0, [0x100]"),
        (90, "STS [0x400], RZ; LDS R0, [RZ]"),
        (86, "LDC R1, c[0x0][0x28]; LDL R0, [R1+-0x4]"),
        (86, "MOV R0, 0x60; LDC R0, c[0x0][R0]"),
    ],
)
def test_what_nothing_has_set_is_poison(sm, body):
    assert set(run(body, sm)) == {POISON}


@pytest.mark.parametrize(
    ("place", "is_kept"), [("R3", 0), ("R15", 0), ("R17", 1), ("UR4", 0), ("UR35", 0), ("UR40", 1)]
)
def test_a_call_poisons_what_it_may_clobber(place, is_kept):
    emulator = Emulator()
    banks = emulator.load(cubin(HOST, 90)).cubin
    (table,) = [data for data in banks.data.values() if data.bank == 4]
    offsets = {banks.symbols[each.symbol_index].name == "vprintf": each.offset for each in table.relocations}
    body = f"""{"UMOV" if place[0] == "U" else "MOV"} {place}, 0x7
        LDC.64 R4, c[0x4][{offsets[False]:#x}]; LDC.64 R8, c[0x4][{offsets[True]:#x}]
        LEPC R20, 0x90; CALL.ABS.NOINC R8; MOV R0, {place}"""
    assert set(run(body, 90, emulator=emulator)) == {7 if is_kept else POISON}
    assert emulator.printed == ["!"] * 32


@pytest.mark.parametrize(
    ("sm", "body", "message"),
    [
        (120, "LDC R0, c[0x0][0x28]", "constant at 0x28 means nothing"),
        (90, "LDC R0, c[0x0][0x18]", "constant at 0x18 means nothing"),
        (86, "MOV R0, c[0x0][0x210]", "constant at 0x210 means nothing"),
        (86, "MOV R0, c[0x5][0x0]", "no constant bank 5"),
        (90, "STS [0x3fc], RZ", "shared address 0x3fc"),
        (86, "STS [0x100], RZ", "shared address 0x100"),
        (86, "LDS.64 R4, [0x4]", "misaligned"),
        (86, "LDC R1, c[0x0][0x28]; STL [R1], RZ", "local address"),
        (86, "LDG.E R0, desc[UR36][R18.64+0x4]", r"thread \(31, 0, 0\): stray access to 4 bytes at global"),
        (120, "LDG.E R0, desc[UR4][R18.64]", "UR4 holds 0xdeadbeefdeadbeef, not a memory descriptor"),
        (86, "MOV R22, RZ", "it names R22, and the kernel has only 22"),
        (120, "UMOV UR80, 0x1", "it names UR80"),
        (86, "CS2R R5, SRZ", "2 registers cannot start at R5"),
        (86, "BRA 0x1000", "where no instruction is"),
        (86, "BRA 0x40", "for ever"),
        (86, "NOP; BRA 0x40", "still runs after"),
        (86, "BAR.SYNC 0x0, 0x40", "deadlock"),
        (86, "BAR.SYNC 0x3", "declares only 1 barriers"),
        (90, "MOV R0, 0xffff; WARPSYNC R0", "leaves out the thread"),
    ],
)
def test_a_fault_names_its_instruction(sm, body, message):
    with pytest.raises(Refused, match=rf"^MachineFault: k\+0x[45]0 \({body.split('; ')[-1].split()[0]}.*{message}"):
        run(body, sm)


def test_an_unknown_word_is_named():
    with pytest.raises(Refused, match=r"k\+0x0 \(0x0+fff\)") as raised:
        run("", raw=(0xFFF).to_bytes(16, "little"))
    assert raised.value.reason is Reason.UNKNOWN_INSTRUCTION


def test_a_launch_that_the_registers_cannot_hold_is_refused():
    emulator = Emulator()
    module = emulator.load(cubin(HOST, 86))
    module.cubin = replace(module.cubin, functions=(replace(module.cubin.functions[0], registers=65),))
    with pytest.raises(BadInput, match="at most 896 threads"):
        Call("k", [np.zeros(1, np.uint32)], block=1024).run(emulator, module)


# Both sides of a branch put their own number into one uniform register.
RACE = """ISETP.GE.AND P0, PT, R16, 0x10, PT; BSSY B0, 0xd0; @P0 BRA 0xa0
    UMOV UR4, 0x1; MOV R0, UR4; BRA 0xc0
    UMOV UR4, 0x2; MOV R0, UR4
    BSYNC B0"""


def outcomes(body, **options):
    return {tuple(run(body, emulator=Emulator(seed, **options))[[0, 31]]) for seed in range(40)}


def test_the_seed_orders_divergent_paths():
    assert outcomes(RACE + "; MOV R0, UR4") == {(1, 1), (2, 2)}
    assert len({run(RACE + "; MOV R0, UR4", emulator=Emulator(5))[0] for _ in range(8)}) == 1


def test_paths_interleave_anywhere_only_when_restless():
    assert outcomes(RACE) == {(1, 2)}
    assert outcomes(RACE, restless=True) >= {(1, 1), (1, 2), (2, 2)}


def test_a_warp_keeps_to_its_path_across_a_branch_that_does_not_diverge():
    body = """ISETP.GE.AND P0, PT, R16, 0x10, PT; BSSY B0, 0xe0; @P0 BRA 0xb0
        UMOV UR4, 0x1; BRA 0x90; MOV R0, UR4; BRA 0xd0
        UMOV UR4, 0x2; MOV R0, UR4
        BSYNC B0"""
    assert outcomes(body) == {(1, 2)}


def test_lanes_do_not_reconverge_by_themselves():
    body = "ISETP.GE.AND P0, PT, R16, 0x10, PT; @P0 BRA 0x70; NOP; {}; VOTE.ANY R0, PT, PT"
    assert outcomes(body.format("NOP")) == {(0xFFFF, 0xFFFF0000)}
    assert outcomes(body.format("WARPSYNC 0xffffffff")) == {(0xFFFFFFFF, 0xFFFFFFFF)}


def test_a_copy_lands_only_when_it_is_awaited():
    body = "SHF.L.U32 R4, R16, 0x2, RZ; LDGSTS.E [R4], desc[UR36][R18.64]; LDGDEPBAR; DEPBAR.LE SB0, {}; LDS R0, [R4]"
    assert set(run(body.format("0x1"))) == {POISON}
    assert set(run(body.format("0x0"))) == {0}
