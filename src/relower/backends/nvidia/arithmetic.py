"""Instructions for the IR's own operations. An integer narrower than its register has anything in the bits above."""

from operator import and_, or_, xor

from relower.arch import Target
from relower.arch.isa import Feature
from relower.backends.nvidia.code import ADD_64, SELECT_64, SUBTRACT_64, Operand, Register, copy, fresh
from relower.backends.nvidia.operands import Emitter, constant_last, negated, words
from relower.backends.nvidia.rules import count_uses
from relower.ir import ops
from relower.ir.function import Function, Instruction, defined_by
from relower.ir.ops import Condition, Op
from relower.ir.types import F16, F32, F64, FLAGS, I1, I32, I64
from relower.ir.values import Constant, Value, constant, uniform_bits

_SUM = "IADD3 {0}, PT, PT, "
# ptxas is not seen to give HMUL2 or FMNMX a negated source.
_PLAIN = {
    (Op.MUL, I32): "IMAD {0}, {1}, {2:i}, RZ",
    (Op.SHL, I32): "SHF.L.U32 {0}, {1}, {2:i}, RZ",
    (Op.LSHR, I32): "SHF.R.U32.HI {0}, RZ, {2:i}, {1}",
    (Op.ASHR, I32): "SHF.R.S32.HI {0}, RZ, {2:i}, {1}",
    (Op.ABS, I32): "IABS {0}, {1}",
    (Op.CTPOP, I32): "POPC {0}, {1}",
    (Op.FADD, F16): "HADD2 {0}, {1:m}.H0_H0, {2:m}.H0_H0",
    (Op.FMUL, F16): "HMUL2 {0}, {1}.H0_H0, {2}.H0_H0",
    (Op.FADD, F32): "FADD {0}, {1:m}, {2:f}",
    (Op.FMUL, F32): "FMUL {0}, {1:m}, {2:f}",
    (Op.FMIN, F32): "FMNMX {0}, {1}, {2:k}, PT",
    (Op.FMAX, F32): "FMNMX {0}, {1}, {2:k}, !PT",
    (Op.FADD, F64): "DADD {0}, {1:m}, {2:f}",
    (Op.FMUL, F64): "DMUL {0}, {1:m}, {2:f}",
}
_BETWEEN_FLOATS = {
    (F16, F32): "HADD2.F32 {0}, -RZ, {1}.H0_H0",
    (F32, F16): "F2FP.F16.F32.PACK_AB {0}, RZ, {1}",
    (F32, F64): "F2F.F64.F32 {0}, {1:m}",
    (F64, F32): "F2F.F32.F64 {0}, {1:m}",
    (F64, F16): "F2F.F16.F64 {0}, {1:m}",
}
_LOGIC = {Op.AND: and_, Op.OR: or_, Op.XOR: xor}
_INPUT_TABLES = (0xF0, 0xCC, 0xAA)  # the truth table of each source of a LOP3
_MIRRORED = {"LT": "GT", "GT": "LT", "LE": "GE", "GE": "LE"}


class Arithmetic(Emitter):
    def __init__(self, function: Function, machine: Target) -> None:
        super().__init__()
        self.machine, self.uses = machine, count_uses(function)
        self.block: set[Instruction] = set()

    def compute(self, instruction: Instruction) -> None:
        op, operands, types = instruction.op, instruction.operands, instruction.types
        if op is Op.SUB and types == (FLAGS,):
            return  # each compare that takes these flags makes them, under its own condition
        if not types or FLAGS in types or (op is not Op.ICMP and any(each.type == FLAGS for each in operands)):
            raise instruction.refusal(f"this {op} is not supported")
        result = instruction.result
        match op:
            case _ if (op, result.type) in _PLAIN:
                operands = list(constant_last(*operands)) if op in ops.FLOAT_BINARY else operands
                self.emit(_PLAIN[op, result.type], [self.define(result)], *operands)
            case Op.ADD | Op.SUB if result.type in (I32, I64):
                (self._wide_sum if result.type == I64 else self._sum)(op, self.define(result), *operands)
            case _ if op in ops.WIDE_PRODUCTS:
                self._wide_product(op, self.define_packed(instruction.results), operands, 0)
            case _ if op in ops.EXTREMES:
                isa = self.machine.isa
                kind = ".U32" if op in (Op.UMIN, Op.UMAX) else ".S32" * isa.has(Feature.BYTE_EXTREMA)
                unset = "PT, PT, " * isa.has(Feature.EXTREMA_PREDICATES)
                text = f"{isa.extremum}{kind} {{0}}, {unset}{{1}}, {{2:i}}, {'!' * (op in (Op.SMAX, Op.UMAX))}PT"
                self.emit(text, [self.define(result)], *operands)
            case _ if op in ops.BITWISE:
                (self._predicate_logic if result.type == I1 else self._logic)(instruction)
            case Op.FUNNEL:
                kind = {Op.SHL: "L.U64", Op.LSHR: "R.U64", Op.ASHR: "R.S64"}[instruction.attributes["shift"]]
                text = f"SHF.{kind}{'.HI' * instruction.attributes['high']} {{0}}, {{1}}, {{3:i}}, {{2}}"
                self.emit(text, [self.define(result)], *operands)
            case Op.ICMP | Op.FCMP:
                self._compare(instruction, self.define(result), Op.AND, "PT")
            case Op.SELECT:
                self._select(self.define(result), *operands)
            case Op.FNEG | Op.FABS:
                self._change_sign(op, self.define(result), *operands)
            case _ if op in ops.FLOAT_CONVERSIONS:
                self.emit(_conversion(instruction), [self.define(result)], *operands)
            case _:
                self._rearrange(instruction)

    def _inner(self, value: Value, *wanted: Op) -> Instruction | None:
        """The operation behind a value, if fusing it into its user saves an instruction."""
        made = defined_by(value, *wanted)
        return made if made in self.block and self.uses[value] == 1 else None

    def _sum(self, op: Op, to: Register, a: Value, b: Value) -> None:
        if op is Op.SUB:
            self.emit(_SUM + "-{2}, {1:i}, RZ", [to], a, b)
            return
        for first, other in ((a, b), (b, a)):
            if product := self._inner(first, Op.MUL):
                self.emit("IMAD {0}, {1}, {2:i}, {3:i}", [to], *product.operands, other)
                return
            shift = defined_by(first, Op.SHL)
            if shift and (count := uniform_bits(shift.operands[1])):
                self.emit(f"LEA {{0}}, {{1}}, {{2:i}}, {count:#x}", [to], shift.operands[0], other)
                return
        for first, other in ((a, b), (b, a)):
            if inner := self._inner(first, Op.ADD):
                terms = sorted([*inner.operands, other], key=lambda each: isinstance(each, Constant))
                self.emit(_SUM + "{1}, {3:i}, {2}", [to], *terms)
                return
        self.emit(_SUM + "{1}, {2:i}, RZ", [to], a, b)

    def _wide_sum(self, op: Op, to: Register, a: Value, b: Value) -> None:
        for first, other in ((b, a), (a, b)) if op is Op.ADD else ():
            if not (merge := defined_by(first, Op.MERGE)):
                continue
            low, high = merge.operands
            product, fill = defined_by(low, *ops.WIDE_PRODUCTS), defined_by(high, Op.ASHR)
            if product and product.results == (low, high):
                self._wide_product(product.op, to, product.operands, other)
                return
            if uniform_bits(high) == 0 or (fill and fill.operands == [low, constant(I32, 31)]):
                self._wide_product(Op.SMUL_WIDE if fill else Op.UMUL_WIDE, to, [low, constant(I32, 1)], other)
                return
        second = self.movable(b) if op is Op.ADD else self.operand(b)
        self.emit(ADD_64 if op is Op.ADD else SUBTRACT_64, [to, fresh(is_predicate=True)], a, second)

    def _wide_product(self, op: Op, to: Register, factors: list[Value], addend: Value | int) -> None:
        self.emit(f"IMAD.WIDE{'.U32' * (op is Op.UMUL_WIDE)} {{0}}, {{1}}, {{2:i}}, {{3}}", [to], *factors, addend)

    def _logic(self, instruction: Instruction) -> None:
        """One LOP3 does any function of three values."""
        leaves, fused = list(dict.fromkeys(instruction.operands)), {instruction.result: instruction}
        for leaf in (pending := list(leaves)):
            if inner := self._inner(leaf, *ops.BITWISE):
                wider = list(dict.fromkeys([*(each for each in leaves if each is not leaf), *inner.operands]))
                if len(wider) <= 3 and sum(isinstance(each, Constant) for each in wider) <= 1:
                    leaves, fused[leaf] = wider, inner
                    pending += inner.operands
        leaves.sort(key=lambda each: isinstance(each, Constant))
        leaves[1:] = reversed(leaves[1:])  # only the second may be an immediate

        def table(value: Value) -> int:
            if value in leaves:
                return _INPUT_TABLES[leaves.index(value)]
            return int(_LOGIC[fused[value].op](*map(table, fused[value].operands)))

        text = f"LOP3.LUT {{0}}, {{1}}, {{2:i}}, {{3}}, {table(instruction.result):#x}, !PT"
        self.emit(text, [self.define(instruction.result)], *leaves, *[0] * (3 - len(leaves)))

    def _predicate_logic(self, instruction: Instruction) -> None:
        op, (a, b) = instruction.op, instruction.operands
        if op is Op.XOR and uniform_bits(b) == 1:
            self.homes[instruction.result] = negated(self.operand(a))
            return
        to = self.define(instruction.result)
        for first, other in ((b, a), (a, b)):
            if compare := self._inner(first, Op.ICMP, Op.FCMP):
                self._compare(compare, to, op, self.operand(other))
                return
        table = _LOGIC[op](*_INPUT_TABLES[:2]) & _INPUT_TABLES[2]
        self.emit(f"PLOP3.LUT {{0}}, PT, {{1}}, {{2}}, PT, {table:#x}, 0x0", [to], a, b)

    def _compare(self, compare: Instruction, to: Register, join: Op, other: Operand) -> None:
        condition, (a, b, *flags) = compare.attributes["condition"], compare.operands
        test = condition.relation.upper()
        if isinstance(a, Constant) and not flags:
            a, b, test = b, a, _MIRRORED.get(test, test)
        if compare.op is Op.FCMP:
            test = {Condition.ORD: "NUM", Condition.UNO: "NAN"}.get(condition, test + "U" * (condition[0] == "u"))
            text = f"{'D' if a.type == F64 else 'F'}SETP.{test}.{join.upper()} {{0}}, PT, {{1:m}}, {{2:f}}, {{3}}"
            self.emit(text, [to], a, b, other)
            return
        name = f"ISETP.{test}{'' if condition.is_signed else '.U32'}.{join.upper()}"
        if not flags:
            self.emit(name + " {0}, PT, {1}, {2:i}, {3}", [to], a, b, other)
            return
        low, below = defined_by(flags[0], Op.SUB), fresh(is_predicate=True)
        if not low or len(low.operands) != 2:
            raise compare.refusal("a compare takes only the flags of one subtraction")
        self.emit(f"ISETP.{test}.U32.AND {{0}}, PT, {{1}}, {{2:i}}, PT", [below], *low.operands)
        self.emit(name + ".EX {0}, PT, {1}, {2:i}, {3}, {4}", [to], a, b, other, below)

    def _select(self, to: Register, condition: Value, if_true: Value, if_false: Value) -> None:
        predicate = self.operand(condition)
        if uniform_bits(if_true):
            predicate, if_true, if_false = negated(predicate), if_false, if_true
        self.emit(
            SELECT_64 if to.size == 2 else "SEL {0}, {1}, {2}, {3}", [to], if_true, self.movable(if_false), predicate
        )

    def _change_sign(self, op: Op, to: Register, value: Value) -> None:
        source, sign = self.operand(value), 1 << (value.type.bits - 1) % 32
        assert isinstance(source, Register)
        if to.size == 2:
            self.chunk.steps.append(copy(to.part(0), source.part(0)))
        text = f"LOP3.LUT {{0}}, {{1}}, {sign:#x}, RZ, {0x3C if op is Op.FNEG else 0x30:#x}, !PT"
        self.emit(text, [to.part(to.size - 1)], source.part(to.size - 1))

    def _rearrange(self, instruction: Instruction) -> None:
        op, result, source = instruction.op, instruction.result, next(iter(instruction.operands), None)
        home = self.homes.get(source) if source else None
        if op is Op.MERGE and result.type == I64:
            self.homes[result] = self.pack(instruction.operands)
        elif not source or not isinstance(home, Register):
            raise instruction.refusal(f"this {op} is not supported")
        elif op is Op.SPLIT and source.type.bits == 64:
            self.homes.update(zip(instruction.results, (home.part(0), home.part(1)), strict=True))
        elif op is Op.TRUNC and result.type == I1:
            self.emit("LOP3.LUT {0}, RZ, {1}, 0x1, RZ, 0xc0, !PT", [self.define(result)], home.part(0))
        elif op in (Op.BITCAST, Op.TRUNC):
            self.homes[result] = home.part(0, words(result.type))
        elif op in (Op.ZEXT, Op.SEXT) and source.type == I1 and result.type == I32:
            self._select(self.define(result), source, constant(I32, 1 if op is Op.ZEXT else -1), constant(I32, 0))
        elif op in (Op.ZEXT, Op.SEXT) and result.type == I32:
            text = f"SGXT{'.U32' * (op is Op.ZEXT)} {{0}}, {{1}}, {source.type.bits:#x}"
            self.emit(text, [self.define(result)], source)
        else:
            raise instruction.refusal(f"{op} to {result.type} is not supported")


def _conversion(instruction: Instruction) -> str:
    op, source, result = instruction.op, instruction.operands[0].type, instruction.result.type
    if op is Op.FCONVERT:
        return _BETWEEN_FLOATS[source, result]
    is_from_integer = op in (Op.SITOFP, Op.UITOFP)
    integer, real = (source, result) if is_from_integer else (result, source)
    kind = f".{'S' if op in (Op.SITOFP, Op.FPTOSI) else 'U'}{integer.bits}"
    is_narrow = (integer, real) == (I32, F32)
    if is_from_integer and is_narrow:
        return f"I2FP.F32{kind} {{0}}, {{1}}"
    kind, double = kind.replace(".S32", ""), ".F64" * (real == F64)
    if is_from_integer:
        return f"I2F{double}{kind} {{0}}, {{1}}"
    return f"F2I{kind}{double}.TRUNC{'.NTZ' * is_narrow} {{0}}, {{1:m}}"
