"""What to tell a person about a fruit that got no grade: the likely cause, and what to do."""

from gradingd.fruit import Reason

HINTS = {
    Reason.NO_FRUIT: "No fruit shows in the picture. Check the trigger, the lamps and the mirrors.",
    Reason.DOUBLE: "The picture shows more than one fruit. Check the feed.",
    Reason.CLIPPED: "Part of the fruit is out of the picture. Check the trigger and the framing.",
    Reason.DARK: "The picture is too dark. Check the lamps.",
    Reason.WASHED_OUT: "The picture is washed out. Check the lamps and the exposure.",
    Reason.BAD_FRAME: "The frame cannot be read, or does not fit the calibration.",
    Reason.LOW_COVERAGE: (
        "Too little of the peel came into view. Check that the rollers turn, and are clean and dry."
    ),
    Reason.WRONG_WEIGHT: (
        "The weight does not fit the fruit that was seen. Check the cups and the load cell."
    ),
    Reason.STALE: "The camera sent a frame that it had just sent. Restart the camera.",
    Reason.BLURRED: (
        "The picture is so blurred that defects could hide. "
        "Check the focus and the exposure time, and clean the lens and the mirrors."
    ),
    Reason.WRONG_SIZE: "No citrus has the size that was measured. Check mm_per_px.",
    Reason.WRONG_COLOUR: (
        "No citrus has the colour that was seen. Check the lamps and the white balance."
    ),
    Reason.SWAPPED_CHANNELS: (
        "The fruit is blue, so the red and blue channels seem to be swapped. "
        "Give the pixels as RGB, not BGR."
    ),
    Reason.FIXED_MARK: "A mark stays in one place from fruit to fruit. Clean the optics.",
    Reason.UNFAMILIAR: (
        "The fruit is unlike any that the model was taught. "
        "Check the variety, the lamps and the camera, or teach the model again."
    ),
    Reason.NO_FRAME: "A trigger came with no frame. Check the camera.",
    Reason.LATE: "The grade or the valve command came too late. Check the computer's load.",
    Reason.OVERLOAD: "Fruit comes faster than it can be inspected. Slow the feed, or add cores.",
    Reason.STAGE_FAULT: "A stage failed, so fruit went uninspected. See the log for the cause.",
    Reason.STOPPING: "The service was stopping.",
    Reason.RESTART: "The supervisor restarted with fruit in flight. Run that fruit again.",
    Reason.UNTRACKED: "The fruit's place on the belt was not sure. Check the encoder.",
    Reason.SAME_NUMBER: "Two fruit in flight had the same number. Check the machine's counter.",
}
