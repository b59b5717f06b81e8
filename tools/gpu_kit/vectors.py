"""What a card gave for kernels of one PTX statement each, and how to hold other results against that."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relower.device import Card, Launcher, uploaded

Words: TypeAlias = NDArray[np.uint32]

FORMAT = 1
SHARED_BYTES = 0x2000
_POISON = 0xDEADBEEF  # the emulator's word for a result that nothing defines
_PAGE, _IN_PAGE = 0x1000, 0xE00  # some kernels make shared and local addresses from the low bits of their pointer

# The result is the card's own business, or comes from memory that nothing wrote.
_UNDEFINED = re.compile(
    r"%(clock|globaltimer|n?smid|n?warpid|gridid|pm\d|envreg|total_smem)"
    r"|^(cvta|createpolicy|isspacep|discard|ldmatrix)|^(ld|atom)\S*\.(shared|local|const)"
)
# The emulator rounds these in its own way, or picks an order for lanes that share an address.
_INEXACT = re.compile(r"\.approx|\.full|mma\S*\.f(16|32|64)|^(atom|st)\.|^red\.\S*f(16|32|64)")


def is_defined(statement: str) -> bool:
    return not _UNDEFINED.search(statement)


def is_exact(statement: str) -> bool:
    return not _INEXACT.search(statement)


def run(device: Launcher, module: object, kernel: str, inputs: Words, *, is_card: bool) -> Words:
    """The words of the buffer afterwards. The emulator's buffers start at the right place, and keep exact bounds."""
    with uploaded(device, [bytes(inputs.nbytes + _PAGE * is_card)]) as (start,):
        address = start + (_IN_PAGE - start) % _PAGE
        device.write(address, inputs.tobytes())
        arguments = [address.to_bytes(8, "little"), inputs[:64].tobytes()]
        device.launch(module, kernel, (1, 1, 1), (32, 1, 1), arguments, shared=SHARED_BYTES)
        return np.frombuffer(device.download(address, inputs.nbytes), np.uint32)


def difference(statement: str, found: Words, expected: Words, *emulated: Words) -> str:
    """Words that are poison in any of `emulated` do not count, and neither do the payloads of 64-bit NaNs."""
    differs = found != expected
    for words in emulated:
        differs &= words != _POISON
    if "f64" in statement:
        differs &= ~np.repeat(np.isnan(found.view(np.float64)) & np.isnan(expected.view(np.float64)), 2)
    wrong = np.flatnonzero(differs)
    if not len(wrong):
        return ""
    return f"{len(wrong)} words; word {wrong[0]} is {found[wrong[0]]:#x}, not {expected[wrong[0]]:#x}"


class Vector(NamedTuple):
    kernel: str
    statement: str
    ptx: str  # the whole kernel
    outputs: Words


class Vectors(NamedTuple):
    card: Card
    inputs: Words
    vectors: list[Vector]


def record(vector: Vector, inputs: Words) -> dict[str, Any]:
    """As JSON, with only the words that the kernel changed."""
    places = np.flatnonzero(vector.outputs != inputs)
    return {**vector._asdict(), "outputs": vector.outputs[places].tolist(), "places": places.tolist()}


def save(path: Path, card: Card, inputs: Words, records: Iterable[dict[str, Any]]) -> None:
    records = list(records)
    texts = [[each[key] for key in ("kernel", "statement", "ptx")] for each in records]
    np.savez_compressed(
        path,
        about=np.frombuffer(json.dumps({"format": FORMAT, "card": asdict(card), "kernels": texts}).encode(), np.uint8),
        inputs=inputs,
        ends=np.cumsum([len(each["places"]) for each in records]),
        places=np.array([place for each in records for place in each["places"]], np.uint16),
        words=np.array([word for each in records for word in each["outputs"]], np.uint32),
    )


def load(path: Path) -> Vectors:
    with np.load(path) as file:
        about, inputs = json.loads(file["about"].tobytes()), file["inputs"]
        places, words = (np.split(file[name], file["ends"][:-1]) for name in ("places", "words"))
    if about["format"] != FORMAT:
        raise ValueError(f"{path} has format {about['format']}, not {FORMAT}")

    def vectors() -> Iterator[Vector]:
        for texts, changed, values in zip(about["kernels"], places, words, strict=True):
            outputs = inputs.copy()
            outputs[changed] = values
            yield Vector(*texts, outputs)

    return Vectors(Card(**about["card"]), inputs, list(vectors()))
