"""Put ported images into the file that their sources came from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from relower.arch import Target
from relower.containers.fatbin import CUBIN, LZ4, PTX, ZSTD, Entry, Fatbin, Image, NewImage, assemble, filling, squeezed
from relower.containers.kinds import Kind
from relower.containers.span import Piece, Spool, chunks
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
    grown = {offset: [content] for offset, content in results[0].repacked.items()}
    for fatbin, kept, added in _changes(file.binary.fatbins, results, options):
        pieces: list[Piece] = [entry.span for entry in kept]
        grown[fatbin.offset] = assemble(pieces + [piece for new, source in added for piece in new.entry(source)])
    return [Rewrite(file.name, list(new_images), file.binary.with_fatbins(grown))]


def with_room(results: list[FilePort], options: Options, spool: Spool) -> list[FilePort]:
    """Host code addresses a fatbin with no wrapper directly, so it has to fit where it lies."""
    binary = results[0].plan.file.binary
    repacked: dict[int, Piece] = {}
    in_zstd = 0
    while binary and binary.strays:
        repacked, cramped, in_zstd = {}, set(), 0
        for fatbin, kept, added in _changes(binary.strays, results, options):
            if not added:
                continue
            entries: list[list[Piece]] = [[entry.span] for entry in kept]
            entries += [new.entry(source) for new, source in added]
            for compression in (LZ4, ZSTD):  # every driver reads the first
                if pieces := filling(len(fatbin.span), [squeezed(entry, compression) for entry in entries]):
                    repacked[fatbin.offset] = spool.add(chunks(pieces))
                    in_zstd += compression == ZSTD
                    break
            else:
                cramped.add(fatbin.offset)
        before = sum(len(each.withheld) for each in results)
        results = [each.without(cramped) for each in results]
        if sum(len(each.withheld) for each in results) <= before:  # else some that fitted have lost their images
            break
    return [replace(each, repacked=repacked, in_zstd=in_zstd) for each in results]


def _changes(
    fatbins: list[Fatbin], results: list[FilePort], options: Options
) -> Iterator[tuple[Fatbin, list[Entry], list[tuple[NewImage, Image]]]]:
    """The fatbins that change, each with the entries that stay, and the new images with their sources."""
    stale = {image for result in results for support in result.plan.work for image in support.ours}
    new_images = [result.new_images for result in results]
    for fatbin in fatbins:
        added = [(each[source], source) for each in new_images for source in fatbin.images if source in each]
        kept = [entry for entry in fatbin.entries if not (entry.images and stale.issuperset(entry.images))]
        if options.only_target:
            targets = [*options.targets_for(()), *(result.plan.target for result in results)]
            kept = _only_for(targets, kept, {new.sm for new, _ in added})
        if added or len(kept) < len(fatbin.entries):
            yield fatbin, kept, added


def _only_for(targets: list[Target], entries: list[Entry], added: set[int]) -> list[Entry]:
    """Those that a target would load, and those that cannot be read. A fatbin is never left empty."""
    images = [image for entry in entries for image in entry.images]

    def is_wanted(image: Image, target: Target) -> bool:
        has_cubin = target.sm in added or any(other.kind == CUBIN and runs_on(other, target.sm) for other in images)
        return runs_on(image, target.sm) and not (image.kind == PTX and has_cubin)

    wanted = {image for image in images if not image.is_readable or any(is_wanted(image, each) for each in targets)}
    kept = [entry for entry in entries if wanted.intersection(entry.images)]
    return kept if kept or added else entries
