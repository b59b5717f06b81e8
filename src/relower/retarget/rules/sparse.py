"""Sparse MMA. sm_8x takes the two indices of a metadata nibble in either order, and sm_12x only in rising order.

Each thread orders its own word of metadata. The threads of a quad then fetch, from those whose words the instruction
selects, which pairs were swapped, and swap the same pairs of their own part of A.
"""

from relower.arch.isa import Feature
from relower.errors import Reason
from relower.retarget.sites import Sites, has, rule, words
from relower.sass.columns import IMM, A, E, Ints

_QUAD = 4


@rule(lambda form: form["sp"] and form["input"] != "TF32", when=has(Feature.ORDERED_METADATA))
def ordered_metadata(sites: Sites) -> None:
    # A nibble of TF32 metadata picks one number, so it has no order.
    for form, each in sites.with_results().by_form():
        count, is_bytes = form.count(form.operands[A]), form.mnemonic == "IMMA"
        owners = count if is_bytes else count // 2  # threads of a quad whose metadata is read
        each.refuse(Reason.GONE_ON_TARGET, "its selector is out of range", where=each[IMM] * owners >= _QUAD)

        copy = each.scratch(count, may_use_result=False)
        ordered, swaps, shift = (each.scratch(may_use_result=False) for _ in range(3))
        _order(each, ordered, swaps, copy, copy + 1)
        _find_share(each, shift, 8 if is_bytes else 4)
        pairs = list(zip(words(copy, count), words(each[A], count), strict=True))
        for owner in range(owners):
            described = pairs[owner * count // owners :][: count // owners]
            flags = described[-1][0]
            lines = """
                SHFL.IDX PT, %flags, %swaps, #owner, 0x1c03
                SHF.R.U32.HI %flags, RZ, %shift, %flags
            """
            each.before(lines, flags=flags, swaps=swaps, owner=each[IMM] * owners + owner, shift=shift)
            (_swap_bytes if is_bytes else _swap_halves)(each, flags, described)
        each[A], each[E] = copy, ordered


def _order(sites: Sites, ordered: Ints, swaps: Ints, first: Ints, second: Ints) -> None:
    """In each nibble, 4 + first - second has bit 2 set if they must swap, and swapping adds 3 * (first - second)."""
    lines = """
        SHF.R.U32.HI %second, RZ, 0x2, %metadata
        LOP3.LUT %first, %metadata, 0x33333333, RZ, 0xc0, !PT
        LOP3.LUT %second, %second, 0x33333333, RZ, 0xc0, !PT
        IADD3 %first, PT, PT, %first, 0x44444444, -%second
        SHF.R.U32.HI %swaps, RZ, 0x2, %first
        LOP3.LUT %swaps, %swaps, 0x11111111, RZ, 0xc0, !PT
        IMAD %second, %swaps, 0x3, RZ
        LOP3.LUT %first, %first, %second, RZ, 0xc0, !PT
        IMAD %ordered, %first, 0x3, %metadata
    """
    sites.before(lines, metadata=sites[E], ordered=ordered, swaps=swaps, first=first, second=second)


def _find_share(sites: Sites, shift: Ints, bits: int) -> None:
    """Where a word of metadata describes this thread's part of A."""
    lines = f"""
        S2R %shift, SR_LANEID
        LOP3.LUT %shift, %shift, 0x3, RZ, 0xc0, !PT
        IMAD %shift, %shift, {bits:#x}, RZ
    """
    sites.before(lines, shift=shift)


def _swap_halves(sites: Sites, flags: Ints, registers: list[tuple[Ints, Ints]]) -> None:
    """Bits 0 and 16 are the flags of an upper and a lower row. Each turns the selector 0x3210 into 0x1032."""
    (upper, old_upper), (lower, old_lower) = registers
    lines = """
        LOP3.LUT %flags, %flags, 0x10001, RZ, 0xc0, !PT
        IMAD %flags, %flags, 0x2222, RZ
        LOP3.LUT %flags, %flags, 0x32103210, RZ, 0x3c, !PT
        PRMT %upper, %old_upper, %flags, RZ
        SHF.R.U32.HI %flags, RZ, 0x10, %flags
        PRMT %lower, %old_lower, %flags, RZ
    """
    sites.before(lines, flags=flags, upper=upper, old_upper=old_upper, lower=lower, old_lower=old_lower)


def _swap_bytes(sites: Sites, flags: Ints, registers: list[tuple[Ints, Ints]]) -> None:
    """Bits 0 and 4 are the flags of a register's two pairs. They flip the selector 0x3210 by 0x0011 and 0x1100."""
    ((new, old),) = registers
    lines = """
        LOP3.LUT %flags, %flags, 0x11, RZ, 0xc0, !PT
        IMAD %flags, %flags, 0x11, RZ
        LOP3.LUT %flags, %flags, 0x101, RZ, 0xc0, !PT
        IMAD %flags, %flags, 0x11, RZ
        LOP3.LUT %flags, %flags, 0x3210, RZ, 0x3c, !PT
        PRMT %new, %old, %flags, RZ
    """
    sites.before(lines, flags=flags, new=new, old=old)
