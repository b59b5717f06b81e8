import contextlib
import random
import struct
import sys
from pathlib import Path

import pytest

from relower.containers.cubin import (
    architecture,
    compat_record,
    read_cubin,
    require_portable,
    write_cubin,
    written_by,
)
from relower.errors import BadInput, Reason, Refused
from tests.containers.cubin.support import LINKED, TRAP, View, kernels, linked, mixed, stretched, unchanged, unlinked
from tools import toolchain


def refusal(blob):
    cubin = read_cubin(blob)
    with pytest.raises(Refused) as raised:
        require_portable(cubin)
    with pytest.raises(Refused):
        write_cubin(cubin, 120, [TRAP] * len(cubin.functions))
    return raised.value


def obstacles(blob):
    """The reason for each function that has one. With traps for those, the cubin can be written."""
    cubin = read_cubin(blob)
    write_cubin(cubin, 120, [TRAP if function.obstacle else unchanged(function) for function in cubin.functions])
    with pytest.raises(Refused):
        write_cubin(cubin, 120, [unchanged(function) for function in cubin.functions])
    return {function.name: function.obstacle.reason for function in cubin.functions if function.obstacle}


def debug_build():
    return toolchain.assemble(toolchain.ptx(toolchain.kernel_source("globals"), 86, "-G"), 86, "-g")


def sampler():
    code = b""".version 8.0
        .target sm_86, texmode_independent
        .address_size 64
        .global .texref t; .global .samplerref s;
        .entry k(.param .u64 p) {
          .reg .b32 %r<4>; .reg .b64 %p;
          tex.1d.v4.u32.s32 {%r0, %r1, %r2, %r3}, [t, s, {1}];
          ld.param.u64 %p, [p]; st.global.u32 [%p], %r0;
        }"""
    return toolchain.assemble(code, 86)


@pytest.mark.parametrize(
    ("build", "reason", "words"),
    [
        (lambda: mixed(75), Reason.UNSUPPORTED_ARCHITECTURE, "sm_75"),
        (lambda: mixed(120), Reason.UNSUPPORTED_ARCHITECTURE, "sm_120"),
        (lambda: unlinked(LINKED), Reason.UNSUPPORTED_CUBIN, "linked file"),
        (debug_build, Reason.UNSUPPORTED_CUBIN, "-G"),
        (sampler, Reason.UNSUPPORTED_CUBIN, "sampler"),
        (lambda: mixed().replace(b"vprintf", b"vlaunch"), Reason.UNSUPPORTED_CUBIN, "vlaunch"),
        (lambda: mixed().replace(b".nv.constant3", b".nv.constant5"), Reason.UNSUPPORTED_CUBIN, ".nv.constant5"),
        (lambda: View(mixed()).patched(".nv.info", 1, b"\x7e"), Reason.UNKNOWN_ATTRIBUTE, "0x7e"),
        (lambda: View(mixed()).patched(".rel.nv.constant4", 8, b"\x63"), Reason.UNKNOWN_RELOCATION, "99"),
    ],
)
def test_whole_cubins_are_refused_by_name(build, reason, words):
    refused = refusal(build())
    assert refused.reason is reason and words in refused.detail


def test_a_pointer_into_the_middle_of_code_is_refused():
    view = View(linked())
    ((offset, _, _, _),) = view.relocations(".nv.global.init")
    assert "pointee" in refusal(view.patched(".nv.global.init", offset, b"\x10")).detail


def test_one_function_can_be_the_obstacle():
    view = View(mixed(86, "11.8"))
    first_relocation = next(view.sections[".rel.text.busy"].iter_relocations())["r_offset"]
    assert obstacles(kernels("async")) == {"mbarrier": Reason.UNKNOWN_ATTRIBUTE}
    assert obstacles(view.patched(".nv.info.idle", 1, b"\x7e")) == {"idle": Reason.UNKNOWN_ATTRIBUTE}
    assert obstacles(view.patched(".rel.text.busy", 8, b"\x63")) == {"busy": Reason.UNKNOWN_RELOCATION}
    assert obstacles(view.patched(".text.busy", first_relocation + 5, b"\x01")) == {"busy": Reason.UNKNOWN_RELOCATION}
    assert obstacles(view.patched(".nv.constant0.busy", 8, b"\x01")) == {"busy": Reason.UNKNOWN_CONSTANT}


def test_an_unknown_abi_is_refused():
    with pytest.raises(Refused, match="ABI 9"):
        architecture(mixed()[:8] + b"\x09" + mixed()[9:])


@pytest.mark.parametrize("blob", [b"", b"\x7fELF", b"<html>" * 20, Path(sys.executable).read_bytes()[:4096]], ids=len)
def test_other_files_are_bad_input(blob):
    for read in (architecture, read_cubin, written_by, compat_record):
        with pytest.raises(BadInput):
            read(blob)


def test_every_truncation_is_bad_input():
    blob = mixed()
    for length in [*range(0, len(blob), 29), len(blob) - 1]:
        with pytest.raises(BadInput):
            read_cubin(blob[:length])


def test_an_exit_outside_the_code_is_bad_input():
    view = View(mixed())
    position = view.sections[".nv.info.idle"].data().index(b"\x04\x1c") + 4
    for offset in (8, view.sections[".text.idle"]["sh_size"]):
        cubin = read_cubin(view.patched(".nv.info.idle", position, struct.pack("<I", offset)))
        with pytest.raises(BadInput, match="no instruction"):
            write_cubin(cubin, 120, [unchanged(function) for function in cubin.functions])


def mutations(blob, count, seed):
    """Changes to everything but code and the zeros of bank 0, where nothing is parsed."""
    view = View(blob)
    spans = [(0, 64), *[(view.file["e_shoff"], 64 * len(view.order))] * 8]
    for name, section in view.sections.items():
        if section["sh_type"] not in ("SHT_PROGBITS", "SHT_NOBITS") and section["sh_size"]:
            spans += [(section["sh_offset"], section["sh_size"])] * (4 if name == ".symtab" else 1)
    chance = random.Random(seed)
    for _ in range(count):
        damaged = bytearray(blob)
        for _ in range(chance.choice((1, 1, 2, 4))):
            start, size = chance.choice(spans)
            position = start + chance.randrange(size)
            if chance.random() < 0.5:
                damaged[position] = chance.choice((damaged[position] ^ 1 << chance.randrange(8), chance.randrange(256)))
            else:
                value = chance.choice((0, chance.randrange(48), 0x7FFFFFFF, 0xFFFFFFFF))
                struct.pack_into("<I", damaged, position & ~3, value)
        yield bytes(damaged)


def survives(blob):
    """Whether a damaged cubin was written. Any exception but ours fails the test."""
    for read in (written_by, compat_record):
        with contextlib.suppress(BadInput, Refused):
            read(blob)
    try:
        cubin = read_cubin(blob)
        bodies = [TRAP if f.obstacle or f.registers == 255 else stretched(f) for f in cubin.functions]
        write_cubin(cubin, 90, [TRAP] * len(bodies))
        ported = write_cubin(cubin, 120, bodies)
    except (BadInput, Refused):
        return False
    assert len(ported) < 20 * len(blob)
    assert len(read_cubin(ported).functions) == len(bodies)
    return True


@pytest.mark.parametrize(
    "build", [lambda: mixed(86, "11.8"), lambda: kernels("control", 86, "13.0"), linked, lambda: mixed(120)]
)
def test_damage_raises_only_our_errors(build):
    outcomes = [survives(damaged) for damaged in mutations(build(), 1000, seed=1)]
    assert outcomes.count(False) > 300
