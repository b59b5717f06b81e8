"""The emulator gives what cards gave. The files in vectors/ come from the GPU kit."""

from pathlib import Path

import pytest

from relower.device import Card
from relower.emulate.sass import Emulator
from relower.errors import Refused
from tools import sweep, wide_ptx
from tools.gpu_kit import vectors
from tools.toolchain import assemble

FILES = sorted(Path(__file__).with_name("vectors").glob("*.npz"))
NO_FILE = pytest.param(None, marks=pytest.mark.skip(reason="no card has made vectors yet"))


def loaded(sm, kernels):
    emulator = Emulator(target=sm, patience=20_000)
    return emulator, emulator.load(assemble(wide_ptx.module(86, kernels), sm))


def disagreements(path):
    card, inputs, saved = vectors.load(path)
    exact = [each for each in saved if vectors.is_exact(each.statement)]
    assert exact
    emulator, module = loaded(card.sm, [each.ptx for each in exact])
    found = {}
    for vector in exact:
        try:
            words = vectors.run(emulator, module, vector.kernel, inputs, is_card=False)
            found[vector.statement] = vectors.difference(vector.statement, words, vector.outputs, words)
        except Refused as refusal:
            found[vector.statement] = str(refusal)
    return {statement: why for statement, why in found.items() if why}


@pytest.mark.gpu
@pytest.mark.parametrize("path", FILES or [NO_FILE], ids=lambda path: path and path.stem)
def test_the_emulator_gives_what_a_card_gave(path):
    assert vectors.load(path).card.name.startswith("NVIDIA"), "these are a rehearsal's, which the emulator made itself"
    assert disagreements(path) == {}


def test_one_other_bit_on_a_card_would_show(tmp_path):
    statements = {"k0": "add.u32 d, a, b", "k1": "mul.rn.f64 d, a, b", "k2": "sin.approx.f32 d, a"}
    kernels, inputs = {name: wide_ptx.kernel(name, text) for name, text in statements.items()}, sweep.arguments(0)[0]
    emulator, module = loaded(90, kernels.values())
    records = []
    for name, statement in statements.items():
        outputs = vectors.run(emulator, module, name, inputs, is_card=False)
        records.append(vectors.record(vectors.Vector(name, statement, kernels[name], outputs), inputs))
    path, card = tmp_path / "vectors.npz", Card("made up", 90, 1, "13.0")
    vectors.save(path, card, inputs, records)
    assert disagreements(path) == {}
    for record in records:
        record["outputs"][0] ^= 1
    vectors.save(path, card, inputs, records)
    assert list(disagreements(path)) == ["add.u32 d, a, b", "mul.rn.f64 d, a, b"]
