"""One function that stores the result of every scalar operation."""

import numpy as np

from tests.backends.connex.random_programs import FLOAT_CONDITIONS, INTEGER_CONDITIONS

FLOATS = ("half", "float", "double")


def _integer_lines(type, bits):
    a, b, count, divisor = (f"%{name}.{type}" for name in ("a", "b", "count", "divisor"))
    yield f"{count} = urem {type} {b}, {bits}", None
    yield f"{divisor}.small = lshr {type} {b}, 2", None
    yield f"{divisor} = or {type} {divisor}.small, 2", None
    yield from ((f"{op} {type} {a}, {b}", type) for op in ("add", "sub", "mul", "and", "or", "xor"))
    yield from ((f"{op} {type} {a}, {count}", type) for op in ("shl", "lshr", "ashr"))
    yield from ((f"{op} {type} {a}, {divisor}", type) for op in ("udiv", "urem", "sdiv", "srem"))
    yield from ((f"icmp {condition} {type} {a}, {b}", "i1") for condition in INTEGER_CONDITIONS)
    for name in ("smin", "smax", "umin", "umax", "sadd.sat", "usub.sat", "scmp", "ucmp"):
        yield f"call {type} @llvm.{name}({type} {a}, {type} {b})", type
    yield from ((f"call {type} @llvm.{name}({type} {a}, i1 false)", type) for name in ("abs", "ctlz", "cttz"))
    yield from ((f"call {type} @llvm.{name}({type} {a})", type) for name in ("ctpop", "bswap")[: 1 + (bits % 16 == 0)])
    for name in ("umul", "smul", "ssub", "uadd"):
        yield f"%{name}.{type} = call {{{type}, i1}} @llvm.{name}.with.overflow({type} {a}, {type} {b})", None
        yield from ((f"extractvalue {{{type}, i1}} %{name}.{type}, {i}", each) for i, each in enumerate((type, "i1")))
    yield from ((f"{op} {type} {a} to {to}", to) for op in ("sitofp", "uitofp") for to in FLOATS)


def _float_lines(type):
    a, b = f"%a.{type}", f"%b.{type}"
    yield from ((f"{op} {type} {a}, {b}", type) for op in ("fadd", "fsub", "fmul", "fdiv"))
    yield from ((f"fcmp {condition} {type} {a}, {b}", "i1") for condition in FLOAT_CONDITIONS)
    yield from ((f"call {type} @llvm.{name}({type} {a})", type) for name in ("fabs", "sqrt"))
    yield f"call {type} @llvm.copysign({type} {a}, {type} {b})", type
    yield f"fneg {type} {a}", type
    yield from ((f"call {type} @llvm.{name}({type} {a}, {type} 1.5)", type) for name in ("minnum", "maxnum"))
    yield f"%low.{type} = call {type} @llvm.maxnum({type} {a}, {type} -999.0)", None
    yield f"%fits.{type} = call {type} @llvm.minnum({type} %low.{type}, {type} 999.0)", None
    yield f"fptosi {type} %fits.{type} to i32", "i32"
    yield from ((f"fptrunc {type} {a} to {to}", to) for to in FLOATS[: FLOATS.index(type)])


def _program():
    lines = [f"%{name}.i{bits} = trunc i64 %{name}.i64 to i{bits}" for name in "ab" for bits in (8, 16, 32, 33)]
    lines += ["%second = getelementptr double, ptr %in, i64 1", "%a.double = load double, ptr %in"]
    lines += ["%b.double = load double, ptr %second"]
    lines += [f"%{name}.{type} = fptrunc double %{name}.double to {type}" for name in "ab" for type in FLOATS[:2]]
    results = [each for bits in (8, 16, 32, 33, 64) for each in _integer_lines(f"i{bits}", bits)]
    results += [each for type in FLOATS for each in _float_lines(type)]
    for index, (text, type) in enumerate(results):
        lines.append(f"%r{index} = {text}" if type else text)
        if type:
            wide, array, how = ("double", "floats", "fpext") if type in FLOATS else ("i64", "integers", "sext")
            lines.append(f"%w{index} = {'bitcast' if type == wide else how} {type} %r{index} to {wide}")
            lines += [
                f"%p{index} = getelementptr i64, ptr %{array}, i64 {index}",
                f"store {wide} %w{index}, ptr %p{index}",
            ]
    header = "define void @k(ptr %integers, ptr %floats, ptr %in, i64 %a.i64, i64 %b.i64) {"
    return "\n".join([header, *lines, "ret void", "}"]), len(results)


SCALARS, _RESULTS = _program()


def scalar_arguments():
    random = np.random.default_rng(3)
    integers = [0, 1, -1, -(1 << 63), (1 << 63) - 1, 1 << 31, 0x80, (1 << 60) + (1 << 36) + 1]
    floats = [0.0, -0.0, np.inf, np.nan, 65519.9, 65520.0, 2.0**-25, 3e-8, 1e300, -2049.0]
    for _ in range(24):
        a, b = (int(random.choice([*integers, *random.integers(-(1 << 63), 1 << 63, 6)])) for _ in range(2))
        pair = random.choice([*floats, *random.normal(size=6) * 100], 2)
        yield [np.zeros(_RESULTS, np.int64), np.zeros(_RESULTS), pair, a, b]
