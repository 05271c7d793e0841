"""How a command line is built and run, for gradingd and hwsim alike."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from gradingd.errors import InputError


class _PlainFlags:
    """Typer would show <bool> beside a flag, as if it took a value."""

    def get_params(self, ctx: Any) -> list[Any]:
        params: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for param in params:
            if getattr(param, "is_flag", False):
                param.metavar = ""
        return params


class _Command(_PlainFlags, TyperCommand):
    pass


class _Group(_PlainFlags, TyperGroup):
    pass


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("gradingd", version("gradingd"))
        raise typer.Exit


def _shared_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run_commands(summary: str, *commands: Callable[..., None]) -> None:
    """Run the command that the user named. Bad input ends in one message and exit status 1."""
    # Start and exit would each walk through all of numba's objects.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Library thread pools would fight our own processes for the cores.
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(pool, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a lot's name may not fit the locale
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help=summary, cls=_Group)(_shared_options)
    for command in commands:
        app.command(cls=_Command)(command)
    try:
        app()
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else str(error))
