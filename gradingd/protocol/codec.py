"""The one msgpack codec. A message is a frozen dataclass, sent as [type name, {field: value}]."""

from typing import Any

import msgpack
from pydantic import TypeAdapter, ValidationError

from gradingd.config.table import describe
from gradingd.errors import InputError


class MalformedError(InputError):
    """Bytes that are not a message of the expected family."""


class Codec[M]:
    """Packs and checks one family of messages. Unknown fields are ignored, so it can grow."""

    def __init__(self, *kinds: type[M]) -> None:
        self._adapters: dict[str, TypeAdapter[Any]] = {
            kind.__name__: TypeAdapter(kind) for kind in kinds
        }

    def encode(self, message: M) -> bytes:
        """Return the message's bytes. Its numbers must be Python's own, not NumPy scalars."""
        name = type(message).__name__
        packed: bytes = msgpack.packb((name, self._adapters[name].serializer.to_python(message)))
        return packed

    def decode(self, packed: bytes | memoryview) -> M:
        """Return the message in these bytes, or raise MalformedError."""
        try:
            name, fields = msgpack.unpackb(packed, use_list=False)
            message: M = self._adapters[name].validator.validate_python(fields)
        except ValidationError as error:
            raise MalformedError(f"a damaged {name} message: {describe(error)}") from error
        except (KeyError, TypeError, ValueError, msgpack.UnpackException) as error:
            raise MalformedError("not a known msgpack message.") from error
        return message
