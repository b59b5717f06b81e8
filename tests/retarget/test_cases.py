import pytest

from relower.arch import TARGETS
from relower.check import check_cubin
from relower.check.equivalence.sequences import REPLACEMENTS
from relower.check.machines import MACHINES
from relower.retarget.rules import RULES
from relower.sass.text import show
from tests.retarget.case_files import CASES, Case
from tools import meaning, nvdisasm


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path, bless):
    case = Case(path)
    assert bool(case.port()[0].refusals) == path.stem.startswith("refuse_")
    if bless:
        case.save(case.actual())
    else:
        assert case.actual() == case.expected


@pytest.mark.parametrize("path", [each for each in CASES if "refuse_" not in each.stem], ids=lambda path: path.stem)
def test_what_is_blessed_passes_the_checks(path):
    (verdict,) = check_cubin(*reversed(Case(path).cubins()), known_forms=True)
    assert verdict.findings == []


def test_the_checks_replacements_have_the_names_of_rules():
    assert REPLACEMENTS.keys() <= {rule.name for rule in RULES}
    assert REPLACEMENTS.keys() == {name for each in TARGETS for name in MACHINES[each.sm].target.replacements}


def test_every_rule_has_a_case():
    ports = [Case(path).port()[0] for path in CASES]
    exercised = {name for lowering in ports for name, sites in lowering.applied if len(sites)}
    refusing = {path.stem.removeprefix("refuse_").replace("_", " ") for path in CASES}
    assert {rule.name for rule in RULES} <= exercised | refusing


@pytest.mark.parametrize(
    "target", list(dict.fromkeys(Case(path).target for path in CASES)), ids=lambda target: target.name
)
def test_nvdisasm_reads_what_the_cases_expect(target):
    ports = [case.port() for case in map(Case, CASES) if case.target == target]
    ports = [(code.rows, words) for lowering, code, words in ports if not lowering.refusals]
    rows = [row for each, _ in ports for row in each.tolist()]
    texts = nvdisasm.texts([word for _, words in ports for word in meaning.words_of(words.tobytes())], target.sm)
    assert rows
    assert texts == [show(row, 16 * at) for at, row in enumerate(rows)]
