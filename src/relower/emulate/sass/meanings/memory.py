"""Loads, stores and asynchronous copies."""

import numpy as np

from relower.emulate.sass.instruction import Instruction, means
from relower.emulate.sass.lanes import WARP, Values, ballots
from relower.emulate.sass.meanings.addressing import accesses, narrow_addresses, wide_addresses, windows
from relower.emulate.sass.wave import Copy
from relower.sass.columns import IMM, PU, RZ, A, B, D, E

_TYPES = {"U8": "u1", "S8": "i1", "U16": "u2", "S16": "i2", "32": "u4", "64": "u4", "128": "u4"}
_SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "32": 4, "64": 8, "128": 16}
_COPY_SCOREBOARD = 0


@means("LDG LD LDS LDL")
def load(i: Instruction) -> None:
    size, kind = _SIZES[i["size"]], _TYPES[i["size"]]
    for access in accesses(i, size, writing=False):
        cells, indices = access.cells(min(size, 4))
        for word, register in enumerate(i.registers(D)):
            register[access.lanes] = cells.view(kind)[word:][indices]


@means("LDC ULDC LDCU")
def load_constant(i: Instruction) -> None:
    if A in i.values and i.row[A] != RZ:
        load(i)
    else:
        i.loaded = i.loaded or i.constant(_SIZES[i["size"]], _TYPES[i["size"]])
        i.put_all(i.loaded)


@means("STG ST STS STL")
def store(i: Instruction) -> None:
    size = _SIZES[i["size"]]
    for access in accesses(i, size, writing=True):
        cells, indices = access.cells(min(size, 4))
        for word, register in enumerate(i.registers(B)):
            cells[word:][indices] = register[access.lanes]


@means("QSPC")
def query_space(i: Instruction) -> None:
    shared, local = windows(i.wave, wide_addresses(i, np.arange(i.wave.size)))
    holds = {"G": ~(shared | local), "L": local, "S": shared, "D": shared}[i["space"]]
    i.put(-holds.astype(np.int32))
    i.put(holds, PU)


@means("LDGSTS")
def copy_asynchronously(i: Instruction) -> None:
    wave, size, lanes = i.wave, _SIZES[i["size"]], i.lanes.nonzero()[0]
    places = wave.shared.locate(narrow_addresses(i, lanes, B), lanes, size, writing=True)
    reading = i.test()[lanes]
    readers = lanes[reading]
    addresses = wide_addresses(i, readers, IMM)
    # With ZFILL, the low bits of the address count the bytes at the end that are not read.
    skipped = addresses & size - 1 if i["zfill"] else np.zeros_like(addresses)
    content: Values = np.zeros((len(lanes), size), np.uint8)
    for count in np.unique(skipped).tolist():
        alike, memory = skipped == count, wave.launch.memory
        if not count:
            sources = memory.locate(addresses[alike], readers[alike], size, writing=False)
        else:
            last = addresses[alike] - count + (size - count - 1)
            sources = memory.locate(last, readers[alike], 1, writing=False) - (size - count - 1)
        rows = reading.nonzero()[0][alike]
        content[rows, : size - count] = memory.content[sources[:, None] + np.arange(size - count)]
    wave.copies.append(Copy(lanes // WARP, wave.committed[lanes // WARP], places, content))


@means("LDGDEPBAR")
def commit_copies(i: Instruction) -> None:
    i.wave.committed += ballots(i.lanes) != 0


@means("DEPBAR")
def await_copies(i: Instruction) -> None:
    """A copy lands as late as it may, so that a read which does not wait for it sees the old bytes."""
    wave = i.wave
    if i.row[B] >> _COPY_SCOREBOARD & 1:
        allowed = 0
    elif i["le"] and i.row[E] == _COPY_SCOREBOARD:
        allowed = i.row[IMM]
    else:
        return
    done = np.where(ballots(i.lanes) != 0, wave.committed - allowed, 0)
    pending = []
    for copy in wave.copies:
        due = copy.groups < done[copy.warps]
        wave.shared.content[copy.places[due, None] + np.arange(copy.content.shape[1])] = copy.content[due]
        if not due.all():
            pending.append(Copy(copy.warps[~due], copy.groups[~due], copy.places[~due], copy.content[~due]))
    wave.copies = pending


@means("NOP MEMBAR ERRBAR CGAERRBAR CCTL CCTLL")
def nothing(i: Instruction) -> None:
    """Memory has no caches here, and every access takes effect at once."""
