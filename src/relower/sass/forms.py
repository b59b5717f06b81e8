"""Forms: a table row with its modifiers chosen. Each is built once and numbered, so that loops can index by it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from threading import RLock
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relower.arch.isa import ISA_8X, Isa
from relower.compiled import Fields, Table, record_type
from relower.sass.fields import CONTROL, OPCODE
from relower.sass.syntax import Kind, Layout, Modifier, Operand, Spellings, Trait, Unit, leaves
from relower.sass.table import LEFT_OUT, layouts

Scalar = TypeVar("Scalar", bound=np.generic)

WORD = (1 << 128) - 1
_CONTROL_BITS = sum(field.mask for field in CONTROL.values())
LOCK = RLock()  # cubins may be ported on several threads


class Anatomy(NamedTuple):
    modifiers: tuple[Modifier, ...]
    operands: Mapping[int, Operand]  # by column
    mask: int  # the bits that belong to the form, and not to an operand or to scheduling
    fixed: int  # those of them that no modifier covers


@cache
def anatomy(layout: Layout) -> Anatomy:
    parts = dict.fromkeys(
        leaves((*layout.guard, *layout.suffixes, *(part for each in layout.arguments for part in each)))
    )
    modifiers = tuple(part for part in parts if isinstance(part, Modifier))
    operands = {part.column: part for part in parts if isinstance(part, Operand)}
    mask = WORD & ~_CONTROL_BITS & ~sum(operand.field.mask for operand in operands.values())
    return Anatomy(modifiers, operands, mask, mask & ~sum(modifier.field.mask for modifier in modifiers))


@dataclass(frozen=True, eq=False)
class Form:
    number: int
    isa: Isa
    layout: Layout
    bits: int
    spellings: Spellings

    @property
    def mnemonic(self) -> str:
        return self.layout.mnemonic

    @property
    def unit(self) -> Unit:
        return self.layout.unit

    @cached_property
    def operands(self) -> Mapping[int, Operand]:
        return anatomy(self.layout).operands

    def __getitem__(self, modifier: str) -> str:
        return self.spellings.get(modifier, "")

    def has(self, trait: Trait) -> bool:
        return bool(self.layout.traits & trait)

    def kind(self, column: int) -> Kind | None:
        return self.operands[column].kind if column in self.operands else None

    def count(self, operand: Operand) -> int:
        return operand.count if isinstance(operand.count, int) else operand.count(self.spellings)

    def counterpart(
        self,
        isa: Isa,
        mnemonic: str = "",
        kinds: Mapping[int, Kind | None] | None = None,
        spellings: Spellings | None = None,
    ) -> "Form | None":
        """The form of `isa`, if any, that means the same but for these changes. A kind of None drops the operand."""
        changed = {column: operand.kind for column, operand in self.operands.items()} | dict(kinds or {})
        wanted = {column: kind for column, kind in changed.items() if kind}
        said = {name: word for name, word in {**self.spellings, **(spellings or {})}.items() if word}
        for layout in by_mnemonic(isa).get(mnemonic or self.mnemonic, ()):
            modifiers, operands, _, _ = anatomy(layout)
            if {column: operand.kind for column, operand in operands.items()} != wanted:
                continue
            if not mnemonic and layout.traits & ~_MAY_DIFFER != self.layout.traits & ~_MAY_DIFFER:
                continue
            if said.keys() <= {modifier.name for modifier in modifiers} and (form := spell(isa, layout, said)):
                return form
        return None


_MAY_DIFFER = Trait.CONSTANT_OPERAND | Trait.NO_READ_SIGNAL
_NO_LAYOUT = Layout("???", 0, Unit.NONE, Trait.ENDS, layouts(ISA_8X)[0].guard, (), ())
UNKNOWN = Form(0, ISA_8X, _NO_LAYOUT, 0, {})
FORMS = [UNKNOWN]
_numbered: dict[tuple[Layout, int], Form] = {}


def identify(word: int, isa: Isa) -> Form:
    """The form of a word: UNKNOWN unless a row accounts for every bit of it."""
    for layout in by_opcode(isa).get(OPCODE.get(word), ()):
        modifiers, _, mask, fixed = anatomy(layout)
        if word & fixed == layout.bits and all(each.field.get(word) in each.spellings for each in modifiers):
            return _intern(isa, layout, word & mask)
    return UNKNOWN


def undescribed(word: int) -> str:
    """What is known of an sm_8x word that has no form."""
    opcode = OPCODE.get(word)
    if opcode in by_opcode(ISA_8X):
        return f"a {by_opcode(ISA_8X)[opcode][0].mnemonic} with bits whose meaning is not known"
    return next((name for name, opcodes in LEFT_OUT.items() if opcode in opcodes), "an opcode that is not known")


def spell(isa: Isa, layout: Layout, spellings: Spellings) -> Form | None:
    """The form of a row with these modifiers, if it has them. Those not given are blank."""
    bits = layout.bits
    for modifier in anatomy(layout).modifiers:
        wanted = spellings.get(modifier.name, "")
        value = next((value for value, word in modifier.spellings.items() if word == wanted), None)
        if value is None:
            return None
        bits |= modifier.field.put(value)
    return _intern(isa, layout, bits)


def _intern(isa: Isa, layout: Layout, bits: int) -> Form:
    with LOCK:
        if (layout, bits) not in _numbered:
            spellings = {each.name: each.spellings[each.field.get(bits)] for each in anatomy(layout).modifiers}
            FORMS.append(Form(len(FORMS), isa, layout, bits, spellings))
            _numbered[layout, bits] = FORMS[-1]
        return _numbered[layout, bits]


@cache
def by_opcode(isa: Isa) -> Mapping[int, list[Layout]]:
    index = defaultdict(list)
    for layout in layouts(isa):
        index[OPCODE.get(layout.bits)].append(layout)
    return index


@cache
def by_mnemonic(isa: Isa) -> Mapping[str, list[Layout]]:
    index = defaultdict(list)
    for layout in layouts(isa):
        index[layout.mnemonic].append(layout)
    return index


class PerForm(Generic[Scalar]):
    """A table of `describe(form)` by form number. Calling it gives the table, grown to cover every form met so far."""

    def __init__(self, describe: Callable[[Form], ArrayLike], dtype: type[Scalar] | np.dtype[Scalar]) -> None:
        self._describe = describe
        self._table: NDArray[Scalar] = np.array([describe(UNKNOWN)], dtype)
        self._filled = 1

    def __call__(self) -> NDArray[Scalar]:
        if self._filled < len(FORMS):
            with LOCK:
                fresh = np.array([self._describe(form) for form in FORMS[self._filled :]], self._table.dtype)
                end = self._filled + len(fresh)
                if end > len(self._table):
                    self._table = np.resize(self._table, (2 * end, *self._table.shape[1:]))
                if len(fresh):
                    self._table[self._filled : end] = fresh
                self._filled = end
        return self._table


def flags(describe: Callable[[Form], object]) -> PerForm[np.bool_]:
    """A table of whether `describe(form)` is true."""
    return PerForm(lambda form: bool(describe(form)), np.bool_)


def numbers(describe: Callable[[Form], ArrayLike]) -> PerForm[np.int32]:
    """A table of a number, or of a fixed-size array of numbers, for each form."""
    return PerForm(describe, np.int32)


def records(
    kind: type[Fields], describe: Callable[[Form], Fields | list[Fields]], field: type[np.integer] = np.int32
) -> Callable[[], Table[Fields]]:
    """A table of a named tuple, or of a fixed number of them, for each form. Loops read its fields by name."""
    return cast(Callable[[], Table[Fields]], PerForm(describe, record_type(kind, field)))
