from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries

from gradingd.errors import InputError
from gradingd.streams.files import VIDEO_SUFFIXES
from gradingd.streams.video import VideoReader, VideoWriter
from tests.drawn import ORANGE


def write(path, count=40):
    """Noise, so that frames have some bulk, with an orange corner."""
    noise = np.random.default_rng(0).integers(0, 256, (count, 48, 65, 3), np.uint8)
    noise[:, :24, :24] = ORANGE
    with VideoWriter(path, 10) as out:
        for pixels in noise:
            out.write(pixels)
    return path


def read(path):
    with VideoReader(path) as reader:
        return [frame.pixels for frame in reader.frames()], reader


def encode(path, size, colour=ORANGE, **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"preset": "ultrafast"})
        stream.cctx.width, stream.cctx.height = size
        for name, value in tags.items():
            setattr(stream.cctx, name, value)
        pixels = np.full((size[1], size[0], 3), colour, np.uint8)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("suffix", VIDEO_SUFFIXES)
def test_a_video_keeps_its_frames_and_colours_and_a_cut_one_its_first(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}")
    frames, reader = read(path)
    assert (len(frames), frames[0].shape, reader.cut_off) == (40, (48, 64, 3), False)
    assert frames[-1][4:12, 4:12].mean(axis=(0, 1)) == pytest.approx(ORANGE, abs=4)

    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    first, reader = read(path)
    assert reader.cut_off
    assert 10 < len(first) < 30
    assert all(any(np.array_equal(one, whole) for whole in frames) for one in first)


def test_an_mp4_that_has_lost_its_index_says_so(tmp_path):
    path = encode(tmp_path / "a.mp4", (64, 48))
    path.write_bytes(path.read_bytes().partition(b"moov")[0])
    with pytest.raises(InputError, match="lost its index"):
        read(path)


def test_damage_is_not_painted_over(tmp_path):
    path = write(tmp_path / "a.mp4")
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"damaged after \d\d frames"):
        read(path)


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nother.mp4\n#EXT-X-ENDLIST\n",
        "",
    ],
)
def test_a_playlist_does_not_lead_to_the_file_that_it_names(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "other.mp4", 2)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="not an MP4, AVI, MKV or MOV"):
        read(tmp_path / name)


def test_large_frames_are_reduced_and_those_past_the_limit_refused(tmp_path):
    with VideoReader(encode(tmp_path / "a.mp4", (4096, 32))) as reader:
        [frame] = reader.frames()
    assert (frame.pixels.shape, frame.source_px_per_px) == ((16, 2048, 3), 2)
    with pytest.raises(InputError, match="is 4100×32, but a side may be 4096"):
        VideoReader(encode(tmp_path / "b.mp4", (4100, 32)))
    with pytest.raises(InputError, match="a side may be 4096"):
        VideoReader(encode(tmp_path / "c.mkv", (4200, 4200)))


def test_pixels_come_out_square_and_in_srgb(tmp_path):
    [frame], _ = read(encode(tmp_path / "a.mp4", (48, 48), sample_aspect_ratio=Fraction(4, 3)))
    assert frame.shape == (48, 64, 3)
    # The same numbers stand for a deeper orange in Display P3.
    tags = {"color_primaries": ColorPrimaries.SMPTE432, "color_trc": 1}
    [frame], _ = read(encode(tmp_path / "b.mp4", (48, 48), (200, 130, 70), **tags))
    assert frame[9, 9, 0] > 205
    assert frame[9, 9, 2] < 60


def test_a_colour_space_that_cannot_be_converted_is_named(tmp_path):
    with pytest.raises(InputError, match="colour space cannot be converted"):
        read(encode(tmp_path / "ictcp.mkv", (48, 48), colorspace=14))


def test_a_failed_writing_leaves_the_earlier_file(tmp_path):
    (tmp_path / "a.mp4").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), VideoWriter(tmp_path / "a.mp4", 10) as out:
        out.write(np.zeros((32, 32, 3), np.uint8))
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.mp4", "earlier")]
