"""A thread computes on scalars: take vectors and odd accesses apart. Neighbouring accesses are joined again later."""

from functools import reduce

from relower.backends.nvidia.transfers import load_piece, store_piece
from relower.errors import Refused
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.flow import tidy
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I32, I64, Type
from relower.ir.values import Constant, Value

_LANEWISE = ops.INTEGER_BINARY | ops.INTEGER_UNARY | ops.FLOAT_BINARY | ops.FLOAT_UNARY | ops.FLOAT_CONVERSIONS
_LANEWISE |= ops.RESIZES | {Op.ICMP, Op.FCMP, Op.SELECT, Op.MOVE, Op.PTR_ADD, Op.CALL}


def scalarize(function: Function) -> None:
    tidy(function)
    scalarizer, phis = _Scalarizer(), []
    for block in function.blocks:
        old, block.instructions = block.instructions, []
        scalarizer.build.at_end(block)
        for instruction in old:
            scalarizer.build.line = instruction.line
            if instruction.op is Op.PHI and instruction.is_vector:
                type = instruction.result.type
                phis.append((instruction, [scalarizer.build.phi(type.element) for _ in range(type.lanes)]))
                scalarizer.parts[instruction.result] = [phi.result for phi in phis[-1][1]]
            else:
                scalarizer.translate(instruction)
    for whole, lanes in phis:
        for lane, phi in enumerate(lanes):
            phi.blocks, phi.operands = list(whole.blocks), [scalarizer.lanes(each)[lane] for each in whole.operands]
    function.substitute({value: parts[0] for value, parts in scalarizer.parts.items() if not value.type.lanes})


def _refusal(instruction: Instruction) -> Refused:
    return instruction.refusal(f"{instruction.attributes.get('callee', instruction.op)} is not supported on vectors")


class _Scalarizer:
    def __init__(self) -> None:
        self.build = Builder()
        self.parts: dict[Value, list[Value]] = {}

    def lanes(self, value: Value) -> list[Value]:
        if isinstance(value, Constant) and value.type.lanes:
            return [Constant(value.type.element, bits) for bits in value.per_lane]
        return self.parts.get(value, [value])

    def translate(self, instruction: Instruction) -> None:
        operands = [self.lanes(operand) for operand in instruction.operands]
        if instruction.op in (Op.LOAD, Op.STORE) and self._needs_pieces(instruction):
            self._access(instruction, operands)
        elif not instruction.is_vector:
            self.build.insert(instruction)
        elif len(instruction.results) == 1:
            self.parts[instruction.result] = self._compute(instruction, operands)
        else:
            raise _refusal(instruction)

    def _compute(self, instruction: Instruction, operands: list[list[Value]]) -> list[Value]:
        build, op, type = self.build, instruction.op, instruction.result.type
        match op, operands:
            case Op.SPLAT, [scalar]:
                return scalar * type.lanes
            case Op.SHUFFLE, [first, second]:
                return [(first + second)[pick] for pick in instruction.attributes["picks"]]
            case Op.EXTRACT, [vector, [lane]]:
                chosen = vector[0]
                for number, each in enumerate(vector[1:], start=1):
                    chosen = build.select(Term(build, lane).eq(number).value, each, chosen)
                return [chosen]
            case Op.INSERT, [vector, [scalar], [lane]]:
                return [build.select(Term(build, lane).eq(n).value, scalar, old) for n, old in enumerate(vector)]
            case Op.REDUCE, _:
                combine = instruction.attributes["combine"]
                return [
                    reduce(lambda a, b: build.op(combine, a, b), [each for lanes in operands[::-1] for each in lanes])
                ]
            case Op.BITCAST, [lanes]:
                return self._regroup(lanes, type.element)
            case _ if op in _LANEWISE and type.lanes:
                columns = zip(*(lanes * (type.lanes // len(lanes)) for lanes in operands), strict=True)
                return [build.produce(op, each, [type.element], instruction.attributes)[0] for each in columns]
        raise _refusal(instruction)

    def _regroup(self, values: list[Value], element: Type) -> list[Value]:
        """The same bits, lowest first, as values of another type."""
        build, width = self.build, element.bits
        terms = [Term(build, build.bitcast(value, value.type.as_integer())) for value in values]
        bits = terms[0].bits
        if bits >= width and bits % width == 0:
            terms = [(term >> place).resize(width) for term in terms for place in range(0, bits, width)]
        elif width % bits == 0:
            shifted = [term.resize(width) << number * bits % width for number, term in enumerate(terms)]
            terms = [
                reduce(Term.__or__, shifted[at : at + width // bits]) for at in range(0, len(terms), width // bits)
            ]
        else:
            raise Instruction(Op.BITCAST, line=build.line).refusal("these widths do not divide each other")
        return [build.bitcast(term.value, element) for term in terms]

    def _needs_pieces(self, access: Instruction) -> bool:
        type = access.result.type if access.results else access.operands[1].type
        return access.is_vector or type.size not in (1, 2, 4, 8) or 0 < access.attributes.get("align", 0) < type.size

    def _access(self, instruction: Instruction, operands: list[list[Value]]) -> None:
        type = instruction.result.type if instruction.results else instruction.operands[1].type
        alignment = instruction.attributes.get("align") or type.element_size
        unit = min(alignment, type.size & -type.size, max(type.element_size, I32.size), I64.size)
        piece = type.element if unit == type.element_size else I32.as_integer(8 * unit)
        if type.bits % 8:
            raise instruction.refusal(f"{type} is not supported in memory")
        pointer, manner = operands[0][0], instruction.attributes | {"align": alignment}
        if instruction.results:
            pieces = [load_piece(self.build, pointer, at, piece, manner) for at in range(0, type.size, unit)]
            self.parts[instruction.result] = pieces if piece == type.element else self._regroup(pieces, type.element)
        else:
            for number, value in enumerate(operands[1] if piece == type.element else self._regroup(operands[1], piece)):
                store_piece(self.build, pointer, number * unit, value, manner)
