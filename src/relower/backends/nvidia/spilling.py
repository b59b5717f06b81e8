"""What has no register is made again or goes to the stack; a predicate goes to a register."""

from collections import Counter, defaultdict, deque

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
            before.append(Step(text, [stand_in], 1, slot=home))
    for at, result in enumerate(step.operands[: step.writes]):
        if isinstance(result, Register) and result.virtual in homes:
            step.operands[at] = stand_in = fresh(result.size, is_predicate=result.virtual.is_predicate, can_spill=False)
            if isinstance(home := homes[result.virtual], Register):
                after.append(Step("SEL {0}, RZ, 0x1, !{1}", [home, stand_in], 1))
            else:
                text = f"STL{size_suffix(_WORD * result.size)} [R1+{home + _WORD * result.first:#x}], {{0}}"
                after.append(Step(text, [stand_in], slot=home))
    return [*before, step, *after]


def _is_in(operand: object, virtual: Virtual) -> bool:
    return isinstance(operand, Register) and operand.virtual is virtual


def reload_early(steps: list[Step], ahead: int) -> list[Step]:
    """Move each reload up to where the one `ahead` before it stood, but not past a save to its slot."""
    moved: dict[int, list[Step]] = defaultdict(list)
    recent, saved = deque([0], maxlen=ahead), dict[int, int]()
    for at, step in enumerate(steps):
        if step.slot is not None and step.writes:
            moved[max(recent[0], saved.get(step.slot, 0))].append(step)
            recent.append(at)
        else:
            moved[at].append(step)
            if step.slot is not None:
                saved[step.slot] = at + 1
    return [step for at in sorted(moved) for step in moved[at]]
