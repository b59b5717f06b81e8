"""Each instruction of inline PTX at its edge values, beside what ptxas makes of the same text."""

import re
from itertools import product

import numpy as np
import pytest

from relower.arch import SM90, SM120
from relower.errors import Refused
from tests.backends.nvidia.judges import HEADER, THREAD, build, edge_values, one_nan, run
from tests.targets import sampled
from tools.cuda_ir import peer_cubin

LETTERS = {"16": "h", "32": "r", "64": "l"}
SIGNED = [sign + bits for sign in "su" for bits in LETTERS]
ROUNDINGS = ("rn", "rz", "rm", "rp")
HALVES = ("f16", "f16x2", "bf16", "bf16x2")


def plain(name, *formats):
    """The text, and the formats of its result and its sources."""
    return f"{name} {', '.join(f'${at}' for at in range(len(formats)))};", *formats


def integers():
    for kind in SIGNED:
        for name in ("add", "sub", "min", "max", "mul.lo", "mul.hi"):
            yield plain(f"{name}.{kind}", kind, kind, kind)
        yield plain(f"mad.hi.{kind}", kind, kind, kind, kind)
        yield plain(f"shr.{kind}", kind, kind, "count")
        yield f"{{ .reg .pred p, q; setp.ge.{kind} p|q, $1, $2; selp.b32 $0, 5, -1, q; }}", "u32", kind, kind
    for bits in ("32", "64"):
        word = "u" + bits
        yield from (plain(f"{name}.b{bits}", "u32", word) for name in ("popc", "clz"))
        yield from (plain(f"{name}.b{bits}", word, word, word) for name in ("and", "or", "xor"))
        yield from (plain(name + bits, word, word) for name in ("not.b", "abs.s", "neg.s"))
        yield plain(f"shl.b{bits}", word, word, "count")
        yield plain(f"bfi.b{bits}", word, word, word, "count", "count")
        for sign in "su":
            yield plain(f"bfe.{sign}{bits}", word, word, "count", "count")
            yield from (plain(f"bfind{form}.{sign}{bits}", "u32", word) for form in ("", ".shiftamt"))
        for name in ("add", "sub"):
            text = f"{name}.cc.{word} t, $1, $2; {name}c.cc.{word} t, $2, $3; {name}c.{word} $0, t, $1;"
            text = f"{{ .reg .u{bits} t; {text} }}"
            yield text, word, word, word, word
    yield from (plain(f"mad.wide.{sign}32", "u64", "u32", "u32", "u64") for sign in "su")
    yield from (
        plain(f"shf.{way}.{mode}.b32", "u32", "u32", "u32", "count") for way in "lr" for mode in ("wrap", "clamp")
    )
    yield from (
        plain(f"{name}.{kinds}", *["u32"] * 4) for name in ("dp4a", "dp2a.hi") for kinds in ("s32.u32", "u32.s32")
    )
    yield from (plain("brev.b32", "u32", "u32"), plain("prmt.b32", *["u32"] * 4))
    yield "lop3.b32 $0, $1, $2, $3, 0xd2;", *["u32"] * 4
    yield (
        "{ .reg .b32 base, n; and.b32 base, $2, 31; sub.s32 n, $3, 8; fns.b32 $0, $1, base, n; }",
        "u32",
        "u32",
        "u32",
        "count",
    )
    yield "{ .reg .b8 a, b, c, d; mov.b32 {a, b, c, d}, $1; mov.b32 $0, {d, a, c, b}; }", "u32", "u32"
    yield (
        "{ .reg .pred p; .reg .b32 t; mov.b32 t, $1; setp.lo.u32 p, $1, $2; { .reg .b32 t; not.b32 t, $2; } "
        "@!p add.s32 t, t, 7U; /* ; */ setp.lt.xor.s32 p, t, $2, !p; @p neg.s32 t, t; mov.b32 $0, t; }",
        *["u32"] * 3,
    )


def floats():
    for name, manner in product(("add", "sub", "mul"), (".rn", ".rz.ftz", ".rp.sat")):
        yield plain(f"{name}{manner}.f32", *["f32"] * 3)
    yield from (plain(f"{name}.f32", "f32", "f32") for name in ("rcp.approx", "tanh.approx", "abs.ftz", "sqrt.rn.ftz"))
    for name in ("div.full", "div.full.ftz", "div.rn.ftz", "min.ftz", "max"):
        yield plain(f"{name}.f32", *["f32"] * 3)
    yield plain("fma.rm.f64", *["f64"] * 4)
    for kind in HALVES:
        names = ["add.rn", "sub.rn", "mul.rn", "min", "max.NaN", *["add.rn.sat", "mul.rn.ftz"] * (kind[0] == "f")]
        yield from (plain(f"{name}.{kind}", kind, kind, kind) for name in names)
        yield from (plain(f"{name}.{kind}", *[kind] * 4) for name in ("fma.rn", "fma.rn.relu"))
        yield from (plain(f"{name}.{kind}", kind, kind) for name in ("neg", "abs", *["tanh.approx"] * (kind[0] == "f")))
        for test in ("eq", "ne", "ltu", "ge", "nan", "num"):
            yield plain(f"set.{test}.{kind}.{kind}", kind, kind, kind)
        yield plain(f"set.gt.u32.{kind}", "u32", kind, kind)
    yield from (plain(f"set.le.{to}.f32", to, "f32", "f32") for to in ("f32", "s32"))
    yield from (plain(f"cvt.{way}.{to}.f32", to, "f32", "f32") for way in ("rn", "rz.relu") for to in HALVES[1::2])


def conversions():
    """The emulator lacks most of what ptxas makes for bfloats, so the headers' test has those."""
    reals = ("f16", "f32", "f64")
    yield from (plain("cvt.rz.bf16.f32", "bf16", "f32"), plain("cvt.f32.bf16", "f32", "bf16"))
    for kind, real, way in product(SIGNED, reals, ROUNDINGS):
        yield plain(f"cvt.{way}.{real}.{kind}", real, kind)
        yield plain(f"cvt.{way}i.{kind}.{real}", kind, real)
    for to, kind in product([*SIGNED, "s8", "u8"], SIGNED):
        held = to.replace("8", "32")
        yield plain(f"cvt.{to}.{kind}", held, kind)
        if to != kind and (int(to[1:]) <= int(kind[1:]) or (to[0], kind[0]) == ("u", "s")):
            yield plain(f"cvt.sat.{to}.{kind}", held, kind)
    for real, way in product(reals, ROUNDINGS):
        yield plain(f"cvt.{way}i.{real}.{real}", real, real)
        yield from (plain(f"cvt.{way}.{real}.{wide}", real, wide) for wide in reals[reals.index(real) + 1 :])
    yield from (plain(f"cvt.{wide}.f16", wide, "f16") for wide in reals[1:])
    yield from (plain("cvt.sat.f32.f32", "f32", "f32"), plain("cvt.rpi.ftz.s32.f32", "s32", "f32"))


def memory():
    """`$1` is the address of the thread's own 16 bytes."""
    for caching in (
        "",
        ".global.cs",
        ".global.nc",
        ".global.cg",
        ".volatile",
        ".acquire.gpu",
        ".global.L1::no_allocate",
    ):
        yield f"ld{caching}.s8 $0, [$1+3];", "u32", "address"
        yield f"{{ .reg .b32 a, b, c; ld{caching}.v4.b32 {{a, b, $0, c}}, [$1]; }}", "u32", "address"
    for caching in (".global.cs", ".global.wt", ".release.sys"):
        yield f"st{caching}.v2.u16 [$1+4], {{$2, $2}}; ld.b64 $0, [$1];", "u64", "address", "u32"
    for name, kind in (("add.release.gpu", "u32"), ("acq_rel.cta.or", "b32"), ("sys.max", "s64"), ("inc", "u32")):
        yield f"atom.{name}.{kind} $0, [$1+8], $2;", kind.replace("b", "u"), "address", kind.replace("b", "u")
    for kind in HALVES[:2]:
        yield (
            f"st.b32 [$1], 0x3c014002; red.add.noftz.{kind} [$1+{2 * ('x' not in kind)}], $2; ld.b32 $0, [$1];",
            kind.removesuffix("x2") + "x2",
            "address",
            kind,
        )
    yield "st.b32 [$1], 0x10001; atom.cas.b16 $0, [$1+2], $2, 9; ld.b16 $0, [$1+2];", "u16", "address", "u16"
    yield "{ .reg .pred p; isspacep.global p, $1; selp.b32 $0, 1, 2, p; }", "u32", "address"
    yield "{ .reg .pred p; shfl.sync.up.b32 $0|p, $1, 3, 0, -1; @p add.s32 $0, $0, $0; }", "u32", "u32"
    yield "{ .reg .pred p; setp.lt.s32 p, $1, 0; vote.sync.ballot.b32 $0, !p, 0xffffffff; }", "u32", "u32"
    yield from (
        (f"redux.sync.{name} $0, $1, -1;", "u32", "u32") for name in ("add.s32", "min.u32", "max.s32", "xor.b32")
    )
    yield from ((f"match.{name} $0, $1, -1;", "u32", "count") for name in ("any.sync.b32", "all.sync.b32"))
    yield from ((f"mov.u32 $0, %{name};", "u32") for name in ("lanemask_lt", "warpid", "envreg3", "dynamic_smem_size"))


def bits_of(kind):
    return 64 if kind == "address" else 32 if kind in ("count", *HALVES[1::2]) else int(kind.lstrip("bsuf"))


def kernel(cases, columns, width):
    """A thread's row has 16 bytes of its own, then three numbers of each format, and then the results."""
    lines = [THREAD, "%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()"]
    lines.append(f"%row = getelementptr [256 x [{width} x i64]], ptr %rows, i32 %block, i32 %thread")
    for at, (kind, number) in enumerate(columns[2:], 2):
        lines.append(f"%at{at} = getelementptr i64, ptr %row, i32 {at}")
        lines.append(f"%{kind}.{number} = load i{bits_of(kind)}, ptr %at{at}")
    for at, (text, result, *sources) in enumerate(cases, len(columns)):
        letters = ",".join(LETTERS[str(bits_of(each))] for each in (result, *sources))
        given = ["ptr %row" if k == "address" else f"i{bits_of(k)} %{k}.{n % 3}" for n, k in enumerate(sources)]
        assembly = f'asm sideeffect "{text}", "={letters},~{{memory}}"'
        lines += [
            f"%made{at} = call i{bits_of(result)} {assembly}({', '.join(given)})",
            f"%at{at} = getelementptr i64, ptr %row, i32 {at}",
            f"store i{bits_of(result)} %made{at}, ptr %at{at}, align 8",
        ]
    return HEADER + "define ptx_kernel void @k(ptr %rows) {\n" + "\n".join(lines) + "\nret void\n}\n"


@pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
@pytest.mark.parametrize("listed", [integers, floats, conversions, memory])
def test_equals_what_ptxas_builds(listed, machine):
    cases, random = list(listed()), np.random.default_rng(0)
    kinds = sorted({kind for _, _, *sources in cases for kind in sources} - {"address"})
    columns = [("u64", 0), ("u64", 1), *product(kinds, range(3))]
    rows = np.zeros((512, len(columns) + len(cases) + 1 & ~1), np.uint64)
    for at, (kind, _) in enumerate(columns):
        rows[:, at] = edge_values(kind, len(rows), random)
    text = kernel(cases, columns, rows.shape[1])
    ours, theirs = (
        run(cubin, rows, threads=256, blocks=2, restless=False)[0].T[len(columns) :]
        for cubin in (build(text, machine), peer_cubin(text, machine.sm, virtual=90))
    )
    wrong = {
        case[0]: [
            hex(column[differs.argmax()])
            for column in (
                *(rows[:, columns.index((k, n % 3))] for n, k in enumerate(case[2:]) if k != "address"),
                a,
                b,
            )
        ]
        for case, a, b in zip(cases, ours, theirs, strict=False)
        if (differs := one_nan(a, case[1]) != one_nan(b, case[1])).any()
    }
    assert wrong == {}


REFUSED = {
    "mov.u32 $0, %pm0;": "the special register %pm0 is not supported",
    "again: bra again;": "`again: bra again` is not supported",
    "addc.u32 $0, $1, 1;": "`addc.u32 .*` is not supported",
    "add.u32 $0, $1;": "`add.u32 .*` is not supported",
    "add.u64 $0, $1, $1;": "does not have 64 bits",
    "add.u32 other, $1, $1;": "other is not a register of 32 bits",
    "{ .reg .b32 t; mov.b32 $0, t; }": "t has no value yet",
    "ld.shared.u32 $0, [$1];": "`ld.shared.* is not supported",
    "{ .reg .pred p; setp.eq.u32 p, $1, 0; @p trap; }": "`@p trap` is not supported",
    "st.u32;": "`st.u32` is not supported",
    "activemask.b32;": "`activemask.b32` is not supported",
    "cvt.rn.u32.f32 $0, $1;": "`cvt.rn.* is not supported",
    "div.f32 $0, $1, $1;": "is not supported",
    "cvt.f16.f32 $0, $1;": "is not supported",
}


@pytest.mark.parametrize(("text", "cause"), REFUSED.items())
def test_a_refusal_quotes_the_line(text, cause):
    call = f'%r = call i32 asm "{text}", "=r,r"(i32 %x)'
    source = f"{HEADER}define ptx_kernel void @k(ptr %p, i32 %x) {{\n{call}\nstore i32 %r, ptr %p\nret void\n}}"
    with pytest.raises(Refused, match=rf"{cause}.*k\.ll:3: {re.escape(call)}"):
        build(source, SM120)
