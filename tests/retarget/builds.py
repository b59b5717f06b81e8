"""One PTX module five ways: for sm_86, ported from that to two targets, and built for them by ptxas."""

from functools import cache

from relower.check import check_cubin
from relower.containers.cubin import read_cubin
from relower.emulate.sass import Emulator
from relower.retarget import retarget
from relower.sass.targets import SM90, SM120
from tests.emulate.sass.bench import Bench
from tools.toolchain import assemble

HEADER = ".version 8.7\n.target sm_86\n.address_size 64\n"
TARGETS = (SM90, SM120)


def findings(original, ported, *, known_forms=True):
    verdicts = check_cubin(read_cubin(ported), read_cubin(original), known_forms=known_forms)
    return [(verdict.name, finding) for verdict in verdicts for finding in verdict.findings]


@cache
def ports(original, *, known_forms=True):
    results = [retarget(original, target, safe=safe) for target in TARGETS for safe in (False, True)]
    assert [each.refusal for result in results for each in result.outcomes if each.refusal] == []
    assert [each for result in results for each in findings(original, result.cubin, known_forms=known_forms)] == []
    return [result.cubin for result in results]


@cache
def builds(ptx):
    original = assemble(ptx.encode(), 86)
    return [original, *ports(original), *(assemble(ptx.encode(), target.sm) for target in TARGETS)]


def benches(ptx, kernel):
    return (Bench(Emulator(seed, patience=20_000), image, kernel) for seed, image in enumerate(builds(ptx)))
