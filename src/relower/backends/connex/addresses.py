"""What can be said about pointers before the kernel runs."""

from collections import Counter
from enum import Enum, auto

from relower.backends.connex.kernel import Access, Pattern
from relower.backends.connex.rows import Piece
from relower.ir import ops
from relower.ir.function import Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.types import Kind, signed
from relower.ir.values import Parameter, Table, Value, uniform_bits
from relower.legalize.ranges import is_disjoint_or

_LONGEST_SUM = 64  # terms


class Overlap(Enum):
    NEVER = auto()
    SAME = auto()  # the very same row
    IF_ARGUMENTS_DO = auto()
    MAYBE = auto()


def roots(pointer: Value) -> set[Value]:
    """The objects that it may point into. A pointer of unknown origin stands for itself."""
    found, seen, pending = set(), {pointer}, [pointer]
    while pending:
        value = pending.pop()
        if maker := defined_by(value, Op.PTR_ADD, Op.PHI, Op.SELECT, Op.SPLAT):
            sources = {operand for operand in maker.operands if operand.type.kind is Kind.POINTER}
            pending += sources - seen
            seen |= sources
        else:
            found.add(value)
    return found


def access_of(instruction: Instruction, pattern: Pattern = Pattern.FIXED) -> Access:
    writes, attributes = instruction.op in ops.STORES, instruction.attributes
    pattern = pattern if instruction.op in (Op.LOAD, Op.STORE) else Pattern.TABLE
    return Access(pattern, writes, attributes["pitch"], attributes["size"], attributes["lanes"])


def pointers_overlap(first: Value, second: Value) -> Overlap:
    """Judged by the objects alone."""
    verdicts = {_objects_overlap(a, b) for a in roots(first) for b in roots(second)}
    return max(verdicts, key=lambda verdict: verdict.value)


def accesses_overlap(first: Instruction, second: Instruction) -> Overlap:
    """For two vector loads or stores in one pass of a block."""
    verdict = pointers_overlap(first.operands[0], second.operands[0])
    if verdict is not Overlap.MAYBE:
        return verdict
    (terms, start), (other_terms, other_start) = as_sum(first.operands[0]), as_sum(second.operands[0])
    a, b = (access_of(each)._replace(writes=False) for each in (first, second))
    if terms != other_terms or a.pattern != b.pattern:
        return Overlap.MAYBE
    if a.pattern is Pattern.TABLE:
        stride = first.attributes["stride"]
        if (first.operands[-4:-2], stride) != (second.operands[-4:-2], second.attributes["stride"]) or stride % (
            a.pitch or 1
        ):
            return Overlap.MAYBE
        if (start, a) != (other_start, b):  # the halves of wide elements, if they lie within one pitch
            halves = a == b and a.size <= abs(start - other_start) <= a.pitch - a.size
            return Overlap.NEVER if halves else Overlap.MAYBE
    if (start, a) == (other_start, b):
        return Overlap.SAME
    touches = Piece(start, a.pitch, a.size, a.lanes).overlaps(Piece(other_start, b.pitch, b.size, b.lanes))
    return Overlap.MAYBE if touches else Overlap.NEVER


def as_sum(pointer: Value) -> tuple[dict[Value, int], int]:
    """Multiples of values, and a constant."""
    terms, offset, pending = Counter[Value](), 0, [(pointer, 1)]
    for _ in range(_LONGEST_SUM):
        if not pending:
            break
        value, factor = pending.pop()
        maker = defined_by(value, Op.PTR_ADD, Op.ADD, Op.OR, Op.MUL, Op.SHL)
        if (bits := uniform_bits(value)) is not None:
            offset += factor * signed(bits, 64)
        elif maker and (maker.op in (Op.PTR_ADD, Op.ADD) or is_disjoint_or(maker)):
            pending += [(operand, factor) for operand in maker.operands]
        elif maker and maker.op is not Op.OR and (by := uniform_bits(maker.operands[1])) is not None:
            pending.append((maker.operands[0], factor * (signed(by, 64) if maker.op is Op.MUL else 1 << by)))
        else:
            terms[value] += factor
    for value, factor in pending:
        terms[value] += factor
    return dict(terms), offset


def _objects_overlap(a: Value, b: Value) -> Overlap:
    if a == b or not all(isinstance(each, Parameter | Table) or defined_by(each, Op.ALLOCA) for each in (a, b)):
        return Overlap.MAYBE
    shared = all(isinstance(each, Parameter) and not each.exclusive for each in (a, b))
    return Overlap.IF_ARGUMENTS_DO if shared else Overlap.NEVER
