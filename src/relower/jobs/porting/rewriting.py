"""Put ported images into the file that their sources came from."""

from dataclasses import dataclass

from relower.arch import Target
from relower.containers.fatbin import CUBIN, PTX, Entry, Image, assemble
from relower.containers.kinds import Kind
from relower.containers.span import Piece
from relower.jobs.porting.options import Options
from relower.jobs.porting.results import FilePort
from relower.jobs.survey.support import runs_on


@dataclass(frozen=True)
class Rewrite:
    """A file's new content. A lone cubin has one for each target."""

    name: str
    targets: list[Target]
    content: list[Piece]


def rewrite(results: list[FilePort], options: Options) -> list[Rewrite]:
    """From one file's results, one for each target."""
    file = results[0].plan.file
    assert file.binary
    new_images = {result.plan.target: result.new_images for result in results}
    if file.binary.kind == Kind.CUBIN:
        return [Rewrite(file.name, [to], [new.unpack()]) for to, each in new_images.items() for new in each.values()]
    stale = {image for result in results for support in result.plan.work for image in support.ours}
    grown = {}
    for fatbin in file.binary.fatbins:
        added = [(each[source], source) for each in new_images.values() for source in fatbin.images if source in each]
        kept = [entry for entry in fatbin.entries if not (entry.images and stale.issuperset(entry.images))]
        if options.only_target:
            kept = _only_for(options.targets, kept, {new.sm for new, _ in added})
        if added or len(kept) < len(fatbin.entries):
            pieces: list[Piece] = [entry.span for entry in kept]
            grown[fatbin.offset] = assemble(pieces + [piece for new, source in added for piece in new.entry(source)])
    return [Rewrite(file.name, list(new_images), file.binary.with_fatbins(grown))]


def _only_for(targets: tuple[Target, ...], entries: list[Entry], added: set[int]) -> list[Entry]:
    """Those that a target would load, and those that cannot be read. A fatbin is never left empty."""
    images = [image for entry in entries for image in entry.images]

    def is_wanted(image: Image, target: Target) -> bool:
        has_cubin = target.sm in added or any(other.kind == CUBIN and runs_on(other, target.sm) for other in images)
        return runs_on(image, target.sm) and not (image.kind == PTX and has_cubin)

    wanted = {image for image in images if not image.is_readable or any(is_wanted(image, each) for each in targets)}
    kept = [entry for entry in entries if wanted.intersection(entry.images)]
    return kept if kept or added else entries
