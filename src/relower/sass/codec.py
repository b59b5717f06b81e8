"""Words to rows and back. A form's operands are runs of bits, which two compiled loops move."""

import struct
from collections.abc import Callable, Iterator
from functools import cache, reduce
from operator import and_
from typing import cast

import numpy as np
from numpy.typing import NDArray

from relower.arch.isa import ISA_8X, Isa
from relower.compiled import Table
from relower.sass import codec_loops as loops
from relower.sass.codec_loops import LARGEST, Pattern, Plain, Run
from relower.sass.columns import COLUMNS, INSTRUCTION_BYTES, RZ, Ints, Mask, Rows, Words
from relower.sass.fields import CONTROL, OPCODE, Field
from relower.sass.forms import LOCK, Form, PerForm, anatomy, by_opcode, identify, records
from relower.sass.syntax import Kind, Layout
from relower.sass.text import assemble

_LINE_BYTES = 128
_MOST_FORMS = 1 << 15  # remembered by the decoder; a wheel as large as torch has a fifth of that
_HALF = 64
_QUARTER = 32
_PLAIN = np.dtype([(name, np.int32, COLUMNS) for name in Plain._fields])


def _halves(bits: int) -> list[int]:
    return list(struct.unpack("<2q", bits.to_bytes(INSTRUCTION_BYTES, "little")))


def _runs_of(column: int, field: Field, *, is_uniform: bool = False) -> Iterator[Run]:
    shift, (least, end) = field.shift, field.bounds
    ones, alias = (end - 1, RZ) if is_uniform else (0, 0)
    for first, length in field.runs:
        cut = min(max(first, _HALF), first + length)
        for low, width in ((first, cut - first), (cut, first + length - cut)):
            is_last = shift + width == field.shift + field.width
            if width:
                yield Run(
                    column=column,
                    half=low // _HALF,
                    low=low % _HALF,
                    above=_HALF - low % _HALF - width,
                    spare=_HALF - width,
                    mask=-1 if field.signed and is_last else (1 << width) - 1,
                    shift=shift,
                    continues=-(shift > field.shift),
                    ends=-is_last,
                    ones=ones,
                    alias=alias,
                    least=max(least, ~LARGEST),
                    most=min(end - 1 - bool(ones), LARGEST),
                    unstored=(1 << field.shift) - 1,
                )
                shift += width


def _plain(field: Field, *, is_uniform: bool) -> list[int] | None:
    """One column of `Plain`."""
    (first, width), *others = field.runs
    quarter, low = divmod(first, _QUARTER)
    if others or low < field.shift or low + width > _QUARTER or field.bounds[1] > LARGEST + 1:
        return None
    ones, zero, above = (1 << width) - 1, low - field.shift, _QUARTER - low - width
    mask = (-1 if field.signed else ones) << field.shift
    aliasing = (ones, ones ^ RZ) if is_uniform else (0, 0)
    return [*(-(each == quarter) for each in range(4)), zero, above, above + zero, mask, ones << low, *aliasing]


@cache
def _runs(layout: Layout) -> tuple[NDArray[np.void], list[Run]]:
    """The plain fields by column, and the runs of the others."""
    fields = {column: (field, False) for column, field in CONTROL.items()}
    fields |= {column: (each.field, each.kind is Kind.UNIFORM) for column, each in anatomy(layout).operands.items()}
    table, others = np.zeros((len(Plain._fields), COLUMNS), np.int64), list[Run]()
    for column, (field, is_uniform) in fields.items():
        if plain := _plain(field, is_uniform=is_uniform):
            table[:, column] = plain
        else:
            others += _runs_of(column, field, is_uniform=is_uniform)
    return table.astype(np.int32).reshape(-1).view(_PLAIN).reshape(()), others


def _pattern(form: Form) -> Pattern:
    return Pattern._make([*_halves(form.bits), *_halves(anatomy(form.layout).mask), len(_runs(form.layout)[1])])


def _other_runs(form: Form) -> list[Run]:
    runs = _runs(form.layout)[1]
    return runs + [Run()] * (loops.MOST_RUNS - len(runs))


_PATTERNS, _RUNS = records(Pattern, _pattern, np.int64), records(Run, _other_runs, np.int64)
_PLAIN_RUNS = cast(Callable[[], Table[Plain]], PerForm(lambda form: _runs(form.layout)[0], _PLAIN))


def _shapes() -> loops.Shapes:
    return loops.Shapes(_PATTERNS(), _PLAIN_RUNS(), _RUNS())


@cache
def _index(isa: Isa) -> loops.Index:
    keys = np.zeros((OPCODE.bounds[1], 2), np.int64)
    for opcode, rows in by_opcode(isa).items():
        keys[opcode] = _halves(reduce(and_, (anatomy(layout).mask for layout in rows)))
    return loops.Index(keys.view(np.uint64), np.zeros(2 * _MOST_FORMS, np.int32))


def decode(code: bytes, isa: Isa) -> Rows:
    """One row per word. A word with any bit that the table does not explain gets the form UNKNOWN."""
    return decode_with_forms(code, isa)[0]


def decode_with_forms(code: bytes, isa: Isa) -> tuple[Rows, Ints]:
    """And that column apart, since each pass over the rows has to fetch them from memory."""
    words = np.frombuffer(code, "<u8").reshape(-1, 2)
    rows, forms = np.empty((len(words), COLUMNS), np.int32), np.empty(len(words), np.int32)
    with LOCK:
        at, form = 0, -1
        while (at := loops.unpack(words, at, form, _index(isa), _shapes(), rows, forms)) < len(words):
            word = int.from_bytes(code[at * INSTRUCTION_BYTES : (at + 1) * INSTRUCTION_BYTES], "little")
            form = identify(word, isa).number
    return rows, forms


def encode(rows: Rows) -> tuple[Words, Mask]:
    """The words, and which rows hold a value that does not fit its field. Their words must not be used."""
    words, misfits = np.empty((len(rows), 2), np.uint64), np.empty(len(rows), np.bool_)
    loops.pack(np.ascontiguousarray(rows), _shapes(), words, misfits)
    return words, misfits


@cache
def padding() -> bytes:
    """The NOP that fills up a function's last lines, on every architecture."""
    return encode(assemble(["[------ -- -- 0] NOP"], ISA_8X))[0].tobytes()


def padded(code: bytes | memoryview) -> bytes:
    """Whole cache lines, with a spare one as ptxas leaves it: the GPU fetches ahead."""
    return b"".join([code, padding() * ((_LINE_BYTES + -len(code) % _LINE_BYTES) // INSTRUCTION_BYTES)])
