"""What a package's Python files show: fatbins written into them, and checks of the card's generation."""

import base64
import binascii
import bz2
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from relower.containers.binary import read_binary
from relower.containers.fatbin import SIGNATURE
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.errors import BadInput
from relower.jobs.survey.gpu_files import GpuFile

# How a fatbin starts in base64, and how a bzip2 stream does.
_LITERALS = [re.compile(start + rb"[A-Za-z0-9+/\s]{64,}") for start in (base64.b64encode(SIGNATURE[:6]), b"Qlpo")]
_LARGEST_EMBEDDED = 64 << 20
_ASKS_FOR_GENERATION = b"get_device_capability("


@dataclass
class Sources:
    embedded: list[GpuFile] = field(default_factory=list)
    asking: list[str] = field(default_factory=list)  # files that ask for the card's generation


def read_sources(files: Iterable[tuple[str, bytes]], limits: Limits) -> Sources:
    sources = Sources()
    for name, text in files:
        sources.embedded += _embedded(name, text, limits)
        if _ASKS_FOR_GENERATION in text:
            sources.asking.append(name)
    return sources


def _embedded(name: str, text: bytes, limits: Limits) -> Iterator[GpuFile]:
    for literal in (literal for pattern in _LITERALS for literal in pattern.findall(text)):
        try:
            blob = base64.b64decode(literal + b"==")
            if blob.startswith(b"BZh"):
                blob = bz2.BZ2Decompressor().decompress(blob, _LARGEST_EMBEDDED)
            if blob.startswith(SIGNATURE):
                yield GpuFile(name, read_binary(Span.of(blob), limits))
        except (binascii.Error, OSError, BadInput):
            continue  # some other data
