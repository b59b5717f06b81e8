"""From a .ll or .bc file to functions."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from llvmlite import binding

from relower.errors import BadInput, Reason, Refused, Unavailable
from relower.ir import limits
from relower.ir.function import Program
from relower.ir.llvm import reprint
from relower.ir.llvm.data import Data
from relower.ir.llvm.functions import FunctionReader
from relower.ir.llvm.libdevice import call_libdevice, link_libdevice
from relower.ir.llvm.sizes import check_inlining, check_text
from relower.ir.llvm.sources import quoter
from relower.ir.llvm.stand_ins import STAND_IN, has_stand_ins, widened
from relower.ir.llvm.tokens import NAME, unquote

_LLVM = 22
# Attributes that keep passes away, or that describe a processor other than the one that runs the passes.
_OBSTACLES = re.compile(r' (optnone\b|noinline\b|"(target|tune)-\w+"="[^"]*")')
_FUNCTION = re.compile(rf"^(define [^@\n]*(@{NAME}).*)\n((?:.*\n)*?)}}$", re.MULTILINE)


def read_llvm(
    path: str | os.PathLike[str], kernel: str | None = None, *, cuda: bool = False, lanes: int | None = None
) -> Program:
    """The function named `kernel`, or else those that no other function calls. Calls are inlined.

    `cuda` asks for a CUDA kernel's IR, and accepts no other. In IR of the Connex-S fork of LLVM, vectors of 8 lanes
    become vectors of `lanes`, if that is given.
    """
    if binding.llvm_version_info[0] < _LLVM:
        raise Unavailable("reading LLVM IR needs llvmlite 0.50: install relower[compile]")
    path = Path(path)
    source, printed = _parse(path)
    check_text(str(path), printed)
    if stands_in := bool(lanes) and has_stand_ins(printed):
        try:
            printed = reprint.reprinted(widened(printed, lanes or STAND_IN).encode())
        except RuntimeError as error:  # such as a cast of 8 predicates to a byte
            cause = " ".join(str(error).split())[:400]
            raise Refused(
                Reason.UNSUPPORTED_IR, f"{path} is valid at 8 lanes, but not at the machine's: {cause}"
            ) from None
    names = _choose(path, printed, kernel)
    check_inlining(str(path), {name: body for _, name, body in _FUNCTION.findall(printed)})
    quote, module = quoter(str(path), source, printed), _prepare(printed, cuda=cuda)
    data = Data(module)
    if cuda and not data.is_cuda:
        raise BadInput(f"{path} is not IR for nvptx64: make it with clang -x cuda --cuda-device-only -S -emit-llvm")
    with limits.bounded_depth(str(path)):
        functions = [
            FunctionReader(data, partial(quote, name)).read(header, body.split("\n"))
            for header, name, body in _FUNCTION.findall(module)
            if name in names
        ]
        return Program(functions, data.exported_variables(), stands_in)


def _parse(path: Path) -> tuple[str, str]:
    """The text as written, and as LLVM prints it."""
    try:
        with path.open("rb") as file:
            blob = file.read(limits.MOST_FILE_BYTES + 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    limits.within(len(blob), limits.MOST_FILE_BYTES, str(path), "bytes")
    source = "" if blob.startswith(reprint.BITCODE_MAGICS) else blob.decode("utf-8-sig", errors="replace")
    if "\0" in source:
        raise BadInput(f"{path} is neither LLVM bitcode nor LLVM text in UTF-8")
    check_text(str(path), source)
    try:
        if source and "Debug Info Version" not in source:
            return source, reprint.reprinted(source.encode())
        return source, _reprinted_elsewhere(source.encode() or blob)
    except RuntimeError as error:
        lines = [line.strip() for line in str(error).replace("<string>:", "line ").splitlines()]
        cause = ": ".join([line[:240] for line in lines if line.strip("^~") and not line.endswith("parsing error")][:4])
        producer = int(found[1]) if (found := re.search(rb"clang version (\d+)", blob)) else 0
        hint = f" (clang {producer} wrote it: use clang {_LLVM} or older)" if producer > _LLVM else ""
        if source and producer and re.search("no longer supported|inrange", cause):  # but LLVM upgrades old bitcode
            hint = f" (clang {producer} wrote it: try its bitcode, from -c in place of -S)"
        raise BadInput(f"{path} is not valid LLVM IR{hint}: {cause}") from None


def _reprinted_elsewhere(blob: bytes) -> str:
    """On damaged bitcode, and on a faulty module with debug information, LLVM may end its process."""
    child = subprocess.run([sys.executable, "-P", reprint.__file__], input=blob, capture_output=True)
    if child.returncode:
        raise RuntimeError(child.stderr.decode(errors="replace") or "LLVM crashed on it")
    return child.stdout.decode()


def _choose(path: Path, module: str, kernel: str | None) -> list[str]:
    functions = _FUNCTION.findall(module)
    plain = {unquote(name[1:]).decode(errors="replace"): name for _, name, _ in functions}
    if not functions:
        raise BadInput(f"{path} defines no function")
    if kernel is None:
        if entries := [name for header, name, _ in functions if " ptx_kernel " in header]:
            return entries
        called = {
            callee for _, name, body in functions for callee in re.findall(rf"(@{NAME})\(", body) if callee != name
        }
        return [name for name in plain.values() if name not in called] or list(plain.values())
    if kernel not in plain:
        raise BadInput(f"{path} has no function {kernel}, only {', '.join(plain)}")
    return [plain[kernel]]


def _prepare(printed: str, *, cuda: bool) -> str:
    """Inline calls, turn local variables into values and switches into branches, and put loops' tests at their ends."""
    text = re.sub(r"(?m)^attributes .*", lambda line: _OBSTACLES.sub(" nounwind", line[0]), printed)
    text = call_libdevice(text) if cuda else text
    module = binding.parse_assembly(text, context := binding.create_context())
    binding.initialize_native_target()
    machine = binding.Target.from_default_triple().create_target_machine()
    builder = partial(binding.create_pass_builder, machine, binding.create_pipeline_tuning_options())
    if cuda:
        link_libdevice(module, context, builder)
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external"  # or the inliner might delete the kernel
            function.add_function_attribute("alwaysinline")
    passes = binding.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    if "@llvm.connex.repeat" not in text:  # these could copy one end of a REPEAT
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
    passes.add_lower_switch_pass()
    passes.run(module, builder())
    return str(module)
