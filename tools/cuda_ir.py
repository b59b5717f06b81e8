"""CUDA source to LLVM IR by clang, and that IR to a cubin by LLVM's NVPTX back end and ptxas.

As a script, it writes the IR that the self-test ships: python -m tools.cuda_ir
"""

import inspect
import os
import re
import subprocess
from pathlib import Path

from llvmlite import binding

from tools.toolchain import assemble, cached, environment, version

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples" / "nvidia"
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


def ptx(text: str) -> bytes:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine("sm_86", "+ptx78", opt=3)
    module = binding.parse_assembly(re.sub(r'"target-(cpu|features)"="[^"]*"', "", text), binding.create_context())
    module.data_layout = str(machine.target_data)
    return str(machine.emit_assembly(module)).encode()


def peer_cubin(text: str, sm: int) -> bytes:
    return assemble(cached(("nvptx", binding.llvm_version_info, inspect.getsource(ptx), text), lambda: ptx(text)), sm)


if __name__ == "__main__":
    (ROOT / "src/relower/selftest/compiled.ll").write_text(ir((EXAMPLES / "kernels.cu").read_text()))
