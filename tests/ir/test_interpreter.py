import numpy as np
import pytest

from relower import BadInput, Refused
from relower.ir import Memory, interpret, verify
from tests.backends.connex.judges import Cpu, assert_same, read
from tests.backends.connex.programs import PROGRAMS, ir
from tests.backends.connex.random_programs import Program

CALLING = {"sine": "llvm.sin", "float_fma": "llvm.fma", "half_exp2": "llvm.exp2"}
SHORT = [name for name, (_, given) in PROGRAMS.items() if np.size(given[0]) < 1000 and name not in CALLING]


def assert_equals_llvm(text, given):
    function, memory, expected = read(text), Memory(), Cpu(text).run(given)
    verify(function)
    arrays = {f"arg{i}": each.copy() for i, each in enumerate(given) if isinstance(each, np.ndarray)}
    values = [
        memory.allocate("", arrays[f"arg{i}"].view("u1").data) if f"arg{i}" in arrays else each
        for i, each in enumerate(given)
    ]
    if (result := interpret(function, values, memory)) is not None:
        arrays["return"] = np.array(result).astype(expected["return"].dtype)
    assert_same(arrays, expected)


@pytest.mark.parametrize("name", SHORT)
def test_programs_equal_llvm(name):
    assert_equals_llvm(*PROGRAMS[name])


@pytest.mark.parametrize("name", CALLING)
def test_a_callee_that_was_not_given_is_named(name):
    with pytest.raises(Refused, match=f"cannot run {CALLING[name]}"):
        assert_equals_llvm(*PROGRAMS[name])


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_equal_llvm(seed):
    program = Program(seed, 8, 60, 60)
    assert_equals_llvm(program.text, program.arguments())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%r = udiv i64 1, %a | ret i64 %r", r"division by zero: .*k.ll:3: %r = udiv"),
        ("%p = inttoptr i64 %a to ptr | %r = load i64, ptr %p | ret i64 %r", "lies in no array"),
        ("unreachable", "unreachable"),
    ],
)
def test_undefined_behaviour_is_an_error(body, cause):
    with pytest.raises(BadInput, match=cause):
        interpret(read(ir("i64 %a", body, "i64")), [0])
