import time

import pytest


@pytest.fixture
def in_madrid():
    """Its clocks go forward at 02:00 on 2027-03-28, and back at 03:00 on 2027-10-31."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()
