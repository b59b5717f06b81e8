"""Colour the virtual registers. What does not fit is made again or goes to the stack; a predicate, to a register."""

from collections import Counter, defaultdict

from relower.backends.nvidia.code import MOVE, MOVE_64, Code, Register, Step, Virtual, fresh
from relower.backends.nvidia.liveness import Liveness
from relower.backends.nvidia.natives import size_suffix
from relower.backends.nvidia.storage import round_up
from relower.errors import Reason, Refused
from relower.sass.columns import PT, STACK_POINTER

_WORD = 4  # bytes
_SPARE = 8  # registers that may be spent to save waits
_FREE = 30  # with no more than these, a multiprocessor holds all the warps that it can


def allocate_registers(code: Code, registers: int) -> None:
    """Use only the first `registers`."""
    while not _fits(code, registers):
        liveness = Liveness(code)
        worth = _worth(code, liveness)
        order = sorted(
            liveness.starts, key=lambda each: (each.can_spill, -worth[each] if each.can_spill else -each.size)
        )
        if not (left := _colour(order, liveness, liveness.conflicts(), registers)):
            return
        if not all(each.can_spill for each in left):
            raise Refused(Reason.NO_FREE_REGISTER, f"{registers} registers are too few")
        _spill(code, [each for each in left if each.is_predicate] or left)


def used_registers(code: Code) -> int:
    ends = ((each.number or 0) + each.size for each in code.virtuals() if not each.is_predicate)
    return max([STACK_POINTER + 1, *ends])


def _fits(code: Code, registers: int) -> bool:
    liveness = Liveness(code)
    conflicts, order = liveness.conflicts(), sorted(liveness.starts, key=lambda each: -each.size)
    if _colour(order, liveness, conflicts, registers):
        return False
    spare = min(registers, max(used_registers(code) + _SPARE, _FREE))
    if _colour(order, liveness, liveness.with_late_reads(conflicts), spare):
        _colour(order, liveness, conflicts, registers)
    return True


def _colour(order: list[Virtual], liveness: Liveness, conflicts: list[int], registers: int) -> list[Virtual]:
    """Give each the lowest registers that are free. Return those that got none."""
    held, barred = ([[0] * registers, [0] * PT] for _ in range(2))
    held[False][STACK_POINTER] = barred[False][STACK_POINTER] = -1
    for virtual in order:
        occupants, enemies, start = held[virtual.is_predicate], barred[virtual.is_predicate], liveness.starts[virtual]
        words, virtual.number = list(enumerate(range(start, start + virtual.size))), None
        for base in range(0, len(occupants) - virtual.size + 1, virtual.size):
            if not any(conflicts[word] & occupants[base + n] or enemies[base + n] >> word & 1 for n, word in words):
                virtual.number = base
                for n, word in words:
                    occupants[base + n] |= 1 << word
                    enemies[base + n] |= conflicts[word]
                break
    return [virtual for virtual in order if virtual.number is None]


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


def _worth(code: Code, liveness: Liveness) -> dict[Virtual, float]:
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


def _spill(code: Code, virtuals: list[Virtual]) -> None:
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
            before.append(Step(text, [stand_in], 1))
    for at, result in enumerate(step.operands[: step.writes]):
        if isinstance(result, Register) and result.virtual in homes:
            step.operands[at] = stand_in = fresh(result.size, is_predicate=result.virtual.is_predicate, can_spill=False)
            if isinstance(home := homes[result.virtual], Register):
                after.append(Step("SEL {0}, RZ, 0x1, !{1}", [home, stand_in], 1))
            else:
                text = f"STL{size_suffix(_WORD * result.size)} [R1+{home + _WORD * result.first:#x}], {{0}}"
                after.append(Step(text, [stand_in]))
    return [*before, step, *after]


def _is_in(operand: object, virtual: Virtual) -> bool:
    return isinstance(operand, Register) and operand.virtual is virtual
