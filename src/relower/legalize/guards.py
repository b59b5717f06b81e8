"""For machines without guarded instructions: compute everywhere, and select."""

from relower.ir import ops
from relower.ir.function import Function, Result
from relower.ir.ops import Op


def remove_guards(function: Function) -> None:
    for instruction in function.instructions():
        if instruction.op is Op.UNION:
            makers = [value.instruction for value in instruction.operands if isinstance(value, Result)]
            if len(makers) != 2 or makers[0].guard != makers[1].guard or makers[0].sense == makers[1].sense:
                raise instruction.refusal("a union needs two values with opposite guards")
            assert makers[0].guard
            choices = instruction.operands if makers[0].sense else instruction.operands[::-1]
            instruction.op, instruction.operands = Op.SELECT, [makers[0].guard, *choices]
    for instruction in function.instructions():
        if instruction.guard and instruction.op not in ops.PURE - ops.DIVISIONS:
            raise instruction.refusal(f"a guarded {instruction.op} is not supported")
        instruction.guard = None
