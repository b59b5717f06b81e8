import re
import struct
from dataclasses import replace

import numpy as np
import pytest

import relower
from relower.arch import TARGET_OF
from relower.containers.cubin import Use, architecture, compat_record, read_cubin, write_cubin, written_by
from tests.containers.cubin.support import (
    LINKED,
    TRAP,
    View,
    as_we_write,
    kernels,
    linked,
    mixed,
    run_tool,
    stretched,
    unchanged,
)
from tools import toolchain

TARGETS = sorted(TARGET_OF)
HALF_ATOMIC = r"""
extern "C" __global__ void k(unsigned short* p) {
  asm volatile("atom.add.noftz.f16 %0, [%1], %0;" : "+h"(p[64]) : "l"(p + threadIdx.x));
}
"""


def write(blob, sm=120, body=unchanged, **options):
    source = read_cubin(blob)
    return write_cubin(source, sm, [body(function) for function in source.functions], **options)


def lands(offset):
    return 2 * offset + 0x80


def works(offset):
    return lands(offset) + 0x10


@pytest.mark.parametrize("sm", TARGETS)
def test_output_is_deterministic_and_marked(sm):
    ported = write(mixed(), sm)
    assert ported == write(mixed(), sm)
    assert (architecture(ported), written_by(ported)) == (sm, relower.__version__)
    assert compat_record(ported) == compat_record(kernels("basic", sm))
    assert not any("merc" in section.name for section in View(ported).order)


@pytest.mark.parametrize("sm", TARGETS)
@pytest.mark.parametrize("virtual", [75, 80, 89])
def test_the_virtual_architecture_is_kept(virtual, sm):
    original, native = (as_we_write("__global__ void k() {}", each, virtual=virtual) for each in (89, sm))
    ours, native = View(write(original, sm)), View(native)
    assert ours.file["e_flags"] == native.file["e_flags"]
    assert read_cubin(ours.blob).virtual_sm == virtual


def test_capsule_flag_changes_one_byte():
    plain, flagged = write(mixed(), capsule_flag=False), write(mixed())
    assert [(a, b) for a, b in zip(plain, flagged, strict=True) if a != b] == [(0x04, 0x02)]
    assert View(plain).file["e_flags"] == 0x06007804


@pytest.mark.parametrize("sm", TARGETS)
def test_segments_hold_their_sections(sm):
    view = View(write(mixed(), sm, stretched))
    loads = [segment for segment in view.file.iter_segments("PT_LOAD") if segment["p_offset"] != view.file["e_phoff"]]
    for section in view.order[1:]:
        assert section["sh_offset"] % section["sh_addralign"] == 0
        if section["sh_flags"] & 2 and section["sh_type"] != "SHT_NOBITS":
            start, end = section["sh_offset"], section["sh_offset"] + section["sh_size"]
            (load,) = (s for s in loads if s["p_offset"] <= start and end <= s["p_offset"] + s["p_filesz"])
            assert load["p_flags"] == {2: 4, 3: 6, 6: 5}[section["sh_flags"] & 7]
    (ours,), (native,) = ([s for s in v.file.iter_segments() if s["p_flags"] == 6] for v in (view, View(mixed(sm))))
    assert (ours["p_filesz"], ours["p_memsz"]) == (native["p_filesz"], native["p_memsz"])


@pytest.mark.parametrize(
    ("name", "attribute", "width"),
    [
        ("basic", 0x1C, 1),
        ("warp", 0x28, 1),
        ("warp", 0x31, 1),
        ("syscalls", 0x46, 1),
        ("cubsort", 0x44, 2),
        ("", 0x2E, 2),
    ],
)
def test_instruction_offsets_follow_their_instructions(name, attribute, width):
    blob = kernels(name) if name else toolchain.cubin(HALF_ATOMIC, 86)
    before, after = View(blob), View(write(blob, body=stretched))
    infos = [info for info in before.sections if info.startswith(".nv.info.") and attribute in before.attributes(info)]
    assert infos
    for info in infos:
        (words,) = before.attributes(info)[attribute]
        expected = [word if index % width else works(word) for index, word in enumerate(words)]
        assert after.attributes(info)[attribute] == [expected]


def test_jump_tables_and_callees_follow_their_landings():
    blob = kernels("control")
    ported = write(blob, body=stretched)
    for old, new in zip(read_cubin(blob).functions, read_cubin(ported).functions, strict=True):
        assert new.jump_targets == {works(at): tuple(map(lands, to)) for at, to in old.jump_targets.items()}
        assert (new.literals, new.registers) == (old.literals[::-1], old.registers + 1)
    before, after = View(blob), View(ported)
    starts = sorted(s["st_value"] for name, s in before.symbols.items() if name.startswith("$call_indirect$"))
    extents = sorted((s["st_value"], s["st_size"]) for n, s in after.symbols.items() if n.startswith("$call_indirect$"))
    end = after.sections[".text.call_indirect"]["sh_size"]
    assert extents == [(lands(starts[0]), 2 * (starts[1] - starts[0])), (lands(starts[1]), end - lands(starts[1]))]
    assert after.symbols["call_indirect"]["st_size"] == end


def test_code_relocations_move_and_calls_change_type():
    blob = mixed(86, "11.8")
    expected = [
        (works(offset), 75 if kind == 58 else kind, name, lands(addend) if name == "busy" else addend)
        for offset, kind, name, addend in View(blob).relocations(".text.busy")
    ]
    after = View(write(blob, body=stretched))
    assert after.relocations(".text.busy") == expected
    assert not any(section["sh_type"] == "SHT_REL" for section in after.order)


def test_a_functions_own_address_lies_before_the_new_prologue():
    blob = linked("""
        extern "C" __device__ __noinline__ void f(void** o) { *o = (void*)f; }
        extern "C" __global__ void k(void** o) { f(o); }""")
    relocations = View(write(blob, body=stretched)).relocations(".text.f")
    assert {(kind, name, addend) for _, kind, name, addend in relocations} == {(56, "f", 0), (57, "f", 0)}


def test_an_implicit_addend_becomes_explicit():
    before = View(mixed())
    offset, kind, name, _ = before.relocations(".nv.constant4")[1]
    after = View(write(before.patched(".nv.constant4", offset, struct.pack("<q", 12))))
    assert after.relocations(".nv.constant4")[1] == (offset, kind, name, 12)
    assert not any(after.sections[".nv.constant4"].data())


def test_what_cuda_11_left_out_is_added():
    assert View(write(mixed(86, "11.8"))).call_graph() == View(mixed(120)).call_graph()
    blob = kernels("warp", 86, "11.8")
    before, after = View(blob), View(write(blob))
    infos = [info for info in before.sections if info.startswith(".nv.info.") and 0x28 in before.attributes(info)]
    assert infos
    for info in infos:
        assert len(after.attributes(info)[0x29][0]) == len(before.attributes(info)[0x28][0])


@pytest.mark.parametrize("toolkit", ["11.8", "12.9", "13.0"])
def test_barriers_are_carried_over(toolkit):
    blob = mixed(86, toolkit)
    assert View(write(blob, 90)).sections[".text.busy"]["sh_flags"] == 0x300006
    after = View(write(blob, 120))
    assert (after.sections[".text.busy"]["sh_flags"], after.attributes(".nv.info.busy")[0x4C]) == (6, [3])


def test_large_parameters_start_at_the_usual_base():
    source = 'struct B { char a[20000]; }; extern "C" __global__ void k(int* o, B b, int i) { *o = b.a[i]; }'
    ours, native = View(write(toolchain.cubin(source, 86))), View(toolchain.cubin(source, 120))
    assert ours.sections[".nv.constant0.k"].data() == native.sections[".nv.constant0.k"].data()
    assert ours.attributes(".nv.info.k")[0x45] == native.attributes(".nv.info.k")[0x45]
    assert ours.attributes(".nv.info.k")[0x0A][0][1] == native.attributes(".nv.info.k")[0x0A][0][1]


def test_undeclared_shared_memory_is_reserved_on_request():
    ported = write(mixed(), body=lambda function: replace(unchanged(function), uses=Use.SHARED_MEMORY))
    assert {f.name: f.shared_size for f in read_cubin(ported).functions} == {
        "busy": 1536,
        "literal": 1024,
        "idle": 1024,
    }


def test_the_register_limit_rises_with_the_count():
    blob = toolchain.assemble(toolchain.ptx('extern "C" __global__ void k(int* o) { *o = 1; }'), 86, "-maxrregcount=32")
    after = View(write(blob, body=lambda function: replace(unchanged(function), registers=40)))
    assert (after.figures(0x2F), after.attributes(".nv.info.k")[0x1B]) == ({"k": 40}, [40])


def test_a_trap_keeps_what_a_launch_needs_and_no_offsets():
    blob = mixed(86, "11.8")
    before, after = View(blob), View(write(blob, body=lambda f: TRAP if f.name == "busy" else unchanged(f)))
    attributes = after.attributes(".nv.info.busy")
    assert attributes[0x17] == before.attributes(".nv.info.busy")[0x17]
    assert 0x1C not in attributes and after.relocations(".text.busy") == []
    assert not any(name.startswith("$busy$") for name in after.symbols)
    assert after.symbols["busy"]["st_size"] == len(TRAP.code)
    assert after.figures(0x11).keys() == {"busy", "literal", "idle"}
    assert after.relocations(".nv.global.init") == before.relocations(".nv.global.init")


@pytest.mark.parametrize("sm", TARGETS)
@pytest.mark.parametrize("source", ["", "__device__ int x = 1; __constant__ int y;"], ids=["empty", "data"])
def test_a_cubin_without_code_gets_a_twin(source, sm):
    ours, native = (View(write(toolchain.cubin(source, 86), sm)), View(as_we_write(source, sm)))
    assert list(ours.sections) == list(native.sections)
    assert ours.symbols.keys() == native.symbols.keys()
    assert [s["p_flags"] for s in ours.file.iter_segments()] == [s["p_flags"] for s in native.file.iter_segments()]
    run_tool("nvdisasm", ours.blob)


def test_line_tables_are_dropped():
    code = toolchain.ptx(toolchain.kernel_source("globals"), 86, "-lineinfo")
    after = View(write(toolchain.assemble(code, 86, "-lineinfo")))
    assert list(after.sections) == list(View(write(kernels("globals", 86, "13.0"))).sections)


def test_linked_code_keeps_its_call_graph_and_prototypes():
    def prototypes(view):
        pairs = struct.iter_unpack("<II", view.sections[".nv.prototype"].data())
        return {view.table[symbol].name: view.sections[".strtab"].get_string(text) for symbol, text in pairs}

    ours, native = View(write(linked(), body=stretched)), View(linked(LINKED, 120))
    assert ours.call_graph() == native.call_graph()
    assert prototypes(ours) == prototypes(native)
    assert ours.relocations(".nv.global.init") == native.relocations(".nv.global.init")
    assert ours.sections[".nv.shared.direct"]["sh_size"] == native.sections[".nv.shared.direct"]["sh_size"]
    for name in ("leaf", "direct"):
        assert ours.attributes(f".nv.info.{name}").keys() == native.attributes(f".nv.info.{name}").keys() - {0x5F}


def test_a_kernel_has_stack_for_what_its_callees_spill():
    ported = write(linked(), body=lambda f: replace(unchanged(f), callee_growth=16 * (f.name == "direct")))
    before, after = (View(each).figures(0x12) for each in (write(linked()), ported))
    assert after == before | {"direct": before["direct"] + 16}


@pytest.mark.parametrize("sm", TARGETS)
@pytest.mark.parametrize("build", [mixed, linked], ids=["whole", "linked"])
def test_nvidias_tools_read_it(build, sm):
    """Native code stands in for ported code: each relocation is sent to a native one of its kind."""
    blob, native_blob = (mixed(), mixed(sm)) if build is mixed else (linked(), linked(LINKED, sm))
    native = {function.name: function for function in read_cubin(native_blob).functions}

    def body(function):
        twin = native[function.name]
        places = np.zeros(len(function.code) // 16 + 1, np.int64)
        places[[start // 16 for start, _ in function.callees]] = [start for start, _ in twin.callees]
        counterparts = np.zeros_like(places)
        sites = sorted(twin.relocations, key=lambda r: (r.patch.name, r.symbol))
        for old, new in zip(sorted(function.relocations, key=lambda r: (r.patch.name, r.symbol)), sites, strict=True):
            counterparts[old.offset // 16] = new.offset
            places[old.addend // 16] = new.addend
        return replace(unchanged(twin), landings=places, counterparts=counterparts)

    def instructions(cubin):
        text = re.sub(r"\.L_x_\d+|\$\S*\$\w+", "", run_tool("nvdisasm", cubin, "-c"))
        return sorted(re.findall(r"/\*\w{4}\*/.*;", re.sub(r" +", " ", text)))

    ported = write(blob, sm, body)
    assert instructions(ported) == instructions(native_blob) != []
    listing = run_tool("cuobjdump", ported, "-elf")
    assert listing.count("EIATTR_REGCOUNT") == len(native)
    # cuobjdump 13.0 has no name for one attribute that ptxas 13.0 writes.
    assert listing.count("unknown Attribute") <= (sm == 110) * run_tool("cuobjdump", native_blob, "-elf").count(
        "unknown"
    )
    trapped = run_tool("nvdisasm", write(blob, sm, lambda function: TRAP))
    assert trapped.count("BPT.TRAP 0x1") == len(native)
