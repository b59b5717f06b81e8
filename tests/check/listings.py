"""Cubins whose one kernel is a listing."""

import struct
from dataclasses import replace
from functools import cache

from relower.arch import ARCHITECTURES
from relower.check import check_cubin
from relower.containers.cubin import read_cubin
from relower.containers.cubin.attributes import NO_ATTRIBUTES
from relower.sass.codec import encode
from relower.sass.text import assemble
from tools import toolchain

AT_EASE = "[------ -- -- 15 ] "


@cache
def _empty():
    return read_cubin(toolchain.assemble(b".version 8.7\n.target sm_86\n.address_size 64\n.entry k() { ret; }", 86))


def cubin_of(text, sm, literals=(), **fields):
    """Lines are separated by semicolons or line ends. Those without control bits stall for long enough."""
    lines = [line.strip() for line in text.replace(";", "\n").strip().splitlines()]
    words, misfits = encode(assemble([AT_EASE * (line[0] != "[") + line for line in lines], ARCHITECTURES[sm].isa))
    assert not misfits.any()
    plain = {
        "code": words.tobytes(),
        "registers": 32,
        "parameter_base": ARCHITECTURES[sm].bank0.parameters,
        "shared_size": 0x100 + ARCHITECTURES[sm].limits.shared_base,
        "literals": struct.pack(f"<{len(literals)}I", *literals),
    }
    return holding(replace(_empty().functions[0], **plain | fields), sm)


def holding(function, sm):
    return replace(_empty(), sm=sm, functions=(function,), parts=[replace(_empty().parts[0], attributes=NO_ATTRIBUTES)])


def codes(cubin, source=None, *, check):
    (verdict,) = check_cubin(cubin, source, known_forms=True)
    return [finding.code for finding in verdict.findings if finding.check == check]
