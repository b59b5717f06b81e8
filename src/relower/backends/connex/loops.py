"""Find the loops whose vector work can be launched at once, for all passes, ahead of their scalar work."""

from dataclasses import dataclass

from relower.backends.connex.addresses import STRIDED, WIDE_INDEX, Overlap, accesses_overlap, pointers_overlap
from relower.backends.connex.c_library import ENDINGS
from relower.backends.connex.kernel import Service
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.flow import split_edges
from relower.ir.function import Block, Function, Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I64, Kind
from relower.ir.values import Value, constant
from relower.legalize.ranges import is_disjoint_or

MOST_ACCESSES = 256  # of one launch, so that they fit beside any spills


@dataclass(frozen=True)
class CountedLoop:
    launch: Block  # comes before the loop, after a loop that only counts
    passes: Value
    streams: dict[Value, tuple[Value, Value]]  # the first value and the stride of each address that moves


def scalar_conflicts(scalar: Instruction, access: Instruction) -> bool:
    """Whether a scalar instruction and a vector load or store must keep their order."""
    callee = scalar.attributes.get("callee")
    if callee in ENDINGS:
        return True
    writes = scalar.op in (Op.STORE, Op.FILL, Op.COPY) or callee == Service.INDEXED
    if not (writes or (scalar.op in (Op.LOAD, Op.CALL) and access.op in ops.STORES)):
        return False
    pointers = (value for value in scalar.operands if value.type.kind is Kind.POINTER)
    return any(pointers_overlap(pointer, access.operands[0]) is not Overlap.NEVER for pointer in pointers)


def count_ahead(function: Function, entry: Block, block: Block) -> CountedLoop | None:
    """`block` is a loop by itself, entered only from `entry`."""
    loop = _Loop(entry, block)
    control = loop.control()
    if control is None or not loop.can_run_ahead():
        return None
    counter = split_edges(function, [entry], block)
    launch = split_edges(function, [counter], block)
    passes = loop.count(control, counter, launch)
    loop.build.before(launch.terminator, launch)
    moving = [each.operands[0] for each in loop.accesses if each.operands[0] in loop.inside]
    return CountedLoop(launch, passes, {address: (loop.first(address), loop.step(address).value) for address in moving})


class _Loop:
    def __init__(self, entry: Block, block: Block) -> None:
        self.entry, self.block, self.build = entry, block, Builder()
        self.inside = {result: each for each in block.instructions for result in each.results}
        self.accesses = [each for each in block.instructions if each.is_vector and each.op in ops.LOADS | ops.STORES]
        self.initial = {phi.result: phi.operands[phi.blocks.index(entry)] for phi in block.phis}
        self.following = {phi.result: phi.operands[phi.blocks.index(block)] for phi in block.phis}

    def control(self) -> list[Instruction] | None:
        """What the exit test depends on, if that is only scalar arithmetic."""
        needed, pending = set(), list(self.block.terminator.operands)
        while pending:
            if (maker := self.inside.get(pending.pop())) and maker not in needed:
                if maker.is_vector or not (maker.op in ops.PURE or maker.op is Op.PHI):
                    return None
                needed.add(maker)
                pending += maker.operands
        return [each for each in self.block.instructions if each in needed] if self.block.terminator.operands else None

    def can_run_ahead(self) -> bool:
        vector = [each for each in self.block.instructions if each.is_vector]
        if not vector or len(self.accesses) > MOST_ACCESSES:
            return False
        for instruction in self.block.instructions:
            if not instruction.is_vector:
                if any(scalar_conflicts(instruction, access) for access in self.accesses):
                    return False
                continue
            operands = instruction.operands
            if instruction.op in (Op.LOAD, Op.STORE, *STRIDED) and self._is_affine(operands[0]):
                operands = operands[1:]
            if any(not value.type.lanes and value in self.inside for value in operands):
                return False
        return not any(
            accesses_overlap(store, later) is Overlap.MAYBE
            for index, store in enumerate(self.accesses)
            if store.op in ops.STORES
            for later in self.accesses[index + 1 :]
        )

    def count(self, control: list[Instruction], counter: Block, launch: Block) -> Value:
        """Fill `counter` with a copy of the loop's control. No formula for the count can then be wrong."""
        build, twins = self.build, dict[Value, Value]()
        counter.instructions.clear()
        build.at_end(counter)
        passes = build.phi(I64, {self.entry: constant(I64, 0)})
        for old in control:
            is_phi = old.op is Op.PHI
            operands = [self.initial[old.result], self.following[old.result]] if is_phi else old.operands
            new = Instruction(
                old.op, operands, old.types, old.attributes, blocks=[self.entry, counter] * is_phi, line=old.line
            )
            twins.update(zip(old.results, build.insert(new).results, strict=True))
        total = (Term(build, passes.result) + 1).value
        passes.blocks.append(counter)
        passes.operands.append(total)
        end = self.block.terminator
        build.branch(end.operands[0], *(counter if target is self.block else launch for target in end.blocks))
        for instruction in counter.instructions:
            instruction.substitute(twins)
        return total

    def _increment(self, phi: Value) -> list[tuple[Op, Value]] | None:
        """What each pass adds to a phi."""
        amounts, value = [], self.following[phi]
        while value != phi:
            maker = defined_by(value, Op.ADD, Op.SUB, Op.PTR_ADD) if value in self.inside else None
            if not maker or len(maker.operands) != 2:
                return None
            value, amount = maker.operands[:: -1 if maker.op is Op.ADD and maker.operands[1] in self.inside else 1]
            if amount in self.inside:
                return None
            amounts.append((maker.op, amount))
        return amounts

    def _is_affine(self, value: Value) -> bool:
        if not (maker := self.inside.get(value)):
            return True
        changing = [operand in self.inside for operand in maker.operands]
        match maker.op:
            case Op.PHI:
                return self._increment(value) is not None
            case Op.SEXT | Op.ZEXT:
                linear = maker.operands[0].type.bits >= WIDE_INDEX
            case Op.MUL | Op.SHL:
                linear = not changing[1] or (maker.op is Op.MUL and not changing[0])
            case _:
                linear = maker.op in (Op.ADD, Op.SUB, Op.PTR_ADD, Op.TRUNC) or is_disjoint_or(maker)
        return linear and all(map(self._is_affine, maker.operands))

    def first(self, value: Value) -> Value:
        """Its value in the first pass."""
        if value in self.initial or not (maker := self.inside.get(value)):
            return self.initial.get(value, value)
        return self.build.produce(maker.op, list(map(self.first, maker.operands)), maker.types)[0]

    def step(self, value: Value) -> Term:
        """How much it grows in each pass."""
        zero = Term(self.build, constant(value.type.as_integer(), 0))
        if not (maker := self.inside.get(value)):
            return zero
        if maker.op is Op.PHI:
            for op, amount in self._increment(value) or ():
                zero = zero.apply(Op.SUB if op is Op.SUB else Op.ADD, Term(self.build, amount))
            return zero
        if maker.op in ops.RESIZES:
            return self.step(maker.operands[0]).resize(value.type.bits, signed=True)
        a, b = maker.operands
        if maker.op in (Op.MUL, Op.SHL):
            changing, fixed = (a, b) if a in self.inside or maker.op is Op.SHL else (b, a)
            return self.step(changing).apply(maker.op, Term(self.build, fixed))
        return self.step(a).apply(Op.SUB if maker.op is Op.SUB else Op.ADD, self.step(b))
