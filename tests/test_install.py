"""The wheel, installed by pip outside the checkout. `make install-check` tries the other ways."""

import sys

import pytest

from tests.containers.samples import require
from tools import install_check


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    return folder, install_check.install(folder, sys.executable, "pip", install_check.build(folder).as_uri())


def test_it_ports_a_wheel_and_passes_its_self_test(installed):
    install_check.try_porting(*installed)


def test_it_compiles_and_runs_an_example_for_each_back_end(installed):
    require("clang")
    install_check.try_compiling(*installed)
