"""Gather and scatter. A lane reaches only its own column, so addresses must be base + row * stride + lane * pitch.

With a pitch of zero every lane gets its own copy of the table, which serves any gather but no scatter.
Where the rows turn out too many for the local store, the host picks the elements itself.
"""

from dataclasses import dataclass, field
from functools import reduce
from math import gcd
from operator import add

from relower.backends.connex.addresses import as_sum
from relower.backends.connex.kernel import NO_LANE, Service
from relower.connex.machine import ROWS
from relower.ir.function import Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I8, I64, POINTER, Kind, signed
from relower.ir.values import Constant, Parameter, Table, Value, Variable, constant, uniform_bits
from relower.legalize.ranges import are_disjoint, bounds, is_disjoint_or, low_zeros, unwrapped_bounds
from relower.legalize.rewriter import Rewriter

_MOST_TERMS = 64
_MOST_ROWS = ROWS // 2  # for one gather or scatter


def scratch(build: Rewriter, size: int) -> Value:
    return build.op(Op.ALLOCA, type=POINTER, size=size)


def lower_indexed(build: Rewriter, instruction: Instruction, machine_lanes: int) -> list[Value]:
    is_gather = instruction.op is Op.GATHER
    pointers, mask, data = (instruction.operands[i] for i in ((0, 1, 2) if is_gather else (0, 2, 1)))
    lanes, size = data.type.lanes, data.type.element_size
    parts = _Parts(build, [0] * lanes)
    parts.add(pointers, 1, None)
    if parts.base is None or data.type.bits not in (8, 16, 32, 64):
        raise instruction.refusal("all lanes must index one array of 8, 16, 32 or 64-bit elements")
    base, pitch = (
        build.offset(parts.base, reduce(add, parts.scalars, Term(build, constant(I64, parts.lanes[0]))).value),
        parts.pitch(),
    )
    stride = gcd(*(factor for _, factor in parts.vectors))
    if not is_gather and (pitch < size or 0 < stride < (lanes - 1) * pitch + size):
        raise instruction.refusal(
            "a lane can write only to its own column, and this scatter is not indexed as row * lanes + lane"
        )
    stored, results = ([], [data.type]) if is_gather else ([data], [])
    if not stride and pitch >= size and uniform_bits(mask) == 1:
        return list(build.produce(Op.LOAD if is_gather else Op.STORE, [base, *stored], results, {"pitch": pitch}))

    zero = Term(build, constant(data.type.as_integer(32), 0))
    rows = reduce(add, (vector * (factor // stride) for vector, factor in parts.vectors if factor), zero)
    most_rows = _MOST_ROWS // (max(size // 2, 1) * -(-lanes // machine_lanes))

    def on_lanes(low: Value, high: Value, active: Value, most: int, **more: bool) -> list[Value]:
        operands = [base, *stored, low, high, rows.resize(16).value, active]
        attributes = {"pitch": pitch, "stride": stride, "most_rows": most} | more
        return list(build.produce(Op.ROW_LOAD if is_gather else Op.ROW_STORE, operands, results, attributes))

    def rows_for(span: int) -> int:
        return (span + (lanes - 1) * pitch - size) // stride + 1 if stride else 1

    if (known := _known_bounds(base, rows, stride, pitch, size)) and rows_for(known[2] - known[1]) <= most_rows:
        root, first, end = known
        loaded = on_lanes(build.offset(root, first), build.offset(root, end), mask, rows_for(end - first))
        return [build.select(mask, value, data) for value in loaded]

    places = [_sent_to_host(build, vector) for vector in (rows.value, build.convert(mask, I8))]
    start, stop = _observed_bounds(build, places, lanes, stride, pitch, size)
    least, greatest = bounds(rows.value)
    needed = rows_for((greatest - least) * stride + (lanes - 1) * pitch + size)
    if needed > most_rows:
        fits = (stop - start).less(most_rows * stride - (lanes - 1) * pitch + size)
        start, stop = fits.select(start, NO_LANE), fits.select(stop, size - NO_LANE)
        chosen = (Term(build, mask) & Term(build, build.splat(fits.value, lanes))).value
    else:
        chosen = mask
    low, high = (build.offset(base, each.value) for each in (start, stop))
    loaded = on_lanes(low, high, chosen, min(needed, most_rows), observed=True)
    if needed > most_rows:
        vector = scratch(build, data.type.size) if is_gather else _sent_to_host(build, data)
        count = (~fits).resize(64) * lanes
        rest = [*(constant(I64, number) for number in (stride, pitch, size)), vector, constant(I64, not is_gather)]
        build.produce(Op.CALL, [base, *places, count.value, *rest], [], {"callee": Service.INDEXED})
        loaded = [build.select(chosen, value, build.load(vector, type=data.type)) for value in loaded]
    return [build.select(mask, value, data) for value in loaded]


def _sent_to_host(build: Rewriter, vector: Value) -> Value:
    place = scratch(build, vector.type.size)
    build.store(place, vector)
    return place


def _known_bounds(base: Value, rows: Term, stride: int, pitch: int, size: int) -> tuple[Value, int, int] | None:
    """The host may copy only bytes that exist, so the index's range is not enough: the array's size must be known."""
    terms, offset = as_sum(base)
    if list(terms.values()) != [1]:
        return None
    (root,), (first, last) = terms, bounds(rows.value)
    low, high = offset + first * stride, offset + last * stride + (rows.value.type.lanes - 1) * pitch + size
    if isinstance(root, Table) or (isinstance(root, Variable) and root.size):
        return root, max(low, 0), min(high, len(root.data) if isinstance(root, Table) else root.size)
    return (root, low, high) if isinstance(root, Parameter) and low >= 0 and high <= root.extent else None


def _observed_bounds(
    build: Rewriter, places: list[Value], lanes: int, stride: int, pitch: int, size: int
) -> list[Term]:
    """The host reads the indices and the mask back, to learn which offsets the active lanes need."""

    def least(sign: int) -> Term:
        numbers = (constant(I64, number) for number in (lanes, sign * stride, sign * pitch))
        return Term(build, build.op(Op.CALL, *places, *numbers, callee=Service.LEAST))

    return [least(1), size - least(-1)]


@dataclass
class _Parts:
    """A vector of addresses as a sum: a pointer, scalars, a constant for each lane, and multiples of i32 vectors."""

    build: Rewriter
    lanes: list[int]
    base: Value | None = None
    scalars: list[Term] = field(default_factory=list)
    vectors: list[tuple[Term, int]] = field(default_factory=list)
    visits: int = 0

    def add(self, value: Value, factor: int, is_signed: bool | None) -> None:
        """`is_signed` says how a narrow value is extended to 64 bits."""
        self.visits += 1
        maker = defined_by(value, Op.SPLAT, Op.PTR_ADD, Op.ADD, Op.SUB, Op.OR, Op.MUL, Op.SHL, Op.SEXT, Op.ZEXT)
        if isinstance(value, Constant):
            numbers = (bits if is_signed is False else signed(bits, value.type.bits) for bits in value.per_lane)
            self.lanes = [total + factor * number for total, number in zip(self.lanes, numbers, strict=True)]
        elif not (maker and self.visits < _MOST_TERMS and self._take_apart(maker, factor, is_signed)) and (
            value.type.kind is Kind.INTEGER
        ):
            zeros = min(low_zeros(value), value.type.bits - 1)
            term = Term(self.build, value).apply(Op.LSHR if is_signed is False else Op.ASHR, zeros)
            self.vectors.append((term.resize(32, signed=is_signed is not False), factor << zeros))

    def _take_apart(self, maker: Instruction, factor: int, is_signed: bool | None) -> bool:
        op, first, second = maker.op, maker.operands[0], maker.operands[-1]
        by = uniform_bits(second)
        if op is Op.SPLAT and first.type.kind is Kind.POINTER:
            self.base = first
        elif op is Op.SPLAT:
            self.scalars.append(Term(self.build, first).resize(64, signed=bool(is_signed)) * factor)
        elif op is Op.ZEXT:
            self.add(first, factor, "nneg" in maker.attributes or bounds(first)[0] >= 0)
        elif op is Op.SEXT and is_signed is not False:
            self.add(first, factor, True)
        elif op is Op.SEXT or not _cannot_wrap(maker, is_signed):
            return False
        elif op in (Op.MUL, Op.SHL):
            if by is None:
                return False
            number = 1 << by if op is Op.SHL else by if is_signed is False else signed(by, second.type.bits)
            self.add(first, factor * number, is_signed)
        else:
            self.add(first, factor, is_signed)
            self.add(second, -factor if op is Op.SUB else factor, is_signed)
        return True

    def pitch(self) -> int:
        """Constants that do not rise evenly become one more index vector."""
        steps = [total - self.lanes[0] for total in self.lanes]
        pitch = steps[-1] // max(len(steps) - 1, 1)
        if pitch >= 0 and steps == [lane * pitch for lane in range(len(steps))]:
            return pitch
        unit = gcd(*steps)
        indices = constant(I64.with_lanes(len(steps)).as_integer(32), [step // unit for step in steps])
        self.vectors.append((Term(self.build, indices), unit))
        return 0


def _cannot_wrap(instruction: Instruction, is_signed: bool | None) -> bool:
    if instruction.op is Op.OR:
        return is_disjoint_or(instruction)
    if is_signed is None or ("nsw" if is_signed else "nuw") in instruction.attributes:
        return True
    if instruction.op is Op.ADD and are_disjoint(*instruction.operands[:2]):
        return True
    return is_signed and unwrapped_bounds(instruction) == bounds(instruction.result)
