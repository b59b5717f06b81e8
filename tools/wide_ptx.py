"""PTX for the whole instruction set of sm_80 to sm_89: a kernel for each instruction, type and modifier.

`{x,y}` gives a statement for each choice, and ptxas says which of them exist. Within a choice `|` stands for a comma,
and `<x>` is PTX's own braces. In operands, `d` is a result of the statement's first type and `a`, `b`, `c` are sources
of its last, unless they end in a width; `d1` and `a1` are predicates, `[m]` is an address, and `d*4` a vector.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product

from tools import toolchain

_BATCH = 500
_INTEGERS = "{u16,s16,u32,s32,u64,s64}"
_HALVES = "{f16,f16x2,bf16,bf16x2}"
_ROUNDED = "{.rn,.rz,.rm,.rp}"
_NUMBERS = "{u8,s8,u16,s16,u32,s32,u64,s64,f16,bf16,f32,f64}"
_FLOAT_TESTS = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"
_SIZES = "{u8,s8,u16,s16,b32,b64}"
_SPACES = "{,.global,.shared}"
_SCOPES = "{.cta,.gpu,.sys}"
_EVICTIONS = "{,.L1::evict_first,.L1::evict_last,.L1::evict_unchanged,.L1::no_allocate}"
_ATOMICS = (
    "{add.u32,add.s32,add.u64,inc.u32,dec.u32,min.s32,max.u32,min.u64,max.s64,and.b32,and.b64,or.b32,or.b64,"
    "xor.b32,xor.b64}"
)
_REAL_ATOMICS = "{add.f32,add.f64,add.noftz.f16,add.noftz.f16x2}"
_SPECIAL = (
    "tid.x,tid.y,tid.z,ntid.x,ntid.y,ntid.z,ctaid.x,ctaid.y,ctaid.z,nctaid.x,nctaid.y,nctaid.z,laneid,warpid,nwarpid,"
    "smid,nsmid,lanemask_eq,lanemask_le,lanemask_lt,lanemask_ge,lanemask_gt,clock,clock_hi,globaltimer_lo,"
    "globaltimer_hi,total_smem_size,dynamic_smem_size,pm0,pm1,pm2,pm3,pm4,pm5,pm6,pm7,"
    + ",".join(f"envreg{number}" for number in range(32))
)

TEMPLATES = f"""
{{add,sub,min,max,div,rem,mul.lo,mul.hi}}.{_INTEGERS} d, a, b
{{add,sub}}.sat.s32 d, a, b
{{abs,neg}}.{{s16,s32,s64}} d, a
{{mad.lo,mad.hi,sad}}.{_INTEGERS} d, a, b, c
{{mad.hi.sat,mad24.hi.sat}}.s32 d, a, b, c
mul.wide.{{u32,s32}} d64, a, b
mad.wide.{{u32,s32}} d64, a, b, c64
mad.wide.{{u16,s16}} d32, a, b, c32
mul24.{{lo,hi}}.{{u32,s32}} d, a, b
mad24.{{lo,hi}}.{{u32,s32}} d, a, b, c
{{add,sub}}.cc.{{u32,u64}} d, a, b; {{addc,subc}}.cc.u32 d, a, b; addc.u32 d, a, 0
mad.{{lo,hi}}.cc.{{u32,s32}} d, a, b, c; madc.{{lo,hi}}.cc.u32 d, a, b, c; addc.u32 d, a, 0
{{popc,clz}}.{{b32,b64}} d32, a
bfind{{,.shiftamt}}.{{u32,s32,u64,s64}} d32, a
{{brev,not,cnot}}.{{b16,b32,b64}} d, a
fns.b32 d, a, b, c
bfe.{{u32,s32,u64,s64}} d, a, b32, c32
bfi.{{b32,b64}} d, a, b, c32, 5
{{szext.clamp.s32,szext.wrap.s32,szext.clamp.u32,szext.wrap.u32,bmsk.clamp.b32,bmsk.wrap.b32}} d, a, b
{{dp4a,dp2a.lo,dp2a.hi}}.{{u32,s32}}.{{u32,s32}} d, a, b, c
{{and,or,xor}}.{{b16,b32,b64}} d, a, b
lop3.b32 d, a, b, c, 0x96
lop3.{{and,or}}.b32 d|d1, a, b, c, 0x96, a1
shf.{{l,r}}.{{clamp,wrap}}.b32 d, a, b, c
{{shl.b16,shl.b32,shl.b64,shr.u16,shr.s16,shr.u32,shr.s32,shr.u64,shr.s64}} d, a, b32
prmt.b32{{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}} d, a, b, c
setp.{{eq,ne,lt,le,gt,ge}}{{.and,.or,.xor}}.{{u32,s32,u64,s64}} d1|d1, a, b, a1
set.{{lt,eq}}.{{u32,f32,f16}}.{{s16,u32,s64,f32,f64}} d, a, b
selp.{{b16,b32,b64,f32,f64}} d, a, b, a1
slct{{,.ftz}}.{{b32,b64}}.{{s32,f32}} d, a32, b32, c
{{add,sub,mul}}{_ROUNDED}{{,.ftz}}{{,.sat}}.{{f32,f64}} d, a, b
fma{_ROUNDED}{{,.ftz}}{{,.sat}}.{{f32,f64}} d, a, b, c
div{{.approx,.full,.rn,.rz,.rm,.rp}}{{,.ftz}}.{{f32,f64}} d, a, b
{{rcp,sqrt}}{{.approx,.rn,.rz,.rm,.rp}}{{,.ftz}}.{{f32,f64}} d, a
{{rsqrt,sin,cos,lg2,ex2,tanh}}.approx{{,.ftz}}.{{f32,f64,f16,f16x2}} d, a
{{abs,neg}}{{,.ftz}}.{{f32,f64,f16,f16x2,bf16,bf16x2}} d, a
{{min,max}}{{,.ftz}}{{,.NaN}}{{,.xorsign.abs}}.{{f32,f64,f16,f16x2,bf16,bf16x2}} d, a, b
copysign.{{f32,f64}} d, a, b
testp.{{finite,infinite,number,notanumber,normal,subnormal}}.{{f32,f64}} d1, a
setp.{_FLOAT_TESTS}{{.and,.or.ftz,.xor}}.{{f32,f64,f16x2}} d1|d1, a, b, a1
setp.{_FLOAT_TESTS}{{,.ftz}}.f16 d1, a, b
set.{_FLOAT_TESTS}{{,.ftz}}.{{f16x2.f16x2,u32.f16x2,f32.f32,f16.f16}} d, a, b
set.lt{{.and,.or,.xor}}.{{f16x2.f16x2,u32.f16x2,f32.f32,u16.f16}} d, a, b, a1
{{add,sub,mul}}.rn{{,.ftz}}{{,.sat}}.{{f16,f16x2}} d, a, b
fma.rn{{,.ftz}}{{,.sat,.relu}}.{_HALVES} d, a, b, c
cvt{{,.sat}}.{_NUMBERS}.{_NUMBERS} d, a
cvt{{.rn,.rz,.rm,.rp,.rni,.rzi,.rmi,.rpi}}{{,.ftz}}.{_NUMBERS}.{_NUMBERS} d, a
cvt{{.ftz,.ftz.sat,.rn.sat,.rzi.sat}}.{{f16,f32,f64}}.{{s32,f16,bf16,f32,f64}} d, a
cvt{{.rn,.rz}}{{,.relu}}{{,.satfinite}}.{{f16,bf16}}.f32 d, a
cvt{{.rn,.rz}}{{,.relu}}{{,.satfinite}}.{{f16x2,bf16x2,e4m3x2,e5m2x2}}.f32 d, a, b
cvt.rna{{,.satfinite}}.tf32.f32 d, a
cvt.rn{{,.satfinite}}{{,.relu}}.{{e4m3x2.f16x2,e5m2x2.f16x2,f16x2.e4m3x2,f16x2.e5m2x2}} d, a
cvt.pack.sat.{{u16,s16}}.s32 d32, a, b
cvt.pack.sat.{{u2,s2,u4,s4,u8,s8}}.s32.b32 d32, a, b, c
{{vadd,vsub,vabsdiff,vmin,vmax}}.{{u32.u32.u32,s32.s32.s32,s32.u32.s32}}{{,.sat}} d, a{{,.b1}}, b{{,.h1}}
{{vadd,vabsdiff,vmin}}.{{u32.u32.u32,s32.s32.s32}}{{.add,.min,.sat.max}} d, a, b, c
{{vshl,vshr}}.{{u32.u32,s32.s32}}.u32{{,.sat}}{{.clamp,.wrap}} d, a, b
vmad.{{u32.u32.u32,s32.s32.s32}}{{,.po,.sat,.shr7}} d, a{{,.b1}}, b, c
{{vadd,vsub,vavrg,vabsdiff,vmin,vmax}}{{2,4}}.{{u32.u32.u32,s32.s32.s32}}{{,.sat,.add}} d, a, b, c
vset{{2,4}}.{{u32.u32,s32.s32}}.{{eq,lt}}{{,.add}} d, a, b, c
mov.u32 d, %{{{_SPECIAL}}}
mov.u64 d, %{{gridid,clock64,globaltimer,pm0_64}}
ld{{,.global,.global.nc,.shared,.local,.const}}.{_SIZES} d, [m]
ld{{,.global,.global.nc,.shared,.local,.const}}.v4.b32 d*4, [m]
ld{{,.global,.local}}{{.ca,.cg,.cs,.lu,.cv}}.b32 d, [m]
ld.global{{.ca,.cg,.cs}}.nc.b32 d, [m]
ldu{{,.global}}.{{b32,b64}} d, [m]
ld.volatile{_SPACES}.{_SIZES} d, [m]
ld{{.relaxed,.acquire}}{_SCOPES}{_SPACES}.b32 d, [m]
ld.mmio.relaxed.sys{{,.global}}.b32 d, [m]
ld{{,.global,.global.nc}}{_EVICTIONS}{{,.L2::64B,.L2::128B,.L2::256B}}.b32 d, [m]
ld{{,.global,.global.nc}}.L2::cache_hint.b32 d, [m], b64
st{{,.global,.shared,.local}}.{{u8,s8,u16,s16,b32,b64}} [m], a
st{{,.global,.shared,.local}}.v4.b32 [m], a*4
st{{,.global,.local}}{{.wb,.cg,.cs,.wt}}.b32 [m], a
st{{.volatile,.mmio.relaxed.sys}}{_SPACES}.b32 [m], a
st{{.relaxed,.release}}{_SCOPES}{_SPACES}.b32 [m], a
st{{,.global}}{_EVICTIONS}.b32 [m], a
st{{,.global}}.L2::cache_hint.b32 [m], a, b64
atom{{,.cta,.sys}}{_SPACES}.{_ATOMICS} d, [m], b
atom{{,.cta,.sys}}{_SPACES}.{_REAL_ATOMICS} d, [m], b
atom{{,.acquire.cta,.release.sys,.acq_rel.gpu}}{_SPACES}.exch.{{b32,b64}} d, [m], b
atom{{,.cta,.sys}}{_SPACES}.cas.{{b16,b32,b64}} d, [m], b, c
atom{{,.global}}.add.L2::cache_hint.{{u32,f32}} d, [m], b, c64
red{{,.cta,.release.sys}}{_SPACES}.{_ATOMICS} [m], b
red{{,.cta,.release.sys}}{_SPACES}.{_REAL_ATOMICS} [m], b
prefetch{{,.global,.local}}{{.L1,.L2,.L2::evict_last,.L2::evict_normal}} [m]
prefetchu.L1 [m]
{{applypriority,discard}}{{,.global}}{{.L2,.L2::evict_normal}} [m], 128
createpolicy.fractional.L2::{{evict_last,evict_first,evict_normal,evict_unchanged}}{{,.L2::evict_first}}.b64 d, 0.5
createpolicy.fractional.L2::evict_last.b64 d, a32
createpolicy.range.global.L2::evict_last.L2::evict_first.b64 d, [m], b32, c32
createpolicy.cvt.L2.b64 d, a
isspacep.{{global,shared,local,const,param}} d1, a64
cvta{{,.to}}.{{global,shared,local,const,param}}.u64 d, a
cp.async.{{ca,cg}}.shared.global{{,.L2::64B,.L2::128B,.L2::256B}} [a32], [m], {{4,8,16}}; cp.async.wait_all
cp.async.{{ca,cg}}.shared.global [a32], [m], {{4,8,16}}, {{b32,a1}}; cp.async.commit_group; cp.async.wait_group 1
cp.async.ca.shared.global.L2::cache_hint [a32], [m], 16, b64
ldmatrix.sync.aligned.m8n8.x1{{,.trans}}{{,.shared}}.b16 d32*1, [m]
ldmatrix.sync.aligned.m8n8.x2{{,.trans}}{{,.shared}}.b16 d32*2, [m]
ldmatrix.sync.aligned.m8n8.x4{{,.trans}}{{,.shared}}.b16 d32*4, [m]
movmatrix.sync.aligned.m8n8.trans.b16 d32, a32
mma.sync.aligned.m8n8k4.{{row,col}}.{{row,col}}.f32.f16.f16.f32 d*8, a*2, b*2, c*8
mma.sync.aligned.m8n8k4.row.col{{,.rz,.rm,.rp}}.f64.f64.f64.f64 d*2, a*1, b*1, c*2
mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 d32*2, a32*2, b32*1, c32*2
mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 d32*2, a32*4, b32*2, c32*2
mma.sync.aligned.{{m16n8k8.row.col.f32.f16.f16,m16n8k8.row.col.f32.bf16.bf16}}.f32 d*4, a*2, b*1, c*4
mma.sync.aligned.m16n8k16.row.col.f32.{{f16.f16,bf16.bf16}}.f32 d*4, a*4, b*2, c*4
mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 d*4, a*2, b*1, c*4
mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 d*4, a*4, b*2, c*4
mma.sync.aligned.m8n8k16.row.col{{,.satfinite}}.s32.{{s8,u8}}.{{s8,u8}}.s32 d*2, a*1, b*1, c*2
mma.sync.aligned.m16n8k16.row.col{{,.satfinite}}.s32.{{s8,u8}}.{{s8,u8}}.s32 d*4, a*2, b*1, c*4
mma.sync.aligned.m16n8k32.row.col{{,.satfinite}}.s32.{{s8,u8}}.{{s8,u8}}.s32 d*4, a*4, b*2, c*4
shfl.sync.{{up,down,bfly,idx}}.b32 d|d1, a, b, c, {{-1,0xffff,c}}
vote.sync.{{all,any,uni}}.pred d1, a1, {{-1,b32}}
vote.sync.ballot.b32 d, a1, {{-1,0xffff,b}}
match.any.sync.{{b32,b64}} d32, a, {{-1,b32}}
match.all.sync.{{b32,b64}} d32|d1, a, {{-1,b32}}
redux.sync.{{add.u32,add.s32,min.u32,min.s32,max.u32,max.s32,and.b32,or.b32,xor.b32}} d, a, {{-1,b}}
activemask.b32 d
bar.warp.sync {{-1,0xffff,b32}}
{{bar,barrier}}.sync {{1,a32}}
{{bar,barrier}}.{{sync,arrive}} {{1,a32}}, {{64,b32}}
{{bar,barrier}}.red.popc.u32 d, {{1,a}}, a1
{{bar,barrier}}.red.popc.u32 d, {{1,a}}, {{64,b}}, !a1
{{bar,barrier}}.red.{{and,or}}.pred d1, {{1,a32}}, a1
{{bar,barrier}}.red.{{and,or}}.pred d1, {{1,a32}}, {{64,b32}}, a1
{{membar.cta,membar.gl,membar.sys,membar.proxy.alias,fence.proxy.alias}}
fence{{.sc,.acq_rel}}{_SCOPES}
nanosleep.u32 a
{{@a1 trap,@a1 brkpt,@a1 exit,pmevent 1,pmevent.mask 3}}
alloca.u64 %address, a, 16; st.local.b64 [%address], b; ld.volatile.b64 d, [%address+8]
"""
# ptxas folds the first statements of each into the last, as a sign, a selector or a modifier.
_SIGNS = "{neg,abs}"
_UPPER_HALF = "mov.b32 %x, a; shr.u32 %x, %x, 16; cvt.u16.u32 %h, %x;"
FOLDED = f"""
{_SIGNS}.f32 %x, a; {{add,mul,min,max,div.approx}}{{,.ftz}}.f32 d, %x, b
{_SIGNS}.f32 %x, a; {{min,max}}{{,.ftz}}.f32 d, b, %x
{_SIGNS}.f32 %x, a; {{ex2,lg2,rcp,sqrt,sin}}.approx.ftz.f32 d, %x
{_SIGNS}.f32 %x, a; cvt.{{rzi.s32,rni.f32,rn.f16,rn.bf16,rzi.s64,f64}}.f32 {{d16,d32,d64}}, %x
{_SIGNS}{{,.ftz}}.f32 %x, a; selp.f32 d, %x, b, a1
{_SIGNS}.f32 %x, a; set.lt{{,.ftz}}.f32.f32 d, %x, b
setp.lt.ftz.f32 %p, a, b; selp.f32 d, 0f3F800000, 0f00000000, %p
{_SIGNS}.f64 %u64, a; {{add,mul,min,max}}.f64 d, %u64, b
{_SIGNS}.f64 %u64, a; cvt.{{rzi.s32,rn.f32,rni.f64}}.f64 {{d32,d64}}, %u64
neg.f64 %u64, a; mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 d*2, <%u64>, b*1, c*2
{_SIGNS}.f16x2 %x, a; {{add,mul,min,max,set.lt.f16x2}}.f16x2 d, {{%x|b,b|%x}}
{_SIGNS}.f16 %h, a; {{add,mul,min,max,set.lt.f16}}.f16 d, {{%h|b,b|%h}}
{_SIGNS}.bf16x2 %x, a; {{min,max}}.bf16x2 d, %x, b
{_SIGNS}.f16x2 %x, a; fma.rn.f16x2 d, {{%x|b|c,b|c|%x}}
{_SIGNS}.f16x2 %x, a; setp.lt.f16x2 d1|d1, %x, b
setp.{{eq,lt}}.f16x2 %p|%q, a, b; {{and,or}}.pred d1, %p, %q
set.{{eq,lt}}.f16x2.f16x2 %x, a, b; setp.eq.u32 d1, %x, 0x3c003c00
{_UPPER_HALF} {{add,mul,min,max,set.lt.f16}}.f16 d16, %h, b16
{_UPPER_HALF} setp.lt.f16 d1, %h, b16
{_UPPER_HALF} cvt.{{f32,f64,rzi.s32,rzi.u16,rzi.s64,rni.f16,rzi.f16}}.f16 {{d16,d32,d64}}, %h
{_UPPER_HALF} {{ex2,tanh}}.approx.f16 d16, %h
{_UPPER_HALF} cvt.rn.{{f16,f32,f64}}.{{s16,u16}} {{d16,d32,d64}}, %h
mov.b32 %x, a; mov.b32 <%h, %g>, %x; cvt.{{f32,f64,rzi.s32,rzi.u16,rni.f16}}.f16 {{d16,d32,d64}}, %g
mov.b32 %x, a; mov.b32 <%h, %g>, %x; {{add,mul,min,set.lt.f16}}.f16 d16, %g, b16
mov.b32 %x, a; shr.u32 %x, %x, {{8,16,24}}; cvt.rn.{{f32,f64}}.{{u8,s8}} {{d32,d64}}, %x
not.b32 %x, a; {{popc.b32,clz.b32,bfind.s32,bfind.shiftamt.u32,brev.b32}} d, %x
neg.s32 %x, a; {{mad.lo,mad.hi,dp4a.s32}}.s32 d, {{%x|b|c,b|c|%x}}
{{neg.s64,not.b64}} %u64, a; mad.wide.{{s32,u32}} d, b32, c32, %u64
mul.lo.s64 %u64, a, b; sub.s64 d, c, %u64
cvt.s64.s32 %u64, a; shl.b64 %u64, %u64, 2; sub.s64 d, {{b64|%u64,%u64|b64}}
max.s32 %x, a, 0; cvt.pack.sat.s8.s32.b32 d, %x, %x, c
cvt.rni.s32.f32 %x, a; cvt.rni.s32.f32 %y, b; cvt.pack.sat.{{s8,u8}}.s32.b32 d, %x, %y, c
"""

_WIDTHS = {"pred": 1, "tf32": 32, "f16x2": 32, "bf16x2": 32, "e4m3x2": 16, "e5m2x2": 16}
_TYPE = re.compile(r"\.(pred|tf32|b?f16x2|e\dm\dx2|(?:[usbf]|bf)(?:8|16|32|64))\b")
_OPERAND = re.compile(r"(?<![\w.%])([dabc])(1|16|32|64)?(?:\*(\d))?\b")
_IMMEDIATES = {"f32": "0f3FC00000", "f64": "0d3FF8000000000000"}
# Where a, b and c come from: a register, an immediate, a parameter, or a value that the whole warp shares.
_SOURCINGS = ("rrr", "rir", "rpr", "rri", "rrp", "rur", "rru", "ppp", "uuu", "uiu")
_ADDRESSES = ("%lane", "%lane+64", "%base+128", "%uniform+256", "%indexed+512", "%indexed")
_PROLOGUE = """.visible .entry {name}(.param .u64 data, .param .align 8 .b8 values[256]) {{
.reg .pred %v1_<99>; .reg .b16 %v16_<199>; .reg .b32 %v32_<399>; .reg .b64 %v64_<199>;
.reg .pred %p, %q; .reg .b16 %g, %h; .reg .b32 %t, %block, %u32, %x, %y;
.reg .b64 %base, %lane, %uniform, %indexed, %own, %u64, %address;
ld.param.u64 %base, [data]; mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; mad.wide.u32 %own, %t, 8, %base;
"""


def statements() -> list[str]:
    templates = filter(None, (TEMPLATES + FOLDED).splitlines())
    return list(dict.fromkeys(each for template in templates for each in _expanded(template)))


def _expanded(template: str) -> Iterator[str]:
    choices = [
        [choice.replace("|", ", ") for choice in piece.split(",")] if at % 2 else [piece]
        for at, piece in enumerate(re.split(r"\{(.*?)\}", template))
    ]
    return ("".join(each).replace("<", "{").replace(">", "}") for each in product(*choices))


def kernel(name: str, statement: str) -> str:
    """One line of PTX, so that ptxas's line numbers name kernels. It has the statement once for each sourcing."""
    body = _Body(statement)
    letters = sorted({"abc".index(found[1]) for found in _OPERAND.finditer(statement) if found[1] != "d"})
    if "[m]" in statement:
        body.set_addresses()
        for address, sourcing in zip(_ADDRESSES, ("rrr", "iii", "rrr", "uuu", "rrr", "ppp"), strict=True):
            body.add(sourcing, address)
    else:
        sourcings = ("rrr",) if "mma." in statement else _SOURCINGS
        for sourcing in {tuple(each[at] for at in letters): each for each in sourcings}.values():
            body.add(sourcing, "")
    return (_PROLOGUE.format(name=name) + " ".join(body.lines) + " ret; }").replace("\n", " ")


class _Body:
    def __init__(self, statement: str) -> None:
        self.statement, self.lines = statement, list[str]()
        self._types = _TYPE.findall(statement.partition(";")[0]) or ["b32"]
        self._counts = dict.fromkeys((1, 16, 32, 64), 0)
        self._slots = 0

    def set_addresses(self) -> None:
        if re.search(r"\.(shared|local|const)\b(?!\.global)", self.statement):
            self.lines.append("and.b64 %base, %base, 0xff0;")
        self.lines.append("mad.wide.u32 %lane, %t, 16, %base; mad.wide.u32 %uniform, %block, 16, %base;")
        self.lines.append("shl.b32 %u32, %t, 4; cvt.u64.u32 %u64, %u32; add.u64 %indexed, %uniform, %u64;")

    def add(self, sourcing: str, address: str) -> None:
        stores: list[str] = []

        def operand(found: re.Match[str]) -> str:
            kind = self._types[0 if found[1] == "d" else -1]
            width = int(found[2] or _WIDTHS.get(kind) or max(16, int(kind.lstrip("usbf"))))
            how = "r" if found[3] else dict(zip("abc", sourcing, strict=True)).get(found[1], "")
            names = [
                self._result(width, stores) if found[1] == "d" else self._source(how, width, kind)
                for _ in range(int(found[3] or 1))
            ]
            return "{" + ",".join(names) + "}" if found[3] else names[0]

        text = _OPERAND.sub(operand, self.statement).replace("[m]", f"[{address}]")
        self.lines += [text + ";", *stores]

    def _register(self, width: int) -> str:
        self._counts[width] += 1
        return f"%v{width}_{self._counts[width]}"

    def _slot(self) -> str:
        self._slots += 1
        return f"[%own+{0x1000 + 0x100 * self._slots}]"

    def _result(self, width: int, stores: list[str]) -> str:
        name = self._register(width)
        stores.append(
            f"@{name} st.global.b32 {self._slot()}, 1;" if width == 1 else f"st.global.b{width} {self._slot()}, {name};"
        )
        return name

    def _source(self, how: str, width: int, kind: str) -> str:
        if width == 1:
            word, name = self._source("r" if how == "i" else how, 32, "b32"), self._register(1)
            self.lines.append(f"setp.lt.s32 {name}, {word}, 7;")
            return name
        name, parameter = self._register(width), f"[values+{8 * (sum(self._counts.values()) % 32)}]"
        is_real = kind in _IMMEDIATES and kind.endswith(str(width))
        immediate = f"mov.{kind} {name}, {_IMMEDIATES[kind]};" if is_real else f"mov.b{width} {name}, 0x3c05;"
        load = f"ld.param.b{width} {name}, {parameter};"
        shared = (
            f"{load} cvt.u{width}.u32 {(block := self._register(width))}, %block; xor.b{width} {name}, {name}, {block};"
        )
        self.lines.append(
            {"r": f"ld.global.b{width} {name}, {self._slot()};", "i": immediate, "p": load, "u": shared}[how]
        )
        return name


def module(virtual: int, kernels: Iterable[str]) -> bytes:
    return "\n".join([f".version 9.0 .target sm_{virtual} .address_size 64", *kernels, ""]).encode()


def modules(virtual: int, step: int = 1) -> Iterator[bytes]:
    """Every `step`th statement, less those that ptxas rejects. Kernel `k7` holds statement 7."""
    numbered = list(enumerate(statements()))[::step]
    for first in range(0, len(numbered), _BATCH):
        kernels = [kernel(f"k{number}", text) for number, text in numbered[first : first + _BATCH]]
        yield toolchain.cached(("accepted", virtual, kernels), partial(_accepted, kernels, virtual))


def cubins(sm: int, step: int = 1) -> list[bytes]:
    return [toolchain.assemble(each, sm) for each in modules(sm if sm < 90 else 86, step)]


def _accepted(kernels: list[str], virtual: int) -> bytes:
    while True:
        text = module(virtual, kernels)
        try:
            toolchain.assemble(text, virtual)
        except RuntimeError as error:
            rejected = {int(line) - 2 for line in re.findall(r"line (\d+); (?:error|fatal)", str(error))}
            if not rejected:
                raise
            kernels = [each for at, each in enumerate(kernels) if at not in rejected]
        else:
            return text
