"""GenICam's colour formats, from a camera's bytes to RGB of 8 bits."""

import re

import cv2
import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.errors import InputError

_NAME = re.compile(r"(RGB|BGR|Bayer(?:RG|GR|GB|BG))(8|10|12|14|16)(p|Packed)?")
_TO_RGB = {
    "BayerRG": cv2.COLOR_BayerRGGB2RGB,
    "BayerGR": cv2.COLOR_BayerGRBG2RGB,
    "BayerGB": cv2.COLOR_BayerGBRG2RGB,
    "BayerBG": cv2.COLOR_BayerBGGR2RGB,
    "BGR": cv2.COLOR_BGR2RGB,
}


class PixelFormat:
    """Decodes frames of one format and size."""

    def __init__(self, name: str, width: int, height: int, gamma: float) -> None:
        parts = _NAME.fullmatch(name)
        if parts is None:
            raise InputError(
                f"its pixel format is {name}, but grading needs Bayer, RGB or BGR of 8 to 16 bits. "
                "Set pixel_format."
            )
        self._layout, self._bits = parts[1], int(parts[2])
        is_mosaic = self._layout.startswith("Bayer")
        # GigE Vision's older names call RGB "Packed" only because its colours are interleaved.
        self._packing = parts[3] if is_mosaic or parts[3] == "p" else None
        self._shape = (height, width) if is_mosaic else (height, width, 3)
        self._samples = height * width * (1 if is_mosaic else 3)
        stored_bits = {"p": self._bits, "Packed": 12, None: 8 if self._bits == 8 else 16}
        self.size_bytes = -(-self._samples * stored_bits[self._packing] // 8)
        light = np.linspace(0, 1, 1 << self._bits)
        self._levels = np.rint(255 * light ** (1 / gamma)).astype(np.uint8)
        self._is_plain = self._bits == 8 and gamma == 1

    def to_rgb(self, data: bytes | memoryview) -> Pixels:
        """Return a new array. The data must have `size_bytes` at least."""
        samples = self._unpack(np.frombuffer(data, np.uint8, self.size_bytes))
        levels = samples if self._is_plain else self._levels.take(samples, mode="clip")
        image = levels.astype(np.uint8, copy=False).reshape(self._shape)
        if self._layout == "RGB":
            return image.copy()
        return np.asarray(cv2.cvtColor(image, _TO_RGB[self._layout]), np.uint8)

    def _unpack(self, data: Pixels) -> NDArray[np.integer]:
        if self._packing is None:
            return data if self._bits == 8 else data.view("<u2")
        # Each group of bytes holds a whole number of samples.
        count, length = (2, 3) if self._packing == "Packed" else (4, self._bits // 2)
        groups = np.pad(data, (0, -data.size % length)).reshape(-1, length).astype(np.uint32)
        mask, columns = (1 << self._bits) - 1, []
        for place in range(count):
            if self._packing == "Packed":  # two high bytes, with both samples' low bits between
                low_bits = self._bits - 8
                low = groups[:, 1] >> 4 * place & mask >> 8
                columns.append(groups[:, 2 * place] << low_bits | low)
            else:  # one stream of bits, the lowest first
                first, shift = divmod(place * self._bits, 8)
                spanned = range(first, min(first + 3, length))
                word = sum(groups[:, byte] << 8 * (byte - first) for byte in spanned)
                columns.append(np.asarray(word) >> shift & mask)
        return np.column_stack(columns).ravel()[: self._samples]
