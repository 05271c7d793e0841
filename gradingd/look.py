"""The little that is kept of a camera's picture, to hold it against the pictures before it."""

from dataclasses import dataclass

SPOT_BYTES = 72  # of each view


@dataclass(frozen=True, slots=True)
class Look:
    """It holds no pixels, so the supervisor can use it."""

    fingerprint: int  # equal only for the very same picture
    size_px: float  # of the fruit's outline, which tells one fruit from another
    colour: tuple[float, float, float]  # the peel's mean red, green and blue
    spots: bytes  # a bit for each point of a grid that is fixed in the picture: is it a dark spot?
