"""Seeded vector programs without undefined behaviour. `python -m` this module to compare many with LLVM."""

import random
import sys

import numpy as np

from tests.backends.connex.judges import check

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "half": 16}
DTYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "half": np.float16}
INTEGER_CONDITIONS = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_CONDITIONS = [order + each for order in "ou" for each in ("eq", "ne", "lt", "le", "gt", "ge")] + ["ord", "uno"]
INPUTS, PASSES = 4, 3


class Program:
    """A loop, with values carried round it, whose body keeps up to `live` values to the end."""

    def __init__(self, seed, width, steps, live):
        self.random, self.width, self.lines, self.count = random.Random(seed), width, [], 0
        self.pool = {type: [] for type in BITS}
        self.data = np.random.default_rng(seed)
        self.on_host = self.random.random() < 0.5  # whether the loop may need the host in every pass
        self.text = self._build(steps, live)

    def arguments(self):
        inputs = [self._input(dtype) for dtype in DTYPES.values()]
        outputs = [np.zeros((PASSES, max(self.stored[type], 1), self.width), dtype) for type, dtype in DTYPES.items()]
        return [*inputs, *outputs, PASSES, self.random.getrandbits(62)]

    def _input(self, dtype):
        size, shape = np.dtype(dtype).itemsize, (PASSES + INPUTS, self.width)
        bits = self.data.integers(0, 1 << 8 * size, shape, f"u{size}")
        edges = np.array([0, 1, 2, -1, -2, 1 << 8 * size - 1, (1 << 8 * size - 1) - 1, 1 << 4 * size], object)
        edges = (edges % (1 << 8 * size)).astype(bits.dtype)
        return np.where(self.data.random(shape) < 0.25, self.data.choice(edges, shape), bits).view(dtype)

    def _build(self, steps, live):
        carried = self.random.choices(list(DTYPES), k=self.random.randint(0, 4))
        for index, type in enumerate(carried):
            self.pool[type].append(f"%carried{index}")
        for type in DTYPES:
            for row in range(INPUTS):
                index = self.emit(f"add i64 %pass, {row}")
                at = self.emit(f"getelementptr [{self.width} x {type}], ptr %in.{type}, i64 {index}")
                self.pool[type].append(self.emit(f"load {self.vector(type)}, ptr {at}, align 1"))
        made = [self._step() for _ in range(steps)]
        kept = [(type, value) for type, value in made if type != "i1"][-live:]
        self.stored = {type: sum(each == type for each, _ in kept) for type in DTYPES}
        for position, (type, value) in enumerate(kept):
            row = sum(each == type for each, _ in kept[:position])
            shape = f"[{self.stored[type]} x [{self.width} x {type}]]"
            at = self.emit(f"getelementptr {shape}, ptr %out.{type}, i64 %pass, i64 {row}")
            self.lines.append(f"store {self.vector(type)} {value}, ptr {at}, align 1")
        phis = [
            f"%carried{i} = phi {self.vector(type)} [{self.constant(type)}, %entry], [{self.pick(type)}, %loop]"
            for i, type in enumerate(carried)
        ]
        pointers = ", ".join(f"ptr noalias %{way}.{type}" for way in ("in", "out") for type in DTYPES)
        return "\n".join([
            f"define void @k({pointers}, i64 %passes, i64 %scalar) {{", "entry:", "br label %loop", "loop:",
            "%pass = phi i64 [0, %entry], [%next, %loop]", *phis, *self.lines,
            "%next = add i64 %pass, 1", "%more = icmp ult i64 %next, %passes", "br i1 %more, label %loop, label %end",
            "end:", "ret void", "}",
        ])  # fmt: skip

    def emit(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def vector(self, type):
        return f"<{self.width} x {type}>"

    def constant(self, type):
        def number(value):
            return f"0xH{value % 65536:04X}" if type == "half" else value % (1 << BITS[type])

        first, step = (self.random.getrandbits(self.random.randint(1, BITS[type])) for _ in range(2))
        edge = self.random.randrange(self.width)
        lane = self.random.choice([
            *[lambda i: first] * 4, lambda i: -first, lambda i: 1 << first % BITS[type], lambda i: first + i * step,
            lambda i: first if i < edge else step, lambda i: self.random.getrandbits(64),
        ])  # fmt: skip
        return f"<{', '.join(f'{type} {number(lane(i))}' for i in range(self.width))}>"

    def pick(self, type):
        return (
            self.random.choice(self.pool[type])
            if self.pool[type] and self.random.random() < 0.85
            else self.constant(type)
        )

    def splat(self, type, scalar):
        one = self.emit(f"insertelement {self.vector(type)} poison, {type} {scalar}, i32 0")
        return self.emit(
            f"shufflevector {self.vector(type)} {one}, {self.vector(type)} poison, {self.vector('i32')} zeroinitializer"
        )

    def _step(self):
        type = self.random.choices(list(BITS), [3, 2, 8, 5, 1, 3])[0]
        own = {"i1": [self._compare] * 6 + [self._logic] * 3, "half": [self._float] * 6 + [self._to_half]}
        integer = [*[self._arithmetic] * 5, self._shift, self._shift, self._intrinsic, self._resize, self._resize]
        integer += [self._divide, self._scalar, self._from_half]
        kinds = [*own.get(type, integer), self._select, self._select, self._shuffle]
        value = self.random.choice(kinds)(type, self.vector(type), self.pick(type), self.pick(type))
        self.pool[type].append(value)
        return type, value

    def _arithmetic(self, type, vector, a, b):
        return self.emit(f"{self.random.choice(['add', 'sub', 'mul', 'and', 'or', 'xor'])} {vector} {a}, {b}")

    def _logic(self, type, vector, a, b):
        return self.emit(f"{self.random.choice(['and', 'or', 'xor'])} {vector} {a}, {b}")

    def _shift(self, type, vector, a, b):
        count = self.emit(f"and {vector} {b}, splat ({type} {BITS[type] - 1})")
        return self.emit(f"{self.random.choice(['shl', 'lshr', 'ashr'])} {vector} {a}, {count}")

    def _divide(self, type, vector, a, b):
        shifted = self.emit(f"ashr {vector} {b}, splat ({type} {self.random.randrange(BITS[type] - 1)})")
        risky = self.emit(
            f"icmp ult {vector} {self.emit(f'add {vector} {shifted}, splat ({type} 1)')}, splat ({type} 2)"
        )
        divisor = self.emit(f"select {self.vector('i1')} {risky}, {vector} splat ({type} 7), {vector} {shifted}")
        return self.emit(f"{self.random.choice(['udiv', 'sdiv', 'urem', 'srem'])} {vector} {a}, {divisor}")

    def _intrinsic(self, type, vector, a, b):
        tails = dict.fromkeys(
            ["smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"], f", {vector} {b}"
        )
        tails |= dict.fromkeys(["abs", "ctlz", "cttz"], ", i1 false") | {"ctpop": "", "bitreverse": ""}
        tails |= dict.fromkeys(["fshl", "fshr"], f", {vector} {b}, {vector} {self.pick(type)}")
        name = self.random.choice(list(tails))
        return self.emit(f"call {vector} @llvm.{name}.v{self.width}{type}({vector} {a}{tails[name]})")

    def _resize(self, type, vector, a, b):
        source = self.random.choice([each for each in BITS if each not in (type, "half")])
        how = "trunc" if BITS[source] > BITS[type] else self.random.choice(["sext", "zext"])
        return self.emit(f"{how} {self.vector(source)} {self.pick(source)} to {vector}")

    def _scalar(self, type, vector, a, b):
        how = self.random.choice(["lane", "insert", "add", "add", "smax", "umin", "xor", "and", "or", "mul"])
        if not self.on_host:
            return self.splat(type, "%scalar" if type == "i64" else self.emit(f"trunc i64 %scalar to {type}"))
        lane = self.random.randrange(self.width)
        if how not in ("lane", "insert"):
            return self.splat(
                type, self.emit(f"call {type} @llvm.vector.reduce.{how}.v{self.width}{type}({vector} {a})")
            )
        scalar = self.emit(f"extractelement {vector} {a}, i32 {lane}")
        return (
            self.splat(type, scalar)
            if how == "lane"
            else self.emit(f"insertelement {vector} {b}, {type} {scalar}, i32 {lane // 2}")
        )

    def _compare(self, type, vector, a, b):
        of = self.random.choice(list(DTYPES))
        how = (
            f"fcmp {self.random.choice(FLOAT_CONDITIONS)}"
            if of == "half"
            else f"icmp {self.random.choice(INTEGER_CONDITIONS)}"
        )
        return self.emit(f"{how} {self.vector(of)} {self.pick(of)}, {self.pick(of)}")

    def _select(self, type, vector, a, b):
        return self.emit(f"select {self.vector('i1')} {self.pick('i1')}, {vector} {a}, {vector} {b}")

    def _shuffle(self, type, vector, a, b):
        by, width = self.random.choice([1, 2, self.width - 1, self.random.randrange(self.width)]), self.width
        lanes = [lambda i: i + by, lambda i: (i + by) % width, lambda i: i + width * (i * by % 3 == 0)]
        pick = self.random.choice(lanes + [lambda i: by] * self.on_host)
        picks = ", ".join(f"i32 {pick(lane)}" for lane in range(width))
        return self.emit(f"shufflevector {vector} {a}, {vector} {b}, {self.vector('i32')} <{picks}>")

    def _float(self, type, vector, a, b):
        how = self.random.choice(["fadd", "fsub", "fmul", "fdiv", "fneg"])
        return self.emit(f"fneg {vector} {a}" if how == "fneg" else f"{how} {vector} {a}, {b}")

    def _to_half(self, type, vector, a, b):
        source = self.random.choice(["i8", "i16", "i32"])
        return self.emit(
            f"{self.random.choice(['sitofp', 'uitofp'])} {self.vector(source)} {self.pick(source)} to {vector}"
        )

    def _from_half(self, type, vector, a, b):
        halves, value = self.vector("half"), self.pick("half")
        size = self.emit(f"call {halves} @llvm.fabs.v{self.width}f16({halves} {value})")
        fits = self.emit(f"fcmp olt {halves} {size}, splat (half {'127.0' if type == 'i8' else '32768.0'})")
        safe = self.emit(f"select {self.vector('i1')} {fits}, {halves} {value}, {halves} zeroinitializer")
        return self.emit(f"fptosi {halves} {safe} to {vector}")


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        choose = random.Random(seed).choice
        program = Program(
            seed, choose([8, 24, 32, 32, 32, 64, 128]), steps=choose([10, 30, 70]), live=choose([5, 40, 70])
        )
        try:
            check(program.text, program.arguments(), lanes=(32, 128, 1024))
        except BaseException:
            print(f"seed {seed} failed")
            raise
    print("all agree with LLVM")
