"""What a separately compiled function asks of the kernels that may call it, once every function has been lowered."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from relower.containers.cubin import Body, Function
from relower.errors import Reason, Refused
from relower.retarget.addresses import MergedTable
from relower.retarget.calls import CallGraph
from relower.sass.columns import INSTRUCTION_BYTES


@dataclass(frozen=True)
class Links:
    calls: CallGraph
    tables: list[MergedTable]

    def settle(self, functions: Sequence[Function], results: list[Body | Refused]) -> None:
        self._move_tables(results)
        _refuse_callers(functions, results)
        self._grow_stacks(functions, results)

    def _move_tables(self, results: list[Body | Refused]) -> None:
        claims: dict[tuple[int, int], set[bytes]] = defaultdict(set)
        for kernel, start, callee, targets in self.tables:
            if isinstance(body := results[callee], Body):
                moved = [body.landings.item(target // INSTRUCTION_BYTES) for target in targets]
                claims[kernel, start].add(struct.pack(f"<{len(moved)}I", *moved))
        for (kernel, start), (table, *others) in claims.items():
            if others:
                results[kernel] = Refused(Reason.JUMP_TABLE, "two functions that it may call share a jump table")
            elif isinstance(body := results[kernel], Body):
                literals = body.literals[:start] + table + body.literals[start + len(table) :]
                results[kernel] = replace(body, literals=literals)

    def _grow_stacks(self, functions: Sequence[Function], results: list[Body | Refused]) -> None:
        """A spill is back in its register before the next call, so only the largest counts."""
        for callee, result in enumerate(results):
            if isinstance(result, Body) and result.frame_growth and not functions[callee].is_kernel:
                for kernel in self.calls.kernels_over(callee):
                    if isinstance(body := results[kernel], Body) and body.callee_growth < result.frame_growth:
                        results[kernel] = replace(body, callee_growth=result.frame_growth)


def _refuse_callers(functions: Sequence[Function], results: list[Body | Refused]) -> None:
    trapping = [
        function.name
        for function, result in zip(functions, results, strict=True)
        if isinstance(result, Refused) and not function.is_kernel
    ]
    for callee in trapping:  # grows as it is walked
        for number, function in enumerate(functions):
            if isinstance(results[number], Body) and any(each.symbol == callee for each in function.relocations):
                results[number] = Refused(Reason.EXTERNAL_CALL, f"it calls {callee}, which is refused")
                trapping += [] if function.is_kernel else [function.name]
