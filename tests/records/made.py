"""Made-up decisions, and a bookkeeper to give them to."""

import json
import resource
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import typer
from typer.testing import CliRunner

from gradingd.cli.report import report
from gradingd.config.records import Records
from gradingd.config.settings import Config
from gradingd.control.recipe import judge, load_recipe
from gradingd.fruit import Decision, FruitId, Measurements, ValveOutcome
from gradingd.protocol.events import Graded, Rules
from gradingd.protocol.ring import Rings
from gradingd.protocol.stages import Checkpoint, Setup
from gradingd.records.bookkeeper import Bookkeeper
from gradingd.records.ledger import Entry, read_ledger
from gradingd.records.ledger_writer import LedgerWriter

AWKWARD_LOTS = ["=1+1", "<b>x</b>", "../x", 'Añejo "7"']
RECIPE = load_recipe(None)
CLEAN = Measurements(True, 75.0, 200.0, 1.1, 1.1, 0.6, 0.0, 0.0, 0.0, 0.0, 0.0)
START_S = 1_800_000_000


def rules_of(recipe=RECIPE, taught=None):
    return Rules("model", taught, recipe.hash, recipe.text, recipe.default_lane)


def decision(number, lot="a", line=1, unfit=None, valve=None, recipe=RECIPE, taught=None, **found):
    measured = Measurements() if unfit else replace(CLEAN, **found)
    verdict = recipe.no_grade(unfit) if unfit else judge(recipe, measured, taught)
    valve = valve or (ValveOutcome.CONFIRMED if verdict.lane < 3 else ValveOutcome.NONE)
    fruit = FruitId(1, line, number)
    return Decision(fruit, lot, verdict, measured, valve, 431_000_000, "model", recipe.hash)


def store(state, decisions, rules=None, gaps=()):
    """Write a ledger with one fruit a second."""
    writer = LedgerWriter(state)
    writer.add_rules(rules or rules_of())
    for each in decisions:
        writer.add(Entry(START_S + each.fruit.number, each, 3))
    for gap in gaps:
        writer.add_gap(gap)
    writer.close()
    assert writer.fault is None


def query(state, sql):
    with read_ledger(state) as ledger:
        return ledger.execute(sql).fetchall()


def run(command, *arguments, state=None):
    app = typer.Typer()
    app.command()(command)
    environment = {"GRADINGD_STATE_DIR": str(state), "COLUMNS": "100"}
    return CliRunner().invoke(app, [*map(str, arguments)], env=environment, catch_exceptions=False)


def report_json(state, *arguments):
    return json.loads(run(report, "--json", *arguments, state=state).stdout)


@contextmanager
def full_disk(limit_bytes=0):
    """No file can be written past this size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


class Office:
    """A bookkeeper with a ring of 4 MB. Its log goes to `descriptor`, or else to a file."""

    def __init__(self, state, descriptor=None, **settings):
        self.state = state
        with (state / "ring").open("wb") as file:
            file.truncate(4 << 20)
        self.rings = Rings(state)
        self._log = (state / "log").open("wb")
        config = Config(records=Records(**{"reserve_mb": 0, "audit_fruit": 0, **settings}))
        self.books = Bookkeeper(config, state, self.rings, descriptor or self._log.fileno(), True)

    def __enter__(self):
        self.take([rules_of()])
        return self

    def __exit__(self, *_):
        self.books.close(patience_s=self.patience_s)
        self._log.close()

    patience_s = 60

    def take(self, events, in_flight=(), at_s=None):
        self.books.take([(at_s or time.time(), event) for event in events], dict(in_flight))

    def begin(self, run, alarms=(), unsaved=b""):
        self.books.begin(
            Setup((rules_of(),)), Checkpoint(run, alarms=alarms), unsaved, lambda: None
        )
        return self

    def share(self, pixels):
        self.rings["ring"].reserve(pixels.size)[:] = pixels
        return self.rings["ring"].commit(pixels.size)

    def graded(self, decided, views_bytes=1000):
        """Return the event, with views that are all the fruit's number."""
        views = np.full(views_bytes, decided.fruit.number % 256, np.uint8)
        return Graded(decided, decided.fruit.number * 1000, self.share(views))

    def logged(self, name):
        lines = (self.state / "log").read_text().splitlines()
        return [event for event in map(json.loads, lines) if event["event"] == name]
