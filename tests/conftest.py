import os
from pathlib import Path

import pytest
from matplotlib import cbook

import morphlight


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
