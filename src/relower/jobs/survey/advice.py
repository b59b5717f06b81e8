"""What may still go wrong with a file after a port, as far as its headers and strings show."""

from collections.abc import Iterator

from relower.containers.binary import Binary
from relower.containers.fatbin import PTX
from relower.jobs.cards import PROCESSOR, SHARED_KIB
from relower.jobs.names import counted
from relower.jobs.survey.gpu_files import GpuFile, nvidia_product
from relower.jobs.survey.plan import Plan, Status, architectures, runs_on, support

# Left in a library by the usual checks of a card's generation, mostly as the text of a failed assertion.
_GENERATION_CHECKS = (b"is_sm8", b"only supports Ampere", b"Unsupported GPU arch", b"Unsupported compute capability")
_ASKS_FOR_SHARED = (b"FuncSetAttribute",)  # the only way to more than 48 KiB


def warnings(plan: Plan) -> list[str]:
    binary = plan.file.binary
    if binary is None:
        return []
    found = list(_about_other_code(plan, binary))
    if plan.status == Status.PORTED:
        if native := sum(bool(each.theirs) for each in plan.supports):
            share = f"{native:,} of its {len(plan.supports):,} fatbins have code for {plan.target.name} already"
            found.append(f"{share}; the others may be meant only for older cards")
        found += [*_about_ptx(plan), *_about_host_code(plan, binary)]
    return found


def nvidia_needs(files: list[GpuFile]) -> list[str]:
    """NVIDIA's libraries that come with these files or that they link against. Each must support the card itself."""
    names = [file.name for file in files] + needed_libraries(files)
    return sorted({product for name in names if (product := nvidia_product(name))}, key=str.lower)


def needed_libraries(files: list[GpuFile]) -> list[str]:
    return [name for file in files if file.binary and file.binary.host for name in file.binary.host.needed]


def _about_other_code(plan: Plan, binary: Binary) -> Iterator[str]:
    unread = sum(not image.is_readable for fatbin in binary.fatbins for image in fatbin.images)
    if unread:
        yield f"{counted(unread, 'image')} of LTO IR or of an unknown kind left unread"
    if plan.status not in (Status.PORTED, Status.NATIVE, Status.PTX):
        return
    idle = [each for each in plan.supports if not each.runs and not (each.sources and plan.status == Status.PORTED)]
    if idle:
        yield f"{counted(len(idle), 'fatbin')} with only {architectures(idle)} will not run on {plan.target.name}"
    strays = [support(fatbin, plan.target, lambda _: None) for fatbin in binary.strays]
    if stuck := sum(bool(stray.sources) and not stray.runs for stray in strays):
        yield f"{counted(stuck, 'fatbin')} with no wrapper cannot be moved, and will not run on {plan.target.name}"


def _about_ptx(plan: Plan) -> Iterator[str]:
    images = [image for each in plan.work if not each.has_ptx for image in each.fatbin.images]
    if old := [image for image in images if image.kind == PTX and runs_on(image, plan.target)]:
        newest = max(old, key=lambda image: image.sm)
        yield f"its PTX ({newest.name}) is older than its machine code and may hold stubs, so it is not relied on"


def _about_host_code(plan: Plan, binary: Binary) -> Iterator[str]:
    if binary.host is None:
        return
    target, source = plan.target, plan.sources[0]
    if PROCESSOR.get(target.sm, binary.host.processor) != binary.host.processor:
        yield f"it is built for {binary.host.processor}, and {target.name} comes only with {PROCESSOR[target.sm]}"
    found = binary.mentions(_GENERATION_CHECKS + _ASKS_FOR_SHARED)
    if checks := sorted(found.intersection(_GENERATION_CHECKS)):
        yield f"heuristic: it may check the card's generation ({checks[0].decode()!r}), which a port cannot cure"
    if found.intersection(_ASKS_FOR_SHARED) and SHARED_KIB[source] > SHARED_KIB[target.sm]:
        yield (
            f"heuristic: its kernels may ask for the {SHARED_KIB[source]} KiB of shared memory that sm_{source} has; "
            f"on {target.name} a launch with more than {SHARED_KIB[target.sm]} KiB fails"
        )
