"""Expected values are those seen on OPINCAA's simulator at four lanes, or plain arithmetic where that is faulty."""

import numpy as np
import pytest

from relower import Refused
from relower.connex import assemble
from relower.emulate.connex import Simulator
from relower.emulate.connex.state import ACTIVE, CARRY, EQUAL, LESS

A, B, ABCD = "FFFF 7FFF 5 1", "1 1 5 8000", "A B C D"
ALL_CARRY = "vload r9, -1; add r9, r9, r9"
MASK_1100 = "ldix r8; vload r9, 2; lt r8, r8, r9; nop; wherelt"


def words(text):
    return [int(word, 16) for word in text.split()]


def run(program, a=A, b=B, *, strict=False):
    """Run with r1 = a and r2 = b."""
    machine = Simulator(4, strict=strict)
    machine.write_rows(0, np.array([words(a), words(b)]))
    machine.write_rows(5, np.array([[50, 51, 52, 53], [60, 61, 62, 63]]))
    machine.execute(assemble(f"endwhere; iread r1, 0; iread r2, 1; nop; {program}".replace(";", "\n")))
    return machine


def bits(machine, *rows):
    return " ".join("".join(map(str, machine.state.lanes[row])) for row in rows)


@pytest.mark.parametrize(
    ("program", "result", "flags"),
    [
        pytest.param("add r3, r1, r2", "0 8000 A 8001", "1000 0010 1000", id="1"),
        pytest.param("sub r3, r1, r2", "FFFE 7FFE 0 8001", "0001 0010 1000", id="2"),
        pytest.param("lt r3, r1, r2", "1 0 0 0", "0001 0010 1000", id="3"),
        pytest.param("ult r3, r1, r2", "0 0 0 1", "0000 0000 0000", id="4"),
        pytest.param("popcnt r3, r1", "10 F 2 1", "0000 0000 0000", id="5"),
    ],
)
def test_examples_with_flags(program, result, flags):
    machine = run(program)
    assert machine.state.lanes[3].tolist() == words(result)
    assert bits(machine, CARRY, EQUAL, LESS) == flags


@pytest.mark.parametrize(
    ("opcode", "a", "b", "result"),
    [
        pytest.param("addc", "1 FFFF FFFF 0", "2 0 FFFF FFFF", "4 0 FFFF 0", id="6"),
        pytest.param("subc", "5 0 0 5", "2 0 FFFF 5", "2 FFFF 0 FFFF", id="7"),
    ],
)
def test_examples_keep_the_true_carry(opcode, a, b, result):
    machine = run(f"{ALL_CARRY}; {opcode} r3, r1, r2", a, b)
    assert machine.state.lanes[3].tolist() == words(result)
    assert bits(machine, CARRY) == "0111"


def cells(opcode):
    return f"{opcode} r1, r2; ldsh r3"


FACTORS = "FFFF FFFF 8000 12C", "FFFF 2 8000 12C"


@pytest.mark.parametrize(
    ("example", "program", "a", "b", "result"),
    [
        (8, "shl r3, r1, r2", "8001 " * 4, "1 F 10 1F", "2 8000 0 0"),
        (8, "shr r3, r1, r2", "8001 " * 4, "1 F 10 1F", "4000 1 0 0"),
        (8, "shra r3, r1, r2", "8001 " * 4, "1 F 10 1F", "C000 FFFF FFFF FFFF"),
        (9, "mult_u r1, r2; multlo r3", *FACTORS, "1 FFFE 0 5F90"),
        (9, "mult_u r1, r2; multhi r3", *FACTORS, "FFFE 1 4000 1"),
        (9, "mult r1, r2; multhi r3", *FACTORS, "0 FFFF 4000 1"),
        (10, cells("cellshl"), ABCD, "1 1 1 1", "B C D A"),
        (10, cells("cellshr"), ABCD, "1 1 1 1", "D A B C"),
        (10, cells("cellshl"), ABCD, "5 5 5 5", "B C D A"),
        (10, cells("cellshr"), ABCD, "5 5 5 5", "D A B C"),
        (11, cells("cellshl"), ABCD, "0 1 0 1", "A C C A"),
        (11, cells("cellshr"), ABCD, "0 1 0 1", "A A C C"),
        (12, cells("cellshl"), ABCD, "2 0 0 0", "B B C D"),
        (12, cells("cellshr"), ABCD, "2 0 0 0", "D B C D"),
        (13, cells("cellshl"), ABCD, "0 1 2 3", "A C A A"),
        (13, cells("cellshr"), ABCD, "0 1 2 3", "A A A A"),
        (17, f"{MASK_1100}; cellshl r1, r2; endwhere; ldsh r3", "1 2 3 4", "1 1 1 1", "2 3 4 1"),
        (18, "read r3, r2", A, "5 6 6 5", "32 3D 3E 35"),
    ],
)
def test_examples(example, program, a, b, result):
    assert run(program, a, b).state.lanes[3].tolist() == words(result)


def test_examples_14_and_15_reduce():
    assert list(run("reduce_u r1; reduce r1", "FFFF 1 2 3").sums) == [65541, 5]
    assert list(run(f"{MASK_1100}; reduce r1", "1 2 3 4").sums) == [3]


def test_example_16_where_does_not_nest():
    assert bits(run(f"{MASK_1100}; eq r3, r1, r2; nop; whereeq", "1 2 3 4", "4 4 4 4"), ACTIVE) == "0001"


def test_example_19_a_copy_by_or_destroys_the_flags():
    assert bits(run("eq r3, r1, r2; or r4, r1, r1; whereeq"), ACTIVE) == "1111"
    assert bits(run("eq r3, r1, r2; ishl r4, r1, 0; whereeq"), ACTIVE) == "0010"


def test_example_20_no_lane_is_active_at_reset():
    machine = Simulator(4, strict=False)
    machine.execute(assemble("vload r1, 7"))
    assert not machine.state.lanes[1].any()
    with pytest.raises(Refused, match="start with endwhere"):
        Simulator(4).execute(assemble("vload r1, 7"))


def test_a_loop_runs_its_count_and_costs_two_cycles_to_leave():
    machine = run("vload r3, 0; setlc 9; setlc 9; add r3, r3, r2; reduce_u r3; ijmpnz 2; nop", b="1 2 3 4", strict=True)
    assert list(machine.sums) == list(range(10, 101, 10))
    assert machine.cycles == 4 + 3 + 10 * 4 + 2


def test_more_sums_than_one_batch_holds():
    machine = run("setlc 1023; setlc 1023; reduce_u r1; reduce_u r2; ijmpnz 2; nop", "1 0 0 0", "2 0 0 0", strict=True)
    assert list(machine.sums) == [1, 2] * 1024


@pytest.mark.parametrize(
    ("faulty", "mended", "cause"),
    [
        ("not r3, r1; iwrite r3, 9", "not r3, r1; nop; iwrite r3, 9", "wrote its operand"),
        ("vload r3, 5; write r1, r3", "vload r3, 5; nop; write r1, r3", "wrote its operand"),
        ("vload r3, 5; read r4, r3", "vload r3, 5; nop; read r4, r3", "wrote its operand"),
        ("eq r3, r1, r2; whereeq", "eq r3, r1, r2; vload r4, 1; whereeq", "set its flag"),
        ("eq r3, r1, r2; or r4, r1, r1; whereeq", "eq r3, r1, r2; nop; whereeq", "not portable"),
        ("ult r3, r1, r2; nop; wherecry", "sub r3, r1, r2; nop; wherecry", "not portable"),
        ("sub r3, r1, r2; nop; wherelt", "lt r3, r1, r2; nop; wherelt", "not portable"),
        ("add r3, r1, r2; addc r3, r1, r2; addc r3, r1, r2", "add r3, r1, r2; addc r3, r1, r2", "not portable"),
        (
            f"{MASK_1100}; eq r3, r1, r2; nop; whereeq",
            f"{MASK_1100}; endwhere; eq r3, r1, r2; nop; whereeq",
            "all lanes",
        ),
        ("ishl r3, r1, 16", "ishl r3, r1, 15", "above 15"),
        ("shr r3, r1, r2", f"{MASK_1100}; shr r3, r1, r2", "above 15"),
        ("vload r3, 2; cellshl r1, r3; nop; ldsh r4", "vload r3, 2; cellshl r1, r3; nop; nop; ldsh r4", "not finished"),
        ("cellshl r1, r2", "ldix r2; cellshl r1, r2", "negative"),
        ("ldsh r3", "vload r3, 0; cellshr r1, r3; ldsh r3", "before any cell shift"),
        (f"{MASK_1100}; mult r1, r2; endwhere; multlo r3", f"{MASK_1100}; mult r1, r2; multlo r3", "product"),
        (f"{MASK_1100}; vload r3, 1; endwhere; reduce r3", f"{MASK_1100}; vload r3, 1; reduce r3", "not been set"),
        ("iread r3, 9", "iread r3, 5", "row that has not been set"),
        ("iwrite r1, 1024", "iwrite r1, 1023", "outside the local store"),
        (f"{MASK_1100}; read r3, r2", f"vload r2, 5; {MASK_1100}; read r3, r2", "outside the local store"),
        ("setlc 1; setlc 1; nop; ijmpnz 1; ldix r3", "setlc 1; setlc 1; nop; ijmpnz 1; nop", "must be nop"),
        ("setlc 1; nop; ijmpnz 1; nop", "setlc 1; setlc 1; nop; ijmpnz 1; nop", "setlc twice"),
        ("setlc 1; setlc 1; nop; ijmpnz 2; nop", "setlc 1; setlc 1; nop; ijmpnz 1; nop", "do not nest"),
        ("setlc 1024", "setlc 1023", "above 1023"),
        (
            f"setlc 1; setlc 1; {'nop;' * 1023} ijmpnz 1023; nop",
            f"setlc 1; setlc 1; {'nop;' * 1022} ijmpnz 1022; nop",
            "replay buffer",
        ),
    ],
    ids=lambda text: text[-40:],
)
def test_faults(faulty, mended, cause):
    run(mended, strict=True)
    with pytest.raises(Refused, match=cause):
        run(faulty, strict=True)


def test_a_hazard_across_two_kernels():
    machine = run("not r3, r1", strict=True)
    with pytest.raises(Refused, match=r"word 0 \(iwrite r3, 9\): hazard"):
        machine.execute(assemble("iwrite r3, 9"))


def test_transfers_wait_for_a_reduction():
    machine = run("iwrite r1, 9; reduce r1", strict=True)
    with pytest.raises(Refused, match="may still be using"):
        machine.read_rows(9, 1)
    machine.read_sum()
    assert machine.read_rows(9, 1).tolist() == [words(A)]
    with pytest.raises(Refused, match="not set"):
        machine.read_rows(9, 2)
    with pytest.raises(Refused, match="no kernel has sent"):
        machine.read_sum()
