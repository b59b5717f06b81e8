"""One launch: its checks, and its constant banks."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from relower.containers.cubin import Function
from relower.device import Shape
from relower.emulate.sass import architecture as arch
from relower.emulate.sass.architecture import Item
from relower.emulate.sass.lanes import WARP
from relower.emulate.sass.program import Program
from relower.emulate.sass.spaces import Bank, GlobalMemory
from relower.errors import BadInput

_MOST_THREADS = 1024
_LARGEST_BLOCK, _LARGEST_GRID = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
_REGISTER_GRAIN, _SCHEDULERS = 8, 4
DRIVER_STACK = 1024  # the driver's default, for recursion and alloca
_UNKNOWN_STACK = 0xFFFFFFFF


def most_threads(kernel: Function) -> int:
    per_warp = -(-max(1, kernel.registers) // _REGISTER_GRAIN) * _REGISTER_GRAIN * WARP
    fitting = arch.REGISTER_FILE // _SCHEDULERS // per_warp * _SCHEDULERS * WARP
    return min(_MOST_THREADS, kernel.max_threads or _MOST_THREADS, fitting)


def static_shared(program: Program, kernel: Function) -> int:
    return max(0, kernel.shared_size - program.architecture.shared_base)


@dataclass
class Launch:
    program: Program
    memory: GlobalMemory
    kernel: Function
    grid: Shape
    block: Shape
    arguments: Sequence[bytes]
    dynamic_shared: int
    cooperative: bool
    printed: list[str]
    spare_stack: int = DRIVER_STACK
    _buffers: list[int] = field(default_factory=list)  # that the driver makes for it

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def warps(self) -> int:
        """Of one block."""
        return -(-self.threads // WARP)

    @property
    def shared(self) -> int:
        static = static_shared(self.program, self.kernel)
        return -(-static // 16) * 16 + self.dynamic_shared if self.dynamic_shared else static

    @property
    def stack(self) -> int:
        known = self.kernel.frame_size if self.kernel.stack_size == _UNKNOWN_STACK else self.kernel.stack_size
        return min(known + self.spare_stack, arch.STACK_TOP)

    def check(self, most_shared: int) -> None:
        """Refuse what the driver would."""
        name, sizes = self.kernel.name, [size for _, size in self.kernel.parameters]
        if [len(each) for each in self.arguments] != sizes:
            raise BadInput(f"{name} takes arguments of {sizes} bytes, not {[len(each) for each in self.arguments]}")
        for what, shape, largest in (("grid", self.grid, _LARGEST_GRID), ("block", self.block, _LARGEST_BLOCK)):
            if not all(1 <= size <= most for size, most in zip(shape, largest, strict=True)):
                raise BadInput(f"a {what} must lie between (1, 1, 1) and {largest}, not {shape}")
        if self.threads > (most := most_threads(self.kernel)):
            raise BadInput(f"{name} takes at most {most} threads in a block, not {self.threads}")
        if self.dynamic_shared < 0 or self.shared > most_shared:
            raise BadInput(f"a block has from 0 to {most_shared:,} bytes of shared memory, not {self.shared:,}")

    def close(self) -> None:
        while self._buffers:
            self.memory.free(self._buffers.pop())

    def _allocate(self, size: int) -> int:
        self._buffers.append(self.memory.allocate(size))
        return self._buffers[-1]

    @cached_property
    def banks(self) -> Mapping[int, Bank]:
        base = self.kernel.parameter_base
        copy = self._allocate(base + self.kernel.parameter_size)  # what generic addresses of parameters reach
        items = self._items(copy)
        parts = {offset: items[item] for offset, item in self.program.architecture.bank_0.items()}
        parts |= {base + at: value for (at, _), value in zip(self.kernel.parameters, self.arguments, strict=True)}
        parts |= {
            base + each.offset: struct.pack("<I", self.program.bound.get(each.symbol, 0))
            for each in self.kernel.handles
        }
        bank = Bank.of(parts)
        self.memory.span(copy + base, self.kernel.parameter_size)[:] = np.resize(
            bank.content[base:], self.kernel.parameter_size
        )
        return {**self.program.banks(), 0: bank, 2: Bank.of({0: self.kernel.literals})}

    def _items(self, copy: int) -> dict[Item, bytes]:
        architecture = self.program.architecture
        workspace = 0
        if self.cooperative:  # grid.sync() counts its arrivals there
            workspace = self._allocate(8)
            self.memory.span(workspace, 8)[:] = 0
        words = {
            Item.BLOCK: self.block,
            Item.GRID: self.grid,
            Item.STACK_POINTER: (arch.STACK_TOP,),
            Item.DYNAMIC_SHARED: (self.dynamic_shared,),
            Item.ENVIRONMENT: (0xE0, workspace >> 32, workspace & 0xFFFFFFFF, *range(0xE3, 0xF0)),
            Item.LAST_ENVIRONMENT: tuple(range(0xF0, 0x100)),
            Item.MULTIPROCESSORS: (arch.MULTIPROCESSORS,),
            Item.RESERVED_SHARED_SIZE: (arch.RESERVED_SHARED,),
            Item.RESERVED_SHARED_END: (architecture.shared_base or self.shared + arch.RESERVED_SHARED,),
        }
        pairs = {
            Item.SHARED_WINDOW: architecture.shared_window,
            Item.LOCAL_WINDOW: arch.LOCAL_WINDOW,
            Item.GRID_ID: 1 << 32 | 2,
            Item.BANK_0_ADDRESS: copy,
            Item.PARAMETERS_ADDRESS: copy + self.kernel.parameter_base,
            Item.BANK_3_ADDRESS: self.program.bank_3_address,
            Item.DESCRIPTOR: arch.DESCRIPTOR,
            Item.GRAPH: 0,  # no launch is part of one
        }
        packed = {item: struct.pack(f"<{len(value)}I", *value) for item, value in words.items()}
        return packed | {item: struct.pack("<Q", value) for item, value in pairs.items()}
