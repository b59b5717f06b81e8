"""Seeded scalar programs, emulated beside LLVM's own run: python -m tests.backends.nvidia.random_programs FIRST END"""

import sys
from random import Random

import numpy as np

from relower.arch import TARGETS
from tests.backends.nvidia.judges import as_bits, assert_barriers_pair_up, build, on_cpu, on_gpu, over_rows

I32 = "i32"
INTEGERS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64}
FLOATS = {"half": 16, "float": 32, "double": 64}
TYPES = ["i1", *INTEGERS, "i32", "i64", *FLOATS]
INTEGER_TESTS = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_TESTS = ["oeq", "one", "olt", "ole", "ogt", "oge", "ueq", "une", "ult", "ule", "ugt", "uge", "ord", "uno"]
INTEGER_OPERATIONS = "add add sub mul and or xor shl lshr ashr div extreme count funnel resize resize float array"
FLOAT_OPERATIONS = "fadd fsub fmul fdiv fneg fabs sqrt floor ceil trunc rint fma integer integer resize"
EDGES = [0, 1, 2, 7, 31, 32, 33, 63, 255, 1 << 15, 1 << 31, (1 << 32) - 1, 1 << 32, 1 << 63, -1, -2]


class Program:
    """Variables are allocas, which the reader turns into values. One array has a variable index, and stays."""

    def __init__(self, seed):
        self.random, self.lines, self.count = Random(seed), [], 0
        self.variables = TYPES + self.random.choices(TYPES, k=self.random.choice([0, 5, 25]))
        self.lines += [
            "%array = alloca [8 x i32]",
            "call void @llvm.memset.p0.i64(ptr align 4 %array, i8 3, i64 32, i1 0)",
        ]
        self.lines += [f"%v{at} = alloca {type}" for at, type in enumerate(self.variables)]
        for at, type in enumerate(self.variables):
            self.lines.append(f"%p{at} = getelementptr i64, ptr %row, i32 {at}")
            value = self.say(f"load {'i8' if type == 'i1' else type}, ptr %p{at}")
            self.lines.append(
                f"store {type} {self.say(f'trunc i8 {value} to i1') if type == 'i1' else value}, ptr %v{at}"
            )
        self.statements(self.random.randrange(4, 14), 0, ["%end"])
        self.lines += ["br label %end", "end:"]
        for at, type in enumerate(self.variables):
            value = self.say(f"load {type}, ptr %v{at}")
            self.lines += [*as_bits(value, type), f"store i64 {value}.bits, ptr %p{at}"]
        self.text = "define void @body(ptr %row) {\n" + "\n".join(self.lines) + "\nret void\n}\n"

    def name(self):
        self.count += 1
        return f"%t{self.count}"

    def say(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def place(self, label, then=None):
        self.lines += [f"br label {then or label}", f"{label[1:]}:"]

    def statements(self, count, depth, ways_out):
        for _ in range(count):
            kind = self.random.choices(["set", "if", "loop", "leave", "array"], [8, 2, 1, depth, 1])[0]
            first, second, after = self.name(), self.name(), self.name()
            if kind == "if" and depth < 3:
                self.lines += [f"br i1 {self.value('i1', 2)}, label {first}, label {second}", f"{first[1:]}:"]
                self.statements(self.random.randrange(1, 4), depth + 1, ways_out)
                self.place(second, after)
                self.statements(self.random.randrange(3), depth + 1, ways_out)
                self.place(after)
            elif kind == "loop" and depth < 3:
                counter = self.name()
                self.lines.insert(0, f"{counter} = alloca i32")
                self.lines.append(f"store i32 {self.say(f'and i32 {self.value(I32, 1)}, 3')}, ptr {counter}")
                self.place(first)
                left = self.say(f"load i32, ptr {counter}")
                self.lines.append(f"store i32 {self.say(f'sub i32 {left}, 1')}, ptr {counter}")
                self.lines += [
                    f"br i1 {self.say(f'icmp sge i32 {left}, 0')}, label {second}, label {after}",
                    f"{second[1:]}:",
                ]
                self.statements(self.random.randrange(1, 4), depth + 1, [*ways_out, first, after])
                self.place(after, first)
            elif kind == "leave":
                way = self.random.choice(ways_out)
                self.lines += [f"br i1 {self.value('i1', 2)}, label {way}, label {after}", f"{after[1:]}:"]
            elif kind == "array":
                self.lines.append(f"store i32 {self.value(I32, 2)}, ptr {self.element()}")
            else:
                at = self.random.randrange(len(self.variables))
                self.lines.append(f"store {self.variables[at]} {self.value(self.variables[at], 3)}, ptr %v{at}")

    def element(self):
        return self.say(f"getelementptr i32, ptr %array, i32 {self.say(f'and i32 {self.value(I32, 0)}, 7')}")

    def value(self, type, depth):
        choose = self.random.choice
        if depth and self.random.random() < 0.85:
            if self.random.random() < 0.1:
                test, a, b = (self.value(each, depth - 1) for each in ("i1", type, type))
                return self.say(f"select i1 {test}, {type} {a}, {type} {b}")
            return (self.real if type in FLOATS else self.truth if type == "i1" else self.integer)(type, depth - 1)
        if type != "i1" and self.random.random() < 0.25:
            if type in FLOATS:
                return choose(["0.0", "-0.0", "1.0", "-2.5", "0.125", "1024.0"])
            return str(choose([*EDGES, self.random.getrandbits(64)]) % (1 << INTEGERS[type]))
        return self.say(f"load {type}, ptr %v{choose([at for at, each in enumerate(self.variables) if each == type])}")

    def truth(self, _, depth):
        type = self.random.choice(TYPES)
        a, b = self.value(type, depth), self.value(type, depth)
        if type == "i1":
            return self.say(f"{self.random.choice(['and', 'or', 'xor', 'add'])} i1 {a}, {b}")
        compare, tests = ("fcmp", FLOAT_TESTS) if type in FLOATS else ("icmp", INTEGER_TESTS)
        return self.say(f"{compare} {self.random.choice(tests)} {type} {a}, {b}")

    def integer(self, type, depth):
        choose, bits = self.random.choice, INTEGERS[type]
        op = choose(INTEGER_OPERATIONS.split())
        if op == "resize":
            source = choose([each for each in ("i1", *INTEGERS) if each != type])
            cast = "trunc" if int(source[1:]) > bits else choose(["zext", "sext"])
            return self.say(f"{cast} {source} {self.value(source, depth)} to {type}")
        if op == "float":
            source, sign = choose(list(FLOATS)), choose("su")
            size = self.say(f"call {source} @llvm.fabs.f{FLOATS[source]}({source} {(x := self.value(source, depth))})")
            fits = self.say(f"fcmp olt {source} {size}, {'127.0' if bits < 32 else '60000.0'}")
            safe = self.say(f"select i1 {fits}, {source} {x if sign == 's' else size}, {source} 1.0")
            # LLVM's x86 back end aborts on umin(fptoui x, 0), unless this hides the conversion.
            return self.say(f"freeze {type} {self.say(f'fpto{sign}i {source} {safe} to {type}')}")
        if op == "array":
            return self.say(f"load {type}, ptr {self.element()}") if bits < 64 else self.value(type, depth)
        a, b = self.value(type, depth), self.value(type, depth)
        if op in ("shl", "lshr", "ashr"):
            b = self.say(f"and {type} {b}, {bits - 1}")
        elif op == "div":
            is_unsafe = self.say(f"icmp ult {type} {self.say(f'add {type} {b}, 1')}, 2")
            op, b = choose(["udiv", "sdiv", "urem", "srem"]), self.say(f"select i1 {is_unsafe}, {type} 3, {type} {b}")
        elif op in ("extreme", "count", "funnel"):
            name, rest = {
                "extreme": (choose(["smin", "smax", "umin", "umax"]), f", {type} {b}"),
                "count": choose([("ctpop", ""), ("ctlz", ", i1 0"), ("cttz", ", i1 0"), ("abs", ", i1 0")]),
                "funnel": (choose(["fshl", "fshr"]), f", {type} {b}, {type} {self.value(type, 0)}"),
            }[op]
            return self.say(f"call {type} @llvm.{name}.{type}({type} {a}{rest})")
        return self.say(f"{op} {type} {a}, {b}")

    def real(self, type, depth):
        choose, bits = self.random.choice, FLOATS[type]
        op = choose(FLOAT_OPERATIONS.split())
        if op == "integer":
            source = choose(["i1", *INTEGERS])
            return self.say(f"{choose('su')}itofp {source} {self.value(source, depth)} to {type}")
        if op == "resize":
            source = choose([each for each in FLOATS if each != type])
            return self.say(
                f"{'fptrunc' if FLOATS[source] > bits else 'fpext'} {source} {self.value(source, depth)} to {type}"
            )
        if op in ("fadd", "fsub", "fmul", "fdiv"):
            return self.say(f"{op} {type} {self.value(type, depth)}, {self.value(type, depth)}")
        if op == "fneg" or (op, type) == ("fma", "half"):  # on the CPU, LLVM may round a half's fma twice
            return self.say(f"fneg {type} {self.value(type, depth)}")
        arguments = ", ".join(f"{type} {self.value(type, depth)}" for _ in range(3 if op == "fma" else 1))
        return self.say(f"call {type} @llvm.{op}.f{bits}({arguments})")


def inputs(types, seed, count=64):
    random = np.random.default_rng(seed)
    rows = random.integers(0, 1 << 64, (count, len(types)), np.uint64)
    edges = random.choice(np.array([each % (1 << 64) for each in EDGES], np.uint64), rows.shape)
    for at, type in enumerate(types):
        if type in FLOATS:
            size = FLOATS[type] // 8
            edges[:, at] = random.normal(0, 40, count).astype(f"f{size}").view(f"u{size}")
    return np.where(random.random(rows.shape) < 0.5, edges, rows)


def check(seed):
    """Every fourth program has so few registers that it spills."""
    program = Program(seed)
    kernel, loop = over_rows(program.text, len(program.variables))
    if seed % 4 == 0:
        kernel = kernel.replace("(ptr %rows)", '(ptr %rows) "nvvm.maxnreg"="24"')
    rows = inputs(program.variables, seed)
    cubin = build(kernel, TARGETS[seed % len(TARGETS)])
    assert_barriers_pair_up(cubin)
    np.testing.assert_array_equal(on_gpu(cubin, rows, seed), on_cpu(loop, rows))


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]), int(sys.argv[2]))
    for each in seeds:
        try:
            check(each)
        except Exception:
            print(f"seed {each}", file=sys.stderr)
            raise
    print(f"{len(seeds)} programs agree")
