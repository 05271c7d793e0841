"""Each line's lot, model and recipe: where they come from, and how they survive a restart.

A line uses what `gradingd lot` gave it, or else what its [[lines]] table names, or else what
`gradingd run` was given. Workers load a copy of each model, so no later edit can surprise them.
"""

import hashlib
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from gradingd.atomic import write_atomically
from gradingd.config.service import LineNumber, LotName
from gradingd.config.settings import Config
from gradingd.config.table import Table
from gradingd.control.recipe_sources import Sources
from gradingd.errors import InputError
from gradingd.protocol.control import StartLot, Upload
from gradingd.protocol.events import Rules
from gradingd.protocol.stages import LineSetup, Setup
from gradingd.service.parent.state_files import read_saved, write_saved
from gradingd.service.parent.trial import Trial
from gradingd.service.processes import model_copy
from gradingd.vision.model_header import DEFAULT_MODEL, ModelHeader, read_header

_STEM_BYTES = 64


class _Choice(Table):
    lot: LotName | None = None
    model: str | None = None  # both are files in the uploads folder
    recipe: str | None = None


class _Saved(Table):
    version: Literal[1] = 1
    lines: dict[LineNumber, _Choice]


class LineStore:
    """A change that is refused leaves everything as it was.

    A change that returns False has only started a trial of its models. Ask for it again once
    `is_busy` is over.
    """

    def __init__(self, config: Config, defaults: Sources, state: Path, private: Path) -> None:
        self._config = config
        self._defaults = defaults
        self._private = private
        self._path = state / "lines.json"
        self._uploads = state / "uploads"
        saved = read_saved(_Saved, self._path, "lots")
        self._choices = saved.lines if saved else {}
        self._unsaved = False
        self._trial: Trial | None = None
        self._loaded: dict[Sources, Rules] = {}
        self._headers: dict[Path | None, ModelHeader] = {}
        self._origins: dict[Path, Path] = {}  # of the models' copies
        self._tried: set[Path] = set()
        try:
            self.setup = self._load(self._choices)
        except InputError as error:
            self._load({})  # the fault may lie in the service's own files
            lines = ", ".join(map(str, self.lines_with_uploads))
            raise InputError(
                f"{self._explain(error, {})} To drop what gradingd lot gave to line {lines}, set "
                f"the model and recipe to null in {self._path}."
            ) from error

    @property
    def lines_with_uploads(self) -> list[int]:
        """The lines whose model or recipe was given with a lot."""
        return sorted(line for line, each in self._choices.items() if each.model or each.recipe)

    @property
    def is_busy(self) -> bool:
        """Whether models are on trial. Make no change but `name_lot` meanwhile."""
        return self._trial is not None and self._trial.running

    def changed_keys(self, config: Config) -> list[str]:
        """Return the keys in which a machine file differs from the one that we started with."""
        return [key for key, value in config if value != getattr(self._config, key)]

    def try_out(self, setup: Setup) -> bool:
        """Tell whether a setup's models have passed their trial, and start it if they have not."""
        copies = {model_copy(self._private, rules.model_hash) for rules in setup.rules}
        if self._trial and not self.is_busy:
            trial, self._trial = self._trial, None
            if trial.origins.keys() <= copies:  # or else a file was edited meanwhile
                trial.check()
                self._tried |= trial.origins.keys()
        untried = copies - self._tried
        if untried and self._trial is None:
            origins = {copy: self._origins[copy] for copy in untried}
            self._trial = Trial(origins, self._private, self._config.kind)
        return not untried

    def reload(self) -> bool:
        """Read every model and recipe again."""
        before, done = (self._loaded, self._headers), False
        self._loaded, self._headers = {}, {}
        try:
            done = self._adopt(self._choices)
        except InputError as error:
            raise InputError(self._explain(error, {})) from error
        finally:
            if not done:
                self._loaded, self._headers = before
        return done

    def start_lot(self, request: StartLot) -> bool:
        """Start a lot, perhaps with another model or recipe."""
        changes: dict[str, str | None] = {"model": None, "recipe": None} if request.reset else {}
        changes["lot"] = request.lot
        uploads = {}
        for kind, upload in (("model", request.model), ("recipe", request.recipe)):
            if upload:
                changes[kind] = name = self._keep(kind, upload)
                uploads[name] = upload.name
        try:
            return self._adopt(self._changed(request.lines, changes))
        except InputError as error:
            raise InputError(self._explain(error, uploads)) from error

    def name_lot(self, lines: tuple[int, ...], lot: str) -> None:
        """Start a lot with the models and recipes in force."""
        self._choices, self._unsaved = self._changed(lines, {"lot": lot}), True
        self.setup = self._load(self._choices)

    def save(self) -> None:
        """Write changed choices to disk, and delete the uploads that none of them uses."""
        if not self._unsaved:
            return
        write_saved(self._path, _Saved(lines=self._choices))
        used = {name for each in self._choices.values() for name in (each.model, each.recipe)}
        for pattern in ("model-*", "recipe-*"):
            for path in self._uploads.glob(pattern):
                if path.name not in used:
                    path.unlink()
        self._unsaved = False

    def _explain(self, error: InputError, given: dict[str, str]) -> str:
        """Return an error's text, with the operator's names in place of our copies' paths."""
        earlier = {
            name: f"line {line}'s {kind} (kept until gradingd lot --reset)"
            for line, choice in self._choices.items()
            for kind, name in (("model", choice.model), ("recipe", choice.recipe))
            if name
        }
        message = str(error)
        for name, theirs in sorted((earlier | given).items(), reverse=True):  # longer names first
            message = message.replace(str(self._uploads / name), theirs)
        return message

    def _changed(
        self, lines: tuple[int, ...], changes: dict[str, str | None]
    ) -> dict[int, _Choice]:
        return self._choices | {
            line: self._choices.get(line, _Choice()).model_copy(update=changes) for line in lines
        }

    def _adopt(self, choices: dict[int, _Choice]) -> bool:
        if passed := self.try_out(setup := self._load(choices)):
            self._unsaved |= choices != self._choices
            self.setup, self._choices = setup, choices
        return passed

    def _keep(self, kind: str, upload: Upload) -> str:
        stem = quote(Path(upload.name).stem.encode(errors="replace")[:_STEM_BYTES], safe="")
        name = f"{kind}-{hashlib.sha256(upload.content).hexdigest()[:16]}-{stem}"
        try:
            self._uploads.mkdir(parents=True, exist_ok=True)
            write_atomically(self._uploads / name, upload.content)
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
            recipe = sources.load_recipe(header.taught, self._config.exits)
            model_name = header.stored.name or self._stem(sources.model or DEFAULT_MODEL)
            path = sources.recipe_for(header.taught)
            recipe_name = recipe.name or (self._stem(path) if path else "the model's own grades")
            self._loaded[sources] = Rules(
                header.hash, header.taught, recipe.hash, recipe.text, lane, model_name, recipe_name
            )
        return self._loaded[sources]

    def _stem(self, path: Path) -> str | None:
        """Return what the operator called a file."""
        if path.parent == self._uploads:
            return unquote("".join(path.name.split("-", 2)[2:])) or None
        return path.stem.encode(errors="replace").decode()

    def _header(self, path: Path | None) -> ModelHeader:
        if path not in self._headers:
            header, origin = read_header(path), path or DEFAULT_MODEL
            copy = model_copy(self._private, header.hash)
            try:
                if not copy.exists():
                    write_atomically(copy, header.data)
            except OSError as error:
                raise InputError(f"{origin}: it cannot be copied: {error.strerror}.") from error
            self._headers[path], self._origins[copy] = header, origin
        return self._headers[path]
