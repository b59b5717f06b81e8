"""Link the functions of NVIDIA's libdevice that a module calls and does not define."""

import re
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata

from llvmlite import binding

_PACKAGES = ("nvidia-nvvm", "nvidia-cuda-nvcc-cu12")
# What libdevice asks its compiler. These are libNVVM's defaults: subnormals are kept, and roots and quotients exact.
_ANSWERS = {"__CUDA_ARCH": 800, "__CUDA_PREC_SQRT": 1, "__CUDA_PREC_DIV": 1}
_FUNCTIONS = "exp|exp2|exp10|log|log2|log10|pow|sin|cos|tan|asin|acos|atan|atan2|sinh|cosh|tanh"
_INTRINSIC = re.compile(
    rf"(?m)^(  %\S+ = )(?:tail )?call [\w ]*?(float|double) @llvm\.({_FUNCTIONS})\.f\d\d\((.*?)\)(?: #\d+)?(,.*)?$"
)
_REMAINDER = re.compile(r"(?m)^(  %\S+ = )frem [a-z ]*?(float|double) ([^,]+), ([^,\n]+).*")


def call_libdevice(text: str) -> str:
    """Let it do what LLVM has names for and the machine has no instruction for."""
    declarations = {}

    def call(result: str, type: str, function: str, arguments: list[str]) -> str:
        name = f"@__nv_{function}{'f' * (type == 'float')}"
        declarations[name] = f"declare {type} {name}({', '.join([type] * len(arguments))})\n"
        return f"{result}call {type} {name}({', '.join(arguments)})"

    text = _INTRINSIC.sub(lambda found: call(found[1], found[2], found[3], found[4].split(", ")), text)
    text = _REMAINDER.sub(
        lambda found: call(found[1], found[2], "fmod", [f"{found[2]} {found[n]}" for n in (3, 4)]), text
    )
    return text + "".join(line for name, line in declarations.items() if not re.search(rf"(?m)^de.* {name}\(", text))


def link_libdevice(
    module: binding.ModuleRef, context: binding.ContextRef, builder: Callable[[], binding.PassBuilder]
) -> None:
    """Where no package holds it, the calls stay for the back end to refuse."""
    wanted = {each.name for each in module.functions if each.is_declaration and each.name.startswith("__nv_")}
    if not wanted or not (bitcode := _bitcode()):
        return
    library = binding.parse_bitcode(bitcode, context)
    for function in library.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in wanted else "internal"
    pruning = binding.create_new_module_pass_manager()
    pruning.add_global_dead_code_eliminate_pass()
    pruning.run(library, builder())

    library = binding.parse_assembly(_answer_questions(str(library)).replace(" noinline", " nounwind"), context)
    folding = binding.create_new_module_pass_manager()
    folding.add_sccp_pass()
    folding.add_simplify_cfg_pass()
    folding.run(library, builder())
    library.triple, library.data_layout = module.triple, module.data_layout
    module.link_in(library)


def _bitcode() -> bytes | None:
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            for file in metadata.files(package) or ():
                if file.name == "libdevice.10.bc":
                    return file.read_binary()
    return None


def _answer_questions(text: str) -> str:
    questions = dict(re.findall(r'(?m)^(@[\w.]+) = .* c"(\w+)\\00"', text))
    call = r"(?:tail )?call i32 @__nvvm_reflect\(ptr (@[\w.]+)\).*"
    return re.sub(call, lambda found: f"add i32 0, {_ANSWERS.get(questions[found[1]], 0)}", text)
