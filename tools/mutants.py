"""Real faults, planted in correct ports. Sites come from the code and the port's own map, never from the checks."""

import random
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice, pairwise
from operator import itemgetter
from typing import TypeAlias

from relower.arch import SM120, TARGET_OF, Target
from relower.arch.isa import ISA_8X, Isa
from relower.containers.cubin import Cubin, Function, read_cubin
from relower.retarget import retarget
from relower.sass.access import accesses
from relower.sass.codec import decode, encode
from relower.sass.columns import (
    FIRST_PREDICATE,
    FORM,
    GUARD,
    GUARD_NEGATED,
    IMM,
    KEEP_ISSUING,
    NO_SIGNAL,
    OFFSET,
    PT,
    READ_SIGNAL,
    REUSE,
    RZ,
    STALL,
    WAITS,
    WRITE_SIGNAL,
    A,
    B,
    C,
    D,
)
from relower.sass.forms import FORMS, Form
from relower.sass.syntax import Kind, Trait, Unit
from relower.sass.text import parse, show

_INSTRUCTION_BITS = (1 << 105) - 1
_TEXTURE_FETCH = 0x19E0F0A30005815040C7B60  # TEX.SCR.LL, from sm_86 code
_NEARBY = 40
_ARITHMETIC = (Unit.ALU, Unit.DUAL, Unit.FMA)
_TRANSFERS = Trait.JUMPS | Trait.CALLS | Trait.RETURNS | Trait.ENDS


@dataclass(frozen=True)
class Subject:
    """One function, ported."""

    source: Cubin
    ported: Cubin
    blob: bytes
    number: int
    counterparts: list[int]

    @property
    def function(self) -> Function:
        return self.ported.functions[self.number]

    @property
    def target(self) -> Target:
        return TARGET_OF[self.ported.sm]

    @cached_property
    def old(self) -> list[list[int]]:
        """Up to the branch to itself that ends a function, which never runs."""
        rows = decode(self.source.functions[self.number].code, ISA_8X).tolist()
        return rows[: max(at for at, row in enumerate(rows) if form(row).mnemonic != "NOP")]

    @cached_property
    def rows(self) -> list[list[int]]:
        return decode(self.function.code, self.target.isa).tolist()

    @cached_property
    def uses(self) -> list[tuple[set[int], set[int]]]:
        """The registers that each row reads, and writes."""
        used = accesses(decode(self.function.code, self.target.isa))
        starts, registers, writes, _ = (each.tolist() for each in used)
        spans = [range(first, end) for first, end in pairwise(starts)]
        return [tuple({registers[k] for k in span if writes[k] == side} for side in (False, True)) for span in spans]

    def pairs(self) -> Iterator[tuple[int, list[int], int, list[int]]]:
        """Each source instruction that can run and its counterpart, with their places."""
        places = zip(range(len(self.old)), self.old, self.counterparts, strict=False)
        return ((origin, old, at, self.rows[at]) for origin, old, at in places if old[GUARD : GUARD + 2] != [PT, 1])

    def inserted(self) -> Iterator[tuple[int, list[int]]]:
        taken = set(self.counterparts)
        return ((at, self.rows[at]) for at in range(self.counterparts[len(self.old) - 1]) if at not in taken)

    def may_repeat(self, at: int) -> bool:
        """Whether the last instruction to write its results computed the same, so that it may be needless."""
        writers = (each for each in reversed(range(at)) if self.uses[each][1] & self.uses[at][1])
        computation = itemgetter(FORM, D, A, B, C)
        return any(computation(self.rows[each]) == computation(self.rows[at]) for each in islice(writers, 1))

    def line_after(self, at: int) -> Iterator[int]:
        """The rows that run next, up to a branch."""
        for later in range(at + 1, min(at + _NEARBY, len(self.rows))):
            yield later
            if form(self.rows[later]).has(_TRANSFERS):
                return

    def first_use(self, at: int, registers: set[int]) -> int | None:
        return next((later for later in self.line_after(at) if registers & set.union(*self.uses[later])), None)


@dataclass(frozen=True)
class Mutant:
    subject: Subject
    words: dict[int, int]  # by row
    changes: dict[str, object]  # to the function's other fields

    def cubin(self) -> Cubin:
        code, functions = bytearray(self.subject.function.code), list(self.subject.ported.functions)
        for at, word in self.words.items():
            code[16 * at : 16 * at + 16] = word.to_bytes(16, "little")
        functions[self.subject.number] = replace(self.subject.function, code=bytes(code), **self.changes)
        return replace(self.subject.ported, functions=tuple(functions))

    def __str__(self) -> str:
        rows = decode(self.cubin().functions[self.subject.number].code, self.subject.target.isa)
        edits = (f"{16 * at:#x}: `{show(self.subject.rows[at])}` to `{show(rows[at])}`" for at in self.words)
        return f"{self.subject.function.name[:60]} {'; '.join(edits)} {' '.join(self.changes)}".rstrip()


Plan: TypeAlias = Callable[[], Mutant]  # few of all the sites are used, so each is built late
Finder: TypeAlias = Callable[[Subject], Iterator[Plan]]
KINDS: dict[str, Finder] = {}
TIMING_KINDS: list[str] = []


def subjects(blob: bytes, target: Target = SM120, *, safe: bool) -> list[Subject]:
    result = retarget(blob, target, safe=safe)
    source, ported = read_cubin(blob), read_cubin(result.cubin)
    return [
        Subject(source, ported, result.cubin, number, (outcome.counterparts // 16).tolist())
        for number, outcome in enumerate(result.outcomes)
        if not outcome.refusal
    ]


def sample(kind: str, among: list[Subject], count: int) -> list[Mutant]:
    """Spread over as many functions as have a site."""
    chance = random.Random(kind)
    plans = [
        (chance.random() + rank, plan) for each in among for rank, plan in enumerate(_shuffled(kind, each, chance))
    ]
    return [plan() for _, plan in sorted(plans, key=lambda each: each[0])[:count]]


def _shuffled(kind: str, subject: Subject, chance: random.Random) -> list[Plan]:
    plans = list(KINDS[kind](subject))
    chance.shuffle(plans)
    return plans


def form(row: list[int]) -> Form:
    return FORMS[row[FORM]]


def _word(code: bytes, at: int) -> int:
    return int.from_bytes(code[16 * at : 16 * at + 16], "little")


def _edit(subject: Subject, edits: dict[int, dict[int, int]]) -> Plan:
    """Set columns of rows."""

    def plan() -> Mutant:
        rows = decode(subject.function.code, subject.target.isa)
        for at, columns in edits.items():
            rows[at, list(columns)] = list(columns.values())
        code = encode(rows)[0].tobytes()
        return Mutant(subject, {at: _word(code, at) for at in edits}, {})

    return plan


def _put(subject: Subject, at: int, word: int) -> Plan:
    """Put in an instruction, and keep the control bits."""
    control = _word(subject.function.code, at) & ~_INSTRUCTION_BITS
    return lambda: Mutant(subject, {at: control | word & _INSTRUCTION_BITS}, {})


@cache
def _nop(isa: Isa) -> int:
    return _word(encode(parse("NOP", isa)[None])[0].tobytes(), 0)


def kind(name: str, *, timing: bool = False) -> Callable[[Finder], Finder]:
    def register(finder: Finder) -> Finder:
        KINDS[name] = finder
        TIMING_KINDS.extend([name] * timing)
        return finder

    return register


def _left_unchanged(name: str, applies: Callable[[Form, list[int]], object]) -> None:
    """The source's word where the target needs another, though it may decode there."""

    @kind(f"unchanged word: {name}")
    def find(subject: Subject) -> Iterator[Plan]:
        for origin, old, at, _ in subject.pairs():
            word = _word(subject.source.functions[subject.number].code, origin)
            is_other = (word ^ _word(subject.function.code, at)) & _INSTRUCTION_BITS
            if is_other and applies(form(old), old) and not form(old).has(Trait.CONSTANT_OPERAND):
                yield _put(subject, at, word)


def _names_urz(each: Form, row: list[int]) -> bool:
    return any(operand.kind is Kind.UNIFORM and row[at] == RZ for at, operand in each.operands.items())


def _is_integer_atomic(each: Form) -> bool:
    return each["type"] in ("U32", "S32", "64") and each["operation"] != "CAS"


for _name, _applies in {
    "branch displacement": lambda each, _: each.has(Trait.JUMPS | Trait.CALLS | Trait.RETURNS),
    "URZ": lambda each, row: each.unit is Unit.UNIFORM and _names_urz(each, row),
    "BRA.DIV ~URZ": lambda each, _: each["~u"],
    "HFMA2.MMA": lambda each, _: each.mnemonic == "HFMA2.MMA",
    "MUFU.F16": lambda each, _: each.mnemonic == "MUFU" and each["f16"],
    "float or S64 atomic": lambda each, _: each.mnemonic in ("RED", "ATOM", "ATOMG") and each["type"][:2] in "F1F3F6S6",
    "RED address": lambda each, _: each.mnemonic == "RED" and _is_integer_atomic(each),
    "ATOM address": lambda each, _: each.mnemonic in ("ATOM", "ATOMG") and _is_integer_atomic(each),
    "ATOMS.POPC.INC": lambda each, _: each["operation"] == "POPC.INC.32",
    "WARPSYNC register": lambda each, _: each.mnemonic == "WARPSYNC" and each.kind(B) is Kind.REGISTER,
    "WARPSYNC mask": lambda each, row: each.mnemonic == "WARPSYNC" and each.kind(B) is Kind.UNSIGNED and row[B] != -1,
    "IMNMX": lambda each, _: each.mnemonic == "IMNMX",
    "REDUX.MIN or MAX": lambda each, _: each.mnemonic == "REDUX",
    "I2IP.SAT": lambda each, _: each.mnemonic == "I2IP",
    "MMA that is gone": lambda each, _: each.unit is Unit.INTEGER_MMA and not each["sp"],
}.items():
    _left_unchanged(_name, _applies)


@kind("unchanged word: texture fetch")
def _texture(subject: Subject) -> Iterator[Plan]:
    # Few subjects have textures, so the fetch takes a load's place.
    return (_put(subject, at, _TEXTURE_FETCH) for _, _, at, row in subject.pairs() if form(row).mnemonic == "LDG")


def _too_soon(
    name: str, on_sm12x: int, elsewhere: int, applies: Callable[[Form, Form, int, list[int]], object]
) -> None:
    """A read at a distance that gave wrong values on an RTX 50 card; on other Blackwell cards, one below ptxas's least.

    A distance of 0 plants nothing.
    """

    @kind(f"stall below its floor: {name}", timing=True)
    def find(subject: Subject) -> Iterator[Plan]:
        cycles = on_sm12x if subject.target.timing is SM120.timing else elsewhere
        for _, old, at, row in subject.pairs():
            idle = (row[WRITE_SIGNAL] == NO_SIGNAL) << old[WRITE_SIGNAL]  # a wait stays where its signal has gone
            for register in sorted(subject.uses[at][1]) if row[GUARD] == PT else ():
                later = subject.first_use(at, {register})
                if later is None or register not in subject.uses[later][0] or later - at > cycles:
                    continue
                is_timed = not any(subject.rows[each][WAITS] & ~idle for each in range(at + 1, later + 1))
                if is_timed and applies(form(row), form(subject.rows[later]), register, subject.rows[later]):
                    share, extra = divmod(cycles, later - at)
                    stalls = {each: share + (each - at < extra) for each in range(at, later)}
                    if max(stalls.values()) <= 15:
                        yield _edit(subject, {each: {STALL: stall, KEEP_ISSUING: 0} for each, stall in stalls.items()})


def _is_guard(one: Form, _: Form, register: int, row: list[int]) -> bool:
    return one.unit is Unit.DUAL and register == FIRST_PREDICATE + row[GUARD]


def _is_across_alus(one: Form, two: Form, register: int, _: list[int]) -> bool:
    return register < RZ and {one.unit, two.unit} == {Unit.ALU, Unit.DUAL}


_too_soon("arithmetic", 3, 3, lambda one, two, register, _: register < RZ and {one.unit, two.unit} <= {*_ARITHMETIC})
_too_soon("across ALUs", 4, 0, _is_across_alus)
_too_soon("guard", 12, 12, _is_guard)
_too_soon("HMMA", 19, 18, lambda one, two, *_: one.mnemonic == "HMMA" and two.unit in _ARITHMETIC)
_too_soon("fp64", 0, 7, lambda one, two, register, _: register < RZ and one.unit is two.unit is Unit.DOUBLE)
_too_soon("CREDUX", 0, 12, lambda one, *_: one.mnemonic == "CREDUX")


def _sole_waits(subject: Subject, side: int) -> Iterator[tuple[int, int]]:
    """A scoreboard's setter and the instruction that needs it, with no other wait that could do instead."""
    for at, row in enumerate(subject.rows):
        registers = subject.uses[at][side == WRITE_SIGNAL] & set(range(RZ))
        if row[side] == NO_SIGNAL or row[GUARD] != PT or not registers:
            continue
        later = next((each for each in subject.line_after(at) if subject.rows[each][WAITS]), None)
        if (
            later is not None
            and subject.rows[later][WAITS] == 1 << row[side]
            and later == subject.first_use(at, registers)
        ):
            needs = subject.uses[later][side == READ_SIGNAL] & registers
            if needs and (side == WRITE_SIGNAL or form(subject.rows[later]).unit in _ARITHMETIC):
                yield at, later


@kind("dropped wait for a result", timing=True)
def _dropped_wait(subject: Subject) -> Iterator[Plan]:
    return (_edit(subject, {later: {WAITS: 0}}) for _, later in _sole_waits(subject, WRITE_SIGNAL))


@kind("dropped wait for a source", timing=True)
def _dropped_release(subject: Subject) -> Iterator[Plan]:
    for at, later in _sole_waits(subject, READ_SIGNAL):
        if all(form(subject.rows[each]).mnemonic != "BAR" for each in range(at, later)):
            yield _edit(subject, {later: {WAITS: 0}})


@kind("dropped scoreboard", timing=True)
def _dropped_signal(subject: Subject) -> Iterator[Plan]:
    for at, later in _sole_waits(subject, WRITE_SIGNAL):
        if all(form(subject.rows[each]).unit is not form(subject.rows[at]).unit for each in range(at + 1, later)):
            yield _edit(subject, {at: {WRITE_SIGNAL: NO_SIGNAL, READ_SIGNAL: NO_SIGNAL}})


@kind("wait one cycle after its setter", timing=True)
def _early_wait(subject: Subject) -> Iterator[Plan]:
    return (_edit(subject, {at: {STALL: 1}}) for at, later in _sole_waits(subject, WRITE_SIGNAL) if later == at + 1)


@kind("stale reuse flag", timing=True)
def _stale_reuse(subject: Subject) -> Iterator[Plan]:
    for _, _, at, row in subject.pairs():
        following = subject.rows[at + 1]
        is_chain = row[D] == row[A] == following[A] != RZ and row[GUARD] == PT and row[STALL] <= 11
        forms = (form(row), form(following))
        if is_chain and all(
            each.unit in _ARITHMETIC and each.kind(A) is each.kind(D) is Kind.REGISTER for each in forms
        ):
            yield _edit(subject, {at: {REUSE: 1, KEEP_ISSUING: 1}})


@kind("illegal control bits", timing=True)
def _illegal_control(subject: Subject) -> Iterator[Plan]:
    return (_edit(subject, {at: {KEEP_ISSUING: 1}}) for _, _, at, row in subject.pairs() if row[STALL] > 11)


@kind("scoreboard on a fixed-latency MMA", timing=True)
def _mma_signal(subject: Subject) -> Iterator[Plan]:
    return (
        _edit(subject, {at: {WRITE_SIGNAL: 5}}) for _, _, at, row in subject.pairs() if form(row).mnemonic == "HMMA"
    )


@kind("dropped scoreboard of fp64 or IMMA", timing=True)
def _as_if_fixed(subject: Subject) -> Iterator[Plan]:
    """As in sm_100's code on a card where these take a varying time."""
    for at, later in _sole_waits(subject, WRITE_SIGNAL):
        units = [form(row).unit for row in subject.rows[at:later]]
        if units[0] in (Unit.DOUBLE, Unit.INTEGER_MMA) and units.count(units[0]) == 1:
            yield _edit(subject, {at: {WRITE_SIGNAL: NO_SIGNAL, READ_SIGNAL: NO_SIGNAL}})


@kind("DEPBAR count too high", timing=True)
def _loose_count(subject: Subject) -> Iterator[Plan]:
    return (_edit(subject, {at: {IMM: row[IMM] + 1}}) for _, _, at, row in subject.pairs() if form(row)["le"])


@kind("live register used as scratch")
def _live_scratch(subject: Subject) -> Iterator[Plan]:
    for at, row in subject.inserted():
        user = subject.rows[at + 1]
        columns = [each for each in (B, C) if form(user).kind(each) is Kind.REGISTER and user[each] == row[D]]
        if form(row).mnemonic == "LDC" and form(row)["size"] == "32" and columns and user[GUARD] == PT:
            touched = set.union(*subject.uses[at + 1])
            for later in subject.line_after(at + 1):
                for live in sorted(each for each in subject.uses[later][0] - touched if each < RZ):
                    yield _edit(subject, {at: {D: live}, at + 1: {columns[0]: live}})
                touched |= subject.uses[later][1]


def _constant_loads(subject: Subject) -> Iterator[tuple[int, list[int]]]:
    return ((at, row) for at, row in enumerate(subject.rows) if form(row).mnemonic in ("LDC", "LDCU") and row[D] != RZ)


@kind("wrong constant")
def _wrong_constant(subject: Subject) -> Iterator[Plan]:
    return (_edit(subject, {at: {OFFSET: row[OFFSET] + 8}}) for at, row in _constant_loads(subject))


@kind("constant at the source's offset")
def _unmoved_constant(subject: Subject) -> Iterator[Plan]:
    shift = subject.function.parameter_base - subject.source.functions[subject.number].parameter_base
    loads = (each for each in _constant_loads(subject) if each[1][OFFSET] >= subject.function.parameter_base > 0)
    return (_edit(subject, {at: {OFFSET: row[OFFSET] - shift}}) for at, row in loads)


def _rebased(name: str, by: int) -> None:
    @kind(name)
    def find(subject: Subject) -> Iterator[Plan]:
        shared = ((at, row) for _, _, at, row in subject.pairs() if form(row).has(Trait.SHARED_ACCESS))
        return (_edit(subject, {at: {OFFSET: row[OFFSET] + by}}) for at, row in shared)


_rebased("missed rebase", -0x400)
_rebased("double rebase", 0x400)


def _dropped(name: str, applies: Callable[[Form, list[int]], object], *, repeats: bool = False) -> None:
    @kind(f"dropped insertion: {name}")
    def find(subject: Subject) -> Iterator[Plan]:
        sites = (at for at, row in subject.inserted() if applies(form(row), row))
        return (_put(subject, at, _nop(subject.target.isa)) for at in sites if not (repeats and subject.may_repeat(at)))


_dropped("CGAERRBAR", lambda each, _: each.mnemonic == "CGAERRBAR")
_dropped("spill or reload", lambda each, _: each.mnemonic in ("STL", "LDL"))
_dropped("address scale", lambda each, _: each.mnemonic == "SHF" and each["direction"] == "L", repeats=True)
_dropped("step of a replacement", lambda each, _: each.mnemonic in ("LOP3", "VIMNMX", "IMNMX", "SEL", "PRMT", "IMMA"))


@kind("stale return address")
def _stale_return(subject: Subject) -> Iterator[Plan]:
    for _, old, at, row in subject.pairs():
        if (
            form(old).mnemonic == "MOV" == form(row).mnemonic
            and form(old).kind(B) is Kind.UNSIGNED
            and old[B] != row[B]
        ):
            yield _edit(subject, {at: {B: old[B]}})


@kind("stale jump table")
def _stale_table(subject: Subject) -> Iterator[Plan]:
    old, new = subject.source.functions[subject.number].literals, subject.function.literals
    for place in range(0, len(old), 4):
        if struct.unpack_from("<I", old, place) != struct.unpack_from("<I", new, place):
            literals = new[:place] + old[place : place + 4] + new[place + 4 :]
            yield lambda literals=literals: Mutant(subject, {}, {"literals": literals})


@kind("branch past its target")
def _overshoot(subject: Subject) -> Iterator[Plan]:
    for _, _, at, row in subject.pairs():
        if form(row).mnemonic == "BRA" and form(subject.rows[at + 1 + row[OFFSET] // 16]).mnemonic != "NOP":
            yield _edit(subject, {at: {OFFSET: row[OFFSET] + 16}})


@kind("inverted guard")
def _inverted_guard(subject: Subject) -> Iterator[Plan]:
    guarded = ((at, row) for at, row in enumerate(subject.rows) if row[GUARD] != PT and form(row).mnemonic != "NOP")
    return (_edit(subject, {at: {GUARD_NEGATED: 1 - row[GUARD_NEGATED]}}) for at, row in guarded)


@kind("one flipped bit")
def _flipped_bit(subject: Subject) -> Iterator[Plan]:
    chance = random.Random(subject.function.name)
    for _, _, at, row in subject.pairs():
        if form(row).mnemonic != "NOP":
            yield _put(subject, at, _word(subject.function.code, at) ^ 1 << chance.randrange(105))


@kind("register count too low")
def _few_registers(subject: Subject) -> Iterator[Plan]:
    highest = max(each for reads, writes in subject.uses for each in {0, *reads, *writes} if each < RZ)
    yield lambda: Mutant(subject, {}, {"registers": highest + 2})


@kind("no room for the reserved shared memory")
def _small_shared(subject: Subject) -> Iterator[Plan]:
    if size := subject.source.functions[subject.number].shared_size:
        yield lambda: Mutant(subject, {}, {"shared_size": size})
