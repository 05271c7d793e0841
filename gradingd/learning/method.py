"""The configurations of the cascade that training can make."""

from enum import StrEnum


class Method(StrEnum):
    """The last three share the first two networks of Recce et al., and differ in the stem step."""

    DEFAULT = "default"
    RECCE = "recce"
    FISHER = "fisher"
    INGRASSIA = "ingrassia"
