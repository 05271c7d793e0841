"""The monitor process: it serves the live page and /metrics from the supervisor's status."""

import threading
import time

from gradingd import paths
from gradingd.protocol.events import STATUS, Notice
from gradingd.protocol.ring import Rings
from gradingd.service.child import Child
from gradingd.service.priority import give_way
from gradingd.web.live import Live
from gradingd.web.serving import listen, make_app, serve

_RETRY_S = 1.0


def main() -> None:
    """Serve until SIGTERM. A port that is taken raises an alarm, and is tried again."""
    give_way()
    child = Child()
    live = Live(paths.state_dir(), Rings(child.private))
    threading.Thread(target=live.follow_ledger, daemon=True).start()
    serving, retry_s = False, 0.0
    for statuses in child.batches(STATUS):
        for status in statuses:
            live.take(status)
        if not serving and time.monotonic() >= retry_s:
            serving, retry_s = _serve(child, live), time.monotonic() + _RETRY_S


def _serve(child: Child, live: Live) -> bool:
    settings = child.config.monitor
    try:
        listener, url = listen(settings.host, settings.port)
    except OSError as error:
        child.set_trouble(
            "monitor_port",
            f"The live page cannot use {settings.host}:{settings.port}: {error.strerror}. "
            "Free that port, or set monitor.port. Grading goes on.",
        )
        return False
    app = make_app(live.routes, settings.host)
    threading.Thread(target=serve, args=(app, listener), daemon=True).start()
    child.set_trouble("monitor_port", None)
    child.send(Notice(time.monotonic_ns(), "page", "info", {"url": url}))
    return True


if __name__ == "__main__":
    main()
