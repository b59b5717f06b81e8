import os

import pytest
from hypothesis import settings

os.environ["NUMBA_BOUNDSCHECK"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--bless", action="store_true", help="rewrite the expected output of file tests")


@pytest.fixture
def bless(request):
    return request.config.getoption("--bless")
