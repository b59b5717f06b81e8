"""Find the accesses whose lanes lie evenly apart: every other element, a column, an array backwards.

The host lays such elements out as one row, so that the lanes see a plain load or store. LLVM spells them as gathers
and scatters, or as long loads and stores beside shuffles.
"""

from typing import NamedTuple

from relower.backends.connex.addresses import WIDE_INDEX, Overlap, pointers_overlap
from relower.ir.builder import Builder
from relower.ir.flow import tidy
from relower.ir.function import Function, Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I64, Kind, signed
from relower.ir.values import Constant, Value, constant, from_bits, uniform_bits
from relower.legalize.ranges import is_disjoint_or, low_zeros
from relower.legalize.rewriter import Replacement, Rewriter, rewrite

_DEEPEST_CHOICE = 6  # selects and offsets above an array
_MOST_INTERLEAVED = 8


def find_strides(function: Function) -> None:
    rewrite(function, _split_choice)
    _Finder(function).run()
    rewrite(function, _settle_pitch)


def _split_choice(build: Rewriter, access: Instruction) -> Replacement:
    """Where each lane picks one of two arrays, each array gets an access of its own, under a mask."""
    if access.op not in (Op.GATHER, Op.SCATTER) or not (choice := _choice(build, access.operands[0], _DEEPEST_CHOICE)):
        return None
    predicate, first, second = choice
    mask = Term(build, access.operands[1 if access.op is Op.GATHER else 2])
    masks = [(mask & predicate).value, (mask & ~predicate).value]
    if access.op is Op.GATHER:
        return build.op(Op.GATHER, second, masks[1], build.op(Op.GATHER, first, masks[0], access.operands[2]))
    if pointers_overlap(first, second) is not Overlap.NEVER:  # lanes that meet must write in order
        return None
    for pointers, on in zip((first, second), masks, strict=True):
        build.produce(Op.SCATTER, [pointers, access.operands[1], on], [])
    return []


def _choice(build: Rewriter, pointers: Value, depth: int) -> tuple[Term, Value, Value] | None:
    if select := defined_by(pointers, Op.SELECT):
        predicate, first, second = select.operands
        return (
            Term(build, predicate if predicate.type.lanes else build.splat(predicate, first.type.lanes)),
            first,
            second,
        )
    if (
        depth
        and (offset := defined_by(pointers, Op.PTR_ADD))
        and (inner := _choice(build, offset.operands[0], depth - 1))
    ):
        return inner[0], build.offset(inner[1], offset.operands[1]), build.offset(inner[2], offset.operands[1])
    return None


def _settle_pitch(build: Rewriter, access: Instruction) -> Replacement:
    if access.op not in (Op.STRIDED_LOAD, Op.STRIDED_STORE):
        return None
    (*operands, pitch), loads = access.operands, access.op is Op.STRIDED_LOAD
    size, known = (access.result if loads else operands[1]).type.element_size, uniform_bits(pitch)
    if known is not None and (loads or abs(signed(known, 64)) >= size):
        return build.produce(Op.LOAD if loads else Op.STORE, operands, access.types, {"pitch": signed(known, 64)})
    if not loads and 1 << low_zeros(pitch) < size:
        raise access.refusal("the elements of this store may overlap in part")
    return None


class _Series(NamedTuple):
    """A vector whose lane i holds start + i * step."""

    start: Value
    step: Term
    is_exact: bool = True  # else that holds only if every lane indexes one array


def _even_step(numbers: list[int]) -> int | None:
    step = numbers[1] - numbers[0] if len(numbers) > 1 else 0
    return step if all(number == numbers[0] + lane * step for lane, number in enumerate(numbers)) else None


class _Finder:
    """Follows each series with scalar code. Most of that is never used, and the next rewrite drops it."""

    def __init__(self, function: Function) -> None:
        self.function, self.build = function, Builder()
        self.known: dict[Value, _Series] = {}
        self.twins: list[tuple[Instruction, Instruction]] = []
        self.loads: dict[Value, Value] = {}  # what stands for a shuffle of a load

    def run(self) -> None:
        tidy(self.function)
        shuffles: dict[Value, list[Instruction]] = {}
        for each in self.function.instructions():
            if each.op is Op.SHUFFLE:
                shuffles.setdefault(each.operands[0], []).append(each)
        for block in self.function.blocks:
            old, block.instructions = block.instructions, []
            self.build.at_end(block)
            for instruction in old:
                self.build.line = instruction.line
                if instruction.op is Op.LOAD:
                    for shuffle in shuffles.get(instruction.result, ()):
                        self._load_shuffled(instruction, shuffle)
                if not (instruction.is_vector and self._replace(instruction)):
                    self.build.insert(instruction)
                if len(instruction.results) == 1 and (series := self._follow(instruction)):
                    self.known[instruction.result] = series
        for phi, twin in self.twins:
            twin.operands = [(self._series(value) or self.known[value]).start for value in phi.operands]
        self.function.substitute(self.loads)

    def _series(self, value: Value) -> _Series | None:
        if not isinstance(value, Constant):
            return self.known.get(value)
        numbers, element = [signed(bits, value.type.bits) for bits in value.per_lane], value.type.element
        if (step := _even_step(numbers)) is None or not numbers:
            return None
        return _Series(constant(element, numbers[0]), Term(self.build, constant(element.as_integer(), step)))

    def _follow(self, instruction: Instruction) -> _Series | None:
        build, op, type = self.build, instruction.op, instruction.result.type
        if not type.lanes or type.kind is Kind.FLOAT or not WIDE_INDEX <= type.bits <= 64:
            return None
        if op is Op.SPLAT:
            return _Series(instruction.operands[0], Term(build, constant(type.element.as_integer(), 0)))
        if op is Op.PHI:
            return self._induction(instruction)
        parts = [part for operand in instruction.operands if (part := self._series(operand))]
        if not parts or len(parts) != len(instruction.operands):
            return None
        a, b, is_exact = parts[0], parts[-1], all(part.is_exact for part in parts)
        uniform = [_is_uniform(operand) for operand in instruction.operands]
        if op in (Op.SEXT, Op.ZEXT, Op.TRUNC) and a.step.bits >= WIDE_INDEX:
            step, is_exact = a.step.resize(type.bits, signed=True), is_exact and (op is Op.TRUNC or uniform[0])
        elif op is Op.AND and type.bits == 64 and uniform_bits(instruction.operands[1]) == (1 << WIDE_INDEX) - 1:
            step, is_exact = a.step.resize(WIDE_INDEX).resize(64, signed=True), False
        elif len(parts) == 2 and (op in (Op.ADD, Op.PTR_ADD, Op.SUB) or is_disjoint_or(instruction)):
            step = a.step - b.step if op is Op.SUB else a.step + b.step
        elif op in (Op.MUL, Op.SHL) and uniform[1]:
            step = a.step.apply(op, Term(build, b.start))
        elif op is Op.MUL and uniform[0]:
            step = b.step * Term(build, a.start)
        else:
            return None
        # The first lane of a disjoint `or` may be one that is masked off, where nothing is promised.
        start = build.op(Op.ADD if op is Op.OR else op, *(part.start for part in parts), type=type.element)
        return _Series(start, step, is_exact)

    def _induction(self, phi: Instruction) -> _Series | None:
        """A series to which each pass adds the same in every lane."""
        if len(phi.operands) != 2:
            return None
        for initial, value in (phi.operands, phi.operands[::-1]):
            while (maker := defined_by(value, Op.ADD, Op.PTR_ADD)) and len(maker.operands) == 2:
                if not _is_uniform(maker.operands[1]):
                    break
                value = maker.operands[0]
            if value == phi.result and (first := self._series(initial)):
                twin = self.build.phi(first.start.type)
                twin.blocks = list(phi.blocks)
                self.twins.append((phi, twin))
                return first._replace(start=twin.result)
        return None

    def _replace(self, access: Instruction) -> bool:
        build, op, operands = self.build, access.op, access.operands
        if op is Op.STORE:
            return self._store_shuffled(*operands)
        if op not in (Op.GATHER, Op.SCATTER) or not (series := self._series(operands[0])):
            return False
        mask, data = operands[1:] if op is Op.GATHER else operands[:0:-1]
        if uniform_bits(mask) == 1 and data.type.bits in (8, 16, 32, 64):
            access.op = Op.STRIDED_LOAD if op is Op.GATHER else Op.STRIDED_STORE
            access.operands = [series.start, *[data] * (op is Op.SCATTER), series.step.value]
        elif series.is_exact:
            lanes = Term(build, constant(I64.with_lanes(data.type.lanes), range(data.type.lanes)))
            offsets = lanes * Term(build, build.splat(series.step.value, data.type.lanes))
            operands[0] = build.offset(build.splat(series.start, data.type.lanes), offsets.value)
        return False

    def _load_shuffled(self, load: Instruction, shuffle: Instruction) -> None:
        picks, type = list(shuffle.attributes["picks"]), shuffle.result.type
        if _even_step(picks) and min(picks) >= 0 and max(picks) < load.result.type.lanes:
            place = self.build.offset(load.operands[0], picks[0] * type.element_size)
            pitch = constant(I64, (picks[1] - picks[0]) * type.element_size)
            self.loads[shuffle.result] = self.build.op(Op.STRIDED_LOAD, place, pitch, type=type)

    def _store_shuffled(self, place: Value, value: Value) -> bool:
        """Each of the vectors that shuffles have interleaved is stored by itself."""
        if not defined_by(value, Op.SHUFFLE) or value in self.loads:
            return False
        sources = [self._source(value, lane) for lane in range(value.type.lanes)]
        for count in (count for count in range(1, _MOST_INTERLEAVED + 1) if value.type.lanes % count == 0):
            members = [self._member(sources[first::count]) for first in range(count)]
            if all(members):
                size, last = value.type.element_size, value.type.lanes - count
                for first, (vector, direction) in enumerate(filter(None, members)):
                    start = self.build.offset(place, (first + last * (direction < 0)) * size)
                    self.build.produce(Op.STRIDED_STORE, [start, vector, constant(I64, direction * count * size)], [])
                return True
        return False

    def _source(self, value: Value, lane: int) -> tuple[Value, int]:
        while lane >= 0 and value not in self.loads and (shuffle := defined_by(value, Op.SHUFFLE)):
            if (lane := shuffle.attributes["picks"][lane]) >= 0:
                operand, lane = divmod(lane, shuffle.operands[0].type.lanes)
                value = shuffle.operands[operand]
        return value, lane

    def _member(self, sources: list[tuple[Value, int]]) -> tuple[Value, int] | None:
        """The one vector that these lanes are, forwards (1) or backwards (-1)."""
        vector, count = sources[0][0], len(sources)
        if all(isinstance(value, Constant) and lane >= 0 for value, lane in sources):
            bits = tuple(value.per_lane[lane] for value, lane in sources if isinstance(value, Constant))
            return from_bits(vector.type.with_lanes(count), bits), 1
        whole = [(vector, lane) for lane in range(vector.type.lanes)]
        return (vector, 1) if sources == whole else (vector, -1) if sources == whole[::-1] else None


def _is_uniform(value: Value) -> bool:
    return uniform_bits(value) is not None or defined_by(value, Op.SPLAT) is not None
