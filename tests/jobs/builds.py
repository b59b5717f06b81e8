"""Fatbins whose kernels differ by architecture, built by NVIDIA's tools."""

import subprocess
from pathlib import Path

from tests.containers import judges, samples
from tests.containers.samples import PTX, entry, fatbin
from tools import toolchain

CASES = Path(__file__).with_name("cases")
ADA_ONLY, ARCH_GATED = ((CASES / name).read_text() for name in ("adaonly.cu", "arch_gated.cu"))
PLAIN = 'extern "C" __global__ void add(int* p) { *p += 1; }\n'
OTHER = 'extern "C" __global__ void other(int* p) { *p += 2; }\n'
PROBE = "template <class T> __global__ void any_name() {}\ntemplate __global__ void any_name<void>();\n"


def gated(condition, otherwise=""):
    body = f"#if __CUDA_ARCH__ {condition}\n*p = 1;\n#else\n{otherwise}\n#endif\n"
    return f'#include <cassert>\n#include <cstdio>\nextern "C" __global__ void gated(int* p) {{\n{body}}}\n'


def built(source, *images):
    """Each image is `sm_N`, `compute_N`, or `broken_N`: machine code in which the kernel `add` is refused."""
    return fatbin(*(_image(source, *name.split("_")) for name in images))


def _image(source, kind, number):
    sm = int(number)
    if kind == "compute":
        return entry(toolchain.ptx(source, sm) + b"\0", sm, kind=PTX)
    blob = toolchain.cubin(source, sm, virtual=sm)
    return entry(samples.with_unknown_instruction(blob) if kind == "broken" else blob, sm)


def mislabelled():
    text = (CASES / "twice.ptx").read_bytes()
    specific = text.replace(b"target sm_80", b"target sm_90a") + b"\0"
    return fatbin(entry(toolchain.assemble(text, 80), 80), entry(specific, 90, kind=PTX))


def holding(blob):
    """A library with these bytes in its data, and nothing that registers them."""
    numbers = ", ".join(map(str, blob))
    return samples.library(extra=f"const unsigned char blob[] __attribute__((aligned(8))) = {{{numbers}}};")


def listing(fatbin_bytes):
    """nvdisasm's text of the last image."""
    Path("last.cubin").write_bytes(judges.entries(fatbin_bytes)[-1].content)
    return subprocess.check_output([toolchain.BIN / "nvdisasm", "-c", "last.cubin"], text=True)
