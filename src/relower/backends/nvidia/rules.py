"""Rewrites that leave only what has an instruction, in the shapes that selection fuses."""

from collections import Counter

from relower.backends.nvidia.division import divide_unsigned
from relower.backends.nvidia.natives import fused, native
from relower.ir import ops
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction, defined_by
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import F16, F32, F64, I32, I64, Kind
from relower.ir.values import Constant, Value, constant, uniform_bits
from relower.legalize.expansions import divide_signed, expand
from relower.legalize.rewriter import Replacement, Rewriter


def count_uses(function: Function) -> Counter[Value]:
    return Counter(value for instruction in function.instructions() for value in instruction.inputs)


def contract(function: Function) -> None:
    """Fuse a product into the sum that uses it, where both allow that."""
    build, replacements, uses = Builder(), dict[Value, Value](), count_uses(function)
    for block in function.blocks:
        for total in [each for each in block.instructions if each.op in (Op.FADD, Op.FSUB)]:
            products = [
                (uses[operand], at, product)
                for at, operand in enumerate(total.operands)
                if (product := defined_by(operand, Op.FMUL)) and "contract" in product.attributes
            ]
            if products and "contract" in total.attributes:
                _, at, product = min(products)
                build.before(total, block)
                build.line, (a, b), c = total.line, product.operands, total.operands[1 - at]
                if total.op is Op.FSUB:
                    a, c = (build.negate(a), c) if at else (a, build.negate(c))
                replacements[total.result] = fused(build, a, b, c)
    function.substitute(replacements)


def join_reciprocal_roots(function: Function) -> None:
    """One over an approximate root is one instruction, as in LLVM's own back end. It is CUDA's `1 / sqrtf(x)`."""
    for each in function.instructions():
        root = defined_by(each.operands[1], Op.CALL) if each.op is Op.FDIV else None
        callee = root.attributes.get("callee", "") if root else ""
        if root and callee.startswith("llvm.nvvm.sqrt.approx") and each.operands[0] == constant(F32, 1):
            each.op, each.operands = Op.CALL, list(root.operands)
            each.attributes = {"callee": callee.replace("sqrt", "rsqrt")}


def narrow(build: Rewriter, instruction: Instruction) -> Replacement:
    """Compute no high word that is thrown away."""
    if instruction.op is not Op.TRUNC or instruction.result.type != I32:
        return None
    wide = defined_by(instruction.operands[0], Op.ADD, Op.SUB, Op.MUL, Op.SHL, Op.OR)
    if not wide or (wide.op is Op.SHL and uniform_bits(wide.operands[1]) is None):
        return None
    if not isinstance(wide.operands[1], Constant) and not any(defined_by(v, Op.SEXT, Op.ZEXT) for v in wide.operands):
        return None
    a, b = (term.resize(I32.bits) for term in build.terms(wide))
    return a.apply(wide.op, b)


def adapt(build: Rewriter, instruction: Instruction) -> Replacement:
    op, operands = instruction.op, instruction.operands
    if op in ops.FLOAT_CONVERSIONS:
        return _convert(build, instruction)
    if op in (Op.FCMP, Op.FMIN, Op.FMAX) and operands[0].type == F16:
        a, b = (build.convert(each, F32) for each in operands)
        if op is Op.FCMP:
            return build.compare(instruction.attributes["condition"], a, b)
        return build.convert(build.op(op, a, b), F16)
    if op in (Op.FMIN, Op.FMAX) and operands[0].type == F64:
        a, b = operands
        wins = build.compare(Condition.OLT if op is Op.FMIN else Condition.OGT, a, b)
        return build.select(build.compare(Condition.UNO, b, b, combine=(Op.OR, wins)), a, b)
    if op is Op.FSUB:
        return build.op(Op.FADD, operands[0], build.negate(operands[1]))
    if op in ops.DIVISIONS:
        return _divide(build, instruction)
    if op in ops.INTEGER_BINARY and len(operands) == 2 and instruction.types in ((I32,), (I64,)):
        return _integer(build, op, *build.terms(instruction))
    return None


def _convert(build: Rewriter, instruction: Instruction) -> Replacement:
    op, (value,), to = instruction.op, instruction.operands, instruction.result.type
    is_signed = op in (Op.SITOFP, Op.FPTOSI)
    integer = next((type for type in (value.type, to) if type.kind is Kind.INTEGER), None)
    if integer and integer not in (I32, I64):
        between = I32 if integer.bits < I32.bits else I64
    elif (value.type == F16 and to != F32) or (to == F16 and integer):
        between = F32  # it holds every half, and every integer that a half does not round to infinity
    else:
        return None
    return build.convert(build.convert(value, between, signed=is_signed), to, signed=is_signed)


def _divide(build: Rewriter, instruction: Instruction) -> Replacement:
    op, (a, b) = instruction.op, build.terms(instruction)
    is_signed = op in (Op.SDIV, Op.SREM)
    if a.bits not in (I32.bits, I64.bits):
        x, y = (each.resize(I32.bits if a.bits < I32.bits else I64.bits, signed=is_signed) for each in (a, b))
        return x.apply(op, y).resize(a.bits)
    if uniform_bits(b.value):
        return expand(build, instruction)
    return (divide_signed(a, b, divide_unsigned) if is_signed else divide_unsigned(a, b))[op in (Op.UREM, Op.SREM)]


def _integer(build: Rewriter, op: Op, a: Term, b: Term) -> Replacement:
    known, is_wide = uniform_bits(b.value), a.bits == I64.bits
    if op is Op.SUB and known is not None:
        return a + -known
    if op is Op.LSHR and known and (inner := defined_by(a.value, op)) and (more := uniform_bits(inner.operands[1])):
        return Term(build, inner.operands[0]) >> known + more
    if op is Op.MUL and known and known.bit_count() == 1 and not is_wide:
        return a << known.bit_length() - 1
    if op is Op.SHL and known and known < 31 and is_wide and _is_extended(a.value):
        return a * (1 << known)
    if op is Op.ADD and is_wide:
        for base, index in ((a, b), (b, a)):
            product = defined_by(index.value, Op.MUL)
            scale = product and uniform_bits(product.operands[1])
            if product and scale and scale < 1 << 31 and not _is_extended(product.operands[0]):
                low, high = Term(build, product.operands[0]).halves()
                total_low, total_high = (base + low.resize(I64.bits) * scale).halves()
                return total_low.merge(total_high + high * scale)
    return None


def _is_extended(value: Value) -> bool:
    extension = defined_by(value, Op.SEXT, Op.ZEXT)
    return extension is not None and extension.operands[0].type.bits <= I32.bits


def combine(build: Rewriter, instruction: Instruction) -> Replacement:
    """On legal code: shifts that are one funnel shift, and masks that a load has applied already."""
    op, operands = instruction.op, instruction.operands
    if op is Op.CTLZ:
        return 31 - Term(build, native(build, "FLO.U32 {0}, {1}", I32, *operands))
    if op is Op.AND and (load := defined_by(operands[0], Op.CALL, Op.NATIVE)):
        suffix = {0xFF: ".U8", 0xFFFF: ".U16"}.get(uniform_bits(operands[1]) or 0)
        return operands[0] if suffix and suffix in load.attributes["text"] else None
    if op is Op.OR and instruction.result.type == I32:
        for first, second in (operands, operands[::-1]):
            left, right = defined_by(first, Op.SHL), defined_by(second, Op.LSHR)
            counts = [uniform_bits(each.operands[1]) or 0 for each in (left, right) if each]
            if left and right and sum(counts) == I32.bits and all(counts):
                text = f"SHF.L.W.U32.HI {{0}}, {{1}}, {counts[0]:#x}, {{2}}"
                return native(build, text, I32, right.operands[0], left.operands[0])
    return None
