"""A function that repeats another is ported and checked once, and none is taken for a repeat that is not one."""

from dataclasses import fields, replace

import pytest

from relower.arch import SM120
from relower.check import check_cubin, check_ports
from relower.containers.cubin import CodeRelocations, Function, Patch, attributes, read_cubin
from relower.containers.cubin.relocations import CodeRelocation
from relower.containers.cubin.repeats import Repeats
from relower.jobs.checked import checked_port
from tests.containers.cubin.support import LINKED, linked
from tools import mutants, toolchain

KERNEL = 'extern "C" __global__ void {}({}* p, int n) {{ if (threadIdx.x < n) p[threadIdx.x] += {}; }}\n'
KERNELS = [KERNEL.format(*each) for each in (("a", "int", 1), ("b", "int", 2), ("c", "unsigned", 1))]


def source():
    return read_cubin(toolchain.cubin("".join(KERNELS), 86))


def kept(*lists):
    return [len(cubin.functions) for cubin in Repeats(*lists).without(lists[0])]


def with_function(cubin, name, **changes):
    functions = (replace(each, **changes) if each.name == name else each for each in cubin.functions)
    return replace(cubin, functions=tuple(functions))


def test_repeats_are_found_within_and_across_cubins():
    assert kept([source(), source()]) == [2, 0]
    assert kept([source(), replace(source(), sm=89)]) == [2, 2]


def test_each_comes_out_as_it_would_alone():
    def ported(text):
        return {
            f.name: f for f in read_cubin(checked_port(toolchain.cubin(text, 86), SM120, safe=False).cubin).functions
        }

    assert ported("".join(KERNELS)) == {name: each for text in KERNELS for name, each in ported(text).items()}


@pytest.mark.parametrize("field", [each.name for each in fields(Function) if each.name not in ("name", "is_kernel")])
def test_any_difference_counts_in_either_list(field):
    other = with_function(source(), "c", **{field: b"something else"})
    assert kept([other]) == kept([source()], [other]) == [3]


def test_listed_offsets_count():
    cubin = source()
    exits = [attributes.pack_words(attributes.EXIT_INSTR_OFFSETS, [16 * at]) for at in range(3)]
    parts = [replace(part, attributes=attributes.parse(each)) for part, each in zip(cubin.parts, exits, strict=True)]
    assert kept([replace(cubin, parts=parts)]) == [3]


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({"symbol_index": 9}, 2),
        ({"symbol": "y"}, 3),
        ({"offset": 32}, 3),
        ({"addend": 8}, 3),
        ({"patch": Patch.ADDRESS_HIGH}, 3),
        ({"into_own_code": True}, 3),
    ],
)
def test_relocations_count_by_what_they_name(change, count):
    one = CodeRelocation(16, Patch.ADDRESS_LOW, "x", 0, into_own_code=False, symbol_index=3)
    cubin = with_function(source(), "a", relocations=CodeRelocations.of([one]))
    assert kept([with_function(cubin, "c", relocations=CodeRelocations.of([one._replace(**change)]))]) == [count]


def test_linked_functions_never_repeat_since_they_depend_on_their_callers():
    cubin = read_cubin(linked(LINKED))
    assert kept([cubin, cubin]) == [len(cubin.functions)] * 2


@pytest.mark.parametrize("name", "ac")
@pytest.mark.parametrize("kind", ["wrong constant", "dropped wait for a result"])
def test_a_fault_in_one_of_two_is_that_ones_alone(kind, name):
    subjects = mutants.subjects(toolchain.cubin("".join(KERNELS), 86), safe=False)
    (planted,) = mutants.sample(kind, [each for each in subjects if each.function.name == name], 1)
    verdicts = check_cubin(planted.cubin(), source(), known_forms=True)
    assert {each.name: bool(each.findings) for each in verdicts} == {each: each == name for each in "abc"}


def test_one_port_for_two_sources_is_judged_beside_each():
    ported = read_cubin(checked_port(toolchain.cubin("".join(KERNELS), 86), SM120, safe=False).cubin)
    other = with_function(source(), "c", code=next(each.code for each in source().functions if each.name == "b"))
    verdicts = check_ports([ported, ported], [source(), other])
    assert [[each.name for each in row if each.findings] for row in verdicts] == [[], ["c"]]
