"""Fit vectors of any length to the machine: a long one takes several registers, a short one the first lanes."""

import struct
from functools import reduce

from relower.backends.connex.addresses import STRIDED
from relower.backends.connex.crossings import rotations
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import I16, I64, Kind
from relower.ir.values import Constant, Table, Value, constant, from_bits
from relower.legalize.rewriter import Replacement, Rewriter

_LANEWISE = ops.INTEGER_BINARY | ops.RESIZES | {Op.CTPOP, Op.ICMP, Op.SELECT, Op.SPLAT}
_SUPPORTED = _LANEWISE | ops.LOADS | ops.STORES | {Op.PHI, Op.SHUFFLE, Op.SUM}


def fit_to_lanes(function: Function, lanes: int) -> None:
    """All vectors are i16 or i1 by now. Lanes beyond a vector's end hold junk, which never reaches memory or a sum."""
    for instruction in function.instructions():
        types = [value.type for value in (*instruction.operands, *instruction.results) if value.type.lanes]
        for type in types:
            if not (type.kind is Kind.FLAGS or (type.kind is Kind.INTEGER and type.bits in (1, 16))):
                raise instruction.refusal(f"{instruction.op} of {type} is not supported")
        if types and instruction.op not in _SUPPORTED:
            raise instruction.refusal(f"{instruction.op} of vectors is not supported")
    _Fitter(function, lanes).run()


def compare_as_the_machine_does(build: Rewriter, instruction: Instruction) -> Replacement:
    """It has eq, lt and ult."""
    if instruction.op is not Op.ICMP or not instruction.is_vector:
        return None
    if len(instruction.operands) > 2:
        raise instruction.refusal("Connex-S cannot compare with flags")
    condition, (a, b) = instruction.attributes["condition"], build.terms(instruction)
    less = Condition.SLT if condition.is_signed else Condition.ULT
    match condition.relation:
        case "ne":
            return ~a.eq(b)
        case "gt":
            return b.compare(less, a)
        case "ge":
            return ~a.compare(less, b)
        case "le":
            return ~b.compare(less, a)
    return None


def sum_without_signs(build: Rewriter, instruction: Instruction) -> Replacement:
    """For a machine whose sum is unsigned: raise every lane by 2^15, and take that off the total."""
    if instruction.op is not Op.SUM or not needs_signs(instruction):
        return None
    (vector,), bias = build.terms(instruction), 1 << I16.bits - 1
    total = Term(build, build.op(Op.SUM, (vector ^ bias).value, type=I64, signed=False))
    return total - bias * vector.value.type.lanes


def needs_signs(instruction: Instruction) -> bool:
    if instruction.op is Op.SUM:
        return bool(instruction.attributes["signed"] and not instruction.attributes.get("wraps"))
    return instruction.op is Op.SMUL_WIDE and instruction.is_vector


class _Fitter:
    def __init__(self, function: Function, lanes: int) -> None:
        self.function, self.lanes, self.word = function, lanes, I16.with_lanes(lanes)
        self.build = Builder()
        self.registers: dict[Value, list[Value]] = {}
        self.sums: dict[Value, Value] = {}
        self.tables: dict[Table, Instruction] = {}

    def run(self) -> None:
        phis = []
        for block in self.function.blocks:
            old, block.instructions = block.instructions, []
            self.build.at_end(block)
            for instruction in old:
                self.build.line = instruction.line
                if not instruction.is_vector:
                    self.build.insert(instruction)
                elif instruction.op is Op.PHI:
                    type = instruction.result.type
                    parts = [self.build.phi(type.with_lanes(self.lanes)) for _ in range(0, type.lanes, self.lanes)]
                    self.registers[instruction.result] = [part.result for part in parts]
                    phis.append((instruction, parts))
                else:
                    self._fit(instruction)
        for phi, parts in phis:
            for source, value in zip(phi.blocks, phi.operands, strict=True):
                self.build.before(source.terminator, source)
                for index, part in enumerate(parts):
                    part.blocks.append(source)
                    part.operands.append(self._register(value, index))
        self.function.blocks[0].instructions[:0] = self.tables.values()
        self.function.substitute(self.sums)

    def _fit(self, instruction: Instruction) -> None:
        op = instruction.op
        length = next(value.type.lanes for value in (*instruction.results, *instruction.operands) if value.type.lanes)
        parts: list[tuple[Value, ...]] = []
        for index, start in enumerate(range(0, length, self.lanes)):
            if op is Op.SHUFFLE:
                parts.append((self._shuffle(instruction, start),))
            else:
                operands = [self._register(value, index) for value in instruction.operands]
                parts.append(self._one_register(instruction, operands, start, min(self.lanes, length - start)))
        if op is Op.SUM:
            self.sums[instruction.result] = reduce(
                lambda a, b: self.build.op(Op.ADD, a, b), (part[0] for part in parts)
            )
        else:
            self.registers.update(zip(instruction.results, map(list, zip(*parts, strict=True)), strict=True))

    def _one_register(
        self, instruction: Instruction, operands: list[Value], start: int, used: int
    ) -> tuple[Value, ...]:
        op, attributes = instruction.op, instruction.attributes
        if op in ops.LOADS | ops.STORES:
            attributes = {"pitch": 2, "size": 2} | attributes | {"lanes": used}
            pitch = operands[-1] if op in STRIDED else constant(I64, attributes["pitch"])
            operands[0] = self.build.offset(operands[0], (Term(self.build, pitch) * start).value)
        if used < self.lanes and op in (Op.SUM, Op.ROW_LOAD, Op.ROW_STORE):
            inside = self._lane_index().below(used)
            last = Term(self.build, operands[-1])
            operands[-1] = (last & inside.resize(last.bits, signed=True)).value
        types = [type.with_lanes(self.lanes) if type.lanes else I64 for type in instruction.types]
        return self.build.produce(op, operands, types, attributes)

    def _shuffle(self, instruction: Instruction, start: int) -> Value:
        picks = instruction.attributes["picks"][start : start + self.lanes]
        result: Value = constant(self.word, 0)
        groups = rotations(picks, instruction.operands[0].type.lanes, self.lanes)
        for number, ((operand, index, distance), lanes) in enumerate(groups.items()):
            moved = self._register(instruction.operands[operand], index)
            if distance and not isinstance(moved, Constant):
                moved = self.build.op(Op.ROTATE, moved, distance=distance)
            if number:
                chosen = set(lanes)
                mask = self._constant(
                    from_bits(self.word.as_integer(1), tuple(int(i in chosen) for i in range(self.lanes)))
                )
                moved = self.build.select(mask, moved, result)
            result = moved
        return result

    def _register(self, value: Value, index: int) -> Value:
        if not value.type.lanes:
            return value
        if not isinstance(value, Constant):
            return self.registers[value][index]
        # Junk lanes repeat the last one, so that what is known of a constant's range holds for them too.
        bits = value.per_lane[index * self.lanes :][: self.lanes]
        return self._constant(from_bits(value.type.with_lanes(self.lanes), bits + bits[-1:] * (self.lanes - len(bits))))

    def _lane_index(self) -> Term:
        return Term(self.build, self.build.op(Op.LANE_INDEX, type=self.word))

    def _constant(self, vector: Constant) -> Value:
        """Computed from the lane index where that is short, else sent as a row."""
        if isinstance(vector.bits, int):
            return vector
        bits, first, step = vector.bits, vector.bits[0], vector.bits[1] - vector.bits[0]
        odd = [lane for lane, each in enumerate(bits) if each != first]
        if len(odd) == 1 or bits[odd[0] :] == bits[-1:] * (self.lanes - odd[0]):
            index = self._lane_index()
            is_odd = index.eq(odd[0]) if len(odd) == 1 else index.above(odd[0] - 1)
            other, usual = (Term(self.build, Constant(vector.type, each)) for each in (bits[odd[0]], first))
            return (is_odd ^ usual if vector.type.bits == 1 else is_odd.select(other, usual)).value
        if vector == constant(self.word, [first + lane * step for lane in range(self.lanes)]):
            return (self._lane_index() * step + first).value
        table = Table(struct.pack(f"<{self.lanes}H", *bits))
        load = Instruction(
            Op.LOAD, [table], [self.word], {"pitch": 2, "size": 2, "lanes": self.lanes}, line=self.build.line
        )
        return self.build.convert(self.tables.setdefault(table, load).result, vector.type)
