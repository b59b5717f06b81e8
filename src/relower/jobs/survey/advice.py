"""What may still go wrong with a file after a port, as far as its images and strings show."""

from collections import Counter
from collections.abc import Iterator

from relower.arch import ARCHITECTURES
from relower.containers.activity import Activity
from relower.containers.binary import Binary
from relower.jobs.names import counted, demangled, shortened
from relower.jobs.survey.choice import Choice
from relower.jobs.survey.gpu_files import GpuFile, nvidia_product
from relower.jobs.survey.plan import FileStatus, Plan
from relower.jobs.survey.support import architectures

_MOST_NAMED = 5

# Every warning ends in something to do.
COMPARE = "compare its results with those of a supported card"
IF_TURNED_AWAY = "if it turns the card away, edit that check or upgrade it"
IF_IT_FAILS = 'if it fails with "no kernel image", upgrade or rebuild it'

# Left in a library by the usual checks of a card's generation, mostly as the text of a failed assertion.
_GENERATION_CHECKS = (b"is_sm8", b"only supports Ampere", b"Unsupported GPU arch", b"Unsupported compute capability")
_ASKS_FOR_SHARED = (b"FuncSetAttribute",)  # the only way to more than 48 KiB


def warnings(plan: Plan) -> list[str]:
    binary = plan.file.binary
    if binary is None:
        return []
    found = list(_about_other_code(plan, binary))
    if plan.status == FileStatus.PORTED:
        if native := sum(bool(each.theirs) for each in plan.supports):
            share = f"{native:,} of its {len(plan.supports):,} fatbins have code for {plan.target.name} already"
            found.append(f"{share}; the others may be meant only for older cards; {COMPARE}")
        if stamps := [each.stamps[0] for each in plan.work if each.stamps]:
            found.append(
                f"{counted(len(stamps), 'fatbin')} with {stamps[0].name} code will get only a new stamp; "
                f"host code that asks for exactly sm_{stamps[0].sm} would still turn the card down; {IF_IT_FAILS}"
            )
        found += [*_about_ptx(plan), *_about_host_code(plan, binary)]
    return found


def empty_kernels(choice: Choice) -> Iterator[str]:
    """Host code that asks for the card's generation may launch them on a newer card, and they then do nothing."""
    homes: Counter[str] = Counter()
    elsewhere = []
    for support, images in choice.work.items():
        contents = support.file.contents
        translated = {} if support.stamps else contents.in_all(images)
        for name in (name for name, body in translated.items() if body == Activity.EMPTY):
            if all(contents.kernels(image).get(name, Activity.EMPTY) == Activity.EMPTY for image in support.sources):
                homes[demangled(name)] += 1
            else:
                elsewhere.append(demangled(name))
    everywhere = [name for name, count in homes.items() if count == 1 or not name.endswith("()")]  # the rest are probes
    for names, where in ((everywhere, "every source"), (elsewhere, f"the code that an sm_{choice.card} card loads")):
        if names:
            some = "; ".join(map(shortened, names[:_MOST_NAMED]))
            if len(names) > _MOST_NAMED:
                some += f"; and {len(names) - _MOST_NAMED:,} more, which --report marks as stubs"
            yield f"{counted(len(names), 'kernel')} empty in {where}, which host code may pick on a newer card: {some}"


def nvidia_needs(files: list[GpuFile], plans: list[Plan]) -> list[str]:
    """NVIDIA's libraries that come with these files or that they link against. Each must support the card itself."""
    names = [file.name for file in files] + needed_libraries(files)
    static = {product for each in plans for product in each.products}
    return sorted(static | {product for name in names if (product := nvidia_product(name))}, key=str.lower)


def needed_libraries(files: list[GpuFile]) -> list[str]:
    return [name for file in files if file.binary and file.binary.host for name in file.binary.host.needed]


def _about_other_code(plan: Plan, binary: Binary) -> Iterator[str]:
    unread = sum(not image.is_readable for fatbin in binary.fatbins for image in fatbin.images)
    if unread:
        yield f"{counted(unread, 'image')} of LTO IR or of an unknown kind left unread; {IF_IT_FAILS}"
    if plan.status == FileStatus.CLOSED:
        return
    card = plan.target.name
    if plan.prebuilt:
        stuck = sum(not each.theirs and not each.ptx for each in plan.prebuilt)
        left = f"{counted(len(plan.prebuilt), 'fatbin')} of NVIDIA's {' and '.join(plan.products)} left alone"
        yield f"linked statically: {left}" + f", {stuck:,} with no code for {card}" * bool(stuck) + f"; {IF_IT_FAILS}"
    if binary.bare_cubins:
        names = ", ".join(f"sm_{sm}{suffix}" for sm, suffix in sorted(set(binary.bare_cubins)))
        fate = f"none runs on {card}" if plan.stuck_cubins else "host code picks among them"
        fate += f"; {IF_IT_FAILS}"
        yield f"{counted(len(binary.bare_cubins), 'bare cubin')} ({names}) outside any fatbin cannot be ported; {fate}"
    if plan.stuck_strays:
        count = counted(len(plan.stuck_strays), "fatbin")
        yield f"{count} with no wrapper had no room, and will not run on {card}; {IF_IT_FAILS}"
    idle = [each for each in plan.supports if each not in plan.work and not each.runs]
    if idle and plan.status in (FileStatus.PORTED, FileStatus.NATIVE, FileStatus.PTX):
        yield f"{counted(len(idle), 'fatbin')} with only {architectures(idle)} will not run on {card}; {IF_IT_FAILS}"
    for fault in dict.fromkeys(fault for each in plan.supports + plan.strays if (fault := each.ptx_fault)):
        yield f"{fault}; {'use the port' if plan.work else IF_IT_FAILS}"


def _about_ptx(plan: Plan) -> Iterator[str]:
    if old := [each.ptx for each, images in plan.work.items() if each.ptx and each.ptx_is_older(images)]:
        newest = max(map(plan.file.contents.ptx, old), key=lambda ptx: ptx.sm)
        doubt = f"its PTX ({newest.name}) is older than its machine code and may hold stubs"
        yield f"{doubt}, so it is not relied on; use the port"


def _about_host_code(plan: Plan, binary: Binary) -> Iterator[str]:
    if binary.host is None:
        return
    target, sources = plan.target, (ARCHITECTURES[image.sm] for image in plan.choices[0].images)
    source = max(sources, key=lambda each: each.limits.shared_kib)
    had, has = source.limits.shared_kib, target.limits.shared_kib
    if target.card.processor not in (None, binary.host.processor):
        clash = f"it is built for {binary.host.processor}, and {target.name} comes only with {target.card.processor}"
        yield f"{clash}; look for another build"
    found = binary.mentions(_GENERATION_CHECKS + _ASKS_FOR_SHARED)
    if checks := sorted(found.intersection(_GENERATION_CHECKS)):
        yield f"heuristic: it may check the card's generation ({checks[0].decode()!r}); {IF_TURNED_AWAY}"
    if found.intersection(_ASKS_FOR_SHARED) and had > has:
        yield (
            f"heuristic: its kernels may ask for the {had} KiB of shared memory that {source.name} has; "
            f"on {target.name} a launch with more than {has} KiB fails; if one does, choose smaller tiles or heads"
        )
