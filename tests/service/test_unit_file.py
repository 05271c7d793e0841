from configparser import ConfigParser
from pathlib import Path


def test_unit_keeps_frame_files_through_a_restart_and_every_decision_in_the_journal():
    unit = ConfigParser(strict=False, interpolation=None)
    unit.read(Path(__file__).parents[2] / "config" / "gradingd.service")
    service = unit["Service"]

    assert service["RuntimeDirectoryPreserve"] == "yes"
    assert service["LogRateLimitIntervalSec"] == "1s"
    assert service.getint("LogRateLimitBurst") > 256 * 100  # every line, at ten times its rate
