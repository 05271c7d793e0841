"""The files that one line or one camera is recorded to, one after the other, within the budget."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from gradingd.config.chamber import Chamber
from gradingd.records.budget import DiskBudget
from gradingd.records.file_names import STREAMS_FOLDER, file_word
from gradingd.records.gaps import Gaps
from gradingd.streams.stream_format import CameraCalibration
from gradingd.streams.stream_writer import StreamWriter

NOTE_BYTES = 1024  # about what an event with no pixels takes, in the queue and in the file
IDLE_S = 60.0

_FILES_IN_BUDGET = 4  # of each line, so that to delete the oldest leaves most of its history

_Calibration = Mapping[int, Chamber] | CameraCalibration


class StreamFile:
    """A frame that cannot be written is counted in `gaps`."""

    def __init__(self, state_dir: Path, budget: DiskBudget, gaps: Gaps, line: int) -> None:
        self._folder = state_dir / STREAMS_FOLDER
        self._budget = budget
        self._gaps = gaps
        self._line = line
        self._lot: str | None = None
        self._calibration: _Calibration = {}
        self._open: tuple[Path, StreamWriter] | None = None

    @property
    def is_open(self) -> bool:
        """Whether a file has been started."""
        return self._open is not None

    def choose(self, lot: str | None, calibration: _Calibration, streams: int) -> None:
        """Say what comes next. A new lot starts a new file, as does one that has its share."""
        share_bytes = self._budget.budget_bytes // (_FILES_IN_BUDGET * streams)
        if self._open and (lot != self._lot or self._open[1].size_bytes >= share_bytes):
            self.end()
        self._lot, self._calibration = lot, calibration

    def write(
        self, size_bytes: int, write: Callable[[StreamWriter], None], has_frame: bool = False
    ) -> None:
        """Make room for about so many bytes, and have them written."""
        starting = self._open is None
        path = self._open[0] if self._open else self._new_path()
        try:
            # The spare room is for the file's header, and for its index when it is closed.
            self._budget.make_room(8 * NOTE_BYTES + size_bytes)
            if self._open is None:
                self._folder.mkdir(exist_ok=True)
                self._open = (path, StreamWriter(path, self._calibration))
            write(self._open[1])
            self._budget.account(path, self._open[1].size_bytes, closed=False)
        except OSError as error:
            self.end()
            if starting:  # or a full disk would collect one empty file for every fruit
                with suppress(OSError):
                    path.unlink()
                    self._budget.forget(path)
            if has_frame:
                self._gaps.note("stream", error, self._lot, self._line)

    def end(self) -> None:
        """Close the present file, if there is one, and let the budget have it."""
        if self._open:
            (path, writer), self._open = self._open, None
            with suppress(OSError):  # a full disk leaves it cut off, which readers allow for
                writer.close()
            self._budget.account(path, path.stat().st_size if path.exists() else 0)

    def _new_path(self) -> Path:
        name = (
            f"auto-{datetime.now():%Y%m%d-%H%M%S-%f}-line{self._line}-{file_word(self._lot)}.mcap"
        )
        return self._folder / name
