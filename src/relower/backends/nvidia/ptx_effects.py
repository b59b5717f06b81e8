"""PTX that reaches memory, textures or other threads. Most of it is an intrinsic under another name."""

from relower.backends.nvidia.atomics import fence
from relower.backends.nvidia.handlers import Handlers
from relower.backends.nvidia.natives import native
from relower.backends.nvidia.statements import Statement, members, type_of
from relower.backends.nvidia.transfers import load_piece, store_piece
from relower.ir.ops import Op
from relower.ir.types import F32, I1, I32, I64, POINTER
from relower.ir.values import Value
from relower.legalize.rewriter import Replacement

EFFECTS = Handlers("")
_DATA = r"([bsu](?:8|16|32|64)|f32|f64)"
_SCOPES = {"cta": "CTA", "gpu": "GPU", "gl": "GPU", "sys": "SYS"}
# As ptxas writes them
_CACHING = {"cs": ".EF", "lu": ".LU", "nc": ".CONSTANT", "ca": ".STRONG.SM", "wb": ".STRONG.SM", "cg": ".STRONG.GPU"}
_STRONG = {"volatile", "relaxed", "acquire", "release", "cv", "wt"}
_HINTS = ("L1::", "L2::64B", "L2::128B", "L2::256B")
_ATOMICS = {"exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap"}
# How many coordinates each has, and its name in an intrinsic's
_GEOMETRIES = {"1d": (1, "1d"), "2d": (2, "2d"), "3d": (3, "3d"), "cube": (3, "cube")}
_GEOMETRIES |= {"a1d": (1, "1d.array"), "a2d": (2, "2d.array"), "acube": (3, "cube.array")}
_GEOMETRY = f"({'|'.join(_GEOMETRIES)})"


def _qualifiers(s: Statement, text: str, allowed: set[str]) -> set[str]:
    words = {word for word in text.split(".") if word and not word.startswith(_HINTS)}
    if not words <= {*allowed, *_SCOPES, "global"}:
        raise s.refusal()
    return words


def _scope(words: set[str]) -> str:
    return next((_SCOPES[word] for word in words if word in _SCOPES), "GPU")


@EFFECTS.of(rf"(ld|st)((?:\.[\w:]+)*?)(?:\.v([24]))?\.{_DATA}")
def _access(s: Statement, name: str, qualifiers: str, count: str, kind: str) -> Replacement:
    s.has_effect()
    s.need(2)
    words, type, is_load = _qualifiers(s, qualifiers, {*_CACHING, *_STRONG, "weak"}), type_of(kind), name == "ld"
    (base, offset), data = s.address(is_load), members(s.operands[not is_load])
    if len(data) != int(count or 1):
        return None
    caching = next((_CACHING[word] for word in _CACHING if word in words), "")
    manner = {"align": type.size * len(data), "volatile": bool(words & _STRONG), "caching": caching}
    pointer, results = s.build.offset(base, offset), []
    if "release" in words:
        fence(s.build, _scope(words))
    for at, register in enumerate(data):
        if is_load:
            value = load_piece(s.build, pointer, at * type.size, type, manner)
            results.append(s.widened(value, register, signed=kind[0] == "s"))
        else:
            store_piece(s.build, pointer, at * type.size, s.read(register, type, may_be_wider=True), manner)
    if "acquire" in words:
        fence(s.build, _scope(words))
    return results


@EFFECTS.of(
    r"(atom|red)((?:\.\w+)*?)\.(add|and|or|xor|min|max|inc|dec|exch|cas)((?:\.\w+)*?)\.([bsuf](?:32|64)|b16|b?f16(?:x2)?)"
)
def _atomic(s: Statement, name: str, before: str, operation: str, after: str, kind: str) -> Replacement:
    s.has_effect()
    words = _qualifiers(s, before + after, {"relaxed", "acquire", "release", "acq_rel", "noftz"})
    first = int(name == "atom")
    s.need(first + 2 + (operation == "cas"))
    if "f" in kind and operation != "add":
        return None
    type, (base, offset) = type_of(kind), s.address(first)
    if "f" in kind:
        operation = "fadd" if kind in ("f32", "f64") else f"add.{kind}"
    elif operation in ("min", "max") and kind[0] == "u":
        operation = "u" + operation
    attributes = {"operation": _ATOMICS.get(operation, operation), "ordering": "monotonic", "scope": _scope(words)}
    operands = [s.build.offset(base, offset), *(s.read(each, type) for each in s.operands[first + 1 :])]
    if words & {"release", "acq_rel"}:
        fence(s.build, _scope(words))
    results = s.build.produce(Op.CALL, operands, [type, *[I1] * (operation == "cas")], attributes)
    if words & {"acquire", "acq_rel"}:
        fence(s.build, _scope(words))
    return results[:first]


@EFFECTS.of(r"(?:membar|fence(?:\.sc|\.acq_rel)?)\.(cta|gl|gpu|sys)")
def _fence(s: Statement, scope: str) -> Replacement:
    s.has_effect()
    fence(s.build, _SCOPES[scope])
    return []


@EFFECTS.of(r"cvta(?:\.to)?\.global\.u64")
def _global_address(s: Statement) -> Replacement:
    return s.sources(I64)


@EFFECTS.of(r"cvta\.shared\.u64")
def _shared_address(s: Statement) -> Value:
    return s.build.merge(s.terms(I64)[0].resize(I32.bits).value, native(s.build, "S2R {0}, SR_SWINHI", I32))


@EFFECTS.of(r"isspacep\.(global|shared|local)")
def _is_in(s: Statement, space: str) -> Replacement:
    return s.intrinsic(f"isspacep.{space}", s.sources(POINTER), I1)


@EFFECTS.of(r"(trap|exit|nanosleep|bar\.warp\.sync)(?:\.u32)?")
def _command(s: Statement, name: str) -> Replacement:
    s.has_effect()
    s.need(int(name not in ("trap", "exit")))
    return s.intrinsic(name, [s.read(each, I32) for each in s.operands])


@EFFECTS.of(r"bar(rier)?(?:\.cta)?\.(sync|arrive)(\.aligned)?")
def _barrier(s: Statement, long: str, mode: str, aligned: str) -> Replacement:
    s.has_effect()
    s.need(2 if s.operands[1:] or mode == "arrive" else 1)
    name = f"barrier.cta.{mode}{aligned if long else '.aligned'}.{'count' if s.operands[1:] else 'all'}"
    return s.intrinsic(name, [s.read(each, I32) for each in s.operands])


@EFFECTS.of(r"activemask\.b32")
def _active_lanes(s: Statement) -> Replacement:
    s.has_effect()
    return s.intrinsic("activemask", s.sources(), I32)


@EFFECTS.of(r"shfl\.sync\.(idx|up|down|bfly)\.b32")
def _shuffle(s: Statement, mode: str) -> Replacement:
    s.has_effect()
    *operands, mask = s.sources(I32, I32, I32, I32)
    return s.intrinsic(f"shfl.sync.{mode}.i32p", [mask, *operands], I32, I1)[: 1 + ("|" in s.operands[0])]


@EFFECTS.of(r"vote\.sync\.(?:(all|any|uni)\.pred|ballot\.b32)")
def _vote(s: Statement, mode: str) -> Replacement:
    s.has_effect()
    return s.intrinsic(f"vote.{mode or 'ballot'}.sync", s.sources(I1, I32)[::-1], I1 if mode else I32)


@EFFECTS.of(r"match\.(any|all)\.sync\.b(32|64)")
def _match(s: Statement, mode: str, bits: str) -> Replacement:
    s.has_effect()
    name, types = f"match.{mode}.sync.i{bits}{'p' * (mode == 'all')}", [I32, *[I1] * (mode == "all")]
    return s.intrinsic(name, s.sources(type_of(bits), I32)[::-1], *types)[: 1 + ("|" in s.operands[0])]


@EFFECTS.of(r"redux\.sync\.(add|min|max|and|or|xor)\.([bsu])32")
def _reduce(s: Statement, operation: str, sign: str) -> Replacement:
    s.has_effect()
    return s.intrinsic(f"redux.sync.{'u' * (sign == 'u' and operation != 'add')}{operation}", s.sources(I32, I32), I32)


def _texel(s: Statement, at: int, geometry: str, kind: str) -> list[Value]:
    """The handle, the layer if there is one, and the coordinates."""
    s.has_effect()
    *handles, place = s.bracketed(at)
    types = [I32] * (geometry[0] == "a") + [type_of(kind)] * _GEOMETRIES[geometry][0]
    if len(handles) != 1 or len(members(place)) < len(types):
        raise s.refusal()
    return [s.read(handles[0], I64), *map(s.read, members(place), types)]


@EFFECTS.of(rf"(tex|tld4\.[rgba])(\.level|\.grad)?\.{_GEOMETRY}\.v4\.([fsu]32)\.([fs]32)")
def _texture(s: Statement, name: str, manner: str, geometry: str, result: str, kind: str) -> Replacement:
    s.need({"": 2, ".level": 3, ".grad": 4}[manner])
    count, shape = _GEOMETRIES[geometry]
    more = [s.read(each, F32) for operand in s.operands[2:] for each in members(operand)[:count]]
    callee = f"{name[:4]}.unified{name[4:]}.{shape}{manner}.v4{result}.{kind}"
    return s.intrinsic(callee, _texel(s, 1, geometry, kind) + more, *[type_of(result)] * 4)


@EFFECTS.of(rf"su(ld|st)\.b\.{_GEOMETRY}(?:\.(v[24]))?\.b(8|16|32|64)\.(trap|clamp|zero)")
def _surface(s: Statement, way: str, geometry: str, count: str, bits: str, outside: str) -> Replacement:
    s.need(2)
    is_load, type = way == "ld", type_of(bits)
    callee = f"su{'ld' if is_load else 'st.b'}.{_GEOMETRIES[geometry][1]}.{count}i{bits}.{outside}"
    place, data = _texel(s, is_load, geometry, "s32"), members(s.operands[not is_load])
    if len(data) != int(count[1:] or 1):
        return None
    if not is_load:
        return s.intrinsic(callee, place + [s.read(each, type, may_be_wider=True) for each in data])
    loaded = s.intrinsic(callee, place, *[type] * len(data))
    return [s.widened(value, register, signed=False) for value, register in zip(loaded, data, strict=True)]
