"""The parts that a table row is written in. One description gives a row's bits, its registers and its text."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import TypeAlias

from relower.arch.isa import Unit as Unit
from relower.sass.columns import PT, RZ
from relower.sass.fields import Field

Spellings: TypeAlias = Mapping[str, str]  # a form's modifiers: name to spelling, "" for the default


class Kind(Enum):
    """What an operand column holds."""

    REGISTER = "R"
    UNIFORM = "UR"
    PREDICATE = "P"
    UNIFORM_PREDICATE = "UP"
    BARRIER = "B"
    SCOREBOARD = "SB"
    SCOREBOARD_SET = "scoreboard set"
    PREDICATE_SET = "predicate set"  # an immediate with a bit for each predicate moved
    UNIFORM_PREDICATE_SET = "uniform predicate set"
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    WORD_OFFSET = "word offset"  # in bytes, but written in words
    FLOAT = "float"
    DOUBLE = "double"  # the high word
    HALF = "half"
    HALVES = "halves"
    BFLOATS = "bfloats"
    TARGET = "target"  # bytes from the next instruction


ZERO = {Kind.REGISTER: RZ, Kind.UNIFORM: RZ, Kind.PREDICATE: PT, Kind.UNIFORM_PREDICATE: PT}


class Trait(Flag):
    """What an instruction does beyond reading and writing its operands."""

    JUMPS = auto()  # to its target
    CALLS = auto()
    RETURNS = auto()
    INDIRECT = auto()  # a register is added to the target
    ABSOLUTE = auto()  # the target may lie outside this function
    ENDS = auto()  # the thread
    MAY_FALL_THROUGH = auto()  # even when its guard holds
    SHARED_ACCESS = auto()  # OFFSET is part of a shared address
    CONSTANT_OPERAND = auto()  # BANK and OFFSET name a constant
    PREDICATE_WITH_READS = auto()  # its predicate result arrives on the read scoreboard
    NO_READ_SIGNAL = auto()  # ptxas never gives it a read scoreboard


@dataclass(frozen=True, eq=False)
class Modifier:
    """Bits that are part of the form. A value with no spelling makes the word unknown."""

    name: str
    field: Field
    spellings: Mapping[int, str]
    template: str = ".{}"
    silent: str = ""  # a spelling that nvdisasm leaves out


@dataclass(frozen=True, eq=False)
class Operand:
    """Bits that are decoded into a column."""

    column: int
    field: Field
    kind: Kind
    count: int | Callable[[Spellings], int] = 1  # registers, or words of a constant
    writes: bool = False
    reuse: int = 0  # its flag in the REUSE column
    may_be_zero: bool = True  # nvdisasm takes RZ for a register that is read


@dataclass(frozen=True, eq=False)
class Omissible:
    """Left out of the text when its operands are zero registers or zero, and its modifiers blank."""

    parts: "Parts"


@dataclass(frozen=True, eq=False)
class Hidden:
    """Never in nvdisasm's text, unless the modifier `unless` is set."""

    parts: "Parts"
    unless: str = ""


@dataclass(frozen=True, eq=False)
class Sum:
    """The terms of an address. Zero terms are left out, but the one numbered `kept` stays when all are zero."""

    terms: tuple["Parts", ...]
    kept: int = 0
    always: bool = False  # the kept term is printed even beside others
    signed: bool = False  # an offset that stands alone keeps its sign; otherwise it is an address
    bare: bool = False  # with `always`: a zero register is left out even if it has a modifier


@dataclass(frozen=True, eq=False)
class Long:
    """One number that is too wide for a column."""

    low: Operand
    high: Operand


@dataclass(frozen=True, eq=False)
class Second:
    """The second register of a pair whose words mean different things."""

    pair: Operand


Part: TypeAlias = str | Modifier | Operand | Omissible | Hidden | Sum | Long | Second
Parts: TypeAlias = tuple[Part, ...]


def leaves(parts: Parts) -> Iterator[Modifier | Operand]:
    for part in parts:
        if isinstance(part, Modifier | Operand):
            yield part
        elif isinstance(part, Omissible | Hidden):
            yield from leaves(part.parts)
        elif isinstance(part, Long):
            yield from (part.low, part.high)
        elif isinstance(part, Sum):
            for term in part.terms:
                yield from leaves(term)


@dataclass(frozen=True, eq=False)
class Layout:
    """One row of the table: an opcode with one arrangement of operands."""

    mnemonic: str
    bits: int  # the opcode and every other bit that must be set; bits that nothing names must be clear
    unit: Unit
    traits: Trait
    guard: tuple[Operand, Operand]  # the predicate and its negation
    suffixes: Parts
    arguments: tuple[Parts, ...]
    constant: Operand | None = None  # stands for the source that a constant takes the place of
