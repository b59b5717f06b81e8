"""Choose what to port as one real card would: each fatbin gives the images that this card would load."""

from dataclasses import dataclass, field

from relower.arch import SOURCES
from relower.containers.activity import Activity
from relower.containers.fatbin import Image
from relower.errors import Reason, Refused
from relower.jobs.names import counted, demangled, shortened
from relower.jobs.survey.probes import groups, held_back
from relower.jobs.survey.support import Support


@dataclass(frozen=True)
class Choice:
    card: int
    work: dict[Support, list[Image]]
    followers: set[Support] = field(default_factory=set)  # of the work: their PTX would do, but they share a probe
    left_out: list[Refused] = field(default_factory=list)  # why some fatbins that need a port get none

    @property
    def images(self) -> list[Image]:
        return [image for images in self.work.values() for image in images]


def choices(candidates: list[Support], supports: list[Support], *, force: bool, quick: bool) -> list[Choice]:
    """The best cards, in order of preference. If `quick`, it is enough to know whether there is work."""
    needs = {source.sm: [each for each in candidates if _needs_port(each, source.sm, force)] for source in SOURCES}
    needy = set[Support]().union(*needs.values())
    distinct: dict[tuple[Image, ...], int] = {}
    for card in needs:
        distinct.setdefault(tuple(image for each in candidates for image in each.loaded_by(card)), card)
    cards = _best({card: sum(bool(each.loaded_by(card)) for each in needy) for card in distinct.values()})
    if len(cards) > 1 and not (quick and all(needs[card] for card in cards)):
        cards = _best({card: sum(_bodies(each, card) for each in needy) for card in cards})
    return [_choice(card, needs[card], candidates, supports) for card in cards[: 1 if quick else None]]


def hidden_kernel(support: Support, sources: list[Image], refused: set[str]) -> Refused | None:
    """Whether a port would put a trap or a stub in front of a kernel that the card can run without it."""
    contents, fallback = support.file.contents, support.fallback
    today = contents.in_all(fallback)
    built = contents.in_all(sources) if today else {}
    is_same_build = not support.theirs and {image.sm for image in fallback} == {image.sm for image in sources}
    for name, body in today.items():
        is_trapped = name in refused and (body == Activity.WORKS or built.get(name) != Activity.WORKS)
        is_emptied = body == Activity.WORKS and built.get(name, body) < body and not is_same_build
        if is_trapped or is_emptied:
            what = f"{'a trap' if is_trapped else 'a stub'} for {shortened(demangled(name))}"
            return Refused(Reason.HIDES_CODE, f"{what} would hide {fallback[0].name} code that the card can run")
    return None


def _needs_port(support: Support, card: int, force: bool) -> bool:
    images = support.loaded_by(card)
    if not support.theirs and not support.ptx_suffices(images or support.sources):
        return True
    return force and bool(images) and not hidden_kernel(support, images, set())


def _best(scores: dict[int, int]) -> list[int]:
    return [card for card, score in scores.items() if score == max(scores.values())]


def _bodies(support: Support, card: int) -> int:
    return sum(body == Activity.WORKS for body in support.file.contents.in_all(support.loaded_by(card)).values())


def _choice(card: int, needy: list[Support], candidates: list[Support], supports: list[Support]) -> Choice:
    work = {each: images for each in needy if (images := each.loaded_by(card))}
    left_out = []
    if stranded := len(needy) - len(work):
        detail = f"an sm_{card} card finds no code in {counted(stranded, 'fatbin')}, and one card's code is ported"
        left_out.append(Refused(Reason.MIXED_SOURCES, detail))
    able = {each: images for each in candidates if each not in work and (images := each.loaded_by(card))}
    tied = [members for _, members in groups(work | able) if not members.isdisjoint(work)] if work and able else []
    pulled = {each for members in tied for each in members if each in able}
    followers = {each for each in pulled if not hidden_kernel(each, able[each], set())}
    work = {each: each.loaded_by(card) for each in candidates if each in work or each in followers}
    held = held_back(work, supports, card)
    left_out += dict.fromkeys(held.values())
    return Choice(card, {each: images for each, images in work.items() if each not in held}, followers, left_out)
