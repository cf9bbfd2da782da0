import os
from pathlib import Path

import matplotlib
import pytest
from helpers import fit, small_counts

matplotlib.use("Agg")

DATA = Path(os.environ.get("TABCBM_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_file():
    """Find a file that is not part of the repository, or skip the test."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in the folder that TABCBM_DATA names")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def _one_fit():
    return fit(small_counts())


@pytest.fixture
def fitted(_one_fit):
    return _one_fit.copy()
