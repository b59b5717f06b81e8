"""What Numba writes: several modules in one text, NVVM IR's own intrinsics, and calls left for the compiler to link."""

import numpy as np
import pytest

from relower.arch import SM90, SM120
from relower.device import Call
from relower.emulate.sass import Emulator
from relower.errors import BadInput, Refused
from relower.ir.llvm import libdevice
from tests.backends.nvidia.judges import HEADER, THREAD, build, run
from tests.targets import sampled

MACHINES = pytest.mark.parametrize("machine", [SM120, SM90, *sampled()], ids=lambda machine: machine.name)
LANES = np.arange(32)


def modules(type, body, declarations=""):
    """The kernel's module declares the function that the next one defines. It makes `%r` of the thread's `%x`."""
    return f"""; ModuleID = "kernel"
{HEADER}declare {type} @body({type})
define void @k({type}* %rows) {{
  {THREAD}
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %own = getelementptr [32 x {type}], ptr %rows, i32 %block, i32 %thread
  %x = load {type}, ptr %own
  %r = call {type} @body({type} %x)
  store {type} %r, ptr %own
  ret void
}}
!nvvm.annotations = !{{!0}}
!0 = !{{ptr @k, !"kernel", i32 1}}

; ModuleID = "body"
{HEADER}{declarations}
define {type} @body({type} %x) {{
  {body}
  ret {type} %r
}}
"""


@MACHINES
@pytest.mark.parametrize(
    ("mode", "clamp", "sources"),
    [(0, 31, LANES * 0 + 3), (1, 0, LANES - 3 * (LANES >= 3)), (2, 31, LANES + 3 * (LANES < 29)), (3, 31, LANES ^ 3)],
)
def test_shuffles(mode, clamp, sources, machine):
    body = f"""%both = call {{i32, i1}} @llvm.nvvm.shfl.sync.i32(i32 -1, i32 {mode}, i32 %x, i32 3, i32 {clamp})
        %r = extractvalue {{i32, i1}} %both, 0"""
    text = modules("i32", body, "declare {i32, i1} @llvm.nvvm.shfl.sync.i32(i32, i32, i32, i32, i32)")
    np.testing.assert_array_equal(run(build(text, machine), LANES.astype(np.int32) * 7)[0], sources * 7)


@pytest.mark.parametrize(("mode", "expected"), [(0, [0, 0, 1]), (1, [0, 1, 1]), (2, [1, 0, 1]), (3, [0, 31, -1])])
def test_votes(mode, expected):
    body = f"""%small = icmp slt i32 %x, 5
        %both = call {{i32, i1}} @llvm.nvvm.vote.sync(i32 -1, i32 {mode}, i1 %small)
        %truth = extractvalue {{i32, i1}} %both, 1
        %r = {"extractvalue {i32, i1} %both, 0" if mode == 3 else "zext i1 %truth to i32"}"""
    cubin = build(modules("i32", body, "declare {i32, i1} @llvm.nvvm.vote.sync(i32, i32, i1)"), SM120)
    found = run(cubin, np.array([LANES + 9, LANES, -LANES], np.int32), blocks=3)[0]
    assert (expected == found.T).all()


GRID = modules(
    "i32",
    """%grid = call i64 @cudaCGGetIntrinsicHandle(i32 1)
    %old = atomicrmw add ptr addrspace(1) @total, i32 %x monotonic
    %first = call i32 @cudaCGSynchronize(i64 %grid, i32 0)
    %sum = load i32, ptr addrspace(1) @total
    %second = call i32 @cudaCGSynchronize(i64 %grid, i32 0)
    %older = atomicrmw add ptr addrspace(1) @total, i32 %sum monotonic
    %third = call i32 @cudaCGSynchronize(i64 %grid, i32 0)
    %r = load i32, ptr addrspace(1) @total""",
    """declare i64 @cudaCGGetIntrinsicHandle(i32)
    declare i32 @cudaCGSynchronize(i64, i32)
    @total = addrspace(1) global i32 0""",
)


@MACHINES
def test_the_barrier_of_a_grid(machine):
    cubin, numbers = build(GRID, machine), np.arange(96, dtype=np.int32)
    for seed in range(3):
        emulator = Emulator(seed, restless=True, patience=10**5)
        found = Call("k", [numbers], 3, 32, cooperative=True).run(emulator, emulator.load(cubin)).buffers[0]
        assert (found == 97 * numbers.sum()).all()
    with pytest.raises(Refused, match="trap"):  # the launch is not cooperative
        run(cubin, numbers, blocks=3)


@pytest.mark.parametrize(("type", "suffix"), [("float", "f32"), ("double", "f64")])
def test_llvm_s_own_functions_come_from_libdevice(type, suffix):
    body = f"""%rest = frem {type} %x, 0.75
        %power = call {type} @llvm.exp.{suffix}({type} %rest)
        %r = call {type} @llvm.pow.{suffix}({type} %power, {type} %x)"""
    x = np.linspace(-5, 5, 32, dtype=f"float{suffix[1:]}")
    found = run(build(modules(type, body), SM120), x)[0]
    np.testing.assert_allclose(found, np.exp(np.fmod(x, 0.75)) ** x, rtol=32 * np.finfo(x.dtype).eps)


def test_without_libdevice_the_refusal_names_its_package(monkeypatch):
    monkeypatch.setattr(libdevice, "_PACKAGES", ("no-such-package",))
    with pytest.raises(Refused, match=r"__nv_expf .*pip install nvidia-nvvm"):
        build(modules("float", "%r = call float @__nv_expf(float %x)", "declare float @__nv_expf(float)"), SM120)


def test_an_error_in_a_later_module_names_its_line_of_the_file():
    text = modules("i32", "%r = nonsense")
    with pytest.raises(BadInput, match=f"line {text.splitlines().index('  %r = nonsense') + 1}:"):
        build(text, SM120)
