"""Each line's lot, model and recipe: where they come from, and how they survive a restart.

A line uses what `gradingd lot` gave it, or else what its [[lines]] table names, or else what
`gradingd run` was given. Workers load a copy of each model, so no later edit can surprise them.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from gradingd.config.service import LineNumber, LotName
from gradingd.config.settings import Config
from gradingd.config.table import Table, describe
from gradingd.control.recipe_sources import Sources
from gradingd.errors import InputError
from gradingd.protocol.control import StartLot, Upload
from gradingd.protocol.events import Rules
from gradingd.protocol.stages import LineSetup, Setup
from gradingd.service.processes import model_copy
from gradingd.service.trial import try_models
from gradingd.vision.model_header import DEFAULT_MODEL, ModelHeader, encode_model, read_header


class _Choice(Table):
    lot: LotName | None = None
    model: str | None = None  # both are files in the uploads folder
    recipe: str | None = None


class _Saved(Table):
    version: Literal[1] = 1
    lines: dict[LineNumber, _Choice]


class LineStore:
    """A change that is refused leaves everything as it was."""

    def __init__(self, config: Config, defaults: Sources, state: Path, private: Path) -> None:
        self._config = config
        self._defaults = defaults
        self._private = private
        self._path = state / "lines.json"
        self._uploads = state / "uploads"
        self._choices = self._read_saved()
        self._loaded: dict[Sources, Rules] = {}
        self._headers: dict[Path | None, ModelHeader] = {}
        self._origins: dict[Path, Path] = {}  # of the models' copies
        self._tried: set[Path] = set()
        self.setup = self._load(self._choices)

    @property
    def lines_with_uploads(self) -> list[int]:
        """The lines whose model or recipe was given with a lot."""
        return sorted(line for line, each in self._choices.items() if each.model or each.recipe)

    def try_out(self, setup: Setup, meanwhile: Callable[[], bool] | None = None) -> Setup:
        """Return a setup, once its new models have been loaded in a trial."""
        copies = {model_copy(self._private, rules.model_hash) for rules in setup.rules}
        if untried := copies - self._tried:
            try_models({copy: self._origins[copy] for copy in untried}, meanwhile)
            self._tried |= untried
        return setup

    def reload(self) -> None:
        """Read every model and recipe again."""
        before = self._loaded, self._headers
        self._loaded, self._headers = {}, {}
        try:
            self.setup = self.try_out(self._load(self._choices))
        except InputError:
            self._loaded, self._headers = before
            raise

    def start_lot(self, request: StartLot) -> None:
        """Start a lot, perhaps with another model or recipe. `save` makes it last."""
        changes: dict[str, str | None] = {"model": None, "recipe": None} if request.reset else {}
        changes["lot"] = request.lot
        uploads = {}
        for kind, upload in (("model", request.model), ("recipe", request.recipe)):
            if upload:
                changes[kind] = name = self._keep(kind, upload)
                uploads[str(self._uploads / name)] = upload.name
        choices = self._choices | {
            line: self._choices.get(line, _Choice()).model_copy(update=changes)
            for line in request.lines
        }
        try:
            self.setup = self.try_out(self._load(choices))
        except InputError as error:
            message = str(error)
            for ours, theirs in uploads.items():
                message = message.replace(ours, theirs)
            raise InputError(message) from error
        self._choices = choices

    def save(self) -> None:
        """Write the lines' choices to disk, and delete the uploads that none of them uses."""
        _write_whole(self._path, _Saved(lines=self._choices).model_dump_json(indent=2).encode())
        used = {name for each in self._choices.values() for name in (each.model, each.recipe)}
        for pattern in ("model-*", "recipe-*"):
            for path in self._uploads.glob(pattern):
                if path.name not in used:
                    path.unlink()

    def _read_saved(self) -> dict[int, _Choice]:
        try:
            return _Saved.model_validate_json(self._path.read_bytes()).lines
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except ValidationError as error:
            raise InputError(
                f"{self._path}: {describe(error)} Delete the file to start with no lots."
            ) from error

    def _keep(self, kind: str, upload: Upload) -> str:
        name = f"{kind}-{hashlib.sha256(upload.content).hexdigest()[:16]}"
        try:
            _write_whole(self._uploads / name, upload.content)
        except OSError as error:
            raise InputError(f"The service cannot store the {kind}: {error.strerror}.") from error
        return name

    def _load(self, choices: dict[int, _Choice]) -> Setup:
        rules = {self._rules(self._defaults): 0}
        lines = []
        for number in sorted(choices.keys() | {line.number for line in self._config.lines}):
            choice = choices.get(number, _Choice())
            configured = self._defaults.on_line(self._config.line(number))
            sources = configured.overridden(self._upload(choice.model), self._upload(choice.recipe))
            index = rules.setdefault(self._rules(sources), len(rules))
            lines.append(LineSetup(number, choice.lot, index))
        return Setup(tuple(rules), tuple(lines))

    def _upload(self, name: str | None) -> Path | None:
        return self._uploads / name if name else None

    def _rules(self, sources: Sources) -> Rules:
        if sources not in self._loaded:
            header, lane = self._header(sources.model), self._config.default_lane
            recipe = sources.load_recipe(header.taught, lane)
            self._loaded[sources] = Rules(
                header.hash, header.taught, recipe.hash, recipe.text, lane
            )
        return self._loaded[sources]

    def _header(self, path: Path | None) -> ModelHeader:
        if path not in self._headers:
            header, origin = read_header(path), path or DEFAULT_MODEL
            copy = model_copy(self._private, header.hash)
            try:
                if not copy.exists():
                    _write_whole(copy, encode_model(header.stored))
            except OSError as error:
                raise InputError(f"{origin}: it cannot be copied: {error.strerror}.") from error
            self._headers[path], self._origins[copy] = header, origin
        return self._headers[path]


def _write_whole(path: Path, content: bytes) -> None:
    """Leave the old file or the new one, whenever the power fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
