"""Textures and surfaces. The emulator unpacks the operands; what an object holds, and how it filters, is the host's."""

import numpy as np

from relower.emulate.sass.instruction import Instruction, means
from relower.emulate.sass.lanes import Fault, Values
from relower.emulate.sass.spaces import Lookup
from relower.sass.columns import PU, C, D, E, U
from relower.sass.table.texture import HANDLE, SURFACES, TEXTURES, packing

_NOT_FOR_THE_OBJECT = ("scr", "b", "lod", "mask", "nodep")


def _handles(i: Instruction, arguments: dict[str, Values]) -> Values:
    """All 64 bits, where a pair holds them."""
    return arguments.pop(HANDLE) if HANDLE in arguments else i.values[U if U in i.values else E]


@means(" ".join(TEXTURES + SURFACES))
def look_up(i: Instruction) -> None:
    name = i.form.mnemonic
    arguments = {
        argument: words
        for column, names in packing(name, i.form.spellings).items()
        for argument, words in zip(names, i.registers(column), strict=True)
    }
    if name in ("TEX", "TLD"):  # a compute kernel has no derivatives to choose a level by
        arguments.setdefault("level", i.wave.filled(0))
    handles, objects = _handles(i, arguments), i.wave.launch.memory.objects
    modifiers = {key: word for key, word in i.form.spellings.items() if word and key not in _NOT_FOR_THE_OBJECT}
    components = np.zeros((4, i.wave.size), np.uint32)
    for handle in np.unique(handles[i.lanes]).tolist():
        lanes = i.lanes & (handles == handle)
        if handle not in objects:
            raise Fault(f"{handle:#x} is not the handle of a texture or surface", int(lanes.argmax()))
        lookup = Lookup(name, modifiers, {argument: words[lanes] for argument, words in arguments.items()})
        components[:, lanes] = objects[handle](lookup)

    mask = int(i["mask"] or "0xf", 16)
    registers = [register for column in (D, C) if column in i.values for register in i.registers(column)]
    for register, component in zip(registers, (at for at in range(4) if mask >> at & 1), strict=False):
        i.write(register, components[component])
    if PU in i.values:
        i.put(np.asarray(True), PU)  # every texel is resident
