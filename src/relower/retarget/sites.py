"""The verbs that rules speak in. A rule edits all the sites of its forms at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.errors import Reason
from relower.retarget.addresses import Addresses
from relower.retarget.frames import NO_ROOM, Frames
from relower.retarget.program import Program
from relower.retarget.scratch import NONE_FREE, Scratch
from relower.retarget.window import Window
from relower.sass.columns import (
    COLUMNS,
    FORM,
    GUARD,
    GUARD_NEGATED,
    KEEP_ISSUING,
    OFFSET,
    ORIGIN,
    WAITS,
    B,
    D,
    Indices,
    Ints,
    Mask,
    Rows,
)
from relower.sass.forms import UNKNOWN, Form, PerForm, flags, numbers
from relower.sass.targets import Family, Machine
from relower.sass.text import template

Values: TypeAlias = int | NDArray[np.integer]

# Where a row is inserted. Spilled registers are restored last.
BEFORE, AFTER, LAST = range(3)
SIDES = 3


class Insertion(NamedTuple):
    gaps: Indices  # SIDES * instruction + side
    rows: Rows


@dataclass
class Lowering:
    """A program on its way to a target. Until the last rule, its own instructions may keep forms of the source."""

    program: Program
    addresses: Addresses
    scratch: Scratch
    frames: Frames
    window: Window
    source: Machine
    target: Machine
    safe: bool
    insertions: list[Insertion] = field(default_factory=list)
    applied: list[tuple[str, Indices]] = field(default_factory=list)  # rules, and what they changed
    rule: str = ""

    @cached_property
    def rows(self) -> Rows:
        return self.program.rows.copy()


def changing(change: Callable[[Form], Form | None]) -> PerForm[np.int32]:
    """A table for `Sites.become`."""
    return numbers(lambda form: ((change(form) if form.family is Family.SM8X else None) or UNKNOWN).number)


@dataclass(frozen=True)
class Sites:
    lowering: Lowering
    at: Indices

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, column: Values) -> Ints:
        return self.lowering.rows.take(self.at * COLUMNS + column)

    def __setitem__(self, column: Values, values: Values) -> None:
        self.lowering.rows.reshape(-1)[self.at * COLUMNS + column] = values
        self._note()

    @property
    def program(self) -> Program:
        return self.lowering.program

    @property
    def target(self) -> Machine:
        return self.lowering.target

    @property
    def functions(self) -> Indices:
        return self.program.function_of[self.at]

    def where(self, mask: Mask) -> "Sites":
        return Sites(self.lowering, self.at[mask])

    def are(self, wanted: PerForm[np.bool_]) -> Mask:
        return wanted().take(self[FORM])

    def look_up(self, table: PerForm[np.int32]) -> Ints:
        return table().take(self[FORM], axis=0)

    def become(self, change: PerForm[np.int32]) -> None:
        """Take another form. Operands stay in their columns."""
        forms = self.look_up(change)
        self.refuse(Reason.GONE_ON_TARGET, f"{self.target.name} has no such form", where=forms == UNKNOWN.number)
        self[FORM] = forms

    def become_text(self, text: str) -> None:
        """Take the form of a target instruction, given as text. Operands stay in their columns."""
        self[FORM] = int(template(text, self.target.family)[FORM])

    def insert_before(self, text: str, operands: Mapping[int, Values], *, guarded: bool = True) -> None:
        """`text` gives the form, and the operands that are not listed."""
        self._insert(BEFORE, text, operands, guarded)

    def insert_after(self, text: str, operands: Mapping[int, Values], *, guarded: bool = True) -> None:
        self._insert(AFTER, text, operands, guarded)

    def scratch(self, width: int = 1, *, may_use_result: bool = True) -> Ints:
        """`width` aligned registers, each call's distinct. Ask before inserting what fills them.

        With `may_use_result` they may be the instruction's destination: fill them before it, under its guard.
        """
        registers = self.lowering.scratch.registers(self.at, width, may_use_result=may_use_result)
        is_lacking = registers == NONE_FREE
        if is_lacking.any():
            registers[is_lacking] = self.where(is_lacking)._spill(width)
        return registers

    def _spill(self, width: int) -> Ints:
        victims = self.lowering.scratch.victims(self.at, width)
        reason, what = (Reason.NO_FREE_REGISTER, "register") if width == 1 else (Reason.NO_FREE_PAIR, "register pair")
        size = ".64" if width > 1 else ""
        for word in range(0, width, 2):
            slots = self.lowering.frames.slots(self.at)
            why = f"no {what} is free, more would shrink the largest block, and there is no fixed frame to spill to"
            self.refuse(reason, why, where=(victims == NONE_FREE) | (slots == NO_ROOM))
            self._insert(BEFORE, f"STL{size} [R1], R0", {B: victims + word, OFFSET: slots}, guarded=False)
            self._insert(LAST, f"LDL{size} R0, [R1]", {D: victims + word, OFFSET: slots}, guarded=False)
        return np.maximum(victims, 0)

    def scratch_predicate(self) -> Ints:
        predicates = self.lowering.scratch.predicates(self.at)
        self.refuse(Reason.NO_FREE_REGISTER, "no predicate is free", where=predicates == NONE_FREE)
        return np.maximum(predicates, 0)

    def refuse(self, reason: Reason, why: str, *, where: Mask | None = None) -> None:
        self.program.refuse(self.at if where is None else self.at[where], reason, why)

    def _insert(self, side: int, text: str, operands: Mapping[int, Values], guarded: bool) -> None:
        if not len(self):
            return
        rows = template(text, self.target.family)[None].repeat(len(self), axis=0)
        rows[:, ORIGIN], rows[:, KEEP_ISSUING] = self.at, 1
        for column in (GUARD, GUARD_NEGATED, *[WAITS] * self.lowering.safe) if guarded else ():
            rows[:, column] = self[column]
        for column, values in operands.items():
            rows[:, column] = values
        self.lowering.insertions.append(Insertion(SIDES * self.at + side, rows))
        self._note()

    def _note(self) -> None:
        self.lowering.applied.append((self.lowering.rule, self.at))


class Rule(NamedTuple):
    name: str
    forms: PerForm[np.bool_]
    when: Callable[[Lowering], bool]
    apply: Callable[[Sites], None]


def rule(
    forms: str | Callable[[Form], object], *, when: Callable[[Lowering], bool] = lambda _: True
) -> Callable[[Callable[[Sites], None]], Rule]:
    """Make a rule of a function. `forms` is a mnemonic, or a test of a source form."""
    wanted = flags((lambda form: form.mnemonic == forms) if isinstance(forms, str) else forms)
    return lambda apply: Rule(apply.__name__.replace("_", " "), wanted, when, apply)
