"""The builder's operations for graphics hardware. A compute kernel has no attributes and no interpolation."""

from collections.abc import Sequence
from enum import StrEnum, auto
from itertools import takewhile
from typing import TypeVar

from relower.errors import BadInput
from relower.ir.builder import Builder
from relower.ir.function import Instruction
from relower.ir.ops import TEXTURES, Op
from relower.ir.types import F32, I32, Type
from relower.ir.values import Space, Symbol, Value

Entry = TypeVar("Entry")

_FLOAT_VALUES = {"position", "face", "y_direction", "point_size", "point_coordinate", "clip_distance"}
_FLOAT_VALUES |= {"tessellation_outer", "tessellation_inner", "tessellation_coordinate"}


class Interpolation(StrEnum):
    FLAT = auto()
    LINEAR = auto()
    PERSPECTIVE = auto()


class ShaderBuilder(Builder):
    def system_value(self, name: str, component: int = 0) -> Symbol:
        """Such as `thread_index`, `block_index` or `position`."""
        if component < 0 or (component >= 4 and name != "clip_distance"):
            raise BadInput(f"the system value {name} has no component {component}")
        return Symbol(F32 if name in _FLOAT_VALUES else I32, Space.SYSTEM_VALUE, offset=component, name=name)

    def thread_state(self, name: str) -> Symbol:
        return Symbol(I32, Space.THREAD_STATE, name=name)

    def texture(
        self,
        op: Op,
        target: str,
        texture: int,
        sampler: int,
        results: Sequence[Type | None],
        sources: Sequence[Value | None],
    ) -> Instruction:
        """Each list ends at its first None."""
        if op not in TEXTURES:
            raise BadInput(f"{op} is not a texture operation")
        slots = {"target": target, "texture": texture, "sampler": sampler}
        return self.insert(Instruction(op, _leading(sources), _leading(results), slots))

    def fetch_attribute(self, place: Symbol, attribute: Value | None = None, primitive: Value | None = None) -> Value:
        """`attribute` and `primitive` are offsets known only at run time."""
        given = {name: value for name, value in (("attribute", attribute), ("primitive", primitive)) if value}
        return self.op(Op.ATTRIBUTE_FETCH, place, *given.values(), type=place.type, indirect=tuple(given))

    def interpolate(self, mode: Interpolation, offset: int, indirect: Value | None = None) -> Value:
        type = I32 if mode == Interpolation.FLAT else F32
        op = Op.INTERPOLATE_PERSPECTIVE if mode == Interpolation.PERSPECTIVE else Op.INTERPOLATE
        return self.op(op, Symbol(type, Space.INPUT, offset=offset), *_leading([indirect]), type=type, mode=mode)

    def quad(self, operation: int, lane: int, first: Value, second: Value) -> Value:
        return self.op(Op.QUAD, first, second, type=F32, operation=operation, lane=lane)


def _leading(entries: Sequence[Entry | None]) -> list[Entry]:
    return [entry for entry in takewhile(lambda entry: entry is not None, entries) if entry is not None]
