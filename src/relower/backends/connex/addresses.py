"""What can be said about pointers before the kernel runs."""

from collections import Counter
from enum import Enum, auto

from relower.backends.connex.kernel import Access, Pattern
from relower.backends.connex.rows import Piece
from relower.ir import ops
from relower.ir.function import Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.types import I64, Kind, signed
from relower.ir.values import Parameter, Table, Value, Variable, constant, uniform_bits
from relower.legalize.ranges import is_disjoint_or, low_zeros

_LONGEST_SUM = 64  # terms

# An index of this many bits cannot wrap round while it stays inside an array of fewer than 2^31 elements.
WIDE_INDEX = 32
STRIDED = (Op.STRIDED_LOAD, Op.STRIDED_STORE)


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
    pattern = Pattern.TABLE if instruction.op in (Op.ROW_LOAD, Op.ROW_STORE) else pattern
    return Access(pattern, writes, attributes["size"], attributes["lanes"])


def pitch_of(access: Instruction) -> Value:
    """The bytes from one lane's element to the next one's."""
    return access.operands[-1] if access.op in STRIDED else constant(I64, access.attributes["pitch"])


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
    if first.op in STRIDED or second.op in STRIDED:  # the pitch may be zero, so only the halves of elements are apart
        period = 1 << low_zeros(pitch_of(first))
        apart = pitch_of(first) == pitch_of(second) and a.size <= (other_start - start) % period <= period - b.size
        return Overlap.NEVER if apart else Overlap.MAYBE
    pitch, other_pitch = first.attributes["pitch"], second.attributes["pitch"]
    same_shape = (a, pitch) == (b, other_pitch)
    if a.pattern is Pattern.TABLE:
        stride = first.attributes["stride"]
        if (first.operands[-4:-2], stride) != (second.operands[-4:-2], second.attributes["stride"]):
            return Overlap.MAYBE
        if stride % (pitch or 1) or not same_shape:
            return Overlap.MAYBE
        if start != other_start:  # the halves of wide elements, if they lie within one pitch
            return Overlap.NEVER if a.size <= abs(start - other_start) <= pitch - a.size else Overlap.MAYBE
    if same_shape and start == other_start:
        return Overlap.SAME
    touches = Piece.of(start, pitch, a.size, a.lanes).overlaps(Piece.of(other_start, other_pitch, b.size, b.lanes))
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
    if a == b or not all(
        isinstance(each, Parameter | Table | Variable) or defined_by(each, Op.ALLOCA) for each in (a, b)
    ):
        return Overlap.MAYBE
    open_to_all = [each for each in (a, b) if isinstance(each, Parameter) and not each.exclusive]
    shared = open_to_all and len(open_to_all) + sum(isinstance(each, Variable) for each in (a, b)) == 2
    return Overlap.IF_ARGUMENTS_DO if shared else Overlap.NEVER
