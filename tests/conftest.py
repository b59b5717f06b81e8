import os

import pytest
from hypothesis import settings

os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle threads would spin in every new process
os.environ["RELOWER_TRACEBACK"] = "1"
os.environ["RELOWER_CACHE_MIB"] = "0"  # or a fault that one test plants would reach another

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--bless", action="store_true", help="rewrite the expected output of file tests")
    parser.addoption("--may-skip", choices=("any", "gpu", "none"), default="any", help="which tests; others then fail")


def _forbid_skip(report, node):
    allowed = node.config.getoption("--may-skip")
    if report.skipped and allowed != "any" and not (allowed == "gpu" and node.get_closest_marker("gpu")):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else vars(report).pop("wasxfail", "")
        report.outcome, report.longrepr = "failed", f"{reason}; --may-skip={allowed} forbids that"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector)


@pytest.fixture
def bless(request):
    return request.config.getoption("--bless")
