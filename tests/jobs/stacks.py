"""A small environment in the shape of an old torch's, and an index with NVIDIA's newer wheels. All of it is made up."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from tests.containers import judges, samples
from tests.containers.samples import fatbin, library, ptx_entry
from tests.jobs.commands import environment, save

SPARSE, LINKER = "nvidia/cusparse/lib/libcusparse.so.12", "nvidia/nvjitlink/lib/libnvJitLink.so.12"
NVRTC, TORCH = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "torch/lib/libtorch_cuda.so"
PINS = (
    'nvidia-cusparse-cu12 (==12.1.0.106) ; python_version >= "3"',
    "nvidia_cuda_nvrtc_cu12~=12.1.105",
    "triton==3.0.0",
)


def banner(release):
    return f'const char banner[] = "Cuda compilation tools, release {release}, V{release}.93";\n'


@cache
def shared_object(name, source, *fatbins, needs=()):
    """With versioned symbols, as NVIDIA's have. `needs` has the names and contents of those that it links against."""
    with tempfile.TemporaryDirectory() as folder:
        flags = f"-shared -fPIC -Wl,-soname,{Path(name).name},--default-symver,--no-as-needed"
        for other, content in needs:
            home = os.path.relpath(Path(other).parent, Path(name).parent)
            flags += f" {save(Path(folder, Path(other).name), content)} -Wl,-rpath,$ORIGIN/{home}"
        runtime = "void **__cudaRegisterFatBinary(void *wrapper) { return 0; }\n"
        return library(*fatbins, extra=runtime + source, flags=flags)


def linker(*releases):
    functions = "".join(f"int link_{each.replace('.', '_')}(void) {{ return {each[-1]}; }}\n" for each in releases)
    return shared_object(LINKER, functions + banner(releases[-1]))


def sparse(release, *fatbins, function="sparse"):
    link = f"link_{release.replace('.', '_')}"
    source = f"int {link}(void);\nint {function}(void) {{ return {link}(); }}\n"
    return shared_object(SPARSE, source, *fatbins, needs=((LINKER, linker(release)),))


def old_sparse():
    return sparse("12.1", fatbin(86, ptx_entry(86)), fatbin(86), fatbin(80))


def wheel(folder, name, version, files, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata = "\n".join([*headers, *(f"Requires-Dist: {each}" for each in requires), "", f"Requires-Dist: {PINS[1]}"])
    members = samples.package_files(files, *stem.split("-"), metadata=metadata.encode())
    return samples.write_zip(Path(folder, f"{stem}-py3-none-any.whl"), members)


def old_wheels(folder):
    source = "int sparse(void);\nint answer(void) { return sparse(); }\n"
    loader = f"import ctypes, os\nprint(ctypes.CDLL(os.path.dirname(__file__) + '/../{TORCH}').answer())\n"
    torch = {
        TORCH: shared_object(TORCH, source, fatbin(), needs=((SPARSE, old_sparse()),)),
        "torch/__init__.py": loader.encode(),
        "torch/utils/cpp_extension.py": b"supported_arches = ['8.6', '9.0']\n",
    }
    top = {"nvidia/__init__.py": b""}
    headers = {"nvidia/cusparse/include/old/gone.h": b"old", "nvidia/cusparse/include/same.h": b"same"}
    return [
        wheel(folder, "torch", "2.4.1", torch, PINS),
        wheel(folder, "ext", "1.0", {"ext/k.fatbin": fatbin(80)}),
        wheel(folder, "triton", "3.0.0", {"triton/bin/ptxas": banner("12.4").encode()}),
        wheel(folder, "nvidia-cusparse-cu12", "12.1.0.106", {**top, **headers, SPARSE: old_sparse()}),
        wheel(folder, "nvidia-nvjitlink-cu12", "12.1.105", {**top, LINKER: linker("12.1")}),
        wheel(folder, "nvidia-cuda-nvrtc-cu12", "12.1.105", {**top, NVRTC: shared_object(NVRTC, banner("12.1"))}),
    ]


def new_wheels(folder, function="sparse"):
    headers = {"nvidia/cusparse/include/new/come.h": b"new", "nvidia/cusparse/include/same.h": b"same"}
    files = {SPARSE: sparse("12.8", fatbin(120), fatbin(86), function=function), **headers}
    wheel(folder, "nvidia-cusparse-cu12", "12.5.8.93", files, ["nvidia-nvjitlink-cu12"])
    wheel(folder, "nvidia-nvjitlink-cu12", "12.8.93", {"nvidia/__init__.py": b"", LINKER: linker("12.1", "12.8")})
    wheel(folder, "nvidia-cuda-nvrtc-cu12", "12.8.93", {NVRTC: shared_object(NVRTC, banner("12.8"))})


def settings(index):
    """Of pip and uv, so that they know only this folder."""
    return {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(Path(index).absolute()),
        "UV": find_uv_bin(),
        "UV_CONFIG_FILE": str(save("uv.toml", b"no-index = true\n").absolute()),
        "UV_FIND_LINKS": str(Path(index).absolute()),
        "UV_CACHE_DIR": str(Path("uv-cache").absolute()),
        "TORCH_EXTENSIONS_DIR": str(Path("extensions").absolute()),
    }


class Stack:
    """In the working folder. `settings("index")` must be in the process's environment."""

    def __init__(self, installer="uv"):
        self.python, self.site = environment("env")
        self.installer = installer
        if installer == "pip":
            for part in Path(sysconfig.get_path("purelib")).glob("pip*"):
                (self.site / part.name).symlink_to(part)
        new_wheels("index")
        self.pip("install", "--no-deps", *old_wheels("old"))
        self.original = self.tree()
        self.fix = ["fix", "--python", "env", "--to", "5090", "--yes", "--jobs", "1"]
        self.check = ["doctor", "--python", "env", "--to", "5090", "--check"]
        self.undo = ["undo", "--all", "--python", "env", "--yes"]

    def pip(self, verb, *words):
        program = [sys.executable, "-m"] if self.installer == "uv" else [self.python, "-B", "-m"]
        rest = ["uv", "pip", verb, "--python", self.python] if self.installer == "uv" else ["pip", verb]
        done = subprocess.run([*program, *rest, *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def tree(self):
        return judges.tree(Path("env"))

    def packages(self):
        """Without the backups, and with RECORD's rows in order: both tell by which way it came here."""
        tree = {name: entry for name, entry in self.tree().items() if ".relower/" not in name}
        for name in (name for name in tree if name.endswith("/RECORD")):
            tree[name] = sorted(row for row in tree[name][1].splitlines() if b".relower/" not in row)
        return tree

    def loaded_linker(self):
        """The minor release that torch reaches through cuSPARSE, with every symbol bound at once."""
        command = [self.python, "-B", "-c", "import torch"]
        return int(subprocess.check_output(command, env=os.environ | {"LD_BIND_NOW": "1"}))
