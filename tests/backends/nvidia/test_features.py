"""Memory, warps and atomics, beside the same IR built by LLVM's NVPTX back end and ptxas."""

import io
import re

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from relower.arch import SM90, SM100, SM120
from relower.containers.cubin import attributes, read_cubin
from relower.errors import Refused
from tests.backends.nvidia.judges import HEADER, THREAD, build, listed_code, run
from tests.targets import sampled
from tools.cuda_ir import peer_cubin, ptx
from tools.toolchain import assemble

GLOBALS = """
@tile = internal addrspace(3) global [512 x i32] undef, align 16
@primes = private constant [8 x i16] [i16 2, i16 3, i16 5, i16 7, i16 11, i16 13, i16 17, i16 -19]
@counter = external addrspace(1) global i32
@bank = addrspace(4) externally_initialized constant {[9000 x i32], i32} {[9000 x i32] zeroinitializer, i32 77}
@pointer = addrspace(1) global ptr @primes
declare i32 @elsewhere(i32)
declare i32 @vprintf(ptr)
declare i32 @cudaGetDevice(ptr)
declare i32 @__nv_nothing(i32)
"""
# Each thread has `%own` and `%shared`, 32 bytes each, and `%x`, the first word of its own. `%r` replaces that word.
KERNEL = """define ptx_kernel void @{name}(ptr %rows, ptr byval([4 x i32]) align 4 %structure, i8 %byte) {{
start:
  {thread}
  %own = getelementptr [8 x i32], ptr %rows, i32 %thread
  %tile = addrspacecast ptr addrspace(3) @tile to ptr
  %shared = getelementptr [8 x i32], ptr %tile, i32 %thread
  %x = load i32, ptr %own
  %few = and i32 %x, 3
  %odd = trunc i32 %x to i1
  {body}
  store i32 %r, ptr %own
  ret void
}}
"""
SYNC = "call void @llvm.nvvm.barrier0()"
UNALIGNED = "call void @llvm.nvvm.barrier.cta.sync.all(i32 0)"
COPY = "call void @llvm.memcpy.p0.p0.i64(ptr align 16 {}, ptr align 16 {}, i64 32, i1 0)"


def atomics(pointer):
    """Every operation in turn on a thread's own words, so that the order of threads cannot matter."""
    lines = [
        f"%wide = getelementptr i8, ptr {pointer}, i32 8",
        "%i32.0 = mul i32 %x, 77",
        "%i64.0 = sext i32 %x to i64",
    ]
    names = ["add", "sub", "and", "or", "xor", "min", "max", "umin", "umax", "xchg"]
    for type, place in (("i32", pointer), ("i64", "%wide")):
        for at, name in enumerate(names + ["uinc_wrap", "udec_wrap"] * (type == "i32")):
            lines.append(f"%{type}.old{at} = atomicrmw {name} ptr {place}, {type} %{type}.{at} monotonic")
            lines.append(f"%{type}.mixed{at} = mul {type} %{type}.old{at}, -1640531527")
            lines.append(f"%{type}.{at + 1} = add {type} %{type}.mixed{at}, %{type}.{at}")
        lines.append(f"%{type}.swap = cmpxchg ptr {place}, {type} %{type}.9, {type} %{type}.10 seq_cst seq_cst")
    for type, offset in (("float", 16), ("double", 24)):
        lines += [f"%{type} = getelementptr i8, ptr {pointer}, i32 {offset}", f"store {type} 1.5, ptr %{type}"]
        lines.append(f"%{type}.old = atomicrmw fadd ptr %{type}, {type} 2.25 monotonic")
    return "\n".join(
        [*lines, "%done = extractvalue {i64, i1} %i64.swap, 1", "%r = select i1 %done, i32 %i32.12, i32 0"]
    )


BODIES = {
    "global_atomics": atomics("%own"),
    "shared_atomics": "\n".join([COPY.format("%shared", "%own"), atomics("%shared"), COPY.format("%own", "%shared")]),
    "generic_atomics": "\n".join(
        [COPY.format("%shared", "%own"), "%any = select i1 %odd, ptr %own, ptr %shared", atomics("%any")]
    ),
    "generic_pointers": """%local = alloca [4 x i32]
        %within = getelementptr i32, ptr %local, i32 %few
        %big = icmp sgt i32 %x, 0
        %either = select i1 %big, ptr %shared, ptr %within
        %any = select i1 %odd, ptr %either, ptr %own
        store i32 1, ptr %shared
        store i32 2, ptr %within
        store volatile i32 40, ptr %any
        %a = load i32, ptr %shared
        %b = load i32, ptr %within
        %r = sub i32 %a, %b""",
    "vectors": """%v = load <4 x i32>, ptr %own, align 16
        %turned = shufflevector <4 x i32> %v, <4 x i32> poison, <4 x i32> <i32 3, i32 0, i32 1, i32 2>
        %bytes = bitcast <4 x i32> %turned to <16 x i8>
        %more = add <16 x i8> %bytes, splat (i8 200)
        %second = getelementptr i8, ptr %own, i32 16
        store <16 x i8> %more, ptr %second, align 16
        %r = extractelement <4 x i32> %v, i32 %few""",
    "misaligned": """%at = getelementptr i8, ptr %own, i32 5
        %wide = load i64, ptr %at, align 1
        %to = getelementptr i8, ptr %own, i32 18
        store i64 %wide, ptr %to, align 2
        %r = sext i8 %byte to i32""",
    "constants": """%member = getelementptr i32, ptr %structure, i32 %few
        %a = load i32, ptr %member
        %index = and i32 %thread, 7
        %entry = getelementptr i16, ptr @primes, i32 %index
        %prime = load i16, ptr %entry
        %b = sext i16 %prime to i32
        %r = mul i32 %a, %b""",
    "constant_expressions": """%n = ptrtoint ptr %shared to i64
        %d = sub i64 %n, add (i64 ptrtoint (ptr addrspacecast (ptr addrspace(3) @tile to ptr) to i64), i64 4)
        %r = trunc i64 %d to i32""",
    "aggregates": """%whole = load volatile {i8, [2 x {i16, i32}]}, ptr %own
        %changed = insertvalue {i8, [2 x {i16, i32}]} %whole, {i16, i32} {i16 5, i32 6}, 1, 0
        %chosen = select i1 %odd, {i8, [2 x {i16, i32}]} %whole, {i8, [2 x {i16, i32}]} %changed
        br label %round
        round:
        %last = phi {i8, [2 x {i16, i32}]} [zeroinitializer, %start], [%chosen, %round]
        %count = phi i32 [0, %start], [%next, %round]
        %next = add i32 %count, 1
        store volatile {i8, [2 x {i16, i32}]} %last, ptr %own
        %more = icmp ult i32 %count, %few
        br i1 %more, label %round, label %end
        end:
        %r = extractvalue {i8, [2 x {i16, i32}]} %last, 1, 1, 1""",
    "written_structure": """%member = getelementptr i32, ptr %structure, i32 %few
        store i32 %x, ptr %member
        %r = load i32, ptr %structure""",
    "shuffles": """%a = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %x, i32 %few, i32 6175)
        %b = call {i32, i1} @llvm.nvvm.shfl.sync.up.i32p(i32 -1, i32 %a, i32 3, i32 0)
        %value = extractvalue {i32, i1} %b, 0
        %inside = extractvalue {i32, i1} %b, 1
        %r = select i1 %inside, i32 %value, i32 5""",
    "votes_of_a_part": """%part = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %odd)
        br i1 %odd, label %some, label %end
        some:
        %small = icmp ult i32 %thread, 40
        %all = call i1 @llvm.nvvm.vote.all.sync(i32 %part, i1 %small)
        %any = call i1 @llvm.nvvm.vote.any.sync(i32 %part, i1 %small)
        %same = call i1 @llvm.nvvm.vote.uni.sync(i32 %part, i1 %small)
        %which = call i32 @llvm.nvvm.vote.ballot.sync(i32 %part, i1 %small)
        call void @llvm.nvvm.bar.warp.sync(i32 %part)
        %a = select i1 %all, i32 %which, i32 1
        %b = select i1 %any, i32 %a, i32 2
        %c = select i1 %same, i32 %b, i32 %which
        br label %end
        end:
        %r = phi i32 [%c, %some], [%part, %start]""",
    "barriers": f"""store i32 %x, ptr %shared
        call void @llvm.nvvm.membar.cta()
        call void @llvm.nvvm.membar.gl()
        {SYNC}
        %count = call i32 @llvm.nvvm.barrier0.popc(i32 %few)
        %every = call i32 @llvm.nvvm.barrier0.and(i32 %few)
        %any = call i32 @llvm.nvvm.barrier0.or(i32 %few)
        %first = load i32, ptr %tile
        %a = add i32 %count, %every
        %b = add i32 %first, %any
        %r = mul i32 %a, %b""",
    "narrow_atomics": """%high = getelementptr i8, ptr %own, i32 6
        %a = atomicrmw add ptr %high, i16 40000 monotonic
        %third = getelementptr i8, ptr %own, i32 10
        %b = atomicrmw umax ptr %third, i8 %byte monotonic
        %c = cmpxchg ptr %high, i16 %a, i16 7 monotonic monotonic
        %word = getelementptr i8, ptr %own, i32 12
        %d = atomicrmw nand ptr %word, i32 %x monotonic
        %e = call i32 @llvm.nvvm.atomic.add.gen.i.sys.i32.p0(ptr %word, i32 5)
        %r = zext i16 %a to i32""",
    "reductions": """%all = call i32 @llvm.nvvm.redux.sync.add(i32 %x, i32 -1)
        %part = call i32 @llvm.nvvm.match.any.sync.i32(i32 -1, i32 %few)
        %least = call i32 @llvm.nvvm.redux.sync.min(i32 %x, i32 %part)
        %next = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %least, i32 1, i32 31)
        %r = add i32 %all, %next""",
    "barriers_of_some_warps": """store i32 %x, ptr %shared
        %early = icmp ult i32 %thread, 32
        br i1 %early, label %give, label %take
        give:
        call void @llvm.nvvm.barrier.cta.arrive.aligned.count(i32 2, i32 64)
        br label %end
        take:
        call void @llvm.nvvm.barrier.cta.sync.count(i32 2, i32 64)
        %taken = load i32, ptr %tile
        br label %end
        end:
        %r = phi i32 [%x, %give], [%taken, %take]""",
    "lock": f"""%total = getelementptr i32, ptr %tile, i32 1
        store <2 x i32> zeroinitializer, ptr %tile
        {SYNC}
        br label %try
        try:
        %held = atomicrmw xchg ptr %tile, i32 1 monotonic
        %free = icmp eq i32 %held, 0
        br i1 %free, label %inside, label %try
        inside:
        %old = load volatile i32, ptr %total
        %new = add i32 %old, %x
        store volatile i32 %new, ptr %total
        %open = atomicrmw xchg ptr %tile, i32 0 monotonic
        {SYNC}
        %r = load volatile i32, ptr %total""",
}


def module(bodies):
    return HEADER + GLOBALS + "".join(KERNEL.format(name=k, thread=THREAD, body=body) for k, body in bodies.items())


@pytest.mark.parametrize("machine", [SM120, SM90, *sampled(SM100)], ids=lambda machine: machine.name)
@pytest.mark.parametrize("name", BODIES)
def test_equals_what_ptxas_builds(name, machine):
    rows = np.random.default_rng(0).integers(0, 1 << 32, (64, 8), np.uint32)
    arguments = (rows, np.array([3, -5, 7, 9], "<i4").tobytes(), np.int8(-3))
    ours = run(build(module({name: BODIES[name]}), machine), *arguments, kernel=name, threads=64)
    theirs = run(peer_cubin(module(BODIES), machine.sm), *arguments, kernel=name, threads=64, restless=False)
    np.testing.assert_array_equal(ours[0], theirs[0])
    assert (ours[0] != rows).any()


@pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
def test_lanes_come_to_an_unaligned_barrier_by_different_instructions(machine):
    body = f"""%opposite = xor i32 %thread, 63
        %other = getelementptr [8 x i32], ptr %tile, i32 %opposite
        br i1 %odd, label %left, label %right
        left:
        store i32 %x, ptr %shared
        {UNALIGNED}
        %a = load i32, ptr %other
        br label %end
        right:
        %minus = sub i32 0, %x
        store i32 %minus, ptr %shared
        {UNALIGNED}
        %b = load i32, ptr %other
        %c = add i32 %b, 1
        br label %end
        end:
        %r = phi i32 [%a, %left], [%c, %right]
        {UNALIGNED}"""
    rows = np.random.default_rng(0).integers(0, 1 << 32, (64, 8), np.uint32)
    cubin, odd = build(module({"k": body}), machine), rows[:, 0] % 2
    expected = np.where(odd, rows[:, 0], -rows[:, 0])[::-1] + (1 - odd)
    for seed in range(3):
        np.testing.assert_array_equal(run(cubin, rows, bytes(16), np.int8(0), threads=64, seed=seed)[0][:, 0], expected)
    assert listed_code(cubin).count("BAR.SYNC") == 1  # the machine needs a warp at one instruction


def test_a_constant_beyond_the_reach_of_an_offset():
    body = "%r = load i32, ptr addrspace(4) getelementptr (i32, ptr addrspace(4) @bank, i32 9000)"
    found = run(build(module({"k": body}), SM90), np.zeros((32, 8), np.uint32), bytes(16), np.int8(0))
    assert (found[0][:, 0] == 77).all()


def large_parameters(words):
    return f"""{HEADER}define ptx_kernel void @k(ptr %out, ptr byval([{words} x i32]) align 4 %table, i32 %after) {{
        {THREAD}
        %index = sub i32 {words - 1}, %thread
        %place = getelementptr i32, ptr %table, i32 %index
        %picked = load i32, ptr %place
        %end = getelementptr i32, ptr %table, i32 {words - 1}
        %last = load i32, ptr %end
        %both = add i32 %picked, %last
        %all = xor i32 %both, %after
        %own = getelementptr i32, ptr %out, i32 %thread
        store i32 %all, ptr %own
        ret void
    }}"""


@pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
@pytest.mark.parametrize("size", [4352, 4356, 32764])
def test_large_parameters_are_read_and_described_as_by_ptxas(size, machine):
    def records(blob):
        kinds = (attributes.KPARAM_INFO, attributes.KPARAM_INFO_V2, attributes.CBANK_PARAM_SIZE)
        return sorted(tuple(each) for each in read_cubin(blob).parts[0].attributes if each[0] in kinds)

    table = np.arange(size // 4 - 3, dtype=np.int32) * 7
    ours = build(large_parameters(len(table)), machine)
    found = run(ours, np.zeros(32, np.int32), table.tobytes(), np.int32(99))[0]
    np.testing.assert_array_equal(found, table[::-1][:32] + table[-1] ^ 99)
    text = re.sub(rb"\.version \S+| \.ptr \.align 1", b"", ptx(large_parameters(len(table))))
    assert records(ours) == records(assemble(b".version 8.1" + text, machine.sm))


def test_parameters_past_what_a_launch_takes_are_refused():
    with pytest.raises(Refused, match="at most 32,764 bytes"):
        build(large_parameters(8189), SM120)


@pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
def test_the_symbol_table_counts_past_its_last_local_symbol(machine):
    table = ELFFile(io.BytesIO(build(module({"k": BODIES["constants"]}), machine))).get_section_by_name(".symtab")
    is_local = [symbol["st_info"]["bind"] == "STB_LOCAL" for symbol in table.iter_symbols()]
    assert table["sh_info"] == len(is_local) - is_local[::-1].index(True)


def test_too_many_constants_are_refused():
    with pytest.raises(Refused, match=r"at most 65,536 constant bytes.*@more"):
        build(module({"k": BODIES["constants"]}) + "@more = addrspace(4) global [8000 x i32] zeroinitializer", SM120)


def test_vectors_are_loaded_whole():
    text = listed_code(build(module({"k": BODIES["shared_atomics"]}), SM120))
    assert [text.count(each) for each in ("LDG.E.128", "STS.128", "LDS.128", "STG.E.128")] == [2] * 4


def test_a_load_passes_the_stores_that_miss_it():
    def step(number, offset, type):
        return f"""%at{number} = getelementptr i8, ptr %own, i32 {offset}
        %old{number} = load {type}, ptr %at{number}, align {int(type[1:]) // 8}
        %new{number} = mul {type} %old{number}, 77
        store {type} %new{number}, ptr %at{number}
        """

    steps = [(8, "i32"), (12, "i32"), (7, "i8"), (16, "i64"), (23, "i8"), (8, "i64")]
    body = "".join(step(number, *each) for number, each in enumerate(steps)) + "%r = add i32 %x, 1"
    rows = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)
    cubin, expected = build(module({"k": body}), SM120), rows.copy()
    for offset, type in steps:
        expected[:, offset:][:, : (size := int(type[1:]) // 8)].view(f"u{size}")[:] *= 77
    np.testing.assert_array_equal(run(cubin, rows, bytes(16), np.int8(0))[0][:, 4:], expected[:, 4:])
    assert listed_code(cubin).partition("STG")[0].count("LDG") == 5  # all but the two that overlap a store


def test_a_loop_with_two_entries_is_refused():
    body = """br i1 %odd, label %left, label %right
        left:
        %r = load volatile i32, ptr %own
        %is_done = icmp eq i32 %r, 0
        br i1 %is_done, label %end, label %right
        right:
        %next = atomicrmw sub ptr %own, i32 1 monotonic
        br label %left
        end:"""
    with pytest.raises(Refused, match=r"several entries.*br "):
        build(module({"k": body}), SM120)


REFUSED = {
    "%r = call i32 @elsewhere(i32 %x)": "cannot be inlined",
    "%h = load bfloat, ptr %own\n%r = add i32 %x, 1": "bfloat are not supported",
    "%v = frem half 1.0, 2.0\n%r = add i32 %x, 1": "frem is not supported",
    "call void @llvm.masked.store(<2 x i32> splat (i32 1), ptr %own, <2 x i1> <i1 0, i1 1>)\n%r = add i32 %x, 1": "not",
    "%m = call {i32, i32} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x2.b16(ptr %own)\n%r = add i32 %x, 1": "matrix instr",
    "%r = call i32 %own()": "only direct calls",
    "%r = call i32 @vprintf(ptr %own)": "the driver's vprintf has other types",
    "%r = call i32 @cudaGetDevice(ptr %own)": "in CUDA's device runtime",
    "%r = call i32 @__nv_nothing(i32 %x)": "not found in libdevice",
    "%r = call i32 @llvm.nvvm.read.ptx.sreg.clusterid.x()": "the special register %clusterid.x is not supported",
    "%r = load i32, ptr addrspace(1) @counter": "not a variable defined in this file",
    "%r = load i32, ptr addrspace(1) @pointer": "the address or constant expression @primes",
    "store i32 1, ptr addrspace(4) @bank\n%r = add i32 %x, 1": "constant memory cannot be written",
    "%w = zext i32 %x to i256\n%r = trunc i256 %w to i32": "at most 128 bits",
    "%room = alloca i32, i32 %few\n%r = load volatile i32, ptr %room": "constant size",
    "%r = add i32 %x, ptrtoint (ptr addrspace(3) @tile to i32)": "only a generic or a global pointer",
    "%r = ptrtoint ptr addrspace(3) @tile to i32": "only a generic or a global pointer",
}


@pytest.mark.parametrize(("body", "cause"), REFUSED.items())
def test_a_refusal_quotes_the_line(body, cause):
    with pytest.raises(Refused, match=rf"{cause}.*k\.ll:\d+: {re.escape(body.splitlines()[0])}"):
        build(module({"k": body}), SM120)


@pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
def test_lanes_meet_in_exchanges_on_both_sides_of_a_branch(machine):
    def arm(name, value, lane):
        return f"""{name}:
        %{name}.1 = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 {value}, i32 {lane}, i32 31)
        %{name}.2 = call i32 @llvm.nvvm.redux.sync.xor(i32 %{name}.1, i32 %alike)
        %{name}.3 = add i32 %{name}.1, %{name}.2
        store volatile i32 {lane}, ptr %shared
        br label %end"""

    body = f"""%alike = call i32 @llvm.nvvm.match.any.sync.i32(i32 -1, i32 %few)
        br i1 %odd, label %left, label %right
        {arm("left", "%x", 1)}
        {arm("right", "%thread", 2)}
        end:
        %r = phi i32 [%left.3, %left], [%right.3, %right]"""
    rows, lanes = np.random.default_rng(0).integers(0, 1 << 32, (32, 8), np.uint32), np.arange(32, dtype=np.uint32)
    odd, few = rows[:, 0] % 2, rows[:, 0] % 4
    taken = np.where(odd, rows[:, 0], lanes)[lanes ^ 2 - odd]
    expected = taken + np.array([np.bitwise_xor.reduce(taken[few == each]) for each in few])
    found = run(build(module({"k": body}), machine), rows, bytes(16), np.int8(0), restless=False)
    np.testing.assert_array_equal(found[0][:, 0], expected)
