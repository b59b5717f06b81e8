"""Each case is a source, and a port written by hand with one place, `?`, that has a right filling and a wrong one."""

import pytest

from relower.arch import SM90
from tests.check.listings import codes, cubin_of
from tests.retarget.case_files import port_functions

SCALE = "FMUL R2, R3, c[0x0][0x160]"
STORE = "STG.E desc[UR4][R4.64], "
SPILL = (
    "LDC R1, c[0x0][0x37c]; IADD3 R1, PT, PT, R1, -0x10, RZ; STL [R1+{}], R7; LDC R7, c[0x0][0x380]; FMUL R2, R3, R7"
)
MASK = "QSPC.E.S P0, RZ, [R2]; LOP3.LUT R4, R2, 0xffffff, RZ, 0xc0, !PT"
CASES = {
    "constant": (SCALE, "LDC R2, c[0x0][?]; FMUL R2, R3, R2", "0x380", "0x160", "WrongConstant"),
    "item of bank 0": ("MOV R2, c[0x0][0xc]", "LDC R2, c[0x0][?]", "0x370", "0x360", "WrongConstant"),
    "item by cluster": (
        "MOV R2, c[0x0][0x2c]",
        "CS2R.32 R2, SR_CgaSize; IMAD R2, R2, ?, RZ; LDC R2, c[0x0][R2+0x2ac]",
        *("-0xa0", "0xa0", "WrongConstant"),
    ),
    "indexed parameter": ("LDC R2, c[0x0][R3+0x168]", "LDC R2, c[0x0][R3+?]", "0x388", "0x168", "WrongConstant"),
    "window": ("ULDC.64 UR4, c[0x0][0x18]", "UMOV UR4, ?; S2UR UR5, SR_SWINHI", "0x400", "0x800", "WrongConstant"),
    "live scratch": (
        f"{SCALE}; {STORE}R7",
        f"LDC ?, c[0x0][0x380]; FMUL R2, R3, ?; {STORE}R7",
        "R8",
        "R7",
        "Clobbered",
    ),
    "a guarded write kills nothing": (
        f"@P0 {SCALE}; {STORE}R2",
        f"? LDC R2, c[0x0][0x380]; @P0 FMUL R2, R3, R2; {STORE}R2",
        *("@P0", "@PT", "Clobbered"),
    ),
    "live around a loop": (
        f"{STORE}R7; {SCALE}; @P0 BRA 0x0",
        f"{STORE}R7; LDC ?, c[0x0][0x380]; FMUL R2, R3, ?; @P0 BRA 0x0",
        *("R8", "R7", "Clobbered"),
    ),
    "load hoisted out of a loop": (
        f"{SCALE}; MOV R7, RZ; @P0 BRA 0x0",
        "LDC ?, c[0x0][0x380]; FMUL R2, R3, ?; MOV R7, RZ; @P0 BRA 0x10",
        *("R8", "R7", "WrongConstant"),
    ),
    "jump past a load": (
        f"@P0 BRA 0x10; {SCALE}",
        "@P0 BRA ?; LDC R2, c[0x0][0x380]; FMUL R2, R3, R2",
        "0x10",
        "0x20",
        "WrongConstant",
    ),
    "copy that has gone stale": (
        f"MOV R7, 0x1; {STORE}R7",
        f"?; {STORE}R8",
        *("MOV R7, 0x1; MOV R8, R7", "MOV R8, R7; MOV R7, 0x1", "WrongOperand"),
    ),
    "uniform register in divergent code": (
        f"@P0 BRA 0x20; {SCALE}",
        "?; FMUL R2, R3, UR8",
        *("LDCU UR8, c[0x0][0x380]; @P0 BRA 0x30", "@P0 BRA 0x30; LDCU UR8, c[0x0][0x380]", "UnsteadyUniform"),
    ),
    "uniform register of the source": (
        f"{SCALE}; UMOV UR6, 0x1",
        "LDCU ?, c[0x0][0x380]; FMUL R2, R3, ?; UMOV UR6, 0x1",
        *("UR8", "UR6", "UnsteadyUniform"),
    ),
    "uniform register across a call out": (
        f"CALL.ABS.NOINC 0x0; {SCALE}",
        "LDCU ?, c[0x0][0x380]; CALL.ABS.NOINC 0x0; FMUL R2, R3, ?",
        *("UR39", "UR40", "WrongConstant"),
    ),
    "modifier": ("FADD.RZ R2, R3, R4", "FADD? R2, R3, R4", ".RZ", ".RM", "NoCounterpart"),
    "guard": ("@P0 FADD R2, R3, R4", "? FADD R2, R3, R4", "@P0", "@!P0", "NoCounterpart"),
    "operand": ("FADD R2, R3, R4", "FADD R2, R3, ?", "R4", "UR4", "WrongOperand"),
    "inserted store": ("FADD R2, R3, R4", "?; FADD R2, R3, R4", "NOP", STORE + "R2", "NoCounterpart"),
    "shared base": ("LDS R2, [R3+0x10]", "LDS R2, [R3+?]", "0x410", "0x810", "WrongSharedAddress"),
    "scale": ("LDS R2, [R3.X8]", "SHF.L.U32 R2, R3, ?, RZ; LDS R2, [R2+0x400]", "0x3", "0x2", "WrongSharedAddress"),
    "generic pointer": (
        f"{MASK}; LDS R2, [R4]; LD.E R6, desc[UR4][R8.64]",
        f"{MASK}; ?; LDS R2, [R4+0x400]; LD.E R6, desc[UR4][R8.64]",
        *("IADD3 R4, PT, PT, R4, -0x400, RZ", "NOP", "WrongSharedAddress"),
    ),
    "lanes": ("WARPSYNC 0xffff", "?", "MOV R2, 0xffff; WARPSYNC R2", "WARPSYNC.ALL", "WrongOperand"),
    "all lanes": ("BRA.DIV ~URZ, 0x10", "UMOV UR4, ?; BRA.DIV UR4, 0x20", "0xffffffff", "0xffff", "WrongOperand"),
    "inverted lanes": ("BRA.DIV UR4, 0x10", "BRA.DIV ?, 0x10", "UR4", "~UR4", "WrongOperand"),
    "lanes that another path overwrites": (
        f"@P0 BRA 0x10; BRA.DIV ~URZ, 0x20; {SCALE}",
        "LDCU ?, c[0x0][0x380]; MOV R8, ?; @P0 BRA 0x30; UMOV UR4, 0xffffffff; BRA.DIV UR4, 0x50; FMUL R2, R3, R8",
        *("UR5", "UR4", "UnsteadyUniform"),
    ),
    "target": ("@P0 BRA 0x20; MOV R2, RZ", "NOP; @P0 BRA ?; MOV R2, RZ", "0x30", "0x20", "WrongTarget"),
    "fence": ("ERRBAR", "ERRBAR; ?", "CGAERRBAR", "NOP", "NoCounterpart"),
    "wait that only orders": (
        "[0----- -- -- 9 ] CCTL.IVALL",
        "[? -- -- 9 ] CCTL.IVALL",
        "01----",
        "-1----",
        "LostOrder",
    ),
    "counted scoreboard": (
        f"[------ W0 -- 2 ] LDGDEPBAR; {SCALE}",
        "[------ W0 -- 2 ] LDGDEPBAR; [------ ? -- 2 ] LDC R2, c[0x0][0x380]; FMUL R2, R3, R2",
        *("W1", "W0", "LostOrder"),
    ),
    "spinning swap": (
        "ATOMS.CAST.SPIN R5, [R2], R4, R5; @P0 EXIT",
        "ATOMS.CAST.SPIN ?, [R2+0x400], R4, R5; SEL R5, RZ, 0x1, !?; @P0 EXIT",
        *("P1", "P0", "Clobbered"),
    ),
    "any sequence that is right": (
        "VABSDIFF R2, R3, R4, RZ",
        "VIMNMX.S32 R8, R4, R3, PT; VIMNMX.? R2, R3, R4, !PT; IADD3 R2, PT, PT, -R8, R2, RZ",
        *("S32", "U32", "NoCounterpart"),
    ),
}


def differences(source, port, *, old=None, new=None):
    return codes(
        cubin_of(port + "; EXIT", 120, **new or {}), cubin_of(source + "; EXIT", 86, **old or {}), check="equivalence"
    )


@pytest.mark.parametrize("name", CASES)
def test_the_difference(name):
    source, port, right, wrong, code = CASES[name]
    assert differences(source, port.replace("?", right)) == []
    assert differences(source, port.replace("?", wrong)) == [code]


@pytest.mark.parametrize(
    ("stored", "loaded", "expected"), [(8, 8, []), (8, 4, ["Clobbered"]), (16, 16, ["ExtraEffect"])]
)
def test_a_spill_has_a_slot_of_its_own(stored, loaded, expected):
    source = f"MOV R1, c[0x0][0x28]; {SCALE}; {STORE}R7"
    port = f"{SPILL.format(hex(stored))}; LDL R7, [R1+{loaded:#x}]; {STORE}R7"
    assert differences(source, port, new={"frame_size": 16, "stack_size": 16}) == expected


@pytest.mark.parametrize(
    ("address", "expected"), [(0x30, []), (0x20, ["WrongReturnAddress"]), (0x40, ["WrongOperand"])]
)
def test_return_address(address, expected):
    text = "MOV R4, {:#x}; CALL.REL.NOINC {:#x}; EXIT; MOV R20, R4; RET.REL.NODEC R20 0x0"
    source, port = text.format(0x20, 0x30), "NOP;" + text.format(address, 0x40)
    assert differences(source, port, old={"callees": ((0x30, 0x30),)}, new={"callees": ((0x40, 0x30),)}) == expected


@pytest.mark.parametrize(
    ("literals", "is_right"), [((0x30, 0x40, 7), True), ((0x30, 0x30, 7), False), ((0x30, 0x40, 8), False)]
)
def test_jump_table(literals, is_right):
    text = "LDC R2, c[0x2][R2]; BRX R2 {:#x}; MOV R2, RZ"
    old = {"literals": (0x20, 0x30, 7), "jump_targets": {0x10: (0x20, 0x30)}}
    new = {"literals": literals, "jump_targets": {0x20: (0x30, 0x40)}}
    assert differences(text.format(-0x20), "NOP;" + text.format(-0x30), old=old, new=new) == ["WrongJumpTable"] * (
        not is_right
    )


@pytest.mark.parametrize(
    "change",
    [
        {"registers": 65},
        {"barriers": 2},
        {"max_threads": 128},
        {"shared_size": 0x100},
        {"parameter_base": 0x160},
        {"parameters": ((0, 4),)},
        {"frame_size": 16},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_launch_needs_the_same(change):
    assert differences("NOP", "NOP", new={"registers": 64}) == []
    assert differences("NOP", "NOP", new=change) == ["WrongInterface"]


def test_one_callers_spent_shared_address_is_anothers_live_register():
    """Both calls share the subroutine. R4 is a dead shared address at the first, and live data at the second."""
    source = cubin_of(
        f"""{MASK}; LDS R6, [R4]; ATOMS.CAST.SPIN R7, [R4], R6, R7
        MOV R8, 0x60; CALL.REL.NOINC 0xb0; S2R R4, SR_TID.X; MOV R8, 0x90; CALL.REL.NOINC 0xb0
        STS [RZ], R4; EXIT; RET.REL.NODEC R8 0x0""",
        86,
        callees=((0xB0, 16),),
    )
    lowering, _, words = port_functions(source.functions, SM90, safe=False)
    assert not lowering.refusals
    ported = cubin_of("EXIT", 90, code=words.tobytes(), callees=((0xB0, 16),))
    assert codes(ported, source, check="equivalence") == []


@pytest.mark.parametrize(("number", "expected"), [(0x30, []), (0x40, ["Clobbered"])])
@pytest.mark.parametrize("call", ["CALL.REL.NOINC {:#x}", "CALL.ABS.NOINC 0x0"])
def test_a_number_that_looks_like_a_return_address_stays_after_the_call(call, number, expected):
    text = f"MOV R9, {{:#x}}; MOV R10, {{:#x}}; {call}; {STORE}R9; EXIT; RET.REL.NODEC R10 0x0"
    source, port = text.format(0x30, 0x30, 0x50), "NOP;" + text.format(number, 0x40, 0x60)
    assert differences(source, port, old={"callees": ((0x50, 0x20),)}, new={"callees": ((0x60, 0x20),)}) == expected


@pytest.mark.parametrize(("stored", "expected"), [("R6", []), ("R4", ["Clobbered"])])
def test_a_rebased_address_is_no_data_after_a_return(stored, expected):
    rest = f"MOV R8, {{:#x}}; CALL.REL.NOINC {{:#x}}; STL [R1], {stored}; EXIT; RET.REL.NODEC R8 0x0"
    source = f"{MASK}; LDS R6, [R4]; " + rest.format(0x50, 0x70)
    port = f"{MASK}; IADD3 R4, PT, PT, R4, -0x400, RZ; LDS R6, [R4+0x400]; " + rest.format(0x60, 0x80)
    assert differences(source, port, old={"callees": ((0x70, 0x20),)}, new={"callees": ((0x80, 0x20),)}) == expected


def test_an_address_that_is_a_masked_pointer_on_some_paths_only_is_never_right():
    text = f"{MASK}; @P1 MOV R4, R5; LDS R2, [R4{{}}]; LD.E R6, desc[UR4][R8.64]"
    for base in ("", "+0x400"):
        assert differences(text.format(""), text.format(base)) == ["WrongSharedAddress"]


@pytest.mark.parametrize(("branch", "expected"), [("@P0", []), ("@!P0", ["Clobbered"])])
def test_a_branch_tells_which_value_a_guarded_write_has_left(branch, expected):
    """R12 is dead once it has been a return address, and both paths write it before it is read."""
    text = f"""MOV R12, {{:#x}}; CALL.REL.NOINC {{:#x}}; EXIT
        MOV R8, R12; @P1 RET.REL.NODEC R8 0x0; @P0 MOV R12, R2; {branch} BRA {{:#x}}; MOV R12, R3; {STORE}R12"""
    source, port = text.format(0x20, 0x30, 0x80), "NOP;" + text.format(0x30, 0x40, 0x90)
    assert differences(source, port, old={"callees": ((0x30, 0x70),)}, new={"callees": ((0x40, 0x70),)}) == expected


def test_a_reload_is_not_taken_for_the_constant_that_comes_next():
    source = f"MOV R1, c[0x0][0x28]; {SCALE}; MOV R7, c[0x0][0x164]"
    port = SPILL.format("0x8") + "; LDL R7, [R1+0x8]; LDC R7, c[0x0][0x384]"
    assert differences(source, port, new={"frame_size": 16, "stack_size": 16}) == []
