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


def cubins(sm: int) -> list[bytes]:
    chains = [f"{first}; {second}; {first}" for first, second in product(LINKS.strip().splitlines(), repeat=2)]
    return [toolchain.assemble(_module(chains, is_uniform), sm) for is_uniform in (False, True)]


def _module(chains: list[str], is_uniform: bool) -> bytes:
    """Inputs that come from parameters keep a chain on the uniform datapath, where it can be."""
    load = "ld.param.{} {}, [values+{}];" if is_uniform else "ld.volatile.global.{} {}, [%at+{}];"
    inputs = (("b32", "%w0"), ("b32", "%w1"), ("b32", "%w2"), ("b64", "%l1"))
    kernels = []
    for first in range(0, len(chains), _PER_KERNEL):
        lines = [
            f".visible .entry k{first}(.param .u64 out, .param .align 8 .b8 values[{32 * _PER_KERNEL}]) {{",
            ".reg .b32 %w<4>; .reg .b64 %l<2>, %at; .reg .pred %p<2>;",
            "ld.param.u64 %at, [out]; mov.u32 %w0, %tid.x; mad.wide.u32 %at, %w0, 2048, %at;",
        ]
        for number, chain in enumerate(chains[first : first + _PER_KERNEL]):
            lines += [load.format(size, name, 32 * number + 8 * at) for at, (size, name) in enumerate(inputs)]
            lines += [f"{chain};", "st.volatile.global.v2.b32 [%at], {%w0, %w2};"]
        kernels.append("\n".join([*lines, "ret;", "}\n"]))
    return (".version 8.8\n.target sm_80\n.address_size 64\n" + "".join(kernels)).encode()
