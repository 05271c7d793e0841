"""Video files as RGB frames, read and written through PyAV."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, Self, cast

import av
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from gradingd.atomic import replacing
from gradingd.capture.images import Photo, Pixels
from gradingd.capture.rollers.followed import Followed
from gradingd.config.chamber import MAX_FRAME_SIDE_PX
from gradingd.errors import InputError

_WORKING_SIDE_PX = 2048  # a larger frame is reduced by a whole factor
_MAX_PIXEL_ASPECT = 4
_MAX_THREADS = 4  # each holds frames of its own
_CUT_OFF_S = 0.25  # a video that ends this much before its stated length is cut off
_USUAL_RATE = Fraction(25)
# Playlists and their like name other files and addresses, whatever their own name ends in.
_NO_OTHER_FILES = {"format_whitelist": "mov,avi,matroska", "protocol_whitelist": "none"}
_DECODER_LIMITS = {"max_pixels": str((MAX_FRAME_SIDE_PX + 64) ** 2)}  # decoders pad their frames
_WIDE_GAMUTS = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)


class VideoReader:
    """Reads a video once. After the last frame, `cut_off` tells whether the file ends early.

    Frames are as they are stored, with square pixels. A player turns them by `quarter_turns`.
    """

    def __init__(self, path: Path, max_side_px: int = _WORKING_SIDE_PX) -> None:
        self.path = path
        self.cut_off = False
        self.quarter_turns = 0  # anticlockwise; known from the first frame on
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            try:
                self._container = stack.enter_context(
                    av.open(file, "r", options=_DECODER_LIMITS, container_options=_NO_OTHER_FILES)
                )
            except (av.FFmpegError, OSError) as error:
                file.seek(0)
                raise self._unreadable(starts_as_mp4=file.read(8)[4:] == b"ftyp") from error
            self._stream = self._choose_stream()
            self._open_files = stack.pop_all()
        aspect = float(self._stream.sample_aspect_ratio or 1)
        aspect = min(max(aspect, 1 / _MAX_PIXEL_ASPECT), _MAX_PIXEL_ASPECT)
        width, height = round(self._stream.cctx.width * aspect), self._stream.cctx.height
        self.source_px_per_px = factor = math.ceil(max(width, height, 1) / max_side_px)
        self._size = max(width // factor, 1), max(height // factor, 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open_files.close()

    @property
    def frames_per_s(self) -> Fraction:
        """The mean rate. Grading has no use for it."""
        rate = self._stream.average_rate or self._stream.guessed_rate or _USUAL_RATE
        return Fraction(rate.numerator, rate.denominator)

    def fruit(self, density_g_cm3: float, mm_per_px: float | None) -> Iterator[Followed]:
        """Yield each fruit as it leaves the picture, and then those in the last good frame."""
        from gradingd.capture.rollers.motion import MotionFollower

        follower = MotionFollower(density_g_cm3, mm_per_px)
        try:
            for number, frame in enumerate(self.frames()):
                try:
                    yield from follower.see(frame)
                except InputError as error:
                    raise InputError(f"{self.path}, frame {number}: {error}") from error
        except InputError:
            yield from follower.finish()
            raise
        yield from follower.finish()

    def frames(self) -> Iterator[Photo]:
        """Yield each frame in sRGB. Damage raises InputError, after the frames before it."""
        reformatter = VideoReformatter()
        for frame in self._decode():
            self.quarter_turns = round(frame.rotation / 90) % 4
            wide = frame.color_primaries in _WIDE_GAMUTS
            try:
                rgb = reformatter.reformat(
                    frame,
                    *self._size,
                    "rgb24",
                    dst_color_primaries=ColorPrimaries.BT709 if wide else None,
                    dst_color_trc=ColorTrc.BT709 if wide else None,
                    threads=1,
                )
            except (av.FFmpegError, OSError) as error:
                raise InputError(
                    f"{self.path}: this video's colour space cannot be converted to sRGB. "
                    "Save it as BT.709."
                ) from error
            yield Photo(cast(Pixels, rgb.to_ndarray()), float(self.source_px_per_px))

    def _decode(self) -> Iterator[av.VideoFrame]:
        count = 0
        try:
            for packet in self._whole_packets():
                for frame in self._stream.decode(packet):
                    # A decoder paints over what it has lost, which could hide a defect.
                    if frame.is_corrupt:
                        raise self._damaged(count)
                    yield frame
                    count += 1
        except av.FFmpegError as error:
            raise self._damaged(count) from error
        if not count:
            raise InputError(f"{self.path}: no frame of this video can be read. Copy it again.")

    def _whole_packets(self) -> Iterator[av.Packet[av.VideoStream] | None]:
        """Yield the video's packets from its first key frame on, and then None to flush them."""
        started, end_s = False, 0.0
        for packet in self._container.demux():
            if packet.pts is not None:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.is_corrupt:
                self.cut_off = True
                break
            if packet.stream is self._stream and packet.size:
                started = started or packet.is_keyframe
                if started:
                    yield cast("av.Packet[av.VideoStream]", packet)
        self.cut_off |= end_s < (self._container.duration or 0) / av.time_base - _CUT_OFF_S
        yield None

    def _choose_stream(self) -> av.VideoStream:
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.cctx is None:
            raise InputError(f"{self.path}: this holds no video that can be read. Use H.264.")
        if max(size := (stream.cctx.width, stream.cctx.height)) > MAX_FRAME_SIDE_PX:
            raise InputError(
                f"{self.path}: this video is {size[0]}×{size[1]}, but a side may be "
                f"{MAX_FRAME_SIDE_PX} pixels at most. Save it smaller."
            )
        stream.cctx.options = dict(_DECODER_LIMITS)
        stream.cctx.thread_type = "AUTO"
        stream.cctx.thread_count = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
        return stream

    def _damaged(self, count: int) -> InputError:
        return InputError(
            f"{self.path}: this video is damaged after {count} frames, and the rest is not "
            "graded. Copy it again from its source."
        )

    def _unreadable(self, starts_as_mp4: bool) -> InputError:
        if starts_as_mp4:
            return InputError(
                f"{self.path}: this video has lost its index, as an MP4 or MOV may that is cut "
                "off, so no frame can be read. Copy it again, or record to MKV, which needs none."
            )
        return InputError(
            f"{self.path}: this is not an MP4, AVI, MKV or MOV video. "
            "If it is a video, save it in one of those formats."
        )


class VideoWriter:
    """Writes H.264 in the format of the path's suffix. The file appears only once it is whole."""

    def __init__(self, path: Path, frames_per_s: float | Fraction) -> None:
        self._path, self._rate = path, Fraction(frames_per_s).limit_denominator(1001)
        self._open_files = ExitStack()
        self._encode: Callable[[av.VideoFrame], None] | None = None  # the first frame opens it
        self._reformatter = VideoReformatter()
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open_files.__exit__(*failure)

    def write(self, pixels: Pixels) -> None:
        """Add one RGB frame. H.264 needs even sides, so an odd one loses its last pixel."""
        height, width = (side - side % 2 for side in pixels.shape[:2])
        if self._encode is None:
            self._encode = self._open_files.enter_context(self._encoder(width, height))
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels[:height, :width], "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        frame.pts = self._count
        self._encode(frame)
        self._count += 1

    @contextmanager
    def _encoder(self, width: int, height: int) -> Iterator[Callable[[av.VideoFrame], None]]:
        # With its index in front, a copy that is cut off can still be read.
        has_index = self._path.suffix.lower() in (".mp4", ".mov")
        options = {"movflags": "+faststart"} if has_index else {}
        with (
            replacing(self._path) as draft,
            # FFmpeg could take a relative name for an address.
            av.open(draft.absolute(), "w", container_options=options) as container,
        ):
            quality = {"crf": "18", "preset": "veryfast"}
            stream = container.add_stream("libx264", self._rate, quality)
            codec = stream.cctx
            codec.width, codec.height = width, height
            codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
            codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
            yield lambda frame: container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
