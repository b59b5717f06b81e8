"""Matrix multiply-adds. Each row is one shape, since the shape sets the operands' widths."""

from relower.arch.isa import Feature
from relower.sass.columns import IMM, A, B, C, E
from relower.sass.fields import Field, bits
from relower.sass.syntax import Kind, Modifier, Operand, Parts, Spellings, Trait, Unit
from relower.sass.table.rows import ROUNDING, Count, Table, always, choice, flag, sign

COLUMN_MAJOR_B = 1 << 74


def describe(table: Table) -> None:
    _half(table)
    _integer(table)
    _double(table)
    if table.has(Feature.FP8_MMA):
        _quarter(table)


def _named(name: str, where: Field, value: int, spelling: str) -> Modifier:
    return Modifier(name, where, {value: spelling})


def _accumulators(spellings: Spellings) -> int:
    return 4 if spellings["accumulator"] == "F32" else 2


def _operands(t: Table, a: int, b: int, c: Count, *, ordered: bool = False, sparse: bool = False) -> list[Parts]:
    operands = [
        t.result(c),
        (t.register(A, 24, a, reuse=1), ".ROW" * ordered),
        (t.register(B, 32, b, reuse=2), ".COL" * ordered),
        (t.register(C, 64, c, reuse=4),),
    ]
    if sparse:
        reuse = Modifier("reuse", bits(50), {0: ""} if t.since_blackwell else {0: "", 1: "reuse"})
        operands += [(t.register(E, 40), reuse), (Operand(IMM, bits(48, 2), Kind.UNSIGNED),)]
    return operands


def _half(t: Table) -> None:
    shape_bits, inputs = Field(((75, 1), (78, 1))), bits(82, 2)
    halves, tf32 = choice("input", inputs, "F16 BF16", silent="F16"), choice("input", inputs, "? ? TF32")
    for sparse, value, shape, number, a, b in (
        (False, 0, "1688", halves, 2, 1),
        (False, 1, "16816", halves, 4, 2),
        (False, 2, "1684", tf32, 2, 1),
        (False, 0, "1688", tf32, 4, 2),
        (True, 1, "16816", halves, 2, 2),
        (True, 3, "16832", halves, 4, 4),
        (True, 0, "1688", tf32, 2, 2),
        (True, 1, "16816", tf32, 4, 4),
    ):
        suffixes: Parts = (
            _named("shape", shape_bits, value, shape),
            choice("accumulator", bits(76), "F16 F32"),
            number,
        )
        suffixes = (always("SP", 73), *suffixes) if sparse else suffixes
        t.row("HMMA", 0x23C, Unit.FLOAT_MMA, suffixes, *_operands(t, a, b, _accumulators, sparse=sparse))


def _integer(t: Table) -> None:
    shape_bits = Field(((75, 1), (85, 2)))
    shapes = [(False, 4, "16816", 8, 2, 1, 4), (False, 5, "16832", 8, 4, 2, 4)]
    shapes += [(True, 5, "16832", 8, 2, 2, 4), (True, 6, "16864", 8, 4, 4, 4)]
    if t.has(Feature.EIGHT_ROW_MMA):
        shapes += [(False, 0, "8816", 8, 1, 1, 2)]
    if t.has(Feature.NIBBLE_MMA):
        shapes += [(False, 2, "8832", 4, 1, 1, 2), (False, 5, "16832", 4, 2, 1, 4), (False, 6, "16864", 4, 4, 2, 4)]
        shapes += [(True, 6, "16864", 4, 2, 2, 4), (True, 7, "168128", 4, 4, 4, 4)]
    for sparse, value, shape, width, a, b, c in shapes:
        kinds = f"U{width} S{width}"
        suffixes: Parts = (
            _named("shape", shape_bits, value, shape),
            choice("a type", bits(76), kinds),
            choice("b type", bits(78), kinds),
            flag("SAT", 82),
        )
        suffixes = (always("SP", 72), *suffixes) if sparse else suffixes
        code = 0x237 | COLUMN_MAJOR_B | (3 << 83 if width == 4 else 0)
        t.row("IMMA", code, Unit.INTEGER_MMA, suffixes, *_operands(t, a, b, c, ordered=True, sparse=sparse))

    if t.has(Feature.BIT_MMA):
        logic = choice("logic", bits(77, 2), "? ? AND" if t.since_hopper else "XOR ? AND")
        for value, (shape, a, b, c) in enumerate((("88128", 1, 1, 2), ("168128", 2, 1, 4), ("168256", 4, 2, 4))):
            suffixes = (_named("shape", bits(75, 2), value, shape), logic, always("POPC", 80))
            t.row("BMMA", 0x23D | COLUMN_MAJOR_B, Unit.INTEGER_MMA, suffixes, *_operands(t, a, b, c, ordered=True))


def _double(t: Table) -> None:
    d, a, b, c = _operands(t, 2, 2, 4)
    signed = ((sign("-a", 72, "-"), *a), (sign("-b", 63, "-"), *b), (sign("-c", 75, "-"), *c))
    suffixes = (".8x8x4" if t.since_hopper else ".884", ROUNDING)
    t.row("DMMA", 0x23F, Unit.DOUBLE_MMA, suffixes, d, *signed, traits=Trait.NO_READ_SIGNAL)


def _quarter(t: Table) -> None:
    for value, (shape, a, b) in enumerate((("16816", 2, 1), ("16832", 4, 2))):
        suffixes = (
            _named("shape", bits(75, 2), value, shape),
            choice("accumulator", bits(77), "F16 F32"),
            choice("a type", bits(78), "E4M3 E5M2"),
            choice("b type", bits(79), "E4M3 E5M2"),
        )
        operands = _operands(t, a, b, _accumulators, ordered=not t.since_blackwell)
        t.row("QMMA", 0x27A | COLUMN_MAJOR_B, Unit.FLOAT_MMA, suffixes, *operands)
