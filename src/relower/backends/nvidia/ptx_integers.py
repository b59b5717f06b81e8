"""PTX's moves, logic and integer arithmetic."""

from functools import reduce
from operator import or_

from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.natives import native
from relower.backends.nvidia.statements import Statement, members, type_of
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import I1, I32
from relower.ir.values import Value, constant, uniform_bits
from relower.legalize.rewriter import Replacement

INTEGERS = Handlers("")
_NUMBER = r"([su])(16|32|64)"
_UNSIGNED_TESTS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


@INTEGERS.of(r"mov\.(pred|[bsu](?:16|32|64)|f32|f64)")
def _move(s: Statement, name: str) -> Replacement:
    s.need(2)
    type, (targets, sources) = type_of(name), map(members, s.operands)
    if len(targets) == len(sources) == 1:
        return s.read(sources[0], type)
    if name[0] != "b" or sorted(map(len, (targets, sources))) not in ([1, 2], [1, 4]):
        return None
    part = type.as_integer(type.bits // (len(targets) * len(sources)))
    places = range(0, type.bits, part.bits)
    if targets[1:]:
        return [(Term(s.build, s.read(sources[0], type)) >> place).resize(part.bits) for place in places]
    parts = (Term(s.build, s.read(each, part)).resize(type.bits) for each in sources)
    return reduce(or_, (each << place for each, place in zip(parts, places, strict=True)))


@INTEGERS.of(r"selp\.([bsu](?:16|32|64)|f32|f64)")
def _select(s: Statement, name: str) -> Value:
    a, b, predicate = s.sources(type_of(name), type_of(name), I1)
    return s.build.select(predicate, a, b)


def integer_test(s: Statement, test: str, name: str, a: Value, b: Value) -> Value:
    test = _UNSIGNED_TESTS.get(test, test) if name[0] == "u" else test
    if test not in ("eq", "ne") and (name[0] == "b" or test not in _UNSIGNED_TESTS.values()):
        raise s.refusal()
    return s.build.compare(Condition(test if test in ("eq", "ne") else name[0] + test), a, b)


@INTEGERS.of(r"(and|or|xor|not)\.(pred|b16|b32|b64)")
def _logic(s: Statement, name: str, kind: str) -> Replacement:
    if name == "not":
        return ~s.terms(type_of(kind))[0]
    return s.build.op(Op(name), *s.sources(*[type_of(kind)] * 2))


@INTEGERS.of(r"lop3\.b32")
def _truth_table(s: Statement) -> Replacement:
    *inputs, table = s.sources(I32, I32, I32, I32)
    if (rows := uniform_bits(table)) is None:
        return None
    return native(s.build, f"LOP3.LUT {{0}}, {{1}}, {{2:i}}, {{3}}, {rows & 0xFF:#x}, !PT", I32, *inputs)


@INTEGERS.of(rf"(min|max|div|rem)\.{_NUMBER}")
def _plain(s: Statement, name: str, sign: str, bits: str) -> Value:
    return s.build.op(Op(sign + name), *s.sources(*[type_of(bits)] * 2))


@INTEGERS.of(r"(abs|neg)\.s(16|32|64)")
def _sign(s: Statement, name: str, bits: str) -> Term:
    (a,) = s.terms(type_of(bits))
    return -a if name == "neg" else a.apply(Op.ABS)


@INTEGERS.of(r"(mul|mad)\.wide\.([su])(16|32)")
def _wide_product(s: Statement, name: str, sign: str, bits: str) -> Term:
    type = type_of(bits)
    a, b, *addend = s.terms(type, type, *[type.as_integer(2 * type.bits)] * (name == "mad"))
    return sum(addend, a.resize(2 * a.bits, signed=sign == "s") * b.resize(2 * a.bits, signed=sign == "s"))


@INTEGERS.of(rf"(add|sub|mul(?=\.[lh].\.[su])|mad(?=c?\.[lh]))(c?)(?:(?<=[ldc])\.(lo|hi))?(\.cc)?\.{_NUMBER}")
def _chained(
    s: Statement, name: str, takes_carry: str, half: str, gives_carry: str, sign: str, bits: str
) -> Replacement:
    """Sums and products of words, with their carries."""
    terms, is_borrow = s.terms(*[type_of(bits)] * (2 + (name == "mad"))), name == "sub"
    if half and name == "add":
        return None
    if half:
        terms[:2] = [terms[0].wide_product(terms[1], signed=sign == "s")[1] if half == "hi" else terms[0] * terms[1]]
    if takes_carry:
        if not s.registers.carry or s.registers.carry[0] != is_borrow:
            return None
        terms.append(s.registers.carry[1].resize(int(bits)))
    total, carry = terms[0], Term(s.build, constant(I1, 0))
    for term in terms[1:]:
        carry |= total.below(term) if is_borrow else (total + term).below(term)
        total = total - term if is_borrow else total + term
    if gives_carry:
        s.has_effect()
        s.registers.carry = is_borrow, carry
    return total


@INTEGERS.of(r"sh(l(?=\.b)|r)\.([bsu])(16|32|64)")
def _shift(s: Statement, way: str, sign: str, bits: str) -> Term:
    """A count past the width is as good as the width."""
    value, count = s.terms(type_of(bits), I32)
    within = count.apply(Op.UMIN, value.bits - 1).resize(value.bits)
    if sign == "s":
        return value.ashr(within)
    return count.below(value.bits).select(value << within if way == "l" else value >> within, 0)


@INTEGERS.of(r"shf\.([lr])\.(wrap|clamp)\.b32")
def _funnel(s: Statement, way: str, mode: str) -> Value:
    name = f"SHF.{way.upper()}{'.W' * (mode == 'wrap')}.U32{'.HI' * (way == 'l')}"
    return native(s.build, name + " {0}, {1}, {3:i}, {2}", I32, *s.sources(I32, I32, I32))


@INTEGERS.of(r"(popc|clz)\.b(32|64)")
def _count(s: Statement, name: str, bits: str) -> Term:
    return s.terms(type_of(bits))[0].apply(Op.CTPOP if name == "popc" else Op.CTLZ).resize(I32.bits)


@INTEGERS.of(r"brev\.b32")
def _reverse(s: Statement) -> Replacement:
    return s.intrinsic("bitreverse.i32", s.sources(I32), I32)


@INTEGERS.of(r"bfind(\.shiftamt)?\.([su])(32|64)")
def _highest_bit(s: Statement, as_shift: str, sign: str, bits: str) -> Term:
    (a,) = s.terms(type_of(bits))
    a = a ^ a.sign_fill() if sign == "s" else a
    zeros = a.apply(Op.CTLZ).resize(I32.bits)
    return a.eq(0).select(-1, zeros) if as_shift else a.bits - 1 - zeros


def _low_ones(like: Term, count: Term) -> Term:
    within = count.apply(Op.UMIN, like.bits - 1).resize(like.bits)
    return count.below(like.bits).select((like.like(1) << within) - 1, -1)


@INTEGERS.of(r"bfe\.([su])(32|64)")
def _extract_field(s: Statement, sign: str, bits: str) -> Term:
    a, start, length = s.terms(type_of(bits), I32, I32)
    start, length = start & 0xFF, length & 0xFF
    within, mask = start.apply(Op.UMIN, a.bits - 1).resize(a.bits), _low_ones(a, length)
    if sign == "u":
        return start.below(a.bits).select(a >> within & mask, 0)
    field = a.ashr(within)
    return (field & (mask ^ mask >> 1)).eq(0).select(field & mask, field | ~mask)


@INTEGERS.of(r"bfi\.b(32|64)")
def _insert_field(s: Statement, bits: str) -> Term:
    field, into, start, length = s.terms(type_of(bits), type_of(bits), I32, I32)
    start, length = start & 0xFF, length & 0xFF
    mask = _low_ones(into, start + length) & ~_low_ones(into, start)
    return field << start.apply(Op.UMIN, into.bits - 1).resize(into.bits) & mask | into & ~mask


@INTEGERS.of(r"(prmt|fns)\.b32")
def _of_three_words(s: Statement, name: str) -> Replacement:
    return s.intrinsic(name, s.sources(I32, I32, I32), I32)


@INTEGERS.of(r"dp(4a|2a\.lo|2a\.hi)\.([su])32\.([su])32")
def _dot_product(s: Statement, mode: str, first: str, second: str) -> Replacement:
    a, b, c = s.sources(I32, I32, I32)
    half = [constant(I1, mode.endswith("hi"))] * (mode != "4a")
    return s.intrinsic(f"idp{mode[:2]}.{first}.{second}", [a, b, *half, c], I32)
