"""Choose instructions for each segment."""

from collections import Counter
from collections.abc import Iterable

from relower.backends.connex.addresses import STRIDED, access_of, pitch_of
from relower.backends.connex.code import Code, Operand, Segment, Unit, Virtual
from relower.backends.connex.kernel import Pattern, Slot, origin_slot, row_slot
from relower.connex.instructions import Opcode
from relower.connex.machine import Edition
from relower.ir import ops
from relower.ir.function import Instruction, Result, defined_by
from relower.ir.ops import Condition, Op
from relower.ir.types import I64
from relower.ir.values import Value, constant, uniform_bits

_ALU = {Op.ADD: Opcode.ADD, Op.SUB: Opcode.SUB, Op.AND: Opcode.AND, Op.OR: Opcode.OR, Op.XOR: Opcode.XOR}
_ALU |= {Op.SHL: Opcode.SHL, Op.LSHR: Opcode.SHR, Op.ASHR: Opcode.SHRA, Op.CTPOP: Opcode.POPCNT}
_SHIFT_BY_CONSTANT = {Op.SHL: Opcode.ISHL, Op.LSHR: Opcode.ISHR, Op.ASHR: Opcode.ISHRA}
_COMPARE = {Condition.EQ: Opcode.EQ, Condition.SLT: Opcode.LT, Condition.ULT: Opcode.ULT}
# ult sets no flag that every Connex-S agrees on, but the borrow of a subtraction is the same condition.
_WHERE = {
    Condition.EQ: (Opcode.EQ, Opcode.WHEREEQ),
    Condition.SLT: (Opcode.LT, Opcode.WHERELT),
    Condition.ULT: (Opcode.SUB, Opcode.WHERECRY),
}
_MOST_SELECTS = 6  # in one WHERE block, whose operands must all be in registers
_HAS_EFFECT = (Opcode.WRITE, Opcode.IWRITE, Opcode.REDUCE, Opcode.REDUCE_U)


def select_instructions(segments: list[Segment], edition: Edition) -> None:
    """A segment must come after those that compute its operands, copies for phis apart."""
    selector = _Selector(segments, edition)
    for segment in segments:
        selector.select(segment)
    _remove_unused(segments)


def _remove_unused(segments: list[Segment]) -> None:
    """Such as a comparison that only a WHERE block needed, which makes its own."""
    units = [unit for segment in segments for unit in (*segment.setup, *segment.body)]
    writers: dict[Virtual | None, list[Unit]] = {}
    for unit in units:
        for code in unit:
            writers.setdefault(code.written, []).append(unit)
    pending = [unit for unit in units if any(code.opcode in _HAS_EFFECT for code in unit)]
    needed = set(pending)
    while pending:
        more = {writer for code in pending.pop() for register in code.read for writer in writers[register]} - needed
        needed |= more
        pending += more
    for segment in segments:
        segment.setup, segment.body = (
            [unit for unit in each if unit in needed] for each in (segment.setup, segment.body)
        )


class _Selector:
    def __init__(self, segments: list[Segment], edition: Edition) -> None:
        self.has_signs = edition is Edition.LATER  # else its plain opcodes are the unsigned ones
        self.uses = Counter(value for segment in segments for each in segment.instructions for value in each.operands)
        self.registers: dict[Value, Virtual] = {}
        self.constants: dict[tuple[Segment, int], Virtual] = {}

    def select(self, segment: Segment) -> None:
        self.segment, self.counters = segment, dict[object, Virtual]()
        segment.setup, segment.body, segment.accesses = [], [], []
        self.waiting = dict.fromkeys(segment.instructions)
        self.local = frozenset(segment.instructions)
        for instruction in segment.instructions:
            if instruction in self.waiting:
                self._select(instruction)
                del self.waiting[instruction]
        for counter in self.counters.values():
            step = Code(Opcode.ADD, [counter, counter, self._constant(1)])
            segment.body.append(Unit([step], advances_row=True))

    def _emit(self, *codes: Code) -> None:
        self.segment.body.append(Unit(list(codes)))

    def _compute(self, opcode: Opcode, *operands: Operand) -> Virtual:
        result = Virtual()
        self._emit(Code(opcode, [result, *operands]))
        return result

    def _constant(self, bits: int) -> Virtual:
        home = self.segment.constants_go_to or self.segment
        if (home, bits) not in self.constants:
            self.constants[home, bits] = register = Virtual((Opcode.VLOAD, (bits,)))
            home.body.append(Unit([Code(Opcode.VLOAD, [register, bits])]))
        return self.constants[home, bits]

    def _register(self, value: Value) -> Virtual:
        if (bits := uniform_bits(value)) is not None:
            return self._constant(bits)
        if extension := defined_by(value, Op.ZEXT):  # a predicate is 0 or 1 already
            return self._register(extension.operands[0])
        return self.registers.setdefault(value, Virtual())

    def _registers(self, values: Iterable[Value]) -> list[Operand]:
        return [self._register(value) for value in values]

    def _copy(self, to: Virtual, value: Value) -> Code:
        if (bits := uniform_bits(value)) is not None:
            return Code(Opcode.VLOAD, [to, bits])
        return Code(Opcode.ISHL, [to, self._register(value), 0])

    def _select(self, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        if op in ops.LOADS | ops.STORES:
            self._access(instruction)
        elif op is Op.SELECT:
            self._choose(instruction)
        elif op is Op.SUM:
            is_plain = instruction.attributes["signed"] or not self.has_signs
            self._emit(Code(Opcode.REDUCE if is_plain else Opcode.REDUCE_U, self._registers(operands)))
        elif op is Op.MUL or op in ops.WIDE_PRODUCTS:
            self._multiply(instruction)
        elif op is Op.ROTATE:
            self._rotate(instruction)
        elif op in (Op.ADD, Op.SUB) and (len(operands), instruction.types) != (2, (operands[0].type,)):
            self._add_with_carry(instruction)
        elif op is not Op.ZEXT:
            result = self._register(instruction.result)
            code = self._single(instruction, result)
            self._emit(code)
            if op in (Op.SPLAT, Op.LANE_INDEX):
                result.recipe = code.opcode, tuple(code.operands[1:])

    def _single(self, instruction: Instruction, to: Virtual) -> Code:
        op, operands = instruction.op, instruction.operands
        last = uniform_bits(operands[-1]) if operands else None
        match op:
            case Op.MOVE:
                return self._copy(to, operands[0])
            case Op.SPLAT:
                return Code(Opcode.VLOAD, [to, operands[0]])
            case Op.LANE_INDEX:
                return Code(Opcode.LDIX, [to])
            case Op.SEXT:
                return Code(Opcode.SUB, [to, self._constant(0), self._register(operands[0])])
            case Op.TRUNC:
                return Code(Opcode.AND, [to, self._register(operands[0]), self._constant(1)])
            case Op.ICMP:
                return Code(_COMPARE[instruction.attributes["condition"]], [to, *self._registers(operands)])
            case Op.XOR if last == 0xFFFF:
                return Code(Opcode.NOT, [to, self._register(operands[0])])
            case _ if op in ops.SHIFTS and last is not None:
                return Code(_SHIFT_BY_CONSTANT[op], [to, self._register(operands[0]), last])
        return Code(_ALU[op], [to, *self._registers(operands)])

    def _multiply(self, instruction: Instruction) -> None:
        factor = uniform_bits(instruction.operands[1])
        if instruction.op is Op.MUL and factor and factor.bit_count() == 1:
            self._emit(
                Code(
                    Opcode.ISHL,
                    [*self._registers([instruction.result, instruction.operands[0]]), factor.bit_length() - 1],
                )
            )
            return
        opcode = Opcode.MULT_U if instruction.op is Op.UMUL_WIDE and self.has_signs else Opcode.MULT
        halves = zip((Opcode.MULTLO, Opcode.MULTHI), instruction.results, strict=False)
        self._emit(
            Code(opcode, self._registers(instruction.operands)),
            *(Code(read, [self._register(half)]) for read, half in halves if self.uses[half]),
        )

    def _add_with_carry(self, instruction: Instruction) -> None:
        """The pair is emitted as a whole. A low half that stands apart from its high half is computed twice."""
        low = high = instruction
        if len(instruction.operands) == 3:
            flags = instruction.operands[2]
            if not isinstance(flags, Result) or len(flags.instruction.operands) != 2 or len(instruction.results) != 1:
                raise instruction.refusal("Connex-S passes a carry on only once")
            low = flags.instruction
        else:
            following = next((each for each in self.waiting if each is not instruction), None)
            if following and following.operands[2:] == [low.results[-1]] and len(following.results) == 1:
                high = following if low.result not in following.operands else low
        keeps_sum = low is instruction and low.result.type == low.operands[0].type
        codes = [
            Code(_ALU[low.op], [self._register(low.result) if keeps_sum else Virtual(), *self._registers(low.operands)])
        ]
        if high is not low:
            opcode = Opcode.ADDC if high.op is Op.ADD else Opcode.SUBC
            codes.append(Code(opcode, self._registers([high.result, *high.operands[:2]])))
        if high is not instruction:
            del self.waiting[high]
        self._emit(*codes)

    def _rotate(self, instruction: Instruction) -> None:
        distance, lanes = instruction.attributes["distance"], instruction.result.type.lanes
        opcode, steps = (Opcode.CELLSHL, distance) if distance <= lanes // 2 else (Opcode.CELLSHR, lanes - distance)
        start = Code(opcode, [self._register(instruction.operands[0]), self._constant(steps)])
        self.segment.body.append(Unit([start], steps, [Code(Opcode.LDSH, [self._register(instruction.result)])]))

    def _where(self, predicate: Value, codes: list[Code]) -> None:
        compare = defined_by(predicate, Op.ICMP)
        if compare and compare in self.local:
            (test, where), operands = _WHERE[compare.attributes["condition"]], self._registers(compare.operands)
        else:
            (test, where), operands = _WHERE[Condition.SLT], [self._constant(0), self._register(predicate)]
        for code in codes:
            code.is_masked = True
        tail = [Code(where), *codes, Code(Opcode.ENDWHERE)]
        self.segment.body.append(Unit([Code(test, [Virtual(), *operands])], 1, tail))

    def _choose(self, first: Instruction) -> None:
        """One WHERE block serves every select on this predicate whose operands are ready."""
        predicate, codes = first.operands[0], list[Code]()
        group = [
            each
            for each in self.waiting
            if each.op is Op.SELECT and each.operands[0] == predicate
            if not any(isinstance(value, Result) and value.instruction in self.waiting for value in each.operands)
        ]
        for select in group[:_MOST_SELECTS]:
            result, (_, if_true, if_false) = self._register(select.result), select.operands
            self._emit(self._copy(result, if_false))
            maker = defined_by(if_true, *_ALU)
            if (
                maker in self.local
                and maker
                and self.uses[if_true] == 1
                and len(maker.operands) + len(maker.results) <= 3
            ):
                codes.append(self._single(maker, result))  # computed right there, in the chosen lanes
            else:
                codes.append(self._copy(result, if_true))
            if select is not first:
                del self.waiting[select]
        self._where(predicate, codes)

    def _access(self, instruction: Instruction) -> None:
        segment, address, zero = self.segment, instruction.operands[0], constant(I64, 0)
        moving = segment.loop.streams.get(address) if segment.loop else None
        access, number = access_of(instruction, Pattern.MOVING if moving else Pattern.FIXED), len(segment.accesses)
        row: Virtual | Slot = row_slot(number)
        mask, pitch = None, pitch_of(instruction)
        if access.pattern is Pattern.TABLE:
            (low, high, rows, mask), stride = instruction.operands[-4:], constant(I64, instruction.attributes["stride"])
            segment.accesses.append((access, [address, pitch, stride, low, high]))
            row = self._table_rows(number, rows, mask)
        else:
            first, step = moving or (address, zero)
            segment.accesses.append((access, [first, pitch, step, zero, zero]))
        if moving and segment.repeats:
            # A load and a store share their rows, unless the pitch turns out to be zero.
            key = address, pitch, access._replace(writes=access.writes and instruction.op in STRIDED)
            if key not in self.counters:
                self.counters[key] = self._symbolic(row_slot(number))
            row = self.counters[key]
        data = self._register(instruction.operands[1] if access.writes else instruction.result)
        opcodes = (Opcode.READ, Opcode.WRITE) if isinstance(row, Virtual) else (Opcode.IREAD, Opcode.IWRITE)
        code = Code(opcodes[access.writes], [data, row])
        if access.writes and mask and uniform_bits(mask) != 1:
            self._where(mask, [code])
        else:
            self._emit(code)

    def _table_rows(self, access: int, rows: Value, mask: Value) -> Virtual:
        """Lanes that are masked off name the table's first row: no lane may name a row that is not there."""
        row = self._compute(Opcode.ADD, self._register(rows), self._symbolic(origin_slot(access)))
        if uniform_bits(mask) == 1:
            return row
        first, offset = self._symbolic(row_slot(access)), Virtual()
        unmasked = self._compute(Opcode.SUB, row, first)
        self._emit(Code(Opcode.MULT, [unmasked, self._register(mask)]), Code(Opcode.MULTLO, [offset]))
        return self._compute(Opcode.ADD, offset, first)

    def _symbolic(self, slot: Slot) -> Virtual:
        register = Virtual()
        (self.segment.setup if self.segment.repeats else self.segment.body).append(
            Unit([Code(Opcode.VLOAD, [register, slot])])
        )
        return register
