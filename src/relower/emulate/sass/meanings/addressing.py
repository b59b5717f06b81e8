"""From an instruction's address operand to places in a memory space."""

from typing import NamedTuple

import numpy as np

from relower.emulate.sass.architecture import DESCRIPTOR, LOCAL_WINDOW, WINDOW
from relower.emulate.sass.instruction import Instruction
from relower.emulate.sass.lanes import Fault, Values, some
from relower.emulate.sass.spaces import Space
from relower.emulate.sass.wave import Wave
from relower.sass.columns import OFFSET, RZ, A, Indices, Mask, U

_SCALES = {"X4": 2, "X8": 3, "X16": 4}
_POLICY_MARK = 1
_GENERIC = {"LD", "ST", "ATOM"}


class Access(NamedTuple):
    """What some lanes reach in one space."""

    space: Space
    lanes: Indices
    places: Indices  # in bytes

    def cells(self, size: int) -> tuple[Values, Indices]:
        """The space as unsigned numbers of `size` bytes, and each lane's index among them."""
        return self.space.content.view(f"u{size}"), self.places // size


def narrow_addresses(i: Instruction, lanes: Indices, base: int = A) -> Indices:
    """In shared, local or constant memory."""
    addresses = i.values[base][lanes] << _SCALES.get(i["scale"], 0)
    if U in i.values and base == A:
        addresses += i.values[U][lanes]
    elif i["stage"]:  # the other word of the pair is a descriptor's high one
        addresses += i.values[U][lanes].astype(np.uint32)
    return (addresses + np.uint32(i.row[OFFSET] & 0xFFFFFFFF)).astype(np.int64)


def wide_addresses(i: Instruction, lanes: Indices, offset: int = OFFSET) -> Indices:
    if i["uniform"]:
        return np.asarray((i.a[lanes] + i.values[U][lanes]).view(np.int64) + i.row[offset])
    if U in i.values and i.row[U] != RZ:
        _require_descriptor(i, lanes)
    return np.asarray(i.a[lanes].view(np.int64) + i.row[offset])


def _require_descriptor(i: Instruction, lanes: Indices) -> None:
    held = i.values[U][lanes]
    wrong = held != DESCRIPTOR
    if some(wrong):  # createpolicy makes others
        wrong &= held >> 60 != _POLICY_MARK
    if some(wrong):
        raise Fault(f"UR{i.row[U]} holds {int(held[wrong][0]):#x}, not a memory descriptor", int(lanes[wrong][0]))


def windows(wave: Wave, addresses: Indices) -> tuple[Mask, Mask]:
    """Which generic addresses are shared, and which local."""
    starts = addresses & -WINDOW
    return starts == wave.launch.program.architecture.shared_window, starts == LOCAL_WINDOW


def generic(wave: Wave, addresses: Indices, lanes: Indices, size: int, *, writing: bool) -> list[Access]:
    shared, local = windows(wave, addresses)
    found = []
    for chosen, mask in ((shared, WINDOW - 1), (local, WINDOW - 1), (~(shared | local), -1)):
        if some(chosen):
            space: Space = wave.shared if chosen is shared else wave.local if chosen is local else wave.launch.memory
            places = space.locate(addresses[chosen] & mask, lanes[chosen], size, writing=writing)
            found.append(Access(space, lanes[chosen], places))
    return found


def accesses(i: Instruction, size: int, *, writing: bool) -> list[Access]:
    """The last letter of a mnemonic names its space."""
    lanes, mnemonic, wave = i.lanes.nonzero()[0], i.form.mnemonic, i.wave
    if mnemonic in _GENERIC:
        return generic(wave, wide_addresses(i, lanes), lanes, size, writing=writing)
    space: Space
    if mnemonic.endswith(("G", "RED")):
        space, addresses = wave.launch.memory, wide_addresses(i, lanes)
    else:
        space = wave.shared if mnemonic.endswith("S") else wave.local if mnemonic.endswith("L") else i.bank()
        addresses = narrow_addresses(i, lanes)
    return [Access(space, lanes, space.locate(addresses, lanes, size, writing=writing))]
