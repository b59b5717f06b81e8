"""Integer arithmetic, logic, compares and moves."""

from collections.abc import Callable, Sequence
from functools import cache, reduce

import numpy as np

from relower.emulate.sass.instruction import Instruction, Unknown, means
from relower.emulate.sass.lanes import Values, fields, joined
from relower.sass.columns import IMM, PP, PQ, PR, PT, PU, PV, A, B, C, D, E, Mask
from relower.sass.syntax import Kind

JOINS = {"AND": np.logical_and, "OR": np.logical_or, "XOR": np.logical_xor}
ORDERS = {"LT": np.less, "EQ": np.equal, "LE": np.less_equal, "GT": np.greater, "NE": np.not_equal}
ORDERS |= {"GE": np.greater_equal}
_SIGNS = {A: "-a", B: "-b", C: "-c"}
# The four selectors that PRMT's low two bits choose in each mode, as PTX defines them.
_PERMUTATIONS = {
    "F4E": (0x3210, 0x4321, 0x5432, 0x6543),
    "B4E": (0x5670, 0x6701, 0x7012, 0x0123),
    "RC8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ECL": (0x3210, 0x3211, 0x3222, 0x3333),
    "ECR": (0x0000, 0x1110, 0x2210, 0x3210),
    "RC16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def signed(values: Values) -> Values:
    return values.view(np.int64 if values.itemsize == 8 else np.int32)


def _typed(i: Instruction, values: Values) -> Values:
    return signed(values) if i["type"].startswith("S") else values


def _like(values: Values, model: Values) -> Values:
    """A 32-bit immediate beside 64-bit operands stands for a signed number."""
    return signed(values).astype(np.uint64) if values.itemsize < model.itemsize else values


def _pair(low: Values, high: Values) -> Values:
    return np.asarray(high.astype(np.uint64) << 32 | low)


def _add(i: Instruction, terms: Sequence[tuple[Values, str]], carries: Sequence[int]) -> Values:
    """Sum terms under their signs, and set the carries out. A negation is an inversion and a carry in."""
    wave, has_carries_out, addends = i.wave, i.keeps(PU) or i.keeps(PV), []
    for term, sign in terms:
        if sign == "-":
            addends += [~term, wave.filled(1)] if has_carries_out else [-term]
        else:
            addends.append(~term if sign else term)
    addends += map(i.test, carries)
    total, once, twice = addends[0], wave.never, wave.never
    for addend in addends[1:]:
        if addend is not wave.zero and addend is not wave.never:
            total = total + addend
            if has_carries_out:
                carry = total < addend
                once, twice = (carry, twice) if once is wave.never else (once | carry, twice | once & carry)
    if has_carries_out:
        for column, carry in ((PU, once), (PV, twice)):
            if i.keeps(column):
                i.put(carry, column)
    return total


@means("IADD3 UIADD3 IADD UIADD3.64")
def add(i: Instruction) -> None:
    model = i.values[D]
    terms = [(_like(i.values[column], model), i[name]) for column, name in _SIGNS.items() if column in i.values]
    i.put(_add(i, terms, [column for column in (PP, PQ) if column in i.values]))


@means("IMAD UIMAD")
def multiply_add(i: Instruction) -> None:
    i.put(_add(i, [(i.a if i.a is i.wave.zero else i.a * i.b, ""), (i.c, i["-c"])], [PP] if i["x"] else []))


@means("IMAD.WIDE UIMAD.WIDE IMAD.HI UIMAD.HI")
def multiply_wide(i: Instruction) -> None:
    product = np.multiply(_typed(i, i.a), _typed(i, i.b), dtype=np.int64).view(np.uint64)
    total = _add(i, [(product, ""), (_like(i.c, product), i["-c"])], [PP] if i["x"] else [])
    i.put(total >> 32 if i.form.mnemonic.endswith("HI") else total)


@means("LEA ULEA")
def shift_add(i: Instruction) -> None:
    shifted: Values
    if i["hi"]:
        whole = signed(i.a).astype(np.uint64) if i["sx32"] else _pair(i.a, i.c)
        shifted = (whole >> 32 - i.row[IMM]).astype(np.uint32)
    else:
        shifted = i.a << i.row[IMM]
    i.put(_add(i, [(shifted, i["-a"]), (i.b, i["-b"])], [PP] if i["x"] else []))


def _lanewise(i: Instruction, *operands: Values) -> tuple[int, list[Values]]:
    """The width of the numbers that a packed type such as S16x2 names, and those numbers."""
    width = int(i["type"].lstrip("US").partition("x")[0])
    return width, [fields(each, width, signed=i["type"].startswith("S")) for each in operands]


@means("VIADD")
def add_packed(i: Instruction) -> None:
    if i["type"] == "32" and not i["isat"]:
        i.put(_add(i, [(i.a, i["-a"]), (i.b, i["-b"])], []))
        return
    width, (a, b) = _lanewise(i, i.a, i.b)
    total = (-a if i["-a"] else a) + (-b if i["-b"] else b)
    if i["isat"]:
        low = -(1 << width - 1) if i["type"].startswith("S") else 0
        total = total.clip(low, low + (1 << width) - 1)
    i.put(joined(total, width))


@means("IMNMX UIMNMX VIMNMX UVIMNMX VIMNMX3 VIADDMNMX")
def extreme(i: Instruction) -> None:
    if i.keeps(PU) or i.keeps(PV):
        raise Unknown("what its predicates become is not known")
    operands = [_like(i.values[column], i.a) for column in (A, B, C) if column in i.values]
    is_packed, least = "x" in i["type"], i.test()
    if is_packed:
        width, numbers = _lanewise(i, *operands)
        least = least[:, None]
    else:
        numbers = [_typed(i, each) for each in operands]
    if i.form.mnemonic == "VIADDMNMX":
        total = numbers[0] - numbers[1] if i["-b"] else numbers[0] + numbers[1]
        numbers[:2] = _lanewise(i, joined(total, width))[1] if is_packed else [total]
    result = np.where(least, reduce(np.minimum, numbers), reduce(np.maximum, numbers))
    result = np.maximum(result, 0) if i["relu"] else result
    i.put(joined(result, width) if is_packed else result)


@means("IABS")
def absolute(i: Instruction) -> None:
    i.put(np.abs(signed(i.b)))


@means("IDP")
def dot_product(i: Instruction) -> None:
    a = fields(i.a, int(i["a type"][1:]), signed=i["a type"][0] == "S")
    b = fields(i.b, 8, signed=i["b type"][0] == "S")
    b = {"4A": b, "2A.LO": b[:, :2], "2A.HI": b[:, 2:]}[i["mode"]]
    i.put((a * b).sum(1) + (-i.c if i["-c"] else i.c))


@means("VABSDIFF VABSDIFF4")
def absolute_difference(i: Instruction) -> None:
    if i.keeps(PU):
        raise Unknown("what its predicate becomes is not known")
    width, (a, b) = _lanewise(i, i.a, i.b)
    distances = np.abs(a - b)
    i.put(distances.sum(1) + i.c if width == 32 or i["acc"] else joined(distances, width))


@cache
def _truth_function(table: int, inputs: int = 3) -> Callable[[Sequence[Values]], Values]:
    """Shannon's expansion of a truth table, in which the first input is the most significant."""
    size, at = 1 << inputs - 1, -inputs
    low, high, ones = table & (1 << size) - 1, table >> size, (1 << size) - 1
    if {low, high} <= {0, ones}:
        return {
            (0, 0): lambda x: x[at] ^ x[at],
            (0, ones): lambda x: x[at].copy(),
            (ones, 0): lambda x: ~x[at],
            (ones, ones): lambda x: x[at] | ~x[at],
        }[low, high]
    if_clear, if_set = _truth_function(low, inputs - 1), _truth_function(high, inputs - 1)
    if low == high:
        return if_set
    if low == 0:
        return lambda x: x[at] & if_set(x)
    if high == ones:
        return lambda x: x[at] | if_clear(x)
    if low == high ^ ones:
        return lambda x: x[at] ^ if_clear(x)
    return lambda x: x[at] & if_set(x) | ~x[at] & if_clear(x)


@means("LOP3 ULOP3")
def logic(i: Instruction) -> None:
    result = _truth_function(i.row[IMM])((i.a, i.b, i.c))
    if i.keeps(PU):
        i.put(JOINS["AND" if i["pand"] else "OR"](result, i.test()), PU)
    i.put(result)


@means("PLOP3 UPLOP3")
def predicate_logic(i: Instruction) -> None:
    inputs = [i.test(at) for at in (PP, PQ, PR)] if PP in i.values else [signed(x) < 0 for x in (i.a, i.b, i.c)]
    first, second = (_truth_function(i.row[table])(inputs) for table in (IMM, E))
    i.put(first, PU)
    i.put(second, PV)


@means("SHF USHF")
def funnel_shift(i: Instruction) -> None:
    width = 64 if i["type"].endswith("64") else 32
    distance = i.b & width - 1 if i["w"] else np.minimum(i.b, width)
    whole = _pair(i.a, i.c)
    result = whole << distance if i["direction"] == "L" else _typed(i, whole) >> distance
    i.put(result >> 32 if i["hi"] else result)


@means("PRMT UPRMT")
def permute(i: Instruction) -> None:
    selectors = np.array(_PERMUTATIONS[i["mode"]], np.uint32)[i.b & 3] if i["mode"] else i.b
    nibbles = selectors[:, None] >> np.array([0, 4, 8, 12], np.uint32)
    chosen = (_pair(i.a, i.c)[:, None] >> (nibbles << 3 & 0x38)).astype(np.int8)
    i.put(np.where(nibbles & 8, chosen >> 7, chosen).view(np.uint32).ravel())


def _bit_count(i: Instruction, count: Values) -> Values:
    return count & 31 if i["w"] else np.minimum(count, 32)


@means("SGXT USGXT")
def extend(i: Instruction) -> None:
    unused = 32 - _bit_count(i, i.b)
    i.put(_typed(i, i.a << unused) >> unused)


@means("BMSK UBMSK")
def bit_mask(i: Instruction) -> None:
    i.put((np.int64(1) << _bit_count(i, i.b)) - 1 << _bit_count(i, i.a))


@means("FLO UFLO")
def leading_one(i: Instruction) -> None:
    number = _typed(i, ~i.b if i["-b"] else i.b)
    place = np.frexp(np.where(number < 0, ~number, number).astype(np.float64))[1] - 1
    i.put(np.where(place < 0, -1, 31 - place) if i["sh"] else place)
    i.put(place >= 0, PU)


@means("POPC UPOPC")
def population(i: Instruction) -> None:
    i.put(np.bitwise_count(~i.b if i["-b"] else i.b))


@means("BREV UBREV")
def reverse(i: Instruction) -> None:
    i.put(joined(fields(i.b, 1)[:, ::-1], 1))


def set_predicates(i: Instruction, holds: Mask) -> None:
    join, other = JOINS[i["join"]], i.test()
    first = holds if other is i.wave.always and join is np.logical_and else join(holds, other)
    if i.keeps(PV):
        i.put(join(~holds, other), PV)
    i.put(first, PU)


@means("ISETP UISETP")
def compare(i: Instruction) -> None:
    a, b = _typed(i, i.a), _typed(i, _like(i.b, i.a))
    if i["test"] not in ORDERS:
        holds = np.full(len(a), i["test"] == "T")
    else:
        holds = ORDERS[i["test"]](a, b)
        if i["ex"]:  # equal high words leave it to the low ones
            holds = np.where(a == b, i.test(PQ), holds)
    set_predicates(i, holds)


def _long_source(i: Instruction) -> Values:
    return _pair(i.b, i.c) if C in i.values else i.b


@means("SEL USEL SEL.64 USEL.64")
def select(i: Instruction) -> None:
    i.put(np.where(i.test(), i.a, _long_source(i)))


@means("MOV UMOV MOV.64 UMOV.64")
def move(i: Instruction) -> None:
    i.put(_long_source(i))


def _predicate_bits(i: Instruction) -> tuple[Values, int, list[int]]:
    """The file, the place of its byte in the register, and the predicates that are moved."""
    is_uniform = i.form.kind(B) is Kind.UNIFORM_PREDICATE_SET
    file = i.wave.uniform_predicates if is_uniform else i.wave.predicates
    return file, 8 * int(i["byte"][1:] or 0), [number for number in range(PT) if i.row[B] >> number & 1]


@means("P2R UP2UR")
def save_predicates(i: Instruction) -> None:
    file, shift, numbers = _predicate_bits(i)
    result = i.a & ~np.uint32((i.row[B] & 0xFF) << shift)
    for number in numbers:
        result |= file[number].astype(np.uint32) << shift + number
    i.put(result)


@means("R2P UR2UP")
def restore_predicates(i: Instruction) -> None:
    file, shift, numbers = _predicate_bits(i)
    for number in numbers:
        i.write(file[number], i.a >> shift + number & 1)
