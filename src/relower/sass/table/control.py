"""Branches, barriers, warp-wide operations and special registers."""

from relower.arch.isa import Feature
from relower.sass.columns import IMM, OFFSET, A, B, C, E, U
from relower.sass.fields import Field, bits
from relower.sass.syntax import Kind, Modifier, Omissible, Operand, Parts, Trait, Unit
from relower.sass.table.rows import B_VARIES, UNIFORM_FORM, Source, Table, always, choice, flag, ones, only, sign

# Those that compiled code reads. Each has the same number on every architecture that has it.
SPECIAL_REGISTERS = {
    0: "LANEID",
    3: "VIRTID",
    33: "TID.X",
    34: "TID.Y",
    35: "TID.Z",
    37: "CTAID.X",
    38: "CTAID.Y",
    39: "CTAID.Z",
    50: "SMEMSZ",
    56: "EQMASK",
    57: "LTMASK",
    58: "LEMASK",
    59: "GTMASK",
    60: "GEMASK",
    67: "VIRTUALSMID",
    80: "CLOCKLO",
    81: "CLOCKHI",
    82: "GLOBALTIMERLO",
    83: "GLOBALTIMERHI",
}


def describe(table: Table) -> None:
    _branches(table)
    _calls(table)
    _convergence(table)
    _barriers(table)
    _warp_wide(table)
    _special_registers(table)


def _number(column: int, where: Field) -> Parts:
    return (Operand(column, where, Kind.UNSIGNED),)


def displacement(t: Table, kind: Kind = Kind.TARGET) -> Parts:
    runs = ((16, 8), (34, 48)) if t.since_hopper else ((34, 48),)
    return (Operand(OFFSET, Field(runs, signed=True, shift=2), kind),)


def _branches(t: Table) -> None:
    u, when, target = t.uniform, t.may_test(), displacement(t)
    t.row("BRA", 0x947, Unit.CONTROL, (), when, target, traits=Trait.JUMPS)
    depends = Trait.JUMPS | Trait.MAY_FALL_THROUGH
    uniformly = (choice("when", bits(32, 2), "? U"), flag("ANY", 84))
    t.row("BRA", 0x947, Unit.CONTROL, uniformly if t.since_hopper else uniformly[:1], when, target, traits=depends)
    divergence = (choice("when", bits(32, 2), "? ? DIV CONV"),)
    lanes = (sign("~u", 82 if t.since_blackwell else 30, "~"), u.register(U, 24))
    t.row("BRA", 0x947, Unit.CONTROL, divergence, when, target, traits=depends)
    t.row("BRA", 0x947 | UNIFORM_FORM, Unit.CONTROL, divergence, when, lanes, target, traits=depends)

    base, computed = displacement(t, Kind.SIGNED), Trait.JUMPS | Trait.INDIRECT
    t.row("BRX", 0x949, Unit.CONTROL, (), when, (t.register(A, 24, 2), Omissible((" ", *base))), traits=computed)
    t.row(
        "BRXU",
        0x958 | UNIFORM_FORM,
        Unit.CONTROL,
        (),
        when,
        (u.register(A, 24, 2), Omissible((" ", *base))),
        traits=computed,
    )
    t.row("EXIT", 0x94D, Unit.CONTROL, (), when, traits=Trait.ENDS)
    t.row("BPT", 0x95C | 3 << 84, Unit.CONTROL, (".TRAP",), (Omissible(_number(IMM, bits(34, 3))),))
    t.row("NOP", 0x918, Unit.NONE)


def _calls(t: Table) -> None:
    when, address, target = t.may_test(), t.register(A, 24, 2), displacement(t)
    relative, absolute = (".REL", always("NOINC", 86)), (".ABS", always("NOINC", 86))
    outside = Trait.CALLS | Trait.ABSOLUTE
    t.row("CALL", 0x944, Unit.CONTROL, relative, when, target, traits=Trait.CALLS)
    t.row("CALL", 0x344, Unit.CONTROL, relative, when, (address, " ", *target), traits=Trait.CALLS | Trait.INDIRECT)
    t.row("CALL", 0x943, Unit.CONTROL, absolute, when, ("0x0",), traits=outside)  # the loader fills in the address
    t.row("CALL", 0x343, Unit.CONTROL, absolute, when, (address,), traits=outside | Trait.INDIRECT)
    returns, keep = Trait.RETURNS | Trait.INDIRECT, always("NODEC", 86)
    t.row("RET", 0x950, Unit.CONTROL, (".REL", keep), when, (address, " ", *target), traits=returns)
    t.row(
        "RET", 0x950, Unit.CONTROL, (always("ABS", 85), keep), when, (address, " 0x0"), traits=returns | Trait.ABSOLUTE
    )
    if t.since_hopper:
        t.row("LEPC", 0x94E, Unit.CLOCK, (), t.result(2), (Operand(OFFSET, bits(24, 58, signed=True), Kind.TARGET),))
    else:
        t.row("LEPC", 0x34E, Unit.CLOCK, (), t.result(2))


def _convergence(t: Table) -> None:
    when, barrier = t.may_test(), (Operand(E, bits(16, 4), Kind.BARRIER),)
    manner: Parts = (
        (choice("manner", bits(72, 2), "- RELIABLE RECONVERGENT"),) if t.has(Feature.RELIABLE_BARRIERS) else ()
    )
    join = (Operand(OFFSET, bits(34, 30, signed=True, shift=2), Kind.TARGET),)
    t.row("BSSY", 0x945, Unit.CONTROL, manner, when, barrier, join)
    t.row("BSYNC", 0x941, Unit.CONTROL, manner, when, barrier)
    t.row(
        "BREAK", 0x942, Unit.CONTROL, (flag("RELIABLE", 72),) if t.has(Feature.RELIABLE_BARRIERS) else (), when, barrier
    )
    saved = (Operand(E, bits(24, 4), Kind.BARRIER),)
    t.row("BMOV", 0x355, Unit.SPECIAL, (".32", flag("CLEAR", 84)), t.result(), saved)
    t.row("BMOV", 0x356, Unit.SPECIAL, (".32",), saved, (t.register(B, 32),))
    t.row("YIELD", 0x946, Unit.CONTROL, (), when)

    immediate = _number(B, bits(32, 32, signed=True))
    t.arithmetic("NANOSLEEP", 0x15D, Unit.CONTROL, (), when, Source(B), shapes=only(B_VARIES, 1, 4, 5))
    if t.since_hopper:
        t.row("WARPSYNC", 0x348, Unit.CONTROL, (flag("EXCLUSIVE", 85),), when, (t.register(B, 24),))
        t.row("WARPSYNC", 0x948, Unit.CONTROL, (".ALL",), when)
    else:
        t.row("WARPSYNC", 0x348, Unit.CONTROL, (flag("EXCLUSIVE", 86),), when, (t.register(B, 32),))
        t.row("WARPSYNC", 0x948, Unit.CONTROL, (), when, immediate)


def _barriers(t: Table) -> None:
    mode, deferred = bits(77, 2), flag("DEFER_BLOCKING", 80)
    threads, held = _number(C, bits(42, 12)), (t.register(B, 32),)
    number = _number(IMM, bits(54, 4))
    reducing = (choice("mode", mode, "? ? RED"), choice("operation", bits(74, 2), "POPC AND OR"), deferred)
    # One register can hold both: the count is then in its upper half.
    places = ((0xB1D, number, threads), (0x51D, held, threads), (0x91D, number, held), (0x31D, held, held))
    for code, which, count in places:
        optional = (Omissible(count),) if count is threads or (t.since_hopper and which is number) else count
        t.row("BAR", code, Unit.SYNC, (choice("mode", mode, "SYNC"), deferred), which, optional)
        t.row("BAR", code, Unit.SYNC, (choice("mode", mode, "? ARV"),), which, count)
        t.row("BAR", code, Unit.SYNC, reducing, which, optional, t.tests())
    # CUDA 11.0 names barrier 15, though a result belongs to no barrier.
    for unused in (0,) if t.since_hopper else (0, ones(54, 4)):
        code = 0x31C | 1 << 78 | unused
        t.row("B2R", code, Unit.SPECIAL, (".RESULT",), t.result(), t.may_set(), traits=Trait.NO_READ_SIGNAL)

    drained = (Omissible((Operand(B, bits(32, 6), Kind.SCOREBOARD_SET),)),)
    counted = (Operand(E, bits(44, 3), Kind.SCOREBOARD),)
    t.row("DEPBAR", 0x91A, Unit.SYNC, (always("LE", 47),), counted, _number(IMM, bits(38, 6)), drained)
    t.row("DEPBAR", 0x91A, Unit.SYNC, (), drained)


def _warp_wide(t: Table) -> None:
    u, a = t.uniform, (t.register(A, 24),)
    lanes = {False: (t.register(B, 32),), True: _number(B, bits(53, 5))}
    clamps = {False: (t.register(C, 64),), True: _number(C, bits(40, 13))}
    mode = choice("mode", bits(58, 2), "IDX UP DOWN BFLY")
    for code, lane, clamp in ((0x389, False, False), (0x589, False, True), (0x989, True, False), (0xF89, True, True)):
        t.row("SHFL", code, Unit.SHARED, (mode,), t.sets(), t.result(), a, lanes[lane], clamps[clamp])

    vote = (choice("mode", bits(72, 2), "ALL ANY EQ"),)
    t.row("VOTE", 0x806, Unit.DUAL, vote, (Omissible(t.result()),), t.sets(), t.tests())
    t.row("VOTEU", 0x886, Unit.UNIFORM_MOVE, vote, (Omissible(u.result()),), u.sets(), t.tests())

    traits, wide = Trait.NO_READ_SIGNAL, flag("U64", 73)
    value = (t.register(A, 24, lambda spellings: 2 if spellings["u64"] else 1),)
    t.row(
        "MATCH",
        0x3A1,
        Unit.SPECIAL,
        (choice("mode", bits(79), "ALL"), wide),
        t.sets(),
        t.result(),
        value,
        traits=traits,
    )
    t.row(
        "MATCH",
        0x3A1 | ones(81, 3),
        Unit.SPECIAL,
        (choice("mode", bits(79), "? ANY"), wide),
        t.result(),
        value,
        traits=traits,
    )
    operation = choice("operation", bits(78, 3), "AND OR XOR SUM MIN MAX", silent="AND")
    t.row("REDUX", 0x3C4, Unit.SPECIAL, (operation, flag("S32", 73)), u.result(), a, traits=traits)
    if t.has(Feature.COUPLED_REDUCTION):
        extremum = (choice("operation", bits(79), "MAX MIN"), flag("S32", 73))
        t.row("CREDUX", 0x2CC, Unit.TO_UNIFORM, extremum, u.result(), a, traits=traits)


def _special_registers(t: Table) -> None:
    names = dict(SPECIAL_REGISTERS)
    if t.since_hopper:
        names |= {2: "VIRTCFG", 48: "SWINLO", 47: "SWINHI", 136: "CgaCtaId"}
    if t.since_blackwell:
        names |= {138: "CgaSize"}
    spellings = {number: "SR_" + name for number, name in names.items()} | {255: "SRZ"}
    special = (Modifier("register", bits(72, 8), spellings, template="{}"),)
    t.row("S2R", 0x919, Unit.SPECIAL, (), t.result(), special)
    t.uniform.row("S2UR", 0x9C3, Unit.SPECIAL, (), t.uniform.result(), special)
    size = choice("size", bits(80), "32 64", silent="64")
    t.row("CS2R", 0x805, Unit.CLOCK, (size,), t.result(lambda spellings: int(spellings["size"]) // 32), special)
