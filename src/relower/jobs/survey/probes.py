"""Fatbins that must report one virtual architecture.

CUB and Thrust choose launch shapes on the host, from the architecture that an empty kernel reports. Each module has
a copy of that probe under one name, and any of them may answer for all.
"""

from collections import defaultdict
from collections.abc import Mapping

from relower.containers.activity import Activity
from relower.containers.fatbin import Image
from relower.errors import Reason, Refused
from relower.jobs.names import demangled, shortened
from relower.jobs.survey.support import Support

Moves = Mapping[Support, list[Image]]  # the source images of each fatbin that is to get new ones


def groups(images: Moves) -> list[tuple[str, set[Support]]]:
    """Fatbins that probes tie together, with the name of one of the probes."""
    homes: dict[str, set[Support]] = defaultdict(set)
    for support, loaded in images.items():
        for name, body in support.file.contents.in_all(loaded).items():
            if body == Activity.EMPTY:
                homes[name].add(support)
    tied: list[tuple[str, set[Support]]] = []
    for name, members in homes.items():
        if len(members) > 1:
            joined = [group for group in tied if group[1] & members]
            tied = [group for group in tied if not group[1] & members]
            tied.append((joined[0][0] if joined else name, members.union(*(group[1] for group in joined))))
    return tied


def held_back(moves: Moves, supports: list[Support], card: int) -> dict[Support, Refused]:
    """Those of `moves` that share a probe with a fatbin that stays, and that would report another architecture."""
    moves = {each: images for each, images in moves.items() if not each.stamps}  # a stamp changes no report
    staying = {each: each.fallback for each in supports if each not in moves and each.fallback}
    held: dict[Support, Refused] = {}
    for probe, members in groups({**moves, **staying}) if moves and staying else []:
        moving = [each for each in moves if each in members]
        contents = next(iter(members)).file.contents
        for stuck in (each for each in staying if each in members and moving):
            reported = contents.virtual_sm(staying[stuck][0])
            expected = {contents.virtual_sm(image) for image in stuck.loaded_by(card) or moves[moving[0]]}
            if reported not in expected:
                detail = (
                    f"host code picks launch shapes from {shortened(demangled(probe))}, which a fatbin that cannot be "
                    f"ported has too; that one would report compute_{reported}, and the others compute_{min(expected)}"
                )
                held |= dict.fromkeys(moving, Refused(Reason.SHARED_PROBE, detail))
                break
    return held
