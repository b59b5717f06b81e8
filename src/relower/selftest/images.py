"""The shipped kernels, ported and packed as a case asks."""

import zipfile
from dataclasses import replace
from functools import cache
from importlib.resources import as_file, files

from relower.containers.cubin import compat_record, read_cubin
from relower.containers.fatbin import NewImage, assemble, bare
from relower.containers.span import Span, chunks
from relower.retarget import Ported, retarget
from relower.sass.targets import MACHINES, Machine
from relower.selftest.cases import COMPILED, Case, Packing
from relower.selftest.records import Task, Variant
from relower.selftest.workloads import IR, workloads

ARCHIVE, PTX = "kernels.zip", "compute_80.ptx"


def shipped(name: str) -> bytes:
    with (files(__package__) / ARCHIVE).open("rb") as file, zipfile.ZipFile(file) as archive:
        return archive.read(name)


class Porter:
    """Ports each build once for all the cases that share it."""

    def __init__(self, target: Machine, *, emulated: bool) -> None:
        self._target, self._emulated = target, emulated
        self._port = cache(self._ported)

    def task(self, case: Case) -> Task:
        """Safe ports come first: if only the others fail, the fault is in their timing or their scaled addresses."""
        if case.kernel == COMPILED:
            return self._compiled()
        modes = (True, False) if case.tests_code else (False,)
        variants = tuple(self._variant(case, build, safe) for safe in modes for build in case.builds)
        reference = shipped(f"{case.builds[0]}.cubin" if self._emulated else PTX)
        return Task(case.kernel, self._emulated, reference, variants, case.tests_code, case.through_old_runtime)

    def _compiled(self) -> Task:
        from relower.jobs.compiling.nvidia import compile_cubin  # with LLVM, which no other case needs

        with as_file(files(__package__) / IR) as path:
            image = compile_cubin(path, self._target)
        variants = tuple(Variant(each.call.kernel, False, image, self._target.sm) for each in workloads())
        return Task(COMPILED, self._emulated, b"", variants, under_load=False, through_old_runtime=False)

    def _ported(self, build: str, sm: int, safe: bool, capsule_flag: bool) -> Ported:
        return retarget(shipped(f"{build}.cubin"), MACHINES[sm], safe=safe, capsule_flag=capsule_flag)

    def _variant(self, case: Case, build: str, safe: bool) -> Variant:
        sm, original = case.stamped or self._target.sm, shipped(f"{build}.cubin")
        ported = self._port(build, sm, safe, case.capsule_flag)
        for outcome in ported.outcomes:
            if outcome.name == case.kernel and outcome.refusal:
                raise outcome.refusal
        source = read_cubin(original)
        image = ported.cubin
        if case.packing is not Packing.BARE:
            compat = compat_record(image) if case.packing is Packing.FATBIN else b""
            (beside,) = bare(Span.of(original), source.sm).images
            entries = NewImage.pack(original, source.sm, b"").entry(beside)
            entries += replace(NewImage.pack(image, sm, compat), compat=compat).entry(beside)
            image = b"".join(chunks(assemble(entries)))
        return Variant(build, safe, image, source.virtual_sm)
