"""What PTX says of itself. A fatbin entry's header may say otherwise, but the driver compiles the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from relower.containers.activity import Activity
from relower.containers.fatbin import Image

_LONGEST_STUB = 16 << 10  # bytes of text

_COMMENT = re.compile(rb"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_VERSION = re.compile(rb"\.version\s+(\d{1,3})\.(\d{1,3})")
_TARGET = re.compile(rb"\.target\s[^\n]{0,200}?(?:sm|compute)_(\d{1,4})([af]?)")
_ENTRY = re.compile(rb"\.entry\s+([\w$%]+)")
_EXTERN = re.compile(rb"\.extern\s+(?:\.global|\.const|\.func\s*+(?:\([^)]{0,200}\))?\s*([\w$%]+))")
_FROM_DRIVER = re.compile(rb"vprintf|vfprintf|malloc|free|__assertfail|__profile|__cuda\w*|cuda[A-Z]\w*|cnp\w*")
_WORK = re.compile(
    rb"\b(?:(?:ld|st)\.(?!param|local|const)"
    rb"|(?:ldu|atom|red|tex|tld4|txq|su[a-z]+(?<!sub)(?<!subc)|cp|shfl|match|wmma|ldmatrix|stmatrix|multimem|mbarrier"
    rb"|membar|fence|prefetchu?|discard|tcgen05|tensormap)\."
    rb"|call(?:\.uni)?\s+(?:\([^()]*\)\s*,\s*)?(?!vprintf\b|__assertfail\b)[\w$%])"
)
_BRACE = re.compile(rb"[{}]")
_NO_INSTRUCTION = re.compile(rb"\.loc\s[^\n]*|(?<![\w$])[\w$]++:(?!:)|[{}]")
_IDLE = (b".", b"ret", b"exit", b"mov.", b"cvta.", b"ld.param.")


@dataclass(frozen=True)
class Ptx:
    version: tuple[int, int]  # of the language
    sm: int
    suffix: str  # "a" for one card only, "f" for one family
    is_relocatable: bool  # it has yet to be linked with other code
    kernels: dict[str, Activity]

    @property
    def name(self) -> str:
        return f"compute_{self.sm}{self.suffix}"


def read_ptx(image: Image) -> Ptx:
    """What the text leaves unsaid is taken from the header."""
    text = image.packed().unpack() if image.is_readable else b""
    head = _COMMENT.sub(b"", text[:_LONGEST_STUB])
    version, target = _VERSION.search(head), _TARGET.search(head)
    imports = (found[1] for found in _each(_EXTERN, b".extern", text))
    return Ptx(
        version=(int(version[1]), int(version[2])) if version else (0, 0),
        sm=int(target[1]) if target else image.sm,
        suffix=target[2].decode() if target else image.suffix,
        is_relocatable=image.is_compile_only or not all(name and _FROM_DRIVER.fullmatch(name) for name in imports),
        kernels={found[1].decode(): _body(text, found.end()) for found in _each(_ENTRY, b".entry", text)},
    )


def _each(pattern: re.Pattern[bytes], start: bytes, text: bytes) -> Iterator[re.Match[bytes]]:
    """PTX is full of dots, so `find` is many times faster than a search for the pattern."""
    position = -1
    while (position := text.find(start, position + 1)) >= 0:
        if found := pattern.match(text, position):
            yield found


def _body(text: bytes, name_end: int) -> Activity:
    start = text.find(b"{", name_end, name_end + (4 * _LONGEST_STUB))
    if start < 0:
        return Activity.WORKS
    end = start + _LONGEST_STUB
    if (following := text.find(b".entry", name_end, end)) >= 0:  # or many short kernels would be read many times
        end = following
    work = _WORK.search(text, start, end)
    before_work = _COMMENT.sub(b"", text[start : work.start() if work else end])
    depth = 0
    for brace in _BRACE.finditer(before_work):
        depth += 1 if brace[0] == b"{" else -1
        if not depth:
            code = _NO_INSTRUCTION.sub(b"", before_work[: brace.end()])
            statements = filter(None, map(bytes.strip, code.split(b";")))
            return Activity.EMPTY if all(each.startswith(_IDLE) for each in statements) else Activity.STUB
    return Activity.WORKS
