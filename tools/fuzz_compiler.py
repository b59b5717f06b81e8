"""Feed mutated text to the readers of LLVM IR and of Connex-S assembly.

usage: python -m tools.fuzz_compiler [COUNT [FIRST]]

Each input follows from its number alone. It must be read or rejected within 10 s and 2 GiB, with no other exception,
and without LLVM ending the process.
"""

import random
import re
import sys
from functools import cache, partial

from relower.connex import assemble, disassemble
from relower.connex.instructions import OPERANDS, Instruction
from relower.errors import RelowerError
from relower.ir import read_llvm, verify
from relower.jobs.compiling.connex import read_words
from tools.fuzzing import fuzz

SUFFIXES = {"LLVM text": ".ll", "assembly": ".s"}
_TOKEN = re.compile(rb'\s+|"[^"\n]*"|[-\w%@.]+|.', re.DOTALL)
_VARIABLE = re.compile(rb"r?-?\d+|i\d+|half|float|double|[%@]\w+")
_NUMBERS = (0, 1, -1, 2, 3, 7, 31, 32, 33, 64, 128, 1023, 1024, 65535, 65536, 1 << 31, 1 << 32, 1 << 63, 10**30)
_TYPES = b"i1 i8 i16 i24 i32 i64 i128 half bfloat float double fp128 x86_fp80 ptr void {} [0_x_i8] <1_x_i1> <3_x_half>"
_STRAYS = (b"\0", b"\xff", b"\r", b"\n", b'"', b";", b",", b"\\", b"\xe2\x80\xa8", b"\xd9\xa3", b"poison", b"undef")
_LLVM = [
    """define void @k(ptr noalias %a, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %p = getelementptr inbounds i16, ptr %a, i64 %i
  %x = load <4 x i16>, ptr %p, align 2
  %y = shufflevector <4 x i16> %x, <4 x i16> splat (i16 3), <4 x i32> <i32 1, i32 poison, i32 7, i32 0>
  store <4 x i16> %y, ptr %p
  %next = add nuw i64 %i, 4
  %done = icmp sge i64 %next, %n
  br i1 %done, label %end, label %loop
end:
  ret void
}""",
    """target datalayout = "e-i64:64-n32"
%pair = type <{ i8, [2 x half] }>
@t = internal constant { %pair, [3 x i8] } { %pair <{ i8 1, [2 x half] [half 1.0, half 0xH7C01] }>, [3 x i8] c"a\\00b" }
@g = global [4 x float] zeroinitializer, align 16
define half @"k 1"(i32 %n) {
  %s = load %pair, ptr getelementptr (i8, ptr @t, i64 0)
  %h = extractvalue %pair %s, 1, 1
  %u = insertvalue %pair %s, i8 2, 0
  store %pair %u, ptr @g
  switch i32 %n, label %b [i32 1, label %a]
a:
  ret half %h
b:
  unreachable
}""",
    """target triple = "nvptx64-nvidia-cuda"
@s = addrspace(3) global [8 x i32] undef
@c = addrspace(4) constant <2 x double> <double 0.5, double -1.0>
define ptx_kernel void @k(ptr byval({ i8, i64 }) align 8 %v, ptr %p) #0 {
  %t = call i32 asm "mov.u32 $0, %laneid;", "=r"()
  %old = atomicrmw add ptr addrspacecast (ptr addrspace(3) @s to ptr), i32 %t seq_cst
  %l = alloca [2 x i64], i32 3
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %l, ptr %v, i64 16, i1 false)
  %x = cmpxchg ptr %l, i32 %old, i32 1 monotonic monotonic
  store atomic i32 %t, ptr %p release, align 4
  ret void
}
attributes #0 = { "nvvm.maxntid"="32" }""",
    """target triple = "connex"
define i16 @f(<8 x i16> %v) {
  %r = call i16 @llvm.vector.reduce.smax.v8i16(<8 x i16> %v)
  ret i16 %r
}
define void @k(<8 x i16>* %p, <8 x i1> %m) {
  %v = call <8 x i16> @llvm.masked.load.v8i16.p0(ptr %p, <8 x i1> %m, <8 x i16> zeroinitializer)
  %r = call i16 @f(<8 x i16> %v)
  %o = call { i16, i1 } @llvm.sadd.with.overflow.i16(i16 %r, i16 9)
  %w = select i1 true, i16 %r, i16 ptrtoint (ptr getelementptr (i32, ptr null, i64 1) to i16)
  store i16 %w, ptr %p
  ret void
}""",
]


@cache
def seeds(kind):
    listing = [str(Instruction(opcode, (3,) * len(letters))) for opcode, letters in OPERANDS.items()]
    assembly = ["; rows\n" + "\n".join(listing[start::7]) + "\nvload r1, -0x2 ; two\n" for start in range(7)]
    return [_TOKEN.findall(text.encode()) for text in (_LLVM if kind == "LLVM text" else assembly)]


def mutated(kind, number):
    """Most changes keep the grammar, or little would get past LLVM's own parser to ours."""
    dice = random.Random(number)
    tokens = list(dice.choice(seeds(kind)))
    for _ in range(dice.choice((1, 1, 1, 2, 4))):
        way = dice.random()
        wanted = _VARIABLE if way < 0.6 else re.compile(rb"\S+")
        at = dice.choice([index for index, token in enumerate(tokens) if wanted.fullmatch(token)])
        old = tokens[at]
        if way < 0.6 and re.fullmatch(rb"r?-?\d+", old):
            tokens[at] = b"r" * old.startswith(b"r") + b"%d" % dice.choice(_NUMBERS)
        elif way < 0.6 and old in _TYPES.split():
            new = dice.choice(_TYPES.split()).replace(b"_x_", b" x ")
            tokens = [new if token == old else token for token in tokens]
        elif way < 0.6 and old[:1] in b"%@":
            new = (
                old[:1]
                + b'"'
                + b"".join(dice.choices((*_STRAYS[5:], b"\\22", b"@", b"}", b"label %x", b"("), k=2))
                + b'"'
            )
            tokens = [new if token == old else token for token in tokens]
        elif way < 0.8:
            tokens[at] = dice.choice(dice.choice(seeds(kind)))
        else:
            tokens[at] = dice.choice((b"", old * 2, old * 300, old + dice.choice(_STRAYS)))
    return b"".join(tokens[: dice.randrange(len(tokens))] if dice.random() < 0.02 else tokens)


def is_accepted(path):
    try:
        if path.suffix == ".s":
            words = read_words(path)
            assert assemble(disassemble(words)) == words
        else:
            for function in read_llvm(path, lanes=32).functions:
                verify(function)
    except RelowerError:
        return False
    return True


def attempt(kind, number, folder):
    (path := folder / ("k" + SUFFIXES[kind])).write_bytes(mutated(kind, number))
    return is_accepted(path)


if __name__ == "__main__":
    sys.exit(fuzz({kind: partial(attempt, kind) for kind in SUFFIXES}, *map(int, sys.argv[1:])))
