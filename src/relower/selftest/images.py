"""The shipped kernels, ported and packed as a case asks."""

import zipfile
from dataclasses import replace
from functools import cache
from importlib.resources import as_file, files

from relower.arch import TARGET_OF, Target
from relower.containers.cubin import architecture, compat_record, read_cubin, written_by
from relower.containers.fatbin import NewImage, assemble, bare
from relower.containers.span import Span, chunks
from relower.retarget import Ported, retarget
from relower.selftest.cases import COMPILED, PLAIN, Case, Packing
from relower.selftest.records import Task, Variant
from relower.selftest.workloads import IR, workloads

ARCHIVE, PTX = "kernels.zip", "compute_80.ptx"
# For a case about code, if the driver turns down the bare cubin. sm_90 lacks the flag.
_SPARES = {
    "in a fatbin": (Packing.FATBIN, True),
    "with flag 0x04": (Packing.BARE, False),
    "with flag 0x04 in a fatbin": (Packing.FATBIN, False),
}


def shipped(module: str, name: str) -> bytes:
    with (files(__package__) / ARCHIVE).open("rb") as file, zipfile.ZipFile(file) as archive:
        return archive.read(f"{module}/{name}")


def in_fatbin(*cubins: bytes, repeat_compat: bool = True) -> bytes:
    entries = []
    for cubin in cubins:
        sm, compat = architecture(cubin), compat_record(cubin) * repeat_compat
        image = NewImage.pack(cubin, sm, compat)
        # NVIDIA's writer leaves the copy out for flag 0x04, and a case asks about that too.
        image = replace(image, compat=compat) if written_by(cubin) else image
        entries += image.entry(*bare(Span.of(cubin), sm).images)
    return b"".join(chunks(assemble(entries)))


class Porter:
    """Ports each build once for all the cases that share it."""

    def __init__(self, target: Target, *, emulated: bool) -> None:
        self._target, self._emulated = target, emulated
        self._port = cache(self._ported)

    def task(self, case: Case) -> Task:
        """Safe ports come first: if only the others fail, the fault is in their timing or their scaled addresses."""
        if case.kernel == COMPILED:
            return self._compiled()
        modes = (True, False) if case.tests_code else (False,)
        variants = tuple(self._variant(case, build, safe) for safe in modes for build in case.builds)
        references = shipped(case.module, PTX), shipped(case.module, f"{case.builds[0]}.cubin")
        return Task(
            case.kernel,
            self._emulated,
            self._target.sm,
            *references,
            variants,
            case.tests_code,
            case.through_old_runtime,
        )

    def _compiled(self) -> Task:
        from relower.jobs.compiling.nvidia import compile_cubin  # with LLVM, which no other case needs

        with as_file(files(__package__) / IR) as path:
            image = compile_cubin(path, self._target)
        variants = tuple(Variant(each.call.kernel, False, image) for each in workloads())
        sm = self._target.sm
        return Task(COMPILED, self._emulated, sm, b"", b"", variants, under_load=False, through_old_runtime=False)

    def _ported(self, original: bytes, sm: int, safe: bool, capsule_flag: bool) -> Ported:
        return retarget(original, TARGET_OF[sm], safe=safe, capsule_flag=capsule_flag)

    def _variant(self, case: Case, build: str, safe: bool) -> Variant:
        original = shipped(case.module, f"{build}.cubin")
        image = self._image(case, original, safe)
        if case.tests_loading:
            return Variant(build, safe, image, read_cubin(original).virtual_sm)
        if self._emulated or case.module != PLAIN:  # `bare-cubin` answers only for that module
            return Variant(build, safe, image)
        spares: dict[bytes, str] = {}
        for how, (packing, flag) in _SPARES.items():
            spares.setdefault(self._image(replace(case, packing=packing, capsule_flag=flag), original, safe), how)
        return Variant(build, safe, image, None, tuple((how, each) for each, how in spares.items() if each != image))

    def _image(self, case: Case, original: bytes, safe: bool) -> bytes:
        ported = self._port(original, case.stamped or self._target.sm, safe, case.capsule_flag)
        for outcome in ported.outcomes:
            if outcome.name == case.kernel and outcome.refusal:
                raise outcome.refusal
        if case.packing is Packing.BARE:
            return ported.cubin
        return in_fatbin(original, ported.cubin, repeat_compat=case.packing is Packing.FATBIN)
