"""Conversions between number formats. Those that touch 64 bits have opcodes of their own."""

from dataclasses import replace

from relower.sass.columns import A, B, C
from relower.sass.fields import Field, bits
from relower.sass.syntax import Kind, Unit
from relower.sass.table.floating import real
from relower.sass.table.rows import (
    B_VARIES,
    EITHER_VARIES,
    FTZ,
    ROUNDING,
    Count,
    Source,
    Table,
    choice,
    flag,
    ones,
    only,
)

TO_INTEGER = choice("rounding", bits(78, 2), "- FLOOR CEIL TRUNC")
FLOAT_RESULT, FLOAT_SOURCE = bits(75, 3), bits(84, 3)
NO_A, NO_C = ones(24, 8), ones(64, 8)
FLOATS = {
    "? F16": replace(real(B, Kind.HALF), selector="- H1"),
    "? ? F32": real(B),
    "? ? ? F64": real(B, Kind.DOUBLE),
}


def describe(table: Table) -> None:
    _float_to_float(table)
    _float_to_integer(table)
    _integer_to_float(table)
    _packing(table)


def _words_of(modifier: str) -> Count:
    return lambda spellings: 2 if spellings[modifier].endswith("64") else 1


def _float_to_float(t: Table) -> None:
    for code, results, origin in (
        (0x104, "? F16 ? ? BF16", "? ? F32"),
        (0x104, "? ? F32", "? F16"),
        (0x110, "? ? ? F64", "? F16"),
        (0x110, "? ? ? F64", "? ? F32"),
        (0x110, "? F16 F32", "? ? ? F64"),
    ):
        unit = Unit.TRANSCENDENTAL if code == 0x104 else Unit.WIDE_CONVERSION
        suffixes = (FTZ, choice("to", FLOAT_RESULT, results), choice("from", FLOAT_SOURCE, origin), ROUNDING)
        t.arithmetic("F2F", code, unit, suffixes, t.result(_words_of("to")), FLOATS[origin])

    for number, (kind, source) in enumerate(FLOATS.items(), start=1):
        code, unit = (0x113, Unit.WIDE_CONVERSION) if source.count == 2 else (0x107, Unit.TRANSCENDENTAL)
        suffixes3 = (FTZ, choice("to", FLOAT_RESULT, kind, silent="F32"), TO_INTEGER)
        t.arithmetic("FRND", code | FLOAT_SOURCE.put(number), unit, suffixes3, t.result(source.count), source)


def _float_to_integer(t: Table) -> None:
    integer = Field(((72, 1), (75, 2)))
    for kind, source in FLOATS.items():
        for results in ("U8 S8 U16 S16 U32 S32", "? ? ? ? ? ? U64 S64"):
            is_wide = source.count == 2 or "64" in results
            code, unit = (0x111, Unit.WIDE_CONVERSION) if is_wide else (0x105, Unit.TRANSCENDENTAL)
            to, origin = choice("to", integer, results, silent="S32"), choice("from", FLOAT_SOURCE, kind, silent="F32")
            suffixes = (FTZ, to, origin, TO_INTEGER, flag("NTZ", 77))
            t.arithmetic("F2I", code, unit, suffixes, t.result(_words_of("to")), source)


def _integer_to_float(t: Table) -> None:
    integer = Field(((74, 1), (84, 2)))
    for kinds, source in (
        ("U8 S8", Source(B, selector="- B1 B2 B3")),
        ("? ? U16 S16", Source(B, selector="- H1")),
        ("? ? ? ? U32", Source(B)),
        ("? ? ? ? ? S32", Source(B, Kind.SIGNED)),
        ("? ? ? ? ? ? U64", Source(B, count=2)),
        ("? ? ? ? ? ? ? S64", Source(B, Kind.SIGNED, count=2)),
    ):
        for results in ("? F16 F32", "? ? ? F64"):
            is_wide = source.count == 2 or "64" in results
            code, unit = (0x112, Unit.WIDE_CONVERSION) if is_wide else (0x106, Unit.TRANSCENDENTAL)
            to, origin = choice("to", FLOAT_RESULT, results, silent="F32"), choice("from", integer, kinds, silent="S32")
            shapes = only(B_VARIES, 1, 5, 6) if source.selector else B_VARIES
            t.arithmetic("I2F", code, unit, (to, origin, ROUNDING), t.result(_words_of("to")), source, shapes=shapes)

    to, rounding = choice("to", FLOAT_RESULT, "? ? F32"), choice("rounding", bits(78, 2), "- ? ? RZ")
    for kinds, immediate in (("? ? ? ? U32", Kind.UNSIGNED), ("? ? ? ? ? S32", Kind.SIGNED)):
        suffixes = (to, choice("from", integer, kinds), rounding)
        t.arithmetic("I2FP", 0x045, Unit.ALU, suffixes, t.result(), Source(B, immediate))


def _packing(t: Table) -> None:
    d, a, b, c = t.result(), Source(A), Source(B, Kind.FLOAT), Source(C)
    relu, finite = flag("RELU", 75), flag("SATFINITE", 77)
    rounding = choice("rounding", bits(79, 2), "- ? ? RZ")
    suffixes = (finite, relu, choice("to", bits(76), "F16 BF16"), ".F32.PACK_AB", rounding)
    t.arithmetic("F2FP", 0x03E | NO_C, Unit.ALU, suffixes, d, a, b)

    registers = only(EITHER_VARIES, 1, 5, 6)
    single = (*suffixes[:3], ".F32.MERGE_C", rounding)
    t.arithmetic("F2FP", 0x03E | 1 << 78 | NO_A, Unit.ALU, single, d, b, c, shapes=registers)

    byte = choice("to", bits(76), "E5M2 E4M3")
    from_floats = (".SATFINITE", relu, byte, ".F32.PACK_AB_MERGE_C")
    t.arithmetic("F2FP", 0x03E | 0x48060 << 72, Unit.ALU, from_floats, d, a, b, c, shapes=registers)
    from_halves = (".SATFINITE", relu, byte, ".F16.UNPACK_B_MERGE_C")
    t.arithmetic("F2FP", 0x03E | 0x48022 << 72 | NO_A, Unit.ALU, from_halves, d, b, c, shapes=registers)
    to_halves = (relu, ".F16", choice("from", bits(73, 2), "? ? E5M2 E4M3"), ".UNPACK_B")
    t.arithmetic(
        "F2FP", 0x03E | 1 << 89 | NO_A | NO_C, Unit.ALU, to_halves, d, replace(b, selector="-"), shapes=registers
    )
    if t.since_hopper:  # in ptxas's code for an fp8 product
        upper = (*to_halves, choice("half", bits(88), "? H1", silent="H1"))
        source = replace(b, ending=".H1")
        t.arithmetic("F2FP", 0x03E | 1 << 89 | NO_A | NO_C, Unit.ALU, upper, d, source, shapes=only(B_VARIES, 1))

    narrow, integer = choice("to", bits(76, 2), "U8 S8 U16 S16"), Source(B, Kind.SIGNED)
    t.arithmetic("I2I", 0x038, Unit.ALU, (narrow, ".S32.SAT"), d, integer)
    clamp = choice("clamp", bits(74, 2), "- SAT SATRELU" if t.since_hopper else "SAT - SATRELU")
    # The part of C that is kept above the two results
    for kinds, kept in (("U8 S8 U16 S16", "- H1"), ("? ? ? ? U2 S2", "? ? ? 28"), ("? ? ? ? ? ? U4 S4", "? ? 24")):
        packed = (choice("to", bits(76, 3), kinds), ".S32", clamp)
        rest = (t.register(C, 64, reuse=4), choice(".c", bits(72, 2), kept))
        t.arithmetic("I2IP", 0x039, Unit.ALU, packed, d, a, integer, rest)
    bytes_ = (choice("to", bits(76), "U8 S8"), ".F32", choice("rounding", bits(78, 2), "- ? ? TRUNC"), flag("NTZ", 74))
    t.arithmetic(
        "F2IP", 0x043, Unit.ALU, bytes_, d, a, b, Source(C, is_spaced=True), shapes=only(EITHER_VARIES, 1, 3, 5, 6, 7)
    )
