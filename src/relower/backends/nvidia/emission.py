"""Lay the blocks out as assembly, and hand that to the scheduler and the encoder that ported code goes through."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from relower.arch import Target
from relower.backends.nvidia.code import Chunk, Code, Register, Step, spell
from relower.backends.nvidia.natives import DESCRIPTOR, SCRATCH
from relower.backends.nvidia.operands import negated
from relower.errors import Reason, Refused
from relower.sass.access import accesses
from relower.sass.columns import FORM, INSTRUCTION_BYTES, OFFSET, ORIGIN, WRITE_SIGNAL, Rows
from relower.sass.forms import FORMS
from relower.sass.schedule import flow
from relower.sass.schedule.scoreboards import assign_scoreboards
from relower.sass.schedule.stalls import assign_stalls
from relower.sass.syntax import Trait
from relower.sass.text import parse

_LONGEST_GUARDED = 7  # steps; a divergent branch around them costs three of its own
# The stalls that ptxas gives instructions whose effects are not in registers. All others get theirs later.
_STALLS = dict.fromkeys(("BRA", "BSYNC", "BREAK", "EXIT", "BPT", "CALL", "NANOSLEEP"), "5+") | {
    "ERRBAR": "0",
    "CCTL": "2+",
}
_STALLS |= dict.fromkeys(("BAR", "MEMBAR", "CGAERRBAR", "WARPSYNC"), "6+")
_LOADS, _LOAD_BOARDS = ("LDG", "LD", "LDL", "TEX", "TLD"), (3, 4, 5)
_RUN_GAP = 3  # instructions


@dataclass(frozen=True)
class _Line:
    text: str
    guard: str = ""
    target: Chunk | None = None
    past: int = 0  # instructions after the target's first, or without a target after this one
    source: str = ""


def emit(code: Code, machine: Target) -> Rows:
    lines, starts = _lay_out(code, machine)
    rows = np.array([_parse(line, machine) for line in lines], np.int32)
    rows[:, ORIGIN] = np.arange(len(rows))
    # ptxas ends every function with a branch to itself.
    aims = {at: starts[line.target] + line.past for at, line in enumerate(lines) if line.target}
    aims |= {at: at + line.past for at, line in enumerate(lines) if line.past and not line.target}
    aims[len(rows) - 1] = len(rows) - 1
    sources, targets = np.array(list(aims)), np.array(list(aims.values()))
    jumps = np.array([FORMS[form].has(Trait.JUMPS) for form in rows[sources, FORM]])
    bounds, used = np.array([0, len(rows)]), accesses(rows)
    graph = flow.build(rows, bounds, flow.Edges(sources[jumps], targets[jumps]))
    _spread_loads(rows)
    assign_scoreboards(rows, used, bounds, graph, machine.timing, safe=False)
    rows, places = assign_stalls(rows, used, machine, safe=False)
    rows[places[sources], OFFSET] = (places[targets] - places[sources] - 1) * INSTRUCTION_BYTES
    return rows


def _spread_loads(rows: Rows) -> None:
    """Give each run of loads from memory the next scoreboard, so that a wait for one run is none for the next."""
    boards, board, last = cycle(_LOAD_BOARDS), 0, -_RUN_GAP
    for at, form in enumerate(rows[:, FORM]):
        if FORMS[form].mnemonic in _LOADS:
            board, last = next(boards) if at - last >= _RUN_GAP else board, at
            rows[at, WRITE_SIGNAL] = board


def _parse(line: _Line, machine: Target) -> Rows:
    stall = _STALLS.get(line.text.split(" ")[0].split(".")[0], "1+")
    guard = f"@{line.guard} " if line.guard else ""
    try:
        return parse(f"[------ -- -- {stall}] {guard}{line.text}", machine.isa)
    except ValueError:
        raise Refused(Reason.UNSUPPORTED_IR, f"{machine.name} has no instruction {line.text}: {line.source}") from None


def _prologue(code: Code, machine: Target) -> list[str]:
    """Each uniform register is written once, before any lanes can part."""
    lines = [f"LDC R1, c[0x0][{machine.bank0.stack_pointer:#x}]"]
    if any(DESCRIPTOR in step.text for step in code.steps()):
        lines.append(f"{machine.isa.uniform_load}.64 {DESCRIPTOR}, c[0x0][{machine.bank0.descriptor:#x}]")
    for (bank, offset), register in code.handles.items():
        lines += [f"{machine.isa.uniform_load} UR{register}, c[{bank:#x}][{offset:#x}]", f"UMOV UR{register + 1}, URZ"]
    if any("R2UR" in step.text for step in code.steps()):
        lines.append(f"UMOV UR{SCRATCH + 1}, URZ")
    if code.frame_size:
        lines.append(f"IADD3 R1, PT, PT, R1, {-code.frame_size:#x}, RZ")
    return lines


def _lay_out(code: Code, machine: Target) -> tuple[list[_Line], dict[Chunk, int]]:
    for chunk in code.chunks:
        chunk.successors = [_past_empty(each) for each in chunk.successors]
    guarded = _guard_short_arms(code)
    wanted = {code.chunks[0], *(each for chunk in code.chunks for each in chunk.successors)}
    chunks = [chunk for chunk in code.chunks if chunk is code.chunks[0] or (chunk in wanted and not _exits(chunk))]
    lines, starts = list(map(_Line, _prologue(code, machine))), {}
    for chunk, following in zip(chunks, [*chunks[1:], None], strict=True):
        starts[chunk] = len(lines)
        if chunk.closes is not None:
            lines.append(_Line(f"BSYNC{chunk.closes}"))
        steps = chunk.steps[:-1] if len(chunk.successors) == 2 else chunk.steps
        lines += [line for step in steps for line in _lines(step, guarded.get(step, ""))]
        lines += [_Line(f"BSSY{barrier}, 0x0", target=end, past=1) for barrier, end in chunk.opens]
        lines += _leave(chunk, following)
    return [*lines, _Line("BRA 0x0")], starts


def _lines(step: Step, guard: str) -> Iterator[_Line]:
    for text in filter(None, spell(step).split("; ")):
        own, text = text[1:].split(" ", 1) if text.startswith("@") else (guard, text)
        text, _, distance = text.partition("#")
        yield _Line(text + "0x0" * bool(distance), own, past=int(distance or 0), source=step.line)


def _exits(chunk: Chunk) -> bool:
    return not chunk.steps and not chunk.successors and chunk.closes is None


def _past_empty(chunk: Chunk) -> Chunk:
    seen = set()
    while not (chunk.steps or chunk.opens or chunk in seen) and chunk.closes is None and chunk.successors:
        seen.add(chunk)
        chunk = chunk.successors[0]
    return chunk


def _guards(branch: Step) -> list[str]:
    """Of the first and of the second successor."""
    return [spell(Step("{0}", [each])) for each in (branch.operands[0], negated(branch.operands[0]))]


def _leave(chunk: Chunk, following: Chunk | None) -> list[_Line]:
    if not chunk.successors:
        return [_Line("EXIT")]
    guards = _guards(chunk.steps[-1]) if len(chunk.successors) == 2 else [""]
    ways = sorted(zip(guards, chunk.successors, strict=True), key=lambda way: (way[1] is following, not _exits(way[1])))
    ways[-1] = ("", ways[-1][1])
    return [
        _Line("EXIT", guard) if _exits(to) else _Line("BRA 0x0", guard, to)
        for guard, to in ways
        if guard or to is not following
    ]


def _guard_short_arms(code: Code) -> dict[Step, str]:
    """Where a branch only skips or chooses between a few steps, run those under its predicate."""
    entries = Counter(each for chunk in code.chunks for each in chunk.successors)
    guarded: dict[Step, str] = {}
    for chunk in code.chunks:
        if len(set(chunk.successors)) != 2 or not isinstance(predicate := chunk.steps[-1].operands[0], Register):
            continue
        arms = [each if entries[each] == 1 and _can_guard(each, predicate) else None for each in chunk.successors]
        ends = {arm.successors[0] if arm else each for arm, each in zip(arms, chunk.successors, strict=True)}
        if len(ends) != 1 or sum(len(arm.steps) for arm in arms if arm) > _LONGEST_GUARDED:
            continue
        (end,) = ends
        for arm, guard in zip(arms, _guards(chunk.steps.pop()), strict=True):
            if arm:
                guarded |= dict.fromkeys(arm.steps, guard)
                chunk.steps += arm.steps
                arm.successors = []
        chunk.successors = [end]
        if entries[end] == 2 and any(closer is end for _, closer in chunk.opens):
            chunk.opens, end.closes = [each for each in chunk.opens if each[1] is not end], None
    return guarded


def _can_guard(arm: Chunk, predicate: Register) -> bool:
    return (
        len(arm.successors) == 1
        and not arm.opens
        and arm.closes is None
        and not any("; " in step.text or (step.access and step.access.is_ordered) for step in arm.steps)
        and not any(
            each.virtual.is_predicate and each.virtual.number == predicate.virtual.number
            for step in arm.steps
            for each in step.results
        )
    )
