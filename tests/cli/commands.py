"""Run gradingd and hwsim in this process, which spares each test the start of Python and numba."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest
import structlog
from PIL import Image

from gradingd.cli.main import main as gradingd_main
from hwsim.cli import main as hwsim_main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


def gradingd(*arguments):
    return _run(gradingd_main, "gradingd", *arguments)


def hwsim(*arguments):
    return _run(hwsim_main, "hwsim", *arguments)


def recorded(path, *options):
    """Return a new simulated stream."""
    outcome = hwsim("record", "--out", path, *options)
    assert outcome.status == 0, outcome.err
    return path


def _run(main, *arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        patch("sys.argv", list(map(str, arguments))),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    structlog.reset_defaults()
    code = ended.value.code
    if isinstance(code, str):
        return Outcome(1, out.getvalue(), err.getvalue() + code)
    return Outcome(code or 0, out.getvalue(), err.getvalue())


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path
