"""The libraries that the program's loader gets in place of NVIDIA's. Each has the real one's exports, as stubs."""

import mmap
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from relower.containers import elf
from relower.errors import Unavailable

RUNTIME, DRIVER, NVML, BLAS, BLAS_LT = "cudart", "cuda", "nvidia-ml", "cublas", "cublasLt"
# What each returns for a call that it does not support, by its header.
NOT_SUPPORTED = {
    RUNTIME: 801, DRIVER: 801, NVML: 3, BLAS: 15, BLAS_LT: 15, "cudnn": 9, "cufft": 16, "curand": 203, "cusolver": 9,
    "cusolverMg": 9, "cusparse": 10, "cusparseLt": 10, "cutensor": 15, "nccl": 5, "nvjpeg": 9,
}  # fmt: skip
UNTOUCHED = "/././"  # starts a path by which the real library is loaded

_LONGEST_FOLDER = 240  # glibc ignores an auditor whose path has 255 bytes
_SOURCES = Path(__file__).with_name("c")
_FILE = re.compile(r"lib(nvidia-ml|[A-Za-z]+)(?:[-.][0-9a-f]{8})?\.so(?:\.(\d+)[.\d]*)?")  # a wheel's copy has a digest
_OWN = set(re.findall(r"\bown_(\w+)\(", (_SOURCES / "client.c").read_text()))
_FROM_CLIENT = (
    "Malloc3D Memset3D GetDevice SetDevice GetLastError PeekAtLastError StreamSynchronize"  # as it numbers them
)
_STUBS = {
    "x86_64": "movabs ${number}, %r11; jmp *{target}@GOTPCREL(%rip)",
    "aarch64": "mov x17, {low}; movk x17, {high}, lsl 32; adrp x16, :got:{target}; "
    "ldr x16, [x16, :got_lo12:{target}]; br x16",
}
_SHT_DYNAMIC, _SHT_DYNSYM, _SHT_VERSYM, _SHT_VERDEF, _DT_SONAME = 6, 11, 0x6FFFFFFF, 0x6FFFFFFD, 14


@dataclass(frozen=True)
class Library:
    kind: str
    major: int = 0
    real: Path | None = None
    names: list[str] = field(default_factory=list)  # a call's number holds its library's place, and its own in this


def driver_names() -> list[str]:
    return (_SOURCES / "driver_names.txt").read_text().split()


class Libraries:
    """Built in `folder` by the system's compiler, each when a loader first asks for it."""

    def __init__(self, folder: Path, nvml_names: Iterable[str], withheld: Iterable[str] = ()) -> None:
        self._compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
        if sys.platform != "linux" or platform.machine() not in _STUBS:
            raise Unavailable("relower emulate needs Linux, on x86-64 or aarch64")
        if not shutil.which(self._compiler[0]):
            raise Unavailable(f"relower emulate needs a C compiler, and {self._compiler[0]} is not there: set CC")
        # The loader would pass over the auditor, and the program would get the machine's own driver.
        if ":" in str(folder) or len(bytes(folder)) > _LONGEST_FOLDER or os.statvfs(folder).f_flag & os.ST_NOEXEC:
            raise Unavailable(f"{folder.parent} is too long, has a colon or is mounted noexec: set TMPDIR to another")
        self._folder, self._lock = folder, threading.Lock()
        self._kinds = {*NOT_SUPPORTED, *withheld}
        per_thread = [name + suffix for name in driver_names() for suffix in ("", "_ptds", "_ptsz")]
        self._made_up = {DRIVER: per_thread, NVML: list(nvml_names)}
        self._built: dict[object, Path] = {}
        self.all = [Library(RUNTIME, names=[f"cuda{name}" for name in _FROM_CLIENT.split()])]
        where = "".join(f"\\{byte:03o}" for byte in os.fsencode(folder))
        self.auditor = self._compile("loader.so", _SOURCES / "loader.c", f'-DFOLDER="{where}"')
        self._client = self._compile("client.so", _SOURCES / "client.c", f'-DFOLDER="{where}"', "-pthread", "-ldl")

    def replacement(self, asked: str, working_folder: str) -> Path | None:
        """For a name or path that the loader is about to try."""
        found = _FILE.fullmatch(os.path.basename(asked))
        if not found or found[1] not in self._kinds or asked.startswith(UNTOUCHED):
            return None
        kind, path = found[1], Path(working_folder, asked)
        with self._lock:
            if kind in self._made_up:
                if kind not in self._built:
                    self._built[kind] = self._build(kind, f"lib{kind}.so.1", dict.fromkeys(self._made_up[kind], ""))
                return self._built[kind]
            if "/" not in asked or not path.is_file():
                return None
            if (path := path.resolve()) not in self._built:
                self._built[path] = self._build(kind, *_exports(path), path)
            return self._built[path]

    def _build(self, kind: str, soname: str, exports: dict[str, str], real: Path | None = None) -> Path:
        place, major = len(self.all), re.search(r"\.so\.(\d+)", soname)
        self.all.append(Library(kind, int(major[1]) if major else 0, real, list(exports)))
        lines = ['.section .note.GNU-stack, "", %progbits', ".text"]
        for at, name in enumerate(exports):
            target = f"own_{name}" if name in _OWN else "relower_enter"
            stub = _STUBS[platform.machine()].format(number=place << 32 | at, high=place, low=at, target=target)
            lines.append(f".globl {name}; .type {name}, %function; {name}: {stub}")
        (stubs := self._folder / f"{place}.s").write_text("\n".join(lines) + "\n")
        options = ["-nostdlib", str(self._client), "-Xlinker", f"-soname={soname}"]
        if versions := sorted(set(exports.values()) - {""}):
            members = {each: "".join(f"{name};" for name in exports if exports[name] == each) for each in versions}
            (script := stubs.with_suffix(".map")).write_text("".join(f"{k} {{{v}}};" for k, v in members.items()))
            options += ["-Xlinker", f"--version-script={script}"]
        return self._compile(f"{place}-lib{kind}.so", stubs, *options)

    def _compile(self, name: str, *arguments: str | Path) -> Path:
        command = [*self._compiler, "-shared", "-fPIC", "-w", "-o", self._folder / name, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise Unavailable(f"{self._compiler[0]} cannot build the stand-in's {name}: {done.stderr.strip()[-300:]}")
        return self._folder / name


def _exports(path: Path) -> tuple[str, dict[str, str]]:
    """A library's own name, and the version of each function that it exports."""
    with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        file = elf.Elf(mapped)
        sections = file.sections()

        def content(index: int) -> bytes:
            return file.read(sections[index]["offset"], sections[index]["size"], "a section")

        places = {int(kind): index for index, kind in enumerate(sections["type"])}
        kinds = (_SHT_DYNAMIC, _SHT_DYNSYM, _SHT_VERSYM, _SHT_VERDEF)
        dynamic, table, numbers, definitions = (content(places[kind]) if kind in places else b"" for kind in kinds)
        strings = content(sections[places[_SHT_DYNSYM]]["link"]) if table else b""
    symbols = np.frombuffer(table, elf.SYMBOL)
    versions = _versions(definitions, strings)
    chosen = np.flatnonzero((symbols["info"] & 15 == elf.STT_FUNC) & (symbols["section"] != elf.SHN_UNDEF))
    names = elf.strings_at(strings, symbols["name"][chosen].tolist())
    indices = (np.frombuffer(numbers, "<u2")[chosen] & 0x7FFF).tolist() if numbers else [0] * len(names)
    exports = {name: versions.get(index, "") for name, index in zip(names, indices, strict=True)}
    tags = dict(np.frombuffer(dynamic, "<u8").reshape(-1, 2).tolist())
    soname = elf.strings_at(strings, [tags[_DT_SONAME]])[0] if _DT_SONAME in tags else path.name
    return soname, {name: exports[name] for name in exports if name.isidentifier() and name not in ("_init", "_fini")}


def _versions(definitions: bytes, strings: bytes) -> dict[int, str]:
    versions, at = {}, 0
    while at < len(definitions):
        _, packed, _, names, following = np.frombuffer(definitions, "<u4", 5, at).tolist()
        (name,) = elf.strings_at(strings, np.frombuffer(definitions, "<u4", 1, at + names).tolist())
        versions[packed & 0xFFFF] = name if re.fullmatch(r"[\w.]+", name) else ""
        at += following or len(definitions)
    return versions | {1: ""}  # the first stands for the file
