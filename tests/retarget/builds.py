"""One PTX module in many ways: for sm_86, ported from that to the targets, and built for them by ptxas."""

from functools import cache

from relower.arch import SM103
from relower.check import check_cubin
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from tests.emulate.sass.bench import Bench
from tests.targets import targets_with
from tools.toolchain import assemble

HEADER = ".version 8.7\n.target sm_86\n.address_size 64\n"
_WANTED = sorted(targets_with(SM103), key=lambda each: each.sm == 90)
TARGETS = tuple({(each.isa, each.timing): each for each in reversed(_WANTED)}.values())  # that get their own words


def findings(original, ported):
    verdicts = check_cubin(read_cubin(ported), read_cubin(original), known_forms=True)
    return [(verdict.name, finding) for verdict in verdicts for finding in verdict.findings]


@cache
def ports(original, unproven=None):
    """`unproven` is a mnemonic that targets before sm_120 keep, in forms which ptxas does not emit."""
    results = [retarget(original, target, safe=safe) for target in TARGETS for safe in (False, True)]
    assert [each.refusal for result in results for each in result.outcomes if each.refusal] == []
    for result in results:
        found = [finding for _, finding in findings(original, result.cubin)]
        if unproven and read_cubin(result.cubin).sm < 120:
            found = [each for each in found if not (each.code == "UnknownForm" and unproven in each.detail)]
        assert found == []
    return [result.cubin for result in results]


@cache
def builds(ptx):
    original = assemble(ptx.encode(), 86)
    return [original, *ports(original), *(assemble(ptx.encode(), target.sm) for target in TARGETS)]


def benches(ptx, kernel):
    return (Bench(Emulator(seed, patience=20_000), image, kernel) for seed, image in enumerate(builds(ptx)))
