"""Loads a model as a worker would, in a process of its own, so that the parent needs no numba."""

import sys
from pathlib import Path

from gradingd.errors import InputError
from gradingd.vision.model import load_model

if __name__ == "__main__":
    try:
        load_model(Path(sys.argv[1]))
    except InputError as error:
        sys.exit(str(error))
