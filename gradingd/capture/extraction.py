"""From a capture of either layout to views. The camera needs no more of the cascade than this."""

from gradingd.capture.checks import check_picture
from gradingd.capture.images import Capture, MirrorCapture, Pixels
from gradingd.capture.mirrors import extract_mirrors
from gradingd.capture.views import Views
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection


def extract(
    capture: Capture, density_g_cm3: float, out: Pixels | None = None
) -> tuple[Views | None, Inspection]:
    """Return a capture's views, written into `out` if it is given, and the fruit's size."""
    if isinstance(capture, MirrorCapture):
        result = extract_mirrors(capture, density_g_cm3, out)
    else:
        # Only photos need OpenCV, which would add to the memory of every stage.
        from gradingd.capture.photo_views import extract_photos

        result = extract_photos(capture, density_g_cm3, out)
    if isinstance(result, Reason):
        return None, Inspection(Measurements(), unfit=result)
    views, size = result
    if unfit := check_picture(capture, views, size):
        return None, Inspection(Measurements(), unfit=unfit)
    return views, Inspection(size)
