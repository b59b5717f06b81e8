import subprocess
from pathlib import Path

from tools.toolchain import NVIDIA

HERE = Path(__file__).parent
RUNTIMES = {11: NVIDIA / "cuda_runtime/lib/libcudart.so.11.0", 13: NVIDIA / "cu13/lib/libcudart.so.13"}


def compile_c(name, source, *options):
    subprocess.run(["cc", "-w", "-xc", "-", "-xnone", "-o", name, *options], input=source.encode(), check=True)
    return Path(name).absolute()


def empty_library(soname, *functions):
    """All that the stand-in takes from a closed library is its names."""
    Path("versions").write_text("library.so.1 { *; };")
    source = "".join(f"int {name}() {{ return 77; }}" for name in functions)
    return compile_c(soname, source, "-shared", "-fPIC", f"-Wl,-soname,{soname},--version-script=versions")
