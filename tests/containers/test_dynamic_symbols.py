import random
import re
import subprocess
from contextlib import suppress

from relower.containers.dynamic_symbols import read_linkage
from relower.errors import BadInput, Refused
from tests.containers import samples
from tests.jobs import stacks


def test_it_agrees_with_nm(tmp_path):
    samples.require("nm")
    (path := tmp_path / "k.so").write_bytes(stacks.old_sparse())
    listed = re.findall(r"(?m) (\w) (\w+)@*(\S*)$", subprocess.check_output(["nm", "-D", path], text=True))
    linkage = read_linkage(path)
    imports = {(name, version or None) for kind, name, version in listed if kind == "U"}
    assert {each[:2] for each in linkage.imports} == imports
    assert ("link_12_1", "libnvJitLink.so.12", "libnvJitLink.so.12") in linkage.imports
    assert {(name, version) for kind, name, version in listed if kind in "TW"} <= linkage.exports
    assert ("sparse", "libcusparse.so.12") in linkage.exports
    assert "libnvJitLink.so.12" in linkage.needed


def test_damage_gives_one_of_our_errors(tmp_path):
    whole, chance, path, sound = stacks.old_sparse(), random.Random(1), tmp_path / "k.so", 0
    places = [*range(2048), *range(len(whole) - 2048, len(whole))]
    for turn in range(400):
        blob = bytearray(whole[: chance.randrange(1, len(whole))] if turn % 10 == 0 else whole)
        for place in chance.sample(places, 60):
            blob[place % len(blob)] = chance.choice([0, 255, chance.randrange(256)])
        path.write_bytes(blob)
        with suppress(BadInput, Refused):
            read_linkage(path)
            sound += 1
    assert 0 < sound < 400
