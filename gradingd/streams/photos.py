"""Read an image file as upright RGB pixels: a photo of one fruit, or a rig's six-mirror frame."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from gradingd.capture.images import Capture, MirrorCapture, Photo, PhotoCapture, Pixels
from gradingd.config.chamber import MAX_FRAME_SIDE_PX, Chamber, Window
from gradingd.errors import InputError

MAX_MEGAPIXELS = 120
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")

_SHORT_SIDE_PX = 500  # a larger photo is reduced by a whole factor, but never below this
_REFERENCE_CHAMBER = Chamber()

# Our own limit is checked before anything is decoded, and its message says what to do.
Image.MAX_IMAGE_PIXELS = None
warnings.filterwarnings("ignore", module=r"PIL\.")


def read_capture(paths: Sequence[Path], chamber: Chamber, mm_per_px: float | None) -> Capture:
    """Read the photos of one fruit, or one frame of this chamber."""
    if len(paths) == 1 and _is_frame_sized(paths[0], chamber):
        frame = read_frame(paths[0])
        # The reference frame's size is a common one for photos too.
        if chamber != _REFERENCE_CHAMBER or _shows_mirrors(frame, chamber):
            return MirrorCapture(frame, chamber)
    return PhotoCapture(tuple(read_photo(path) for path in paths), mm_per_px)


def read_photo(path: Path) -> Photo:
    """Read a photo, at no more than about twice the resolution that grading needs."""
    with _opened(path) as image:
        full_width = image.width
        factor = _reduction(image)
        # JPEG can skip the detail while it decodes.
        image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
        drafted = round(full_width / image.width)
        _turn_upright(image)
        factor = _reduction(image)
        pixels = _rgb(image, factor)
    sample = pixels[::8, ::8]
    colourless = (sample[..., 0] == sample[..., 1]) & (sample[..., 1] == sample[..., 2])
    # A blank image has no colour either, but it is an empty scene and not a fault of the file.
    if colourless.all() and np.ptp(sample) > 64:
        raise _greyscale(path)
    return Photo(pixels, float(drafted * factor))


def read_frame(path: Path) -> Pixels:
    """Read a rig's frame, pixel for pixel."""
    with _opened(path) as image:
        if max(image.size) > MAX_FRAME_SIDE_PX:
            raise InputError(
                f"{path}: this frame is {image.width}×{image.height}, but a side may be "
                f"{MAX_FRAME_SIDE_PX} pixels at most. Bin or crop it in the camera."
            )
        return _rgb(image, 1)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise InputError(
                    f"{path}: this image is too large: {image.width}×{image.height} is over the "
                    f"limit of {MAX_MEGAPIXELS} megapixels. Save it smaller."
                )
            if image.mode != "P" and Image.getmodebase(image.mode) == "L":
                raise _greyscale(path)
            yield image
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: this is not a stream, nor a JPEG, PNG, TIFF, BMP or WebP image. "
            "If it is a photo, save it in one of those formats."
        ) from error
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, OverflowError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}.") from error
        raise InputError(
            f"{path}: this image is cut off or damaged ({error}). Copy it again from its source."
        ) from error


def _turn_upright(image: Image.Image) -> None:
    # Pillow would write the other tags back, and fails on one that a camera has mistyped.
    image.getexif()  # it keeps what this has parsed
    for key in ("exif", "Raw profile type exif"):
        image.info.pop(key, None)
    ImageOps.exif_transpose(image, in_place=True)


def _greyscale(path: Path) -> InputError:
    return InputError(
        f"{path}: this image is greyscale, and grading needs colour. Use a colour one."
    )


def _reduction(image: Image.Image) -> int:
    return max(min(image.size) // _SHORT_SIDE_PX, math.ceil(max(image.size) / MAX_FRAME_SIDE_PX))


def _rgb(image: Image.Image, factor: int) -> Pixels:
    # Premultiplied alpha lays the image on black, whatever colour its clear pixels hide.
    if image.has_transparency_data:
        premultiplied = image.convert("RGBA").convert("RGBa").reduce(factor)
        return np.ascontiguousarray(np.asarray(premultiplied)[..., :3])
    colour = image if image.mode == "RGB" else image.convert("RGB")
    return np.asarray(colour.reduce(factor) if factor > 1 else colour)


def _is_frame_sized(path: Path, chamber: Chamber) -> bool:
    with _opened(path) as image:
        return image.size == (chamber.width, chamber.height)


def _shows_mirrors(frame: Pixels, chamber: Chamber) -> bool:
    """A photo of one fruit cannot have it in the middle of two windows and clear of their rims."""
    return sum(_holds_a_view(frame, window) for window in chamber.windows) >= 2


def _holds_a_view(frame: Pixels, window: Window) -> bool:
    red = frame[window.y : window.y + window.height, window.x : window.x + window.width, 0]
    rim = np.concatenate([red[0], red[-1], red[:, 0], red[:, -1]])
    middle = red[window.height // 3 : -window.height // 3, window.width // 3 : -window.width // 3]
    return bool(middle.mean() > 2 * np.percentile(rim, 90) + 8)
