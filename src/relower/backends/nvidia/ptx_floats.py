"""PTX's floating-point arithmetic, on halves and bfloats too, and its compares and conversions."""

from relower.backends.nvidia.conversions import convert, flushed, saturated, widen
from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.natives import native
from relower.backends.nvidia.ptx_integers import integer_test
from relower.backends.nvidia.statements import Statement, type_of
from relower.ir.ops import Condition, Op
from relower.ir.terms import Term
from relower.ir.types import F32, I1, I16, I32, Kind
from relower.ir.values import Value, constant
from relower.legalize.rewriter import Replacement

FLOATS = Handlers("")
_HALVES = r"(b?f16(?:x2)?)"
_ANY = r"([bsu](?:8|16|32|64)|f32|f64|b?f16(?:x2)?)"
_TESTS = {relation: Condition("o" + relation) for relation in ("eq", "ne", "lt", "le", "gt", "ge")}
_TESTS |= {relation + "u": Condition("u" + relation) for relation in _TESTS} | {
    "num": Condition.ORD,
    "nan": Condition.UNO,
}
_ONES = {"f32": 0x3F80_0000, "f16": 0x3C00, "bf16": 0x3F80}


@FLOATS.of(r"(add|sub|mul|fma|mad(?=\.r))(\.r[nzmp])?(\.ftz)?(\.sat)?\.(f32|f64)")
def _arithmetic(s: Statement, name: str, rounding: str, flush: str, saturate: str, kind: str) -> Replacement:
    type, name = type_of(kind), name.replace("mad", "fma")
    operands = s.sources(*[type] * (2 + (name == "fma")))
    if name == "sub":
        name, operands[1] = "add", s.build.negate(operands[1])
    (result,) = s.intrinsic(f"{name}{rounding or '.rn'}{flush}.{'f' if type == F32 else 'd'}", operands, type)
    return saturated(s.build, result) if saturate else result


@FLOATS.of(r"(rcp|rsqrt|sqrt|ex2|lg2|sin|cos|tanh|div|abs|min|max)((?:\.approx|\.full|\.rn)?(?:\.ftz)?)\.(f32|f64)")
def _function(s: Statement, name: str, manner: str, kind: str) -> Replacement:
    if name not in ("abs", "min", "max") and not manner.removesuffix(".ftz"):
        return None
    type, prefix = type_of(kind), "f" * (name in ("abs", "min", "max"))
    operands = s.sources(*[type] * (1 + (name in ("div", "min", "max"))))
    return s.intrinsic(f"{prefix}{name}{manner}.{'f' if type == F32 else 'd'}", operands, type)


@FLOATS.of(r"neg(\.ftz)?\.(f32|f64)")
def _negate(s: Statement, flush: str, kind: str) -> Value:
    (a,) = s.sources(type_of(kind))
    return s.build.negate(flushed(s.build, a) if flush else a)


def _on_halves(s: Statement, text: str, kind: str, count: int) -> Value:
    """In `text`, `@` stands for the number format, and `#` for the choice of a lone half."""
    text = text.replace("@", ".BF16_V2" * kind.startswith("b")).replace("#", "" if kind.endswith("x2") else ".H0_H0")
    return native(s.build, text, type_of(kind), *s.sources(*[type_of(kind)] * count))


@FLOATS.of(rf"(add|sub|mul|fma)(?:\.rn)?(\.ftz)?(\.sat|(?<=fma\.rn)\.relu)?\.{_HALVES}")
def _half_arithmetic(s: Statement, name: str, flush: str, clamp: str, kind: str) -> Value:
    sources = {"sub": "{1}#, -{2}#", "fma": "{1}#, {2}#, {3}#"}.get(name, "{1}#, {2}#")
    text = f"H{name.replace('sub', 'add')}2@{flush}{clamp} {{0}}, {sources}".upper()
    return _on_halves(s, text, kind, 2 + (name == "fma"))


@FLOATS.of(rf"(neg|abs)\.{_HALVES}")
def _half_sign(s: Statement, name: str, kind: str) -> Value:
    return _on_halves(s, "HADD2@ {0}, -RZ#, " + ("-{1}#" if name == "neg" else "|{1}|#"), kind, 1)


@FLOATS.of(rf"(min|max)(\.NaN)?\.{_HALVES}")
def _half_extreme(s: Statement, name: str, nan: str, kind: str) -> Value:
    return _on_halves(s, f"HMNMX2@{nan.upper()} {{0}}, {{1}}#, {{2}}#, {'!' * (name == 'max')}PT", kind, 2)


def _lanes(s: Statement, value: Value, kind: str) -> list[Value]:
    whole = Term(s.build, value)
    return [whole.resize(I16.bits).value, (whole >> 16).resize(I16.bits).value] if kind.endswith("x2") else [value]


def _paired(s: Statement, lanes: list[Value]) -> Value:
    if not lanes[1:]:
        return lanes[0]
    return native(s.build, "PRMT {0}, {1}, 0x5410, {2}", I32, *lanes)


@FLOATS.of(r"(tanh|ex2)\.approx\.(f16(?:x2)?)")
def _half_function(s: Statement, name: str, kind: str) -> Value:
    lanes = _lanes(s, s.sources(type_of(kind))[0], kind)
    return _paired(s, [native(s.build, f"MUFU.{name.upper()}.F16 {{0}}, {{1}}", I16, each) for each in lanes])


@FLOATS.of(r"tanh\.approx\.(bf16(?:x2)?)")
def _bfloat_tangent(s: Statement, kind: str) -> Value:
    lanes = (widen(s.build, each, "bf16") for each in _lanes(s, s.sources(type_of(kind))[0], kind))
    low, high = [*(s.intrinsic("tanh.approx.f", [each], F32)[0] for each in lanes), constant(F32, 0)][:2]
    return native(s.build, "F2FP.BF16.F32.PACK_AB {0}, {1}, {2}", type_of(kind), high, low)


def _tests(s: Statement, test: str, join: str, flush: str, kind: str) -> list[tuple[Term, Term]]:
    """For each lane of the operands: the test and its negation, each joined with the last operand."""
    build, type = s.build, type_of(kind)
    a, b, *other = s.sources(type, type, *[I1] * bool(join))
    if "f" not in kind:
        truths = [integer_test(s, test, kind, a, b)]
    elif test not in _TESTS or (flush and kind != "f32"):
        raise s.refusal()
    else:
        sides = ([widen(build, each, kind.removesuffix("x2")) for each in _lanes(s, v, kind)] for v in (a, b))
        pairs = ([flushed(build, each) if flush else each for each in pair] for pair in zip(*sides, strict=True))
        truths = [build.compare(_TESTS[test], *pair) for pair in pairs]

    def joined(truth: Term) -> Term:
        return truth.apply(Op(join), Term(build, other[0])) if join else truth

    return [(joined(Term(build, each)), joined(~Term(build, each))) for each in truths]


@FLOATS.of(rf"setp\.([a-z]+)(?:\.(and|or|xor))?(\.ftz)?\.{_ANY}")
def _set_predicate(s: Statement, test: str, join: str, flush: str, kind: str) -> Replacement:
    tests = _tests(s, test, join, flush, kind)
    return [holds for holds, _ in tests] if tests[1:] else tests[0][: 1 + ("|" in s.operands[0])]


@FLOATS.of(rf"set\.([a-z]+)(?:\.(and|or|xor))?(\.ftz)?\.{_ANY}\.{_ANY}")
def _set(s: Statement, test: str, join: str, flush: str, to: str, kind: str) -> Replacement:
    tests = _tests(s, test, join, flush, kind)
    type = I16 if tests[1:] else type_of(to).as_integer()
    one = Term(s.build, constant(type, _ONES.get(to.removesuffix("x2"), -1)))
    return _paired(s, [holds.select(one, 0).value for holds, _ in tests])


@FLOATS.of(r"cvt\.(r[nz])(\.relu)?\.(b?f16)x2\.f32")
def _convert_pair(s: Statement, rounding: str, clamp: str, to: str) -> Value:
    text = f"F2FP{clamp}.{to}.F32.PACK_AB{'.RZ' * (rounding == 'rz')} {{0}}, {{1}}, {{2}}".upper()
    return native(s.build, text, I32, *s.sources(F32, F32))


@FLOATS.of(rf"cvt(?:\.(r[nzmp]i?))?(\.ftz)?(\.sat)?\.{_ANY}(?<!x2)\.{_ANY}(?<!x2)")
def _convert(s: Statement, rounding: str, flush: str, saturate: str, to: str, kind: str) -> Replacement:
    s.need(2)
    value = s.read(s.operands[1], type_of(kind), may_be_wider=type_of(kind).kind is Kind.INTEGER)
    if flush and kind == "f32":
        value = flushed(s.build, value)
    if (result := convert(s.build, value, kind, to, rounding, saturate=bool(saturate))) is None:
        return None
    if flush and to == "f32":
        result = flushed(s.build, result)
    return s.widened(result, s.operands[0], signed=to[0] == "s")
