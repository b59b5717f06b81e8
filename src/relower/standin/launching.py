"""Run a kernel; and if it is a port, its source before it, on the same memory."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from relower.device import Shape
from relower.emulate.sass.instruction import Unknown
from relower.emulate.sass.lanes import FailedAssertion, Misaligned, Stray, Values
from relower.emulate.sass.program import Program
from relower.errors import BadInput, Reason, Refused
from relower.jobs.names import counted
from relower.standin.context import Context, Kernel
from relower.standin.findings import Difference, Fault
from relower.standin.status import Status

_STATUSES: dict[type, Status] = {
    Stray: Status.ILLEGAL_ADDRESS,
    Misaligned: Status.MISALIGNED_ADDRESS,
    FailedAssertion: Status.ASSERT,
    Unknown: Status.ILLEGAL_INSTRUCTION,
}


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    grid: Shape
    block: Shape
    arguments: Sequence[bytes]
    shared: int
    cooperative: bool


@dataclass(frozen=True)
class _Outcome:
    printed: list[str]
    fault: Refused | None


def run(c: Context, launch: Launch) -> None:
    """A fault shows in the calls that follow, as on a card."""
    kernel, findings, settled = launch.kernel, c.findings, c.options.settled
    wanted = c.options.compare and kernel.module.origin == "ported"
    if settled is not None and (kernel.name in settled or findings.compared[kernel.build]):
        wanted = False
    source = kernel.module.source if wanted else None
    if wanted and not source:
        findings.note("some ports are not compared: their source is not in the same fatbin")
    c.launches += 1
    with c.memory.launching():
        outcome = _compare(c, launch, source) if source else _execute(c, launch, kernel.module.program)
    with findings.lock:
        findings.launches[kernel.build] += 1
        findings.compared[kernel.build] += source is not None
    if outcome.printed:
        c.process.print("".join(outcome.printed))
    if outcome.fault:
        _spoil(c, kernel, outcome.fault)


def _execute(c: Context, launch: Launch, program: Program) -> _Outcome:
    emulator, fault = c.emulator, None
    emulator.printed = []
    try:
        name, shared, cooperative = launch.kernel.name, launch.shared, launch.cooperative
        emulator.launch(
            program, name, launch.grid, launch.block, launch.arguments, shared=shared, cooperative=cooperative
        )
    except Refused as refusal:
        fault = refusal
    return _Outcome(emulator.printed, fault)


def _spoil(c: Context, kernel: Kernel, fault: Refused) -> None:
    cause = fault.__cause__
    c.fault = _STATUSES.get(type(cause), Status.LAUNCH_FAILED)
    if isinstance(cause, FailedAssertion) and cause.position:
        block, thread = (",".join(map(str, each)) for each in cause.position)
        text = f"{cause.place}: block: [{block}], thread: [{thread}] Assertion `{cause.condition}` failed.\n"
        c.process.print(text, is_error=True)
    c.findings.fault(Fault(kernel.name, c.fault.runtime_name, fault.detail.removeprefix(kernel.name)))


def _compare(c: Context, launch: Launch, source: Program) -> _Outcome:
    """The port's stores are the ones that stay."""
    theirs, their_pages = _rehearse(c, launch, source)
    with c.memory.journal() as before:
        ours = _execute(c, launch, launch.kernel.module.program)
    difference = Difference(launch.kernel.name, c.launches, "")
    if ours.fault or theirs.fault:
        if type(ours.fault and ours.fault.__cause__) is not type(theirs.fault and theirs.fault.__cause__):
            detail = theirs.fault.detail.removeprefix(launch.kernel.name) if theirs.fault else "none"
            c.findings.differ(replace(difference, detail=f"they do not fault alike; the source's fault: {detail}"))
    elif found := _first_difference(c, launch, before | their_pages, difference):
        c.findings.differ(found)
    elif sorted(ours.printed) != sorted(theirs.printed):
        c.findings.differ(replace(difference, detail="they print different text"))
    return ours


def _rehearse(c: Context, launch: Launch, source: Program) -> tuple[_Outcome, dict[int, Values]]:
    """Run the source, and undo that. Also gives the pages that it stored to, as it left them."""
    buffers, ported = c.emulator.memory, launch.kernel.module.program.pointers
    # Code lies elsewhere in a port, so the variables that start as pointers to functions differ.
    swaps = {at: (ported[at], own) for at, own in source.pointers.items() if ported.get(at, own) != own}
    with c.emulator.rehearsal(), c.memory.journal() as before:
        _swap(c, swaps)
        try:
            outcome = _execute(c, launch, source)
        except BadInput as error:  # the port's registers or shared memory let it take a launch that the source does not
            outcome = _Outcome([], Refused(Reason.MACHINE_FAULT, str(error)))
        _swap(c, {at: (new, old) for at, (old, new) in swaps.items()})
        after = {page: buffers.page(page).copy() for page in before}
        for page, content in before.items():
            buffers.page(page)[:] = content
    return outcome, after


def _swap(c: Context, swaps: dict[int, tuple[bytes, bytes]]) -> None:
    for address, (old, new) in swaps.items():
        c.memory.touch(np.array([address]), True)
        if (cell := c.emulator.memory.span(address, len(old))).tobytes() == old:
            cell[:] = np.frombuffer(new, np.uint8)


def _first_difference(c: Context, launch: Launch, expected: dict[int, Values], blank: Difference) -> Difference | None:
    buffers, count, first = c.emulator.memory, 0, None
    for page in sorted(expected):
        ours, theirs = buffers.page(page), expected[page]
        if len(ours) == len(theirs) and len(wrong := np.flatnonzero(ours != theirs)):  # else the kernel freed it
            first, count = first or (page + int(wrong[0]), ours[wrong[0]], theirs[wrong[0]]), count + len(wrong)
    if not first or not (buffer := buffers.buffer_at(first[0])):
        return None
    (address, our_byte, their_byte), (start, size) = first, buffer
    detail = (
        f"byte {address - start:,} of the buffer of {counted(size, 'byte')} at {start:#x}"
        f"{_by_argument(launch, start, address)} is {our_byte:#04x}, not {their_byte:#04x}; {count:,} in all differ"
    )
    return replace(blank, detail=detail, buffer=start, byte=address - start, differing_bytes=count)


def _by_argument(launch: Launch, start: int, address: int) -> str:
    """Allocators cut many arrays from one buffer, so the nearest pointer says more."""
    pointers = [
        (address - pointer, number)
        for number, argument in enumerate(launch.arguments)
        for (pointer,) in struct.iter_unpack("Q", argument[: len(argument) & -8])
        if start <= pointer <= address
    ]
    return " (byte {:,} from a pointer in argument {})".format(*min(pointers)) if pointers else ""
