"""Simulated fruit through the emulated camera, `gradingd attach`, the service and the PLC."""

import asyncio
import json
import os
import signal
import socket
import sys
import tomllib
from asyncio import Task
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from gradingd.config.settings import load_config
from gradingd.config.table import read_text
from gradingd.drivers.wiring import camera_mounts
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_S, Reason, ValveOutcome
from gradingd.protocol.machine import Decided
from gradingd.service.priority import SUPERVISOR_PRIORITY, real_time
from hwsim.plc import emulator
from hwsim.plc.bench import Bench
from hwsim.plc.machine import FedMachine
from hwsim.plc.server import LOOPBACK
from hwsim.rig import Rig

_GRADINGD = Path(sys.executable).with_name("gradingd")
_START_S = 600  # a first start compiles the kernels
_ANSWER_S = 60

Logged = dict[str, Any]


class Mishap(StrEnum):
    """What may befall the loop while fruit runs."""

    DROPPED_CONNECTION = "dropped-connection"
    PLC_UNPLUGGED = "plc-unplugged"
    PLC_RESTART = "plc-restart"
    ATTACH_FROZEN = "attach-frozen"
    ATTACH_KILLED = "attach-killed"


def wire_up(rig: Rig, config: Path | None, folder: Path) -> Rig:
    """Write `machine.toml`: a machine file, but with emulated cameras and the simulated PLC."""
    settings = tomllib.loads(read_text(config)) if config else {}
    with socket.create_server((LOOPBACK, 0)) as free:
        place = {"address": LOOPBACK, "port": free.getsockname()[1]}
    plc = settings.get("attach", {}).get("plc", {}) | place
    settings["attach"] = {"plc": plc, "cameras": []}
    settings["monitor"] = {"enabled": False}
    settings["lines"] = [one.model_dump(mode="json", exclude_none=True) for one in rig.config.lines]
    for number, lines in enumerate(rig.cameras or [(line,) for line in rig.lines]):
        seen = rig.cameras[lines].camera if rig.cameras else rig.config.chamber_of(lines[0])
        image_folder = folder / f"camera-{lines[0]}"
        emulator.save(np.zeros((seen.height, seen.width, 3), np.uint8), folder / "dark.bmp")
        emulator.show(folder / "dark.bmp", image_folder)
        camera = emulator.settings(number, image_folder, seen.width, seen.height)
        settings["attach"]["cameras"].append(camera | {"line": lines[0]})
    (folder / "machine.toml").write_text(tomli_w.dumps(settings), encoding="utf-8")
    return replace(rig, config=load_config(folder / "machine.toml"))


@dataclass
class Command:
    """A running gradingd command, and what it has logged."""

    process: Process
    log: list[Logged]
    reading: Task[None]

    async def end(self) -> None:
        """Stop it in good order."""
        if self.process.returncode is None:
            self.process.terminate()
        await asyncio.wait_for(self.reading, _ANSWER_S)


class Loop:
    """One run in the folder of `wire_up`. The logs are those of the service and of attach."""

    def __init__(self, rig: Rig, machine: FedMachine, folder: Path) -> None:
        self.service_log: list[Logged] = []
        self.attach_log: list[Logged] = []
        self._rig, self._machine, self._folder = rig, machine, folder
        self._processes: list[Process] = []

    async def run(self, mishaps: Sequence[Mishap], *service_options: str) -> None:
        """Feed all the fruit, and leave the result in the machine's score."""
        try:
            service = await self._start(self.service_log, "run", *service_options)
            await _until(
                lambda: _has(self.service_log, "ready"), service.reading, patience_s=_START_S
            )
            lines = (mount.camera.line for mount in camera_mounts(self._rig.config))
            bench = Bench(
                self._rig, self._machine, {n: self._folder / f"camera-{n}" for n in lines}
            )
            scanning = asyncio.create_task(bench.run())
            try:
                with real_time(SUPERVISOR_PRIORITY):  # a real PLC waits for no core of ours
                    await self._feed(bench, mishaps, scanning, service.reading)
                await service.end()
            finally:
                scanning.cancel()
        finally:
            for process in self._processes:
                if process.returncode is None:
                    process.kill()
                    await process.wait()
        bench.controller.score(
            _as_decided(one) for one in self.service_log if one["event"] == "decision"
        )
        for one in self.attach_log:
            if one["event"] == "feed_stopped":
                self._machine.score.feed_stops.setdefault(one["line"], one["reason"])

    async def _feed(self, bench: Bench, mishaps: Sequence[Mishap], *vital: Task[None]) -> None:
        machine, attach = self._machine, await self._start(self.attach_log, "attach")

        async def feed(share: float) -> None:
            patience_s = _ANSWER_S + machine.duration_ns / NS_PER_S
            await _until(
                lambda: machine.fed_share >= share, attach.reading, *vital, patience_s=patience_s
            )

        for place, mishap in enumerate(mishaps, start=1):
            await feed(place / (len(mishaps) + 1))
            attach = await self._inflict(mishap, bench, attach)
        await feed(1)
        await _until(lambda: machine.conveyor.is_empty, attach.reading, *vital)
        await attach.end()

    async def _inflict(self, mishap: Mishap, bench: Bench, attach: Command) -> Command:
        """Return the attach that runs afterwards."""

        async def wait_for_watchdog() -> None:
            await _until(lambda: not bench.controller.program.feeding)
            await asyncio.sleep(0.2)

        match mishap:
            case Mishap.DROPPED_CONNECTION | Mishap.PLC_UNPLUGGED:
                await bench.server.unplug()
                await (
                    wait_for_watchdog() if mishap is Mishap.PLC_UNPLUGGED else asyncio.sleep(0.05)
                )
                await bench.server.plug_in()
            case Mishap.PLC_RESTART:
                bench.controller.restart()
            case Mishap.ATTACH_FROZEN:
                attach.process.send_signal(signal.SIGSTOP)
                await wait_for_watchdog()
                attach.process.send_signal(signal.SIGCONT)
            case Mishap.ATTACH_KILLED:
                seen = len(self.service_log)
                attach.process.kill()
                await _until(lambda: _has(self.service_log[seen:], "alarm", "machine_lost"))
                attach = await self._start(self.attach_log, "attach")
                await _until(lambda: _has(self.service_log[seen:], "connected"), attach.reading)
        return attach

    async def _start(self, log: list[Logged], *arguments: str) -> Command:
        own = {
            "GRADINGD_RUNTIME_DIR": str(self._folder / "run"),
            "GRADINGD_STATE_DIR": str(self._folder / "state"),
            "PYLON_CAMEMU": str(len(self._rig.config.attach.cameras)),
        }
        options = ("--json", "--config", self._folder / "machine.toml")
        process = await asyncio.create_subprocess_exec(
            _GRADINGD, *arguments, *options, stdout=PIPE, env=os.environ | own, limit=1 << 22
        )
        self._processes.append(process)
        os.sched_setscheduler(process.pid, os.SCHED_OTHER, os.sched_param(0))  # not the PLC's

        async def read() -> None:
            assert process.stdout
            async for line in process.stdout:
                log.append(json.loads(line))
            await process.wait()

        return Command(process, log, asyncio.create_task(read()))


def _as_decided(logged: Logged) -> Decided:
    line, fruit, lane, grade = (logged[key] for key in ("line", "fruit", "lane", "grade"))
    reason, valve = Reason(logged["reason"]), ValveOutcome(logged["valve"])
    return Decided(line, fruit, lane, grade, reason, valve, None)


def _has(log: list[Logged], event: str, name: str | None = None) -> bool:
    return any((one["event"], one.get("name")) == (event, name) for one in log)


async def _until(
    condition: Callable[[], object], *vital: Task[None], patience_s: float = _ANSWER_S
) -> None:
    try:
        async with asyncio.timeout(patience_s):
            while not condition():
                for task in vital:
                    if task.done():
                        task.result()
                        raise InputError("A gradingd process has ended, for the reason above.")
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise InputError(f"The loop has made no progress in {patience_s} s.") from None
