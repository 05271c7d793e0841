"""A capture as a frame header and flat bytes, and back."""

import numpy as np

from gradingd.capture.images import Capture, MirrorCapture, Photo, PhotoCapture, Pixels
from gradingd.config.chamber import Chamber
from gradingd.protocol.machine import Frame, Image


def describe_capture(
    capture: Capture, connection: int, line: int, fruit: int, source: str | None = None
) -> Frame:
    """Return the header of a capture."""
    if isinstance(capture, MirrorCapture):
        height, width, _ = capture.frame.shape
        return Frame(connection, line, fruit, (Image(width, height),), source=source)
    images = tuple(
        Image(photo.pixels.shape[1], photo.pixels.shape[0], float(photo.source_px_per_px))
        for photo in capture.photos
    )
    return Frame(connection, line, fruit, images, "photos", capture.mm_per_px, source)


def flatten_capture(capture: Capture) -> Pixels:
    """Return a capture's images, one after the other."""
    if isinstance(capture, MirrorCapture):
        return capture.frame.ravel()
    return np.concatenate([photo.pixels.ravel() for photo in capture.photos])


def rebuild_capture(frame: Frame, pixels: Pixels, chamber: Chamber) -> Capture:
    """Return the capture that a header describes. It shares the flat array's memory."""
    photos = []
    for image in frame.images:
        size = image.height * image.width * 3
        shaped = pixels[:size].reshape(image.height, image.width, 3)
        photos.append(Photo(shaped, image.source_px_per_px))
        pixels = pixels[size:]
    if frame.layout == "mirrors":
        return MirrorCapture(photos[0].pixels, chamber)
    return PhotoCapture(tuple(photos), frame.mm_per_px)
