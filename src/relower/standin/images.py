"""From what a program hands over to a loaded module: the image that a driver would choose, and a port's source."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from relower.arch import SOURCES
from relower.containers import elf
from relower.containers.cubin import architecture, read_cubin, written_by
from relower.containers.fatbin import CUBIN, HEADER_SIZE, PTX, SIGNATURE, Image, Packed, bare, read_fatbin
from relower.containers.limits import Limits
from relower.containers.span import Span
from relower.emulate.sass import Emulator
from relower.emulate.sass.program import Program
from relower.jobs.survey.support import runs_on
from relower.standin.findings import Findings
from relower.standin.process import Process
from relower.standin.status import Failure, Status

_WRAPPER = (0x466243B1).to_bytes(4, "little")  # what nvcc puts around a fatbin's address
_SHT_NOBITS = (elf.SHT_NOBITS, 0x70000007, 0x7000000A)  # and NVIDIA's, for global and shared memory


@dataclass(eq=False)
class Module:
    program: Program
    image: str
    origin: str
    sources: Sequence[Packed] = ()  # what a port may have been made from
    kernels: dict[str, int] = field(default_factory=dict)  # their handles

    @cached_property
    def source(self) -> Program | None:
        """It works on the port's own variables."""
        for packed in self.sources:
            cubin, ported = read_cubin(packed.unpack()), self.program.cubin
            is_alike = [each.name for each in cubin.functions] == [each.name for each in ported.functions]
            if is_alike and cubin.virtual_sm == ported.virtual_sm:
                return self.program.twin(cubin)
        return None


def code_at(process: Process, address: int) -> Span:
    """A fatbin, a cubin or PTX. The driver is told no size."""
    start = process.read(address, 4)
    if start == _WRAPPER:
        return code_at(process, process.word(address + 8))
    if SIGNATURE.startswith(start):
        return Span(process, address, HEADER_SIZE + process.word(address + 8))
    if start != elf.MAGIC:
        return Span.of(process.string(address))
    header = np.frombuffer(process.read(address, elf.HEADER.itemsize), elf.HEADER)[0]
    at, size = int(header["sections_offset"]), int(header["section_count"]) * elf.SECTION.itemsize
    sections = np.frombuffer(process.read(address + at, size), elf.SECTION)
    stored = sections[~np.isin(sections["type"], _SHT_NOBITS)]
    segments = int(header["segments_offset"]) + int(header["segment_count"]) * elf.SEGMENT.itemsize
    return Span(process, address, max(at + size, segments, *(stored["offset"] + stored["size"]).tolist()))


class Loader:
    def __init__(self, emulator: Emulator, findings: Findings) -> None:
        self._emulator, self._findings, self._sm = emulator, findings, emulator.card.sm

    def load(self, code: Span, owner: str) -> Module:
        """`owner` is the file that it came from."""
        cubin, image, others = self.choose(code, owner)
        origin = "ptx" if image.startswith("compute") else "ported" if written_by(cubin) else "native"
        ranks = {source.sm: rank for rank, source in enumerate(SOURCES)} if origin == "ported" else {}
        sources = sorted(
            (each for each in others if each.kind == CUBIN and each.sm in ranks), key=lambda e: ranks[e.sm]
        )
        return Module(self._emulator.load(cubin), image, origin, [each.packed() for each in sources])

    def choose(self, code: Span, owner: str) -> tuple[bytes, str, list[Image]]:
        """A cubin for the card, the name of the image that gave it, and all the images."""
        head = code.peek(0, len(SIGNATURE))
        if head.startswith(elf.MAGIC):
            images = bare(code, architecture(code.whole())).images
        elif head == SIGNATURE:
            images = read_fatbin(code, 0, Limits()).images
        elif b".target" in code.whole():
            target = code.whole().partition(b".target")[2].split(maxsplit=1)[:1]
            name = b"".join(target).decode(errors="replace").rstrip(",").replace("sm_", "")
            return self._compile(code.whole(), owner), f"compute_{name}", []
        else:
            raise Failure(Status.INVALID_IMAGE)
        if best := self._emulator.best_cubin(images):
            return best.packed().unpack(), best.name, images
        if texts := [image for image in images if image.kind == PTX and runs_on(image, self._sm)]:
            newest = max(texts, key=lambda image: image.sm)
            return self._compile(newest.packed().unpack().partition(b"\0")[0], owner), newest.name, images
        held = ", ".join(dict.fromkeys(image.name for image in images)) or "nothing"
        self._findings.note(f"{owner} has code with no image for sm_{self._sm}: it holds {held}")
        raise Failure(Status.NO_BINARY_FOR_GPU)

    def _compile(self, ptx: bytes, owner: str) -> bytes:
        if not (ptxas := _find_ptxas()):
            self._findings.note(f"the driver would compile PTX of {owner}; for that, install nvidia-cuda-nvcc (ptxas)")
            raise Failure(Status.JIT_COMPILER_NOT_FOUND)
        self._findings.note(f"the driver would compile PTX of {owner}; {ptxas} does that here")
        is_specific = b".target sm_%da" % self._sm in ptx
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "k.ptx").write_bytes(ptx)
            command = [ptxas, f"-arch=sm_{self._sm}{'a' * is_specific}", "k.ptx", "-o", "k.cubin"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if not done.returncode:
                return Path(folder, "k.cubin").read_bytes()
        first_line = done.stderr.partition("\n")[0]
        self._findings.note(f"PTX of {owner} does not compile: {first_line}")
        raise Failure(Status.INVALID_PTX)


def _find_ptxas() -> str | None:
    """NVIDIA's packages beside relower, the newest first; then a toolkit's."""
    packages = Path(sysconfig.get_paths()["purelib"], "nvidia")
    folders = [
        *sorted(packages.glob("cu[0-9]*/bin"), reverse=True),
        packages / "cuda_nvcc" / "bin",
        *os.get_exec_path(),
    ]
    folders.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"))
    found = shutil.which("ptxas", path=os.pathsep.join(map(str, folders)))
    return found and os.path.abspath(found)
