"""Matrix loads and multiply-adds. Fragments are laid out as PTX documents for `mma.sync`."""

import numpy as np

from relower.emulate.sass.instruction import Instruction, means
from relower.emulate.sass.lanes import WARP, Fault, Values, ballots, fields, joined, some
from relower.emulate.sass.meanings.addressing import narrow_addresses
from relower.emulate.sass.reals import F16, F32, FORMATS, bits_of, fused_doubles, value_of
from relower.sass.columns import IMM, A, B, C, D, E

_TF32_BITS = 0xFFFFE000


def _require_whole_warps(i: Instruction) -> None:
    present = ballots(i.lanes)
    if some(partial := (present != 0) & (present != i.wave.convergence.alive)):
        raise Fault("only part of the warp is here", int(partial.argmax()) * WARP)


def _transposed(words: Values) -> Values:
    """An 8 x 8 matrix of halves in each warp."""
    return np.ascontiguousarray(words).view(np.uint16).reshape(-1, 8, 8).swapaxes(1, 2).ravel().view(np.uint32)


@means("LDSM")
def load_matrices(i: Instruction) -> None:
    _require_whole_warps(i)
    shared, lane = i.wave.shared, np.arange(i.wave.size)
    lanes = np.flatnonzero(i.lanes & (lane % WARP < 8 * int(i["matrices"])))
    rows = np.zeros(i.wave.size, np.int64)
    rows[lanes] = shared.locate(narrow_addresses(i, lanes), lanes, 16, writing=False) // 4
    first_rows = lane - lane % WARP + lane % WARP // 4
    words = [shared.content.view(np.uint32)[rows[first_rows + 8 * n] + lane % 4] for n in range(int(i["matrices"]))]
    i.put_all([_transposed(each) for each in words] if i["order"] == "MT88" else words)


@means("MOVM")
def transpose(i: Instruction) -> None:
    _require_whole_warps(i)
    if len(i.registers(D)) == 1:
        i.put(_transposed(i.a))
    else:  # a row of 32 nibbles becomes the two fragments of a row of bytes
        halves = fields(i.a, 4).reshape(-1, 2, 4, 4)
        i.put_all([joined(halves[:, half], 8).ravel() for half in range(2)])


def _matrix(elements: list[Values], halves: int) -> Values:
    """Warp, row, column. A register holds a few columns of eight rows; the next holds the rows below, if any are."""
    count = elements[0].shape[-1]
    tiles = np.stack(elements).reshape(-1, halves, len(elements[0]) // WARP, 8, 4 * count)
    return tiles.transpose(2, 1, 3, 0, 4).reshape(tiles.shape[2], 8 * halves, -1)


def _numbers(i: Instruction, column: int) -> list[Values]:
    kind = i["input"] or i["a type" if column == A else "b type"] or "U1"
    if kind == "TF32":
        return [value_of(each & _TF32_BITS, F32)[:, None] for each in i.registers(column)]
    if kind in FORMATS:
        return [value_of(fields(each, FORMATS[kind].width), FORMATS[kind]) for each in i.registers(column)]
    return [fields(each, int(kind[1:]), signed=kind[0] == "S").astype(np.float64) for each in i.registers(column)]


def _densified(i: Instruction, stored: Values) -> Values:
    """Half of A's columns are stored, and two bits for each say where in its group of four it belongs."""
    units = stored.reshape(*stored.shape[:2], -1, 2 if i["a type"].endswith("4") else 1)  # nibbles go in pairs
    warps, rows, kept, unit = units.shape
    is_tf32, is_bytes = i["input"] == "TF32", i.form.mnemonic == "IMMA"
    threads = kept * (2 if is_tf32 else 1) // 8  # of each quad, that hold the metadata
    words = i.values[E].reshape(warps, 8, -1, threads)[:, :, i.row[IMM] % (4 // threads)]
    # Upper and lower rows alternate: by thread for bytes, and otherwise by half of a word.
    indices = fields(words, 2).reshape(warps, 8, -1, 2, 16 if is_bytes else 8)
    indices = indices.transpose(0, 3, 1, 2, 4).reshape(warps, rows, -1)
    # ptxas's code for sm_12x swaps exactly these pairs first, except those of bfloats.
    is_unordered = ((indices[..., ::2] == 3) | (indices[..., 1::2] == 0))[ballots(i.lanes) != 0]
    if i.wave.launch.program.architecture.needs_ordered_metadata and i["input"] != "BF16" and is_unordered.any():
        raise Fault("its metadata is not ordered")
    columns = indices[..., ::2] // 2 + np.arange(kept) * 2 if is_tf32 else indices + np.arange(kept) // 2 * 4
    dense = np.zeros((warps, rows, 2 * kept, unit))
    np.put_along_axis(dense, columns[..., None], units, axis=2)
    return dense.reshape(warps, rows, -1)


def _products(i: Instruction) -> Values:
    """A x B, as lane, upper or lower rows, and column of the pair."""
    _require_whole_warps(i)
    halves = 1 if i["shape"].startswith("88") else 2
    a, b = _matrix(_numbers(i, A), halves), _matrix(_numbers(i, B), 1).swapaxes(1, 2)
    a = _densified(i, a) if i["sp"] else a
    product = a @ (1 - b) + (1 - a) @ b if i["logic"] == "XOR" else a @ b
    return np.asarray(product.reshape(-1, halves, WARP, 2).swapaxes(1, 2).reshape(-1, halves, 2))


@means("HMMA QMMA")
def multiply_reals(i: Instruction) -> None:
    """Summed in double precision and rounded once. Each generation of tensor cores rounds in its own way."""
    product, addends = _products(i), i.registers(C)
    if i["accumulator"] == "F16":
        sums = [product[:, row] + value_of(fields(each, 16), F16) for row, each in enumerate(addends)]
        i.put_all([joined(bits_of(each, F16), 16) for each in sums])
    else:
        i.put_all([bits_of(product[:, at // 2, at % 2] + value_of(each, F32), F32) for at, each in enumerate(addends)])


@means("IMMA BMMA")
def multiply_integers(i: Instruction) -> None:
    product = _products(i).astype(np.int64)
    sums = [product[:, at // 2, at % 2] + each.view(np.int32) for at, each in enumerate(i.registers(C))]
    i.put_all([each.clip(-(2**31), 2**31 - 1) for each in sums] if i["sat"] else sums)


@means("DMMA")
def multiply_doubles(i: Instruction) -> None:
    _require_whole_warps(i)
    lane, words = np.arange(i.wave.size), i.registers(C)
    a, b = (i.values[column].view(np.float64) * (-1 if i[sign] else 1) for column, sign in ((A, "-a"), (B, "-b")))
    results: list[Values] = []
    for column in range(2):
        total = (words[2 * column + 1].astype(np.uint64) << 32 | words[2 * column]).view(np.float64)
        total = -total if i["-c"] else total
        for k in range(4):
            from_b = lane - lane % WARP + (lane % 4 * 2 + column) * 4 + k
            total = fused_doubles(a[lane - lane % 4 + k], b[from_b], total, i["rounding"], i.lanes)
        results += [total.view(np.uint64), total.view(np.uint64) >> 32]
    i.put_all(results)
