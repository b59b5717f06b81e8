import re
import struct

import pytest

from relower.containers.cubin import Patch, architecture, compat_record, read_cubin, written_by
from tests.containers.cubin.support import LINKED, View, kernels, linked, mixed, run_tool, unlinked
from tools import toolchain

SOURCES = [(86, "11.8"), (80, "12.9"), (87, "12.9"), (86, "13.0"), (89, "13.0")]
TARGETS = [(90, "12.9"), (90, "13.0"), (120, "12.9"), (121, "13.0")]


def by_name(blob):
    return {function.name: function for function in read_cubin(blob).functions}


@pytest.mark.parametrize(("sm", "toolkit"), SOURCES + TARGETS)
def test_header_and_kernels(sm, toolkit):
    blob = mixed(sm, toolkit)
    cubin, view = read_cubin(blob), View(blob)
    assert architecture(blob[:64]) == cubin.sm == sm
    assert cubin.virtual_sm == (sm if sm < 90 else 86)
    assert [(f".text.{f.name}", f.code) for f in cubin.functions] == [
        (name, section.data()) for name, section in view.sections.items() if name.startswith(".text.")
    ]
    assert all(function.is_kernel and function.obstacle is None for function in cubin.functions)
    assert written_by(blob) is None
    assert compat_record(blob) == (view.sections[".nv.compat"].data() if ".nv.compat" in view.sections else b"")


@pytest.mark.parametrize(("sm", "toolkit"), SOURCES + TARGETS)
def test_what_the_source_text_declares(sm, toolkit):
    functions = by_name(mixed(sm, toolkit))
    busy, idle = functions["busy"], functions["idle"]
    base = {90: 0x210, 120: 0x380, 121: 0x380}.get(sm, 0x160)
    assert (busy.parameter_base, busy.parameter_size, busy.parameters) == (base, 24, ((0, 8), (8, 1), (16, 8)))
    assert (idle.parameter_base, idle.parameter_size, idle.parameters) == (base, 0, ())
    assert (busy.max_threads, busy.barriers, busy.shared_size) == (64, 3, 512 if sm < 90 else 1536)
    assert (idle.max_threads, idle.barriers, idle.shared_size) == (None, 0, 0)
    if sm < 90:
        assert (
            struct.pack("<d", 1.2345678) in functions["literal"].literals
            or struct.pack("<d", 3.3333333) in functions["literal"].literals
        )


@pytest.mark.parametrize(("sm", "toolkit"), [(86, "12.9"), (120, "13.0")])
def test_resources_agree_with_cuobjdump(sm, toolkit):
    blob = kernels("local", sm, toolkit)
    listed = re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\w+)", run_tool("cuobjdump", blob, "-res-usage"))
    expected = {name: (int(count), 0xFFFFFFFF if stack == "UNKNOWN" else int(stack)) for name, count, stack in listed}
    assert {name: (f.registers, f.stack_size) for name, f in by_name(blob).items()} == expected
    assert by_name(blob)["spills"].frame_size == expected["spills"][1] > 0


def test_large_parameters_move_the_base():
    source = 'struct B { char a[20000]; }; extern "C" __global__ void k(int* o, B b, int i) { *o = b.a[i]; }'
    (kernel,) = read_cubin(toolchain.cubin(source, 86)).functions
    assert (kernel.parameter_base, kernel.parameters) == (0x1A80, ((0, 8), (8, 20000), (20008, 4)))


def test_jump_targets_and_callees_agree_with_nvdisasm():
    blob = kernels("control", 86, "13.0")
    functions = by_name(blob)
    for name, text in re.findall(r"\n\.text\.(\w+):\n(.*?)(?=\n//-|\Z)", run_tool("nvdisasm", blob, "-c"), re.S):
        labels = {label: int(at, 16) for label, at in re.findall(r"^(\S+):(?=[^/]*/\*(\w+)\*/)", text, re.M)}
        branches = re.findall(r'/\*(\w+)\*/.*"BRANCH_TARGETS (.*)"', text)
        expected = {int(at, 16): tuple(labels[label] for label in targets.split(",")) for at, targets in branches}
        function = functions.pop(name)
        assert function.jump_targets == expected
        assert bool(expected) == name.startswith("switch")
        assert [start for start, _ in function.callees] == sorted(at for label, at in labels.items() if label[0] == "$")
    assert not functions


def test_relocations_in_code():
    blob = mixed(86, "11.8")
    patches = {56: Patch.ADDRESS_LOW, 57: Patch.ADDRESS_HIGH, 58: Patch.CALL_TARGET}
    expected = [
        (at, patches[kind], name, add, name == "busy") for at, kind, name, add in View(blob).relocations(".text.busy")
    ]
    found = by_name(blob)["busy"].relocations
    assert [(r.offset, r.patch, r.symbol, r.addend, r.into_own_code) for r in found] == expected
    assert {r.patch for r in found} == set(Patch)


@pytest.mark.parametrize(("sm", "toolkit"), [(86, "12.9"), (120, "13.0")])
def test_data_is_enough_to_load_a_module(sm, toolkit):
    cubin = read_cubin(mixed(sm, toolkit))
    symbols = {symbol.name: symbol for symbol in cubin.symbols}

    def place(name):
        return cubin.data[symbols[name].section], symbols[name].value

    def pointers(data):
        return {r.offset: (cubin.symbols[r.symbol_index].name, r.addend) for r in data.relocations}

    data, offset = place("weights")
    assert (data.bank, struct.unpack_from("<3f", data.content, offset)) == (3, (1, 2, 0))
    data, offset = place("counter")
    assert (data.bank, data.content, data.size) == (None, b"", 4)
    data, offset = place("second")
    assert pointers(data) == {offset: ("history", 4), place("first")[1]: ("history", 0)}
    (addresses,) = (data for data in cubin.data.values() if data.bank == 4)
    assert {("vprintf", 0), ("counter", 0)} <= set(pointers(addresses).values())
    assert symbols["vprintf"].section == 0


def test_linked_functions_have_their_own_code():
    functions = by_name(linked())
    assert {name for name, function in functions.items() if not function.is_kernel} == {"leaf", "middle", "pointee"}
    assert [r.symbol for r in functions["middle"].relocations if r.patch is Patch.CALL_TARGET] == ["leaf"]
    assert (functions["leaf"].parameter_base, functions["direct"].barriers) == (0, 1)


def test_unlinked_code_can_be_read():
    assert {"direct", "leaf"} <= by_name(unlinked(LINKED)).keys()
