"""A thread computes on scalars: take vectors and block copies apart. Neighbouring accesses are joined again later."""

from functools import reduce

from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.flow import tidy
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I32, Type
from relower.ir.values import Constant, Value, constant, uniform_bits

_LONGEST_COPY = 4096  # bytes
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


def _alignment_at(alignment: int, offset: int) -> int:
    return min(alignment, offset & -offset or alignment)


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
        if instruction.op in (Op.FILL, Op.COPY):
            self._block_transfer(instruction, *(each[0] for each in operands))
        elif instruction.op in (Op.LOAD, Op.STORE) and (instruction.is_vector or self._is_misaligned(instruction)):
            self._access(instruction, operands)
        elif not instruction.is_vector:
            self.build.insert(instruction)
        elif len(instruction.results) == 1:
            self.parts[instruction.result] = self._compute(instruction, operands)
        else:
            raise instruction.refusal(f"{instruction.op} is not supported on vectors")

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
                return [reduce(lambda a, b: build.op(combine, a, b), [each for lanes in operands for each in lanes])]
            case Op.BITCAST, [lanes]:
                return self._regroup(lanes, type.element)
            case _ if op in _LANEWISE and type.lanes:
                columns = zip(*(lanes * (type.lanes // len(lanes)) for lanes in operands), strict=True)
                return [build.produce(op, each, [type.element], instruction.attributes)[0] for each in columns]
        raise instruction.refusal(f"{op} is not supported on vectors")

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

    def _is_misaligned(self, instruction: Instruction) -> bool:
        type = instruction.result.type if instruction.results else instruction.operands[1].type
        return 0 < int(instruction.attributes.get("align", 0)) < type.size

    def _access(self, instruction: Instruction, operands: list[list[Value]]) -> None:
        type = instruction.result.type if instruction.results else instruction.operands[1].type
        alignment = instruction.attributes.get("align") or type.element_size
        unit = min(alignment, type.size & -type.size, max(type.element_size, I32.size))
        piece = type.element if unit == type.element_size else I32.as_integer(8 * unit)
        if type.bits % 8:
            raise instruction.refusal(f"{type} is not supported in memory")
        pointer, manner = operands[0][0], instruction.attributes | {"align": alignment}
        if instruction.results:
            pieces = [self._load(pointer, at, piece, manner) for at in range(0, type.size, unit)]
            self.parts[instruction.result] = pieces if piece == type.element else self._regroup(pieces, type.element)
        else:
            for number, value in enumerate(operands[1] if piece == type.element else self._regroup(operands[1], piece)):
                self._store(pointer, number * unit, value, manner)

    def _block_transfer(self, instruction: Instruction, to: Value, source: Value, size: Value) -> None:
        length, manner = uniform_bits(size), {"align": 1} | instruction.attributes
        if length is None or length > _LONGEST_COPY:
            raise instruction.refusal(f"a block copy or fill needs a constant size of at most {_LONGEST_COPY:,} bytes")
        unit = min(_alignment_at(manner["align"], length), I32.size)
        piece = I32.as_integer(8 * unit)
        batch = length if manner.pop("overlaps", True) else 64  # bytes read before any is written
        for start in range(0, length, batch or 1):
            offsets = range(start, min(start + batch, length), unit)
            if instruction.op is Op.COPY:
                values = [self._load(source, at, piece, manner) for at in offsets]
            else:
                spread = self.build.op(Op.MUL, self.build.convert(source, piece), constant(piece, 0x01010101))
                values = [spread] * len(offsets)
            for at, value in zip(offsets, values, strict=True):
                self._store(to, at, value, manner)

    def _load(self, pointer: Value, offset: int, type: Type, manner: dict[str, int]) -> Value:
        manner = manner | {"align": _alignment_at(manner["align"], offset)}
        return self.build.produce(Op.LOAD, [self.build.offset(pointer, offset)], [type], manner)[0]

    def _store(self, pointer: Value, offset: int, value: Value, manner: dict[str, int]) -> None:
        manner = manner | {"align": _alignment_at(manner["align"], offset)}
        self.build.produce(Op.STORE, [self.build.offset(pointer, offset), value], [], manner)
