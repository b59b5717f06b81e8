"""Integer, logic and move instructions, on the vector and the uniform datapath."""

from relower.arch.isa import Feature
from relower.sass.columns import IMM, PQ, PR, PV, A, B, C, E
from relower.sass.fields import Field, bits
from relower.sass.syntax import Kind, Operand, Parts, Trait, Unit
from relower.sass.table.rows import (
    B_VARIES,
    EITHER_VARIES,
    UNIFORM_FORM,
    Source,
    Table,
    always,
    choice,
    flag,
    ones,
    only,
)

SIGNEDNESS = choice("type", bits(73), "U32 S32", silent="S32")
NO_CARRY_IN = ones(87, 4)  # !PT
NO_CARRY_OUT = ones(81, 3)  # PT
EXTENDED = always("X", 74)


def describe(table: Table) -> None:
    for datapath in (table, table.uniform):
        _sums(datapath)
        _products(datapath)
        _scaled_sums(datapath)
        _logic(datapath)
        _comparisons(datapath)
        _predicate_moves(datapath)
    _moves(table)
    _vector_only(table)


def _sums(t: Table) -> None:
    # nvdisasm prints unused carries only on sm_12x.
    carries = (t.sets(), t.sets(PV)) if t.since_blackwell else (t.may_set(), t.may_set(PV))
    a, b, c = (Source(column, Kind.SIGNED, negation="-") for column in (A, B, C))
    t.arithmetic("IADD3", 0x010 | NO_CARRY_IN | ones(77, 4), Unit.ALU, (), t.result(), *carries, a, b, c)
    a, b, c = (Source(column, Kind.SIGNED, negation="~") for column in (A, B, C))
    t.arithmetic("IADD3", 0x010, Unit.ALU, (EXTENDED,), t.result(), *carries, a, b, c, t.tests(), t.tests(PQ, 77))


def _products(t: Table) -> None:
    a, b = Source(A), Source(B, Kind.SIGNED)
    for extended in (False, True):
        suffixes: Parts = (SIGNEDNESS, EXTENDED) if extended else (SIGNEDNESS,)
        fixed, carry = (0, (t.tests(),)) if extended else (NO_CARRY_IN, ())
        c, pair = (Source(C, Kind.SIGNED, count, negation="~" if extended else "-") for count in (1, 2))
        code = 0x024 | fixed | NO_CARRY_OUT
        t.arithmetic("IMAD", code, Unit.FMA, suffixes, t.result(), a, b, c, *carry, shapes=EITHER_VARIES)
        operands: tuple[Parts | Source, ...] = (t.may_set(), a, b, pair, *carry)
        shapes = only(EITHER_VARIES, 1, 3, 4, 5, 6, 7)
        t.arithmetic("IMAD.WIDE", 0x025 | fixed, Unit.WIDE, suffixes, t.result(2), *operands, shapes=shapes)
        if not t.is_uniform:
            t.arithmetic("IMAD.HI", 0x027 | fixed, Unit.WIDE, suffixes, t.result(), *operands, shapes=shapes)


def _scaled_sums(t: Table) -> None:
    shift = (Operand(IMM, bits(75, 5), Kind.UNSIGNED),)
    high, widened = always("HI", 80), always("SX32", 73)
    no_third = t.register(C, 64).field.mask
    for extended in (False, True):
        x: Parts = (EXTENDED,) if extended else ()
        code, carry = (0x011, (t.tests(),)) if extended else (0x011 | NO_CARRY_IN, ())
        a, b = (Source(column, negation="~" if extended else "-") for column in (A, B))
        head = (t.result(), t.may_set(), a, b)
        t.arithmetic("LEA", code | no_third, Unit.ALU, x, *head, shift, *carry)
        t.arithmetic("LEA", code | no_third, Unit.ALU, (high, *x, widened), *head, shift, *carry)
        t.arithmetic("LEA", code, Unit.ALU, (high, *x), *head, Source(C), shift, *carry)
        # In the third slot, B's sign would lie inside the shift.
        unsigned = (t.result(), t.may_set(), a, Source(B), Source(C))
        t.arithmetic("LEA", code, Unit.ALU, (high, *x), *unsigned, shift, *carry, shapes=only(EITHER_VARIES, 2))


def _logic(t: Table) -> None:
    d, a, b, c = t.result(), Source(A), Source(B), Source(C)
    truth_table = (Operand(IMM, bits(72, 8), Kind.UNSIGNED),)
    t.arithmetic("LOP3", 0x012, Unit.ALU, (".LUT", flag("PAND", 80)), t.may_set(), d, a, b, c, truth_table, t.tests())
    funnel = (
        choice("direction", bits(76), "L R"),
        flag("W", 75),
        choice("type", bits(73, 2), "S64 U64 S32 U32"),
        flag("HI", 80),
    )
    t.arithmetic("SHF", 0x019, Unit.ALU, funnel, d, a, b, c, shapes=EITHER_VARIES)
    mode = choice("mode", bits(72, 3), "-" if t.is_uniform else "- F4E B4E RC8 ECL ECR RC16")
    t.arithmetic("PRMT", 0x016, Unit.ALU, (mode,), d, a, b, c, shapes=B_VARIES if t.is_uniform else EITHER_VARIES)
    t.arithmetic("SGXT", 0x01A, Unit.ALU, (flag("W", 75), SIGNEDNESS), d, a, b)
    t.arithmetic("BMSK", 0x01B, Unit.ALU, (flag("W", 75),), d, a, b)

    inverted = Source(B, negation="~")
    leading, count, reverse = (0x03D, 0x03F, 0x03E) if t.is_uniform else (0x100, 0x109, 0x101)
    t.arithmetic("FLO", leading, Unit.TRANSCENDENTAL, (SIGNEDNESS, flag("SH", 74)), d, t.may_set(), inverted)
    t.arithmetic("POPC", count, Unit.TRANSCENDENTAL, (), d, inverted)
    t.arithmetic("BREV", reverse, Unit.TRANSCENDENTAL, (), d, b)


def _comparisons(t: Table) -> None:
    t.arithmetic("SEL", 0x007, Unit.DUAL, (), t.result(), Source(A), Source(B), t.tests())
    suffixes = (
        choice("test", bits(76, 3), "F LT EQ LE GT NE GE T"),
        SIGNEDNESS,
        choice("join", bits(74, 2), "AND OR XOR"),
    )
    operands = (t.sets(), t.sets(PV), Source(A), Source(B, Kind.SIGNED), t.tests())
    t.arithmetic("ISETP", 0x00C | ones(68, 3), Unit.DUAL, suffixes, *operands)
    t.arithmetic("ISETP", 0x00C, Unit.DUAL, (*suffixes, always("EX", 72)), *operands, t.tests(PQ, 68))

    tables = ((Operand(IMM, Field(((64, 3), (72, 5))), Kind.UNSIGNED),), (Operand(E, bits(16, 8), Kind.UNSIGNED),))
    head = (t.sets(), t.sets(PV), t.tests(), t.tests(PQ, 77))
    if t.is_uniform:
        t.row("UPLOP3", 0x89C, Unit.UNIFORM, (".LUT",), *head, t.tests(PR, 68), *tables)
    else:
        t.row("PLOP3", 0x81C, Unit.ALU, (".LUT",), *head, t.tests(PR, 68), *tables)
        t.row("PLOP3", 0x81C | 1 << 67, Unit.ALU, (".LUT",), *head, t.uniform.tests(PR, 68), *tables)
        signs = (Source(column, ending=".SIGN") for column in (A, B, C))
        rest: tuple[Parts | Source, ...] = (*signs, (Operand(IMM, bits(72, 8), Kind.UNSIGNED),), tables[1])
        t.arithmetic("PLOP3", 0x01F, Unit.ALU, (".LUT",), *head[:2], *rest, shapes=only(B_VARIES, 1, 5, 6))


def _predicate_moves(t: Table) -> None:
    kind = Kind.UNIFORM_PREDICATE_SET if t.is_uniform else Kind.PREDICATE_SET
    byte = choice("byte", bits(76, 2), "- B1 B2 B3")
    a, read = t.register(A, 24, reuse=1), (Operand(B, bits(32, 32, signed=True), kind),)
    written = (Operand(B, read[0].field, kind, writes=True),)
    if t.is_uniform:
        t.row("UP2UR", 0x883 | UNIFORM_FORM, Unit.UNIFORM, (byte,), t.result(), ("UPR",), (a,), read)
        t.row("UR2UP", 0x884 | UNIFORM_FORM, Unit.UNIFORM, (), ("UPR",), (a, byte), written)
    else:
        t.row("P2R", 0x803, Unit.ALU, (byte,), t.result(), ("PR",), (a,), read)
        t.row("R2P", 0x804, Unit.ALU, (), ("PR",), (a, byte), written)


def _moves(t: Table) -> None:
    u = t.uniform
    t.arithmetic("MOV", 0x002 | ones(72, 4), Unit.DUAL, (), t.result(), Source(B))
    u.row("UMOV", 0x882, Unit.UNIFORM_MOVE, (), u.result(), (Operand(B, bits(32, 32, signed=True), Kind.UNSIGNED),))
    u.row("UMOV", 0xC82 | UNIFORM_FORM, Unit.UNIFORM_MOVE, (), u.result(), (u.register(B, 32),))
    operands = (u.result(), (t.register(A, 24, reuse=1),))
    traits = Trait.NO_READ_SIGNAL if t.since_hopper else Trait(0)
    code = 0x2CA if t.since_hopper else 0x3C2
    t.row("R2UR", code, Unit.TO_UNIFORM, (), t.may_set(), *operands, traits=traits)
    t.row("R2UR", code, Unit.TO_UNIFORM, (always("OR", 84),), t.sets(), *operands, traits=traits)


def _vector_only(t: Table) -> None:
    d, a, b, c = t.result(), Source(A), Source(B, Kind.SIGNED), Source(C)
    t.arithmetic("IABS", 0x013, Unit.ALU, (), d, b)
    if t.isa.extremum == "VIMNMX":
        kinds = "U32 S32 U16x2 S16x2" + " U8x4 S8x4" * t.has(Feature.BYTE_EXTREMA)
        kind = choice("type", bits(72, 3), kinds, silent="" if t.has(Feature.BYTE_EXTREMA) else "S32")
        unset = [("PT",), ("PT",)] * t.has(Feature.EXTREMA_PREDICATES)
        t.arithmetic("VIMNMX", 0x048 | ones(81, 6), Unit.DUAL, (kind,), d, *unset, a, b, t.tests())
    else:
        unused = ones(77, 10) if t.since_blackwell else 0  # predicates, which nvdisasm ignores
        t.arithmetic("IMNMX", 0x017 | unused, Unit.DUAL, (SIGNEDNESS,), d, a, b, t.tests())

    shapes, addend = only(B_VARIES, 1, 5, 6), Source(C, negation="-")
    second = choice("b type", bits(74), "U8 S8")
    for mode, first in (("4A", "U8 S8"), ("? 2A.LO ? 2A.HI", "U16 S16")):
        suffixes = (choice("mode", bits(76, 2), mode), choice("a type", bits(73), first), second)
        t.arithmetic("IDP", 0x026, Unit.FMA, suffixes, d, a, b, addend, shapes=shapes)

    if t.has(Feature.ABSOLUTE_DIFFERENCE):
        operands = (d, t.may_set(), a, Source(B), c)
        t.arithmetic("VABSDIFF", 0x014, Unit.ALU, (SIGNEDNESS,), *operands, shapes=EITHER_VARIES)
        suffixes4 = (choice("type", bits(73), "U8 S8", silent="S8"), flag("ACC", 75))
        t.arithmetic("VABSDIFF4", 0x015, Unit.ALU, suffixes4, *operands, shapes=EITHER_VARIES)
