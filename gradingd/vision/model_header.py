"""The model file, read and checked without NumPy.

The file is a line that names the format and its version, a line with the SHA-256 of the rest, and
one msgpack message.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from gradingd.errors import InputError
from gradingd.fruit import TaughtGrades
from gradingd.protocol.codec import Codec, MalformedError

DEFAULT_MODEL = Path(__file__).with_name("default.model")
FORMAT_VERSION = 5
MAX_MODEL_BYTES = 16 << 20
_MAGIC = b"gradingd model "
_READABLE = {b"%d" % version for version in range(1, FORMAT_VERSION + 1)}


@dataclass(frozen=True, slots=True)
class StoredModel:
    """All that turns views into measurements.

    A file of an earlier format gives only `taught` here. The loader upgrades the rest.
    """

    method: str = ""  # whose steps read the networks
    networks: tuple[tuple[str, bytes], ...] = ()  # ONNX graphs by name; "score" is the taught head
    thresholds: tuple[tuple[str, float], ...] = ()
    taught: TaughtGrades | None = None
    name: str | None = None  # for people; the hash is what identifies it

    def __post_init__(self) -> None:
        if self.taught and len(self.taught.cuts) != len(self.taught.names) - 1:
            raise ValueError("the cut points do not fit the grades.")


@dataclass(frozen=True, slots=True)
class ModelHeader:
    """A model file's bytes and contents, and the hash that names it in the ledger."""

    data: bytes
    version: int
    stored: StoredModel
    hash: str

    @property
    def taught(self) -> TaughtGrades | None:
        """Return the grades that this model was taught, if any."""
        return self.stored.taught

    @property
    def body(self) -> bytes:
        """Return the msgpack message."""
        return self.data.split(b"\n", 2)[2]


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
        return ModelHeader(data, int(version), _CODEC.decode(body), digest[:12].decode())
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
