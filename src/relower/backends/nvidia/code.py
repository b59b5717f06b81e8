"""Machine code on virtual registers. A step is a line of assembly with numbered fields, its results first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from relower.backends.nvidia.natives import Access
from relower.ir.types import signed

MOVE, MOVE_PREDICATE = "MOV {0}, {1}", "PLOP3.LUT {0}, PT, {1}, PT, PT, 0x80, 0x0"
BRANCH = "branch {0}"
# These stay whole until registers are allocated. The second result of a sum is its carry.
MOVE_64, SELECT_64 = "move.64 {0}, {1}", "select.64 {0}, {1}, {2}, {3}"
ADD_64, SUBTRACT_64 = "add.64 {0}, {1}, {2}, {3}", "subtract.64 {0}, {1}, {2}, {3}"


@dataclass(eq=False)
class Virtual:
    """A predicate, or 1, 2 or 4 registers that are aligned to their number."""

    size: int = 1
    is_predicate: bool = False
    can_spill: bool = True
    number: int | None = None  # once allocated


Word: TypeAlias = tuple[Virtual, int]


class Register(NamedTuple):
    virtual: Virtual
    first: int = 0
    size: int = 1
    shape: str = "{}"  # with a negation or the like around it

    @property
    def words(self) -> list[Word]:
        return [(self.virtual, self.first + word) for word in range(self.size)]

    def part(self, word: int, size: int = 1) -> "Register":
        return self._replace(first=self.first + word, size=size)


Operand: TypeAlias = Register | int | str


def fresh(size: int = 1, *, is_predicate: bool = False, can_spill: bool = True) -> Register:
    return Register(Virtual(1 << (size - 1).bit_length(), is_predicate, can_spill), 0, size)


@dataclass(eq=False)
class Step:
    text: str
    operands: list[Operand] = field(default_factory=list)
    writes: int = 0
    access: Access | None = None
    line: str = ""
    slot: range = range(0)  # the words of the frame that a spill or a reload reaches
    overwrites: frozenset[int] = frozenset()  # physical registers, which what outlives it cannot be in
    avoids: frozenset[int] = frozenset()  # and those that its own operands cannot be in
    meets: bool = False  # see `meetings`
    is_call: bool = False  # of the driver; no predicate outlives it

    @property
    def results(self) -> list[Register]:
        return [each for each in self.operands[: self.writes] if isinstance(each, Register)]

    @property
    def sources(self) -> list[Register]:
        return [each for each in self.operands[self.writes :] if isinstance(each, Register)]

    @property
    def copied(self) -> Register | None:
        """The source of a plain copy."""
        source = self.operands[1] if self.text in (MOVE, MOVE_64, MOVE_PREDICATE) else None
        return source if isinstance(source, Register) and source.shape == "{}" else None


def copy(to: Register, source: Operand) -> Step:
    return Step(MOVE_PREDICATE if to.virtual.is_predicate else MOVE if to.size == 1 else MOVE_64, [to, source], 1)


@dataclass(eq=False)
class Chunk:
    """A basic block. With two successors its last step is the BRANCH to the first; with none, the thread exits."""

    depth: int  # of loops
    steps: list[Step] = field(default_factory=list)
    successors: list["Chunk"] = field(default_factory=list, repr=False)
    opens: list[tuple[str, "Chunk"]] = field(default_factory=list, repr=False)  # each barrier, and where it is closed
    closes: str | None = None


@dataclass
class Code:
    chunks: list[Chunk]
    frame_size: int
    handles: dict[tuple[int, int], int]  # the uniform register of each texture handle, by bank and offset
    kept: frozenset[tuple[bool, int]] = (
        frozenset()
    )  # that the program names itself: whether a predicate, and the number

    def steps(self) -> Iterator[Step]:
        for chunk in self.chunks:
            yield from chunk.steps

    def virtuals(self) -> list[Virtual]:
        registers = (each for step in self.steps() for each in step.operands if isinstance(each, Register))
        return list(dict.fromkeys(each.virtual for each in registers))


def spell(step: Step, numbers: dict[Virtual, int] | None = None) -> str:
    """`numbers` names the registers that are not allocated yet."""
    is_whole = step.text in (MOVE_64, SELECT_64, ADD_64, SUBTRACT_64)

    def operand(each: Operand) -> str:
        if isinstance(each, str):
            return each
        if isinstance(each, int):
            return hex(signed(each, 64 if is_whole else 32)) if each else "RZ"
        virtual = each.virtual
        if virtual.number is None and numbers is not None:
            part = f"[{each.first}:{each.first + each.size}]" if each.size < virtual.size else ""
            return each.shape.format(f"%{'p' * virtual.is_predicate}{numbers[virtual]}{part}")
        assert virtual.number is not None
        return each.shape.format(f"{'RP'[virtual.is_predicate]}{virtual.number + each.first}")

    return step.text.format(*map(operand, step.operands))


def show(code: Code) -> str:
    numbers = {virtual: number for number, virtual in enumerate(code.virtuals())}
    labels = {chunk: f"b{number}" for number, chunk in enumerate(code.chunks)}
    lines = []
    for chunk in code.chunks:
        lines += [f"{labels[chunk]}:", *(f"  {spell(step, numbers)}" for step in chunk.steps)]
        lines.append(f"  -> {', '.join(labels[each] for each in chunk.successors) or 'exit'}")
    return "\n".join(lines) + "\n"
