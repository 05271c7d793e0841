"""An image file or an array as upright sRGB pixels: a photo of fruit, or a rig's frame."""

import io
import math
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from gradingd.capture.images import Capture, MirrorCapture, Photo, PhotoCapture, Pixels
from gradingd.capture.rollers.followed import Followed
from gradingd.config.chamber import MAX_FRAME_SIDE_PX, Chamber, Window
from gradingd.errors import InputError
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection

Picture = Path | Pixels

MAX_MEGAPIXELS = 120
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")

_SHORT_SIDE_PX = 500  # a larger photo is reduced by a whole factor, but never below this
_MANY_SHORT_SIDE_PX = 1500  # the same, for a photo of many fruit
_STRIP_PX = 1 << 21  # converted at once, so that no second copy of a large image is made
_LARGE_PX = 20_000_000
_ONE_LARGE_IMAGE = threading.Lock()  # else memory would grow with the number of threads
_REFERENCE_CHAMBER = Chamber()

# Pillow warns of large images and odd tags. We either read such a file or say why not.
warnings.filterwarnings("ignore", module=r"PIL\.")


def read_capture(pictures: Sequence[Picture], chamber: Chamber, mm_per_px: float | None) -> Capture:
    """Read the photos of one fruit, or one frame of this chamber."""
    if len(pictures) == 1 and _size(one := pictures[0]) == (chamber.width, chamber.height):
        frame = read_frame(one) if isinstance(one, Path) else np.ascontiguousarray(one)
        # The reference frame's size is a common one for photos too.
        if chamber != _REFERENCE_CHAMBER or _shows_mirrors(frame, chamber):
            return MirrorCapture(frame, chamber)
    return PhotoCapture(tuple(read_photo(picture) for picture in pictures), mm_per_px)


def read_every_fruit(
    picture: Picture, mm_per_px: float | None, density_g_cm3: float
) -> list[Followed]:
    """Find all the fruit of a photo. If it has none, one entry says so."""
    from gradingd.capture.rollers.still import every_fruit

    photo = read_photo(picture, _MANY_SHORT_SIDE_PX)
    try:
        found = every_fruit(photo, mm_per_px, density_g_cm3)
    except InputError as error:
        raise InputError(f"{_name(picture)}: {error}") from error
    return found or [Followed(None, Inspection(Measurements(), unfit=Reason.NO_FRUIT))]


def read_photo(picture: Picture, short_side_px: int = _SHORT_SIDE_PX) -> Photo:
    """Read a photo, at no more than about twice the resolution that grading needs."""
    if isinstance(picture, Path):
        photo = _read_photo_file(picture, short_side_px)
    elif (factor := _reduction(_size(picture), short_side_px)) > 1:
        photo = Photo(np.asarray(Image.fromarray(picture).reduce(factor)), float(factor))
    else:
        photo = Photo(np.ascontiguousarray(picture))
    sample = photo.pixels[::8, ::8]
    colourless = (sample[..., 0] == sample[..., 1]) & (sample[..., 1] == sample[..., 2])
    # A blank image has no colour either, but it is an empty scene and not a fault of the file.
    if colourless.all() and np.ptp(sample) > 64:
        raise _greyscale(_name(picture))
    return photo


def read_frame(path: Path) -> Pixels:
    """Read a rig's frame, pixel for pixel."""
    with _opened(path) as image:
        if max(image.size) > MAX_FRAME_SIDE_PX:
            raise InputError(
                f"{path}: this frame is {image.width}×{image.height}, but a side may be "
                f"{MAX_FRAME_SIDE_PX} pixels at most. Bin or crop it in the camera."
            )
        _decode(image, path)
        return np.asarray(_srgb(image, 1, path))


def _name(picture: Picture) -> Path:
    return picture if isinstance(picture, Path) else Path("array")


def _read_photo_file(path: Path, short_side_px: int) -> Photo:
    with _opened(path) as image:
        full_width, factor = image.width, _reduction(image.size, short_side_px)
        large = image.width * image.height > _LARGE_PX
        # JPEG can skip the detail while it decodes.
        image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
        drafted = round(full_width / image.width)
        skips_detail = image.format == "JPEG" and not image.info.get("progressive")
        with _ONE_LARGE_IMAGE if large and not skips_detail else nullcontext():
            _decode(image, path)
            factor = _reduction(image.size, short_side_px)
            small = _srgb(image, factor, path)
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            image.close()
    small.info.clear()  # Pillow would write the other tags back, and fails on a mistyped one
    small.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(small, in_place=True)
    return Photo(np.asarray(small), float(drafted * factor))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path}: this image is over the limit of {MAX_MEGAPIXELS} megapixels."
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise InputError(f"{too_large} Save it smaller.")
            if image.mode != "P" and Image.getmodebase(image.mode) == "L":
                raise _greyscale(path)
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{too_large} Save it smaller.") from error
    except MemoryError as error:
        raise InputError(f"{path}: there is too little memory for it. Save it smaller.") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: this is not a stream or a video, nor a JPEG, PNG, TIFF, BMP or WebP image. "
            "If it is a photo, save it in one of those formats."
        ) from error
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, OverflowError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}.") from error
        raise InputError(
            f"{path}: this image is cut off or damaged ({error}). Copy it again from its source."
        ) from error


def _decode(image: Image.Image, path: Path) -> None:
    """Load the pixels, and refuse fewer bits in a file of 16: they may as well be a dark scene."""
    has_16_bits = re.search(";16[BLN]", str(getattr(image, "tile", "")))
    image.load()
    if has_16_bits and (top := int(np.max(image.getextrema()[:3]))) < 64:
        raise InputError(
            f"{path}: this image has a bit depth of 16, but uses only {8 + top.bit_length()} bits, "
            "so it reads as dark. Scale it to the full 16 bits, or save it with 8."
        )


def _greyscale(path: Path) -> InputError:
    return InputError(
        f"{path}: this image is greyscale, and grading needs colour. Use a colour one."
    )


def _reduction(size: tuple[int, int], short_side_px: int) -> int:
    return max(min(size) // short_side_px, math.ceil(max(size) / MAX_FRAME_SIDE_PX))


def _srgb(image: Image.Image, factor: int, path: Path) -> Image.Image:
    """Reduce an image, lay it on black, and convert it by its embedded profile."""
    small = _reduced(image, factor)
    try:
        profile = image.info.get("icc_profile")
        transform = _transform(profile, small.mode) if profile else None
    except (OSError, ImageCms.PyCMSError) as error:
        raise InputError(
            f"{path}: its colour profile is damaged, so its colours are unknown. Save it as sRGB."
        ) from error
    if transform:
        return transform.apply(small)
    return small if small.mode == "RGB" else small.convert("RGB")


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    if image.mode in ("RGB", "CMYK") and not image.has_transparency_data:
        return image.reduce(factor)
    small = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    rows = factor * math.ceil(_STRIP_PX / (image.width * factor))
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        # Premultiplied alpha lays the image on black, whatever colour its clear pixels hide.
        bands = strip.convert("RGBA").convert("RGBa").reduce(factor).split()
        small.paste(Image.merge("RGB", bands[:3]), (0, top // factor))
    return small


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the way to sRGB, or None if the profile has nothing to change."""
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    if source.profile.xcolor_space.strip() != mode:
        return None  # left over from before a conversion; viewers pass over it too
    intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
    transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", intent)
    if mode != "RGB":
        return transform
    # Most profiles are sRGB under some name, and some that bear its name are not.
    colours = np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8)
    moved = np.asarray(transform.apply(Image.fromarray(colours)), int) - colours
    return transform if np.abs(moved).max() > 2 else None


def _size(picture: Picture) -> tuple[int, int]:
    if not isinstance(picture, Path):
        return picture.shape[1], picture.shape[0]
    with _opened(picture) as image:
        return image.size


def _shows_mirrors(frame: Pixels, chamber: Chamber) -> bool:
    """A photo of one fruit cannot have it in the middle of two windows and clear of their rims."""
    return sum(_holds_a_view(frame, window) for window in chamber.windows) >= 2


def _holds_a_view(frame: Pixels, window: Window) -> bool:
    red = frame[window.y : window.y + window.height, window.x : window.x + window.width, 0]
    rim = np.concatenate([red[0], red[-1], red[:, 0], red[:, -1]])
    middle = red[window.height // 3 : -window.height // 3, window.width // 3 : -window.width // 3]
    return bool(middle.mean() > 2 * np.percentile(rim, 90) + 8)
