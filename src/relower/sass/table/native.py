"""Forms that only the targets' own compiler emits. The checks and the emulator read them; no port writes them."""

from dataclasses import replace

from relower.arch.isa import Feature
from relower.sass.columns import PQ, PV, A, B, C
from relower.sass.fields import bits
from relower.sass.syntax import Kind, Long, Operand, Parts, Trait, Unit
from relower.sass.table import memory
from relower.sass.table.control import displacement
from relower.sass.table.conversion import FLOAT_RESULT, FLOAT_SOURCE, TO_INTEGER
from relower.sass.table.floating import EXTREMUM, FLUSH, JOIN, SATURATE, TEST, real
from relower.sass.table.integer import EXTENDED, NO_CARRY_IN, NO_CARRY_OUT, SIGNEDNESS
from relower.sass.table.rows import (
    B_AS_ADDEND,
    B_VARIES,
    EITHER_VARIES,
    FTZ,
    ROUNDING,
    UNIFORM_FORM,
    Place,
    Shapes,
    Source,
    Table,
    always,
    choice,
    flag,
    ones,
    only,
)


def describe(table: Table) -> None:
    if table.since_hopper:
        _vector_sums(table)
        _collectives(table)
        _generic_memory(table)
        _uniform_branch(table)
    if table.since_blackwell:
        table.row("MOVM", 0x23A | 0x48 << 72, Unit.SHARED, (".U4TO8.M832",), table.result(2), (table.register(A, 24),))
    if table.has(Feature.THREE_WAY_EXTREMA):
        operands = (table.result(), real(A), real(B), real(C), table.tests())
        table.arithmetic("FMNMX3", 0x076, Unit.DUAL, EXTREMUM[:2], *operands)
    if table.has(Feature.WIDE_INTEGERS):
        _two_term_sums(table)
        _wide_moves(table)
        for datapath in (table, table.uniform):
            _wide_comparisons(datapath)
        _uniform_integers(table.uniform)
        _uniform_floats(table.uniform)


def _vector_sums(t: Table) -> None:
    d, a, b = t.result(), Source(A), Source(B, negation="-")
    if t.has(Feature.BYTE_EXTREMA):
        kind = choice("type", bits(73, 3), "32 16x2 S32 S16x2 U8x4 S8x4", silent="32")
        for suffixes_12 in ((kind,), (replace(kind, silent=""), always("ISAT", 80))):
            t.arithmetic("VIADD", 0x036, Unit.FMA, suffixes_12, d, replace(a, negation="-"), b)
    else:
        t.arithmetic("VIADD", 0x036, Unit.FMA, (choice("type", bits(73), "32 16x2", silent="32"),), d, a, b)
        suffixes = (choice("type", bits(72, 2), "U32 S32 U16x2 S16x2", silent="S32"), flag("RELU", 76))
        t.arithmetic("VIADDMNMX", 0x046, Unit.DUAL, suffixes, d, a, b, Source(C), t.tests(), shapes=EITHER_VARIES)
        t.arithmetic("VIMNMX3", 0x00F, Unit.DUAL, suffixes, d, a, Source(B), Source(C), t.tests())


def _collectives(t: Table) -> None:
    operands = (t.may_test(), (t.register(B, 24),), displacement(t))
    t.row("WARPSYNC", 0x348, Unit.CONTROL, (always("COLLECTIVE", 86),), *operands)
    t.row("ENDCOLLECTIVE", 0x91B, Unit.CONTROL, (), t.may_test())
    t.row("MEMBAR", 0x992 | 2 << 79, Unit.SYNC, (choice("scope", bits(76, 3), "CTA"),))


def _generic_memory(t: Table) -> None:
    words, kind = memory.atomic_words, choice("type", bits(73, 3), "U32 S32 64", silent="U32")
    suffixes = (memory.WIDE_ADDRESS, choice("operation", bits(87, 2), "? ? ? CAST.SPIN"), memory.EVICTION, kind)
    operands = (t.sets(), t.result(words), memory.flat(t), (t.register(B, 32, words),), (t.register(C, 64, words),))
    t.row("ATOM", 0x38B, Unit.MEMORY, suffixes, *operands, traits=Trait.PREDICATE_WITH_READS)


def _two_term_sums(t: Table) -> None:
    for count, size in ((1, ()), (2, (always("64", 73),))):
        head = (t.result(count), t.may_set())
        a, b = (Source(column, Kind.SIGNED, count, negation="-") for column in (A, B))
        t.arithmetic("IADD", 0x035 | NO_CARRY_IN, Unit.DUAL, size, *head, a, b)
        a, b = (replace(each, negation="~") for each in (a, b))
        t.arithmetic("IADD", 0x035, Unit.DUAL, (*size, EXTENDED), *head, a, b, t.tests())


def _long(low: int, high_bits: int, kind: Kind) -> Parts:
    """An immediate of more than 32 bits: B holds its low word and C the rest."""
    halves = (B, bits(low, 32, signed=True)), (C, bits(low + 32, high_bits, signed=True))
    return (Long(*(Operand(column, where, kind) for column, where in halves)),)


def _wide_moves(t: Table) -> None:
    u, wide, in_registers = t.uniform, always("64", 80), only(B_VARIES, 1, 6)
    t.arithmetic("MOV", 0x002 | ones(72, 4), Unit.DUAL, (wide,), t.result(2), Source(B, count=2), shapes=in_registers)
    u.row("UMOV", 0xC82 | UNIFORM_FORM, Unit.UNIFORM_MOVE, (wide,), u.result(2), (u.register(B, 32, 2),))
    t.row("MOV.64", 0x402, Unit.DUAL, (), t.result(2), _long(24, 32, Kind.UNSIGNED))
    u.row("UMOV.64", 0x482 | UNIFORM_FORM, Unit.UNIFORM_MOVE, (), u.result(2), _long(24, 32, Kind.UNSIGNED))

    for path, name, unit, register, immediate in (
        (t, "SEL.64", Unit.DUAL, 0x607, 0x407),
        (u, "USEL.64", Unit.UNIFORM, 0xC87 | UNIFORM_FORM, 0x487 | UNIFORM_FORM),
    ):
        head = (path.result(2), (path.register(A, 24, 2, reuse=1),))
        path.row(name, register, unit, (), *head, (path.register(B, 32, 2, reuse=2),), path.tests())
        path.row(name, immediate, unit, (), *head, _long(32, 1, Kind.SIGNED), path.tests())
    t.row(
        "SEL.64",
        0xE07 | UNIFORM_FORM,
        Unit.DUAL,
        (),
        t.result(2),
        (t.register(A, 24, 2, reuse=1),),
        (u.register(B, 32, 2),),
        t.tests(),
    )


def _wide_comparisons(t: Table) -> None:
    a, b = Source(A, count=2), Source(B, Kind.SIGNED, 2)
    kind = choice("type", bits(73), "U64 S64")
    suffixes = (choice("test", bits(76, 3), "F LT EQ LE GT NE GE T"), kind, JOIN)
    t.arithmetic("ISETP", 0x00C | ones(68, 3) | 1 << 80, Unit.DUAL, suffixes, t.sets(), t.sets(PV), a, b, t.tests())
    operands = (t.sets(), t.sets(PV), t.result(2), a, b, t.tests(), t.tests(PQ, 77))
    t.arithmetic("IMNMX", (0x005 if t.is_uniform else 0x017) | 1 << 74, Unit.DUAL, (kind,), *operands)


def _uniform_integers(u: Table) -> None:
    a, b, c = (Source(column, Kind.SIGNED, 2, negation="-") for column in (A, B, C))
    u.arithmetic(
        "IADD3.64", 0x017 | NO_CARRY_IN | ones(77, 4), Unit.ALU, (), u.result(2), u.sets(), u.sets(PV), a, b, c
    )
    a, b = Source(A), Source(B, Kind.SIGNED)
    u.arithmetic("IMAD.HI", 0x026 | NO_CARRY_IN, Unit.WIDE, (SIGNEDNESS,), u.result(), u.may_set(), a, b, c)
    extended = (u.result(), a, b, replace(c, negation="~"), u.tests())
    u.arithmetic("IMAD.HI", 0x026 | NO_CARRY_OUT, Unit.WIDE, (SIGNEDNESS, EXTENDED), *extended)
    _apart(u, "VIMNMX", 0x04A | ones(81, 6), (choice("type", bits(72), "U32 S32"),), u.result(), a, b, u.tests())


def _uniform_floats(u: Table) -> None:
    d, a, b, c = u.result(), real(A), real(B), real(C)
    _apart(u, "FMNMX", 0x050, EXTREMUM, d, a, b, u.tests())
    _apart(u, "FSEL", 0x051, (FTZ,), d, a, b, u.tests())
    _apart(u, "FSET", 0x052, (".BF", TEST, FTZ, JOIN), d, a, b, u.tests())
    _apart(u, "FSETP", 0x053, (TEST, FTZ, JOIN), u.sets(), u.sets(PV), a, b, u.tests())
    addend = {**B_AS_ADDEND, 1: (Place.THIRD_SLOT, Place.THIRD_SLOT)}
    _apart(u, "FADD", 0x054, (FTZ, ROUNDING, SATURATE), d, a, b, shapes=addend)
    _apart(u, "FFMA", 0x055, (FLUSH, ROUNDING, SATURATE), d, a, b, c, shapes=EITHER_VARIES)
    _apart(
        u, "FMUL", 0x056, (FLUSH, choice("scale", bits(84, 3), "? D8 D4 D2 - M2 M4 M8"), ROUNDING, SATURATE), d, a, b
    )

    single, integer = choice("to", FLOAT_RESULT, "? ? F32"), choice("from", bits(74), "U32 S32")
    suffixes = (replace(single, silent="F32"), replace(integer, silent="S32"), ROUNDING)
    _apart(u, "I2F", 0x05A | FLOAT_SOURCE.put(2), suffixes, d, Source(B))
    for size, kinds, selector in ((0, "U8 S8", "- B1 B2 B3"), (1, "U16 S16", "- H1")):
        narrow = (suffixes[0], choice("from", bits(74), kinds), ROUNDING)
        _apart(
            u, "I2F", 0x05A | FLOAT_SOURCE.put(size), narrow, d, Source(B, selector=selector), shapes=only(B_VARIES, 1)
        )
    _apart(u, "FRND", 0x05D | FLOAT_RESULT.put(2) | FLOAT_SOURCE.put(2), (FTZ, TO_INTEGER), d, b)
    _apart(
        u,
        "I2FP",
        0x05E | FLOAT_SOURCE.put(2),
        (single, integer, choice("rounding", bits(78, 2), "- ? ? RZ")),
        d,
        Source(B),
    )
    to_integer = (FTZ, choice("to", bits(72), "U32 S32", silent="S32"), TO_INTEGER, flag("NTZ", 77))
    _apart(u, "F2I", 0x05C | FLOAT_RESULT.put(2) | FLOAT_SOURCE.put(2), to_integer, d, b)


def _apart(
    u: Table, name: str, code: int, suffixes: Parts, *arguments: Parts | Source, shapes: Shapes = B_VARIES
) -> None:
    """Uniform rows whose opcodes lack the bit that marks the older uniform instructions."""
    first = len(u.layouts)
    u.arithmetic(name, code, Unit.UNIFORM, suffixes, *arguments, shapes=shapes)
    u.layouts[first:] = [replace(layout, bits=layout.bits & ~0x80) for layout in u.layouts[first:]]


def _uniform_branch(t: Table) -> None:
    suffixes = (choice("when", bits(32, 2), "? U"), flag("ANY", 84))
    operands = (t.may_test(), t.uniform.tests(PQ, 24), displacement(t))
    t.row("BRA", 0x547 | UNIFORM_FORM, Unit.CONTROL, suffixes, *operands, traits=Trait.JUMPS | Trait.MAY_FALL_THROUGH)
