"""Terms over an instruction's operands, and their values on sample warps.

Registers do not appear in a term, so a replacement sequence is evaluated once however often a port uses it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import TypeAlias
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from relower.check.machines import MACHINES
from relower.sass.columns import IMM, PP, PU, A, B, C, D, E
from relower.sass.forms import Form

Values: TypeAlias = NDArray[np.int64]  # a word for each thread of the sample warps, not negative
Inputs: TypeAlias = Mapping[int, list[Values]]  # by column
Results: TypeAlias = Mapping[int, list[Values]]

WARP = 32
_WARPS = 16
_WORD = 0xFFFFFFFF
_THREADS = np.arange(_WARPS * WARP, dtype=np.int64)
_EXTREMES = (0, 1, 0x7FFFFFFF, 0x7FFFFFF0, 0x80000000, 0x80000010, 0xFFFFFFFF, 0x7F807F80)
_INDEX_PAIRS = [first | second << 2 for first, second in product(range(4), repeat=2) if first != second]


@dataclass(frozen=True, eq=False)
class Term:
    """Equal terms are the same object."""

    compute: Callable[[], Values]

    @cached_property
    def values(self) -> Values:
        return self.compute() & _WORD


@cache
def number(value: int) -> Term:
    return Term(lambda: np.full(len(_THREADS), value))


@cache
def operand(column: int, word: int) -> Term:
    """Random words, among them those at which sums overflow. E holds the metadata of a sparse matrix."""
    random = np.random.default_rng([column, word])
    if column == E:
        return Term(lambda: _joined(random.choice(_INDEX_PAIRS, (len(_THREADS), 8)), 4))
    is_extreme = random.random(len(_THREADS)) < 0.25
    return Term(
        lambda: np.where(
            is_extreme, random.choice(_EXTREMES, len(_THREADS)), random.integers(0, 1 << 32, len(_THREADS))
        )
    )


@cache
def garbage() -> Term:
    return operand(0, 0)


@cache
def results(form: Form, inputs: tuple[tuple[int, tuple[Term, ...]], ...]) -> Mapping[tuple[int, int], Term]:
    """By column and word."""

    @cache
    def computed() -> Results:
        return MEANINGS[form.mnemonic](form, {column: [each.values for each in terms] for column, terms in inputs})

    def result(column: int, word: int) -> Term:
        return Term(lambda: computed()[column][word] if column in computed() else garbage().values)

    written = (each for each in form.operands.values() if each.writes)
    return {(each.column, word): result(each.column, word) for each in written for word in range(form.count(each))}


@cache
def agree(one: Term, other: Term) -> bool:
    return np.array_equal(one.values, other.values)


def _fields(words: Values, kind: str) -> Values:
    """The numbers of a type such as S8 in each word, along a new axis."""
    width = int(kind[1:].partition("x")[0])
    fields = words[..., None] >> np.arange(0, 32, width) & (1 << width) - 1
    return fields - (fields >> width - 1 << width) if kind[0] == "S" else fields


def _joined(fields: Values, width: int) -> Values:
    joined: Values = ((fields & (1 << width) - 1) << np.arange(0, 32, width)).sum(axis=-1)
    return joined


def _only(form: Form, result: Values, *understood: str) -> Results:
    """Nothing is known of the result if the form has any other modifier."""
    return {D: [result]} if all(name in understood for name, word in form.spellings.items() if word) else {}


def _add(form: Form, x: Inputs) -> Results:
    signs = {A: "-a", B: "-b", C: "-c"}
    return _only(
        form, np.sum([-x[at][0] if form[sign] else x[at][0] for at, sign in signs.items()], axis=0), *signs.values()
    )


def _logic(form: Form, x: Inputs) -> Results:
    a, b, c, table = (x[column][0] for column in (A, B, C, IMM))
    terms = [(a ^ -(~at >> 2 & 1)) & (b ^ -(~at >> 1 & 1)) & (c ^ -(~at & 1)) & -(table >> at & 1) for at in range(8)]
    return _only(form, np.bitwise_or.reduce(terms), "!p")


def _logic_on_signs(form: Form, x: Inputs) -> Results:
    if A not in x:
        return {}
    return {PU: [x[IMM][0] >> (x[A][0] >> 31 << 2 | x[B][0] >> 31 << 1 | x[C][0] >> 31) & 1]}


def _is_less(form: Form, x: Inputs) -> Results:
    if {word for word in form.spellings.values() if word} != {"LT", "S32", "AND"}:
        return {}
    return {PU: [(_fields(x[A][0], "S32") < _fields(x[B][0], "S32"))[:, 0] & x[PP][0]]}


def _shift(form: Form, x: Inputs) -> Results:
    if (form["direction"], form["hi"], form["type"][1:]) != ("R", "HI", "32"):
        return {}
    return _only(form, _fields(x[C][0], form["type"])[:, 0] >> np.minimum(x[B][0], 32), "direction", "hi", "type")


def _permute(form: Form, x: Inputs) -> Results:
    selectors = _fields(x[B][0], "U4")[:, :4]
    chosen = np.take_along_axis(np.hstack([_fields(x[A][0], "S8"), _fields(x[C][0], "S8")]), selectors & 7, axis=1)
    return _only(form, _joined(np.where(selectors & 8, chosen >> 7, chosen), 8))


def _holds(form: Form, x: Inputs) -> NDArray[np.bool_]:
    holds: NDArray[np.bool_] = (x[PP][0] & 1 == 1) != bool(form["!p"])
    return holds


def _extremum(form: Form, x: Inputs) -> Results:
    a, b = (_fields(x[column][0], form["type"]) for column in (A, B))
    chosen = np.where(_holds(form, x)[:, None], np.minimum(a, b), np.maximum(a, b))
    return {D: [_joined(chosen, 32 // a.shape[1])]}


def _difference(form: Form, x: Inputs) -> Results:
    gaps = np.abs(_fields(x[A][0], form["type"]) - _fields(x[B][0], form["type"]))
    return {D: [gaps.sum(axis=1) + x[C][0] if form["acc"] or gaps.shape[1] == 1 else _joined(gaps, 8)]}


def _dot(form: Form, x: Inputs) -> Results:
    if form["mode"] != "4A":
        return {}
    products = _fields(x[A][0], form["a type"]) * _fields(x[B][0], form["b type"])
    return _only(form, products.sum(axis=1) + x[C][0], "mode", "a type", "b type")


def _shuffle(form: Form, x: Inputs) -> Results:
    segments, lanes = x[C][0] >> 8 & 31, _THREADS % WARP
    read = lanes & segments | x[B][0] & 31 & ~segments
    is_valid = read <= lanes & segments | x[C][0] & 31 & ~segments
    return {D: [x[A][0][_THREADS - lanes + np.where(is_valid, read, lanes)]]} if form["mode"] == "IDX" else {}


def _matrix(words: list[Values], kind: str, halves: int) -> Values:
    """By warp, row and column, from the fragments that PTX documents for `mma`."""
    tiles = _fields(np.array(words), kind).reshape(len(words) // halves, halves, _WARPS, 8, -1)
    return tiles.transpose(2, 1, 3, 0, 4).reshape(_WARPS, 8 * halves, -1)


def _needs_order(form: Form) -> bool:
    targets = (each.lowered for each in MACHINES.values() if each.isa is form.isa and each.lowered)
    return any("ordered metadata" in each.replacements for each in targets)


def _dense(form: Form, x: Inputs, stored: Values) -> Values:
    """Two bits of metadata put each stored byte or half in its group of four."""
    units = stored.reshape(*stored.shape[:2], -1, 2 if form["a type"][1:] == "4" else 1)
    kept, is_integer = units.shape[2], form.mnemonic == "IMMA"
    words = x[E][0].reshape(_WARPS, 8, -1, kept // 8)[:, :, int(x[IMM][0][0]) % (32 // kept)]
    indices = _fields(words, "U2").reshape(_WARPS, 8, -1, 2, 16 if is_integer else 8)
    indices = indices.transpose(0, 3, 1, 2, 4).reshape(_WARPS, 16, kept)
    dense = np.zeros((_WARPS, 16, 2 * kept, units.shape[3]), np.int64)
    if not _needs_order(form) or (indices[..., ::2] < indices[..., 1::2]).all():
        np.put_along_axis(dense, (indices + np.arange(kept) // 2 * 4)[..., None], units, axis=2)
    return dense.reshape(_WARPS, 16, -1)


def _multiply_matrices(form: Form, x: Inputs) -> Results:
    """Halves are taken as integers: that shows whether the same products are summed, without any rounding."""
    is_float, halves = form.mnemonic == "HMMA", 1 if form["shape"].startswith("88") else 2
    kinds = ["U16" if is_float else form[name] or "U1" for name in ("a type", "b type")]
    a, b = _matrix(x[A], kinds[0], halves), _matrix(x[B], kinds[1], 1).swapaxes(1, 2)
    if form["input"] == "TF32":
        return {}
    a = _dense(form, x, a) if form["sp"] else a
    sums = a @ (1 - b) + (1 - a) @ b if form["logic"] == "XOR" else a @ b
    words = list(sums.reshape(_WARPS, halves, WARP, 2).transpose(1, 3, 0, 2).reshape(2 * halves, -1))
    if is_float:
        words = words if len(x[C]) == len(words) else [words[0] + 3 * words[1], words[2] + 3 * words[3]]
        words = [each + crc32(form["input"].encode()) for each in words]
    totals = [each + _fields(c, "S32")[:, 0] for each, c in zip(words, x[C], strict=True)]
    return {D: [each.clip(-(1 << 31), (1 << 31) - 1) for each in totals] if form["sat"] else totals}


def _swap(form: Form, x: Inputs) -> Results:
    succeeded = operand(PU, 0).values & 1
    return {PU: [succeeded], D: [succeeded, 0 * succeeded]}


MEANINGS: dict[str, Callable[[Form, Inputs], Results]] = {
    "MOV": lambda form, x: {D: x[B]},
    "SEL": lambda form, x: {D: [np.where(_holds(form, x), x[A][0], x[B][0])]},
    "IMAD": lambda form, x: _only(form, x[A][0] * x[B][0] + x[C][0], "type"),
    "S2R": lambda form, x: {D: [_THREADS % WARP]} if form["register"] == "SR_LANEID" else {},
    "IADD3": _add,
    "LOP3": _logic,
    "PLOP3": _logic_on_signs,
    "ISETP": _is_less,
    "SHF": _shift,
    "PRMT": _permute,
    "VIMNMX": _extremum,
    "VABSDIFF": _difference,
    "VABSDIFF4": _difference,
    "IDP": _dot,
    "SHFL": _shuffle,
    "IMMA": _multiply_matrices,
    "BMMA": _multiply_matrices,
    "HMMA": _multiply_matrices,
    "ATOMS": _swap,
    "ERRBAR": lambda form, x: {},
    "CGAERRBAR": lambda form, x: {},
}
