"""What is known of a fruit once it has left the picture. Importing this compiles nothing."""

from dataclasses import dataclass, field

from gradingd.capture.views import Views
from gradingd.fruit import Box
from gradingd.inspection import Inspection
from gradingd.look import Look

MAX_FOLLOWED_VIEWS = 8  # of one fruit; more would add little peel
MAX_FRUIT_IN_FRAME = 200


@dataclass(frozen=True, slots=True)
class Followed:
    """One fruit, or one carrier. `views` and `inspection` are as `extract` gives them."""

    views: Views | None
    inspection: Inspection
    boxes: dict[int, Box] = field(default_factory=dict)  # by frame, in order; thinned past 1,000
    view_frames: tuple[int, ...] = ()  # the frame that each view is from
    look: Look | None = None
    line: int = 0  # its place in the camera's `lines_px`
    carrier: int | None = None

    @property
    def frames(self) -> tuple[int, ...]:
        """The frames of its views or, with no views, the middle one of those that show it."""
        return self.view_frames or tuple(self.boxes)[len(self.boxes) // 2 :][:1]

    @property
    def box(self) -> Box | None:
        """Where it lies in the first of those frames."""
        return self.boxes[frames[0]] if (frames := self.frames) else None
