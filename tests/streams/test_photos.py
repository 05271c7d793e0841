import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from gradingd.capture.images import MirrorCapture, PhotoCapture
from gradingd.config.chamber import Chamber
from gradingd.errors import InputError
from gradingd.streams.photos import read_capture, read_frame, read_photo
from tests.drawn import BLACK, WHITE, drawn_fruit

FRUIT = drawn_fruit(centre=(150, 130))


def differs(pixels, expected=FRUIT):
    return np.abs(pixels.astype(int) - expected).mean()


def encoded(kind, pixels=FRUIT):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("Añejo 1.JPG", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.tiff", "RGB"),
        ("a.bmp", "RGB"),
        ("a.webp", "RGB"),
    ],
)
def test_every_format_gives_the_same_pixels(tmp_path, name, mode):
    Image.fromarray(FRUIT).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert differs(read_photo(tmp_path / name).pixels) < 2


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_are_scaled_to_eight(tmp_path, name):
    cv2.imwrite(str(tmp_path / name), FRUIT[..., ::-1].astype(np.uint16) * 257)
    assert differs(read_photo(tmp_path / name).pixels) == 0


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_fewer_bits_in_a_file_of_sixteen_are_named(tmp_path, name, bits):
    cv2.imwrite(str(tmp_path / name), FRUIT[..., ::-1].astype(np.uint16) << (bits - 8))
    for read in (read_photo, read_frame):
        with pytest.raises(InputError, match=f"bit depth of 16, but uses only {bits} bits"):
            read(tmp_path / name)


def test_a_dark_photo_of_eight_bits_is_read_as_it_is(tmp_path):
    Image.fromarray(FRUIT // 8).save(tmp_path / "a.png")
    assert differs(read_photo(tmp_path / "a.png").pixels, FRUIT // 8) == 0


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Still called sRGB, but with the red and the blue primary changed over.
REVERSED = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_colours_are_converted_by_the_embedded_profile(tmp_path, name):
    Image.fromarray(FRUIT[..., ::-1]).save(tmp_path / name, icc_profile=REVERSED, quality=95)
    assert differs(read_photo(tmp_path / name).pixels) < 2
    assert differs(read_frame(tmp_path / name)) < 2


def test_an_srgb_profile_changes_nothing_and_a_damaged_one_is_named(tmp_path):
    Image.fromarray(FRUIT).save(tmp_path / "a.png", icc_profile=SRGB)
    Image.fromarray(FRUIT).save(tmp_path / "b.png", icc_profile=SRGB[:100])
    assert differs(read_photo(tmp_path / "a.png").pixels) == 0
    with pytest.raises(InputError, match="colour profile is damaged"):
        read_photo(tmp_path / "b.png")


def test_a_large_image_with_transparency_is_reduced_in_strips_without_seams(tmp_path):
    large = Image.fromarray(cv2.resize(FRUIT, (2003, 1501)))
    large.convert("RGBA").save(tmp_path / "a.tif")
    assert differs(read_photo(tmp_path / "a.tif").pixels, np.asarray(large.reduce(3))) == 0


def test_what_clear_pixels_hide_is_not_seen(tmp_path):
    alpha = np.where(FRUIT[..., :1] > 50, 255, 0).astype(np.uint8)
    Image.fromarray(np.dstack([np.where(alpha, FRUIT, 200), alpha])).save(tmp_path / "a.png")
    assert differs(read_photo(tmp_path / "a.png").pixels, np.where(alpha, FRUIT, 0)) == 0


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_exif_rotation_is_undone(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(FRUIT)).save(tmp_path / name, exif=exif)
    assert differs(read_photo(tmp_path / name).pixels) < 2


@pytest.mark.parametrize(("name", "zoom"), [("a.jpg", 10), ("a.jpg", 7), ("a.bmp", 7)])
def test_a_large_photo_is_reduced_and_keeps_its_way_back(tmp_path, name, zoom):
    Image.fromarray(cv2.resize(FRUIT, None, fx=zoom, fy=zoom)).save(tmp_path / name)
    photo = read_photo(tmp_path / name)
    rows, columns = np.nonzero(photo.pixels[..., 0] > 90)
    assert 500 <= photo.pixels.shape[0] < 1000
    centre = (np.array([columns.mean(), rows.mean()]) + 0.5) * photo.source_px_per_px
    assert centre == pytest.approx(np.array([150.5, 130.5]) * zoom, abs=2)


@pytest.mark.parametrize("mode", ["L", "LA", "I;16", "P", "RGB"])
def test_greyscale_is_named_however_it_is_stored(tmp_path, mode):
    Image.fromarray(FRUIT).convert("L").convert(mode).save(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a\.png: this image is greyscale"):
        read_photo(tmp_path / "a.png")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
def test_a_cut_off_image_is_named(tmp_path, kind):
    whole = encoded(kind)
    (tmp_path / "a").write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(InputError, match="cut off"):
        read_photo(tmp_path / "a")


def test_an_absurd_size_is_refused_from_the_header(tmp_path):
    png = bytearray(encoded("PNG"))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with pytest.raises(InputError, match="is over the limit of 120 megapixels"):
        read_photo(tmp_path / "a.png")


def test_an_oversized_frame_is_refused(tmp_path):
    Image.new("RGB", (4097, 8)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="4096 pixels at most"):
        read_frame(tmp_path / "a.png")


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "BMP", "WEBP"]),
    st.lists(st.tuples(st.integers(0, 199), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_a_damaged_image_gives_pixels_or_a_message(tmp_path_factory, kind, damage):
    data = bytearray(encoded(kind, FRUIT[::8, ::8]))
    for place, value in damage:
        data[place] = value
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data)
    try:
        assert read_photo(path).pixels.shape[2] == 3
    except InputError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize("behind", [BLACK, WHITE])
@pytest.mark.parametrize("radius_px", [120, 330])
def test_a_photo_of_the_reference_frames_size_stays_a_photo(tmp_path, behind, radius_px):
    pixels = drawn_fruit(
        behind=behind, size=(1024, 768), centre=(512, 384), half_axes=(radius_px, radius_px)
    )
    Image.fromarray(pixels).save(tmp_path / "a.bmp")
    assert isinstance(read_capture([tmp_path / "a.bmp"], Chamber(), None), PhotoCapture)


def test_six_views_are_a_frame_and_so_is_anything_of_a_calibrated_rigs_size(tmp_path):
    view = drawn_fruit(size=(342, 384), centre=(170, 192))
    Image.fromarray(np.tile(view, (2, 3, 1))[:, :1024]).save(tmp_path / "six.bmp")
    Image.new("RGB", (1100, 800)).save(tmp_path / "empty.bmp")
    rig = Chamber(width=1100, height=800)
    assert isinstance(read_capture([tmp_path / "six.bmp"], Chamber(), None), MirrorCapture)
    assert isinstance(read_capture([tmp_path / "empty.bmp"], rig, None), MirrorCapture)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_mistyped_exif_tag_does_not_stop_a_photo_from_being_turned(tmp_path, suffix):
    orientation = struct.pack(">HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_unit_as_text = struct.pack(">HHI4s", 0x0128, 2, 3, b"in")
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + orientation + resolution_unit_as_text + bytes(4)
    Image.fromarray(FRUIT).save(path := tmp_path / f"a.{suffix}", exif=exif)

    assert read_photo(path).pixels.shape[:2] == FRUIT.shape[1::-1]
