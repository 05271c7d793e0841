"""The methods that training on label images can make."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gradingd.errors import InputError

if TYPE_CHECKING:  # every command imports this module, and these take long to load
    from gradingd.learning.training.examples import Example
    from gradingd.vision.model import Model


class Method(StrEnum):
    """The last three share the first two networks of Recce et al., and differ in the stem step."""

    DEFAULT = "default"
    RECCE = "recce"
    FISHER = "fisher"
    INGRASSIA = "ingrassia"


def require_pytorch() -> None:
    """Refuse before any fruit is read, if the `train` extra is missing."""
    if not (find_spec("torch") and find_spec("pytorch_optimizer")):
        raise InputError(
            "Training networks on label images needs PyTorch. Install it in gradingd's source "
            'folder with: pip install ".[train]"'
        )


def train_method(
    method: Method, examples: Sequence[Example], seed: int, report: Callable[[str], None]
) -> Model:
    """Return one method's networks, trained on these examples."""
    if method is Method.DEFAULT:
        from gradingd.learning.training.networks import train_networks

        return train_networks(examples, seed, report)
    from gradingd.learning.training.papers import PaperModels

    models = PaperModels(examples, seed, report)
    return {"recce": models.recce, "fisher": models.fisher, "ingrassia": models.ingrassia}[method]()
