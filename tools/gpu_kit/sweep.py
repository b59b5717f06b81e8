"""The step that runs each statement of tools/wide_ptx.py: port beside native, on the card beside the emulator."""

import json
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from relower.errors import Refused
from relower.selftest.records import Status
from tools.gpu_kit import vectors
from tools.gpu_kit.records import Check, Kit, Outcome
from tools.gpu_kit.vectors import Vector, Words


def inputs(kit: Kit) -> Words:
    return np.frombuffer(kit.read("sweep/inputs"), np.uint32)


def sweep(kit: Kit) -> Iterator[Check]:
    from relower.emulate.sass import Emulator  # with Numba, which the ladder must not need

    emulator, given = Emulator(patience=20_000), inputs(kit)
    load = cache(lambda device, image: device.load(kit.read(image)))

    def run(kernel: str, statement: str, ptx: str, images: dict[str, str]) -> Outcome:
        # Many statements get addresses, masks or barriers that make no sense. They would stop or hang the card.
        emulated, faults = {}, []
        for build, image in images.items():
            try:
                emulated[build] = vectors.run(emulator, load(emulator, image), kernel, given, is_card=False)
            except Refused as refusal:
                faults.append(f"{build}: {refusal}")
        if not emulated:
            return Outcome(Status.SKIPPED, figures={"emulator": faults})
        real = {
            each: vectors.run(kit.gpu, load(kit.gpu, images[each]), kernel, given, is_card=True) for each in emulated
        }
        if not vectors.is_defined(statement):
            return Outcome(Status.PASSED, figures={"compared": False})
        status, detail = judge(statement, real, emulated)
        vector = vectors.record(Vector(kernel, statement, ptx, real["native"]), given) if "native" in real else None
        return Outcome(status, detail, {"ran": list(real)}, vector)

    for entry in json.loads(kit.read("sweep/kernels.json")):
        yield Check(entry["statement"], partial(run, **entry))


def judge(statement: str, real: dict[str, Words], emulated: dict[str, Words]) -> tuple[Status, str]:
    """Where PTX leaves a result open, ptxas may choose anew for each target. The emulator then shows that too."""
    faults, remarks = [], []
    differ = partial(vectors.difference, statement)
    if len(real) == 2 and (found := differ(real["port"], real["native"], *emulated.values())):
        if differ(emulated["port"], emulated["native"], *emulated.values()):
            remarks.append(f"port and native differ, as in the emulator, in {found}")
        else:
            faults.append(f"the port differs from native in {found}")
    for build, words in emulated.items():
        if found := differ(words, real[build], words):
            told = f"the emulator differs from the card on the {build} code in {found}"
            (faults if vectors.is_exact(statement) else remarks).append(told)
    return Status.FAILED if faults else Status.PASSED, "; ".join(faults + remarks)
