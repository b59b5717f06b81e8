"""Words to rows and back. A form's operands are runs of bits, which two compiled loops move."""

import struct
from collections.abc import Iterator
from functools import cache, reduce
from operator import and_

import numpy as np

from relower.arch.isa import ISA_8X, Isa
from relower.sass import codec_loops as loops
from relower.sass.codec_loops import Pattern, Run
from relower.sass.columns import COLUMNS, INSTRUCTION_BYTES, RZ, Mask, Rows, Words
from relower.sass.fields import OPCODE
from relower.sass.forms import LOCK, Form, anatomy, by_opcode, identify, records
from relower.sass.syntax import Kind, Layout, Operand
from relower.sass.text import assemble

_LINE_BYTES = 128
_MOST_FORMS = 1 << 15  # remembered by the decoder; a wheel as large as torch has a fifth of that
_HALF = 64
_LARGEST = (1 << 31) - 1


def _halves(bits: int) -> list[int]:
    return list(struct.unpack("<2q", bits.to_bytes(INSTRUCTION_BYTES, "little")))


def _runs_of(column: int, operand: Operand) -> Iterator[Run]:
    field, shift = operand.field, operand.field.shift
    least, end = field.bounds
    ones, alias = (end - 1, RZ) if operand.kind is Kind.UNIFORM else (0, 0)
    if end > _LARGEST + 1 and not field.signed:
        raise OverflowError(f"a column cannot hold {field}")
    for first, length in field.runs:
        cut = min(max(first, _HALF), first + length)
        for low, width in ((first, cut - first), (cut, first + length - cut)):
            if width:
                yield Run(
                    column=column,
                    half=low // _HALF,
                    low=low % _HALF,
                    above=_HALF - low % _HALF - width,
                    spare=_HALF - width,
                    mask=-1 if field.signed and shift + width == field.shift + field.width else (1 << width) - 1,
                    shift=shift,
                    continues=-(shift > field.shift),
                    ones=ones,
                    alias=alias,
                    least=max(least, ~_LARGEST),
                    most=min(end - 1 - bool(ones), _LARGEST),
                    unstored=(1 << field.shift) - 1,
                )
                shift += width


@cache
def _runs(layout: Layout) -> list[Run]:
    return [run for column, operand in anatomy(layout).operands.items() for run in _runs_of(column, operand)]


def _pattern(form: Form) -> Pattern:
    return Pattern(*_halves(form.bits), *_halves(anatomy(form.layout).mask), len(_runs(form.layout)))


_RUNS = records(Run, lambda form: _runs(form.layout) + [Run()] * (loops.MOST_RUNS - len(_runs(form.layout))))
_PATTERNS = records(Pattern, _pattern, np.int64)


@cache
def _index(isa: Isa) -> loops.Index:
    keys = np.zeros((OPCODE.bounds[1], 2), np.int64)
    for opcode, rows in by_opcode(isa).items():
        keys[opcode] = _halves(reduce(and_, (anatomy(layout).mask for layout in rows)))
    return loops.Index(keys.view(np.uint64), np.zeros(2 * _MOST_FORMS, np.int32))


def decode(code: bytes, isa: Isa) -> Rows:
    """One row per word. A word with any bit that the table does not explain gets the form UNKNOWN."""
    words = np.frombuffer(code, "<u8").reshape(-1, 2)
    rows = np.empty((len(words), COLUMNS), np.int32)
    with LOCK:
        at, form = 0, -1
        while (at := loops.unpack(words, at, form, _index(isa), _PATTERNS(), _RUNS(), rows)) < len(words):
            word = int.from_bytes(code[at * INSTRUCTION_BYTES : (at + 1) * INSTRUCTION_BYTES], "little")
            form = identify(word, isa).number
    return rows


def encode(rows: Rows) -> tuple[Words, Mask]:
    """The words, and which rows hold a value that does not fit its field. Their words must not be used."""
    words, misfits = np.empty((len(rows), 2), np.uint64), np.empty(len(rows), np.bool_)
    loops.pack(np.ascontiguousarray(rows), _PATTERNS(), _RUNS(), words, misfits)
    return words, misfits


@cache
def padding() -> bytes:
    """The NOP that fills up a function's last lines, on every architecture."""
    return encode(assemble(["[------ -- -- 0] NOP"], ISA_8X))[0].tobytes()


def padded(code: bytes) -> bytes:
    """Whole cache lines, with a spare one as ptxas leaves it: the GPU fetches ahead."""
    return code + padding() * ((_LINE_BYTES + -len(code) % _LINE_BYTES) // INSTRUCTION_BYTES)
