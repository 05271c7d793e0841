"""The work of the dsp and neuro processes. Only they load the networks' kernels."""

from functools import lru_cache

from gradingd.capture.views import Views
from gradingd.protocol.jobs import Job, Result, StepJob
from gradingd.protocol.ring import Rings
from gradingd.service.processes import model_copy
from gradingd.service.workers.loop import serve, start_worker
from gradingd.vision.cascade import take_step
from gradingd.vision.model import Model, load_model


def serve_steps() -> None:
    """Take whichever steps of the cascade the supervisor deals to this process."""
    child = start_worker()
    rings = Rings(child.private)

    @lru_cache(maxsize=64)
    def model(model_hash: str) -> Model:
        return load_model(model_copy(child.private, model_hash))

    def step(job: Job) -> Result:
        assert isinstance(job, StepJob)
        # Kernels check no bounds, so they must not see views change under them.
        buffer = rings.copy(job.views)
        if buffer is None:
            return Result(job.key, None)
        return Result(job.key, take_step(model(job.model_hash), Views(buffer), job.inspection))

    for rules in child.launch.setup.rules:
        model(rules.model_hash)
    serve(child, step)
