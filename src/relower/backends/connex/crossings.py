"""Operations that cross lanes. The machine has a ring and a sum; everything else goes through the host's memory."""

from collections import defaultdict

from relower.backends.connex.kernel import Service
from relower.backends.connex.tables import lower_indexed, scratch
from relower.ir import ops
from relower.ir.function import Function, Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import F16, F64, I16, I32, I64, Kind, Type
from relower.ir.values import Value, constant, uniform_bits
from relower.legalize.cleanup import remove_dead_code
from relower.legalize.rewriter import Replacement, Rewriter, rewrite

_ASSEMBLE = "assemble"
_MOST_ROTATIONS = 4  # for one register of a shuffle's result


def lower_crossings(function: Function, lanes: int) -> None:
    def rule(build: Rewriter, instruction: Instruction) -> Replacement:
        match instruction.op, instruction.operands:
            case Op.GATHER | Op.SCATTER, _:
                return lower_indexed(build, instruction, lanes)
            case Op.EXTRACT, [vector, lane]:
                return _extract(build, vector, lane)
            case Op.SHUFFLE, [first, second]:
                return _shuffle(build, first, second, instruction.attributes["picks"], lanes)
            case Op.ROTATE, [vector]:
                count, distance = vector.type.lanes, instruction.attributes["distance"]
                return build.op(Op.SHUFFLE, vector, vector, picks=tuple((i + distance) % count for i in range(count)))
            case Op.LANE_INDEX, _:
                return constant(instruction.result.type, range(instruction.result.type.lanes))
            case Op.REDUCE, [vector]:
                return _reduce(build, instruction.attributes["combine"], vector)
            case Op.BITCAST, [value] if value.type.lanes != instruction.result.type.lanes:
                return _regroup(build, instruction)
            case Op.SELECT, [predicate, if_true, if_false] if predicate.type.lanes != if_true.type.lanes:
                return build.select(build.splat(predicate, if_true.type.lanes), if_true, if_false)
        return None

    rewrite(function, rule)
    _join_insert_chains(function)
    rewrite(function, _insert)


def rotations(picks: tuple[int, ...], source_lanes: int, lanes: int) -> dict[tuple[int, int, int], list[int]]:
    """For one register of a result: which lanes come from each (operand, its register, rotation)."""
    groups = defaultdict(list)
    for lane, pick in enumerate(picks):
        if pick >= 0:
            operand, index = divmod(pick, source_lanes)
            groups[operand, index // lanes, (index - lane) % lanes].append(lane)
    return groups


def storable(type: Type) -> Type:
    return type.as_integer(max(8, 1 << (type.bits - 1).bit_length())) if type.kind is Kind.INTEGER else type


def _extract(build: Rewriter, vector: Value, lane: Value) -> Value:
    if maker := defined_by(vector, Op.PTR_ADD, Op.SEXT, Op.ZEXT):  # how LLVM spells a gather that its target lacks
        scalars = (build.op(Op.EXTRACT, operand, lane, type=operand.type.element) for operand in maker.operands)
        return build.op(maker.op, *scalars, type=vector.type.element)
    stored = storable(vector.type)

    def send_to_host() -> tuple[Value]:
        place = scratch(build, stored.size)
        build.store(place, build.convert(vector, stored))
        return (place,)

    index = Term(build, build.convert(lane, I64)).apply(Op.UMIN, stored.lanes - 1)
    (place,) = build.once(("on the host", vector), send_to_host)
    return build.convert(build.load(place, (index * stored.element_size).value, type=stored.element), vector.type)


def _assemble(build: Rewriter, elements: list[Value], type: Type) -> Value:
    stored = storable(type)
    place = scratch(build, stored.size)
    for lane, element in enumerate(elements):
        build.store(build.offset(place, lane * stored.element_size), build.convert(element, stored))
    return build.convert(build.load(place, type=stored), type)


def _join_insert_chains(function: Function) -> None:
    """Where every lane is given, the last insert becomes one call that takes all the scalars."""
    ends = {value for each in function.instructions() for value in each.operands[each.op is Op.INSERT :]}
    chains = {each: _chain(each) for each in function.instructions() if each.op is Op.INSERT and each.result in ends}
    for instruction, elements in chains.items():
        if elements:
            instruction.op, instruction.operands, instruction.attributes = Op.CALL, elements, {"callee": _ASSEMBLE}
    remove_dead_code(function)


def _chain(last: Instruction) -> list[Value] | None:
    """The scalars of a vector that is put together lane by lane."""
    elements: dict[int, Value] = {}
    insert: Instruction | None = last
    while insert and (lane := uniform_bits(insert.operands[2])) is not None:
        elements.setdefault(lane, insert.operands[1])
        insert = defined_by(insert.operands[0], Op.INSERT)
    lanes = range(last.result.type.lanes)
    return [elements[lane] for lane in lanes] if set(elements) == set(lanes) else None


def _insert(build: Rewriter, instruction: Instruction) -> Replacement:
    if instruction.attributes.get("callee") == _ASSEMBLE:
        return _assemble(build, instruction.operands, instruction.result.type)
    if instruction.op is not Op.INSERT:
        return None
    vector, scalar, lane = instruction.operands
    lanes, index = vector.type.lanes, I16 if vector.type.lanes < 1 << 16 else I32
    here = Term(build, build.splat(build.convert(lane, index), lanes))
    return build.select(
        here.eq(Term(build, constant(here.value.type, range(lanes)))).value, build.splat(scalar, lanes), vector
    )


def _shuffle(build: Rewriter, first: Value, second: Value, picks: tuple[int, ...], lanes: int) -> Value | None:
    count, used = first.type.lanes, set(picks) - {-1}
    registers = (picks[start : start + lanes] for start in range(0, len(picks), lanes))
    if all(len(rotations(each, count, lanes)) <= _MOST_ROTATIONS for each in registers):
        return None
    elements = {
        pick: _extract(build, (first, second)[pick // count], constant(I64, pick % count)) for pick in sorted(used)
    }
    if len(used) == 1:
        return build.splat(elements[max(used)], len(picks))
    return _assemble(
        build, [elements.get(pick, elements[max(used)]) for pick in picks], first.type.with_lanes(len(picks))
    )


def _reduce(build: Rewriter, combine: Op, vector: Value) -> Value:
    type, left = vector.type, vector.type.lanes
    if combine is Op.ADD or (type.bits == 1 and combine in ops.BITWISE):
        # `wraps`: only the low bits of this sum are kept, and its sign does not change them.
        total = Term(build, build.op(Op.SUM, vector, type=I64, signed=type.bits > 1, wraps=True))
        return (
            total.eq(left) if combine is Op.AND else total.ne(0) if combine is Op.OR else total.resize(type.bits)
        ).value
    while left > 1:  # fold the upper lanes onto the lower ones; an odd one out meets the identity, or itself
        moved, left = left // 2, (left + 1) // 2
        other = constant(type, combine is Op.MUL) if combine in (Op.MUL, Op.XOR) else vector
        picks = [
            lane + left if lane < moved else type.lanes + lane if lane < left else -1 for lane in range(type.lanes)
        ]
        vector = build.op(combine, vector, build.op(Op.SHUFFLE, vector, other, picks=tuple(picks)))
    first = constant(type.as_integer(), [-1] + [0] * (type.lanes - 1))
    total = Term(
        build, build.op(Op.SUM, build.op(Op.AND, build.bitcast(vector, first.type), first), type=I64, signed=False)
    )
    return build.bitcast(total.resize(type.bits).value, type.element)


def _regroup(build: Rewriter, instruction: Instruction) -> Value:
    value, to = instruction.operands[0], instruction.result.type
    if value.type.bits == 1 and not to.lanes and to.bits <= 64:
        weights = constant(storable(to.as_integer()).with_lanes(to.bits), [1 << lane for lane in range(to.bits)])
        chosen = build.select(value, weights, constant(weights.type, 0))
        return build.bitcast(build.convert(build.op(Op.SUM, chosen, type=I64, signed=False), to.as_integer()), to)
    if to.bits == 1 and not value.type.lanes:
        word = Term(build, build.splat(build.bitcast(value, value.type.as_integer()), to.lanes))
        return (word & Term(build, constant(word.value.type, [1 << lane for lane in range(to.lanes)]))).ne(0).value
    if storable(value.type) != value.type or storable(to) != to:
        raise instruction.refusal(f"{value.type} cannot be regrouped as {to}")
    place = scratch(build, to.size)
    build.store(place, value)
    return build.load(place, type=to)


def lower_report(build: Rewriter, call: Instruction) -> Replacement:
    if not call.attributes.get("callee", "").startswith("llvm.connex.reduce"):
        return None
    types = [operand.type for operand in call.operands]
    if call.results or len(types) != 1 or not types[0].lanes or types[0].element not in (I16, I32, F16):
        raise call.refusal("this takes one vector of i16, i32 or half, and returns nothing")
    if types[0].kind is Kind.FLOAT:
        total = build.op(Op.REDUCE, *call.operands, constant(F16, -0.0), combine=Op.FADD)
    else:
        total = build.convert(build.op(Op.SUM, *call.operands, type=I64, signed=True), I32)
    build.produce(Op.CALL, [build.convert(total, F64, signed=True)], [], {"callee": Service.REPORT})
    return []
