"""Executed instructions per operation, beside the published Connex-S compiler's, and the simulator's speed."""

import time

import numpy as np

from examples.connex.run import TYPES as ELEMENTS
from relower.backends.connex.kernel import FRAME
from relower.connex import assemble
from relower.emulate.connex import Simulator
from relower.jobs.compiling.running_connex import run_kernel
from tests.backends.connex.judges import compiled, on_connex
from tests.backends.connex.programs import ir
from tests.backends.connex.test_examples import example_ir

# The other compiler's counts, for one register: that holds half as many i32 values as ours, and as many of the rest.
OPERATIONS = {
    "add i32": (15, "V32", "add V32 %a, %b"),
    "sub i32": (15, "V32", "sub V32 %a, %b"),
    "mul i32": (27, "V32", "mul V32 %a, %b"),
    "ashr i32": (33, "V32", "ashr V32 %a, %b"),
    "abs i32": (24, "V32", "call V32 @llvm.abs(V32 %a, i1 false)"),
    "reduce i32": (14, "i32", "call i32 @llvm.vector.reduce.add(V32 %a)"),
    "sdiv i16": (471, "V16", "sdiv V16 %a, %b"),
    "add f16": (279, "VH", "fadd VH %a, %b"),
    "sub f16": (280, "VH", "fsub VH %a, %b"),
    "mul f16": (249, "VH", "fmul VH %a, %b"),
    "div f16": (232, "VH", "fdiv VH %a, %b"),
    "lt f16": (53, "V16", "zext V1 %less to V16"),
    "reduce f16": (122, "half", "call reassoc half @llvm.vector.reduce.fadd(half -0.0, VH %a)"),
}
OURS_ALONE = {
    "sqrt f16": (None, "VH", "call VH @llvm.sqrt(VH %a)"),
    "fma f16": (None, "VH", "call VH @llvm.fma(VH %a, VH %b, VH %c)"),
    "rint f16": (None, "VH", "call VH @llvm.rint(VH %a)"),
}
TYPES = {"i16": ("V16", np.int16), "i32": ("V32", np.int32), "f16": ("VH", np.float16)}


def executed(name):
    """All cycles of a run but those that move operands and results, and the five that open and close any run."""
    _, result, operation = (OPERATIONS | OURS_ALONE)[name]
    type, dtype = TYPES[name.split()[1]]
    less = "%less = fcmp olt VH %a, %b" if name == "lt f16" else ""
    kernel = compiled(ir(f"{type} %a, {type} %b, {type} %c", f"{less} | %r = {operation} | ret {result} %r", result))
    (routine,) = kernel.routines[len(FRAME) :]
    frame = 1 + sum(len(each.code) for each in FRAME)
    return run_kernel(kernel, [np.ones(32, dtype)] * 3).cycles - frame - len(routine.accesses)


def matmul_row():
    """What one more row of both operands costs the example's inner loop."""
    text, data = example_ir("matmul", "I16", 128), np.ones(64 * 128, np.int16)
    few, many = (on_connex(text, [data[:1], data, data, 1, 1, rows * 128]).cycles for rows in (32, 64))
    return (many - few) / 32


def matmul_round_trips(element):
    """How often the host waits for sums while the example multiplies two matrices of 128 by 128."""
    data = np.ones((128, 128), ELEMENTS[element])
    return on_connex(example_ir("matmul", element, 128), [data, data, data, 128, 128, 128]).round_trips


def simulator_speed(lanes):
    """Instructions per second of processor time, with every check on."""
    machine = Simulator(lanes)
    machine.execute(assemble("endwhere\nldix r1\nvload r2, 5\nnop\nwrite r1, r2"))
    mix = "read r3, r2\nadd r4, r3, r1\nmult r4, r1\nmultlo r5\n"
    mix += "xor r6, r5, r4\nishr r7, r6, 3\nlt r8, r1, r2\nwrite r7, r2\n"
    words = assemble(f"setlc 1023\nsetlc 1023\n{mix * 100}ijmpnz 800\nnop")
    start = time.process_time()
    machine.execute(words)
    return machine.cycles / (time.process_time() - start)


def main():
    print("| operation | relower | LLVM fork | fork, for as many values |\n|---|---|---|---|")
    for name, (theirs, _, _) in OPERATIONS.items():
        print(f"| {name} | {executed(name)} | {theirs} | {theirs * (2 if 'i32' in name else 1)} |")
    print(f"| i16 matrix multiply, one row | {matmul_row():g} | 9 | 9 |")
    print("\n" + ", ".join(f"{name}: {executed(name)}" for name in OURS_ALONE))
    print("Round trips of a 128 x 128 product:", ", ".join(f"{each} {matmul_round_trips(each)}" for each in ELEMENTS))
    print(f"Simulator: {simulator_speed(128) / 1e6:.1f} M instructions a second at 128 lanes")


if __name__ == "__main__":
    main()
