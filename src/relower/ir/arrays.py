"""Arrays of short vectors, addressed by element and component."""

from dataclasses import dataclass, field, replace

from relower.errors import BadInput
from relower.ir.builder import Builder
from relower.ir.types import Type
from relower.ir.values import Symbol, Value, constant


@dataclass
class Array:
    """In memory from `base` on, or else in registers, where a store emits nothing and holds from there on."""

    builder: Builder
    type: Type  # of one component
    elements: int
    components: int
    base: Symbol | None = None
    _values: dict[int, Value] = field(default_factory=dict, init=False, repr=False)

    def acquire(self, element: int, component: int) -> Value:
        """In registers: the entry's value, which is zero until stored. In memory: a scratch value of its type."""
        index = self._index(element, component)
        if self.base:
            return self._fresh()
        if index not in self._values:
            self._values[index] = self._fresh()
        return self._values[index]

    def load(self, element: int, component: int, offset: Value | None = None) -> Value:
        index = self._index(element, component, offset)
        return (
            self.builder.load(self._place(self.base, index), offset) if self.base else self.acquire(element, component)
        )

    def store(self, element: int, component: int, value: Value, offset: Value | None = None) -> None:
        index = self._index(element, component, offset)
        if value.type != self.type:
            raise BadInput(f"an array of {self.type} cannot hold {value.type}")
        if self.base:
            self.builder.store(self._place(self.base, index), value, offset)
        else:
            self._values[index] = value

    def _fresh(self) -> Value:
        return self.builder.move(constant(self.type, 0))

    def _place(self, base: Symbol, index: int) -> Symbol:
        extent = max(base.extent, base.offset + self.elements * self.components * self.type.size)
        return replace(base, type=self.type, offset=base.offset + index * self.type.size, extent=extent)

    def _index(self, element: int, component: int, offset: Value | None = None) -> int:
        if not (0 <= element < self.elements and 0 <= component < self.components):
            raise BadInput(f"[{element}][{component}] lies outside an array of {self.elements} by {self.components}")
        if offset and not self.base:
            raise BadInput("an array in registers cannot be indexed at run time")
        return element * self.components + component
