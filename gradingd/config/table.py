"""What every TOML file shares: strict tables, and errors that name the file and the key."""

import re
import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from gradingd.errors import InputError

MAX_FILE_BYTES = 1 << 20
_LOGIN = re.compile(r"(?<=://)\S*@")  # in the address of a network camera


class Table(BaseModel):
    """A TOML table that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_text(path: Path) -> str:
    """Return the text of a settings file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path}: a settings file may hold 1 MB at most.")
    return text


def parse_table[T: Table](kind: type[T], text: str, name: str) -> T:
    """Check TOML text against a table. `name` stands for the text in errors."""
    try:
        return kind.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{name}: this is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise InputError(f"{name}: {describe(error)}") from error
    except (RecursionError, ValueError) as error:  # tomllib lets Python's own limits through
        raise InputError(f"{name}: a value is nested too deeply or is too long. Fix it.") from error


def load_table[T: Table](kind: type[T], path: Path) -> T:
    """Read and check a TOML file."""
    return parse_table(kind, read_text(path), str(path))


def describe(error: ValidationError) -> str:
    """Put the first fault that pydantic found into one sentence."""
    fault = error.errors()[0]
    key = ".".join(str(part) for part in fault["loc"])
    match fault["type"]:
        case "extra_forbidden":
            return f"{key} is not a known key. Check its spelling and its table."
        case "missing":
            return f"{key} is missing."
        case "union_tag_not_found":
            return f"{key}.kind is missing."
        case "union_tag_invalid":
            given, known = fault["ctx"]["tag"], fault["ctx"]["expected_tags"]
            return f"{key}.kind is {given!r:.60}. It should be one of {known}."
        case "value_error":
            message = str(fault["ctx"]["error"])
            return f"{key}: {message}" if key else message
    given = _LOGIN.sub("...@", repr(fault["input"]))
    return f"{key} is {given:.60}. {fault['msg']}."
