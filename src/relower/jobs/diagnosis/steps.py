"""A prescription as the steps that a user is shown."""

from dataclasses import dataclass
from enum import StrEnum

from relower.jobs.diagnosis.prescription import Prescription
from relower.jobs.names import counted


class Action(StrEnum):
    """The values appear in reports."""

    RECOVER = "recover"
    PORT = "port"
    UPGRADE = "upgrade"
    INSTALL = "install"
    RELAX = "relax"


@dataclass(frozen=True)
class Step:
    action: Action
    package: str | None
    text: str
    status: str = "planned"  # or "done", or "failed"
    result: str = ""


def steps_of(prescription: Prescription) -> list[Step]:
    steps = []
    if prescription.is_unfinished:
        steps.append(Step(Action.RECOVER, None, "clear up after a fix or an undo that was cut short"))
    for port in prescription.ports:
        signature = ", which removes the signatures of its DLLs" * port.remove_signature
        steps.append(
            Step(Action.PORT, port.package.name, f"port {port.package.name} {port.package.version}{signature}")
        )
    for swap in prescription.swaps:
        if swap.old:
            steps.append(Step(Action.UPGRADE, swap.wheel, f"upgrade {swap.wheel} {swap.old.version} to {swap.version}"))
        else:
            steps.append(Step(Action.INSTALL, swap.wheel, f"install {swap.wheel} {swap.version}, which those need"))
    for pin in prescription.pins:
        text = f"relax {counted(len(pin.wheels), 'pin')} of {pin.package.name} on NVIDIA's wheels"
        steps.append(Step(Action.RELAX, pin.package.name, text))
    return steps
