"""Intrinsics that compute. The approximate ones give the bits that ptxas's sequences give."""

import math

from relower.backends.nvidia.conversions import TO_FLOAT, convert, flushed, saturated, whole_number
from relower.backends.nvidia.division import refine_inverse_root
from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.natives import fused, native
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import F16, F32, F64, I1, I32, I64
from relower.ir.values import Value, constant, uniform_bits
from relower.legalize.rewriter import Replacement, Rewriter

MATHEMATICS = Handlers()
_ROUNDINGS = {"floor": "rm", "ceil": "rp", "trunc": "rz", "rint": "rn", "nearbyint": "rn", "roundeven": "rn"}
_FORMATS = {"i": "s32", "ui": "u32", "ll": "s64", "ull": "u64", "f": "f32", "d": "f64"}


@MATHEMATICS.of(r"(?:fma|fmuladd)\.(?:v?\d*f\d\d|rn\.[fd])")
def _fused(build: Builder, call: Instruction) -> Value:
    return fused(build, *call.operands)


@MATHEMATICS.of(rf"({'|'.join(_ROUNDINGS)})\.(?:v?\d*f\d\d|f|d)")
def _round(build: Builder, call: Instruction, name: str) -> Value:
    return _rounded(build, call.operands[0], _ROUNDINGS[name])


def _rounded(build: Builder, x: Value, way: str) -> Value:
    return build.convert(whole_number(build, build.convert(x, F32 if x.type == F16 else x.type), way), x.type)


@MATHEMATICS.of(r"(sqrt|div|add|mul|fmin|fmax)(?:\.rn)?\.[fd]")
def _rounded_to_nearest(build: Builder, call: Instruction, name: str) -> Value:
    return build.op(Op(name if name[0] == "f" else "f" + name), *call.operands)


@MATHEMATICS.of(r"rcp\.rn\.[fd]")
def _reciprocal(build: Builder, call: Instruction) -> Value:
    return build.op(Op.FDIV, constant(call.result.type, 1), *call.operands)


@MATHEMATICS.of(r"(add|mul|fma)\.(r[nmpz])(\.ftz)?\.([fd])")
def _directed(build: Builder, call: Instruction, name: str, rounding: str, flush: str | None, size: str) -> Value:
    mnemonic = f"{size}{name}{flush or ''}".upper() + TO_FLOAT[rounding]
    return native(
        build, mnemonic + " {0}, {1:m}, {2:f}" + ", {3:f}" * (name == "fma"), call.result.type, *call.operands
    )


@MATHEMATICS.of(r"round\.v?\d*f\d\d")
def _round_away(build: Builder, call: Instruction) -> Value:
    x = build.convert(call.operands[0], F32 if call.result.type == F16 else call.result.type)
    bits, half = (Term(build, build.bitcast(each, x.type.as_integer())) for each in (x, constant(x.type, 0.5)))
    step = build.bitcast((bits & 1 << bits.bits - 1 | half).value, x.type)
    total = native(build, f"{'D' if x.type == F64 else 'F'}ADD.RZ {{0}}, {{1:m}}, {{2}}", x.type, x, step)
    return build.convert(_rounded(build, total, "rz"), call.result.type)


@MATHEMATICS.of(r"round\.[fd]")
def _round_to_even(build: Builder, call: Instruction) -> Value:
    """NVVM's is not C's: LLVM's own back end makes it cvt.rni."""
    return _rounded(build, call.operands[0], "rn")


@MATHEMATICS.of(r"saturate\.f")
def _saturate(build: Builder, call: Instruction) -> Value:
    return saturated(build, *call.operands)


@MATHEMATICS.of(r"(u?i|u?ll|[fd])2(u?i|u?ll|[fd])\.(r[nmpz])")
def _convert(build: Builder, call: Instruction, kind: str, to: str, rounding: str) -> Replacement:
    return convert(build, call.operands[0], _FORMATS[kind], _FORMATS[to], rounding + "i" * (to not in "fd"))


@MATHEMATICS.of(r"f2h\.rn")
def _to_half(build: Builder, call: Instruction) -> Replacement:
    return convert(build, call.operands[0], "f32", "f16", "rn")


@MATHEMATICS.of(r"d2i\.(lo|hi)")
def _word(build: Builder, call: Instruction, which: str) -> Value:
    return build.split(build.bitcast(call.operands[0], I64))[which == "hi"]


@MATHEMATICS.of(r"lohi\.i2d")
def _from_words(build: Builder, call: Instruction) -> Value:
    return build.bitcast(build.merge(*call.operands), F64)


@MATHEMATICS.of(r"convert\.(from|to)\.fp16\.f\d\d")
def _stored_half(build: Builder, call: Instruction, way: str) -> Value:
    (value,), type = call.operands, call.result.type
    return (
        build.convert(build.bitcast(value, F16), type)
        if way == "from"
        else build.bitcast(build.convert(value, F16), type)
    )


@MATHEMATICS.of(r"fabs\.(?:f\d\d|f|d)")
def _magnitude(build: Builder, call: Instruction) -> Value:
    return build.op(Op.FABS, *call.operands)


@MATHEMATICS.of(r"(ex2|lg2|rcp|rsqrt|sqrt)\.approx\.ftz\.f(?:32)?")
def _approximate(build: Builder, call: Instruction, name: str) -> Value:
    return native(build, f"MUFU.{name.upper().replace('RSQRT', 'RSQ')} {{0}}, {{1:m}}", F32, *call.operands)


@MATHEMATICS.of(r"(lg2|rsqrt|sqrt)\.approx\.f(?:32)?")
def _approximate_subnormal(build: Builder, call: Instruction, name: str) -> Value:
    """The hardware flushes a subnormal source, so that is scaled by 2^24."""
    (x,) = call.operands
    is_tiny = _is_subnormal(build, x)
    result = native(build, f"MUFU.{name.upper().replace('RSQRT', 'RSQ')} {{0}}, {{1}}", F32, _scaled(build, is_tiny, x))
    op, by = {"lg2": (Op.FADD, -24), "rsqrt": (Op.FMUL, 2**12), "sqrt": (Op.FMUL, 2**-12)}[name]
    return build.select(is_tiny, build.op(op, result, constant(F32, by)), result)


@MATHEMATICS.of(r"tanh\.approx\.f(?:32)?")
def _hyperbolic_tangent(build: Builder, call: Instruction) -> Value:
    return native(build, "MUFU.TANH {0}, {1}", F32, *call.operands)


@MATHEMATICS.of(r"(rcp\.approx|div\.full)(\.ftz)?(?:\.f)?")
def _quotient_of_any_size(build: Builder, call: Instruction, name: str, flush: str) -> Value:
    """Both are scaled where the divisor or its reciprocal is subnormal."""
    a, b = [constant(F32, 1), *call.operands][-2:]
    is_huge = build.compare(Condition.OGT, build.op(Op.FABS, b), constant(F32, 2.0**126))
    scale = build.select(is_huge, constant(F32, 0.25), constant(F32, 1))
    if not flush:
        scale = build.select(_is_subnormal(build, b), constant(F32, 2**24), scale)
    product = f"FMUL{flush.upper()} {{0}}, {{1}}, {{2}}"
    a, b = (native(build, product, F32, each, scale) for each in (a, b))
    return native(build, product, F32, native(build, "MUFU.RCP {0}, {1}", F32, b), a)


@MATHEMATICS.of(r"div\.approx(\.ftz)?\.f")
def _approximate_quotient(build: Builder, call: Instruction, flush: str | None) -> Value:
    a, b = call.operands
    if not flush:
        a, b = (_scaled(build, _is_subnormal(build, call.operands[1]), each) for each in (a, b))
    inverse = native(build, "MUFU.RCP {0}, {1:m}", F32, b)
    return native(build, f"FMUL{'.FTZ' * bool(flush)} {{0}}, {{1}}, {{2:f}}", F32, inverse, a)


def _is_subnormal(build: Builder, x: Value) -> Value:
    return build.compare(Condition.OLT, build.op(Op.FABS, x), constant(F32, 2.0**-126))


def _scaled(build: Builder, where: Value, x: Value) -> Value:
    return build.select(where, build.op(Op.FMUL, x, constant(F32, 2**24)), x)


@MATHEMATICS.of(r"(sin|cos)\.approx(?:\.ftz)?\.f(?:32)?")
def _wave(build: Builder, call: Instruction, name: str) -> Value:
    turns = native(build, "FMUL.RZ {0}, {1:m}, {2:f}", F32, *call.operands, constant(F32, 1 / math.tau))
    return native(build, f"MUFU.{name.upper()} {{0}}, {{1}}", F32, turns)


@MATHEMATICS.of(r"(rcp|rsqrt)\.approx\.ftz\.d")
def _approximate_double(build: Builder, call: Instruction, name: str) -> Value:
    high = native(
        build, f"MUFU.{name[:3].upper()}64H {{0}}, {{1}}", I32, build.split(build.bitcast(call.operands[0], I64))[1]
    )
    return build.bitcast(build.merge(constant(I32, 0), high), F64)


@MATHEMATICS.of(r"rsqrt\.approx\.d")
def _inverse_root(build: Builder, call: Instruction) -> Value:
    """A subnormal is scaled by 2^54. For zero and infinity the estimate is exact."""
    (x,) = call.operands
    is_tiny = build.compare(Condition.OLT, x, constant(F64, 2.0**-1022))
    x = build.select(is_tiny, build.op(Op.FMUL, x, constant(F64, 2.0**54)), x)
    (estimate,) = build.produce(Op.CALL, [x], [F64], {"callee": "llvm.nvvm.rsqrt.approx.ftz.d"})
    root = refine_inverse_root(build, x, estimate)
    root = build.select(is_tiny, build.op(Op.FMUL, root, constant(F64, 2.0**27)), root)
    return build.select(build.compare(Condition.UNO, root, root), estimate, root)


@MATHEMATICS.of(r"ex2\.approx\.f(?:32)?")
def _power_of_two(build: Builder, call: Instruction) -> Value:
    """The hardware flushes a subnormal result, so that is had as a square."""
    (x,) = call.operands
    is_tiny = native(build, "FSETP.LT.AND {0}, PT, {1:m}, -126, PT", I1, x)
    x = build.select(is_tiny, build.op(Op.FMUL, x, constant(F32, 0.5)), x)
    power = native(build, "MUFU.EX2 {0}, {1:m}", F32, x)
    return build.select(is_tiny, build.op(Op.FMUL, power, power), power)


@MATHEMATICS.of(r"bitreverse\.i32")
def _reverse(build: Builder, call: Instruction) -> Value:
    return native(build, "BREV {0}, {1}", I32, *call.operands)


@MATHEMATICS.of("prmt")
def _permute(build: Builder, call: Instruction) -> Value:
    return native(build, "PRMT {0}, {1}, {3:i}, {2}", I32, *call.operands)


@MATHEMATICS.of(r"mul24\.(u?)i")
def _short_product(build: Rewriter, call: Instruction, unsigned: str) -> Term:
    a, b = (each & 0xFFFFFF if unsigned else (each << 8).ashr(8) for each in build.terms(call))
    return a * b


@MATHEMATICS.of(r"sad\.(u?)i")
def _add_distance(build: Rewriter, call: Instruction, unsigned: str) -> Term:
    a, b, total = build.terms(call)
    return total + (a.below(b) if unsigned else a.less(b)).select(b - a, a - b)


@MATHEMATICS.of(r"mulhi\.(u?)(?:i|ll)")
def _high_product(build: Rewriter, call: Instruction, unsigned: str) -> Term:
    a, b = build.terms(call)
    return a.wide_product(b, signed=not unsigned)[1]


@MATHEMATICS.of(r"idp([24])a\.([su])\.([su])")
def _dot_product(build: Builder, call: Instruction, count: str, first: str, second: str) -> Value:
    a, b, *half, c = call.operands
    mode = f"2A.{'HI' if uniform_bits(half[0]) else 'LO'}" if half else "4A"
    text = f"IDP.{mode}.{first}{32 // int(count)}.{second}8 {{0}}, {{1}}, {{2}}, {{3}}".upper()
    return native(build, text, I32, a, b, c)


@MATHEMATICS.of("fns")
def _nth_set_bit(build: Rewriter, call: Instruction) -> Term:
    """Counted from a base, upwards or downwards. A binary search finds it."""
    mask, base, offset = build.terms(call)
    is_down, mirrored = offset.less(0), Term(build, native(build, "BREV {0}, {1}", I32, mask.value))
    rest = is_down.select(mirrored & mask.like(-1) << 31 - base, mask & offset.eq(0).select(mask.like(1), -1) << base)
    wanted, place = offset.apply(Op.ABS).apply(Op.UMAX, 1), mask.like(0)
    for step in (16, 8, 4, 2, 1):
        is_beyond = (rest & (mask.like(1) << place + step) - 1).apply(Op.CTPOP).below(wanted)
        place = is_beyond.select(place + step, place)
    return rest.apply(Op.CTPOP).below(wanted).select(-1, is_down.select(31 - place, place))


@MATHEMATICS.of(r"((?:fabs|fmin|fmax|floor|ceil|trunc|round|saturate|(?:sqrt|rcp|div|\w+2\w+)\.r.))\.ftz(\.f|\.f32|)")
def _flushing(build: Builder, call: Instruction, name: str, size: str) -> Value:
    operands = [flushed(build, each) if each.type == F32 else each for each in call.operands]
    (result,) = build.produce(Op.CALL, operands, call.types, {"callee": f"llvm.nvvm.{name}{size}"})
    return flushed(build, result) if result.type == F32 else result
