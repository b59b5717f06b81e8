"""Atomic operations and fences."""

from collections.abc import Callable

from relower.backends.nvidia.accesses import LETTERS, address_text
from relower.backends.nvidia.branching import Brancher, expand_each
from relower.backends.nvidia.natives import Place, effect, native, size_suffix
from relower.backends.nvidia.pointers import is_atomic
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import F32, F64, I32, Type
from relower.ir.values import Value

# The machine's name, and the same in the IR
_OPERATIONS = {
    "add": ("ADD", Op.ADD),
    "and": ("AND", Op.AND),
    "or": ("OR", Op.OR),
    "xor": ("XOR", Op.XOR),
    "min": ("MIN", Op.SMIN),
    "max": ("MAX", Op.SMAX),
    "umin": ("MIN", Op.UMIN),
    "umax": ("MAX", Op.UMAX),
    "fadd": ("ADD", Op.FADD),
    "fmin": (None, Op.FMIN),
    "fmax": (None, Op.FMAX),
    "xchg": ("EXCH", None),
    "uinc_wrap": ("INC", None),
    "udec_wrap": ("DEC", None),
}


def lower_atomics(function: Function) -> None:
    used = {operand for each in function.instructions() for operand in each.operands}
    expand_each(function, is_atomic, lambda build, each: _fenced(build, each, each.result in used))


def fence(build: Builder, scope: str) -> None:
    effect(build, f"MEMBAR.SC.{scope}")
    if scope != "CTA":
        for text in ("ERRBAR", "CGAERRBAR", "CCTL.IVALL"):
            effect(build, text)


def _fenced(build: Brancher, atomic: Instruction, is_used: bool) -> list[Value]:
    address, *values = atomic.operands
    place, ordering = atomic.attributes["access"].place, atomic.attributes["ordering"]
    if place is Place.LOCAL or values[0].type.bits not in (8, 16, 32, 64):
        raise atomic.refusal("atomics need 8 to 64 bits of global or shared memory")
    is_swap = len(values) == 2
    # clang calls CUDA's relaxed atomicAdd sequentially consistent, and LLVM's own back end gives it no fence.
    is_fenced = ordering not in ("monotonic", "monotonic+monotonic") and (is_swap or ordering != "seq_cst")
    if is_fenced:
        fence(build, "SYS")
    if is_swap:
        expected, new = values
        if new.type.bits >= I32.bits:
            old = _swap(build, place, address, expected, new)
        else:
            old = _loop(
                build,
                place,
                address,
                new.type,
                lambda held: build.select(Term(build, held).eq(Term(build, expected)).value, new, held),
            )
        results = [old, Term(build, old).eq(Term(build, values[0])).value]
    else:
        results = [_update(build, atomic, place, is_used)]
    if is_fenced:
        fence(build, "SYS")
    return results


def _swap(build: Builder, place: Place, address: Value, expected: Value, new: Value) -> Value:
    size = size_suffix(new.type.size)
    if place is Place.SHARED:  # it reads both values as one vector
        text = f"ATOMS.CAS{size} {{0}}, [{{1}}], {{2}}, {{3}}"
        return effect(build, text, [new.type], address, expected, new, adjacent=True, polls=True)[0]
    text = f"ATOM{LETTERS[place]}.CAS{size}.STRONG.SYS PT, {{0}}, [{{1}}], {{2}}, {{3}}"
    return effect(build, text, [new.type], address, expected, new, adjacent=True, polls=True)[0]


def _has_instruction(name: str, bits: int, place: Place) -> bool:
    """Else it is a loop of compare-and-swap."""
    if bits < I32.bits:
        return False
    if place is Place.GLOBAL:
        return bits == 32 or not name.endswith("_wrap")
    return (bits == 32 and name != "fadd") or (name, place) == ("xchg", Place.SHARED)


def _update(build: Brancher, atomic: Instruction, place: Place, is_used: bool) -> Value:
    (address, value), name = atomic.operands, atomic.attributes["operation"]
    type = value.type
    if name in ("sub", "fsub"):
        name, value = name.replace("sub", "add"), build.negate(value)
    operation, _ = _OPERATIONS.get(name, (None, None))
    order = ".STRONG.SYS" if atomic.attributes.get("scope") == "SYS" else ".STRONG.GPU"
    if operation and _has_instruction(name, type.bits, place):
        kind = f".S{type.bits}" if name in ("min", "max") else size_suffix(type.size)
        kind = {F32: ".F32.FTZ.RN", F64: ".F64.RN"}[type] if name == "fadd" else kind
        if place is Place.GLOBAL and not is_used and name != "xchg":
            effect(build, f"REDG.E.{operation}{kind}{order} {address_text(place, 0)}, {{1}}", [], address, value)
            return value
        ending = " " if place is Place.SHARED else f"{order} PT, "
        text = f"ATOM{LETTERS[place]}.{operation}{kind}{ending}{{0}}, {address_text(place, 1)}, {{2}}"
        return effect(build, text, [type], address, value, polls=is_used)[0]
    return _loop(build, place, address, type, lambda held: _combine(build, atomic, name, held, value))


def _combine(build: Builder, atomic: Instruction, name: str, held: Value, value: Value) -> Value:
    a, b = Term(build, held), Term(build, value)
    if op := _OPERATIONS.get(name, (None, None))[1]:
        return build.op(op, held, value)
    if name.startswith("add."):  # of halves or bfloats, as PTX names them
        return native(build, f"HADD2{'.BF16_V2' * ('bf' in name)} {{0}}, {{1}}, {{2}}", value.type, held, value)
    match name:
        case "xchg":
            return value
        case "nand":
            return (~(a & b)).value
        case "uinc_wrap":
            return a.below(b).select(a + 1, 0).value
        case "udec_wrap":
            return (a.eq(0) | a.above(b)).select(b, a - 1).value
    raise atomic.refusal(f"an atomic {name} is not supported")


def _loop(build: Brancher, place: Place, address: Value, type: Type, update: Callable[[Value], Value]) -> Value:
    """Compare and swap until nobody came between. What is narrower than a word is done on the word that holds it."""
    word, shift = type.as_integer(max(type.bits, I32.bits)), None
    if type.bits < word.bits:
        whole = Term(build, address)
        address, shift = (whole & ~3).value, (whole.resize(I32.bits) & 3) << 3

    def part(held: Value) -> Value:
        return build.bitcast((Term(build, held) >> shift).resize(type.bits).value if shift else held, type)

    def attempt(guess: Value) -> tuple[Value, Value]:
        new = Term(build, build.bitcast(update(part(guess)), type.as_integer())).resize(word.bits)
        if shift:
            new = Term(build, guess) & ~(new.like(type.mask) << shift) | new << shift
        old = _swap(build, place, address, guess, new.value)
        return old, Term(build, old).eq(Term(build, guess)).value

    load = f"LD{LETTERS[place]}{size_suffix(word.size)} {{0}}, {address_text(place, 1)}"
    return part(build.until(effect(build, load, [word], address)[0], attempt))
