"""Loads, stores, atomics and cache control."""

from collections.abc import Iterator
from dataclasses import replace

from relower.arch.isa import Feature
from relower.sass.columns import BANK, IMM, OFFSET, A, B, C, U
from relower.sass.fields import Field, bits
from relower.sass.syntax import Hidden, Kind, Modifier, Operand, Parts, Second, Spellings, Sum, Trait, Unit
from relower.sass.table.rows import UNIFORM_FORM, Table, always, choice, flag, ones

SIZES = "U8 S8 U16 S16 32 64 128"
SIZE = choice("size", bits(73, 3), SIZES, silent="32")
WIDE_ADDRESS = always("E", 72)
EVICTION = choice("eviction", bits(84, 3), "EF - EL LU EU NA")
PREFETCHES = "- LTC64B LTC128B LTC256B"
STORE_ORDERS = "- ? ? ? ? STRONG.SM ? STRONG.GPU MMIO.GPU ? STRONG.SYS ? MMIO.SYS"
STORE_ORDER = choice("order", bits(77, 4), STORE_ORDERS)
LOAD_ORDER = Modifier("order", STORE_ORDER.field, {**STORE_ORDER.spellings, 4: "CONSTANT"})
ATOMIC_ORDER = choice("order", bits(77, 4), "? ? ? ? ? STRONG.SM ? STRONG.GPU ? ? STRONG.SYS")
SCALE = choice("scale", bits(78, 2), "- X4 X8 X16")
OPERATIONS = "ADD MIN MAX INC DEC AND OR XOR"
DISPLACEMENT = bits(40, 24, signed=True)
NARROW_INDEX = choice("index", bits(90), "U32")
WHOLE_DISPLACEMENT = bits(32, 32, signed=True)
NO_PREDICATE = ones(81, 3)


def describe(table: Table) -> None:
    _constant(table)
    _global(table)
    _local(table)
    _shared(table)
    _global_atomics(table)
    _shared_atomics(table)
    _asynchronous(table)
    _caches(table)


def data_words(spellings: Spellings) -> int:
    return {"64": 2, "128": 4}.get(spellings["size"], 1)


def atomic_words(spellings: Spellings) -> int:
    return 2 if "64" in spellings["type"] else 1


def _offset(where: Field = DISPLACEMENT, column: int = OFFSET) -> Parts:
    return (Operand(column, where, Kind.SIGNED),)


def flat(t: Table, where: Field = DISPLACEMENT) -> Parts:
    """A 64-bit address with no descriptor."""
    return ("[", Sum(((t.register(A, 24, 2),), _offset(where))), "]")


def _described(t: Table, low: int, offset: Parts | None = None) -> Parts:
    """A 64-bit address with its cache descriptor, which sm_8x text shows only when the program chose it."""
    descriptor: Parts = ("desc[", t.uniform.register(U, low, 2), "]")
    chosen = Modifier("policy", bits(101), {0: "", 1: "chosen"}, template="")
    descriptor = descriptor if t.since_hopper else (Hidden(descriptor, unless="policy"),)
    return (chosen, *descriptor, "[", Sum(((t.register(A, 24, 2), ".64"), offset or _offset()), always=True), "]")


def _based(t: Table, low: int) -> Iterator[tuple[int, Parts]]:
    """A uniform pair plus a 32-bit or a 64-bit register, with no descriptor: each row's bits and its address."""
    based = Modifier("uniform", bits(76), {0: "added"}, template="", silent="added")
    rest = ((t.uniform.register(U, low, 2),), _offset())
    for form, index in ((1 << 90, (t.register(A, 24, 2), ".64")), (0, (t.register(A, 24), NARROW_INDEX))):
        address = Sum((index, *rest), kept=1, always=True, bare=not t.since_hopper)
        yield UNIFORM_FORM | form, (based, "[", address, "]")


def _windowed(t: Table, uniform_at: int | None, *scale: Modifier, signed: bool = False) -> Parts:
    """A 32-bit address in shared or local memory."""
    base: Parts = (t.register(A, 24), *scale)
    if uniform_at is None:
        return ("[", Sum((base, _offset()), signed=signed), "]")
    return ("[", Sum((base, (t.uniform.register(U, uniform_at),), _offset()), kept=1, always=True), "]")


def _constant(t: Table) -> None:
    u, traits = t.uniform, Trait.CONSTANT_OPERAND
    size = choice("size", bits(73, 3), "U8 S8 U16 S16 32 64", silent="32")

    def constant(*terms: Parts, always: bool = False) -> Parts:
        return ("c[", Operand(BANK, bits(54, 5), Kind.UNSIGNED), "][", Sum(terms, always=always, signed=True), "]")

    offset = _offset(bits(38, 16, signed=True))
    t.row(
        "LDC",
        0xB82,
        Unit.CONSTANT,
        (size,),
        t.result(data_words),
        constant((t.register(A, 24),), offset),
        traits=traits,
    )
    d, index = u.result(data_words), (u.register(A, 24),)
    if t.isa.uniform_load == "LDCU":
        address = constant(index, _offset(bits(37, 17, signed=True)))
        u.row(
            "LDCU",
            0x7AC | UNIFORM_FORM,
            Unit.UNIFORM_CONSTANT,
            (SIZE,),
            d,
            address,
            traits=traits | Trait.NO_READ_SIGNAL,
        )
    else:
        u.row("ULDC", 0xAB9, Unit.UNIFORM_CONSTANT, (size,), d, constant(offset), traits=traits)
        u.row(
            "ULDC",
            0xABB | UNIFORM_FORM,
            Unit.UNIFORM_CONSTANT,
            (size,),
            d,
            constant(index, offset, always=True),
            traits=traits,
        )


def _global(t: Table) -> None:
    described = UNIFORM_FORM | 1 << 76 | 1 << 90
    load = (WIDE_ADDRESS, EVICTION, choice("prefetch", bits(68, 2), PREFETCHES), SIZE, LOAD_ORDER)
    d = t.result(data_words)
    t.row("LDG", 0x981 | described | NO_PREDICATE, Unit.MEMORY, load, d, _described(t, 32))
    t.row("LDG", 0x381 | NO_PREDICATE, Unit.MEMORY, load, d, flat(t))
    t.row("LD", 0x980 | described, Unit.MEMORY, load, d, _described(t, 32))
    store, data = (WIDE_ADDRESS, EVICTION, SIZE, STORE_ORDER), (t.register(B, 32, data_words),)
    t.row("STG", 0x986 | described, Unit.MEMORY, store, _described(t, 64), data)
    t.row("STG", 0x386, Unit.MEMORY, store, flat(t), data)
    t.row("ST", 0x985 | described, Unit.MEMORY, store, _described(t, 64), data)
    t.row("LD", 0x980, Unit.MEMORY, load, d, flat(t, WHOLE_DISPLACEMENT))
    t.row("ST", 0x385, Unit.MEMORY, store, flat(t, WHOLE_DISPLACEMENT), (t.register(B, 64, data_words),))
    space = choice("space", bits(73, 2), "G L S" + " D" * t.since_hopper)
    t.row("QSPC", 0x3AA, Unit.MEMORY, (WIDE_ADDRESS, space), t.sets(), t.result(), flat(t))
    for form, address in _based(t, 32):
        t.row("LDG", 0x981 | form | NO_PREDICATE, Unit.MEMORY, load, d, address)
        t.row("LD", 0x980 | form, Unit.MEMORY, load, d, address)
        t.row("QSPC", 0x9AA | form, Unit.MEMORY, (WIDE_ADDRESS, space), t.sets(), t.result(), address)
    for form, address in _based(t, 64):
        t.row("STG", 0x986 | form, Unit.MEMORY, store, address, data)
        t.row("ST", 0x985 | form, Unit.MEMORY, store, address, data)


def _local(t: Table) -> None:
    suffixes, d, data = (EVICTION, SIZE), t.result(data_words), (t.register(B, 32, data_words),)
    t.row("LDL", 0x983, Unit.MEMORY, suffixes, d, _windowed(t, None))
    t.row("LDL", 0x983 | UNIFORM_FORM, Unit.MEMORY, suffixes, d, _windowed(t, 32))
    t.row("STL", 0x387, Unit.MEMORY, suffixes, _windowed(t, None), data)
    t.row("STL", 0x987 | UNIFORM_FORM, Unit.MEMORY, suffixes, _windowed(t, 64), data)


def _shared(t: Table) -> None:
    d, data, traits = t.result(data_words), (t.register(B, 32, data_words),), Trait.SHARED_ACCESS
    t.row("LDS", 0x984, Unit.SHARED, (SIZE,), d, _windowed(t, None, SCALE), traits=traits)
    t.row("LDS", 0x984 | UNIFORM_FORM, Unit.SHARED, (SIZE,), d, _windowed(t, 32, SCALE), traits=traits)
    t.row("STS", 0x388, Unit.SHARED, (SIZE,), _windowed(t, None, SCALE), data, traits=traits)
    t.row("STS", 0x988 | UNIFORM_FORM, Unit.SHARED, (SIZE,), _windowed(t, 64, SCALE), data, traits=traits)
    suffixes = (".16", choice("order", bits(78, 2), "M88 MT88"), choice("matrices", bits(72, 2), "1 2 4", silent="1"))
    matrices = t.result(lambda spellings: int(spellings["matrices"]))
    t.row("LDSM", 0x83B, Unit.SHARED, suffixes, matrices, _windowed(t, None, signed=True), traits=traits)
    t.row("LDSM", 0x83B | UNIFORM_FORM, Unit.SHARED, suffixes, matrices, _windowed(t, 32), traits=traits)
    t.row("MOVM", 0x23A, Unit.SHARED, (".16.MT88",), t.result(), (t.register(A, 24),))


def _global_atomics(t: Table) -> None:
    d, data = t.result(atomic_words), (t.register(B, 32, atomic_words),)
    # The bits that say "64-bit address with a descriptor" had to make room for sm_12x's wider uniform registers.
    reduction_form = UNIFORM_FORM | 1 << 90 | 1 << (81 if t.since_blackwell else 71)
    offset = _offset(bits(40, 23, signed=True) if t.since_blackwell else DISPLACEMENT)
    for is_float in (False, True):
        form = UNIFORM_FORM | (1 << 63 | 1 << (90 if is_float else 76) if t.since_blackwell else 3 << 70)
        generic, to_global, reduction = (0x9A2, 0x9A3, 0x9A6) if is_float and t.since_hopper else (0x98A, 0x9A8, 0x98E)
        operations = "ADD" if is_float else OPERATIONS
        tail = (EVICTION, _atomic_type(t, is_float), ATOMIC_ORDER)
        suffixes = (WIDE_ADDRESS, choice("operation", bits(87, 3), operations), *tail)
        t.row(
            "REDG" if t.since_hopper else "RED",
            reduction | reduction_form,
            Unit.MEMORY,
            suffixes,
            _described(t, 64),
            data,
        )
        operation = (
            choice("operation", bits(87, 3), operations)
            if is_float
            else choice("operation", bits(87, 4), operations + " EXCH")
        )
        suffixes, operands = (WIDE_ADDRESS, operation, *tail), (t.sets(), d, _described(t, 64, offset), data)
        t.row("ATOM", generic | form, Unit.MEMORY, suffixes, *operands, traits=Trait.PREDICATE_WITH_READS)
        t.row("ATOMG", to_global | form, Unit.MEMORY, suffixes, *operands)

    tail = (EVICTION, choice("type", bits(73, 3), "U32 S32 64", silent="U32"), ATOMIC_ORDER)
    swap = (t.sets(), d, flat(t), data, (t.register(C, 64, atomic_words),))
    t.row(
        "ATOM",
        0x38B,
        Unit.MEMORY,
        (WIDE_ADDRESS, choice("operation", bits(87), "CAS"), *tail),
        *swap,
        traits=Trait.PREDICATE_WITH_READS,
    )
    t.row("ATOMG", 0x3A9, Unit.MEMORY, (WIDE_ADDRESS, choice("operation", bits(87), "CAS"), *tail), *swap)


def _atomic_type(t: Table, is_float: bool) -> Modifier:
    if not is_float:
        return choice("type", bits(73, 3), "U32 S32 64 " + ("S64" if t.since_hopper else "? ? S64"), silent="U32")
    values = (9, 0, 15) if t.since_hopper else (3, 4, 6)
    return Modifier("type", bits(73, 4), dict(zip(values, ("F32.FTZ.RN", "F16x2.RN", "F64.RN"), strict=True)))


def _shared_atomics(t: Table) -> None:
    d, data, traits = t.result(atomic_words), (t.register(B, 32, atomic_words),), Trait.SHARED_ACCESS
    kind = choice("type", bits(73, 2), "U32 S32 64", silent="U32")
    plain, with_uniform = _windowed(t, None, SCALE), _windowed(t, 64, SCALE)
    suffixes = (choice("operation", bits(87, 4), OPERATIONS + " EXCH"), kind)
    t.row("ATOMS", 0x38C, Unit.SHARED, suffixes, d, plain, data, traits=traits)
    if not t.since_hopper:  # CUDA 11.0 names RZ in the unused third slot
        t.row("ATOMS", 0x38C | ones(64, 8), Unit.SHARED, suffixes, d, plain, data, traits=traits)
    t.row("ATOMS", 0x98C | UNIFORM_FORM, Unit.SHARED, suffixes, d, with_uniform, data, traits=traits)

    swap = (plain, data, (t.register(C, 64, atomic_words),))
    operation = choice("operation", bits(87, 2), "CAS" if t.has(Feature.SPIN_INTO_PREDICATE) else "CAS ? ? CAST.SPIN")
    t.row("ATOMS", 0x38D, Unit.SHARED, (operation, kind), d, *swap, traits=traits)
    if t.has(Feature.SPIN_INTO_PREDICATE):
        spin = choice("operation", bits(87, 2), "? ? ? CAST.SPIN")
        t.row("ATOMS", 0x58D, Unit.SHARED, (spin, kind), t.sets(), *swap, traits=traits)

    count = Modifier("operation", bits(87, 4), {11 if t.since_hopper else 10: "POPC.INC.32"})
    t.row("ATOMS", 0xF8C | UNIFORM_FORM, Unit.SHARED, (count,), t.result(), with_uniform, traits=traits)
    if not t.since_hopper:
        arrive = Modifier("operation", bits(87, 4), {9: "ARRIVE.64"})
        t.row("ATOMS", 0xF8C | UNIFORM_FORM | 1 << 74, Unit.SHARED, (arrive,), t.result(2), with_uniform, traits=traits)
        t.row(
            "ARRIVES", 0x9B0 | UNIFORM_FORM | 5 << 73, Unit.MEMORY, (".LDGSTSBAR.64",), _windowed(t, 64), traits=traits
        )


def _asynchronous(t: Table) -> None:
    if t.since_blackwell:
        form, prefetch, size = 1 << 83, bits(72, 2), choice("size", bits(74, 2), "32 64 128", silent="32")
    else:
        form, prefetch, size = 1 << 70, bits(71, 2), choice("size", bits(73, 3), "? ? ? ? 32 64 128", silent="32")
    suffixes = (
        ".E",
        choice("bypass", bits(81), "BYPASS -"),
        EVICTION,
        choice("prefetch", prefetch, PREFETCHES),
        size,
        flag("ZFILL", 82),
    )
    shared_offset, offset = _offset(bits(44, 20, signed=True)), _offset(bits(32, 12, signed=True), IMM)
    destination: Parts = ("[", Sum(((t.register(B, 16),), shared_offset), signed=True), "]")
    operands = (destination, _described(t, 64, offset), t.may_test())
    t.row("LDGSTS", 0xFAE | UNIFORM_FORM | form | 1 << 76, Unit.MEMORY, suffixes, *operands, traits=Trait.SHARED_ACCESS)
    if not t.since_hopper:  # the targets' ptxas writes this form too, but with registers that it never fills
        pair = replace(t.uniform.register(U, 64, 2), may_be_zero=False)
        staged = Modifier("stage", bits(101), {1: "added"}, template="", silent="added")
        destination = ("[", Sum(((t.register(B, 16),), (pair,), shared_offset), kept=1, always=True), "]")
        source = ("desc[", Second(pair), "][", Sum(((t.register(A, 24, 2), ".64"), offset), always=True), "]")
        code, operands = 0xDAE | UNIFORM_FORM | form | 1 << 76, (destination, (staged, *source), t.may_test())
        t.row("LDGSTS", code, Unit.MEMORY, suffixes, *operands, traits=Trait.SHARED_ACCESS)
    t.row("LDGDEPBAR", 0x9AF, Unit.MEMORY)


def _caches(t: Table) -> None:
    operation = choice("operation", bits(87, 4), "PF1 PF2 WB IV ? RS ? ? ? PML2 DML2 RML2")
    t.row("CCTL", 0x98F, Unit.MEMORY, (WIDE_ADDRESS, operation), flat(t, WHOLE_DISPLACEMENT))
    t.row("CCTLL", 0x990, Unit.MEMORY, (choice("operation", bits(87, 4), "PF1 PF2"),), _windowed(t, None))
    t.row("CCTL", 0x98F | ones(24, 8), Unit.SYNC, (choice("operation", bits(87, 4), "? ? ? ? IVALL"),))
    suffixes = (choice("order", bits(79, 2), "SC ALL"), choice("scope", bits(76, 3), "CTA SM GPU SYS ? VC"))
    t.row("MEMBAR", 0x992, Unit.SYNC, suffixes)
    t.row("ERRBAR", 0x9AB, Unit.SYNC)
    if t.since_hopper:
        t.row("CGAERRBAR", 0x5AB, Unit.SYNC)
