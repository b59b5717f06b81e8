"""Texture objects over linear memory, which a kernel reads by index. Arrays and filtering are not emulated."""

from dataclasses import dataclass

import numpy as np

from relower.emulate.sass.lanes import Fault, Values
from relower.emulate.sass.spaces import GlobalMemory, Lookup
from relower.standin.context import Context
from relower.standin.dispatch import answers
from relower.standin.status import Lacking, require

_LINEAR = 2
_KINDS = "iuf"  # by cudaChannelFormatKind
_READ_MODE = 16  # in cudaTextureDesc


@dataclass(frozen=True)
class _Texels:
    memory: GlobalMemory
    start: int
    count: int
    channels: int
    kind: np.dtype[np.generic]

    def __call__(self, lookup: Lookup) -> Values:
        if lookup.mnemonic != "TLD" or lookup.modifiers.get("geometry") != "1D":
            raise Fault("linear memory can only be fetched by index")
        inside = np.flatnonzero(lookup.arguments["x"] < self.count)  # the others give zeros
        first = self.start + lookup.arguments["x"][inside].astype(np.int64) * self.channels * self.kind.itemsize
        words = np.zeros((4, len(lookup.arguments["x"])), np.uint32)
        for channel in range(self.channels):
            size = self.kind.itemsize
            places = self.memory.locate(first + channel * size, inside, size, writing=False)
            values = self.memory.content.view(self.kind)[places // size]
            words[channel, inside] = values.astype(f"{self.kind.kind}4").view(np.uint32)
        return words


@answers("cudaCreateTextureObject cudaCreateTextureObject_v2")
def create(c: Context, result: int, resource: int, sampling: int) -> None:
    source, start, *widths, kind, size = c.process.get(resource, "iQ4iiQ")
    if source != _LINEAR or c.process.get(sampling + _READ_MODE, "i")[0] or not 0 <= kind < len(_KINDS):
        raise Lacking("is emulated only for linear memory that is read as it is")
    used = [width for width in widths if width]
    require(len(used) in (1, 2, 4) and set(used) in ({8}, {16}, {32}) and (_KINDS[kind], used[0]) != ("f", 8))
    require(c.emulator.memory.buffer_at(start))
    element = np.dtype(f"{_KINDS[kind]}{used[0] // 8}")
    texels = _Texels(c.emulator.memory, start, size // (element.itemsize * len(used)), len(used), element)
    c.process.put(result, "Q", c.emulator.bind(texels))


@answers("cudaDestroyTextureObject")
def destroy(c: Context, handle: int) -> None:
    require(c.emulator.memory.objects.pop(handle, None) or not handle)
