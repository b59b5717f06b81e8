"""The cards that a job is for."""

import subprocess
from collections.abc import Iterable
from typing import TypeAlias

from relower.errors import Unavailable
from relower.sass.targets import TARGETS, Machine, parse_target

Targets: TypeAlias = str | int | Iterable[str | int] | None

# Whether code that relower wrote for the target has ever been run on such a card.
HAS_RUN_ON_HARDWARE = {"sm_90": False, "sm_120": False, "sm_121": False}

# The most shared memory that one block can ask for, in KiB. Source: the CUDA programming guide.
SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 120: 99, 121: 99}

# Cards that come in one package with their processor.
PROCESSOR = {121: "aarch64"}


def choose_targets(to: Targets) -> tuple[Machine, ...]:
    """Those named, else this machine's. Their order does not change an output."""
    names = [to] if isinstance(to, str | int) else list(to or [])
    targets = {parse_target(str(name)) for name in names} or _in_this_machine()
    return tuple(sorted(targets, key=lambda target: target.sm))


def _in_this_machine() -> set[Machine]:
    # nvidia-smi comes with every driver, so porting needs no CUDA bindings.
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    choices = f"name the card with --to ({', '.join(target.name for target in TARGETS)})"
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise Unavailable(f"no NVIDIA GPU was found in this machine; {choices}") from error
    cards = sorted({"sm_" + capability.replace(".", "") for capability in answer.split()})
    targets = {target for target in TARGETS if target.name in cards}
    if not targets:
        raise Unavailable(f"this machine has {', '.join(cards) or 'no GPU'}, which relower does not port to; {choices}")
    return targets
