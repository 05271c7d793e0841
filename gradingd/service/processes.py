"""The whole service, in one table."""

from dataclasses import dataclass, replace
from pathlib import Path

from gradingd.config.settings import Config
from gradingd.protocol.jobs import Stage

PARENT = "parent"
SUPERVISOR = "supervisor"
RECORDER = "recorder"
MONITOR = "monitor"
WARM_UP = "gradingd.service.workers.warm_up"  # compiles kernels, tries models out, and ends


@dataclass(frozen=True, slots=True)
class Process:
    """Grading goes on without a process that is not essential."""

    name: str
    module: str
    stage: Stage | None = None
    essential: bool = True
    disk_wait_s: float = 0  # it may be silent for this long, waiting for a disk
    outlives_parent: bool = False  # just long enough to finish its work

    @property
    def views_ring(self) -> str:
        """The ring that a camera writes views to."""
        return f"{self.name}.views"

    @property
    def frames_ring(self) -> str:
        """The ring that a camera keeps whole frames in."""
        return f"{self.name}.frames"


PROCESSES = (
    Process("camera", "gradingd.service.camera", Stage.CAMERA),
    Process("dsp", "gradingd.service.dsp", Stage.DSP),
    Process("neuro", "gradingd.service.neuro", Stage.NEURO),
    Process(SUPERVISOR, "gradingd.service.supervisor"),
    Process(
        RECORDER, "gradingd.service.recorder", essential=False, disk_wait_s=5, outlives_parent=True
    ),
    Process(MONITOR, "gradingd.service.monitor", essential=False, disk_wait_s=5),
)


def processes(config: Config) -> dict[str, Process]:
    """Return the processes that a config asks for. A stage's further workers are numbered."""
    wanted = []
    for process in PROCESSES:
        if process.name != MONITOR or config.monitor.enabled:
            wanted.append(process)
        if process.stage:
            count = getattr(config.service.workers, process.stage)
            wanted += [replace(process, name=f"{process.name}-{n}") for n in range(2, count + 1)]
    return {process.name: process for process in wanted}


def model_copy(private: Path, model_hash: str) -> Path:
    """Return where the parent puts a model for the workers."""
    return private / f"{model_hash}.model"
