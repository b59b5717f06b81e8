"""Words to rows and back. A form's operands are runs of bits, which two compiled loops move."""

from functools import cache, reduce
from operator import and_

import numpy as np
from numpy.typing import NDArray

from relower.arch.isa import ISA_8X, Isa
from relower.compiled import table_of
from relower.sass import codec_loops as loops
from relower.sass.codec_loops import Run
from relower.sass.columns import COLUMNS, FORM, INSTRUCTION_BYTES, ORIGIN, RZ, Mask, Rows, Words
from relower.sass.fields import CONTROL, OPCODE, Field
from relower.sass.forms import LOCK, UNKNOWN, Form, PerForm, anatomy, by_opcode, identify, records
from relower.sass.syntax import Kind, Layout
from relower.sass.text import assemble

_LINE_BYTES = 128
_MOST_FORMS = 1 << 16  # remembered by the decoder; a wheel as large as torch has a tenth of that


def _halves(bits: int) -> tuple[int, int]:
    return bits & (1 << 64) - 1, bits >> 64


def _runs_of(column: int, field: Field, zero: int = -1) -> list[Run]:
    runs = []
    shift = field.shift
    for low, width in field.runs:
        is_last = shift + width == field.shift + field.width
        ending = loops.MORE if not is_last else loops.SIGNED if field.signed else loops.UNSIGNED
        runs.append(Run(column, low, width, shift, ending, all_ones=zero, unstored=field.shift))
        shift += width
    return runs


@cache
def _runs(layout: Layout) -> list[Run]:
    runs = [
        run
        for column, operand in anatomy(layout).operands.items()
        for run in _runs_of(column, operand.field, RZ if operand.kind is Kind.UNIFORM else -1)
    ]
    return runs + [Run(column=-1)] * (loops.MOST_RUNS - len(runs))


def _pattern(form: Form) -> NDArray[np.uint64]:
    return np.array([*_halves(form.bits), *_halves(anatomy(form.layout).mask)], np.uint64)


_RUNS = records(Run, lambda form: _runs(form.layout))
_PATTERNS = PerForm(_pattern, np.uint64)
_CONTROL = table_of(
    Run, [Run(column, low=field.runs[0][0] - 64, width=field.width) for column, field in CONTROL.items()]
)


@cache
def _index(isa: Isa) -> tuple[Words, NDArray[np.int32]]:
    """For each opcode, the bits that no row of it gives to an operand; and a hash table of forms by those bits."""
    keys = np.zeros((OPCODE.bounds[1], 2), np.uint64)
    for opcode, rows in by_opcode(isa).items():
        keys[opcode] = _halves(reduce(and_, (anatomy(layout).mask for layout in rows)))
    return keys, np.zeros(2 * _MOST_FORMS, np.int32)


def decode(code: bytes, isa: Isa) -> Rows:
    """One row per word. A word with any bit that the table does not explain gets the form UNKNOWN."""
    words = np.frombuffer(code, "<u8").reshape(-1, 2).copy()
    rows = np.zeros((len(words), COLUMNS), np.int32)
    rows[:, ORIGIN] = np.arange(len(words))
    keys, table = _index(isa)
    with LOCK:
        at = 0
        while (at := loops.recognise(words, at, keys, table, _PATTERNS(), rows)) < len(words):
            word = int.from_bytes(code[at * INSTRUCTION_BYTES : (at + 1) * INSTRUCTION_BYTES], "little")
            form = identify(word, isa)
            if form is not UNKNOWN and form.number < _MOST_FORMS:
                loops.remember(words, at, keys, table, form.number)
            rows[at, FORM] = form.number
            at += 1
    loops.unpack(words, _RUNS(), _CONTROL, rows)
    return rows


def encode(rows: Rows) -> tuple[Words, Mask]:
    """The words, and which rows hold a value that does not fit its field. Their words must not be used."""
    words, misfits = np.empty((len(rows), 2), np.uint64), np.zeros(len(rows), np.bool_)
    loops.pack(rows, _PATTERNS(), _RUNS(), _CONTROL, words, misfits)
    return words, misfits


@cache
def padding() -> bytes:
    """The NOP that fills up a function's last lines, on every architecture."""
    return encode(assemble(["[------ -- -- 0] NOP"], ISA_8X))[0].tobytes()


def padded(code: bytes) -> bytes:
    """Whole cache lines, with a spare one as ptxas leaves it: the GPU fetches ahead."""
    return code + padding() * ((_LINE_BYTES + -len(code) % _LINE_BYTES) // INSTRUCTION_BYTES)
