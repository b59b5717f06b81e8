"""Generated PTX in which each kind of operation feeds each other kind, so that ptxas shows its shortest distances.

Libraries have other work to put between most pairs, and never use some.
"""

from itertools import product

from tools import toolchain

_PER_KERNEL = 32

# Each takes %w0 to %w0, with %w1 and %w2 to spare, and ptxas keeps most of them as one or two instructions.
LINKS = """
add.s32 %w0, %w0, %w1
xor.b32 %w0, %w0, %w1
shf.l.wrap.b32 %w0, %w0, %w1, %w2
min.s32 %w0, %w0, %w1
mad.lo.s32 %w0, %w0, %w1, %w2
mad.lo.s32 %w0, %w1, %w2, %w0
mul.hi.u32 %w0, %w0, %w1
mad.hi.u32 %w0, %w1, %w2, %w0
mul.wide.u32 %l0, %w0, %w1; mov.b64 {%w0, %w3}, %l0; xor.b32 %w2, %w2, %w3
mov.b64 %l0, {%w0, %w2}; mad.wide.u32 %l0, %w1, %w1, %l0; mov.b64 {%w2, %w0}, %l0
mov.b64 %l0, {%w2, %w0}; mad.wide.u32 %l0, %w1, %w1, %l0; mov.b64 {%w0, %w2}, %l0
add.cc.u32 %w2, %w0, %w1; addc.u32 %w0, %w1, 0
add.cc.u32 %w2, %w0, %w1; madc.lo.u32 %w0, %w1, %w1, %w1
add.cc.u32 %w2, %w0, %w1; madc.hi.u32 %w0, %w1, %w1, %w1
mad.lo.cc.u32 %w2, %w0, %w1, %w1; madc.hi.cc.u32 %w2, %w0, %w1, %w2; addc.u32 %w0, %w1, %w2
mad.hi.cc.u32 %w2, %w0, %w1, %w1; madc.lo.u32 %w0, %w1, %w1, %w1
fma.rn.f32 %w0, %w0, %w1, %w2
fma.rn.f16x2 %w0, %w0, %w1, %w2
mov.b64 %l0, {%w0, %w0}; fma.rn.f64 %l0, %l0, %l0, %l0; mov.b64 {%w2, %w0}, %l0
mov.b64 %l0, {%w0, %w2}; add.s64 %l0, %l0, %l1; mov.b64 {%w0, %w2}, %l0
ex2.approx.ftz.f32 %w0, %w0
shfl.sync.idx.b32 %w0, %w0, %w1, 31, -1
ld.volatile.shared.b32 %w0, [%w0]
setp.lt.s32 %p0, %w0, %w1; selp.b32 %w0, %w1, %w2, %p0
setp.lt.s32 %p0, %w0, %w1; vote.sync.ballot.b32 %w0, %p0, -1
setp.lt.s32 %p0, %w0, %w1; vote.sync.any.pred %p0, %p0, -1; selp.b32 %w0, %w1, %w2, %p0
setp.lt.f16x2 %p0|%p1, %w0, %w1; selp.b32 %w0, %w1, %w2, %p0
setp.lt.s32 %p0, %w0, %w1; mov.b64 %l0, {%w1, %w2}; setp.lt.and.f64 %p0, %l0, %l1, %p0; selp.b32 %w0, %w1, %w2, %p0
mov.b64 %l0, {%w0, %w2}; setp.lt.f64 %p0, %l0, %l1; @%p0 add.s32 %w0, %w0, %w1
setp.lt.s32 %p0, %w0, %w1; @%p0 ld.volatile.shared.b32 %w0, [%w1]
mov.u64 %l0, %clock64; mov.b64 {%w3, %w2}, %l0; xor.b32 %w0, %w0, %w3
"""


# Forms that neither the corpus nor `wide_ptx` has: signs and parts of sources, scales, and bytes as floats.
_SIGNED = "neg.{0} %{1}0, %{1}0; abs.{0} %{1}1, %{1}1; "
UNIFORM_CHAINS = [
    # the block's number keeps a chain on the uniform datapath, and the thread's takes its result from there
    f"mov.u32 %w3, %ctaid.x; {line}; mov.u32 %w3, %tid.x; xor.b32 %w0, %w0, %w3; xor.b32 %w2, %w2, %w3"
    for line in (
        "neg.s32 %w1, %w1; mad.lo.s32 %w0, %w0, %w3, %w1",
        "mul.wide.s32 %l0, %w3, 8; sub.s64 %l0, %l0, %l1; mov.b64 {%w0, %w2}, %l0",
        "cvt.u64.u32 %l0, %w3; ld.const.s8 %w0, [%l0]",
        "cvt.u64.u32 %l0, %w3; ld.const.u32 %w0, [%l0+-8]",
        "prmt.b32 %w0, %w3, %w0, %w1",
        "szext.clamp.u32 %w0, %w3, 7",
        "bfind.shiftamt.u32 %w0, %w3",
        "bfind.s32 %w0, %w3",
        "not.b32 %w3, %w3; bfind.u32 %w0, %w3",
        "not.b32 %w3, %w3; popc.b32 %w0, %w3",
        "bmsk.wrap.b32 %w0, %w3, %w1",
        "szext.wrap.s32 %w0, %w3, %w1",
        "szext.clamp.s32 %w0, %w3, %w1",
        "cvt.u64.u32 %l0, %w3; ld.const.s16 %w0, [%l0]",
        "shl.b64 %l0, -1, %w3; mov.b64 {%w0, %w2}, %l0",
        "shf.r.clamp.b32 %w0, %w3, 0x1234, %w1",
        "setp.lt.s32 %p0, %w3, %w1; setp.lt.xor.s32 %p0, %w3, %w0, %p0; selp.b32 %w0, %w1, %w2, %p0",
        "mov.b64 %l0, {%w3, 5}; shl.b64 %l0, %l0, 3; add.s64 %l0, %l0, %l1; mov.b64 {%w0, %w2}, %l0",
        "mul.wide.u32 %l0, %w3, %w1; sub.s64 %l0, %l0, %l1; mov.b64 {%w0, %w2}, %l0",
        "sub.cc.u32 %w2, %w3, %w1; not.b32 %w1, %w1; madc.lo.u32 %w0, %w3, %w0, %w1",
        "setp.lt.s32 %p0, %w3, %w1; vote.sync.uni.pred %p0, %p0, -1; selp.b32 %w0, %w1, %w2, %p0",
        "mov.u32 %w0, %clock_hi",
        "mov.u32 %w0, %globaltimer_lo; mov.u32 %w2, %globaltimer_hi",
        "mov.u32 %w0, %smid; mov.u32 %w2, %warpid",
    )
]
RARE = (
    *(_SIGNED.format("f32", "w") + f"{name}.f32 %w0, %w0, %w1" for name in ("mul.rn", "div.rn")),
    *(
        _SIGNED.format("f32", "w") + f"{name} %w0, %w0; {name} %w2, %w1"
        for name in ("ex2.approx.ftz.f32", "cvt.rzi.f32.f32", "cvt.rzi.s32.f32")
    ),
    _SIGNED.format("f32", "w") + "fma.rn.f32 %w0, %w0, %w1, %w2",
    _SIGNED.format("f32", "w") + "set.lt.f32.f32 %w0, %w0, %w1",
    _SIGNED.format("f32", "w") + "setp.lt.f32 %p0, %w0, %w1; selp.b32 %w0, 1, %w2, %p0",
    _SIGNED.format("f32", "w")
    + "cvt.f64.f32 %l0, %w0; cvt.f64.f32 %l1, %w1; xor.b64 %l0, %l0, %l1; mov.b64 {%w0, %w2}, %l0",
    *(
        "mov.b64 %l0, {%w0, %w1}; " + _SIGNED.format("f64", "l") + f"{line}; mov.b64 {{%w0, %w2}}, %l0"
        for line in (
            "mul.rn.f64 %l0, %l0, %l1",
            "fma.rn.f64 %l0, %l0, %l1, %l1",
            "setp.lt.f64 %p0, %l0, %l1; selp.b64 %l0, 1, 2, %p0",
        )
    ),
    *(
        f"mul.f32 %w0, %w0, 0f{bits}; mul.f32 %w0, %w0, %w1"
        for bits in ("3E000000", "3E800000", "3F000000", "40000000", "40800000", "41000000")
    ),
    *(
        f"mul.ftz.f32 %w0, %w0, %w1; mul.ftz.f32 %w0, %w0, 0f{bits}"
        for bits in ("3E000000", "3E800000", "3F000000", "40000000", "40800000", "41000000")
    ),
    *(
        f"shr.u32 %w0, %w0, {shift}; cvt.rn.f32.{kind} %w0, %w0"
        for shift, kind in ((8, "u8"), (16, "u8"), (24, "u8"), (16, "s16"))
    ),
    "mov.b32 {%h0, %h1}, %w0; mov.b32 {%h0, %h2}, %w1; setp.lt.f16 %p0, %h1, %h2; selp.b32 %w0, 1, %w2, %p0",
    "mov.b32 {%h0, %h1}, %w0; mov.b32 {%h0, %h2}, %w1; fma.rn.f16 %h0, %h1, %h2, %h2; mov.b32 %w0, {%h0, %h0}",
    *(f"cvt.rn.satfinite.{kind}x2.f32 %h0, %w0, %w1; cvt.rn.f16x2.{kind}x2 %w0, %h0" for kind in ("e4m3", "e5m2")),
    *(f"cvt.rn.satfinite.{kind}x2.f16x2 %h0, %w0; cvt.u32.u16 %w0, %h0" for kind in ("e4m3", "e5m2")),
    "neg.s32 %w0, %w0; shl.b32 %w0, %w0, 3; add.s32 %w0, %w0, %w1",
    "shl.b32 %w0, %w0, 3; sub.s32 %w0, %w1, %w0",
    "mul.lo.s32 %w0, %w0, %w1; sub.s32 %w0, %w0, %w2",
    "neg.s64 %l1, %l1; mad.wide.s32 %l0, %w0, %w1, %l1; mov.b64 {%w0, %w2}, %l0",
    "sub.cc.u32 %w0, %w0, %w1; subc.cc.u32 %w2, %w2, %w0; subc.u32 %w0, %w1, %w2",
    "setp.lt.s32 %p0, %w0, %w1; setp.lt.or.s32 %p0, %w1, %w2, %p0; selp.b32 %w0, 1, %w2, %p0",
    "mma.sync.aligned.m16n8k128.row.col.s32.b1.b1.s32.xor.popc {%w0,%w1,%w2,%w3}, {%w0,%w1}, {%w2}, {%w0,%w1,%w2,%w1}",
    "".join(  # a run of tests of single bits becomes R2P of each byte
        f"and.b32 %w3, %w0, {1 << bit}; setp.ne.u32 %p0, %w3, 0; @%p0 ld.volatile.global.b32 %w1, [%at+{4 * bit}]; "
        "xor.b32 %w2, %w2, %w1; "
        for bit in range(32)
    )
    + "mov.b32 %w0, %w1",
    "mul.lo.s64 %l0, %l1, %l1; mul.wide.u32 %l1, %w0, %w1; sub.s64 %l0, %l1, %l0; mov.b64 {%w0, %w2}, %l0",
    "mov.b64 %l0, {%w0, %w1}; div.u64 %l0, %l1, %l0; mov.b64 {%w0, %w2}, %l0",
    "rem.u64 %l0, %l1, 1000003; mov.b64 {%w0, %w2}, %l0",
    "atom.shared.max.s32 %w0, [%w0+4], %w1",
    "popc.b32 %w3, %w0; add.s32 %w0, %w0, %w1; xor.b32 %w2, %w2, %w3; " * 8 + "mov.b32 %w0, %w0",
    "ld.const.s8 %w0, [bytes]; add.s32 %w0, %w0, %w1",
    "add.f16x2 %w0, %w0, %w1; mov.b32 {%h0, %h1}, %w0; setp.lt.f16 %p0, %h1, %h0; selp.b32 %w0, 1, %w2, %p0",
    "add.cc.u32 %w2, %w0, %w2; madc.lo.cc.u32 %w3, %w0, %w1, %w2; madc.hi.u32 %w0, %w0, %w1, %w1",
    *UNIFORM_CHAINS,
    "not.b32 %w0, %w0; popc.b32 %w0, %w0",
    "neg.s32 %w2, %w2; mad.hi.u32 %w0, %w0, %w1, %w2",
    "neg.s32 %w2, %w2; dp4a.u32.u32 %w0, %w0, %w1, %w2",
    "mul.wide.u32 %l0, %w0, %w1; sub.s64 %l0, %l0, %l1; shr.u64 %l0, %l0, 32; cvt.u32.u64 %w0, %l0",
    "setp.lt.f16x2 %p0|%p1, %w0, %w1; and.pred %p0, %p0, %p1; selp.b32 %w0, %w1, %w2, %p0",
    "slct.ftz.f32.f32 %w0, %w0, %w1, %w2",
    "mov.b64 %l0, {%w0, %w2}; "  # a factor that is loaded anew while the product may still be reading it
    + 3
    * (
        "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%l0, %l2}, {%l1}, {%l1}, {%l0, %l0}; "
        "ld.volatile.global.b64 %l1, [%at]; "
    )
    + "mov.b64 {%w0, %w2}, %l0",
    *(
        f"mma.sync.aligned.m16n8k32.row.col.f32.{a}.{b}.f32 {{%w0, %w1, %w2, %w3}}, "
        "{%w0, %w1, %w2, %w1}, {%w0, %w1}, {%w0, %w1, %w2, %w1}"
        for a, b in product(("e4m3", "e5m2"), repeat=2)
    ),
)
# ptxas turns the branch into guards, and gives both results one register.
_GUARDED_DOUBLES = """setp.lt.s32 %p0, %w0, %w1; mov.b64 %l0, {%w0, %w2}; { @%p0 bra past; mul.rn.f64 %l2, %l0, %l1;
fma.rn.f64 %l2, %l0, %l0, %l2; st.volatile.global.b64 [%at+8], %l2; past: } mov.b32 %w0, %w0"""
_LINKED = b""".version 8.8 .target sm_80 .address_size 64
.extern .func elsewhere();
.visible .func caller() { call elsewhere; ret; }
"""


def rare_forms(sm: int) -> list[bytes]:
    modules = [module(list(RARE), is_uniform).replace(b"sm_80", b"sm_89") for is_uniform in (False, True)]
    return [*(toolchain.assemble(each, sm) for each in modules), toolchain.assemble(_LINKED, sm, "--compile-only")]


def cubins(sm: int) -> list[bytes]:
    chains = [f"{first}; {second}; {first}" for first, second in product(LINKS.strip().splitlines(), repeat=2)]
    chains.append(_GUARDED_DOUBLES)
    return [toolchain.assemble(module(chains, is_uniform), sm) for is_uniform in (False, True)]


def module(chains: list[str], is_uniform: bool) -> bytes:
    """Inputs that come from parameters keep a chain on the uniform datapath, where it can be."""
    load = "ld.param.{} {}, [values+{}];" if is_uniform else "ld.volatile.global.{} {}, [%at+{}];"
    inputs = (("b32", "%w0"), ("b32", "%w1"), ("b32", "%w2"), ("b64", "%l1"))
    kernels = []
    for first in range(0, len(chains), _PER_KERNEL):
        lines = [
            f".visible .entry k{first}(.param .u64 out, .param .align 8 .b8 values[{32 * _PER_KERNEL}]) {{",
            ".reg .b32 %w<4>; .reg .b64 %l<3>, %at; .reg .pred %p<2>; .reg .b16 %h<3>;",
            "ld.param.u64 %at, [out]; mov.u32 %w0, %tid.x; mad.wide.u32 %at, %w0, 2048, %at;",
        ]
        for number, chain in enumerate(chains[first : first + _PER_KERNEL]):
            lines += [load.format(size, name, 32 * number + 8 * at) for at, (size, name) in enumerate(inputs)]
            lines += [f"{chain};", "st.volatile.global.v2.b32 [%at], {%w0, %w2};"]
        kernels.append("\n".join([*lines, "ret;", "}\n"]))
    return (".version 8.8\n.target sm_80\n.address_size 64\n.const .b8 bytes[4];\n" + "".join(kernels)).encode()
