"""Each listing has one place, `?`, with a safe filling and a faulty one. Distances are those measured on silicon."""

import pytest

from relower.check import check_cubin
from relower.containers.cubin import read_cubin
from tests.check.listings import codes, cubin_of
from tools import native_code

LOAD = "[------ W0 -- 2 ] LDG.E R2, desc[UR4][R4.64]"
ADD = "IADD3 R2, PT, PT, R2, 0x1, RZ"
COMPARE = "ISETP.GT.AND P0, PT, R4, R3, PT"
SOON, UNAWAITED, UNRELEASED = "ReadTooSoon", "ResultNotAwaited", "SourceNotReleased"
CASES = {
    "chain": (f"[------ -- -- ? ] {ADD}; {ADD}", 4, 3, SOON),
    "into the other ALU": (f"[------ -- -- ? ] {ADD}; SEL R3, R2, R4, P0", 5, 4, SOON),
    "guard": ("[------ -- -- ? ] ISETP.GT.AND P0, PT, R2, R3, PT; @P0 MOV R2, RZ", 13, 12, SOON),
    "uniform register": ("[------ -- -- ? ] UIADD3 UR4, UPT, UPT, UR5, 0x1, URZ; MOV R2, UR4", 6, 5, SOON),
    "uniform predicate": ("[------ -- -- ? ] UISETP.GT.AND UP0, UPT, UR4, URZ, UPT; @UP0 UMOV UR4, 0x1", 11, 10, SOON),
    "back edge": (
        "[------ -- -- 1 ] @P0 MOV R2, RZ; [------ -- -- 1 ] ISETP.GT.AND P0, PT, R4, R3, PT;"
        "[------ -- -- ? ] @P1 BRA 0x0",
        *(12, 11, SOON),
    ),
    "past a branch": (
        f"[------ -- -- 1 ] {COMPARE}; [------ -- -- ? ] @P1 BRA 0x30; EXIT; @P0 MOV R2, RZ",
        *(12, 11, SOON),
    ),
    "past two branches": (
        f"[------ -- -- 1 ] {COMPARE}; [------ -- -- 5 ] @P1 BRA 0x30; EXIT; [------ -- -- 1 ] NOP;"
        "[------ -- -- ? ] @P2 BRA 0x60; EXIT; @P0 MOV R2, RZ",
        *(6, 5, SOON),
    ),
    "a write past a branch": (
        "HMMA.16816.F32 R0, R4, R8, R0; [------ -- -- ? ] @P1 BRA 0x30; EXIT; MOV R3, RZ",
        *(14, 5, "WrittenTooSoon"),
    ),
    "MMA": (f"HMMA.16816.F32 R0, R4, R8, R0; [------ -- -- ? ] NOP; {ADD}", 13, 12, SOON),
    "write after MMA": ("HMMA.16816.F32 R0, R4, R8, R0; [------ -- -- ? ] NOP; MOV R3, RZ", 14, 2, "WrittenTooSoon"),
    "MMA's source": ("[------ -- -- ? ] HMMA.16816.F32 R0, R4, R8, R0; MOV R5, RZ", 8, 4, "OverwrittenTooSoon"),
    "uniform source": (
        "[------ -- -- ? ] UIADD3 UR4, UPT, UPT, UR5, 0x1, URZ; UMOV UR5, 0x1",
        3,
        2,
        "OverwrittenTooSoon",
    ),
    "load": (f"{LOAD}; [? -- -- 9 ] {ADD}", "0-----", "-1----", UNAWAITED),
    "load on one path": (f"{LOAD}; @P0 BRA ?; [0----- -- -- 9 ] NOP; {ADD}", "0x20", "0x30", UNAWAITED),
    "write over a load": (f"@P0 BRA 0x10; {LOAD}; [? -- -- 9 ] MOV R2, RZ", "0-----", "------", UNAWAITED),
    "other threads": ("[------ W0 -- 2 ] @P0 LDS R2, [R4]; ? MOV R2, RZ", "@!P0", "@!P1", UNAWAITED),
    "rewritten guard": (
        "[------ W0 -- 2 ] @P0 LDS R2, [R4]; ISETP.GT.AND ?, PT, R6, RZ, PT; @!P0 MOV R2, RZ",
        *("P1", "P0", UNAWAITED),
    ),
    "hidden descriptor": (
        "[------ W0 -- 2 ] LDCU.64 UR4, c[0x0][0x358]; [? -- -- 9 ] STG.E desc[UR4][R4.64], R2",
        *("0-----", "------", UNAWAITED),
    ),
    "queue": (
        f"LDS R2, [R4]; [------ W1 -- 2 ] ?; [-1---- -- -- 9 ] {ADD}",
        *("SHFL.IDX PT, R3, R4, 0x0, 0x1f", "MUFU.RCP R3, R4", UNAWAITED),
    ),
    "queue, when its own scoreboard is never awaited": (
        f"[------ W0 -- 2 ] LDS R2, [R4]; [------ W1 -- 2 ] ?; [-1---- -- -- 9 ] {ADD}",
        *("LDS R3, [R5]", "MUFU.RCP R3, R4", UNAWAITED),
    ),
    "constant loads keep no order": (
        f"[------ ? -- 2 ] LDC R2, c[0x0][0x380]; [------ W0 -- 2 ] LDC R3, c[0x0][0x384]; [0----- -- -- 9 ] {ADD}",
        *("W0", "--", UNAWAITED),
    ),
    "store": ("[------ -- R0 2 ] STS [R4], R2; [? -- -- 9 ] MOV R2, RZ", "0-----", "------", UNRELEASED),
    "count": (
        f"[------ W5 -- 2 ] LDS R2, [R4]; [------ W5 -- 2 ] LDS R3, [R5]; DEPBAR.LE SB5, ?; {ADD}",
        *("0x1", "0x2", UNAWAITED),
    ),
    "count of another queue": (
        f"[------ W5 -- 2 ] LDS R2, [R4]; [------ W5 -- 2 ] ?; DEPBAR.LE SB5, 0x1; {ADD}",
        *("LDS R3, [R5]", "LDC R3, c[0x0][0x380]", UNAWAITED),
    ),
    "gap": (f"[------ W0 -- ? ] LDC R2, c[0x0][0x380]; [0----- -- -- 9 ] {ADD}", 2, 1, "WaitTooSoon"),
    "barrier": ("[------ -- -- ? ] BAR.SYNC.DEFER_BLOCKING 0x0; [------ W0 -- 2 ] LDS R2, [R4]", 6, 5, "AccessTooSoon"),
    "call out": (f"{LOAD}; [? -- -- 9 ] CALL.ABS.NOINC 0x0", "0-----", "------", "PendingAtCall"),
    "reuse": ("[------ -- -- 6+] FMUL R3, R2.reuse, R4; MOV ?, RZ; FMUL R3, R2, R4", "R5", "R2", "StaleReuse"),
    "long stall while issuing": (f"[------ -- -- ?+] {ADD}", 11, 12, "IllegalControl"),
    "seventh scoreboard": ("[------ ? -- 2 ] LDS R2, [R4]", "W5", "W6", "IllegalControl"),
    "reuse on an MMA": ("[------ -- -- 2+] HMMA.16816.F32 R0, ?, R0", "R4, R8.reuse", "R4.reuse, R8", "IllegalControl"),
    "own stall": ("[------ -- -- ? ] @P0 EXIT", 5, 4, "ShortStall"),
    "reserved registers": ("MOV ?, RZ", "R29", "R30", "RegisterCount"),
    "uniform registers": ("UMOV ?, 0x0", "UR79", "UR80", "RegisterCount"),
    "quad": ("[------ W0 -- 2 ] LDS.128 ?, [R2]", "R4", "R6", "Misaligned"),
    "target": ("@P0 BRA ?", "0x10", "0x20", "WildBranch"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_limit(name):
    text, safe, faulty, code = CASES[name]
    assert codes(cubin_of(text.replace("?", str(safe)) + "; EXIT", 120), check="hazards") == []
    assert codes(cubin_of(text.replace("?", str(faulty)) + "; EXIT", 120), check="hazards") == [code]


@pytest.mark.parametrize(("user", "expected"), [("0x40", [UNAWAITED]), ("0x10", [])])
def test_a_subroutine_returns_to_its_own_caller(user, expected):
    lines = ["CALL.REL.NOINC 0x60", "NOP", LOAD, "CALL.REL.NOINC 0x60", "NOP", "EXIT", "RET.REL.NODEC R20 0x0"]
    lines[int(user, 16) // 16] = ADD
    assert codes(cubin_of(";".join(lines), 120, callees=((0x60, 0x10),)), check="hazards") == expected


def test_a_switch_leads_to_each_of_its_targets():
    text = f"{LOAD}; BRX R6 -0x20; EXIT; {ADD}; EXIT"
    assert codes(cubin_of(text, 120, jump_targets={0x10: (0x20,)}), check="hazards") == []
    assert codes(cubin_of(text, 120, jump_targets={0x10: (0x20, 0x30)}), check="hazards") == [UNAWAITED]


@pytest.mark.parametrize(("sm", "expected"), [(86, []), (90, []), (120, [SOON])])
def test_each_architecture_has_its_own_distances(sm, expected):
    text = "[------ -- -- 4 ] SHF.L.U32 R2, R2, 0x1, RZ; SEL R3, R2, R4, P0; EXIT"
    assert codes(cubin_of(text, sm), check="hazards") == expected


@pytest.mark.parametrize("sm", [86, 90, 120])
def test_native_test_kernels_are_silent(sm):
    verdicts = [each for blob in native_code.kernels(sm) for each in check_cubin(read_cubin(blob), known_forms=True)]
    assert [(each.name, each.findings) for each in verdicts if each.findings and each.is_checkable] == []
    assert sum(each.is_checkable for each in verdicts) > 80


@pytest.mark.parametrize("sm", [86, 90])
def test_shipped_native_code_is_silent(sm):
    cubins = map(read_cubin, native_code.images("autoawq-kernels", sm))
    verdicts = [each for cubin in cubins for each in check_cubin(cubin, known_forms=False)]
    assert [(each.name, each.findings) for each in verdicts if each.findings] == []
    assert sum(each.instructions for each in verdicts) > 500_000


DOUBLES = "[------ -- -- {} ] DADD R0, R2, R4; DADD R6, R0, R0"
REUSING = "[------ -- -- 8+] HMMA.16816.F32 R0, R4.reuse, R8, R0"
PRODUCTS = "IMMA.16832.S8.S8 R0, R4.ROW, R8.COL, R0; NOP; MOV R9, R0"


@pytest.mark.parametrize(
    ("text", "sm", "expected"),
    [
        (DOUBLES.format(8), 100, []),
        (DOUBLES.format(7), 100, [SOON]),
        ("DADD R0, R2, R4; MOV R6, R0", 103, [UNAWAITED]),
        *((REUSING, sm, []) for sm in (100, 103, 110)),
        (PRODUCTS, 100, []),
        (PRODUCTS, 110, []),
        (PRODUCTS, 103, [UNAWAITED]),
        ("[------ -- -- 13 ] CREDUX.MIN UR4, R0; MOV R2, UR4", 100, []),
        ("[------ -- -- 12 ] CREDUX.MIN UR4, R0; MOV R2, UR4", 100, [SOON]),
    ],
)
def test_where_the_later_cards_differ(text, sm, expected):
    """The figures are ptxas's."""
    assert sorted(set(codes(cubin_of(f"{text}; EXIT", sm), check="hazards"))) == expected
