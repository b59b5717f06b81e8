"""The barrier of a whole grid, which Numba calls by the names of CUDA's device runtime.

A cooperative launch leaves the address of a counter in %envreg1 and %envreg2. The blocks' additions to it sum to 2^31,
so its top bit flips when the last block arrives.
"""

from functools import reduce
from operator import mul, or_

from relower.backends.nvidia.branching import Brancher, expand_each
from relower.backends.nvidia.special import PREFIX
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I32, I64, POINTER, Type
from relower.ir.values import Value, constant, uniform_bits

_HANDLE, _SYNCHRONISE = "cudaCGGetIntrinsicHandle", "cudaCGSynchronize"
_GRID_SCOPE, _COUNTER = 1, 4


def lower_grid_barriers(function: Function) -> None:
    expand_each(function, lambda each: each.attributes.get("callee") in (_HANDLE, _SYNCHRONISE), _expand)


def _expand(build: Brancher, call: Instruction) -> list[Value]:
    def intrinsic(name: str, *operands: Value, types: tuple[Type, ...] = ()) -> tuple[Value, ...]:
        return build.produce(Op.CALL, operands, types, {"callee": name})

    def special(name: str) -> Term:
        return Term(build, intrinsic(PREFIX + name, types=(I32,))[0])

    if call.attributes["callee"] == _HANDLE:
        if (call.types, [uniform_bits(each) for each in call.operands]) != ((I64,), [_GRID_SCOPE]):
            raise call.refusal("only the group of one grid is supported")
        return [special("envreg2").merge(special("envreg1")).value]
    if (call.types, [each.type for each in call.operands]) != ((I32,), [I64, I32]):
        raise call.refusal(f"the runtime's {_SYNCHRONISE} has other types")
    success = constant(I32, 0)

    def trap() -> Value:
        intrinsic("llvm.trap")
        return success

    def arrive_and_wait() -> Value:
        counter = build.offset(build.bitcast(call.operands[0], POINTER), _COUNTER)
        blocks = reduce(mul, (special(f"nctaid.{axis}") for axis in "xyz"))
        share = reduce(or_, (special(f"ctaid.{axis}") for axis in "xyz")).eq(0).select((1 << 31) + 1 - blocks, 1)
        intrinsic("llvm.nvvm.membar.gl")
        (before,) = build.produce(Op.CALL, [counter, share.value], [I32], {"operation": "add", "ordering": "monotonic"})

        def look(_: Value) -> tuple[Value, Value]:
            now = Term(build, build.produce(Op.LOAD, [counter], [I32], {"volatile": True})[0])
            return now.value, (now ^ Term(build, before)).less(0).value

        build.until(before, look)
        intrinsic("llvm.nvvm.membar.gl")
        return success

    build.rarely(Term(build, call.operands[0]).eq(0).value, trap, success)  # the launch is not cooperative
    intrinsic("llvm.nvvm.barrier.cta.sync.all", constant(I32, 0))
    build.rarely(reduce(or_, (special(f"tid.{axis}") for axis in "xyz")).eq(0).value, arrive_and_wait, success)
    intrinsic("llvm.nvvm.barrier.cta.sync.all", constant(I32, 0))
    return [success]
