"""A real service for tests, and a machine to feed it. Jets are far away, for loaded computers."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil

from gradingd.capture.images import MirrorCapture
from gradingd.config.chamber import Chamber
from gradingd.protocol.control import AskStatus, ask
from gradingd.protocol.link import Link
from gradingd.protocol.machine import Decided, Hello, Trigger, ValveAck, ValveCommand
from gradingd.records.ledger import LEDGER
from hwsim.fruit.body import grow
from hwsim.fruit.crop import Crop
from hwsim.render.optics import Conditions, render

PROGRAMS = Path(sys.executable).parent
CONFIG = """
jets = [{distance_m = 5, lead_ms = 400}, {distance_m = 5.4, lead_ms = 400}]
monitor.port = 0
service.hang_s = 1.5
"""


def wait_for(condition, timeout_s=240):
    give_up_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < give_up_s, "timed out"
        time.sleep(0.02)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@cache
def capture(number, shares=(0.5, 0.5, 0)):
    fruit = grow(77, number, Crop(shares=shares))
    picture = render([(fruit, (0, 0, 0))], Chamber(), Conditions(), np.random.default_rng(0))
    return MirrorCapture(picture.pixels, Chamber())


class Service:
    """While it is entered, this process and its children use the service's folders."""

    def __init__(self, config=""):
        # Not pytest's folder, whose path may be too long for a socket.
        self._temporary = TemporaryDirectory()
        self.folder = Path(self._temporary.name)
        self.runtime, self.state = self.folder / "run", self.folder / "state"
        self.config = self.folder / "config.toml"
        self.config.write_text(CONFIG + config)
        self.log = self.folder / "log"
        folders = {"GRADINGD_RUNTIME_DIR": str(self.runtime), "GRADINGD_STATE_DIR": str(self.state)}
        self._environment = patch.dict(os.environ, folders)
        self.process = None

    def __enter__(self):
        self._environment.start()
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self._environment.stop()
        self._temporary.cleanup()

    def launch(self, *arguments, stdout=None):
        command = [PROGRAMS / "gradingd", "run", "--json", "--config", self.config, *arguments]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=stdout or log, stderr=subprocess.PIPE, text=True
            )

    def start(self, *arguments):
        self.launch(*arguments)
        wait_for(lambda: self.events("ready") or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.stderr.read()
        return self

    def end(self, signal_number=None):
        """Return the exit status and the standard error."""
        if signal_number:
            self.process.send_signal(signal_number)
        _, errors = self.process.communicate(timeout=120)
        status, self.process = self.process.returncode, None
        assert "Traceback" not in errors, errors
        return status, errors

    def events(self, name, /, **fields):
        *lines, _unfinished = self.log.read_text().split("\n")
        wanted = {"event": name, **fields}.items()
        return [event for event in map(json.loads, lines) if wanted <= event.items()]

    def decisions(self, count, **fields):
        wait_for(lambda: len(self.events("decision", **fields)) >= count, 60)
        return self.events("decision", **fields)

    def ledger(self, query):
        with closing(sqlite3.connect(self.state / LEDGER)) as ledger:
            return ledger.execute(query).fetchall()

    def stage(self, name):
        return next(stage for stage in ask(AskStatus()).stages if stage.name == name)

    def alarms(self):
        return {alarm.name for alarm in ask(AskStatus()).alarms}


def gradingd(*arguments):
    command = [PROGRAMS / "gradingd", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


class Machine:
    """Feeds one line, acknowledges every command, and remembers what it was told."""

    def __init__(self, line=1, frame_file_bytes=128 << 20, **hello):
        self.link = Link(Hello((line,), **hello), frame_file_bytes)
        self.line = line
        self.count = 0
        self.heard = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.link.close()

    def told(self, kind):
        return [message for message in self.heard if isinstance(message, kind)]

    def throw(self, picture=None):
        """Send one fruit, and let it get clear of the next."""
        picture = picture or capture(self.count % 8)
        self.count += 1
        self.link.send(Trigger(self.line, self.count, time.monotonic_ns()))
        self.link.send_capture(self.line, self.count, picture)
        clear_ns = time.monotonic_ns() + 60_000_000
        self.listen_until(lambda: time.monotonic_ns() > clear_ns)

    def feed_until(self, condition):
        while not condition():
            assert self.count < 2000, "timed out"
            self.throw()

    def listen_until(self, condition):
        give_up_s = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < give_up_s, "timed out"
            for message in self.link.exchange(time.monotonic_ns() + 10_000_000):
                self.heard.append(message)
                if isinstance(message, ValveCommand):
                    self.link.send(ValveAck(self.line, message.fruit, message.fire_ns))

    def finish(self):
        self.listen_until(lambda: not self.link.undecided)
        return self.told(Decided)
