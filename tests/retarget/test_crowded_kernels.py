"""Seeded kernels with more constants than uniform registers, and with fp64 on both sides of their branches."""

import os
from functools import cache
from random import Random

import numpy as np
import pytest

from relower.arch import SM90, SM120
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from relower.sass.codec import decode
from relower.sass.columns import FORM, GUARD, OFFSET, PP, PT, STALL
from relower.sass.forms import FORMS
from relower.sass.syntax import Trait, Unit
from tests.emulate.sass.bench import Bench, u32
from tests.retarget.builds import ports
from tests.retarget.case_files import port_functions
from tools import native_code, toolchain

SEEDS = range(int(os.environ.get("RELOWER_CROWDED_KERNELS", "8")))
WORDS, DOUBLES, VALUES, THREADS = 200, 8, 6, 64
PRELUDE = f"""#include <cassert>
typedef unsigned u32;
struct Arguments {{ u32 u[{WORDS}]; double d[{DOUBLES}]; }};
__device__ __noinline__ u32 stir(u32 a, u32 b) {{ return a & 1 ? a * b + 7 : a / (b | 1); }}
"""


def statements(random, depth, asserts):
    for _ in range(random.randint(3, 6)):
        x, y, word = f"x[{random.randrange(VALUES)}]", f"x[{random.randrange(VALUES)}]", random.randrange(WORDS - 2)
        a, b, c = (f"a.u[{word + step}]" for step in random.sample(range(3), 3))
        plain = [
            f"{x} = ({x} * {a} + {y}) * {b} ^ {c};",
            f"{x} += (__umulhi({y}, {a}) >> ({b} & 7)) * {c};",
            f"{x} = __byte_perm({x} + {a}, {b}, {y} & 0x7777) + {c};",
            f"{x} += {y} & 4 ? {a} : {b};",
            f"{x} ^= __double2loint(__dmul_rn(__uint2double_rn({y}), a.d[{word % DOUBLES}]));",
            f"o[t + {THREADS}] += {x} * {a}; if (({y} + {b}) % 61 == 0) return;",
            f"assert({x} != {a} || {y} != {b});" if asserts else f"{x} += stir({y}, {a}) * {b};",
        ]
        if depth and random.random() < 0.5:
            first, second = ("".join(statements(random, depth - 1, asserts)) for _ in range(2))
            yield random.choice(
                [
                    f"if (({x} ^ {a}) & 8) {{ {first} }} else {{ {second} }}",
                    f'_Pragma("unroll 1") for (u32 i = {x} & 3; i; i--) {{ {first} if (({y} & 31) == 1) break; }}',
                ]
            )
        else:
            yield random.choices(plain, [4, 4, 4, 2, 2, 1, 1])[0]


@cache
def original(seed):
    """Every other one calls out, and some have few registers to spare."""
    random, extra = Random(seed), (0, 0, 14, 22)[seed // 2 % 4]
    body = "\n".join(line for _ in range(2) for line in statements(random, 2, asserts=seed % 2))
    text = f"""{PRELUDE} extern "C" __global__ void k(volatile u32* o, Arguments a) {{
        u32 t = threadIdx.x, x[{VALUES + extra}];
        _Pragma("unroll") for (int i = 0; i < {VALUES + extra}; i++) x[i] = o[t] * (2 * i + 1);
        {body}
        _Pragma("unroll") for (int i = 0; i < {VALUES + extra}; i++) o[t] = o[t] * 31 + x[i]; }}"""
    return toolchain.cubin(text, 86)


def result(image, seed):
    bench = Bench(Emulator(seed, patience=200_000), image, "k")
    arguments = bench.integers(WORDS, 0, 2**32, u32).tobytes() + bench.reals(DOUBLES, np.float64).tobytes()
    return bench(bench.integers(2 * THREADS, 0, 2**32, u32), arguments, block=THREADS)[0].tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_ports_pass_the_checks_and_compute_what_the_original_does(seed):
    expected = result(original(seed), 0)
    for number, image in enumerate(ports(original(seed))):
        assert result(image, number) == expected


@pytest.mark.parametrize("target", [SM90, SM120], ids=lambda target: target.name)
def test_constants_are_held_alike_whatever_the_neighbours(target):
    functions = [read_cubin(original(seed)).functions[0] for seed in SEEDS]
    lowering, _, words = port_functions(functions, target, safe=False)
    alone = [port_functions([each], target, safe=False) for each in functions]
    assert words.tobytes() == b"".join(each.words.tobytes() for each in alone)
    assert lowering.scratch.counts.tolist() == [each.lowering.scratch.counts[0] for each in alone]
    assert sum(len(at) for name, at in lowering.applied if name == "constant in spare register") > 100


@pytest.mark.parametrize("target", [SM90, SM120], ids=lambda target: target.name)
def test_held_constants_cost_no_warps(target):
    def warps(registers):
        return min(target.limits.resident_warps, 4 * (512 // (-(-registers // 8) * 8)))

    for seed in SEEDS:
        tuned, safe = (retarget(original(seed), target, safe=safe).outcomes[0].registers[1] for safe in (False, True))
        assert warps(tuned) >= warps(safe)


def soonest_double(rows, at, cycles):
    """Down every path, up to 64 cycles. Anything may come after a call, a return or a computed jump."""
    form = FORMS[rows[at][FORM]]
    if cycles >= 64 or (cycles and form.unit in (Unit.DOUBLE, Unit.WIDE_CONVERSION)):
        return cycles
    cycles += rows[at][STALL] or 32
    if form.has(Trait.CALLS | Trait.RETURNS | Trait.INDIRECT):
        return cycles
    following = [at + 1 + rows[at][OFFSET] // 16] * form.has(Trait.JUMPS)
    is_certain = rows[at][GUARD] == rows[at][PP] == PT and not form.has(Trait.MAY_FALL_THROUGH)
    following += [at + 1] * (not (is_certain and form.has(Trait.JUMPS | Trait.ENDS)))
    return min((soonest_double(rows, each, cycles) for each in following), default=64)


def test_doubles_keep_their_distance_on_every_path():
    """No check asks for it, since it is taken to be pacing."""
    distances = [
        soonest_double(rows, at, 0)
        for image in (*map(original, SEEDS), *native_code.kernels(86))
        for function in read_cubin(retarget(image, SM120).cubin).functions
        for rows in [decode(function.code, SM120.isa).tolist()]
        for at, row in enumerate(rows)
        if FORMS[row[FORM]].unit in (Unit.DOUBLE, Unit.WIDE_CONVERSION)
    ]
    assert len(distances) > 200
    assert min(distances) == 64
