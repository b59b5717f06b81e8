"""One C++ file on machines of every width and of both editions, and the IR of the Connex-S fork of LLVM."""

import ctypes
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

import relower
from relower.cli import app
from relower.connex.machine import LANE_COUNTS
from tests.backends.connex.judges import Cpu, assert_same
from tests.backends.connex.programs import ir, picks, shorts
from tests.backends.connex.random_programs import Program
from tests.backends.connex.test_opincaa import DOUBLE, Library, pytestmark  # noqa: F401

FORK = """target triple = "connex"
@total = global <8 x i16> zeroinitializer
@passes = global i32 40
@limit = external global i16
define void @k(<8 x i16>* %rows, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %at = getelementptr <8 x i16>, <8 x i16>* %rows, i64 %i
  %x = load <8 x i16>, <8 x i16>* %at
  %y = add <8 x i16> %x, <i16 0, i16 1, i16 2, i16 3, i16 4, i16 5, i16 6, i16 7>
  %z = shufflevector <8 x i16> %y, <8 x i16> %y, <8 x i32> <i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14>
  store <8 x i16> %z, <8 x i16>* %at
  store <8 x i16> %x, <8 x i16>* @total
  %count = load i32, i32* @passes
  %more = add i32 %count, 1
  store i32 %more, i32* @passes
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %n
  br i1 %done, label %end, label %loop
end:
  ret void
}
define i16 @largest(<8 x i16> %v) {
  %r = call i16 @llvm.vector.reduce.smax.v8i16(<8 x i16> %v)
  %limit = load i16, i16* @limit
  %least = call i16 @llvm.smin.i16(i16 %r, i16 %limit)
  ret i16 %least
}"""
SIGNED = ir(
    "ptr %a",
    """%x = load V16, ptr %a, align 2 | %w = sext V16 %x to V32 | %p = mul V32 %w, %w
    %r = call i32 @llvm.vector.reduce.add(V32 %p) | %s = call i32 @llvm.vector.reduce.add(V32 %w)
    %t = xor i32 %r, %s | ret i32 %t""",
    "i32",
)


class Built(Library):
    def __init__(self, folder, text, more="", **options):
        (folder / "k.ll").write_text(text)
        source = relower.compile(folder / "k.ll", to="connex", **options).decode()
        self.build(folder, f'{source}#include "harness.h"\n{more}')


def test_one_program_runs_at_every_width(tmp_path):
    program = Program(5, 128, 12, 8)
    library, arguments = Built(tmp_path, program.text), program.arguments()
    expected = Cpu(program.text).run(arguments)
    for lanes in LANE_COUNTS:
        given = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        library.call("k", given, lanes)
        assert_same({f"arg{i}": each for i, each in enumerate(given) if isinstance(each, np.ndarray)}, expected)
        assert library.words


def test_a_machine_far_narrower_than_the_vectors_leaves_them_to_the_host(tmp_path):
    text = ir("ptr %a", "%x = load V16, ptr %a | %y = add V16 %x, %x | store V16 %y, ptr %a").replace("<32 x", "<512 x")
    library = Built(tmp_path, text)
    for lanes in (32, 64):
        a = np.arange(512, dtype=np.int16)
        library.call("k", [a], lanes)
        assert (a.tolist(), bool(library.words)) == (list(range(0, 1024, 2)), lanes == 64)


def test_eight_lanes_of_the_fork_are_the_machines(tmp_path):
    library = Built(tmp_path, FORK, 'extern "C" { int16_t limit = 30000; }')
    for lanes in LANE_COUNTS:
        before = shorts(3, lanes)
        rows = before.copy()
        library.call("k", [rows, 3], lanes)
        assert (rows == np.roll(before + np.arange(lanes, dtype=np.int16), 1, axis=1)).all()
        assert (ctypes.c_int16 * lanes).in_dll(library.code, "total")[:] == before[2].tolist()
        assert np.int64(library.call("largest", [before], lanes)).astype(np.int16) == min(before[0].max(), 30000)
    assert ctypes.c_int32.in_dll(library.code, "passes").value == 40 + 3 * len(LANE_COUNTS)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("", "", None),
        ("getelementptr <8 x i16>,", "getelementptr [8 x i16],", "counts elements"),
        ("i16 6, i16 7>", "i16 6, i16 9>", "do not say what the others hold"),
        (picks(range(7, 15)), picks(range(4, 12)), "do not say what the others hold"),
    ],
)
def test_where_eight_may_just_mean_eight_it_stays_and_is_pointed_out(tmp_path, monkeypatch, old, new, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.ll").write_text(FORK.replace(old, new))
    np.save("a.npy", np.ones(64, np.int16))
    result = CliRunner().invoke(app, ["run", "k.ll", "--lanes", "64", "--kernel", "k", "-o", "out.npz", "a.npy", "1"])
    assert np.load("out.npz")["@total"].tolist() == [1] * (8 if cause else 64)
    assert cause in result.stderr if cause else not result.stderr


def test_code_for_the_published_machine_suits_both_and_the_other_does_not_build(tmp_path):
    a = shorts(32)
    result = Built(tmp_path, SIGNED, lanes=32, machine="2018").call("k", [a])
    assert np.int64(result).astype(np.int32) == Cpu(SIGNED).run([a])["return"]
    published = '#include "ConnexMachine.h"\n#undef MULT_U\n#undef REDUCE_U\n'
    for machine, builds in (("2018", True), ("later", False)):
        source = published + relower.compile(tmp_path / "k.ll", to="connex", lanes=32, machine=machine).decode()
        command = ["g++", "-std=c++11", "-fsyntax-only", f"-I{DOUBLE}", "-xc++", "-"]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        assert (done.returncode == 0, "--machine 2018" in done.stderr) == (builds, not builds)
