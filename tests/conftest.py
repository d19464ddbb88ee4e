import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data for measuring. It is not part of the project, so tests that need it may skip."""
    folder = Path(os.environ.get("LIDAR_SIM2REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set LIDAR_SIM2REAL_DATA to the folder of real data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIDAR_SIM2REAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
