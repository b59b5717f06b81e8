"""One PTX module five ways: for sm_86, ported from that to two targets, and built for them by ptxas."""

from functools import cache

from relower import arch
from relower.check import check_cubin
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from tests.emulate.sass.bench import Bench
from tools.toolchain import assemble

HEADER = ".version 8.7\n.target sm_86\n.address_size 64\n"
TARGETS = tuple({(each.isa, each.timing): each for each in reversed(arch.TARGETS)}.values())  # that get their own words


def findings(original, ported):
    verdicts = check_cubin(read_cubin(ported), read_cubin(original), known_forms=True)
    return [(verdict.name, finding) for verdict in verdicts for finding in verdict.findings]


@cache
def ports(original, unproven_on_sm90=None):
    """`unproven_on_sm90` is a mnemonic that is kept there in forms which ptxas does not emit."""
    results = [retarget(original, target, safe=safe) for target in TARGETS for safe in (False, True)]
    assert [each.refusal for result in results for each in result.outcomes if each.refusal] == []
    for result in results:
        found = [finding for _, finding in findings(original, result.cubin)]
        if unproven_on_sm90 and read_cubin(result.cubin).sm == 90:
            found = [each for each in found if not (each.code == "UnknownForm" and unproven_on_sm90 in each.detail)]
        assert found == []
    return [result.cubin for result in results]


@cache
def builds(ptx):
    original = assemble(ptx.encode(), 86)
    return [original, *ports(original), *(assemble(ptx.encode(), target.sm) for target in TARGETS)]


def benches(ptx, kernel):
    return (Bench(Emulator(seed, patience=20_000), image, kernel) for seed, image in enumerate(builds(ptx)))
