"""The Python face of `relower port`."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from relower.containers.binary import read_binary
from relower.containers.kinds import HEAD, Kind, identify
from relower.containers.limits import Limits
from relower.containers.span import Span, chunks
from relower.errors import BadInput
from relower.jobs.cards import Targets, choose_or_all
from relower.jobs.names import naming
from relower.jobs.porting.destinations import port_paths
from relower.jobs.porting.options import Options
from relower.jobs.porting.porter import porter_for
from relower.jobs.porting.report import Report
from relower.jobs.progress import Progress
from relower.jobs.survey.gpu_files import GpuFile
from relower.jobs.survey.inputs import Paths, StrPath, as_paths

__all__ = ["port", "port_bytes"]


def port(
    path: Paths,
    to: Targets = None,
    out: StrPath = "relowered",
    *,
    partial: bool = False,
    force: bool = False,
    safe: bool = False,
    only_target: bool = False,
    overwrite: bool = False,
    remove_signature: bool = False,
    keep_version: bool = False,
    cache: bool = True,
    include: Iterable[str] = (),
    limits: Mapping[str, int] | None = None,
    report: StrPath | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
) -> Report:
    """Port cubins, fatbins, libraries, wheels or folders of them into the folder `out`, as `relower port` does.

    Every input is tried. If any was refused or bad, the first such error is then raised.
    """
    patterns = (include,) if isinstance(include, str) else tuple(include)
    flags = (partial, force, safe, only_target, overwrite, remove_signature)
    targets, to_all = choose_or_all(to)
    options = Options(targets, *flags, patterns, Limits().changed(limits or {}), jobs, executor)
    options = replace(options, keep_version=keep_version, cache=cache, hashes=True, to_all=to_all)
    result = port_paths(as_paths(path), Path(out), options, Progress(), Path(report) if report else None)
    if result.errors:
        raise result.errors[0][1]
    return result


def port_bytes(
    blob: bytes | bytearray | memoryview,
    to: Targets = None,
    *,
    partial: bool = False,
    force: bool = False,
    safe: bool = False,
    only_target: bool = False,
) -> bytes:
    """Port a cubin, fatbin or library in memory. One that needs no porting comes back as it is."""
    targets, to_all = choose_or_all(to)
    options = Options(targets, partial, force, safe, only_target, jobs=1, to_all=to_all)
    span = Span.of(bytes(blob))
    kind = identify(span.peek(0, HEAD))
    if kind == Kind.ZIP:
        raise BadInput("a ported wheel needs a new name: save it and use relower.port")
    if kind == Kind.CUBIN and (len(targets) > 1 or to_all):
        raise BadInput("a cubin holds one architecture: give one target")
    with porter_for(options, Progress(), None) as porter:
        name = "the given bytes"
        with naming(name):
            rewrites = porter.carry_out(name, porter.plan(name, [GpuFile(name, read_binary(span, options.limits))]))
        return b"".join(chunks(rewrites[0].content if rewrites else [span]))
