"""Straight-line scalar IR as z3 terms, with its meaning written down anew."""

import operator

import z3

from relower.ir import Builder, Constant, Op, verify
from relower.ir.types import Kind
from relower.legalize.passes import legalize

SHIFTS = {Op.SHL: operator.lshift, Op.LSHR: z3.LShR, Op.ASHR: operator.rshift}
BINARY = {Op.ADD: operator.add, Op.SUB: operator.sub, Op.MUL: operator.mul}
BINARY |= {Op.AND: operator.and_, Op.OR: operator.or_, Op.XOR: operator.xor}
CONDITIONS = {"eq": operator.eq, "ne": operator.ne, "ult": z3.ULT, "ule": z3.ULE, "ugt": z3.UGT, "uge": z3.UGE}
CONDITIONS |= {"slt": operator.lt, "sle": operator.le, "sgt": operator.gt, "sge": operator.ge}


def legalized(type, make, target):
    """A function of two parameters, in which nothing wider than the target is computed."""
    build = Builder()
    function = build.begin("f", [type, type])
    result = make(build, *function.parameters)
    function.returns = result.type
    build.ret(result)
    legalize(function, target)
    verify(function)
    for each in function.instructions():
        if each.op not in (Op.SPLIT, Op.MERGE, Op.RETURN, *target.keeps_whole):
            assert all(value.type.bits <= target.bits for value in (*each.operands, *each.results)), each.op
    return function


def bit(truth):
    return z3.If(truth, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))


def translate(function, arguments, target):
    terms = dict(zip(function.parameters, arguments, strict=True))
    for each in function.instructions():
        given = [z3.BitVecVal(v.bits, v.type.bits) if isinstance(v, Constant) else terms[v] for v in each.operands]
        if each.op is Op.RETURN:
            return given[0]
        terms.update(zip(each.results, _meaning(each, given, target), strict=True))


def _meaning(instruction, given, target):
    op, attributes, a, width = instruction.op, instruction.attributes, given[0], given[0].size()
    if op in (Op.ADD, Op.SUB):
        carry = given[2][0] if len(given) == 3 else bit(False)
        total = BINARY[op](BINARY[op](z3.ZeroExt(1, a), z3.ZeroExt(1, given[1])), z3.ZeroExt(width, carry))
        # Flags are what the low words were, for a comparison; their carry comes first.
        flags = z3.Extract(width, width, total), a, given[1]
        assert len(given) == 2 or len(instruction.results) == 1, "a chain of carries"
        return [flags if type.kind is Kind.FLAGS else z3.Extract(width - 1, 0, total) for type in instruction.types]
    if op in SHIFTS:
        exact = SHIFTS[op](*given)  # z3's shifts saturate
        return [exact if target.saturating_shift else z3.If(z3.ULT(given[1], width), exact, z3.FreshConst(a.sort()))]
    match op:
        case Op.ICMP:
            left, right = given[:2] if len(given) == 2 else (z3.Concat(given[i], given[2][i + 1]) for i in (0, 1))
            return [bit(CONDITIONS[attributes["condition"]](left, right))]
        case Op.FUNNEL:
            shifted = SHIFTS[attributes["shift"]](z3.Concat(given[1], a), z3.ZeroExt(width, given[2]))
            return [halves(shifted)[attributes["high"]]]
        case Op.UMUL_WIDE:
            return halves(z3.ZeroExt(width, a) * z3.ZeroExt(width, given[1]))
        case Op.SPLIT:
            return halves(a)
        case Op.MERGE:
            return [z3.Concat(given[1], a)]
        case Op.SELECT:
            return [z3.If(a == 1, given[1], given[2])]
        case Op.ZEXT:
            return [z3.ZeroExt(instruction.result.type.bits - width, a)]
    return [BINARY[op](*given)]


def halves(term):
    half = term.size() // 2
    return z3.Extract(half - 1, 0, term), z3.Extract(2 * half - 1, half, term)


def counterexample(*conditions):
    solver = z3.Solver()
    solver.add(*conditions)
    verdict = solver.check()
    assert verdict != z3.unknown
    return solver.model() if verdict == z3.sat else None
