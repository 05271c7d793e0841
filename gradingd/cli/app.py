"""How a command line is built and run, for gradingd and hwsim alike."""

import io
import os
import sys
from collections.abc import Callable

import typer

from gradingd.errors import InputError


def run_commands(summary: str, *commands: Callable[..., None]) -> None:
    """Run the command that the user named. Bad input ends in one message and exit status 1."""
    # Library thread pools would fight our own processes for the cores.
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(pool, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a lot's name may not fit the locale
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help=summary)(lambda: None)
    for command in commands:
        app.command()(command)
    try:
        app()
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else str(error))
