"""The functions of the C library that the host may call, and the library of the machine that relower runs on."""

import ctypes
import ctypes.util
from collections.abc import Callable
from functools import cache

from relower.errors import Reason, Refused
from relower.ir.function import Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import F16, F32, F64, I32, Type
from relower.ir.values import float_bits, float_of
from relower.legalize import half_precision
from relower.legalize.rewriter import Replacement, Rewriter

_BY_OPERAND_COUNT = {
    1: "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2"
    " nearbyint rint round sin sinh sqrt tan tanh trunc",
    2: "atan2 fmod hypot pow",
    3: "fma",
}
_OPERAND_COUNTS = {name: count for count, names in _BY_OPERAND_COUNT.items() for name in names.split()}
_SIGNATURES: dict[str, tuple[list[Type], tuple[Type, ...]]] = {
    name + suffix: ([type] * count, (type,))
    for name, count in _OPERAND_COUNTS.items()
    for suffix, type in (("f", F32), ("", F64))
}
ENDINGS = {"exit": [I32], "abort": []}
_SIGNATURES |= {name: (operands, ()) for name, operands in ENDINGS.items()}
_ON_LANES: dict[str, Callable[..., Term]] = {
    "fma": half_precision.multiply_add,
    "rint": half_precision.nearest_whole,
    "nearbyint": half_precision.nearest_whole,
}


@cache
def c_library() -> ctypes.CDLL:
    """Its mathematics, and through that the rest."""
    return ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase")


def is_library_call(call: Instruction) -> bool:
    signature = [operand.type for operand in call.operands], call.types
    return bool(_intrinsic(call)) or _SIGNATURES.get(call.attributes["callee"]) == signature


def _intrinsic(call: Instruction) -> str | None:
    """The C function that an intrinsic of LLVM stands for."""
    callee: str = call.attributes["callee"]
    name = callee.removeprefix("llvm.").partition(".")[0].replace("roundeven", "rint")
    return name if callee.startswith("llvm.") and _OPERAND_COUNTS.get(name) == len(call.operands) else None


def lower_library_call(build: Rewriter, call: Instruction) -> Replacement:
    if call.op is not Op.CALL or not (name := _intrinsic(call)):
        return None
    type = call.result.type
    if type.lanes:
        if type.element != F16 or name not in _ON_LANES:
            raise call.refusal(f"the lanes have no {name} of {type.element}")
        terms = (Term(build, build.bitcast(operand, type.as_integer())) for operand in call.operands)
        return build.bitcast(_ON_LANES[name](*terms).value, type)
    # As in LLVM, a half is computed as a float. But only in a double does its fma come out as if rounded once.
    wide = F64 if type == F64 or (type, name) == (F16, "fma") else F32
    operands = (build.convert(operand, wide) for operand in call.operands)
    return build.convert(build.op(Op.CALL, *operands, callee=name + "f" * (wide == F32)), type)


def on_bits(name: str) -> Callable[..., int]:
    """The function as the interpreter calls it."""
    operands, results = _SIGNATURES[name]

    def call(*given: int) -> int:
        if not results:
            raise Refused(Reason.MACHINE_FAULT, f"the kernel calls {name}({', '.join(map(str, given))})")
        bits, c_type = results[0].bits, ctypes.c_float if results[0] == F32 else ctypes.c_double
        function = ctypes.CFUNCTYPE(c_type, *[c_type] * len(operands))((name, c_library()))
        return float_bits(function(*(float_of(each, bits) for each in given)), bits)

    return call
