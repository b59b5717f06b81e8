"""The verbs that rules speak in. A rule edits all the sites of its forms at once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.arch import Route, Target
from relower.arch.isa import Feature
from relower.errors import Reason
from relower.retarget.analysis import Analysis
from relower.retarget.frames import NO_ROOM, Frames
from relower.retarget.program import Program
from relower.retarget.refusals import Refusals
from relower.retarget.scratch import NONE_FREE, Scratch
from relower.retarget.templates import parse
from relower.sass.columns import (
    COLUMNS,
    FORM,
    GUARD,
    GUARD_NEGATED,
    KEEP_ISSUING,
    ORIGIN,
    RZ,
    WAITS,
    D,
    Indices,
    Ints,
    Mask,
    Rows,
)
from relower.sass.forms import FORMS, UNKNOWN, Form, PerForm, flags, numbers

Values: TypeAlias = int | NDArray[np.integer]

# Where a row is inserted. A saved predicate is restored before the spilled register that may hold it.
BEFORE, AFTER, LATER, LAST = range(4)
SIDES = 4


class Insertion(NamedTuple):
    gaps: Indices  # SIDES * instruction + side
    rows: Rows


class Lowering:
    """A program on its way to a target. Until the last rule, its own instructions may keep forms of the source."""

    def __init__(self, analysis: Analysis, target: Target, *, safe: bool) -> None:
        self.analysis, self.program, self.safe = analysis, analysis.program, safe
        self.route, self.target = Route(analysis.program.source, target), target
        self.rows = self.program.rows.copy()
        self.named = self.program.named.copy()  # with the uniform registers that rules have reserved
        self.refusals = Refusals(self.program, analysis.refusals)
        self.scratch, self.frames = Scratch(analysis, target.limits.resident_warps), Frames(self.program)
        self.insertions: list[Insertion] = []
        self.applied: list[tuple[str, Indices]] = []  # rules, and what they changed
        self.rule = ""


def changing(change: Callable[[Form], Form | None]) -> PerForm[np.int32]:
    """A table for `Sites.become`."""
    return numbers(lambda form: ((change(form) if form.isa.is_ported_from else None) or UNKNOWN).number)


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
    def target(self) -> Target:
        return self.lowering.target

    @property
    def functions(self) -> Indices:
        return self.program.function_of[self.at]

    @property
    def is_unshifted(self) -> Mask:
        return self.lowering.analysis.window.is_unshifted[self.functions]

    def where(self, mask: Mask | Indices) -> "Sites":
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

    def before(self, lines: str, **values: Values) -> None:
        """Insert target assembly, as `templates` describes it. A line without a guard runs under its site's."""
        self._insert(BEFORE, lines, values)

    def after(self, lines: str, **values: Values) -> None:
        self._insert(AFTER, lines, values)

    def replace(self, line: str, **values: Values) -> None:
        """Become this instruction, under the same guard."""
        row, names = parse(line, self.target.isa)
        self[FORM] = int(row[FORM])
        for column in FORMS[row[FORM]].operands.keys() - {GUARD, GUARD_NEGATED}:
            self[column] = values[names[column]] if column in names else int(row[column])

    def by_form(self) -> Iterator[tuple[Form, "Sites"]]:
        forms = self[FORM]
        for number in np.unique(forms).tolist():
            yield FORMS[number], self.where(forms == number)

    def with_results(self) -> "Sites":
        """Those that write a register. The others become NOPs."""
        is_idle = self[D] == RZ
        self.where(is_idle).replace("NOP")
        return self.where(~is_idle)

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
        analysis, victims = self.lowering.analysis, self.lowering.scratch.victims(self.at, width)
        reason, what = (Reason.NO_FREE_REGISTER, "register") if width == 1 else (Reason.NO_FREE_PAIR, "register pair")
        size = ".64" if width > 1 else ""
        for word in range(0, width, 2):
            slots = self.lowering.frames.slots(analysis.prologues, analysis.addresses.tracer, self.at)
            why = f"no {what} is free, more would shrink the largest block, and there is no fixed frame to spill to"
            self.refuse(reason, why, where=(victims == NONE_FREE) | (slots == NO_ROOM))
            values = {"victim": victims + word, "slot": slots}
            self._insert(BEFORE, f"@PT STL{size} [R1+#slot], %victim", values)
            self._insert(LAST, f"@PT LDL{size} %victim, [R1+#slot]", values)
        return np.maximum(victims, 0)

    def scratch_predicate(self) -> Ints:
        predicates = self.lowering.scratch.predicates(self.at)
        if len(lacking := self.where(predicates == NONE_FREE)):
            predicates[predicates == NONE_FREE] = lacking._save_predicate()
        return predicates

    def _save_predicate(self) -> Ints:
        victims = self.lowering.scratch.predicates(self.at, may_be_live=True)
        self.refuse(Reason.NO_FREE_REGISTER, "no predicate is free", where=victims == NONE_FREE)
        values = {"keeper": self.scratch(may_use_result=False), "bit": 1 << victims.clip(0)}
        self._insert(BEFORE, "@PT P2R %keeper, PR, RZ, #bit", values)
        self._insert(LATER, "@PT R2P PR, %keeper, #bit", values)
        return np.maximum(victims, 0)

    def refuse(self, reason: Reason, why: str, *, where: Mask | None = None) -> None:
        self.lowering.refusals.add(self.at if where is None else self.at[where], reason, why)

    def _insert(self, side: int, lines: str, values: Mapping[str, Values]) -> None:
        for line in lines.strip().splitlines() if len(self) else ():
            row, names = parse(line, self.target.isa)
            rows = row[None].repeat(len(self), axis=0)
            rows[:, ORIGIN], rows[:, KEEP_ISSUING] = self.at, 1
            for column in () if "@" in line else (GUARD, GUARD_NEGATED, *[WAITS] * self.lowering.safe):
                rows[:, column] = self[column]
            for column, name in names.items():
                rows[:, column] = values[name]
            self.lowering.insertions.append(Insertion(SIDES * self.at + side, rows))
            self._note()

    def _note(self) -> None:
        self.lowering.applied.append((self.lowering.rule, self.at))


def words(firsts: Ints, count: int) -> list[Ints]:
    """Each register of a wide operand. Every word of RZ is RZ."""
    return [np.where(firsts == RZ, RZ, firsts + word).astype(np.int32) for word in range(count)]


class Rule(NamedTuple):
    name: str
    forms: PerForm[np.bool_]
    when: Callable[[Lowering], bool]
    apply: Callable[[Sites], None]


def has(feature: Feature) -> Callable[[Lowering], bool]:
    return lambda lowering: lowering.target.isa.has(feature)


def lacks(feature: Feature) -> Callable[[Lowering], bool]:
    return lambda lowering: not lowering.target.isa.has(feature)


def rule(
    forms: str | Callable[[Form], object], *, when: Callable[[Lowering], bool] = lambda _: True
) -> Callable[[Callable[[Sites], None]], Rule]:
    """Make a rule of a function. `forms` is a mnemonic, or a test of a source form."""
    wanted = flags((lambda form: form.mnemonic == forms) if isinstance(forms, str) else forms)
    return lambda apply: Rule(apply.__name__.replace("_", " "), wanted, when, apply)
