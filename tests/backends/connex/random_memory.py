"""Seeded loops whose loads, stores, gathers and scatters overlap in every way. `python -m` this module to run many."""

import random
import sys
from dataclasses import replace

import numpy as np

from relower.jobs.compiling.running_connex import run_kernel
from tests.backends.connex.judges import Cpu, assert_same, compiled
from tests.backends.connex.programs import ir

SIZE, MIDDLE = 8000, 3000  # in 16-bit elements
PITCHES = (2, 3, -1, -2, 32, "%o", "%o")  # in elements; the outer counter is one known only at run time, and at first 0


def memory_program(seed):
    choose, lines = (
        random.Random(seed).choice,
        ["br label %outer | outer: | %o = phi i64 [0, %entry], [%o.next, %after2]"],
    )
    lines.append("%carried = phi V16 [IOTA16, %entry], [%last2, %after2] | br label %loop0")
    value = "%carried"
    for number in range(3):
        before, usual_stride = f"%after{number - 1}" if number else "%outer", choose([32, 32, 64, -32])
        lines.append(f"loop{number}: | %i{number} = phi i64 [0, {before}], [%next{number}, %loop{number}]")
        lines.append(f"%value{number} = phi V16 [{value}, {before}], [%last{number}, %loop{number}]")
        value, kinds = (
            f"%value{number}",
            ["load"] * 4 + ["store"] * 2 + choose([[], [], ["get", "put", "gather", "scatter"], ["pick", "place"] * 2]),
        )
        for step in range(choose([2, 3, 3, 5])):
            name, stride = f"%s{number}.{step}", choose([usual_stride] * 6 + [0, 1, 32, 96])
            offset = MIDDLE + choose([0, 0, 0, 32, -32, 64, 96, 1, -2, 17])
            lines.append(f"""{name}.i = mul i64 %i{number}, {stride} | {name}.o = mul i64 %o, {choose([0, 0, 32])}
                {name}.j = add i64 {name}.i, {name}.o | {name}.k = add i64 {name}.j, {offset}
                {name}.at = getelementptr i16, ptr %{choose("aab")}, i64 {name}.k""")
            lines.append(_access(choose(kinds), name, value, choose([16, 16, 16, 32, 8]), choose(PITCHES)))
            lines.append(f"{name}.m = mul V16 {value}, splat (i16 31) | {name} = add V16 {name}.m, {name}.new")
            value = name
        lines.append(f"""%last{number} = xor V16 {value}, IOTA16 | %next{number} = add i64 %i{number}, 1
            %more{number} = icmp ult i64 %next{number}, {choose([1, 5, 20])}
            br i1 %more{number}, label %loop{number}, label %after{number} | after{number}:""")
        lines.append(f"br label %loop{number + 1}" if number < 2 else "")
        value = f"%last{number}"
    lines.append("""%o.next = add i64 %o, 1 | %again = icmp ult i64 %o.next, 3 | br i1 %again, label %outer, label %end
        end: | %r = call i16 @llvm.vector.reduce.add(V16 %last2) | ret i16 %r""")
    arrays = list(np.random.default_rng(seed).integers(0, 256, (2, 2 * SIZE), np.uint8))
    return ir("ptr %a, ptr %b", "|".join(lines), "i16"), arrays


def _access(kind, name, value, bits, pitch):
    """Defines `name`.new, which is mixed into the running value."""
    type, (widen, narrow) = f"V{bits}", {8: ("trunc", "sext"), 16: ("bitcast", "bitcast"), 32: ("sext", "trunc")}[bits]
    indexed = f"""{name}.row = and V16 {value}, splat (i16 3) | {name}.on = icmp sgt V16 {value}, splat (i16 -9000)
        {name}.each = getelementptr [32 x i{bits}], ptr {name}.at, V16 {name}.row, V16 IOTA16"""
    spaced = f"""{name}.p1 = insertelement V64 poison, i64 {pitch}, i32 0
        {name}.p = shufflevector V64 {name}.p1, V64 poison, V32 zeroinitializer | {name}.ix = mul V64 {name}.p, IOTA64
        {name}.each = getelementptr i{bits}, ptr {name}.at, V64 {name}.ix"""
    use = {
        "pick": f"{spaced} | {name}.x = call {type} @llvm.masked.gather"
        f"(VP {name}.each, V1 splat (i1 1), {type} poison)",
        "place": f"{spaced} | call void @llvm.masked.scatter({type} {name}.w, VP {name}.each, V1 splat (i1 1))",
        "load": f"{name}.x = load {type}, ptr {name}.at, align 1",
        "store": f"store {type} {name}.w, ptr {name}.at, align 1",
        "get": f"{name}.e = load i{bits}, ptr {name}.at, align 1"
        f"| {name}.x = insertelement {type} {name}.w, i{bits} {name}.e, i32 3",
        "put": f"{name}.e = trunc i64 {name}.k to i{bits} | store i{bits} {name}.e, ptr {name}.at, align 1",
        "gather": f"{indexed} | {name}.x = call {type} @llvm.masked.gather"
        f"(VP {name}.each, V1 {name}.on, {type} {name}.w)",
        "scatter": f"{indexed} | call void @llvm.masked.scatter({type} {name}.w, VP {name}.each, V1 {name}.on)",
    }[kind]
    result = f"{name}.x" if f"{name}.x =" in use else f"{name}.w"
    return f"""{name}.w = {widen} V16 {value} to {type} | {use}
        {name}.h = lshr {type} {result}, splat (i{bits} {bits // 2}) | {name}.y = xor {type} {name}.h, {result}
        {name}.new = {narrow} {type} {name}.y to V16"""


def check_memory_program(seed):
    text, arrays = memory_program(seed)
    expected, kernel = Cpu(text).run(arrays), compiled(text, 32)
    assert not kernel.uses_host_for_vectors, kernel.remarks
    for rows in (kernel.rows, 24):  # a small store is refilled all the time
        assert_same(run_kernel(replace(kernel, rows=rows), arrays).results, expected)


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            check_memory_program(seed)
        except BaseException:
            print(f"seed {seed} failed")
            raise
    print("all agree with LLVM")
