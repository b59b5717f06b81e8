"""Records as sentences that name the instruction and what is wrong with it."""

from dataclasses import dataclass

from relower.check.faults import NONE, Fault
from relower.check.known_forms import unknown_features
from relower.check.program import Program
from relower.sass.columns import FIRST_PREDICATE, FIRST_UNIFORM, FIRST_UNIFORM_PREDICATE, FORM, INSTRUCTION_BYTES
from relower.sass.forms import UNKNOWN
from relower.sass.text import show, show_control

_SENTENCES = {
    Fault.NOT_CHECKABLE: "it is not in the form table, which leaves out mbarriers",
    Fault.READ_TOO_SOON: "it reads {register} {has} cycles after {other} writes it, and needs {needs}",
    Fault.WRITTEN_TOO_SOON: "it writes {register} {has} cycles after {other} does, and needs {needs}",
    Fault.OVERWRITTEN_TOO_SOON: "it writes {register} {has} cycles after {other} reads it, and needs {needs}",
    Fault.RESULT_NOT_AWAITED: "it uses {register} without waiting for {other} to write it",
    Fault.SOURCE_NOT_RELEASED: "it uses {register} while {other} may still be reading its operands",
    Fault.PENDING_AT_CALL: "it leaves the function while {other} is still in flight",
    Fault.WAIT_TOO_SOON: "it waits {has} cycle after {other} raises the scoreboard, and needs {needs}",
    Fault.ACCESS_TOO_SOON: "it comes {has} cycles after {other}, and needs {needs}",
    Fault.STALE_REUSE: "it gets the old {register} that {other} left in the operand cache",
    Fault.ILLEGAL_CONTROL: "its control bits {control} are not legal with its reuse flags and operands",
    Fault.SHORT_STALL: "it stalls for {has} cycles, and needs {needs}",
    Fault.REGISTER_COUNT: "it names {register}, which takes {needs} registers where there are {has}",
    Fault.MISALIGNED: "its operand starts at {register}, and not at a multiple of {needs}",
    Fault.WILD_BRANCH: "it goes to no known instruction of this function",
    Fault.UNKNOWN_FORM: "ptxas has not been seen to emit this for the target ({features})",
    Fault.UNKNOWN_SIGNAL: "ptxas has not been seen to give it such a scoreboard on the target: {control}",
    Fault.NO_COUNTERPART: "from here on nothing is the counterpart of {other}",
    Fault.EXTRA_EFFECT: "it was inserted, and has an effect",
    Fault.WRONG_OPERAND: "an operand is not that of {other}",
    Fault.WRONG_CONSTANT: "it does not get the constant of {other}",
    Fault.WRONG_SHARED_ADDRESS: "its address is not that of {other}, rebased exactly once",
    Fault.WRONG_TARGET: "it does not lead to the counterpart of the target of {other}",
    Fault.WRONG_RETURN_ADDRESS: "its code address is not the counterpart of that of {other}",
    Fault.CLOBBERED: "{register} may no longer hold what it does for {other}",
    Fault.UNSTEADY_UNIFORM: "it changes {register}, which another path of the warp may be using",
    Fault.FACT_OF_SOURCE_CARD: "it reads %warpid, and the source's %nwarpid, which is compiled in, is not the target's",
    Fault.LOST_ORDER: "with {control} it does not keep the order that the source's scoreboards give",
}
_FILES = ((FIRST_UNIFORM_PREDICATE, "UP"), (FIRST_PREDICATE, "P"), (FIRST_UNIFORM, "UR"), (0, "R"))


@dataclass(frozen=True)
class Finding:
    fault: Fault
    offset: int | None  # in the function's code
    detail: str

    @property
    def code(self) -> str:
        return self.fault.name.title().replace("_", "")

    @property
    def check(self) -> str:
        if self.fault in (Fault.UNKNOWN_FORM, Fault.UNKNOWN_SIGNAL):
            return "known forms"
        return "hazards" if self.fault < Fault.UNKNOWN_FORM else "equivalence"

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


def finding(record: list[int], program: Program, source: Program | None = None) -> Finding:
    """The record's other instruction is the source's, if that is given."""
    fault, at, other, register, has, needs = record
    sentence = _SENTENCES[Fault(fault)].format(
        other="" if other == NONE else "the source's " * bool(source) + _place(source or program, other),
        register=next((f"{name}{register - first}" for first, name in _FILES if register >= first), ""),
        has=has,
        needs=needs,
        control=show_control(program.rows[at]),
        features=", ".join(unknown_features(program.machine, program.rows[at])) if fault == Fault.UNKNOWN_FORM else "",
    )
    return Finding(Fault(fault), program.locate(at)[1], f"{_place(program, at)}: {sentence}")


def _place(program: Program, at: int) -> str:
    function, offset = program.locate(at)
    if program.rows[at, FORM] == UNKNOWN.number:
        return f"the word {function.code[offset : offset + INSTRUCTION_BYTES][::-1].hex()} at {offset:#x}"
    return f"`{show(program.rows[at], offset, reveal=True)}` at {offset:#x}"
