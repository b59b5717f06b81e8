"""Single, double and half precision arithmetic."""

from dataclasses import replace

from relower.arch.isa import Feature
from relower.sass.columns import PV, A, B, C
from relower.sass.fields import Field, bits
from relower.sass.syntax import Kind, Modifier, Parts, Trait, Unit
from relower.sass.table.rows import (
    B_AS_ADDEND,
    B_VARIES,
    EITHER_VARIES,
    FTZ,
    ROUNDING,
    Place,
    Source,
    Table,
    always,
    choice,
    flag,
    ones,
    only,
)

TESTS = "LT EQ LE GT NE GE NUM NAN LTU EQU LEU GTU NEU GEU"
TEST = choice("test", bits(76, 4), f"F {TESTS} T")
JOIN = choice("join", bits(74, 2), "AND OR XOR")
SATURATE = flag("SAT", 77)
FLUSH = choice("flush", Field(((76, 1), (80, 1))), "- FMZ FTZ")
EXTREMUM = (FTZ, flag("NAN", 81), flag("XORSIGN", 82))
HALVES = "- ? H0_H0 H1_H1"


def describe(table: Table) -> None:
    _single(table)
    _transcendental(table)
    _double(table)
    _half(table, Kind.HALVES)
    _half(table, Kind.BFLOATS)


def real(column: int, kind: Kind = Kind.FLOAT) -> Source:
    return Source(column, kind, count=2 if kind is Kind.DOUBLE else 1, negation="-", absolute=True)


def _addend(source: Source) -> Source:
    return replace(source, is_addend=True)


def _single(t: Table) -> None:
    d, a, b, c = t.result(), real(A), real(B), real(C)
    t.arithmetic("FADD", 0x021, Unit.FMA, (FTZ, ROUNDING, SATURATE), d, a, _addend(b), shapes=B_AS_ADDEND)
    scale = choice("scale", bits(84, 3), "? D8 D4 D2 - M2 M4 M8")
    t.arithmetic("FMUL", 0x020, Unit.FMA, (FLUSH, scale, ROUNDING, SATURATE), d, a, b)
    t.arithmetic("FFMA", 0x023, Unit.FMA, (FLUSH, ROUNDING, SATURATE), d, a, b, c, shapes=EITHER_VARIES)
    t.arithmetic("FMNMX", 0x009, Unit.DUAL, EXTREMUM, d, a, b, t.tests())
    t.arithmetic("FSEL", 0x008, Unit.DUAL, (FTZ,), d, a, b, t.tests())
    t.arithmetic("FSET", 0x00A, Unit.DUAL, (".BF", TEST, FTZ, JOIN), d, a, b, t.tests())
    t.arithmetic("FSETP", 0x00B, Unit.DUAL, (TEST, FTZ, JOIN), t.sets(), t.sets(PV), a, b, t.tests())
    t.arithmetic("FCHK", 0x102, Unit.TRANSCENDENTAL, (), t.sets(), a, b, traits=Trait.NO_READ_SIGNAL)


def _transcendental(t: Table) -> None:
    functions = choice("function", bits(74, 4), "COS SIN EX2 LG2 RCP RSQ ? ? SQRT TANH")
    t.arithmetic("MUFU", 0x108, Unit.TRANSCENDENTAL, (functions,), t.result(), real(B))
    high_words = choice("function", bits(74, 4), "? ? ? ? ? ? RCP64H RSQ64H")
    t.arithmetic("MUFU", 0x108, Unit.TRANSCENDENTAL, (high_words,), t.result(), replace(real(B, Kind.DOUBLE), count=1))
    # On the targets, bit 73 selects bfloat16.
    half = always("F16", 72 if t.since_hopper else 73)
    source = replace(real(B, Kind.HALF), selector="- H1")
    t.arithmetic("MUFU", 0x108, Unit.TRANSCENDENTAL, (functions, half), t.result(), source)
    if t.has(Feature.PAIRED_EXPONENTIAL):
        pair = (choice("function", bits(74, 4), "? ? EX2"), choice("pair", bits(72, 2), "? ? ? F16x2"))
        t.arithmetic("MUFU", 0x108, Unit.TRANSCENDENTAL, pair, t.result(), real(B), shapes=only(B_VARIES, 1, 6))


def _double(t: Table) -> None:
    d = t.result(2)
    a, b, c = (real(column, Kind.DOUBLE) for column in (A, B, C))
    addend = {**B_AS_ADDEND, 1: (Place.THIRD_SLOT, Place.THIRD_SLOT)}
    t.arithmetic("DADD", 0x029, Unit.DOUBLE, (ROUNDING,), d, a, _addend(b), shapes=addend)
    t.arithmetic("DMUL", 0x028, Unit.DOUBLE, (ROUNDING,), d, a, b)
    t.arithmetic("DFMA", 0x02B, Unit.DOUBLE, (ROUNDING,), d, a, b, c, shapes=EITHER_VARIES)
    test = choice("test", bits(76, 4), f"MIN {TESTS} MAX")
    compared = (t.sets(), t.sets(PV), a, _addend(b), t.tests())
    t.arithmetic("DSETP", 0x02A, Unit.DOUBLE, (test, JOIN), *compared, shapes=B_AS_ADDEND)


def _half(t: Table, kind: Kind) -> None:
    d = t.result()
    a, b, c = (replace(real(column, kind), packed=True, selector=HALVES) for column in (A, B, C))
    is_bfloat = kind is Kind.BFLOATS
    number: Parts = (always("BF16_V2", 85),) if is_bfloat else ()
    clamp = choice("clamp", Field(((77, 1), (79, 1))), "- ? RELU" if is_bfloat else "- SAT RELU")
    # Only the fused form that can clamp at zero takes a predicate, which says whether it does.
    plain = Modifier("clamp", clamp.field, {value: word for value, word in clamp.spellings.items() if word != "RELU"})
    t.arithmetic("HFMA2", 0x031, Unit.HALF, (*number, FLUSH, plain), d, a, b, c, shapes=EITHER_VARIES)
    relu = Modifier("clamp", clamp.field, {2: "RELU"})
    t.arithmetic("HFMA2", 0x031, Unit.HALF, (*number, FLUSH, relu), d, a, b, c, t.may_test(), shapes=EITHER_VARIES)
    t.arithmetic("HMNMX2", 0x040, Unit.HALF, (*number, *EXTREMUM), d, a, b, t.tests())
    if is_bfloat and not t.since_hopper:
        # CUDA 11.0 names PT even where there is no clamp for it to choose.
        t.arithmetic("HFMA2", 0x031 | ones(87, 3), Unit.HALF, (*number, FLUSH, plain), d, a, b, c, shapes=EITHER_VARIES)
        return

    t.arithmetic("HADD2", 0x030, Unit.HALF, (*number, FTZ, SATURATE), d, a, _addend(b), shapes=B_AS_ADDEND)
    t.arithmetic("HMUL2", 0x032, Unit.HALF, (*number, FLUSH, SATURATE), d, a, b)
    if t.has(Feature.HALVES_ON_DOUBLE_PIPE):
        whole = [replace(each, selector="") for each in (a, b, c)]
        for ending, condition in ((plain, ()), (relu, (t.may_test(),))):
            suffixes, operands = (*number, FLUSH, ending), (*whole, *condition)
            t.arithmetic("HFMA2.MMA", 0x035, Unit.HALF_ON_DOUBLE, suffixes, d, *operands, shapes=EITHER_VARIES)
    if not is_bfloat:
        widening = (always("F32", 78), FTZ, SATURATE)
        a32, b32 = (replace(each, absolute=False) for each in (a, b))
        shapes = {number: places for number, places in B_AS_ADDEND.items() if places != B_VARIES[4]}
        t.arithmetic("HADD2", 0x030, Unit.HALF, widening, d, a32, _addend(b32), shapes=shapes)

    number = (always("BF16_V2", 65),) if is_bfloat else ()
    join = choice("join", bits(69, 2), "AND OR XOR")
    b = _addend(b)
    t.arithmetic(
        "HSET2", 0x033, Unit.HALF, (*number, flag("BF", 71), TEST, FTZ, join), d, a, b, t.tests(), shapes=B_AS_ADDEND
    )
    compare = (*number, TEST, flag("H_AND", 71), FTZ, join)
    t.arithmetic("HSETP2", 0x034, Unit.HALF, compare, t.sets(), t.sets(PV), a, b, t.tests(), shapes=B_AS_ADDEND)
