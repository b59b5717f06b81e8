"""The C++ that relower writes, built with g++ against a double of OPINCAA that feeds the simulator."""

import ctypes
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from examples.connex.run import arguments
from relower.backends.connex.opincaa import opincaa_source
from relower.backends.connex.widths import for_one_width
from relower.emulate.connex import Simulator
from relower.jobs.compiling.running_connex import run_kernel
from tests.backends.connex.judges import Cpu, assert_same, compiled
from tests.backends.connex.programs import PROGRAMS, ir, load, loop, shorts, store
from tests.backends.connex.random_memory import memory_program
from tests.backends.connex.random_programs import Program
from tests.backends.connex.scalar_program import SCALARS, scalar_arguments
from tests.backends.connex.test_examples import CASES, CLANG, example_ir

DOUBLE = Path(__file__).parent / "opincaa"
pytestmark = pytest.mark.skipif(not (shutil.which("g++") and shutil.which(CLANG)), reason="needs g++ and clang")

SHORT = {name: each for name, each in PROGRAMS.items() if name != "too_long_for_the_replay_buffer"}
OVERLAPPING = {f"overlapping_{seed}": seed for seed in range(3)}
AWKWARD = ("new", "a.b", "explicit", "typename", "POPCNT", "errno", "linux", "lldiv", "size_t", "std", "ConnexMachine")
FIRST_ROW = ir("ptr %a", "%x = load V16, ptr %a | %y = call V16 @llvm.ctpop(V16 %x) | store V16 %y, ptr %a")
OTHERS = {
    "scalars": SCALARS,
    "two_stores": ir(
        "ptr %a, ptr %b, i64 %n", loop(f"{load('x', 'a')} %y = add V16 %x, %x | {store('x', 'b')}{store('y', 'a')}")
    ),
    "by_value": ir(
        "VH %v, half %h, float %f, double %d",
        """%n = fptrunc double %d to float | %s = fadd float %f, %n
            %t = fptrunc float %s to half | %u = fmul half %t, %h
        %r = insertelement VH %v, half %u, i32 1 | call void @llvm.connex.reduce.v32f16(VH %r) | ret VH %r""",
        "VH",
    ),
    **dict.fromkeys(AWKWARD, FIRST_ROW),
}
CALLER = """
extern "C" void call_by_value(double *out) {
    relower_f16x32 v = {1, 0, 4};
    out[0] = by_value(v, 2, 1.5f, 0.25)[1];
    out[1] = by_value_reductions.at(0);
}
void (*signature)(int16_t *, const int16_t *, const int16_t *, int64_t) = dot_I16;
"""
Rows = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_uint16), ctypes.c_int, ctypes.c_int)
Execute = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_uint32), ctypes.c_int)
ReadSum = ctypes.CFUNCTYPE(ctypes.c_uint32)


class Callbacks(ctypes.Structure):
    _fields_ = (("lanes", ctypes.c_int), ("execute", Execute), ("sum", ReadSum), ("write", Rows), ("read", Rows))


class Library:
    def __init__(self, folder):
        self.inputs = {
            f"{name}_{element}": (example_ir(name, element, 32), arguments(name, element, 69))
            for name, element in CASES
        }
        program = Program(3, 32, 12, 12)
        self.inputs |= {name: memory_program(seed) for name, seed in OVERLAPPING.items()}
        self.inputs |= SHORT | {"seeded": (program.text, program.arguments())}
        texts = {name: text for name, (text, _) in self.inputs.items()} | OTHERS
        self.kernels = {name: replace(compiled(text, 32), name=name) for name, text in texts.items()}
        self.kernels |= {name: replace(self.kernels[name], rows=24) for name in OVERLAPPING}
        self.build(
            folder, opincaa_source(list(map(for_one_width, self.kernels.values()))) + '#include "harness.h"\n' + CALLER
        )

    def build(self, folder, text):
        source = folder / "kernels.cpp"
        source.write_text(text)
        flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", "-Wno-psabi", "-shared", "-fPIC", f"-I{DOUBLE}"]
        subprocess.run(["g++", *flags, source, "-o", folder / "kernels.so"], check=True)
        self.code = ctypes.CDLL(folder / "kernels.so")
        self.code.call.restype = ctypes.c_char_p

    def connect(self, lanes=32):
        machine, self.words, self.faults = Simulator(lanes), [], []

        def noting(function):
            def callback(*given):
                try:
                    return function(*given)
                except Exception as fault:
                    self.faults.append(fault)
                    return 0

            return callback

        def execute(words, count):
            self.words += words[:count]
            machine.execute(words[:count])

        def write(data, count, first):
            machine.write_rows(first, np.ctypeslib.as_array(data, (count, lanes)))

        def read(data, count, first):
            np.ctypeslib.as_array(data, (count, lanes))[:] = machine.read_rows(first, count)

        table = Callbacks.in_dll(self.code, "callbacks")
        self.callbacks = (
            Execute(noting(execute)),
            ReadSum(noting(machine.read_sum)),
            Rows(noting(write)),
            Rows(noting(read)),
        )
        table.lanes, table.execute, table.sum, table.write, table.read = lanes, *self.callbacks

    def call(self, name, given, lanes=32):
        """Changes the arrays. Returns the result, or the text of the error."""
        self.connect(lanes)
        values = (ctypes.c_int64 * 12)(*(each.ctypes.data if isinstance(each, np.ndarray) else each for each in given))
        result = ctypes.c_int64()
        error = self.code.call(self.code[name], values, ctypes.byref(result))
        assert not self.faults
        return error.decode() if error else result.value


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("opincaa"))


@pytest.mark.parametrize("name", [*(f"{name}_{element}" for name, element in CASES), *SHORT, *OVERLAPPING, "seeded"])
def test_cxx_sends_the_same_words_and_gets_the_same_results(library, name):
    given = [each.copy() if isinstance(each, np.ndarray) else each for each in library.inputs[name][1]]
    expected = run_kernel(library.kernels[name], given)
    result = library.call(name, given)
    actual = {f"arg{position}": each for position, each in enumerate(given) if isinstance(each, np.ndarray)}
    if "return" in expected.results:
        actual["return"] = np.array(result).astype(expected.results["return"].dtype)
    assert_same(actual, expected.results)
    assert library.words == expected.words


def test_scalar_code_equals_llvm_in_cxx_and_in_the_interpreter(library):
    cpu = Cpu(SCALARS)
    for given in scalar_arguments():
        expected = cpu.run(given)
        assert_same(run_kernel(library.kernels["scalars"], given).results, expected)
        library.call("scalars", given)
        assert_same({f"arg{i}": each for i, each in enumerate(given) if isinstance(each, np.ndarray)}, expected)


@pytest.mark.parametrize("distance", [-40, -32, -1, 0, 1, 32, 40])
def test_arguments_may_overlap(library, distance):
    actual = shorts(500)
    expected = actual.copy()
    for i in range(50, 370, 32):
        expected[i + distance : i + distance + 32] = expected[i : i + 32] + expected[i + 1 : i + 33]
    library.call("tiled_add", [actual[50:], actual[51:], actual[50 + distance :], 320])
    assert (actual == expected).all()


def test_errors_are_thrown(library):
    a = shorts(500)
    assert "overlap within one vector" in library.call("two_stores", [a, a[1:], 320])
    assert "compiled for 32 lanes" in library.call("tiled_add", [a, a, a, 32], lanes=64)


def test_floats_and_vectors_pass_by_value(library):
    out = np.zeros(2)
    library.call("call_by_value", [out])
    assert out.tolist() == [3.5, 8.5]


@pytest.mark.parametrize("name", AWKWARD)
def test_names_that_cxx_cannot_spell_keep_their_symbol(library, name):
    a = np.arange(32, dtype=np.int16)
    library.call(name, [a])
    assert a.tolist() == [lane.bit_count() for lane in range(32)]
