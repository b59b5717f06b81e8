"""What has no register is made again or goes to the stack; a predicate goes to a register."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from relower.backends.nvidia.code import MOVE, MOVE_64, Code, Register, Step, Virtual, fresh
from relower.backends.nvidia.liveness import Liveness
from relower.backends.nvidia.natives import size_suffix
from relower.backends.nvidia.storage import round_up

_WORD = 4  # bytes


def _recipes(code: Code) -> dict[Virtual, Step]:
    """The registers that hold one constant, and the step that makes it."""
    writers = defaultdict(list)
    for step in code.steps():
        for register in step.results:
            writers[register.virtual].append(step)
    return {
        virtual: step
        for virtual, (step, *others) in writers.items()
        if not others and not step.sources and (step.text in (MOVE, MOVE_64) or step.text.startswith("LDC"))
        if step.results[0].size == virtual.size
    }


def worth(code: Code, liveness: Liveness) -> dict[Virtual, float]:
    """What a register saves, for each step that it is taken."""
    uses, spans, recipes = Counter[Virtual](), Counter[Virtual](), _recipes(code)
    for chunk in code.chunks:
        through = liveness.live_in[chunk], liveness.live_out[chunk]
        firsts = {v: 0 for v, start in liveness.starts.items() if through[0] >> start & (1 << v.size) - 1}
        lasts = {}
        for at, step in enumerate(chunk.steps):
            for register in (*step.results, *step.sources):
                uses[register.virtual] += 8 ** min(chunk.depth, 5)
                firsts.setdefault(register.virtual, at)
                lasts[register.virtual] = at
        for virtual, first in firsts.items():
            stays = through[1] >> liveness.starts[virtual] & (1 << virtual.size) - 1
            spans[virtual] += (len(chunk.steps) if stays else lasts.get(virtual, first)) - first
    return {each: uses[each] / (spans[each] + 1) / (4 if each in recipes else 1) for each in liveness.starts}


def spill(code: Code, virtuals: list[Virtual]) -> None:
    recipes = {virtual: step for virtual, step in _recipes(code).items() if virtual in virtuals}
    homes: dict[Virtual, Register | int] = {}
    for virtual in virtuals:
        if virtual.is_predicate:
            homes[virtual] = fresh()
        elif virtual not in recipes:
            homes[virtual] = start = round_up(code.frame_size, _WORD * virtual.size)
            code.frame_size = start + _WORD * virtual.size
    dropped = set(recipes.values())
    for chunk in code.chunks:
        chunk.steps = [new for step in chunk.steps if step not in dropped for new in _around(step, homes, recipes)]


def _around(step: Step, homes: dict[Virtual, Register | int], recipes: dict[Virtual, Step]) -> list[Step]:
    """The step on short-lived registers, between what fills and what saves them."""
    before, after = [], []
    for virtual in dict.fromkeys(each.virtual for each in step.sources):
        if virtual not in homes and virtual not in recipes:
            continue
        # Parts that one step reads stay side by side.
        places = [at for at, each in enumerate(step.operands) if at >= step.writes and _is_in(each, virtual)]
        parts = [each for each in step.sources if each.virtual is virtual]
        first, size = (0, virtual.size) if virtual in recipes or len({p[1:3] for p in parts}) > 1 else parts[0][1:3]
        stand_in = fresh(size, is_predicate=virtual.is_predicate, can_spill=False)
        for at, part in zip(places, parts, strict=True):
            step.operands[at] = part._replace(virtual=stand_in.virtual, first=part.first - first)
        if virtual in recipes:
            before.append(Step(recipes[virtual].text, [stand_in, *recipes[virtual].operands[1:]], 1))
        elif isinstance(home := homes[virtual], Register):
            before.append(Step("ISETP.NE.AND {0}, PT, {1}, RZ, PT", [stand_in, home], 1))
        else:
            text = f"LDL{size_suffix(_WORD * size)} {{0}}, [R1+{home + _WORD * first:#x}]"
            before.append(Step(text, [stand_in], 1, slot=_slot(home, first, size)))
    for at, result in enumerate(step.operands[: step.writes]):
        if isinstance(result, Register) and result.virtual in homes:
            step.operands[at] = stand_in = fresh(result.size, is_predicate=result.virtual.is_predicate, can_spill=False)
            if isinstance(home := homes[result.virtual], Register):
                after.append(Step("SEL {0}, RZ, 0x1, !{1}", [home, stand_in], 1))
            else:
                text = f"STL{size_suffix(_WORD * result.size)} [R1+{home + _WORD * result.first:#x}], {{0}}"
                after.append(Step(text, [stand_in], slot=_slot(home, result.first, result.size)))
    return [*before, step, *after]


def _slot(home: int, first: int, size: int) -> range:
    return range(home // _WORD + first, home // _WORD + first + size)


def _is_in(operand: object, virtual: Virtual) -> bool:
    return isinstance(operand, Register) and operand.virtual is virtual


def reuse_reloads(code: Code, registers: int) -> None:
    """Keep a word that was just saved or reloaded until its next reload, the nearest first, while registers last.

    The chunks get new lists of new steps.
    """
    liveness = Liveness(code)
    for chunk in code.chunks:
        live, pressure = liveness.live_out[chunk], np.zeros(len(chunk.steps), int)
        for at, step in reversed(list(enumerate(chunk.steps))):
            written, read = liveness.masks[step]
            pressure[at] = ((live | written) & ~liveness.predicates).bit_count()
            live = live & ~written | read
        last, gaps = dict[int, int](), []
        for at, step in enumerate(chunk.steps):
            earlier = {last.get(word) for word in step.slot}
            if step.writes and len(earlier) == 1 and (start := earlier.pop()) is not None:
                gaps += [(start, at)] * (chunk.steps[start].slot == step.slot)
            last |= dict.fromkeys(step.slot, at)
        sources = {}
        for start, end in sorted(gaps, key=lambda gap: gap[1] - gap[0]):
            size = len(chunk.steps[end].slot)
            if pressure[start:end].max() + size <= registers and not any(s.is_call for s in chunk.steps[start:end]):
                pressure[start:end] += size
                sources[end] = start
        renamed: dict[Virtual, Virtual] = {}
        for end, start in sorted(sources.items()):
            held, reloaded = (
                (each.results or each.sources)[0].virtual for each in (chunk.steps[start], chunk.steps[end])
            )
            renamed[reloaded] = renamed.get(held, held)
        chunk.steps = [_renamed(step, renamed) for at, step in enumerate(chunk.steps) if at not in sources]


def _renamed(step: Step, names: dict[Virtual, Virtual]) -> Step:
    operands = [
        each._replace(virtual=names.get(each.virtual, each.virtual)) if isinstance(each, Register) else each
        for each in step.operands
    ]
    return replace(step, operands=operands)
