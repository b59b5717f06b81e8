"""PTX with a kernel for each way of using a texture or surface object.

A kernel takes a buffer with ROW words for each thread, and a handle. A thread's row starts with the arguments, in the
order of ARGUMENTS, and ends with its own handle; the results replace its first words.
"""

import re
from collections.abc import Iterable, Iterator

from tools import toolchain

ARGUMENTS = ("x", "y", "z", "layer", "sample", "level", "reference", *"opq", *"abc", *"efg")
ROW = 20
OWN_HANDLE = 18
_RESULTS = "{%d0,%d1,%d2,%d3}"
# The coordinates, and how many components an offset or a gradient has
_GEOMETRIES = {
    "1d": ("x", 1),
    "2d": ("x y", 2),
    "3d": ("x y z z", 4),
    "a1d": ("layer x", 1),
    "a2d": ("layer x y y", 2),
    "cube": ("x y z z", 0),
    "acube": ("layer x y z", 0),
    "2dms": ("sample x y y", 2),
    "a2dms": ("sample layer x y", 2),
}


def _vector(names: Iterable[str]) -> str:
    return "{" + ",".join(f"%{name}" for name in names) + "}"


def _textures() -> Iterator[str]:
    for geometry, (coordinates, count) in _GEOMETRIES.items():
        place = f"{_RESULTS}, [%h, {_vector(coordinates.split())}]"
        for offsets in ("", f", {_vector('opqq'[:count])}")[: 1 + bool(count)]:
            if count:
                yield f"tex.{geometry}.v4.u32.s32 {place}{offsets}"
            if "ms" in geometry:
                continue
            if count:
                yield f"tex.level.{geometry}.v4.u32.s32 {place}, %level{offsets}"
            if count in (1, 2):
                slopes = f"{_vector('ab'[:count])}, {_vector('ef'[:count])}"
                yield f"tex.grad.{geometry}.v4.u32.f32 {place}, {slopes}{offsets}"
            for reference in ("", ", %reference")[: 1 + (geometry != "3d")]:
                yield f"tex.{geometry}.v4.f32.f32 {place}{offsets}{reference}"
                yield f"tex.level.{geometry}.v4.f32.f32 {place}, %level{offsets}{reference}"
                if "2d" in geometry or "cube" in geometry:
                    yield f"tld4.r.{geometry}.v4.f32.f32 {place}{offsets}{reference}"
        if "ms" not in geometry:
            yield f"tex.level.{geometry}.v4.f32.f32 {place}, 0f00000000"
    yield from (f"tld4.{component}.2d.v4.u32.f32 {_RESULTS}, [%h, {{%x,%y}}]" for component in "gba")
    for name, kind, slopes in (
        ("tex", "f32", ""),
        ("tex", "s32", ""),
        ("tld4.r", "f32", ""),
        ("tex.grad", "f32", ", {%a,%b}, {%e,%f}"),
    ):
        rest = f"[%h, {{%x,%y}}]{slopes}"
        yield f"{name}.2d.v4.u32.{kind} {_RESULTS}|%resident, {rest}; selp.b32 %d0, %d0, 7, %resident"
        for mask in range(1, 15):
            kept = _vector([f"d{at}" if mask >> at & 1 else f"unused{at}" for at in range(4)])
            yield f"{name}.2d.v4.u32.{kind} {kept}, {rest}"
    for size in ("width", "height", "depth"):
        yield from (f"txq.{size}.b32 %d0, [%h]", f"txq.level.{size}.b32 %d0, [%h], %level", f"suq.{size}.b32 %d0, [%h]")


def _surfaces() -> Iterator[str]:
    for geometry in ("1d", "2d", "3d", "a1d", "a2d"):
        place = f"[%h, {_vector(_GEOMETRIES[geometry][0].split())}]"
        yield from (f"suld.b.{geometry}.b32.trap {{%d0}}, {place}", f"sust.b.{geometry}.b32.trap {place}, {{%a}}")
        if "a" not in geometry:
            yield from (f"sust.p.{geometry}.b32.trap {place}, {{%a}}", f"sured.b.add.{geometry}.u32.trap {place}, %a")
    place = "[%h, {%x,%y}]"
    for outside, load, store, count in (("clamp", "cg", "cg", 2), ("zero", "cs", "cs", 4), ("trap", "cv", "wt", 2)):
        yield f"suld.b.2d.{load}.v{count}.b32.{outside} {_vector([f'd{at}' for at in range(count)])}, {place}"
        yield f"sust.b.2d.{store}.v{count}.b32.{outside} {place}, {_vector('abce'[:count])}"
        yield f"sust.p.2d.v{count}.b32.{outside} {place}, {_vector('abce'[:count])}"
        yield f"sured.b.max.2d.s32.{outside} {place}, %a"
    for size in ("b8", "b16"):
        yield f"suld.b.2d.{size}.trap {{%short}}, {place}; cvt.u32.u16 %d0, %short"
        yield f"cvt.u16.u32 %short, %a; sust.b.2d.{size}.trap {place}, {{%short}}"
    yield from (
        f"sured.{each}.trap {place}, %a" for each in ("b.min.2d.u32", "b.and.2d.b32", "b.or.2d.b32", "p.min.2d.b32")
    )
    for each in ("b.add.2d.u64", "b.min.2d.s64", "p.max.2d.b64"):
        yield f"mov.b64 %long, {{%a,%b}}; sured.{each}.trap {place}, %long"


STATEMENTS = (*_textures(), *_surfaces())


def kernel(name: str, statement: str, *, has_own_handle: bool) -> str:
    named = set(re.findall(r"%(\w+)", statement))
    loads = (f"ld.volatile.global.b32 %{each}, [%row+{4 * at}];" for at, each in enumerate(ARGUMENTS) if each in named)
    stores = (f"st.volatile.global.b32 [%row+{4 * at}], %d{at};" for at in range(4) if f"d{at}" in named)
    handle = f"ld.global.u64 %h, [%row+{4 * OWN_HANDLE}];" if has_own_handle else "ld.param.u64 %h, [handle];"
    return f""".visible .entry {name}(.param .u64 rows, .param .u64 handle) {{
        .reg .b32 {", ".join(f"%{each}" for each in ARGUMENTS)}, %d<4>, %unused<4>, %t;
        .reg .b64 %row, %h, %long; .reg .b16 %short; .reg .pred %resident, %guard;
        ld.param.u64 %row, [rows]; mov.u32 %t, %tid.x; mad.wide.u32 %row, %t, {4 * ROW}, %row;
        {handle} {" ".join(loads)}
        {statement};
        {" ".join(stores)} ret; }}\n"""


def module(statements: tuple[str, ...] = STATEMENTS) -> str:
    """The kernels of statement n are `shared_n` and `own_n`."""
    return ".version 8.7\n.target sm_80\n.address_size 64\n" + "".join(
        kernel(f"{prefix}_{at}", statement, has_own_handle=prefix == "own")
        for at, statement in enumerate(statements)
        for prefix in ("shared", "own")
    )


def cubin(sm: int) -> bytes:
    return toolchain.assemble(module().encode(), sm)
