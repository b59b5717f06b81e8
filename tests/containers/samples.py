"""Inputs for the tests, made by NVIDIA's tools, the system's linkers and zipfile: never by relower."""

import base64
import ctypes
import hashlib
import shutil
import struct
import subprocess
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import pytest

from tests.containers.judges import section
from tools import toolchain

SOURCE = """
extern "C" __global__ void add(float* a) { a[threadIdx.x] += %d; }
__global__ void scale(float* a, int n) { if (threadIdx.x < n) a[threadIdx.x] *= 3; }
"""
PTX, CUBIN = 1, 2


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@cache
def cubin(sm=86, variant=1):
    return toolchain.cubin(SOURCE % variant, sm, virtual=min(sm, 80), toolkit="12.9" if sm < 90 else "13.0")


def with_unknown_instruction(blob):
    """The kernel `add`, with its first instruction replaced by one that no GPU has."""
    start = section(blob, ".text.add")["sh_offset"]
    return blob[:start] + b"\xff" * 16 + blob[start + 16 :]


def entry(content, sm, *, kind=CUBIN, flags=0x11, size=0):
    """A fatbin entry, written by hand. With `size`, `content` is packed already."""
    padded = content + bytes(-len(content) % 8)
    fields = (kind, 0x101, 64, len(padded), len(content) if size else 0, 0, 7, 1, sm, 0, 0, flags, 0, size)
    return struct.pack("<HHIQIIHHIIIQQQ", *fields) + padded


def ptx_entry(sm, flags=0x11):
    return entry(f".version 7.8\n.target sm_{sm}\n.address_size 64\n\0".encode(), sm, kind=PTX, flags=flags)


def fatbin(*entries):
    """From entries, or from architectures."""
    body = b"".join(entry(cubin(each), each) if isinstance(each, int) else each for each in entries or (75, 86))
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def nvidia_fatbin(images, *options):
    """From (architecture, content, identifier), by NVIDIA's nvFatbin library."""
    library = ctypes.CDLL(str(toolchain.NVIDIA / "cu13" / "lib" / "libnvfatbin.so.13"))
    handle, size = ctypes.c_void_p(), ctypes.c_size_t()
    arguments = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    assert library.nvFatbinCreate(ctypes.byref(handle), arguments, ctypes.c_size_t(len(options))) == 0
    for sm, content, identifier in images:
        given = (handle, content, ctypes.c_size_t(len(content)), str(sm).encode(), identifier)
        is_cubin = content.startswith(b"\x7fELF")
        assert (library.nvFatbinAddCubin(*given) if is_cubin else library.nvFatbinAddPTX(*given, None)) == 0
    library.nvFatbinSize(handle, ctypes.byref(size))
    result = ctypes.create_string_buffer(size.value)
    library.nvFatbinGet(handle, result)
    library.nvFatbinDestroy(ctypes.byref(handle))
    return result.raw


_MODULE = r"""
asm(".section .nv_fatbin, \"a\"\n.balign 8\n.globl fatbin{n}\n.{visibility} fatbin{n}\n"
    "fatbin{n}: .incbin \"{n}.fatbin\"\n.previous");
extern const char fatbin{n}[] __attribute__((visibility("{c_visibility}")));
"""
_WRAPPER = r"""
static struct wrapper wrapper{n} __attribute__((section(".nvFatBinSegment"))) = {{0x466243B1, 1, fatbin{n}, 0}};
__attribute__((constructor(101 + {n}))) static void register{n}(void) {{ __cudaRegisterFatBinary(&wrapper{n}); }}
"""


@cache
def library(*fatbins, flags="-shared -fPIC", compiler="gcc", strays=(), extra="", exported=False):
    """Laid out as nvcc does it. `strays` get no wrapper."""
    require(compiler)
    fatbins = fatbins or (() if strays or extra else (fatbin(),))
    visibility = {"visibility": "globl", "c_visibility": "default"} if exported else {}
    source = "struct wrapper { int magic, version; const void *fatbin, *linked; };\n"
    source += "void **__cudaRegisterFatBinary(void *) __attribute__((weak));\nint main(void) { return 0; }\n" + extra
    with tempfile.TemporaryDirectory() as folder:
        for n, content in enumerate((*fatbins, *strays)):
            Path(folder, f"{n}.fatbin").write_bytes(content)
            source += _MODULE.format(n=n, **(visibility or {"visibility": "hidden", "c_visibility": "hidden"}))
            source += _WRAPPER.format(n=n) if n < len(fatbins) else ""
        if "-shared" not in flags:
            source = Path(__file__).with_name("standin_cudart.c").read_text() + source.split("\n", 2)[2]
            source = source.replace("Binary(&", "Binary((void *)&").replace("1, fatbin", "1, (void *)fatbin")
        Path(folder, "k.c").write_text(source)
        subprocess.run([compiler, "k.c", *flags.split(), "-o", "out"], cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def linked_against(soname, *fatbins):
    with tempfile.TemporaryDirectory() as folder:
        needed = Path(folder, soname)
        needed.write_bytes(library(extra="int x;", flags=f"-shared -fPIC -Wl,-soname,{soname}"))
        return library(*fatbins, flags=f"-shared -fPIC -Wl,--no-as-needed {needed}")


def nvcc(source, *options):
    """Host and device code together."""
    require("g++")
    return toolchain.nvcc(source, "-gencode=arch=compute_86,code=sm_86", *options)


def nvcc_library(*options):
    folders = (f"-L{toolchain.NVIDIA / 'cu13' / 'lib'}", f"-L{Path(__file__).with_name('runtime')}")
    return nvcc(SOURCE % 1, "-shared", "-Xcompiler=-fPIC", "--cudart=shared", *folders, *options)


def without_sections(blob):
    return blob[:40] + bytes(8) + blob[48:60] + bytes(4) + blob[64:]


def dll(*fatbins, checksum=0, certificate=b"", headers_size=0x400):
    """A PE library with a section of fatbins and one of wrappers, padded apart as MSVC may pad them."""
    fatbins, base = fatbins or (fatbin(),), 0x180000000
    code = b"".join(fatbins)
    starts = [0x1000 + sum(map(len, fatbins[:n])) for n in range(len(fatbins))]
    wrappers = b"".join(struct.pack("<IIQQ8x", 0x466243B1, 1, base + start, 0) for start in starts)
    table, body, address = b"", b"", 0x1000
    for name, content, flags in ((b".nv_fatb", code, 0x40000040), (b".nvFatBi", wrappers, 0xC0000040)):
        padded = content + bytes(-len(content) % 0x200)
        table += struct.pack("<8sIIII12xI", name, len(content), address, len(padded), 0x400 + len(body), flags)
        body, address = body + padded, address + len(content) + -len(content) % 0x1000
    directories = bytearray(128)
    if certificate:
        struct.pack_into("<II", directories, 32, 0x400 + len(body), len(certificate))
    optional = struct.pack("<H22xQII16xIIIH38xI", 0x20B, base, 0x1000, 0x200, address, headers_size, checksum, 2, 16)
    header = b"MZ" + bytes(58) + struct.pack("<I4sHH12xHH", 64, b"PE\0\0", 0x8664, 2, 240, 0x2022)
    return (header + optional + directories + table).ljust(0x400, b"\0") + body + certificate


def record_hash(content):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def package_files(files, name="demo", version="1.0", metadata=b""):
    info = f"{name}-{version}.dist-info"
    files = {
        **files,
        f"{info}/METADATA": metadata
        or f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n\nVersion: text\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: false\nTag: py3-none-any\n\n",
    }
    rows = [f'"{path}",{record_hash(data)},{len(data)}\r\n' for path, data in files.items() if not path.endswith("/")]
    return {**files, f"{info}/RECORD": "".join([*rows, f"{info}/RECORD,,\r\n"]).encode()}


def write_zip(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = zipfile.ZipInfo(name, (2020, 1, 2, 3, 4, 6))
            info.external_attr = (0o40755 if name.endswith("/") else 0o100755 if ".so" in name else 0o100644) << 16
            archive.writestr(info, content, zipfile.ZIP_STORED if len(content) < 8 else zipfile.ZIP_DEFLATED)
    return path


def wheel(folder, files=None, name="demo", version="1.0"):
    files = {"demo/__init__.py": b"", "demo/k.fatbin": fatbin()} if files is None else files
    return write_zip(folder / f"{name}-{version}-py3-none-any.whl", package_files(files, name, version))
