"""Widen integers of odd or small widths, such as i8 or i33, to one that can be halved down to the machine's."""

from relower.ir import ops
from relower.ir.function import Function, Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import Kind, Type
from relower.ir.values import Constant
from relower.legalize.rewriter import Replacement, Rewriter, retype_phis, rewrite
from relower.legalize.target import Target

_NEEDS_SIGN = {Op.SDIV, Op.SREM, Op.ASHR, Op.SMIN, Op.SMAX, Op.ABS, Op.SMUL_WIDE, Op.SEXT, Op.SITOFP}
_IGNORES_HIGH_BITS = ops.BITWISE | ops.STORES | {Op.ADD, Op.SUB, Op.MUL, Op.SELECT, Op.SHUFFLE, Op.TRUNC}
_TREATS_I1_AS_NUMBER = (ops.INTEGER_BINARY | ops.INTEGER_UNARY | {Op.ICMP, Op.SUM, Op.SHUFFLE}) - ops.BITWISE
_PROMOTED = ops.INTEGER_BINARY | ops.INTEGER_UNARY | ops.RESIZES | ops.LOADS | _IGNORES_HIGH_BITS
_PROMOTED |= {Op.ICMP, Op.SUM, Op.SPLAT, Op.SITOFP, Op.UITOFP}


def promote(function: Function, target: Target) -> None:
    """A promoted result is the truncation of a wide one, and its users look through that."""

    def widened(type: Type, op: Op = Op.PHI) -> Type:
        if type.kind is not Kind.INTEGER or (target.vectors_only and not type.lanes):
            return type
        if type.bits == 1 and op not in _TREATS_I1_AS_NUMBER:
            return type
        return type.as_integer(max(target.bits, 1 << (type.bits - 1).bit_length()))

    def rule(build: Rewriter, instruction: Instruction) -> Replacement:
        op = instruction.op
        sources = [widened(operand.type, op) for operand in instruction.operands]
        results = [type if op is Op.ICMP else widened(type, op) for type in instruction.types]
        same_sources = sources == [operand.type for operand in instruction.operands]
        if op not in _PROMOTED or (same_sources and (op is Op.TRUNC or tuple(results) == instruction.types)):
            return None
        return _promote(build, instruction, sources, results)

    retype_phis(
        function,
        lambda phi: widened(phi.result.type) != phi.result.type,
        lambda build, value: [build.convert(value, widened(value.type))],
        lambda build, parts, type: build.convert(parts[0], type),
    )
    rewrite(function, rule)


def _promote(build: Rewriter, instruction: Instruction, sources: list[Type], results: list[Type]) -> Replacement:
    op, narrow = instruction.op, build.terms(instruction)
    attributes = {key: value for key, value in instruction.attributes.items() if key not in ("nsw", "nuw", "disjoint")}
    signed = (
        op in _NEEDS_SIGN or attributes.get("signed", False) or (op is Op.ICMP and attributes["condition"].is_signed)
    )
    wide = [
        _with_any_high_bits(term, type.bits) if op in _IGNORES_HIGH_BITS else _extended(term, type.bits, signed)
        for term, type in zip(narrow, sources, strict=True)
    ]
    bits = narrow[0].bits
    if op in ops.RESIZES:
        values = [wide[0].resize(results[0].bits, signed=signed)]
    elif op is Op.SPLAT:
        values = [Term(build, build.splat(wide[0].resize(results[0].bits).value, results[0].lanes))]
    elif op is Op.CTLZ:
        values = [wide[0].apply(op) - (wide[0].bits - bits)]
    elif op is Op.CTTZ:
        values = [(wide[0] | 1 << bits).apply(op)]
    elif op in ops.WIDE_PRODUCTS:
        low, high = wide[0].wide_product(wide[1], signed=signed)
        values = [low, low >> bits | high << low.bits - bits]
    else:
        if op in ops.LOADS | ops.STORES:
            size = (instruction.result if op in ops.LOADS else narrow[1].value).type.element_size
            attributes = {"size": size, "pitch": size} | attributes
        values = [Term(build, value) for value in build.produce(op, [term.value for term in wide], results, attributes)]
    return [build.convert(value.value, type) for value, type in zip(values, instruction.types, strict=True)]


def _with_any_high_bits(term: Term, bits: int) -> Term:
    truncation = defined_by(term.value, Op.TRUNC)
    if truncation and term.bits != bits:
        return Term(term.builder, truncation.operands[0]).resize(bits)
    return _extended(term, bits, signed=False)


def _extended(term: Term, bits: int, signed: bool) -> Term:
    value, build = term.value, term.builder
    if term.bits in (1, bits) or isinstance(value, Constant):
        return term if term.bits == bits else term.resize(bits, signed=signed)
    if not defined_by(value, Op.TRUNC):  # a parameter or the like, which the back end must extend itself
        extension = Instruction(Op.SEXT if signed else Op.ZEXT, [value], [value.type.as_integer(bits)])
        return Term(build, build.insert(extension).result)
    wide = _with_any_high_bits(term, bits)
    return (wide << bits - term.bits).ashr(bits - term.bits) if signed else wide & value.type.mask
