"""Answers `gradingd status` and `gradingd lot`, does reloads, and keeps the supervisor informed."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import zmq

from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_S
from gradingd.protocol import sockets
from gradingd.protocol.control import (
    ANSWERS,
    MAX_UPLOAD_BYTES,
    REQUESTS,
    Answer,
    Refused,
    Started,
    StartLot,
)
from gradingd.protocol.events import Level, Notice, StageStatus, Status, Totals, Value
from gradingd.protocol.stages import (
    TO_PARENT,
    TO_SUPERVISOR,
    Acknowledge,
    Checkpoint,
    FromParent,
    LotStarted,
    Stages,
    Trouble,
)
from gradingd.service.child import connect_to_supervisor
from gradingd.service.journal import Journal
from gradingd.service.outbox import recall
from gradingd.service.parent.line_store import LineStore
from gradingd.service.parent.state_files import AlarmStore
from gradingd.service.processes import PARENT, SUPERVISOR

_PROGRESS_S = 1.0  # between two answers to a client whose lot is waiting
_MAX_CHANGES = 32
_KEPT = "These lines keep the model or recipe that gradingd lot gave them, until its --reset."


class OperatorRequests:
    """Does the reading and writing of files that the supervisor must never wait for.

    Lots and reloads are done one at a time, since each may have to wait for the trial of a model.
    """

    def __init__(
        self, runtime: Path, store: LineStore, alarms: AlarmStore, read_config: Callable[[], Config]
    ) -> None:
        self.store = store
        self.start = Checkpoint(time.monotonic_ns(), alarms=alarms.restored)
        self._alarms = alarms
        self._read_config = read_config
        self.journal = Journal(runtime / sockets.PRIVATE)
        self._status = Status(0, 0, (), (), Totals(), alarms.restored, ())
        self._stages: tuple[StageStatus, ...] = ()
        self._troubles: dict[str, str] = {}
        self._held: list[FromParent] = []
        self._changes: deque[tuple[memoryview, StartLot] | None] = deque()  # None: a reload
        self._progress_s = 0.0
        self._supervisor = connect_to_supervisor(runtime, PARENT)
        control = sockets.open_socket(zmq.ROUTER, maxmsgsize=3 * MAX_UPLOAD_BYTES, rcvhwm=4)
        self._control = sockets.listen(control, runtime, sockets.CONTROL)
        self._poller = zmq.Poller()
        self._poller.register(self._supervisor, zmq.POLLIN)
        self._poller.register(self._control, zmq.POLLIN)

    @property
    def supervisor_is_informed(self) -> bool:
        """Whether the supervisor's last status showed the processes as they are now."""
        return self._status.stages == self._stages

    def serve(self, duration_s: float) -> None:
        """Answer requests and listen to the supervisor for a while."""
        end_s = time.monotonic() + duration_s
        while (left_s := end_s - time.monotonic()) > 0:
            self._poller.poll(math.ceil(left_s * 1000))
            self._read_supervisor()
            for sender, *parts in sockets.receive(self._control, limit=1):
                self._take_request(sender, parts[-1])
            self._make_changes()

    def show_stages(self, stages: tuple[StageStatus, ...]) -> None:
        """Tell the supervisor, which may be a new one, how things stand."""
        self._stages = stages
        troubles = (Trouble(name, text) for name, text in self._troubles.items())
        if self._supervisor_is_up:
            self._tell(Stages(stages), *troubles)

    def log(self, event: str, level: Level, **fields: Value) -> None:
        """Add a line to the service's log."""
        self._tell(Notice(time.monotonic_ns(), event, level, fields))

    def log_rules(self, event: str) -> None:
        """Log the service's own model and recipe, and the lines that do not follow them."""
        rules = self.store.setup.rules[0]
        fields: dict[str, Value] = {
            "model": rules.model_hash,
            "recipe": rules.recipe_hash,
            "model_name": rules.model_name,
            "recipe_name": rules.recipe_name,
        }
        lines = ",".join(map(str, self.store.lines_with_uploads))
        if event == "reloaded" and lines:
            fields |= {"unchanged_lines": lines, "text": _KEPT}
        self.log(event, "info", **fields)
        if event == "ready" and lines:
            self.log("restored", "info", lines=lines, text=_KEPT)

    def reload(self) -> None:
        """Load the models and recipes again, or keep the old ones if any new one is bad."""
        if None not in self._changes:
            self._changes.append(None)

    def save(self) -> None:
        """Write what has changed of the lots and the alarms. It is tried again at the next call."""
        try:
            self.store.save()
            self._alarms.save((recall(self.journal).checkpoint or self.start).alarms)
        except OSError as error:
            cause = f"Lots and alarms will not survive a restart: {error.strerror}."
            self._set_trouble("lots", f"{cause} Check the state folder and its disk.")
        else:
            self._set_trouble("lots", None)

    def close(self) -> None:
        """Close the sockets."""
        self._control.close()
        self._supervisor.close()

    @property
    def _supervisor_is_up(self) -> bool:
        return any(stage.name == SUPERVISOR and stage.up for stage in self._stages)

    def _read_supervisor(self) -> None:
        for [part] in sockets.receive(self._supervisor):
            match message := TO_PARENT.decode(part):
                case Status():
                    self._status = message
                case LotStarted(lines, lot):
                    self.store.name_lot(lines, lot)
                    self.save()

    def _take_request(self, sender: memoryview, packed: memoryview) -> None:
        try:
            request = REQUESTS.decode(packed)
        except InputError as error:
            self._answer(sender, Refused(str(error)))
            return
        if not isinstance(request, StartLot):
            if isinstance(request, Acknowledge):
                self._tell(request)
            self._answer(sender, self._present_status())
        elif len(self._changes) < _MAX_CHANGES:
            self._changes.append((sender, request))
        else:
            self._answer(sender, Refused("Too many lots are waiting to start. Try again soon."))

    def _make_changes(self) -> None:
        while self._changes and not self.store.is_busy:
            change = self._changes[0]
            if self._start_lot(*change) if change else self._reload():
                self._changes.popleft()
        if self._changes and time.monotonic() - self._progress_s > _PROGRESS_S:
            self._progress_s = time.monotonic()
            for sender, _ in filter(None, self._changes):
                self._answer(sender, self._present_status())

    def _start_lot(self, sender: memoryview, request: StartLot) -> bool:
        """Return True once it is made or refused, and False while a model is on trial."""
        try:
            if not self.store.start_lot(request):
                return False
        except InputError as error:
            self._answer(sender, Refused(str(error)))
            return True
        setup = self.store.setup
        self._tell(setup, LotStarted(request.lines, request.lot))
        self.save()
        chosen = {each.line: setup.rules[each.rules] for each in setup.lines}
        self._answer(sender, Started(tuple((line, chosen[line]) for line in request.lines)))
        return True

    def _reload(self) -> bool:
        """Return True once it is made or refused, and False while a model is on trial."""
        self._set_trouble("reload", None)  # so that each attempt is logged
        try:
            changed = self.store.changed_keys(self._read_config())
            if not self.store.reload():
                return False
        except InputError as error:
            self._set_trouble("reload", f"The reload was refused, so the old rules stay. {error}")
            return True
        self._tell(self.store.setup)
        self.log_rules("reloaded")
        if changed:
            text = (
                f"The machine file's {', '.join(changed)} changed, but a reload cannot take that."
            )
            self._set_trouble("reload", f"{text} Restart the service.")
        return True

    def _present_status(self) -> Status:
        uptime_s = (time.monotonic_ns() - self.start.started_ns) / NS_PER_S
        return replace(self._status, stages=self._stages, uptime_s=uptime_s)

    def _answer(self, sender: memoryview, answer: Answer) -> None:
        sockets.send(self._control, [sender, ANSWERS.encode(answer)])

    def _set_trouble(self, name: str, text: str | None) -> None:
        if text:
            self._troubles[name] = text
        elif self._troubles.pop(name, None):
            self._tell(Trouble(name, None))

    def _tell(self, *messages: FromParent) -> None:
        self._held += messages
        if self._supervisor_is_up:
            sockets.send(self._supervisor, [TO_SUPERVISOR.encode(each) for each in self._held])
            self._held = []
