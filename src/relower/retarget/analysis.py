"""What is known of source code before any target is chosen. A lowering only reads it, so one serves them all."""

from collections.abc import Sequence
from functools import cached_property

from relower.arch import Architecture
from relower.containers.cubin import Function
from relower.retarget.addresses import find_addresses
from relower.retarget.calls import find_calls
from relower.retarget.frames import Prologues, find_prologues
from relower.retarget.program import Program
from relower.retarget.refusals import unreadable
from relower.retarget.window import find_window
from relower.sass.columns import Ints
from relower.sass.schedule import flow
from relower.sass.schedule.liveness import Liveness


class Analysis:
    def __init__(self, functions: Sequence[Function], source: Architecture) -> None:
        self.program = program = Program(functions, source)
        self.refusals = unreadable(program)
        self.calls = find_calls(program)
        self.addresses = find_addresses(program, self.calls, self.refusals)
        self.graph = program.graph(self.addresses.jumps)
        self.window = find_window(self.addresses, self.calls, self.graph)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.program.rows, self.program.accesses, self.graph)

    @cached_property
    def prologues(self) -> Prologues:
        return find_prologues(self.program, self.graph)

    @cached_property
    def loop_depths(self) -> Ints:
        return flow.loop_depths(self.program.rows, self.addresses.branches, self.program.having(flow.EXITS))
