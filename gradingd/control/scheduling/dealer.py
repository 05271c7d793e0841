"""Deals jobs to workers on credit, earliest deadline first.

Under overload, plain earliest-deadline-first would start every fruit just too late to finish it.
So a fruit is passed over when it has less time left than such fruit has lately needed, and the
cameras pause while too much of their work waits unfinished.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field

from gradingd.control.outputs import Assignment, Output
from gradingd.control.scheduling.tracking import Fruit
from gradingd.fruit import NS_PER_MS
from gradingd.inspection import Step
from gradingd.protocol.jobs import ExtractJob, Job, Stage, StepJob

STAGE_OF = {
    None: Stage.CAMERA,
    Step.HISTOGRAM: Stage.DSP,
    Step.MASKS: Stage.NEURO,
    Step.STEM: Stage.NEURO,
}

# Enough that a worker never waits for us, and too little to hold up a more urgent fruit.
_CREDIT_NS = 20 * NS_PER_MS
_MAX_CREDIT = 24
_MAX_BACKLOG = 32  # fruit that waits for a later stage
_BACKLOG_SHARE = 0.2  # of a fruit's time: with more work in hand, time is short
_WARY_NS = 1000 * NS_PER_MS
_STALL_NS = 200 * NS_PER_MS  # beyond its usual time, a worker that holds a job has hung
_RECOVERY_NS = 1000 * NS_PER_MS  # for the backlog that a failure leaves
_GAIN = 1 / 16
_NEVER_NS = 1 << 63


@dataclass(slots=True)
class _Estimate:
    """A running mean of durations, with their mean deviation."""

    mean_ns: float | None = None
    deviation_ns: float = 0.0

    def add(self, duration_ns: int) -> None:
        if self.mean_ns is None:
            self.mean_ns = duration_ns
        self.deviation_ns += _GAIN * (abs(duration_ns - self.mean_ns) - self.deviation_ns)
        self.mean_ns += _GAIN * (duration_ns - self.mean_ns)

    @property
    def at_most_ns(self) -> float:
        return 1.25 * (self.mean_ns or 0) + 4 * self.deviation_ns


@dataclass(slots=True)
class _Worker:
    name: str
    stage: Stage
    jobs: dict[int, Fruit] = field(default_factory=dict)
    busy_since_ns: int = 0


@dataclass(slots=True)
class _Queue:
    """Heaps of (deadline, key, fruit). Fruit that no longer needs its job is dropped at the top."""

    decisive: list[tuple[int, int, Fruit]] = field(default_factory=list)
    spare: list[tuple[int, int, Fruit]] = field(default_factory=list)  # cannot change a grade
    workers: list[_Worker] = field(default_factory=list)
    job_time: _Estimate = field(default_factory=_Estimate)

    def drop_finished(self) -> None:
        for heap in (self.decisive, self.spare):
            while heap and not heap[0][2].inspecting:
                heapq.heappop(heap)

    @property
    def backlog_ns(self) -> float:
        """How long the workers need for what they hold and what waits for them."""
        jobs = len(self.decisive) + sum(len(worker.jobs) for worker in self.workers)
        return jobs * (self.job_time.mean_ns or 0) / len(self.workers)

    def worker_with_credit(self) -> _Worker | None:
        if not self.workers:
            return None
        worker = min(self.workers, key=lambda worker: len(worker.jobs))
        held = len(worker.jobs)
        job_ns = _CREDIT_NS if self.job_time.mean_ns is None else self.job_time.mean_ns
        return worker if held < _MAX_CREDIT and held * job_ns < _CREDIT_NS else None


class Dealer:
    """The queues of all stages, and the jobs that each worker holds."""

    def __init__(self, outputs: list[Output]) -> None:
        self._outputs = outputs
        self._queues = {stage: _Queue() for stage in Stage}
        self._cameras, *self._later = self._queues.values()
        self._workers: dict[str, _Worker] = {}
        self._time_to_grade = {step: _Estimate() for step in STAGE_OF}
        self._wary_until_ns = 0
        self._wary_backlog_ns = 0.0
        self._missing: set[str] = set()
        self._recovered_ns = 0

    def add_worker(self, name: str, stage: Stage) -> None:
        """Give credit to a new worker."""
        self._workers[name] = worker = _Worker(name, stage)
        self._queues[stage].workers.append(worker)
        self._missing.discard(name)

    def remove_worker(self, name: str) -> list[Fruit]:
        """Return the fruit whose jobs a dead worker held."""
        worker = self._workers.pop(name)
        self._queues[worker.stage].workers.remove(worker)
        self._missing.add(name)
        return list(worker.jobs.values())

    def is_impaired(self, now_ns: int) -> bool:
        """Tell whether a worker is down, hung or only just back, which explains any delay."""
        if self._missing or now_ns < self._recovered_ns:
            return True
        return any(
            worker.jobs and now_ns - worker.busy_since_ns > _STALL_NS + queue.job_time.at_most_ns
            for queue in self._queues.values()
            for worker in queue.workers
        )

    def enqueue(self, fruit: Fruit) -> None:
        """Let a fruit wait for its next step."""
        queue = self._queues[STAGE_OF[fruit.step]]
        deadline_ns = _NEVER_NS if fruit.deadline_ns is None else fruit.deadline_ns
        heap = queue.spare if fruit.verdict else queue.decisive
        heapq.heappush(heap, (deadline_ns, fruit.key, fruit))

    def take_back(self, name: str, key: int, now_ns: int) -> Fruit | None:
        """Return the fruit whose job a worker has finished, if it held that job."""
        worker = self._workers.get(name)
        if worker is None or key not in worker.jobs:
            return None
        self._queues[worker.stage].job_time.add(now_ns - worker.busy_since_ns)
        worker.busy_since_ns = now_ns
        return worker.jobs.pop(key)

    def learn(self, fruit: Fruit, now_ns: int) -> None:
        """Note how long a fruit took from each of its steps to its grade, or to its deadline."""
        for step, dealt_ns in fruit.dealt_ns.items():
            self._time_to_grade[step].add(now_ns - dealt_ns)
        if fruit.is_pictured and fruit.deadline_ns is not None and now_ns >= fruit.deadline_ns:
            self._note_loss(fruit, now_ns)

    @property
    def is_behind(self) -> bool:
        """Whether work that decides a grade waits for a busy worker."""
        return any(queue.decisive and queue.workers for queue in self._queues.values())

    def deal(self, now_ns: int, shed: Callable[[Fruit], None]) -> None:
        """Hand out all that there is credit for. `shed` gets the fruit that is passed over."""
        if self._missing:
            self._recovered_ns = now_ns + _RECOVERY_NS
        for queue in self._later:
            # A busy service always has a little waiting, which must not starve spare work.
            while queue.spare and self._has_time_for(queue.spare[0][2]):
                heapq.heappush(queue.decisive, heapq.heappop(queue.spare))
            if queue.decisive:
                self._deal_decisive(queue, now_ns, shed)
        if self._cameras.decisive:
            self._cameras.drop_finished()
            if not self._is_backed_up(now_ns):
                self._deal_decisive(self._cameras, now_ns, shed)
        for queue in self._later:
            if queue.spare:
                self._deal_spare(queue, now_ns)

    def _deal_decisive(self, queue: _Queue, now_ns: int, shed: Callable[[Fruit], None]) -> None:
        queue.drop_finished()
        while queue.decisive and (worker := queue.worker_with_credit()):
            fruit = heapq.heappop(queue.decisive)[2]
            queue.drop_finished()
            # With nobody behind it, even a poor chance costs nothing.
            if queue.decisive and self._is_hopeless(fruit, now_ns):
                self._note_loss(fruit, now_ns)
                shed(fruit)
            else:
                self._assign(worker, fruit, now_ns)

    def _deal_spare(self, queue: _Queue, now_ns: int) -> None:
        queue.drop_finished()
        if not self.is_behind:
            while queue.spare and (worker := queue.worker_with_credit()):
                self._assign(worker, heapq.heappop(queue.spare)[2], now_ns)
                queue.drop_finished()

    def _has_time_for(self, fruit: Fruit) -> bool:
        backlog_ns = sum(queue.backlog_ns for queue in self._queues.values() if queue.workers)
        return backlog_ns < _BACKLOG_SHARE * _allowance_ns(fruit)

    def _is_backed_up(self, now_ns: int) -> bool:
        """Tell whether new fruit would only take the cores from the fruit that is under way."""
        staffed = [queue for queue in self._later if queue.workers]
        if sum(len(queue.decisive) for queue in staffed) >= _MAX_BACKLOG:
            return True
        is_wary = now_ns < self._wary_until_ns
        return is_wary and sum(queue.backlog_ns for queue in staffed) > self._wary_backlog_ns

    def _note_loss(self, fruit: Fruit, now_ns: int) -> None:
        self._wary_until_ns = now_ns + _WARY_NS
        self._wary_backlog_ns = _BACKLOG_SHARE * _allowance_ns(fruit)

    def _is_hopeless(self, fruit: Fruit, now_ns: int) -> bool:
        if fruit.deadline_ns is None:
            return False
        # The cap keeps one long stall from turning away all the fruit that could correct it.
        cap_ns = 0.75 * _allowance_ns(fruit)
        return fruit.deadline_ns - now_ns < min(self._time_to_grade[fruit.step].at_most_ns, cap_ns)

    def _assign(self, worker: _Worker, fruit: Fruit, now_ns: int) -> None:
        if not worker.jobs:
            worker.busy_since_ns = now_ns
        worker.jobs[fruit.key] = fruit
        fruit.dealt_ns[fruit.step] = now_ns
        self._outputs.append(Assignment(worker.name, _next_job(fruit)))


def _allowance_ns(fruit: Fruit) -> int:
    return _NEVER_NS if fruit.deadline_ns is None else max(0, fruit.deadline_ns - fruit.trigger_ns)


def _next_job(fruit: Fruit) -> Job:
    if fruit.views and fruit.inspection:
        return StepJob(fruit.key, fruit.grading.rules.model_hash, fruit.views, fruit.inspection)
    assert fruit.picture, "only fruit with a frame is queued"
    return ExtractJob(fruit.key, *fruit.picture, fruit.line.chamber_json)
