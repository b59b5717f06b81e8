"""Integer MMAs that a target lacks, as sums of products of bytes.

A dot product does not depend on the order of its terms. So a register of narrow numbers is cut into planes, one for
each place within a byte, and a plane of A meets the same plane of B. No number moves between threads.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from relower.arch.isa import Feature
from relower.retarget.sites import Sites, has, lacks, rule, words
from relower.sass.columns import IMM, RZ, A, B, C, D, E, Ints
from relower.sass.forms import Form


class _Plane(NamedTuple):
    word: int  # of the operand
    shift: int
    inverted: bool = False


_Step = tuple[Sequence[_Plane | None], Sequence[_Plane]]  # the registers of A and of B; None is a row of zeros


def _count(form: Form, column: int) -> int:
    return form.count(form.operands[column])


@rule(lambda form: form["shape"] == "8816", when=lacks(Feature.EIGHT_ROW_MMA))
def eight_row_product(sites: Sites) -> None:
    # A lies where the accumulators of the other eight rows are, whose results are dropped.
    for form, each in sites.with_results().by_form():
        sums = each.scratch(4, may_use_result=False)
        _copy_in(each, sums, [*words(each[C], 2), each[A], RZ])
        _copy_out(each, sums)
        name = f"IMMA.16816.{form['a type']}.{form['b type']}{'.SAT' * bool(form['sat'])}"
        each.replace(f"{name} %sums, %a.ROW, %b.COL, %sums", sums=sums, a=sums + 2, b=each[B])


@rule(lambda form: form.mnemonic == "IMMA" and form["a type"].endswith("4"), when=lacks(Feature.NIBBLE_MMA))
def product_of_nibbles(sites: Sites) -> None:
    for form, each in sites.with_results().by_form():
        _sum_planes(each, form, form["a type"], form["b type"])


@rule("BMMA", when=lacks(Feature.BIT_MMA))
def product_of_bits(sites: Sites) -> None:
    for form, each in sites.with_results().by_form():
        _sum_planes(each, form, "U1", "U1")


@rule(lambda form: form.mnemonic == "BMMA" and form["logic"] == "XOR", when=has(Feature.BIT_MMA))
def exclusive_product(sites: Sites) -> None:
    # A xor B is A and not B, plus not A and B.
    for form, each in sites.with_results().by_form():
        not_a, not_b = _complement(each, form, A), _complement(each, form, B)
        sums, line = _partial_sums(each, form), f"BMMA.{form['shape']}.AND.POPC %d, %a.ROW, %b.COL, %c"
        each.before(line, d=sums, a=each[A], b=not_b, c=each[C])
        each.replace(line, d=each[D], a=not_a, b=each[B], c=sums)


def _complement(sites: Sites, form: Form, column: int) -> Ints:
    count = _count(form, column)
    copy = sites.scratch(count, may_use_result=False)
    for new, old in zip(words(copy, count), words(sites[column], count), strict=True):
        sites.before("LOP3.LUT %new, RZ, %old, RZ, 0x33, !PT", new=new, old=old)
    return copy


def _sum_planes(sites: Sites, form: Form, a_type: str, b_type: str) -> None:
    steps = _steps(form, int(a_type[1:]))
    # Saturation applies to the whole sum, so several steps start from zero and C is added last.
    saturates_last, is_short = bool(form["sat"]) and len(steps) > 1, _count(form, D) == 2
    a, b = (sites.scratch(len(planes), may_use_result=False) for planes in steps[0])
    sums = sites.scratch(4, may_use_result=False) if saturates_last or is_short else _partial_sums(sites, form)
    addends: Ints | int = RZ if saturates_last else sums if is_short else sites[C]
    if is_short:
        _copy_in(sites, sums, [*words(sites[C], 2), RZ, RZ])
        _copy_out(sites, sums)
    if saturates_last:
        _add_saturating(sites, sums, spare=a)

    shape = f"SP.168{16 * len(steps[0][1])}" if form["sp"] else "16832"
    line = f"IMMA.{shape}.{a_type[0]}8.{b_type[0]}8{'.SAT' * (bool(form['sat']) and not saturates_last)}"
    line += " %d, %a.ROW, %b.COL, %c" + ", %e, #selector" * bool(form["sp"])
    for step, (a_planes, b_planes) in enumerate(steps, start=1):
        for column, first, kind, planes in ((A, a, a_type, a_planes), (B, b, b_type, b_planes)):
            sources = words(sites[column], _count(form, column))
            for word, plane in enumerate(planes):
                if plane:
                    _cut(sites, first + word, sources[plane.word], kind, plane)
                elif step == 1:
                    sites.before("MOV %row, RZ", row=first + word)
        operands = {"a": a, "b": b, "c": addends, "e": sites[E], "selector": sites[IMM]}
        if step < len(steps):
            sites.before(line, d=sums, **operands)
        else:
            sites.replace(line, d=sums if saturates_last or is_short else sites[D], **operands)
        addends = sums


def _steps(form: Form, width: int) -> list[_Step]:
    shifts, depth = range(0, 8, width), _count(form, B)
    if form["sp"]:  # an index of the metadata stands for a byte, which both planes share
        return [([_Plane(word, shift) for word in range(depth)],) * 2 for shift in shifts]
    inversions = ((False, True), (True, False)) if form["logic"] == "XOR" else ((False, False),)
    upper: list[_Plane] = []
    lower: list[_Plane | None] = []
    columns: list[_Plane] = []
    for word, shift, (not_a, not_b) in product(range(depth), shifts, inversions):
        upper.append(_Plane(2 * word, shift, not_a))
        lower.append(_Plane(2 * word + 1, shift, not_a) if _count(form, D) == 4 else None)
        columns.append(_Plane(word, shift, not_b))
    return [
        ([upper[at], lower[at], upper[at + 1], lower[at + 1]], columns[at : at + 2]) for at in range(0, len(columns), 2)
    ]


def _cut(sites: Sites, into: Ints, source: Ints, kind: str, plane: _Plane) -> None:
    """One number from each byte of the source, widened to that byte."""
    if plane.shift:
        sites.before(f"SHF.R.U32.HI %into, RZ, {plane.shift:#x}, %source", into=into, source=source)
        source = into
    mask, table = 0x01010101 * ((1 << int(kind[1:])) - 1), 0x0C if plane.inverted else 0xC0
    sites.before(f"LOP3.LUT %into, %source, {mask:#x}, RZ, {table:#x}, !PT", into=into, source=source)
    if kind == "S4":  # from 8 on, adding 0x78 carries into the sign
        lines = """
            IADD3 %into, PT, PT, %into, 0x78787878, RZ
            LOP3.LUT %into, %into, 0x78787878, RZ, 0x3c, !PT
        """
        sites.before(lines, into=into)


def _partial_sums(sites: Sites, form: Form) -> Ints:
    """The destination, unless later steps still read a part of it."""
    sums, count = sites[D], _count(form, D)
    is_needed = np.zeros(len(sites), np.bool_)
    for column in form.operands.keys() & {A, B, E}:
        is_needed |= (sites[column] < sums + count) & (sums < sites[column] + _count(form, column))
    if is_needed.any():
        sums[is_needed] = sites.where(is_needed).scratch(count, may_use_result=False)
    return sums


def _copy_in(sites: Sites, sums: Ints, sources: list[Ints | int]) -> None:
    for word, source in enumerate(sources):
        sites.before("MOV %sum, %source", sum=sums + word, source=source)


def _copy_out(sites: Sites, sums: Ints) -> None:
    for word, result in enumerate(words(sites[D], 2)):
        sites.after("MOV %result, %sum", result=result, sum=sums + word)


def _add_saturating(sites: Sites, products: Ints, spare: Ints) -> None:
    """A sum has overflowed if its sign differs from that of both terms."""
    lines = """
        IADD3 %sum, PT, PT, %c, %product, RZ
        LOP3.LUT %overflow, %sum, %c, %product, 0x18, !PT
        SHF.R.S32.HI %overflow, RZ, 0x1f, %overflow
        SHF.R.S32.HI %limit, RZ, 0x1f, %c
        LOP3.LUT %limit, %limit, 0x7fffffff, RZ, 0x3c, !PT
        LOP3.LUT %d, %overflow, %limit, %sum, 0xca, !PT
    """
    for word, (d, c) in enumerate(zip(words(sites[D], 4), words(sites[C], 4), strict=True)):
        sites.after(lines, d=d, c=c, product=products + word, limit=products + word, sum=spare, overflow=spare + 1)
