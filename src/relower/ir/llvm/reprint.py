"""Have LLVM parse, check and print a module. As a script it reads standard input, and imports nothing of ours."""

import re
import sys
from itertools import pairwise

from llvmlite import binding

BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def reprinted(blob: bytes) -> str:
    context = binding.create_context()
    module = (
        binding.parse_bitcode(blob, context) if blob.startswith(BITCODE_MAGICS) else _linked(blob.decode(), context)
    )
    module.verify()
    return str(module)


def _linked(text: str, context: binding.ContextRef) -> binding.ModuleRef:
    """Text may hold several modules, as Numba prints them and as `cat` joins them."""
    starts = [found.start() for found in re.finditer(r"(?m)^; ModuleID = ", text)][1:]
    module, *others = (
        binding.parse_assembly("\n" * text.count("\n", 0, start) + text[start:end], context)  # errors name a line
        for start, end in pairwise([0, *starts, len(text)])
    )
    for other in others:
        other.verify()
        other.data_layout = module.data_layout
        module.link_in(other)
    return module


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(reprinted(sys.stdin.buffer.read()).encode())
    except (RuntimeError, UnicodeError) as error:
        sys.exit(str(error))
