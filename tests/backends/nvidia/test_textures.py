"""Each lookup must ask its object what ptxas's build of it asks."""

from itertools import product

import numpy as np
import pytest

from relower.arch import SM90, SM110, SM120
from relower.device import Call
from relower.emulate.sass import Emulator
from tests.backends.nvidia.judges import HEADER, THREAD, build, listed_code
from tests.targets import sampled
from tools.cuda_ir import peer_cubin

MACHINES = pytest.mark.parametrize("machine", [SM120, SM90, *sampled(SM110)], ids=lambda machine: machine.name)
# `$5` to `$7` are floats, and `$8` to `$10` integers.
PLACES = {"1d": "$5", "2d": "$5, $6", "3d": "$5, $6, $7, $7", "cube": "$5, $6, $7, $7"}
PLACES |= {"a1d": "$8, $5", "a2d": "$8, $5, $6, $6", "acube": "$8, $5, $6, $7"}
WHOLE = {"1d": "$9", "2d": "$9, $10", "3d": "$9, $10, $8, $8", "a1d": "$8, $9", "a2d": "$8, $9, $10, $10"}
FOUR = "{$0, $1, $2, $3}"


def lookups():
    for shape, place in PLACES.items():
        yield f"tex.{shape}.v4.f32.f32 {FOUR}, [$4, {{{place}}}];"
        yield from (
            f"tex.level.{shape}.v4.u32.f32 {FOUR}, [$4, {{{place}}}], {level};" for level in ("$7", "0f00000000")
        )
        if shape[-2:] in ("1d", "2d"):
            slopes = "{$6}, {$7}" if "1" in shape else "{$7, $5}, {$6, $7}"
            yield f"tex.grad.{shape}.v4.f32.f32 {FOUR}, [$4, {{{place}}}], {slopes};"
        if "2d" in shape or "cube" in shape:
            yield f"tld4.{'rgba'[len(shape) - 2]}.{shape}.v4.f32.f32 {FOUR}, [$4, {{{place}}}];"
    for shape, place in WHOLE.items():
        yield f"tex.{shape}.v4.s32.s32 {FOUR}, [$4, {{{place}}}];"
        for way in ("trap", "clamp", "zero"):
            yield f"suld.b.{shape}.v4.b32.{way} {FOUR}, [$4, {{{place}}}];"
        yield f"sust.b.{shape}.v2.b32.trap [$4, {{{place}}}], {{$9, $5}}; mov.b32 $0, 0;"
    for count, bits in product((1, 2, 4), (8, 16)):
        kind, names = f"{f'.v{count}' * (count > 1)}.b{bits}", ", ".join("abcd"[:count])
        copies = "".join(f"cvt.u32.u{bits} ${at}, {name};" for at, name in enumerate("abcd"[:count]))
        place = "[$4, {$9, $10}]"
        yield (
            f"{{ .reg .b16 a, b, c, d; suld.b.2d{kind}.trap {{{names}}}, {place}; {copies}"
            f" sust.b.2d{kind}.trap {place}, {{{names[::-1].replace(' ,', ', ')}}}; }}"
        )


def kernel(texts, handle):
    """A thread's row has three floats, three integers, a handle, and then results, of which each text uses some."""
    lines = [THREAD, f"%row = getelementptr [{8 + 4 * len(texts)} x i32], ptr %rows, i32 %thread"]
    for at, type in enumerate(["float"] * 3 + ["i32"] * 3 + ["i64"]):
        lines += [f"%at{at} = getelementptr i32, ptr %row, i32 {at}", f"%v{at} = load {type}, ptr %at{at}"]
    given = f"i64 {handle}, float %v0, float %v1, float %v2, i32 %v3, i32 %v4, i32 %v5"
    for number, text in enumerate(texts):
        lines.append(
            f'%r{number} = call {{i32, i32, i32, i32}} asm sideeffect "{text}", "=r,=r,=r,=r,l,f,f,f,r,r,r"({given})'
        )
        for part in (at for at in range(4) if f"${at}," in text.replace("}", ",") and (number % 15 + 1) >> at & 1):
            name = f"%r{number}.{part}"
            lines += [
                f"{name} = extractvalue {{i32, i32, i32, i32}} %r{number}, {part}",
                f"{name}.at = getelementptr i32, ptr %row, i32 {8 + 4 * number + part}",
                f"store i32 {name}, ptr {name}.at",
            ]
    return HEADER + "define ptx_kernel void @k(ptr %rows, i64 %shared) {\n" + "\n".join(lines) + "\nret void\n}\n"


def asked(cubin, count):
    """Each object answers with a digest of the question, and notes what is stored."""
    emulator, random, stored = Emulator(patience=10**5), np.random.default_rng(0), []

    def answer(seed, lookup):
        # ptxas narrows a load of which only a part is used.
        modifiers = sorted(item for item in lookup.modifiers.items() if (lookup.mnemonic, item[0]) != ("SULD", "size"))
        digest = np.uint32(seed + sum(repr(modifiers).encode()))
        for _, words in sorted(lookup.arguments.items()):
            digest = (digest ^ words ^ words >> 15) * np.uint32(2654435761)
        stored.extend(digest.tolist() * (lookup.mnemonic == "SUST"))
        mask = {"U8": 0xFF, "U16": 0xFFFF}.get(lookup.modifiers.get("size"), 0xFFFFFFFF)
        return np.stack([digest * np.uint32(2 * part + 1) & np.uint32(mask) for part in range(4)])

    handles = [emulator.bind(lambda lookup, seed=seed: answer(seed, lookup)) for seed in range(3)]
    rows = np.zeros((64, 8 + 4 * count), np.uint32)
    rows[:, :3] = random.normal(0, 9, (64, 3)).astype(np.float32).view(np.uint32)
    rows[:, 3:6], rows[:, 6] = random.choice([0, 1, 5, 70000, -1], (64, 3)), random.choice(handles, 64)
    done = Call("k", (rows, np.uint64(handles[1])), 1, 64).run(emulator, emulator.load(cubin))
    return done.buffers[0][:, 8:].reshape(64, count, 4), sorted(stored)


@MACHINES
@pytest.mark.parametrize("handle", ["%shared", "%v6"], ids=["a parameter", "each thread's own"])
def test_asks_what_ptxas_asks(handle, machine):
    texts = list(lookups())
    source = kernel(texts, handle)
    (ours, our_stores), (theirs, their_stores) = (
        asked(cubin, len(texts)) for cubin in (build(source, machine), peer_cubin(source, machine.sm))
    )
    assert [text for at, text in enumerate(texts) if (ours[:, at] != theirs[:, at]).any()] == []
    assert our_stores == their_stores != []


@MACHINES
@pytest.mark.parametrize("shape", PLACES)
def test_a_level_of_zero_takes_no_operand(shape, machine):
    texts = [
        f"tex.level.{shape}.v4.f32.f32 {FOUR}, [$4, {{{PLACES[shape]}}}], {level};" for level in ("0f00000000", "$7")
    ]
    code = listed_code(build(kernel(texts, "%shared"), machine))
    assert (code.count("TEX.LZ"), code.count("TEX.LL"), "R2UR" in code) == (1, 1, False)
