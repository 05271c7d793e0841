"""The parent's dealings with people and with the supervisor: status, lots, reloads and the log."""

import math
import time
from dataclasses import replace
from pathlib import Path

import zmq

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
    Checkpoint,
    FromParent,
    LotStarted,
    Stages,
    Trouble,
)
from gradingd.service.child import connect_to_supervisor
from gradingd.service.line_store import LineStore
from gradingd.service.processes import PARENT, SUPERVISOR


class Desk:
    """Does the reading and writing of files that the supervisor must never wait for."""

    def __init__(self, runtime: Path, store: LineStore) -> None:
        self.store = store
        self.checkpoint = Checkpoint(time.monotonic_ns())
        self._status = Status(0, 0, (), (), Totals(), (), ())
        self._stages: tuple[StageStatus, ...] = ()
        self._troubles: dict[str, str] = {}
        self._held: list[FromParent] = []
        self._supervisor = connect_to_supervisor(runtime, PARENT)
        control = sockets.open_socket(zmq.ROUTER, maxmsgsize=3 * MAX_UPLOAD_BYTES, rcvhwm=4)
        self._control = sockets.listen(control, runtime, sockets.CONTROL)
        self._poller = zmq.Poller()
        self._poller.register(self._supervisor, zmq.POLLIN)
        self._poller.register(self._control, zmq.POLLIN)

    @property
    def staffed(self) -> bool:
        """Whether the supervisor knows the processes as we do."""
        return self._status.stages == self._stages

    def serve(self, duration_s: float) -> None:
        """Answer requests and listen to the supervisor for a while."""
        end_s = time.monotonic() + duration_s
        while (left_s := end_s - time.monotonic()) > 0:
            self._poller.poll(math.ceil(left_s * 1000))
            self._read_supervisor()
            for sender, *parts in sockets.receive(self._control, limit=1):
                answer = self._answer(parts[-1])
                sockets.send(self._control, [sender, ANSWERS.encode(answer)])

    def show_stages(self, stages: tuple[StageStatus, ...]) -> None:
        """Tell the supervisor, which may be a new one, how things stand."""
        self._stages = stages
        troubles = (Trouble(name, text) for name, text in self._troubles.items())
        if self._supervisor_is_up:
            self._tell(Stages(stages), *troubles)

    def log(self, event: str, level: Level, **fields: Value) -> None:
        """Add a line to the service's log."""
        self._tell(Notice(time.monotonic_ns(), event, level, fields))

    def reload(self) -> None:
        """Load the models and recipes again, or keep the old ones if any new one is bad."""
        try:
            self.store.reload()
        except InputError as error:
            self._set_trouble("reload", f"Refused, so the old rules stay: {error}")
            return
        self._set_trouble("reload", None)
        self._tell(self.store.setup)
        rules = self.store.setup.rules[0]
        self.log("reloaded", "info", model=rules.model_hash, recipe=rules.recipe_hash)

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
                case Checkpoint():
                    self.checkpoint = message
                case LotStarted(lines, lot):
                    self.store.start_lot(StartLot(lot, lines))
                    self._save()

    def _answer(self, packed: memoryview) -> Answer:
        try:
            request = REQUESTS.decode(packed)
            if isinstance(request, StartLot):
                return self._start_lot(request)
        except InputError as error:
            return Refused(str(error))
        uptime_s = (time.monotonic_ns() - self.checkpoint.started_ns) / NS_PER_S
        return replace(self._status, stages=self._stages, uptime_s=uptime_s)

    def _start_lot(self, request: StartLot) -> Started:
        self.store.start_lot(request)
        setup = self.store.setup
        self._tell(setup, LotStarted(request.lines, request.lot))
        self._save()
        chosen = [(each.line, setup.rules[each.rules]) for each in setup.lines]
        return Started(
            tuple(
                (line, rules.model_hash, rules.recipe_hash)
                for line, rules in chosen
                if line in request.lines
            )
        )

    def _save(self) -> None:
        try:
            self.store.save()
        except OSError as error:
            self._set_trouble("lots", f"The lots will not survive a restart: {error.strerror}.")
        else:
            self._set_trouble("lots", None)

    def _set_trouble(self, name: str, text: str | None) -> None:
        # Cleared first even if it stands, so that a new cause is logged.
        if self._troubles.pop(name, None):
            self._tell(Trouble(name, None))
        if text:
            self._troubles[name] = text

    def _tell(self, *messages: FromParent) -> None:
        self._held += messages
        if self._supervisor_is_up:
            sockets.send(self._supervisor, [TO_SUPERVISOR.encode(each) for each in self._held])
            self._held = []
