from relower.arch.isa import ISA_90
from relower.emulate.sass.cycles import modelled_cycles
from relower.sass.text import assemble

LOAD = "[------ W0 --  2 ] LDG.E R2, desc[UR4][R2.64]"
COPY = "[------ W0 --  4 ] LDGDEPBAR"


def trace(*lines):
    return [(16 * at, row) for at, row in enumerate(assemble(lines, ISA_90).tolist())]


def test_stalls_add_up():
    assert modelled_cycles([trace("[------ -- --  4 ] FADD R0, R0, R0", "[------ -- --  5 ] EXIT")]) == 9


def test_only_a_wait_pays_for_a_load():
    assert modelled_cycles([trace(LOAD, "[-1---- -- --  5 ] EXIT")]) == 7
    assert modelled_cycles([trace(LOAD, "[0----- -- --  5 ] EXIT")]) == 255


def test_a_counted_wait_leaves_the_latest_in_flight():
    cycles = [modelled_cycles([trace(COPY, COPY, f"DEPBAR.LE SB0, {left:#x}")]) for left in range(3)]
    assert cycles == [255, 251, 9]


def test_four_warps_issue_side_by_side_and_a_fifth_shares_a_pipe():
    additions = trace(*["[------ -- --  2 ] IADD3 R0, R2, R3, RZ"] * 10)
    assert [modelled_cycles([additions] * warps) for warps in (1, 4, 5)] == [20, 20, 40]


def test_a_barrier_holds_a_warp_for_the_slowest():
    early, late = (
        trace("BAR.SYNC 0x0", LOAD, "[0----- -- --  1 ] EXIT"),
        trace(LOAD, "[0----- -- --  1 ] BAR.SYNC 0x0", "EXIT"),
    )
    assert modelled_cycles([early, late]) == 502
