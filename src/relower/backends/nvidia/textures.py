"""Textures and surfaces. The arguments are prepared as ptxas prepares them, and `sass.table.texture` packs them."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from relower.arch import Target
from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.natives import ORDERED, Access, Place, native
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import F32, I32, I64, Kind, Type
from relower.ir.values import Value, constant
from relower.legalize.rewriter import Replacement, Rewriter
from relower.legalize.textures import fold_level_zero
from relower.sass.table.texture import packing

TEXTURES = Handlers()
_TEXELS = Access(Place.GLOBAL)
_SHAPE = r"(1d|2d|3d|cube)(\.array)?"
_AXES = {"1D": 1, "2D": 2, "3D": 3, "CUBE": 3}
_LAST_LAYER = 0xFFFF
_OUTSIDE = {"trap": ".TRAP", "clamp": "", "zero": ".IGN"}


@TEXTURES.of(rf"tex\.unified\.{_SHAPE}(\.level)?\.v4[fsu]32\.([fs])32")
def _sample(build: Builder, call: Instruction, shape: str, array: str, has_level: str, kind: str) -> Replacement:
    handle, *rest = call.operands
    level = [rest.pop()] if has_level else []
    op = Op.TEXTURE_FETCH if kind == "s" else Op.TEXTURE_SAMPLE_LEVEL if has_level else Op.TEXTURE_SAMPLE
    target = (shape + array.replace(".", "_")).upper()
    operands = [*rest[bool(array) :], *rest[: bool(array)], handle, *level]
    return build.produce(op, operands, call.types, {"target": target, "indirect": True})


@TEXTURES.of(r"tex\.unified\.(1d|2d)(\.array)?\.grad\.v4[fsu]32\.f32")
def _sample_by_slopes(build: Builder, call: Instruction, shape: str, array: str) -> Replacement:
    handle, *rest = call.operands
    layer, axes = rest.pop(0) if array else None, "xy"[: int(shape[0])]
    geometry, arguments = _place(build, shape.upper(), rest[: len(axes)], layer)
    slopes = dict(zip((f"d{axis}/d{step}" for step in "uv" for axis in axes), rest[len(axes) :], strict=True))
    level = dict.fromkeys(("dy/du", "dy/dv"), constant(F32, 0))
    return _look_up(build, "TXD", geometry, handle, arguments | level | slopes, call.types)


@TEXTURES.of(r"tld4\.unified\.([rgba])\.(2d|cube)(\.array)?\.v4[fsu]32\.f32")
def _gather(build: Builder, call: Instruction, component: str, shape: str, array: str) -> Replacement:
    handle, *rest = call.operands
    layer = rest.pop(0) if array else None
    geometry, arguments = _place(build, shape.upper(), rest, layer)
    return _look_up(build, f"TLD4.{component.upper()}", geometry, handle, arguments, call.types)


def lower_texture(build: Rewriter, instruction: Instruction, machine: Target) -> Replacement:
    """The operands are the coordinates, the layer, the handle, and any level."""
    op, attributes = instruction.op, instruction.attributes
    if op not in (Op.TEXTURE_SAMPLE, Op.TEXTURE_SAMPLE_LEVEL, Op.TEXTURE_FETCH):
        return None
    shape, *array = attributes["target"].upper().split("_")
    if shape not in _AXES or array not in ([], ["ARRAY"]) or (shape, *array) == ("3D", "ARRAY"):
        raise instruction.refusal(f"a texture cannot have the target {attributes['target']}")
    if (folded := fold_level_zero(build, instruction)) is not None:
        return folded
    coordinates, rest = instruction.operands[: _AXES[shape]], instruction.operands[_AXES[shape] :]
    layer, is_fetch = rest.pop(0) if array and rest else None, op is Op.TEXTURE_FETCH
    has_level = op is Op.TEXTURE_SAMPLE_LEVEL or (is_fetch and len(rest) == 2)
    number = I32 if is_fetch else F32
    given = [each.type for each in (*coordinates, *[layer] * bool(layer), *rest) if each]
    if given != [*[number] * _AXES[shape], *[I32] * len(array), I64, *[number] * has_level]:
        raise instruction.refusal(f"it needs coordinates of {number}, any layer as i32, and any level as {number}")
    if (is_fetch and shape == "CUBE") or len(instruction.types) > 4 or any(t.size != 4 for t in instruction.types):
        raise instruction.refusal("a texture gives up to four words, and a cube's only by sampling")
    geometry, arguments = _place(build, shape, coordinates, layer)
    name = f"{'TLD' if is_fetch else 'TEX'}.{'LL' if has_level else 'LZ'}"
    if op is Op.TEXTURE_SAMPLE and not attributes.get("level_zero"):  # there are no derivatives to choose a level by
        name = "TEX" if machine.isa.base_level is None else "TEX.LL"
        rest.append(constant(F32, machine.isa.base_level or 0))
    return _look_up(build, name, geometry, rest[0], arguments | {"level": rest[-1]}, instruction.types)


def _place(build: Builder, shape: str, coordinates: list[Value], layer: Value | None) -> tuple[str, dict[str, Value]]:
    if shape == "CUBE":  # the hardware wants the largest to be 1 or -1
        largest = reduce(lambda a, b: native(build, "FMNMX {0}, |{1}|, |{2}|, !PT", F32, a, b), coordinates)
        scale = native(build, "MUFU.RCP {0}, {1}", F32, largest)
        coordinates = [build.op(Op.FMUL, each, scale) for each in coordinates]
    elif shape == "1D" and not layer and coordinates[0].type.kind is Kind.FLOAT:
        shape, coordinates = "2D", [*coordinates, constant(F32, 0)]
    arguments = dict(zip("xyz", coordinates, strict=False))
    if layer:
        return f"ARRAY_{shape}", arguments | {"layer": Term(build, layer).apply(Op.UMIN, _LAST_LAYER).value}
    return shape, arguments


def _look_up(
    build: Builder, name: str, geometry: str, handle: Value, arguments: dict[str, Value], types: Sequence[Type]
) -> Replacement:
    mnemonic, _, level = name.partition(".")
    vectors = [names for names in packing(mnemonic, {"geometry": geometry, "lod": level}).values() if names]
    operands = [build.convert(handle, I32), *(arguments[each] for names in vectors for each in names)]
    attributes = {"text": name, "geometry": geometry, "vectors": tuple(map(len, vectors)), "access": _TEXELS}
    return build.produce(Op.CALL, operands, types, attributes)


@TEXTURES.of(r"su(ld|st\.b)\.([123])d(\.array)?\.(?:v([24]))?i(8|16|32|64)\.(trap|clamp|zero)")
def _surface(
    build: Builder, call: Instruction, way: str, axes: str, array: str, count: str, bits: str, outside: str
) -> Replacement:
    handle, *rest = call.operands
    layer = [rest.pop(0)] if array else []
    place, data = rest[: int(axes)] + layer, rest[int(axes) :]
    width, total = int(bits), int(bits) * int(count or 1)
    if total > 128:
        raise call.refusal("a surface's texel has at most 16 bytes")
    size = {8: ".U8", 16: ".U16", 32: "", 64: ".64", 128: ".128"}[total]
    text = f"SU{way[:2].upper()}.D.BA.{axes}D{'_ARRAY' * bool(array)}{size}.STRONG.SM{_OUTSIDE[outside]}"
    words = _as_words([Term(build, each).resize(width) for each in data])
    attributes = {"text": text, "vectors": (len(place), len(words))[: 1 + bool(words)], "access": ORDERED}
    types = [] if words else [I32] * max(total // 32, 1)
    loaded = build.produce(Op.CALL, [build.convert(handle, I32), *place, *words], types, attributes)
    if width == I64.bits:
        return [build.merge(*loaded[at : at + 2]) for at in range(0, len(loaded), 2)]
    parts = ((Term(build, word) >> at).resize(width) for word in loaded for at in range(0, I32.bits, width))
    return [part.resize(type.bits) for part, type in zip(parts, call.types, strict=False)]


def _as_words(parts: list[Term]) -> list[Value]:
    if not parts or parts[0].bits == I64.bits:
        return [half.value for part in parts for half in part.halves()]
    count = I32.bits // parts[0].bits
    shifted = [part.resize(I32.bits) << at % count * part.bits for at, part in enumerate(parts)]
    return [reduce(or_, shifted[at : at + count]).value for at in range(0, len(parts), count)]
