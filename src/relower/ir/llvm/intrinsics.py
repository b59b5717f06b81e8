"""LLVM's intrinsics, as operations or as short expansions. Any other call stays a call, for the back end to judge."""

import math
import re
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from operator import or_

from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import I16, I32, I64, POINTER, Kind, Type
from relower.ir.values import Value, constant, float_bits, uniform_bits

HINTS = ("llvm.lifetime.", "llvm.dbg.", "llvm.assume", "llvm.experimental.noalias.", "llvm.prefetch", "llvm.invariant.")

_VECTOR = re.compile(r"v([1-9]\d{0,4})([if])(16|32)").fullmatch
_UNARY = {"abs": Op.ABS, "ctpop": Op.CTPOP, "ctlz": Op.CTLZ, "cttz": Op.CTTZ, "fabs": Op.FABS, "sqrt": Op.FSQRT}
_BINARY = {"smin": Op.SMIN, "smax": Op.SMAX, "umin": Op.UMIN, "umax": Op.UMAX, "minnum": Op.FMIN, "maxnum": Op.FMAX}
_REDUCTIONS = {op.value: op for op in ops.BITWISE | ops.EXTREMES | {Op.ADD, Op.MUL, Op.FADD, Op.FMUL, Op.FMIN, Op.FMAX}}


def lower_call(
    build: Builder, callee: str, arguments: list[Value], result: Type | None, flags: set[str]
) -> list[Value]:
    """The results: none, one, or the two members of a struct."""
    match callee.split("."), arguments:
        case ["llvm", name, *_], [value, *_] if name in _UNARY:
            return [build.op(_UNARY[name], value)]
        case ["llvm", name, *_], _ if name in _BINARY:
            return [build.op(_BINARY[name], *arguments)]
        case ["llvm", name, "sat", _], _ if name in _SATURATING:
            return [_SATURATING[name](*(Term(build, value) for value in arguments)).value]
        case ["llvm", name, "with", "overflow", _], _:
            return [term.value for term in _with_overflow(name, *(Term(build, value) for value in arguments))]
        case ["llvm", name, *_], _ if name in _EXPANSIONS:
            as_bits = [Term(build, build.bitcast(value, value.type.as_integer())) for value in arguments]
            return [build.bitcast(_EXPANSIONS[name](*as_bits).value, arguments[0].type)]
        case ["llvm", "scmp" | "ucmp" as name, *_], [a, b] if result:
            above, below = (Term(build, build.compare(Condition(name[0] + way), a, b)) for way in ("gt", "lt"))
            return [(above.resize(result.bits) - below.resize(result.bits)).value]
        case ["llvm", "fmuladd", *_], [a, b, c]:  # LLVM lets it round twice
            return [build.op(Op.FADD, build.op(Op.FMUL, a, b), c)]
        case ["llvm", "is", "fpclass", _], [value, classes]:
            return [_is_of_class(build, value, uniform_bits(classes) or 0).value]
        case ["llvm", "expect", *_], [value, *_]:
            return [value]
        case ["llvm", "vector", "reduce", name, _], [*start, vector] if name in _REDUCTIONS:
            order = {"ordered": True} if start and (name == "fmul" or not flags & {"reassoc", "fast"}) else {}
            return [build.op(Op.REDUCE, vector, *start, type=vector.type.element, combine=_REDUCTIONS[name], **order)]
        case ["llvm", "vector", "partial", "reduce", "add", *_], [total, vector]:
            lanes = total.type.lanes
            for picks in (tuple(range(first, first + lanes)) for first in range(0, vector.type.lanes, lanes)):
                total = build.op(Op.ADD, total, build.op(Op.SHUFFLE, vector, vector, type=total.type, picks=picks))
            return [total]
        case ["llvm", "get", "active", "lane", "mask", *_], [first, end] if result:
            left = _SATURATING["usub"](Term(build, end), Term(build, first)).apply(
                Op.UMIN, min(result.lanes, end.type.mask)
            )
            count = build.splat(left.resize(16 if result.lanes < 1 << 16 else 32).value, result.lanes)
            return [build.compare(Condition.ULT, constant(count.type, range(result.lanes)), count)]
        case ["llvm", "experimental", "cttz", "elts", *_], [vector, _] if result:  # where a search loop stops
            lanes = vector.type.lanes
            numbers = Term(build, constant((I16 if lanes < 1 << 16 else I32).with_lanes(lanes), range(lanes)))
            hits = Term(build, vector) if vector.type.bits == 1 else Term(build, vector).ne(0)
            found = hits.select(numbers, lanes).value
            return [build.convert(build.op(Op.REDUCE, found, type=found.type.element, combine=Op.UMIN), result)]
        case ["llvm", "connex", "reduce", suffix], [pointer] if pointer.type == POINTER and (by := _VECTOR(suffix)):
            type = Type(Kind(by[2]), int(by[3]), int(by[1]))  # C passes a long vector by its address
            arguments = [build.load(pointer, type=type)]
        case ["llvm", "masked", "gather" | "load", *_], [place, mask, otherwise]:
            return [build.op(Op.GATHER, _each_lane(build, place, otherwise.type), mask, otherwise)]
        case ["llvm", "masked", "scatter" | "store", *_], [value, place, mask]:
            return list(build.produce(Op.SCATTER, [_each_lane(build, place, value.type), value, mask], []))
        case ["llvm", "memset" | "memcpy" | "memmove" as name, *_], [to, source, size, _]:
            return list(
                build.produce(Op.FILL if name == "memset" else Op.COPY, [to, source, build.convert(size, I64)], [])
            )
    return list(build.produce(Op.CALL, arguments, [result] if result else [], {"callee": callee}))


def _each_lane(build: Builder, place: Value, of: Type) -> Value:
    if place.type.lanes:
        return place
    return build.offset(build.splat(place, of.lanes), constant(of.as_integer(64), range(0, of.size, of.element_size)))


def _is_of_class(build: Builder, value: Value, classes: int) -> Term:
    """The bits of `classes`: signalling and quiet NaN, then from negative infinity to positive infinity."""
    width = value.type.bits
    bits, infinity = Term(build, build.bitcast(value, value.type.as_integer())), float_bits(math.inf, width)
    size, least_normal = bits & (1 << width - 1) - 1, infinity & -infinity
    bounds = (0, 1, least_normal, infinity, infinity + 1, infinity + least_normal // 2, 1 << width - 1)
    *numbers, signalling, quiet = ((size - low).below(high - low) for low, high in pairwise(bounds))
    is_negative = bits.less(0)
    tests = [signalling, quiet, *(t & is_negative for t in numbers[::-1]), *(t & ~is_negative for t in numbers)]
    return reduce(or_, (test for bit, test in enumerate(tests) if classes >> bit & 1), quiet.like(0))


def _with_overflow(name: str, a: Term, b: Term) -> tuple[Term, Term]:
    match name:
        case "uadd":
            total = a + b
            return total, total.below(a)
        case "usub":
            return a - b, a.below(b)
        case "sadd":
            total = a + b
            return total, ((total ^ a) & (total ^ b)).less(0)
        case "ssub":
            total = a - b
            return total, ((total ^ a) & (a ^ b)).less(0)
    low, high = a.wide_product(b, signed=name == "smul")
    return low, high.ne(low.sign_fill() if name == "smul" else 0)


def _saturate(name: str, limit: Callable[[Term], Term | int]) -> Callable[[Term, Term], Term]:
    def expand(a: Term, b: Term) -> Term:
        total, overflowed = _with_overflow(name, a, b)
        return overflowed.select(limit(a), total)

    return expand


def _signed_limit(a: Term) -> Term:
    return a.sign_fill() ^ (1 << a.bits - 1) - 1


_SATURATING = {
    "uadd": _saturate("uadd", lambda a: -1),
    "usub": _saturate("usub", lambda a: 0),
    "sadd": _saturate("sadd", _signed_limit),
    "ssub": _saturate("ssub", _signed_limit),
}


def _funnel_left(high: Term, low: Term, count: Term) -> Term:
    count = count.apply(Op.UREM, high.bits)
    return high << count | low >> 1 >> high.bits - 1 - count


def _funnel_right(high: Term, low: Term, count: Term) -> Term:
    count = count.apply(Op.UREM, high.bits)
    return low >> count | high << 1 << high.bits - 1 - count


def _reverse(value: Term, unit: int) -> Term:
    places = range(0, value.bits, unit)
    return reduce(or_, ((value >> place & (1 << unit) - 1) << value.bits - unit - place for place in places))


_EXPANSIONS: dict[str, Callable[..., Term]] = {
    "fshl": _funnel_left,
    "fshr": _funnel_right,
    "bswap": lambda value: _reverse(value, 8),
    "bitreverse": lambda value: _reverse(value, 1),
    "copysign": lambda size, sign: size ^ (size ^ sign) & 1 << size.bits - 1,
}
