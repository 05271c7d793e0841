"""The model file: what it holds, read and checked without NumPy.

The file is a line that names the format and its version, a line with the SHA-256 of the rest, and
one msgpack message.
"""

import hashlib
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

from gradingd.errors import InputError
from gradingd.fruit import TaughtGrades
from gradingd.protocol.codec import Codec, MalformedError

DEFAULT_MODEL = Path(__file__).with_name("default.model")
# Networks read features by position, so a layout may only grow at its end. Each earlier format
# has fewer features for `head`. Format 2 also has fewer for `sectors`, and one stem size, and
# format 1 lacks `worst` and `sectors`.
FORMAT_VERSION = 4
MAX_MODEL_BYTES = 16 << 20
_MAGIC = b"gradingd model "
_READABLE = {b"%d" % version for version in range(1, FORMAT_VERSION + 1)}


@dataclass(frozen=True, slots=True)
class StoredNetwork:
    """Which of a step's features a network reads, its layers' widths, and float32 weights."""

    columns: tuple[int, ...]
    widths: tuple[int, ...]
    weights: bytes

    def __post_init__(self) -> None:
        sizes = (len(self.columns), *self.widths)
        if len(sizes) < 2 or min(sizes) < 1 or min(self.columns) < 0:
            raise ValueError("a network has no inputs or no layers.")
        if len(self.weights) != 4 * sum((a + 1) * b for a, b in pairwise(sizes)):
            raise ValueError("a network's weights do not fit its layers.")


@dataclass(frozen=True, slots=True)
class StoredModel:
    """One configuration of the cascade."""

    histogram: StoredNetwork  # sound, or blemished
    screen: StoredNetwork | None  # which tiles are worth the masks; None for all of them
    masks: StoredNetwork  # blemished and severe; or sound, light, severe, decay and stem
    stem: StoredNetwork  # defect, blossom end, and stem or stems by size; or defect and stem
    stem_features: Literal["zernike", "calyx"] = "zernike"
    calyx_crowding: int = 0  # the threshold of the calyx method's shape index
    review: StoredNetwork | None = None  # of whole regions, with the masks' outputs and absence
    worst: StoredNetwork | None = None  # reads a view's worst tiles for `histogram`
    sectors: StoredNetwork | None = None  # reads a candidate's wedges for `stem`
    taught: TaughtGrades | None = None
    head: StoredNetwork | None = None  # gives the taught score

    def __post_init__(self) -> None:
        if (self.taught is None) != (self.head is None):
            raise ValueError("a taught model needs both its grades and its score.")
        if self.taught and len(self.taught.cuts) != len(self.taught.names) - 1:
            raise ValueError("the cut points do not fit the grades.")


@dataclass(frozen=True, slots=True)
class ModelHeader:
    """A model file's contents and the hash that names it in the ledger."""

    stored: StoredModel
    hash: str

    @property
    def taught(self) -> TaughtGrades | None:
        """Return the grades that this model was taught, if any."""
        return self.stored.taught


_CODEC = Codec(StoredModel)


def encode_model(stored: StoredModel) -> bytes:
    """Return the bytes of a model file."""
    body = _CODEC.encode(stored)
    return b"%s%d\n%s\n%s" % (_MAGIC, FORMAT_VERSION, _digest(body), body)


def decode_model(data: bytes, name: str) -> ModelHeader:
    """Check the bytes of a model file. `name` stands for them in errors."""
    if not data.startswith(_MAGIC) or len(data) > MAX_MODEL_BYTES:
        raise InputError(f"{name}: this is not a gradingd model. Make one with gradingd train.")
    version, _, rest = data.removeprefix(_MAGIC).partition(b"\n")
    if version.isdigit() and version not in _READABLE:
        raise InputError(
            f"{name}: the model has format {version[:9].decode()}, but this release reads only "
            f"up to format {FORMAT_VERSION}. Upgrade gradingd."
        )
    digest, _, body = rest.partition(b"\n")
    if not version.isdigit() or digest != _digest(body):
        raise InputError(f"{name}: the model is damaged or cut off. Copy it again.")
    try:
        return ModelHeader(_CODEC.decode(body), digest[:12].decode())
    except MalformedError as error:
        raise InputError(f"{name}: {error}") from error


def read_header(path: Path | None) -> ModelHeader:
    """Read a model file, or the shipped model."""
    path = path or DEFAULT_MODEL
    try:
        with path.open("rb") as file:
            return decode_model(file.read(MAX_MODEL_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
