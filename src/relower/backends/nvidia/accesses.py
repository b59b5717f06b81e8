"""Loads and stores: move constants into their offsets, join neighbours, and choose the instruction."""

from dataclasses import replace

from relower.backends.nvidia.natives import BANK_REACH, BANKS, DESCRIPTOR, Access, Place, effect, read_bank, size_suffix
from relower.backends.nvidia.rules import narrow
from relower.ir.builder import Builder
from relower.ir.function import Block, Function, Instruction, defined_by
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I8, I32, Type, signed
from relower.ir.values import Constant, Value, uniform_bits
from relower.legalize.ranges import is_disjoint_or, low_zeros
from relower.legalize.rewriter import Replacement, Rewriter, rewrite

LETTERS = {Place.GLOBAL: "G.E", Place.GENERIC: ".E", Place.SHARED: "S", Place.LOCAL: "L"}
_FARTHEST = 1 << 22  # an offset that every form can hold
_DEPTH = 8


def lower_accesses(function: Function) -> None:
    rewrite(function, _separate_offset)
    replacements: dict[Value, Value] = {}
    for block in function.blocks:
        for group in _groups(block):
            replacements |= _lower(group, block)
    function.substitute(replacements)


def address_text(place: Place, field: int, offset: int = 0) -> str:
    if place in BANKS:
        return f"c[{BANKS[place]:#x}][{{{field}}}+{offset:#x}]"
    if place in (Place.GLOBAL, Place.GENERIC):
        return f"desc[{DESCRIPTOR}][{{{field}}}.64+{offset:#x}]"
    return f"[{{{field}}}+{offset:#x}]"


def _separate_offset(build: Rewriter, instruction: Instruction) -> Replacement:
    if instruction.op not in (Op.LOAD, Op.STORE) or "offset" in instruction.attributes:
        return narrow(build, instruction)
    if "access" not in instruction.attributes:
        raise instruction.refusal("a kernel reaches memory only through pointers")
    whole = Term(build, instruction.operands[0])
    base, offset = _peel(whole, _DEPTH)
    offset = signed(offset & whole.value.type.mask, whole.bits)
    is_fixed = isinstance(base.value, Constant)
    if instruction.attributes["access"].place in BANKS:
        fits = is_fixed and 0 <= offset < BANK_REACH
    else:
        fits = abs(offset) < _FARTHEST and not (is_fixed and (whole.bits > I32.bits or offset < 0))
    if not fits:
        base, offset = whole, 0
    operands = [base.value, *instruction.operands[1:]]
    return build.produce(instruction.op, operands, instruction.types, instruction.attributes | {"offset": offset})


def _peel(term: Term, depth: int) -> tuple[Term, int]:
    """The same number as a sum of something and a constant."""
    if (bits := uniform_bits(term.value)) is not None:
        return term.like(0), bits
    made = defined_by(term.value, Op.ADD, Op.OR, Op.MUL, Op.SHL, Op.SEXT, Op.ZEXT)
    if not made or not depth:
        return term, 0
    first, known = Term(term.builder, made.operands[0]), uniform_bits(made.operands[-1])
    if made.op is Op.ADD or is_disjoint_or(made):
        (a, x), (b, y) = (_peel(Term(term.builder, each), depth - 1) for each in made.operands)
        return (a + b, x + y) if x or y else (term, 0)
    if made.op in (Op.MUL, Op.SHL) and known is not None:
        rest, offset = _peel(first, depth - 1)
        return (
            (rest.apply(made.op, known), offset * (known if made.op is Op.MUL else 1 << known)) if offset else (term, 0)
        )
    inner = defined_by(first.value, Op.ADD, Op.OR) if made.op in (Op.SEXT, Op.ZEXT) else None
    if inner and (step := uniform_bits(inner.operands[1])) is not None:
        is_signed = made.op is Op.SEXT
        if is_disjoint_or(inner) or ("nsw" if is_signed else "nuw") in inner.attributes:
            rest = Term(term.builder, inner.operands[0]).resize(term.bits, signed=is_signed)
            return rest, signed(step, first.bits) if is_signed else step
    return term, 0


def _type(access: Instruction) -> Type:
    return access.result.type if access.results else access.operands[1].type


def _groups(block: Block) -> list[list[Instruction]]:
    """Accesses that can be one instruction, by rising offset."""
    runs: list[dict[int, Instruction]] = []
    open_runs: dict[tuple[Op, Value, Access], dict[int, Instruction]] = {}
    for each in block.instructions:
        if not (access := each.attributes.get("access")):
            continue
        key = (each.op, each.operands[0], access) if each.op in (Op.LOAD, Op.STORE) else None
        is_plain = not access.is_ordered and key is not None and _type(each).size >= I32.size
        for other, run in list(open_runs.items()):
            joins = other == key and is_plain and not any(_overlap(each, member) for member in run.values())
            if not joins and (other == key or access.must_follow(other[2])):
                del open_runs[other]
        if key and key not in open_runs:
            runs.append({})
            open_runs[key] = runs[-1]
        if key:
            (open_runs[key] if is_plain else open_runs.pop(key))[each.attributes["offset"]] = each
    return [group for run in runs for group in _aligned_groups(run)]


def _overlap(a: Instruction, b: Instruction) -> bool:
    distance: int = a.attributes["offset"] - b.attributes["offset"]
    return -_type(a).size < distance < _type(b).size


def _aligned_groups(run: dict[int, Instruction]) -> list[list[Instruction]]:
    groups = []
    for offset in sorted(run):
        if not (first := run.get(offset)):
            continue
        step = _type(first).size
        proven = min(1 << low_zeros(first.operands[0]), offset & -offset or 16)
        widest = min(
            max(first.attributes.get("align", 0), proven), 8 if first.attributes["access"].place in BANKS else 16
        )
        spans = [range(offset, offset + size, step) for size in (16, 8) if step < size <= widest]
        whole = (span for span in spans if all(at in run and _type(run[at]).size == step for at in span))
        groups.append([run.pop(at) for at in next(whole, [offset])])
    return groups


def _suffixes(access: Access, size: int) -> str:
    caching = ".STRONG.SYS" if access.is_ordered else access.caching
    if access.place not in (Place.GLOBAL, Place.GENERIC) or (access.place, caching) == (Place.GENERIC, ".CONSTANT"):
        caching = ""
    eviction, order = (caching, "") if caching in (".EF", ".LU") else ("", caching)
    return LETTERS.get(access.place, "C") + eviction + size_suffix(size) + order


def _lower(group: list[Instruction], block: Block) -> dict[Value, Value]:
    """Loads are done where the first was, and stores where the last was."""
    first, build = group[0], Builder()
    type, is_load, build.line = _type(first), first.op is Op.LOAD, first.line
    access, offset, base = first.attributes["access"], first.attributes["offset"], first.operands[0]
    if type.bits not in (1, 8, 16, 32, 64):
        raise first.refusal(f"{type} is not supported in memory")
    build.before((min if is_load else max)(group, key=block.instructions.index), block)
    size = type.size * len(group)
    suffixes, access = _suffixes(access, size), replace(access, base=base, offsets=range(offset, offset + size))
    values: list[Value] = []
    if is_load:
        types = [_type(each) if type.size >= I32.size else I32 for each in group]
        if access.place in BANKS and uniform_bits(base) == 0:
            bank = BANKS[access.place]
            values = [read_bank(build, t, offset + n * type.size, bank, type.size) for n, t in enumerate(types)]
        else:
            text = f"LD{suffixes} {{0}}, {address_text(access.place, 1, offset)}"
            values = list(effect(build, text, types, base, access=access, packed=True))
        if type.size < I32.size:
            values = [build.bitcast(build.convert(values[0], type.as_integer()), type)]
    else:
        data = [build.convert(each.operands[1], I8) if type.bits == 1 else each.operands[1] for each in group]
        text = f"ST{suffixes} {address_text(access.place, 0, offset)}, {{1}}"
        effect(build, text, [], base, *data, access=access, packed=True)
    for each in group:
        block.instructions.remove(each)
    return {each.result: value for each, value in zip(group, values, strict=False)}
