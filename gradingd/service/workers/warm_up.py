"""Loads all the kernels, and the models on its command line, as the workers would."""

import sys
from importlib import import_module
from pathlib import Path

from gradingd.errors import InputError
from gradingd.service.processes import PROCESSES
from gradingd.vision.model import load_model


def main() -> None:
    """Exit with status 1 and a message if a model cannot be used."""
    for process in PROCESSES:
        if process.stage:
            import_module(process.module)
    try:
        for path in sys.argv[1:]:
            load_model(Path(path))
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
