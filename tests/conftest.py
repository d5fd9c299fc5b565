import os
from pathlib import Path

import pytest
from matplotlib import cbook

import morphlight

# The tests run in a process a core. Set here, before torch loads, it also holds for the programs that they start.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("MORPHLIGHT_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no data at {folder}: set MORPHLIGHT_DATA")
    return folder


@pytest.fixture(scope="session")
def photo():
    return Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


@pytest.fixture(scope="session")
def model():
    return morphlight.load_model()


@pytest.fixture(scope="session")
def fitter():
    return morphlight.Fitter(device="cpu")


@pytest.fixture(scope="session")
def face(fitter, photo):
    return fitter.fit(photo)[0]
