import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--photos", type=Path, help="the folder of real citrus photographs")


@pytest.fixture(scope="session")
def photos(request):
    return request.config.getoption("--photos") or pytest.skip("needs --photos=FOLDER")
