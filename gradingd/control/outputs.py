"""What the scheduler asks its caller to send."""

from typing import NamedTuple

from gradingd.protocol.events import Event, Provisional, Withdrawn
from gradingd.protocol.jobs import Job
from gradingd.protocol.machine import ToMachine


class Assignment(NamedTuple):
    """A job for a worker."""

    worker: str
    job: Job


class Reply(NamedTuple):
    """A message for a machine."""

    connection: int
    message: ToMachine


Output = Assignment | Reply | Provisional | Withdrawn | Event
