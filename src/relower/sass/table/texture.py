"""Textures and surfaces, named by the handle of an object.

sm_8x reads a handle from a constant bank or a register, and the targets from uniform registers. D holds the first two
components of a texture's result, and C the others. A and B are vectors of the arguments that `packing` names.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from relower.arch.isa import Feature
from relower.sass.columns import BANK, OFFSET, A, B, C, D, E, U
from relower.sass.fields import Field, bits
from relower.sass.syntax import Kind, Modifier, Omissible, Operand, Parts, Spellings, Unit
from relower.sass.table import memory
from relower.sass.table.rows import UNIFORM_FORM, Table, always, choice, flag, ones

TEXTURES = ("TEX", "TLD", "TLD4", "TXD", "TXQ")
SURFACES = ("SULD", "SUST", "SURED")
HANDLE = "handle"

_NO_EVICTION = 1 << 84
_COMPONENTS = Modifier("mask", bits(72, 4), {value: hex(value) for value in range(1, 15)} | {15: ""}, template="{}")
_GEOMETRIES = "1D 2D 3D CUBE ARRAY_1D ARRAY_2D ? ARRAY_CUBE"


def describe(table: Table) -> None:
    _textures(table)
    _query(table)
    _surfaces(table)


def packing(mnemonic: str, spellings: Spellings) -> dict[int, list[str]]:
    """The name of the argument in each register, by column. A handle is listed only where it shares a vector."""

    def when(modifier: str, name: str) -> list[str]:
        return [name] if spellings.get(modifier) else []

    geometry, handle = spellings.get("geometry", ""), when("b", HANDLE)
    axes = list("xyz"[: 2 if "2D" in geometry else 1 if "1D" in geometry else 3])
    layer = ["layer"] if "ARRAY" in geometry else []
    if mnemonic in SURFACES:
        size = {"R": 1, "RG": 2, "RGBA": 4}.get(spellings.get("components", ""), _surface_words(spellings))
        return {A: axes + layer} | ({} if mnemonic == "SULD" else {B: [f"value {word}" for word in range(size)]})
    if mnemonic == "TXQ":
        return {A: [*handle, "level"]}
    if mnemonic == "TXD":
        last = " and ".join(layer + when("aoffi", "offsets"))
        return {A: handle + axes + [last] * bool(last), B: [f"d{axis}/d{step}" for axis in axes for step in "uv"]}
    first = layer + axes
    second = handle + ["level"] * (spellings.get("lod") == "LL")
    second += when("aoffi", "offsets") + when("dc", "reference") + when("ms", "sample")
    if not spellings.get("scr"):
        return {A: first, B: second}
    # Up to four arguments may be shared out evenly, so that neither vector needs more than a pair.
    both = first + second
    return {A: both[: (len(both) + 1) // 2], B: both[(len(both) + 1) // 2 :]}


def _surface_words(spellings: Spellings) -> int:
    return memory.data_words(spellings) if "size" in spellings else 2 if "64" in spellings.get("type", "") else 1


def _result_words(column: int, spellings: Spellings) -> int:
    components = int(spellings["mask"] or "0xf", 16).bit_count()
    held = max(components - 2, 0) if column == C else min(components, 2)
    return min(held, 1) if spellings.get("precision") else held


def _vector(t: Table, mnemonic: str, column: int) -> Operand:
    register = t.register(column, {A: 24, B: 32}[column], lambda spellings: len(packing(mnemonic, spellings)[column]))
    return replace(register, may_be_zero=False)


def _results(t: Table) -> tuple[Parts, Parts]:
    return (t.register(C, 64, partial(_result_words, C), writes=True),), t.result(partial(_result_words, D))


def _bound(t: Table, words: int, *, has_offset: bool = False) -> tuple[int, Parts, Operand | None]:
    """The bits, text and constant of a handle that all threads share."""
    if not t.since_hopper:
        place = (
            Operand(BANK, bits(54, 5), Kind.UNSIGNED),
            ", ",
            Operand(OFFSET, bits(40, 14, shift=2), Kind.WORD_OFFSET),
        )
        return 0, place, Operand(U, bits(0, 0), Kind.UNSIGNED)
    register = replace(t.uniform.register(U, 40, words), may_be_zero=False)
    if not (has_offset or t.has(Feature.HANDLE_OFFSET)):
        return UNIFORM_FORM | ones(48, 8), (register,), None
    return UNIFORM_FORM, (register, ", 0x0"), None


def _texture_kinds(t: Table) -> Iterator[tuple[str, int, str, Parts]]:
    """Mnemonic, low byte of the opcode, geometries, and modifiers."""
    new, compare = t.since_blackwell, flag("DC", 78)
    offsets = flag("AOFFI", 56 if new else 76)
    lod = choice("lod", Field(((59, 1), (87, 1))) if new else bits(87, 2), "- LZ ? LL")
    yield "TEX", 0x60, _GEOMETRIES, (lod, offsets, compare)
    lod = choice("lod", bits(87), "LZ LL") if new else choice("lod", bits(87, 2), "? LZ ? LL")
    yield "TLD", 0x66, "1D 2D 3D ? ARRAY_1D ARRAY_2D", (lod, offsets, flag("MS", 78 - new), flag("CL", 77 - new))
    component = choice("component", bits(87, 2), "R G B A")
    yield "TLD4", 0x63, "? 2D ? CUBE ? ARRAY_2D ? ARRAY_CUBE", (component, flag("AOFFI", 76), compare)
    yield "TXD", 0x6C, "1D 2D ? ? ARRAY_1D ARRAY_2D", (offsets,)


def _hint(t: Table) -> Parts:
    """No later lookup depends on this one. Only the compiler for sm_8x says so."""
    return () if t.since_hopper else (flag("NODEP", 90),)


def _textures(t: Table) -> None:
    for name, code, geometries, modifiers in _texture_kinds(t):
        even: Parts = () if t.since_hopper or name == "TXD" else (flag("SCR", 60),)
        halves: Parts = () if t.since_hopper else (choice("precision", bits(79), "- F16.RN"),)
        # TLD4 names its component before all but the packing.
        suffixes = (modifiers[0], *halves, *modifiers[1:]) if name == "TLD4" else (*halves, *modifiers)
        suffixes += _hint(t)
        head = (t.may_set(), *_results(t), (_vector(t, name, A),), (Omissible((_vector(t, name, B),)),))
        geometry = replace(choice("geometry", bits(61, 3), geometries), template="{}")
        tail = ((geometry,), (Omissible((_COMPONENTS,)),))
        fixed, handle, constant = _bound(t, 2)
        opcode = (0xF00 if t.since_hopper else 0xB00) | code | _NO_EVICTION
        t.row(name, opcode | fixed, Unit.MEMORY, (*even, *suffixes), *head, handle, *tail, constant=constant)
        if not t.since_hopper:
            own = (suffixes[0], always("B", 59), *suffixes[1:]) if name == "TLD4" else (always("B", 59), *suffixes)
            t.row(name, 0x300 | code + 1 | _NO_EVICTION, Unit.MEMORY, (*even, *own), *head, *tail)


def _query(t: Table) -> None:
    head = (*_results(t), (_vector(t, "TXQ", A),), ("TEX_HEADER_DIMENSION",))
    mask = (replace(_COMPONENTS, spellings={**_COMPONENTS.spellings, 15: "0xf"}),)
    fixed, handle, constant = _bound(t, 2, has_offset=True)
    t.row(
        "TXQ",
        (0xF6F if t.since_hopper else 0xB6F) | fixed,
        Unit.MEMORY,
        _hint(t),
        *head,
        handle,
        mask,
        constant=constant,
    )
    if not t.since_hopper:
        t.row("TXQ", 0x370, Unit.MEMORY, (always("B", 59), *_hint(t)), *head, mask)


def _surfaces(t: Table) -> None:
    geometry = choice("geometry", bits(61, 3), "1D ? 1D_ARRAY 2D 2D_ARRAY 3D")
    outside = choice("outside", bits(59, 2), "IGN - TRAP")
    order = (memory.EVICTION, memory.ATOMIC_ORDER)
    in_bytes = (".D", always("BA", 72), geometry)
    components = choice("components", bits(72, 4), "? R ? RG" + " ?" * 11 + " RGBA", silent="RGBA")
    operation = choice("operation", bits(87, 3), "ADD MIN MAX ? ? AND OR")
    kind = choice("type", bits(73, 3), "U32 S32 U64 ? ? S64 SD32 SD64", silent="U32")
    for name, code, own_code, suffixes in (
        ("SULD", 0xB99, 0x99A, (*in_bytes, order[0], memory.SIZE, order[1], outside)),
        ("SUST", 0xB9D, 0x99E, (*in_bytes, order[0], memory.SIZE, order[1], outside)),
        ("SUST", 0xB9B, 0x99C, (".P", geometry, *order, components, outside)),
        ("SURED", 0x59F, 0x3A0, (".D", flag("BA", 72), geometry, operation, order[0], kind, order[1], outside)),
    ):
        place: Parts = ("[", _vector(t, name, A), "]")
        operands = (t.result(_surface_words), place) if name == "SULD" else (place, (_vector(t, name, B),))
        unused = memory.NO_PREDICATE if name == "SULD" else 0
        fixed, handle, constant = _bound(t, 1)
        opcode = (code | 0xF00 if t.since_hopper else code) | unused | fixed
        t.row(name, opcode, Unit.MEMORY, suffixes, *operands, handle, constant=constant)
        if not t.since_hopper:
            t.row(
                name,
                own_code | unused,
                Unit.MEMORY,
                suffixes,
                *operands,
                (replace(t.register(E, 64), may_be_zero=False),),
            )
