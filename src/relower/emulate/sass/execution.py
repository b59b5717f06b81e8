"""Run a wave's paths to their end."""

from functools import cache
from typing import TypeAlias

import numpy as np

from relower.emulate.sass.instruction import Instruction, Meaning, Transfer, Unknown
from relower.emulate.sass.lanes import Fault, some, whole_warps
from relower.emulate.sass.meanings import MEANINGS, TRANSFERS
from relower.emulate.sass.paths import Path
from relower.emulate.sass.wave import Wave
from relower.errors import Reason, Refused
from relower.sass.columns import FORM, GUARD, GUARD_NEGATED, INSTRUCTION_BYTES, PT, Mask
from relower.sass.forms import FORMS, UNKNOWN
from relower.sass.syntax import Kind
from relower.sass.text import show

_RESTLESS_RUN = 4  # instructions, at most


# After the instruction and what it does: its guard, whether that is negated, and whether it is uniform.
_Step: TypeAlias = tuple[Instruction, Meaning | None, Transfer | None, Mask | None, bool, bool]


@cache
def _behaviour(number: int) -> tuple[Meaning | None, Transfer | None, bool]:
    form = FORMS[number]
    return MEANINGS.get(form.mnemonic), TRANSFERS.get(form.mnemonic), form.kind(GUARD) is Kind.UNIFORM_PREDICATE


class Execution:
    def __init__(self, wave: Wave, patience: int | None) -> None:
        self.wave = wave
        self.issued = 0  # warp instructions
        self.trace: list[tuple[int, int]] | None = None  # if wanted: addresses, and a bit for each warp that ran them
        self._patience = patience
        self._steps: dict[int, _Step] = {}
        self._address = 0  # of the instruction at work

    @property
    def weight(self) -> int:
        """Roughly, the bytes that it holds. Each instruction may keep a mask of lanes."""
        return len(self._steps) * (1000 + self.wave.size) + self.wave.size * (1000 + 4 * self.wave.registers.count)

    def finish(self) -> None:
        wave = self.wave
        try:
            with np.errstate(all="ignore"):
                while wave.convergence.population:
                    if not wave.paths:
                        self._unblock()
                    self._follow(wave.paths.take())
        except Fault as fault:
            reason = Reason.UNKNOWN_INSTRUCTION if isinstance(fault, Unknown) else Reason.MACHINE_FAULT
            fault.position = None if fault.lane is None else wave.position(fault.lane)
            thread = " in block {}, thread {}".format(*fault.position) if fault.position else ""
            raise Refused(reason, f"{self._where()}{thread}: {fault}") from fault

    def _follow(self, path: Path) -> None:
        """Up to the next instruction that may switch paths."""
        wave, address, present = self.wave, path.address, path.lanes
        everyone = np.count_nonzero(present) == wave.convergence.population
        warps = present if everyone else whole_warps(present)
        allowance = wave.chance.randint(1, _RESTLESS_RUN) if wave.restless and wave.paths else -1
        width, left = path.warps.bit_count(), None
        while allowance and left is None:
            instruction, meaning, transfer, guard, is_negated, is_uniform = self._steps.get(address) or self._bind(
                address
            )
            self._address, address, allowance = address, instruction.following, allowance - 1
            wave.clock += 1
            self.issued += width
            if self.trace is not None:
                self.trace.append((self._address, path.warps))
            lanes = warps if is_uniform else present
            if guard is not None:
                lanes = lanes > guard if is_negated else lanes & guard
            instruction.lanes, instruction.everywhere = lanes, everyone and guard is None
            if transfer:
                instruction.present = present
                left = transfer(instruction)
                if self._patience is not None and wave.clock > self._patience:
                    raise Fault(f"the kernel still runs after {self._patience:,} steps")
                if wave.paths:
                    break
            elif meaning and (guard is None or some(lanes)):
                meaning(instruction)
        wave.paths.add(address, present if left is None else present > left)

    def _bind(self, address: int) -> _Step:
        row = self.wave.launch.program.place(address).row  # a fault here is the jump's
        self._address = address
        meaning, transfer, is_uniform = _behaviour(row[FORM])
        if not (meaning or transfer):
            raise Unknown("the emulator does not know this instruction")
        instruction = Instruction(row, address, self.wave)
        guard = instruction.values[GUARD] if row[GUARD] != PT or row[GUARD_NEGATED] else None
        step = self._steps[address] = instruction, meaning, transfer, guard, bool(row[GUARD_NEGATED]), is_uniform
        return step

    def _unblock(self) -> None:
        self.wave.convergence.give_up_joining()
        if not self.wave.paths:
            lane, following = self.wave.convergence.first_sleeper()
            self._address = following - INSTRUCTION_BYTES
            raise Fault("deadlock: it waits for threads that will never come", lane)

    def _where(self) -> str:
        place = self.wave.launch.program.place(self._address)
        text = f"{place.word:#034x}" if FORMS[place.row[FORM]] is UNKNOWN else show(place.row, place.offset)
        return f"{place.function.name}+{place.offset:#x} ({text})"
