"""Words that a target decodes without an error, as something else. nvdisasm judges both the copy and the port."""

from functools import cache

import pytest

from relower.arch import ARCHITECTURES
from tests.retarget.case_files import function_of, port_functions
from tools import meaning, nvdisasm

BOTH, SM120 = (90, 120), (120,)
GLOBAL = "STRONG.GPU desc[UR4][R2.64+0x10], R6"
ATOMIC = "STRONG.GPU PT, R8, desc[UR4][R2.64+0x10], R6"
# The targets that misread it, and a function that starts with it.
CHANGES = [
    (BOTH, "@P0 BRA 0x10"),
    (BOTH, "@P0 CALL.REL.NOINC 0x10"),
    (BOTH, "MOV R4, 0x20; CALL.REL.NOINC 0x30; EXIT; RET.REL.NODEC R4 0x0"),
    (BOTH, "LDC R4, c[0x2][R0]; BRX R4 -0x20"),
    (SM120, "UIADD3 UR4, URZ, UR5, URZ"),
    (SM120, "VOTEU.ALL UP0, P0"),
    (SM120, "ATOMS.POPC.INC.32 RZ, [R2+URZ]"),
    (SM120, "HFMA2.MMA R2, R3, R4, R5"),
    (SM120, "HFMA2.MMA R2, -RZ, RZ, 0, 1.5"),
    (BOTH, "MUFU.EX2.F16 R2, R3"),
    (BOTH, "MUFU.TANH.F16 R2, R3.H1"),
    *((BOTH, f"RED.E.ADD.{kind}.{GLOBAL}") for kind in ("F32.FTZ.RN", "F16x2.RN", "F64.RN")),
    *(
        (BOTH, f"{name}.E.ADD.{kind}.{ATOMIC}")
        for name in ("ATOM", "ATOMG")
        for kind in ("F32.FTZ.RN", "F16x2.RN", "F64.RN")
    ),
    (BOTH, f"RED.E.MAX.S64.{GLOBAL}"),
    (BOTH, f"ATOMG.E.MIN.S64.{ATOMIC}"),
    (SM120, f"RED.E.ADD.{GLOBAL}"),
    (SM120, f"ATOM.E.ADD.{ATOMIC}"),
    (SM120, f"ATOMG.E.ADD.{ATOMIC}"),
    (BOTH, "ATOMS.POPC.INC.32 RZ, [R2+UR4]"),
    (BOTH, "WARPSYNC R5"),
    (BOTH, "WARPSYNC.EXCLUSIVE R5"),
    (SM120, "IMNMX R2, R3, R4, PT"),
    (SM120, "IMNMX.U32 R2, R3, 0x7, !PT"),
    (BOTH, "I2IP.S8.S32.SAT R2, R3, R4, R5"),
]
# These have no word of the same meaning: the port is a sequence or a refusal.
WITHOUT_EQUAL = [
    (BOTH, "WARPSYNC 0xffff"),
    (SM120, "BRA.DIV ~URZ, 0x10"),
    (SM120, "BRA.CONV ~URZ, 0x10"),
    (BOTH, "IMMA.16864.S4.S4 R12, R4.ROW, R8.COL, R12"),
    (SM120, "IMMA.8816.S8.S8 R8, R0.ROW, R5.COL, R8"),
    ((90,), "BMMA.88128.XOR.POPC R8, R0.ROW, R5.COL, R8"),
]
_FORWARD = "NOP; " * 15  # a displacement of zero reads the same everywhere


def _source(text):
    if text.endswith("0x10") and ("BRA" in text or "CALL" in text):
        text = text.removesuffix("0x10") + "0x100; " + _FORWARD.removesuffix("; ")
    return function_of([*text.split("; "), "EXIT"], registers=64, literals=[0x20], jump_targets={"0x10": [0x20]})


@cache
def _readings(sm):
    """For each text: nvdisasm's reading of the source, of its words copied to the target, and of their counterparts."""
    texts = [text for targets, text in CHANGES + WITHOUT_EQUAL if sm in targets]
    sides, spans = ([], []), {}
    for text in texts:
        function = _source(text)
        lowering, code, words = port_functions([function], ARCHITECTURES[sm], safe=False)
        ported = meaning.words_of(words[code.counterparts].tobytes())
        spans[text] = slice(len(sides[0]), len(sides[0]) + len(ported)), bool(lowering.refusals)
        sides[0].extend(meaning.words_of(function.code))
        sides[1].extend(ported)
    readings = [
        [meaning.canonical(text or "rejected") for text in nvdisasm.texts(words, reader)]
        for words, reader in (([*map(meaning.revealing, sides[0])], 86), (sides[0], sm), (sides[1], sm))
    ]
    return {text: (*(reading[span] for reading in readings), is_refused) for text, (span, is_refused) in spans.items()}


def _cases(table):
    return [(sm, text) for targets, text in table for sm in targets]


@pytest.mark.parametrize(("sm", "text"), _cases(CHANGES))
def test_the_port_keeps_the_meaning_that_a_copy_loses(sm, text):
    source, copied, ported, is_refused = _readings(sm)[text]
    assert copied != source
    assert not is_refused
    assert [line.replace("+0x400", "") for line in ported] == source


@pytest.mark.parametrize(("sm", "text"), _cases(WITHOUT_EQUAL))
def test_a_word_without_an_equal_is_never_copied(sm, text):
    source, copied, ported, is_refused = _readings(sm)[text]
    assert copied != source
    assert is_refused or (ported != copied and "INVALID" not in ported[0])
