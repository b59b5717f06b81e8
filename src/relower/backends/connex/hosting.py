"""Vector code on the host: a vector is an array, and a run of instructions is one loop over the lanes."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from relower.backends.connex.crossings import storable
from relower.backends.connex.partition import replace_phis_by_copies
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.flow import redirect, tidy
from relower.ir.function import Function, Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import F16, F64, I8, I32, I64, POINTER, Type
from relower.ir.values import Constant, Table, Value, constant

_READS = (Op.LOAD, Op.GATHER)
_WRITES = (Op.STORE, Op.SCATTER)
_PERMUTES = (Op.SHUFFLE, Op.ROTATE)


def run_on_host(function: Function, chosen: Collection[Instruction]) -> None:
    """No vector may pass between the chosen instructions and the others."""
    tidy(function)
    hosted = set(chosen)
    hosted.update(replace_phis_by_copies(function, hosted.__contains__))
    _Host(function, hosted).run()


def _length(instruction: Instruction) -> int:
    return next(value.type.lanes for value in (*instruction.results, *instruction.operands) if value.type.lanes)


def _regroups(instruction: Instruction) -> bool:
    return instruction.op is Op.BITCAST and instruction.operands[0].type.lanes != instruction.result.type.lanes


class _Host:
    def __init__(self, function: Function, hosted: set[Instruction]) -> None:
        self.function, self.hosted, self.build = function, hosted, Builder()
        self.users: dict[Value, list[Instruction]] = defaultdict(list)
        for instruction in function.instructions():
            for operand in instruction.operands:
                self.users[operand].append(instruction)
        self.arrays: dict[Value, Value] = {}
        self.allocations: list[Instruction] = []
        self.scalars: dict[Value, Value] = {}  # what stands for the results of extractions and reductions
        self.waiting: list[Instruction] = []

    def run(self) -> None:
        phis = {block: block.phis for block in self.function.blocks}
        for block in phis:
            old, block.instructions = block.instructions, []
            self.build.at_end(block)
            for instruction in old:
                self._take(instruction)
            for phi in (phi for successor in self.build.block.successors for phi in phis[successor]):
                redirect(phi, block, self.build.block)
        self.function.blocks[0].instructions[:0] = self.allocations
        self.function.substitute(self.scalars)

    def _take(self, instruction: Instruction) -> None:
        op = instruction.op
        if instruction not in self.hosted:
            if op not in ops.PURE and op is not Op.PHI:
                self._flush()
            self.build.insert(instruction)
        elif op in (Op.EXTRACT, Op.REDUCE, Op.SUM) or _regroups(instruction):
            self._flush()
            self.build.line = instruction.line
            self._across_lanes(instruction)
        elif op is not Op.SPLAT:
            if self.waiting and not self._can_join(instruction):
                self._flush()
            self.waiting.append(instruction)

    def _can_join(self, instruction: Instruction) -> bool:
        """Every lane of one access comes before any lane of the next, which matters if either of them writes."""
        earlier = {each.op for each in self.waiting}
        clashes = (*_READS, *_WRITES) if instruction.op in _WRITES else _WRITES if instruction.op in _READS else ()
        same_length = _length(instruction) == _length(self.waiting[0])
        return same_length and instruction.op not in _PERMUTES and earlier.isdisjoint(clashes)

    def _flush(self) -> None:
        group, self.waiting = self.waiting, []
        if not group:
            return
        inside, here = set(group), dict[Value, Value]()
        with self._each_lane(_length(group[0])) as lane:
            for instruction in group:
                self.build.line = instruction.line
                if instruction.op in _PERMUTES:
                    values = [self._permuted(instruction, lane)]
                else:
                    operands = [here.get(each) or self._element(each, lane) for each in instruction.operands]
                    values = self._one_lane(instruction, operands, lane)
                for result, value in zip(instruction.results, values, strict=True):
                    here[result] = value
                    if instruction.op is Op.MOVE or not inside.issuperset(self.users[result]):
                        self._put(result, lane, value)

    @contextmanager
    def _each_lane(self, count: int) -> Iterator[Term]:
        build, before, body = self.build, self.build.block, self.function.add_block()
        build.jump(body)
        build.at_end(body)
        lane = build.phi(I64, {before: constant(I64, 0)})
        yield Term(build, lane.result)
        following = Term(build, lane.result) + 1
        lane.blocks.append(body)
        lane.operands.append(following.value)
        build.branch(following.below(count).value, body, after := self.function.add_block())
        build.at_end(after)

    def _one_lane(self, instruction: Instruction, operands: list[Value], lane: Term) -> list[Value]:
        build, op, types = self.build, instruction.op, [type.element for type in instruction.types]
        match op, operands:
            case Op.LANE_INDEX, _:
                return [build.convert(lane.value, types[0])]
            case Op.INSERT, [old, new, where]:
                return [build.select(lane.eq(Term(build, where).resize(64)).value, new, old)]
            case Op.LOAD, [place]:
                return [build.load(place, (lane * types[0].size).value, type=types[0])]
            case Op.STORE, [place, value]:
                build.store(place, value, (lane * value.type.size).value)
                return []
            case Op.GATHER, [place, is_on, otherwise]:  # a lane that is off uses a spare place, and needs no branch
                value = build.load(build.select(is_on, place, self._allocate(8)), type=types[0])
                return [build.select(is_on, value, otherwise)]
            case Op.SCATTER, [place, value, is_on]:
                build.store(build.select(is_on, place, self._allocate(8)), value)
                return []
        return list(build.produce(op, operands, types, instruction.attributes))

    def _permuted(self, instruction: Instruction, lane: Term) -> Value:
        first, second = instruction.operands[0], instruction.operands[-1]
        count = first.type.lanes
        if instruction.op is Op.ROTATE:
            return self._element(first, (lane + instruction.attributes["distance"]).apply(Op.UREM, count))
        picks = [max(pick, 0) for pick in instruction.attributes["picks"]]
        pick = Term(self.build, self._element(constant(I32.with_lanes(len(picks)), picks), lane)).resize(64)
        index = pick.apply(Op.UREM, count)
        return self.build.select(pick.below(count).value, self._element(first, index), self._element(second, index))

    def _across_lanes(self, instruction: Instruction) -> None:
        build, (vector, *rest), result = self.build, instruction.operands, instruction.result
        if instruction.op is Op.EXTRACT:
            index = Term(build, rest[0]).resize(64).apply(Op.UMIN, vector.type.lanes - 1)
            self.scalars[result] = self._element(vector, index)
        elif instruction.op is Op.BITCAST:
            self._regroup(instruction)
        else:
            # A double holds the exact sum of halves, which is what the lanes would give.
            is_exact = result.type == F16 and bool(rest) and not instruction.attributes.get("ordered")
            type, signed = F64 if is_exact else result.type, instruction.attributes.get("signed", False)
            combine, has_start = instruction.attributes.get("combine", Op.ADD), bool(rest)
            first = build.convert(rest[0] if rest else self._element(vector, self._lane(0)), type, signed=signed)
            total, before = first, build.block
            if count := vector.type.lanes - (not has_start):
                with self._each_lane(count) as lane:
                    so_far = build.phi(type, {before: first})
                    element = self._element(vector, lane + (not has_start))
                    total = build.op(combine, so_far.result, build.convert(element, type, signed=signed))
                    so_far.blocks.append(build.block)
                    so_far.operands.append(total)
            self.scalars[result] = build.convert(total, result.type)

    def _regroup(self, cast: Instruction) -> None:
        """Through memory. Predicates lie there as the bits of a number."""
        build, source, result = self.build, cast.operands[0], cast.result
        types = [each.type for each in (source, result)]
        if any(type.bits != 1 and storable(type) != type for type in types):
            raise cast.refusal(f"{source.type} cannot be regrouped as {result.type}")
        size = (source.type.bits * max(source.type.lanes, 1) + 7) // 8
        place = self._allocate(size)
        build.produce(Op.FILL, [place, constant(I8, 0), constant(I64, size)], [])
        with self._each_lane(max(source.type.lanes, 1)) as lane:
            value = self._element(source, lane)
            if source.type.bits == 1:
                old = Term(build, build.load(place, (lane >> 3).value, type=I8))
                build.store(
                    place, (old | Term(build, value).resize(8) << (lane & 7).resize(8)).value, (lane >> 3).value
                )
            else:
                build.store(place, value, (lane * source.type.element_size).value)
        with self._each_lane(max(result.type.lanes, 1)) as lane:
            if result.type.bits == 1:
                bits = Term(build, build.load(place, (lane >> 3).value, type=I8))
                value = (bits >> (lane & 7).resize(8)).resize(1).value
            else:
                value = build.load(place, (lane * result.type.element_size).value, type=result.type.element)
            if result.type.lanes:
                self._put(result, lane, value)
            else:
                self.scalars[result] = value

    def _lane(self, number: int) -> Term:
        return Term(self.build, constant(I64, number))

    def _allocate(self, size: int) -> Value:
        self.allocations.append(Instruction(Op.ALLOCA, [], [POINTER], {"size": size}))
        return self.allocations[-1].result

    def _place(self, vector: Value, lane: Term) -> tuple[Value, Type]:
        stored = storable(vector.type)
        if vector not in self.arrays and isinstance(vector, Constant):
            self.arrays[vector] = Table(b"".join(n.to_bytes(stored.element_size, "little") for n in vector.per_lane))
        elif vector not in self.arrays:
            self.arrays[vector] = self._allocate(stored.size)
        return self.build.offset(self.arrays[vector], (lane * stored.element_size).value), stored.element

    def _element(self, value: Value, lane: Term) -> Value:
        if not value.type.lanes:
            return value
        if isinstance(value, Constant) and isinstance(value.bits, int):
            return Constant(value.type.element, value.bits)
        if splat := defined_by(value, Op.SPLAT):
            return splat.operands[0]
        place, stored = self._place(value, lane)
        return self.build.convert(self.build.load(place, type=stored), value.type)

    def _put(self, vector: Value, lane: Term, value: Value) -> None:
        place, stored = self._place(vector, lane)
        self.build.store(place, self.build.convert(value, stored))
