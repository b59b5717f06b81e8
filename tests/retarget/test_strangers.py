"""What published packages hold and the corpus does not. Each runs beside its original and ptxas's own build."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from relower.arch import SM120
from relower.check import check_cubin
from relower.check.machines import MACHINES
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.errors import Reason
from relower.jobs.checked import checked_port
from relower.sass.codec import decode, encode
from relower.sass.text import assemble, listing
from tests.emulate.sass.bench import Bench, i32, same
from tests.retarget.builds import HEADER, TARGETS
from tests.retarget.case_files import Case
from tools import probe_kernels, toolchain

FOLDER = Path(__file__).with_name("strangers")
LINKED = ("switch", "rdcpow", "rdcregs", "merged")
RANDOM = np.random.default_rng(0)
REALS, WORDS = RANDOM.uniform(0.5, 2, 1536), RANDOM.integers(-9, 9, 4096).astype(i32)
PLACES = np.arange(256, dtype=np.uint32) * 16
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)

# The file, what its sm_80 or sm_86 code must hold, and launches: a kernel, its arguments and its options.
CASES = {
    "order": (r"\[0-.*NOP\n.*BSYNC", [("pairs", [WORDS, WORDS, 128], {"block": 128})]),
    "prmt": (r"PRMT.*, UR\d+\n", [("shuffle", [RANDOM.integers(0, 2**32, 49152, np.uint32), 0x6E3779B9, 2], {})]),
    "gridconst": (r"BRA.*\n.*ULDC.64.*0x40]", []),
    "bf16const": (r"I2FP.*RZ R\d+, 0x80", [("constant", [np.zeros(1, np.float32)], {})]),
    "cpasync": (r"LDGSTS.*\+UR", []),
    "far": (r"ATOMG.*0x5b8d80", [("far", [WORDS, 1500000], {})]),
    "chosen": (r"CALL.REL.NOINC R", [("chosen", [WORDS], {})]),
    "switch": (r"\+-0x8000", [("pick", [REALS, 40], {"block": (1, 6, 1)})]),
    "merged": ("BRX", [(name, [REALS], {}) for name in ("once", "again")]),
    "rdcpow": (r"DFMA.*c\[0x2]", [(name, [REALS], {}) for name in ("light", "middle", "heavy")]),
    "rdcregs": ("CALL.ABS.NOINC R", [("light", [REALS], {}), ("indirect", [REALS], {"block": 1})]),
    "graphs": (r"c\[0x0]\[0x130]", [("current", [np.ones(1, np.uint64)], {})]),
}


@cache
def build(name, sm):
    (path,) = FOLDER.glob(f"{name}.*")
    if name not in LINKED:
        return toolchain.assemble(path.read_bytes() if path.suffix == ".ptx" else toolchain.ptx(path.read_text()), sm)
    relocatable = toolchain.assemble(toolchain.ptx(path.read_text(), 80, "-rdc=true"), sm, "--compile-only")
    return toolchain.run_on(toolchain.BIN / "nvlink", relocatable, ".cubin", f"-arch=sm_{sm}")


def original(name):
    return build(name, 80 if name in LINKED else 86)


@cache
def port(name, target, safe=False):
    ported = checked_port(original(name), target, safe=safe)
    assert [each for each in ported.outcomes if each.refusal or each.retried] == []
    return ported.cubin


def images(name, target):
    return original(name), port(name, target), port(name, target, True), build(name, target.sm)


def text_of(function, sm):
    return "\n".join(listing(decode(function.code, MACHINES[sm].isa)))


def whole_text(image):
    cubin = read_cubin(image)
    return "\n".join(text_of(function, cubin.sm) for function in cubin.functions)


def codes(ported, source):
    return {finding.code for each in check_cubin(ported, source, known_forms=True) for finding in each.findings}


def edited(cubin, change):
    """With the first function changed that `change` does change."""
    at = next(at for at, each in enumerate(cubin.functions) if change(each) != each)
    return replace(cubin, functions=(*cubin.functions[:at], change(cubin.functions[at]), *cubin.functions[at + 1 :]))


def planted(cubin, pattern, replacement):
    def change(function):
        text = text_of(function, cubin.sm)
        if not re.search(pattern, text):
            return function
        lines = re.sub(pattern, replacement, text, count=1).splitlines()
        return replace(function, code=encode(assemble(lines, MACHINES[cubin.sm].isa))[0].tobytes())

    return edited(cubin, change)


@each_target
@pytest.mark.parametrize("name", CASES)
def test_a_port_does_what_the_original_and_a_native_build_do(name, target):
    feature, launches = CASES[name]
    assert re.search(feature, whole_text(original(name)))
    built = images(name, target)
    for kernel, arguments, options in launches:
        results = [Bench(Emulator(), image, kernel)(*arguments, **{"block": 32} | options) for image in built]
        assert len({b"".join(each.tobytes() for each in result) for result in results}) == 1


@each_target
def test_the_address_of_the_parameters_after_a_loop(target):
    parameters = np.arange(3, 19, dtype=i32).tobytes()
    for image in images("gridconst", target):
        emulator = Emulator()
        (out,) = Bench(emulator, image, "late")(parameters, np.zeros(2, np.uint64), block=32)
        assert emulator.download(int(out[1]), len(parameters)) == parameters


@each_target
def test_copies_into_a_stage(target):
    """ptxas's own build for a target names uniform registers that it never fills, so NumPy stands in for it."""
    source = (FOLDER / "cpasync.cu").read_text().replace("int n)", "int n, int4* out)").removesuffix("}\n")
    source += "extern __shared__ int4 tile[]; for (int k = 0; k < 3; k++) out[k * 32 + threadIdx.x] = "
    source += "tile[k * 1024 + threadIdx.x * 8 + k]; }"
    image, data = toolchain.cubin(source, 86), np.arange(3 * 8 * 128 * 4, dtype=i32).reshape(3, 8, 128, 4)
    assert re.search(CASES["cpasync"][0], whole_text(image))
    for each in (image, checked_port(image, target, safe=False).cubin):
        *_, out = Bench(Emulator(), each, "fetch")(data, PLACES, 3, np.zeros((3, 32, 4), i32), block=32, shared=49152)
        same(out, data[[0, 1, 2], [0, 1, 2], :32])


@each_target
def test_a_uniform_index_less_an_offset(target):
    chain = "mov.u32 %w3, %ctaid.x; add.u32 %w3, %w3, %w1; cvt.u64.u32 %l0, %w3; ld.const.u32 %w0, [%l0+-8];"
    chain += "add.u32 %w0, %w0, %w1; mov.u32 %w3, %tid.x; xor.b32 %w0, %w0, %w3"
    others = [each for each in probe_kernels.UNIFORM_CHAINS[:8] if "const" not in each]  # they keep it uniform
    ptx = probe_kernels.module([*others, chain, chain], is_uniform=True).replace(b"b8 bytes[4]", b"u32 t[2] = {5, 9}")
    image, values = toolchain.assemble(ptx, 86), np.full(256, 12, i32).tobytes()
    for each in (image, checked_port(image, target, safe=False).cubin, toolchain.assemble(ptx, target.sm)):
        assert re.search(r"(ULDC|LDCU) UR\d+, c\[0x3]\[UR\d+\+-0x8]", whole_text(each))
        assert Bench(Emulator(), each, "k0")(np.zeros(2, i32), values, block=1)[0][0] == 9 + 12


@each_target
def test_references_get_their_handles(target):
    def constant(number):
        return lambda lookup: np.tile(number + lookup.arguments["x"], (4, 1))

    for image in images("references", target):
        emulator = Emulator()
        both = Bench(emulator, image, "both")
        both.module.bound = {name: emulator.bind(constant(at)) for at, name in enumerate(("first", "second", "canvas"))}
        same(both(np.zeros(32, i32), 5, block=32)[0], (np.arange(32) + 5) * 10101 + 102)
        emulator.launch(both.module, "bare", (1, 1, 1), (32, 1, 1), [])
        assert emulator.download(*emulator.variable(both.module, "kept")) == (32 * 33 // 2).to_bytes(4, "little")


def test_a_references_handle_as_a_number_is_refused():
    ptx = ".global .texref t; .entry k(.param .u64 p) { .reg .b64 a, h; ld.param.u64 a, [p]; mov.u64 h, t; "
    image = toolchain.assemble(f"{HEADER}{ptx} st.global.u64 [a], h; ret; }}".encode(), 86)
    assert checked_port(image, TARGETS[0], safe=False).outcomes[0].refusal.reason == Reason.UNKNOWN_CONSTANT


@each_target
def test_the_drivers_functions_are_named_as_in_a_native_build(target):
    ours, theirs = (read_cubin(each).functions for each in (port("graphs", target), build("graphs", target.sm)))
    assert {each.name: set(each.externs) for each in ours} == {each.name: set(each.externs) for each in theirs}
    assert sum(len(each.externs) for each in ours) == 6


def test_a_table_of_virtual_functions_in_the_modules_data_is_refused():
    """With one kernel, ptxas stores plain code offsets there. Here its only subroutine is called by name as well."""
    source = """struct A { __device__ __noinline__ virtual int f(int x) { return x * threadIdx.x; } };
        __global__ void k(A** p, int* o) { if (o[5]) new (p[0]) A; o[0] = p[o[1]]->f(o[2]) + A().A::f(o[3]); }"""
    image = toolchain.cubin("#include <new>\n" + source, 86)
    (kernel,) = read_cubin(image).functions
    assert kernel.stored_callees
    assert checked_port(image, SM120, safe=False).outcomes[0].refusal.reason == Reason.JUMP_TABLE


def test_a_kernel_keeps_its_registers_beside_a_function_that_it_never_calls():
    before, after = (read_cubin(each).functions for each in (original("rdcregs"), port("rdcregs", TARGETS[0])))
    assert [each.registers for each in before] == [each.registers for each in after]


def _more(amount):
    return lambda found: found[1] + hex(int(found[2], 16) + amount)


FAULTS = {
    "another uniform register": ("prmt", r"(MOV R\d+, UR)\d+", r"\g<1>60", "WrongOperand"),
    "another immediate": ("bf16const", r"(MOV R\d+, )0x80", r"\g<1>0x81", "WrongOperand"),
    "a lost wait": ("order", r"\[0(.*BSYNC)", r"[-\1", "LostOrder"),
    "no borrow": ("gridconst", r"(IADD3.X.*)-0x1", r"\g<1>0x0", "WrongConstant"),
    "another stage": ("cpasync", r"(IADD3 R\d+, PT, PT, R\d+, UR)\d+", r"\g<1>60", "NoCounterpart"),
    "another descriptor": ("cpasync", r"(LDGSTS.*desc\[UR)\d+", r"\g<1>6", "NoCounterpart"),
    "another offset": ("far", r"(MOV R\d+, )(0x5b8d80)", _more(4), "NoCounterpart"),
    "an offset twice": ("far", r"(ATOMG.*\.64)]", r"\1+0x4]", "WrongOperand"),
    "a pointer into a callee": ("chosen", r"(@!P0 MOV R\d+, )(0x\w+0)\b", _more(32), "WrongOperand"),
    "a slot in the caller's frame": ("rdcpow", r"(STL.64 \[R1)\+-0x8", r"\1", "ExtraEffect"),
    "another slot": ("rdcpow", r"(LDL.64.*\+-)0x8", r"\g<1>0x10", "Clobbered"),
    "another graph": ("graphs", r"\[0x2e8]", "[0x2e0]", "WrongConstant"),
}
CASE_FAULTS = {
    "another base": ("generic_access", r"(SEL.*)0x400", r"\g<1>0x800", "NoCounterpart"),
    "another question": ("generic_access", r"(QSPC.*)\+0x10", r"\1", "NoCounterpart"),
    "a base on a masked pointer": ("generic_to_shared", r"(LDS R4, \[R2)", r"\1+0x400", "WrongSharedAddress"),
    "another predicate": ("saved_predicate", r"(R2P.*)0x40", r"\g<1>0x20", "Clobbered"),
    "a slot in the frame": ("spill_in_linked_function", "-0x20]", "-0x18]", "ExtraEffect"),
    "an unmoved label": ("label_before_program_counter", r"(MOV R20, )(\w+)", _more(16), "WrongOperand"),
    "a stale callee": ("call_by_selection", r"(UMOV UR38, )(\w+)", _more(-16), "WrongReturnAddress"),
    "a wrapped offset": ("negative_uniform_index", "-0x40", "0xffc0", "WrongConstant"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_checks_catch(fault):
    name, pattern, replacement, code = FAULTS[fault]
    assert code in codes(planted(read_cubin(port(name, SM120)), pattern, replacement), read_cubin(original(name)))


@pytest.mark.parametrize("fault", CASE_FAULTS)
def test_the_checks_catch_in_a_listing(fault):
    name, pattern, replacement, code = CASE_FAULTS[fault]
    source, ported = Case(FOLDER.with_name("cases") / f"{name}.sass").cubins()
    assert code in codes(planted(ported, pattern, replacement), source)


@pytest.mark.parametrize(
    ("name", "field", "code"),
    [
        ("switch", "literals", "WrongJumpTable"),
        ("merged", "literals", "WrongJumpTable"),
        ("rdcpow", "stack_size", "WrongInterface"),
    ],
)
def test_the_checks_catch_what_is_left_as_in_the_source(name, field, code):
    source = read_cubin(original(name))
    old = {each.name: getattr(each, field) for each in source.functions}
    stale = edited(read_cubin(port(name, SM120)), lambda each: replace(each, **{field: old[each.name]}))
    assert codes(stale, source) == {code}


def test_the_checks_catch_swapped_references():
    def swapped(function):
        names = [each.symbol for each in reversed(function.handles)]
        handles = (each._replace(symbol=name) for each, name in zip(function.handles, names, strict=True))
        return replace(function, handles=tuple(handles))

    ported = edited(read_cubin(port("references", SM120)), swapped)
    assert codes(ported, read_cubin(original("references"))) == {"WrongInterface"}
