import cv2
import numpy as np
import pytest

from gradingd.drivers.cameras.advice import advise
from gradingd.drivers.cameras.pixel_formats import PixelFormat
from gradingd.errors import InputError

COLOUR = {"R": 230, "G": 120, "B": 17}
WIDTH, HEIGHT = 6, 4


def as_sent(layout, bits, packing):
    """Return a plain picture as the standard lays it out, bit by bit."""
    if layout.startswith("Bayer"):
        upper = layout[-2:]
        lower = {"RG": "GB", "GR": "BG", "GB": "RG", "BG": "GR"}[upper]
        colours = (upper * (WIDTH // 2) + lower * (WIDTH // 2)) * (HEIGHT // 2)
    else:
        colours = layout * WIDTH * HEIGHT
    samples = [round(COLOUR[colour] / 255 * (2**bits - 1)) for colour in colours]
    if packing == "p":
        stream = sum(sample << place * bits for place, sample in enumerate(samples))
        return stream.to_bytes(len(samples) * bits // 8, "little")
    if packing == "Packed" and layout.startswith("Bayer"):
        low = 2 ** (bits - 8)
        pairs = zip(samples[::2], samples[1::2], strict=True)
        return b"".join(bytes([a // low, a % low + 16 * (b % low), b // low]) for a, b in pairs)
    return np.array(samples, "u1" if bits == 8 else "<u2").tobytes()


@pytest.mark.parametrize("layout", ["BayerRG", "BayerGR", "BayerGB", "BayerBG", "RGB", "BGR"])
def test_every_depth_and_packing_gives_the_same_colour(layout):
    formats = [(bits, "") for bits in (8, 10, 12, 14, 16)] + [(bits, "p") for bits in (10, 12, 14)]
    for bits, packing in [*formats, (10, "Packed"), (12, "Packed")]:
        data = as_sent(layout, bits, packing)
        decoder = PixelFormat(f"{layout}{bits}{packing}", WIDTH, HEIGHT, 1)
        assert decoder.size_bytes == len(data)
        assert decoder.to_rgb(data).tolist() == [[[230, 120, 17]] * WIDTH] * HEIGHT


def test_gamma_keeps_the_shadows_of_twelve_bits():
    data = np.array([4095, 1024, 4], "<u2").tobytes()
    assert PixelFormat("RGB12", 1, 1, 2).to_rgb(data).tolist() == [[[255, 128, 8]]]


def test_a_grey_format_is_refused_by_name():
    with pytest.raises(InputError, match="Mono8"):
        PixelFormat("Mono8", 8, 8, 1)


def scene(gain=1.0, blur_px=0.7, card=(200, 200, 200)):
    pixels = np.full((240, 320, 3), 12, np.float32)
    cv2.circle(pixels, (100, 120), 70, (215, 120, 20), -1)
    if card:
        pixels[60:180, 220:300] = card
    noise = np.random.default_rng(0).normal(0, 2, pixels.shape)
    return (gain * cv2.GaussianBlur(pixels, (0, 0), blur_px) + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("change", "remarks"),
    [
        ({}, ["Exposure: good", "Focus: good", "White balance: good"]),
        ({"gain": 0.5}, ["2.0 times the light", "Focus: good"]),
        ({"gain": 0.2}, ["too dark", "no lit card"]),
        ({"gain": 1.5}, ["too bright"]),
        ({"gain": 0.02}, ["black"]),
        ({"blur_px": 3}, ["Focus: soft"]),
        ({"card": (160, 200, 125)}, ["red by 1.25 and blue by 1.60"]),
        ({"card": None}, ["no lit card"]),
    ],
)
def test_advice(change, remarks):
    advice = " ".join(advise(scene(**change), 1))
    assert [remark for remark in remarks if remark in advice] == remarks, advice
