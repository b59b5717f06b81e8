"""Originals, their ports and ptxas's own builds all ask the same of a texture or surface."""

import re
import subprocess
import zlib

import numpy as np
import pytest

from relower.arch import SM120
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from tests.emulate.sass.bench import Bench, f32, i32, same, u32, u64
from tests.retarget.builds import benches, builds, ports
from tools import life_ranges, texture_ptx, toolchain
from tools.texture_ptx import ARGUMENTS, OWN_HANDLE, ROW, STATEMENTS

GUARDED = tuple(
    f"setp.lt.f32 %guard, %x, %y; mov.b32 %d0, 5; {guard} {statement}"
    for guard in ("@%guard", "@!%guard")
    for statement in (
        "tex.3d.v4.f32.f32 {%d0,%unused1,%unused2,%unused3}, [%h, {%x,%y,%z,%z}]",
        "sust.b.2d.b32.trap [%h, {%x,%y}], {%a}",
    )
)
MODULE = texture_ptx.module((*STATEMENTS, *GUARDED))
NAMES = {"dx/du": "a", "dy/du": "b", "dx/dv": "e", "dy/dv": "f", "value 0": "a", "value 1": "b", "value 2": "c"}


class Witness:
    """A texture whose texels depend on all that it is asked, and which remembers each thread's request."""

    def __init__(self, number, requests):
        self.number, self.requests = number, requests

    def __call__(self, lookup):
        arguments = dict(lookup.arguments)
        if lookup.mnemonic == "TEX":  # for the finest level, ptxas asks sm_86 for level -32 and sm_120 for none
            arguments["level"] = np.maximum(arguments["level"].view(f32), 0).view(u32)
        names = sorted(arguments)
        threads = [dict(zip(names, each, strict=True)) for each in np.transpose([arguments[x] for x in names]).tolist()]
        requests = [(self.number, lookup.mnemonic, sorted(lookup.modifiers.items()), each) for each in threads]
        self.requests += requests
        return np.array([[zlib.crc32(repr((at, each)).encode()) for each in requests] for at in range(4)], u32)


@pytest.mark.parametrize("prefix", ["shared", "own"])
def test_every_variant(prefix):
    emulators = [Emulator(seed, patience=20_000) for seed, _ in enumerate(builds(MODULE))]
    runs = [Bench(emulator, image, "") for emulator, image in zip(emulators, builds(MODULE), strict=True)]
    requests, random = [], np.random.default_rng(0)
    (handles,) = {tuple(emulator.bind(Witness(at, requests)) for at in range(3)) for emulator in emulators}
    for at, statement in enumerate((*STATEMENTS, *GUARDED)):
        rows = np.zeros((40, ROW), u32)
        rows[:, : len(ARGUMENTS)] = random.uniform(1, 2, (40, len(ARGUMENTS))).astype(f32).view(u32)
        rows[:, [ARGUMENTS.index("layer"), ARGUMENTS.index("sample")]] = random.integers(0, 99, (40, 2))
        rows[:, OWN_HANDLE] = random.choice(handles, 40)
        results = []
        for run in runs:
            requests.clear()
            (result,) = run(rows, u64(handles[1]), kernel=f"{prefix}_{at}", block=40)
            results.append((result.tolist(), sorted(requests, key=repr)))
        assert all(each == results[0] for each in results), statement
        if "%guard" not in statement:
            assert_named_rightly(statement, rows, requests)


def assert_named_rightly(statement, rows, requests):
    """The arguments that ptxas passes on unchanged reach the object under the names that PTX gives them."""
    assert len(requests) == len(rows)
    for argument in requests[0][-1]:
        name = NAMES.get(argument, argument)
        is_changed = ("cube" in statement and name in "xyz") or "%short" in statement
        if re.search(f"%{name}\\b", statement) and not is_changed:
            given = sorted(request[-1][argument] for request in requests)
            assert given == sorted(rows[:, ARGUMENTS.index(name)]), (statement, argument)


ATLAS = """
extern "C" __global__ void atlas(const cudaTextureObject_t* tiles, cudaTextureObject_t linear, float2* out) {
  int t = threadIdx.x;
  float2 sum = make_float2(tex1Dfetch<float>(linear, t), 0);
  if (t % 3) {
    #pragma unroll 1
    for (int i = 0; i < t % 5; i++) {
      float2 texel = tex2D<float2>(tiles[(t + i) % 4], t % 8 + .5f, i + .5f);
      sum.x += texel.x, sum.y += texel.y;
    }
  } else sum.y = tex2D<float2>(tiles[t % 4], .5f, t % 7 + .5f).y;
  out[t] = sum;
}
"""


def nearest(image):
    def sample(lookup):
        kind = i32 if lookup.mnemonic == "TLD" else f32
        place = tuple(lookup.arguments[axis].view(kind).astype(int) for axis in "yx" if axis in lookup.arguments)
        return image[place].T.view(u32)

    return sample


def test_point_sampling_on_divergent_paths():
    ptx = toolchain.ptx(ATLAS).decode()
    old = ports(toolchain.cubin(ATLAS, 86, toolkit="11.8"))
    for run in (*benches(ptx, "atlas"), *(Bench(Emulator(patience=20_000), image, "atlas") for image in old)):
        tiles, line = run.integers((4, 8, 8, 4), 0, 999).astype(f32), run.integers((64, 4), 0, 999).astype(f32)
        *handles, linear = (u64(run.device.bind(nearest(image))) for image in (*tiles, line))
        _, sums = run(np.array(handles), linear, np.zeros((64, 2), f32), block=64)
        for t, actual in enumerate(sums):
            texels = [tiles[(t + i) % 4, i, t % 8, :2] for i in range(t % 5)]
            same(actual, np.sum([(line[t, 0], 0), *(texels if t % 3 else [(0, tiles[t % 4, t % 7, 0, 1])])], 0))


@pytest.mark.parametrize("sm", [86, 90, 120])
def test_registers_agree_with_the_life_range_chart(sm):
    compared, disagreements = life_ranges.disagreements(toolchain.assemble(MODULE.encode(), sm))
    assert disagreements == []
    assert len(compared) > 150


@pytest.mark.parametrize("statement", [STATEMENTS[0], STATEMENTS[-1], "mov.b32 %d0, 0"])
def test_the_cubin_declares_textures_as_ptxas_does(statement, tmp_path):
    def isa_class(cubin):
        (tmp_path / "k.cubin").write_bytes(cubin)
        listing = subprocess.check_output([toolchain.BIN / "cuobjdump", "-elf", tmp_path / "k.cubin"], text=True)
        return re.search(r"ISA_CLASS\s+Format:\s+\w+\s+Value:\s+(\w+)", listing)[1]

    ptx = texture_ptx.module((statement,)).encode()
    assert isa_class(retarget(toolchain.assemble(ptx, 86), SM120).cubin) == isa_class(toolchain.assemble(ptx, 120))


@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("tex.2d.v2.f16x2.f32 {%d0,%d1}, [%h, {%x,%y}]", "halves"),
        ("tex.grad.3d.v4.f32.f32 {%d0,%d1,%d2,%d3}, [%h, {%x,%y,%z,%z}], {%a,%b,%c,%c}, {%e,%f,%g,%g}", "gradients"),
    ],
)
def test_what_ptxas_does_otherwise_on_the_targets_is_refused(statement, why):
    source = toolchain.assemble(texture_ptx.module((statement,)).encode(), 86)
    refusals = [outcome.refusal for outcome in retarget(source, SM120).outcomes]
    assert len(refusals) == len(read_cubin(source).functions) == 2
    assert all(why in each.detail for each in refusals), refusals
