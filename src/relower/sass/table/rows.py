"""The vocabulary that rows are written in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TypeAlias

from relower.arch.isa import Encoding, Feature, Isa
from relower.sass.columns import BANK, GUARD, GUARD_NEGATED, OFFSET, PP, PU, PV, A, B, C, D
from relower.sass.fields import Field, bits
from relower.sass.syntax import Kind, Layout, Modifier, Omissible, Operand, Parts, Spellings, Trait, Unit

Count: TypeAlias = int | Callable[[Spellings], int]

UNIFORM_FORM = 1 << 91
NO_TRAITS = Trait(0)


def ones(low: int, width: int) -> int:
    return bits(low, width).mask


def choice(name: str, where: Field, spellings: str, *, silent: str = "") -> Modifier:
    """Spellings in the order of their values: `-` is the blank one, and `?` marks a value that is not known."""
    known = {value: word.strip("-") for value, word in enumerate(spellings.split()) if word != "?"}
    return Modifier(name, where, known, silent=silent)


def flag(spelling: str, bit: int) -> Modifier:
    return Modifier(spelling.lower(), bits(bit), {0: "", 1: spelling})


def always(spelling: str, bit: int) -> Modifier:
    """A flag that selects this row."""
    return Modifier(spelling.lower(), bits(bit), {1: spelling})


def sign(name: str, bit: int, mark: str) -> Modifier:
    return Modifier(name, bits(bit), {0: "", 1: mark}, template="{}")


ROUNDING = choice("rounding", bits(78, 2), "- RM RP RZ")
FTZ = flag("FTZ", 80)


class Place(Enum):
    """Where a second or third source comes from."""

    REGISTER = "register"
    THIRD_SLOT = "register, in the bits of the third source"
    IMMEDIATE = "immediate"
    CONSTANT = "constant"
    UNIFORM = "uniform"


# Bits 9-11 of the opcode say where the sources B and C are.
Shapes: TypeAlias = Mapping[int, tuple[Place, Place]]
B_VARIES: Shapes = {
    1: (Place.REGISTER, Place.THIRD_SLOT),
    4: (Place.IMMEDIATE, Place.THIRD_SLOT),
    5: (Place.CONSTANT, Place.THIRD_SLOT),
    6: (Place.UNIFORM, Place.THIRD_SLOT),
}
EITHER_VARIES: Shapes = {
    **B_VARIES,
    2: (Place.THIRD_SLOT, Place.IMMEDIATE),
    3: (Place.THIRD_SLOT, Place.CONSTANT),
    7: (Place.THIRD_SLOT, Place.UNIFORM),
}
# Additions and some compares have two sources, and number the second one's places as a third's.
B_AS_ADDEND: Shapes = {1: B_VARIES[1], 2: B_VARIES[4], 3: B_VARIES[5], 7: B_VARIES[6]}


@dataclass(frozen=True)
class Source:
    """A source of an arithmetic instruction, before a shape gives it its bits."""

    column: int
    immediate: Kind = Kind.UNSIGNED
    count: Count = 1
    negation: str = ""  # its mark, if it can be negated
    absolute: bool = False
    packed: bool = False  # a pair of halves: the third slot's signs lie elsewhere
    selector: str = ""  # spellings of the part that is read
    ending: str = ""  # text after it
    is_spaced: bool = False  # nvdisasm spaces its constant like one with a selector
    is_addend: bool = False  # a second source that goes through the third one's operand cache


def only(shapes: Shapes, *numbers: int) -> Shapes:
    return {number: shapes[number] for number in numbers}


@dataclass
class Table:
    """Collects one instruction set's rows. `table.uniform` describes the uniform datapath in the same words."""

    isa: Isa
    layouts: list[Layout] = field(default_factory=list)
    is_uniform: bool = False

    @property
    def uniform(self) -> "Table":
        return replace(self, is_uniform=True)

    @property
    def since_hopper(self) -> bool:
        return self.isa.encoding >= Encoding.HOPPER

    @property
    def since_blackwell(self) -> bool:
        return self.isa.encoding >= Encoding.BLACKWELL

    def has(self, feature: Feature) -> bool:
        return self.isa.has(feature)

    def register(self, column: int, low: int, count: Count = 1, *, writes: bool = False, reuse: int = 0) -> Operand:
        if self.is_uniform:
            return Operand(column, bits(low, 8 if self.since_blackwell else 6), Kind.UNIFORM, count, writes)
        return Operand(column, bits(low, 8), Kind.REGISTER, count, writes, reuse)

    def result(self, count: Count = 1) -> Parts:
        return (self.register(D, 16, count, writes=True),)

    @property
    def _predicate(self) -> Kind:
        return Kind.UNIFORM_PREDICATE if self.is_uniform else Kind.PREDICATE

    def sets(self, column: int = PU) -> Parts:
        return (Operand(column, bits({PU: 81, PV: 84}[column], 3), self._predicate, writes=True),)

    def may_set(self, column: int = PU) -> Parts:
        return (Omissible(self.sets(column)),)

    def tests(self, column: int = PP, low: int = 87) -> Parts:
        name = "!" + "pqr"[column - PP]
        return (sign(name, low + 3, "!"), Operand(column, bits(low, 3), self._predicate))

    def may_test(self) -> Parts:
        return (Omissible(self.tests()),)

    def row(
        self,
        mnemonic: str,
        code: int,
        unit: Unit,
        suffixes: Parts = (),
        *arguments: Parts,
        traits: Trait = NO_TRAITS,
        constant: Operand | None = None,
    ) -> None:
        guard = (Operand(GUARD, bits(12, 3), self._predicate), Operand(GUARD_NEGATED, bits(15), Kind.UNSIGNED))
        traits |= Trait.CONSTANT_OPERAND if constant else NO_TRAITS
        self.layouts.append(Layout(mnemonic, code, unit, traits, guard, suffixes, arguments, constant))

    def arithmetic(
        self,
        mnemonic: str,
        code: int,
        unit: Unit,
        suffixes: Parts,
        *arguments: Parts | Source,
        shapes: Shapes = B_VARIES,
        traits: Trait = NO_TRAITS,
    ) -> None:
        """One row for each shape of the sources. The targets' compilers put no constant in these instructions."""
        if self.is_uniform:
            mnemonic, code, unit = "U" + mnemonic, code | 0x80 | UNIFORM_FORM, Unit.UNIFORM
        for number, (b, c) in shapes.items():
            if Place.CONSTANT in (b, c) and (self.is_uniform or not self.has(Feature.CONSTANT_OPERANDS)):
                continue
            if Place.UNIFORM in (b, c) and self.is_uniform:
                continue
            places = {A: Place.REGISTER, B: b, C: c}
            sources = [each for each in arguments if isinstance(each, Source)]
            constant = next((each for each in sources if places[each.column] is Place.CONSTANT), None)
            self.row(
                mnemonic,
                code | number << 9 | (UNIFORM_FORM if Place.UNIFORM in (b, c) else 0),
                unit,
                suffixes,
                *(self._placed(each, places[each.column]) if isinstance(each, Source) else each for each in arguments),
                traits=traits,
                constant=Operand(constant.column, bits(0, 0), Kind.UNSIGNED, constant.count) if constant else None,
            )

    def _placed(self, source: Source, place: Place) -> Parts:
        column, count = source.column, source.count
        if place is Place.IMMEDIATE:
            width = 16 if source.immediate is Kind.HALF else 32
            return (Operand(column, bits(32, width, signed=width == 32), source.immediate),)
        if column == A:
            low, negation, absolute, selector = 24, 72, 73, 74
        elif place is Place.THIRD_SLOT:
            low, negation, absolute, selector = (64, 84, 83, 81) if source.packed else (64, 75, 74, 0)
        else:
            low, negation, absolute, selector = 32, 63, 62, 60

        name = "abc"[column - A]
        parts: Parts
        if place is Place.CONSTANT:
            bank, offset = Operand(BANK, bits(54, 5), Kind.UNSIGNED), bits(40, 14, shift=2, signed=True)
            parts = (
                "c[",
                bank,
                "] [" if source.selector or source.ending or source.is_spaced else "][",
                Operand(OFFSET, offset, Kind.SIGNED),
                "]",
            )
        elif place is Place.UNIFORM:
            parts = (self.uniform.register(column, low, count),)
        else:
            parts = (self.register(column, low, count, reuse=4 if source.is_addend else 1 << column - A),)
        bar: Parts = (sign("|" + name, absolute, "|"),) if source.absolute else ()
        part: Parts = (choice("." + name, bits(selector, 2), source.selector),) if source.selector else ()
        part = (source.ending,) if source.ending else part
        is_part_last = source.packed and place in (Place.REGISTER, Place.THIRD_SLOT)
        parts = (*bar, *parts, *bar, *part) if is_part_last else (*bar, *parts, *part, *bar)
        return (sign("-" + name, negation, source.negation), *parts) if source.negation else parts
