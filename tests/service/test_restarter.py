from gradingd.config.service import Service
from gradingd.service.parent.restarter import TICK_S, Restarter
from gradingd.service.processes import Process
from tests.service.running import is_gone, wait_for

HANGS = "import os, sys, time\nos.write(int(sys.argv[2]), b'.')\ntime.sleep(300)"


def test_hang_is_noticed_within_a_second_of_ticks(tmp_path, monkeypatch):
    (tmp_path / "hangs.py").write_text(HANGS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    child = Restarter(Process("dsp", "hangs"), Service().hang_s, ())
    child.start(b"")
    wait_for(lambda: child.tick() or child.up)
    pid, ticks = child.status.pid, 1
    while not (cause := child.tick()):
        ticks += 1

    assert cause == "no heartbeat" and 0.5 < ticks * TICK_S <= 0.9
    assert child.due and wait_for(lambda: is_gone(pid))
