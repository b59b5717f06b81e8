"""Read relower's outputs without relower: by the dynamic loader, pyelftools, pefile and zipfile."""

import base64
import csv
import hashlib
import io
import os
import struct
import subprocess
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import lz4.block
import pefile
from elftools.elf.elffile import ELFFile

_QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
_LOADER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) { return dlopen(words[1], RTLD_LAZY) ? 0 : fputs(dlerror(), stderr) | 1; }
"""


class Entry(NamedTuple):
    kind: int
    sm: int
    raw: bytes  # with its header

    @property
    def content(self):
        start, packed, flags, size = struct.unpack_from("<4xI8xI20xQ8xQ", self.raw)
        return lz4.block.decompress(self.raw[start : start + packed], size) if flags & 0x2000 else self.raw[start:]


def split(stream):
    """Fatbins that lie back to back."""
    fatbins, position = [], 0
    while position < len(stream):
        magic, size = struct.unpack_from("<I4xQ", stream, position)
        assert magic == 0xBA55ED50
        fatbins.append(stream[position : position + 16 + size])
        position += 16 + size
    assert position == len(stream)
    return fatbins


def entries(fatbin):
    found, position = [], 16
    while position < len(fatbin):
        kind, header, payload, sm = struct.unpack_from("<H2xIQ12xI", fatbin, position)
        found.append(Entry(kind, sm, fatbin[position : position + header + payload]))
        position += header + payload
    assert position == len(fatbin) == 16 + struct.unpack_from("<Q", fatbin, 8)[0]
    return found


def architectures(fatbin):
    return [entry.sm for entry in entries(fatbin)]


def assert_grown(before, after, targets):
    """Each fatbin has its old entries, byte for byte, and then a cubin for each target."""
    assert len(before) == len(after) > 0
    for old, new in zip(map(entries, before), map(entries, after), strict=True):
        assert new[: len(old)] == old
        assert [entry.sm for entry in new[len(old) :]] == targets
        assert [cubin_sm(entry.content) for entry in new[len(old) :]] == targets


def cubin_sm(blob):
    magic, abi, machine, flags = struct.unpack_from("<4s4xB9xH28xI", blob)
    assert (magic, machine) == (b"\x7fELF", 190)
    return flags >> (0 if abi == 7 else 8) & 0xFF


def section(blob, name):
    return ELFFile(io.BytesIO(blob)).get_section_by_name(name)


def registered(blob, beside=None):
    """Load a library or run a program against a stand-in libcudart, and return the fatbins that it is handed."""
    elf = ELFFile(io.BytesIO(blob))
    is_arm = elf["e_machine"] == "EM_AARCH64"
    is_program = elf["e_type"] == "ET_EXEC" or any(elf.iter_segments("PT_INTERP"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "subject")
        path.write_bytes(blob)
        path.chmod(0o755)
        command = [path]
        if not is_program:
            compiler = "aarch64-linux-gnu-gcc" if is_arm else "gcc"
            for name, content in _stand_ins(compiler, *_cuda_imports(elf)).items():
                Path(folder, name).write_bytes(content)
                Path(folder, name).chmod(0o755)
            command = [Path(folder, "loader"), path]
        search = os.pathsep.join([folder, *([str(beside)] if beside else [])])
        done = subprocess.run(
            _QEMU * is_arm + command, capture_output=True, env={**os.environ, "LD_LIBRARY_PATH": search}
        )
    assert done.returncode == 0, done.stderr
    return split(done.stdout)


def _cuda_imports(elf):
    dynamic = next(elf.iter_segments("PT_DYNAMIC"))
    needed = tuple(tag.needed for tag in dynamic.iter_tags("DT_NEEDED") if tag.needed.startswith("libcu"))
    table = elf.get_section_by_name(".dynsym")
    names = {symbol.name for symbol in table.iter_symbols() if symbol["st_shndx"] == "SHN_UNDEF"} if table else set()
    return needed, tuple(
        sorted(name for name in names - {"__cudaRegisterFatBinary"} if name.lstrip("_").startswith("cu"))
    )


@cache
def _stand_ins(compiler, needed, names):
    """Every other CUDA function does nothing."""
    runtime = next((name for name in needed if name.startswith("libcudart")), "libcudart.so")
    with tempfile.TemporaryDirectory() as folder:
        for soname in {runtime, *needed}:
            own = [name for name in names if ("cuda" in name) == (soname == runtime)]
            source = Path(__file__).with_name("standin_cudart.c").read_text() * (soname == runtime)
            source += "".join(f"int {name}(void) {{ return 0; }}\n" for name in own)
            Path(folder, "versions").write_text(f"{soname} {{ global: *; }};")
            options = ["-shared", "-fPIC", f"-Wl,-soname,{soname},--version-script=versions", "-o", soname]
            subprocess.run([compiler, "-xc", "-", *options], input=source.encode(), cwd=folder, check=True)
        options = ["-xnone", "-Wl,--no-as-needed", f"./{runtime}", "-ldl", "-o", "loader"]
        subprocess.run([compiler, "-xc", "-", *options], input=_LOADER.encode(), cwd=folder, check=True)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def wrapped_in_dll(blob):
    """The fatbins that a PE file's wrappers point at."""
    pe = pefile.PE(data=blob, fast_load=True)
    table = next(each for each in pe.sections if each.Name == b".nvFatBi").get_data()
    fatbins = []
    for offset in range(0, len(table), 8):
        if table[offset : offset + 4] == struct.pack("<I", 0x466243B1):
            address = struct.unpack_from("<Q", table, offset + 8)[0] - pe.OPTIONAL_HEADER.ImageBase
            size = 16 + struct.unpack("<8xQ", pe.get_data(address, 16))[0]
            assert address + size <= pe.OPTIONAL_HEADER.SizeOfImage
            fatbins.append(pe.get_data(address, size))
    return fatbins


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def assert_true_record(files, record):
    """`files` holds exactly what the RECORD among them says."""
    rows = list(csv.reader(io.StringIO(files[record].decode(), newline="")))
    assert sorted(row[0] for row in rows) == sorted(name for name in files if not name.endswith("/"))
    for name, digest, size in rows:
        if digest or not name.endswith(("RECORD", ".pyc", "undo.json")):
            expected = base64.urlsafe_b64encode(hashlib.sha256(files[name]).digest()).decode().rstrip("=")
            assert (digest, int(size)) == (f"sha256={expected}", len(files[name])), name


def wheel_members(path):
    """Those of a wheel whose RECORD is true."""
    files = members(path)
    assert_true_record(files, next(name for name in files if name.endswith(".dist-info/RECORD")))
    return files


def tree(root):
    """Everything under a folder, with permissions and links."""
    return {
        path.relative_to(root).as_posix(): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None,
        )
        for path in root.rglob("*")
    }
