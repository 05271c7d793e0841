import psutil
import pytest


@pytest.fixture(scope="session", autouse=True)
def _loopback_only():
    if any(name != "lo" and one.isup for name, one in psutil.net_if_stats().items()):
        pytest.skip("cameras broadcast, so this needs scripts/loopback-only")
