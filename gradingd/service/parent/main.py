"""`gradingd run`: starts the processes, keeps them running, and ends them in order."""

import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from gradingd import paths
from gradingd.config.settings import Config
from gradingd.control.recipe_sources import Sources
from gradingd.errors import InputError
from gradingd.protocol import frame_file, sockets
from gradingd.protocol.stages import LAUNCH, Launch
from gradingd.service.parent import runtime, systemd
from gradingd.service.parent.line_store import LineStore
from gradingd.service.parent.operator_requests import OperatorRequests
from gradingd.service.parent.restarter import CLEAN_EXIT, MAX_RESTARTS, TICK_S, Restarter
from gradingd.service.parent.state_files import AlarmStore
from gradingd.service.processes import RECORDER, SUPERVISOR, processes
from gradingd.service.spawning import memory_file, spawn

_CHORES_TICKS = 5
_SLOW_START_TICKS = 50
_SAME_SIGNAL_S = 0.3
_EXIT_S = 5  # for a process to finish by itself
_LAST_RECORDS_S = 15  # enough to replace a recorder that hangs
_UNFINISHED = "The recorder did not finish, so the last fruit may be on no record."


def run_service(
    read_config: Callable[[], Config],
    sources: Sources,
    as_json: bool,
    simulator: Sequence[str] | None,
) -> int:
    """Serve until we are stopped or the simulator ends. Return the exit status."""
    config, folder, state = read_config(), paths.runtime_dir(), paths.state_dir()
    with runtime.claim(folder, config) as shared:
        store = LineStore(config, sources, state, folder / sockets.PRIVATE)
        requests = OperatorRequests(folder, store, AlarmStore(state), read_config)
        return _Parent(config, as_json, folder, requests, shared).run(simulator)


class _Parent:
    def __init__(
        self,
        config: Config,
        as_json: bool,
        folder: Path,
        requests: OperatorRequests,
        shared: list[int],
    ) -> None:
        self._config_json = config.model_dump_json()
        self._as_json = as_json
        self._folder = folder
        self._requests = requests
        self._children = {
            name: Restarter(process, config.service.hang_s, shared)
            for name, process in processes(config).items()
        }
        self._ticks = 0
        self._warm = False  # the kernels are compiled, so the workers may start
        self._closing = False  # the supervisor has been asked to finish
        self._stop_s: float | None = None
        self._hurry = False  # nothing more is waited for
        self._failure: str | None = None
        self._reload = False

    def run(self, simulator: Sequence[str] | None) -> int:
        signal.signal(signal.SIGINT, self._note_signal)
        signal.signal(signal.SIGTERM, self._note_signal)
        signal.signal(signal.SIGHUP, self._note_signal)
        with ExitStack() as stack:
            # The simulator's summary waits here, to come after the log's last line.
            summary = stack.enter_context(memory_file())
            stack.callback(shutil.copyfileobj, summary, sys.stdout.buffer)
            stack.callback(summary.seek, 0)
            stack.callback(self._end_children)
            self._start()
            status = 0 if self._stopping else self._serve(simulator, summary)
        if self._failure:
            raise InputError(self._failure)
        return status

    @property
    def _stopping(self) -> bool:
        return self._stop_s is not None or self._failure is not None

    def _note_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self._reload = True
        elif self._stop_s is None:
            self._stop_s = time.monotonic()
        # Tools such as timeout send a signal twice. A later Ctrl-C is a person who will not wait.
        elif number == signal.SIGINT and time.monotonic() - self._stop_s > _SAME_SIGNAL_S:
            self._hurry = True

    def _start(self) -> None:
        children, store = self._children.values(), self._requests.store
        while not store.try_out(store.setup):
            if not self._tick_while_starting():
                return
        self._warm = True
        while not (
            all(child.up or child.restarts for child in children)
            and self._requests.supervisor_is_informed
        ):
            if not self._tick_while_starting():
                return
        self._requests.log_rules("ready")
        systemd.notify("READY=1")

    def _tick_while_starting(self) -> bool:
        """Tell whether to go on."""
        if self._stopping:
            return False
        self._tick()
        for name, child in self._children.items():
            if child.restarts and child.process.essential:
                self._failure = f"The {name} process failed to start."
        if self._ticks == _SLOW_START_TICKS and not self._warm:
            print("Compiling the kernels. Only the first start takes so long.", file=sys.stderr)
        return not self._stopping

    def _serve(self, simulator: Sequence[str] | None, summary: IO[bytes]) -> int:
        status = 0
        if simulator is None:
            while not self._stopping:
                self._tick()
        else:
            hwsim = spawn(["hwsim", "run", *simulator], stdin=subprocess.DEVNULL, stdout=summary)
            status = self._attend(hwsim)
            hwsim.kill()
        self._finish_fruit()
        return status

    def _attend(self, hwsim: subprocess.Popen[bytes]) -> int:
        while hwsim.poll() is None and not self._stopping:
            self._tick()
        hwsim.send_signal(signal.SIGINT)
        while hwsim.poll() is None and not self._hurry:
            self._tick()
        return 1 if hwsim.returncode and not self._stopping else 0

    def _finish_fruit(self) -> None:
        systemd.notify("STOPPING=1")
        supervisor = self._children[SUPERVISOR]
        while not supervisor.up and not self._hurry:
            self._tick()
        self._closing = True
        supervisor.terminate()
        while supervisor.running and not self._hurry:
            self._tick()

    def _end_children(self) -> None:
        recorder = self._children.pop(RECORDER)
        self._children[SUPERVISOR].kill()
        self._requests.journal.end()
        for child in self._children.values():
            child.terminate()
        self._requests.save()
        self._requests.close()
        for child in self._children.values():
            child.kill(0 if child.process.essential else _EXIT_S)
        give_up_s = time.monotonic() + (_EXIT_S if self._hurry else _LAST_RECORDS_S)
        while recorder.tick() != CLEAN_EXIT:
            if recorder.exhausted or time.monotonic() > give_up_s:
                print(_UNFINISHED, file=sys.stderr)
                break
            if recorder.due:
                self._launch(recorder)
            time.sleep(TICK_S)
        recorder.kill()

    def _tick(self) -> None:
        for child in self._children.values():
            self._look_after(child)
        self._requests.show_stages(tuple(child.status for child in self._children.values()))
        if self._reload:
            self._reload = False
            self._requests.reload()
        self._ticks += 1
        if self._ticks % _CHORES_TICKS == 0:
            frame_file.sweep(self._folder / sockets.FRAME_FILES)
            self._requests.save()
            # We restart the stages ourselves, so systemd need only know that this loop turns.
            systemd.notify("WATCHDOG=1")
        self._requests.serve(TICK_S)

    def _look_after(self, child: Restarter) -> None:
        name, was_up = child.process.name, child.up
        cause = child.tick()
        if self._closing and name == SUPERVISOR:
            if cause not in (None, CLEAN_EXIT):
                self._failure = f"The supervisor failed ({cause}) before its last fruit was done."
            return
        if cause:
            self._requests.log("stage_died", "error", stage=name, cause=cause)
            if child.process.essential and child.exhausted:
                self._hurry |= name == SUPERVISOR
                self._failure = (
                    f"The {name} process needed more than {MAX_RESTARTS} restarts in a minute "
                    f"(last: {cause}), so the service stops. Its errors, if any, are above."
                )
        elif child.up and not was_up and child.restarts:
            self._requests.log("stage_restarted", "info", stage=name, restarts=child.restarts)
        if child.due and (self._warm or not child.process.stage):
            self._launch(child)

    def _launch(self, child: Restarter) -> None:
        requests = self._requests
        launch = Launch(self._config_json, self._as_json, requests.store.setup, requests.start)
        child.start(LAUNCH.encode(launch))
