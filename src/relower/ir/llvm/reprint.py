"""Have LLVM parse, check and print a module. As a script it reads standard input, and imports nothing of ours."""

import sys

from llvmlite import binding

BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def reprinted(blob: bytes) -> str:
    context = binding.create_context()
    is_bitcode = blob.startswith(BITCODE_MAGICS)
    module = binding.parse_bitcode(blob, context) if is_bitcode else binding.parse_assembly(blob.decode(), context)
    module.verify()
    return str(module)


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(reprinted(sys.stdin.buffer.read()).encode())
    except (RuntimeError, UnicodeError) as error:
        sys.exit(str(error))
