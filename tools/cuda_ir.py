"""CUDA source to LLVM IR by clang, and that IR to a cubin by LLVM's NVPTX back end and ptxas.

As a script, it writes the IR that the self-test ships: python -m tools.cuda_ir
"""

import inspect
import os
import re
import subprocess
import tempfile
from pathlib import Path

from llvmlite import binding

from tools.toolchain import NVIDIA, assemble, cached, environment, version

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples" / "nvidia"
CUDA = NVIDIA / "cu13"
NEW_CLANG = "clang-22"
CLANG = (
    f"{os.environ.get('CLANG', 'clang')} -x cuda --cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc -nocudalib"
    " -Xclang -target-feature -Xclang +ptx70 -S -emit-llvm"
)


def ir(source: str, options: str = "-O2") -> str:
    command = [*CLANG.split(), *options.split(), "-w", "-I.", "-", "-o", "-"]

    def build() -> bytes:
        return subprocess.check_output(command, input=source.encode(), cwd=EXAMPLES, env=environment())

    headers = [path.read_text() for path in sorted(EXAMPLES.glob("*.h"))]
    return cached(("clang", version(command[0]), source, command, headers), build).decode()


def ir_with_headers(source: str, virtual: int = 80) -> str:
    """With CUDA's own headers and libdevice, which need a newer clang than the examples do."""
    command = [NEW_CLANG, "-x", "cuda", "--cuda-device-only", f"--cuda-gpu-arch=sm_{virtual}", f"--cuda-path={CUDA}"]
    command += [f"-I{CUDA}/include/cccl", "-I.", "-w", "-O2", "-ffp-contract=off", "-S", "-emit-llvm", "-", "-o", "-"]

    def build() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "curand_mtgp32_kernel.h").touch()  # clang includes it in every file
            return subprocess.check_output(command, input=source.encode(), cwd=folder, env=environment())

    return cached(("clang", version(NEW_CLANG), source, command), build).decode()


def ptx(text: str, virtual: int = 86) -> bytes:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple("nvptx64-nvidia-cuda")
    machine = target.create_target_machine(f"sm_{virtual}", "+ptx78", opt=3)
    module = binding.parse_assembly(re.sub(r'"target-(cpu|features)"="[^"]*"', "", text), binding.create_context())
    module.data_layout = str(machine.target_data)
    return str(machine.emit_assembly(module)).encode()


def peer_cubin(text: str, sm: int, *options: str, virtual: int = 86) -> bytes:
    code = cached(
        ("nvptx", binding.llvm_version_info, inspect.getsource(ptx), text, virtual), lambda: ptx(text, virtual)
    )
    return assemble(code, sm, *options)


if __name__ == "__main__":
    (ROOT / "src/relower/selftest/compiled.ll").write_text(ir((EXAMPLES / "kernels.cu").read_text()))
