import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from gradingd.capture.images import MirrorCapture, Photo, PhotoCapture, Truth
from gradingd.config.chamber import Chamber
from gradingd.errors import InputError
from gradingd.fruit import Measurements
from gradingd.protocol.frames import describe_capture, flatten_capture
from gradingd.protocol.machine import MAX_FRAME_BYTES, BeltReport, Image, Trigger
from gradingd.streams import stream_records
from gradingd.streams.stream_reader import StoredFruit, StreamReader
from gradingd.streams.stream_writer import StreamWriter, pack_frame

SAMPLE = Path(__file__).parents[1] / "samples" / "stream-v1.mcap"
CHAMBERS = {1: Chamber(), 2: Chamber(gains=(1.1, 1.0, 0.9))}
BELT = BeltReport(1, 50, 0.25, 4.0)
TRIGGERS = [Trigger(1, 1, 100), Trigger(2, 1, 150), Trigger(1, 2, 200), Trigger(1, 3, 300)]
PIXELS = (np.arange(8 * 12 * 3) * 7 % 251).astype(np.uint8).reshape(8, 12, 3)
CAPTURES = [
    MirrorCapture(PIXELS, CHAMBERS[1]),
    MirrorCapture(PIXELS[::-1].copy(), CHAMBERS[2]),
    None,
    PhotoCapture((Photo(PIXELS, 2.0), Photo(PIXELS[:3].copy())), mm_per_px=0.1),
]
TRUTH = Truth("II", Measurements(True, 70.5, 160.0), (0.0, 0.6, 0.8), bytes(range(7)) * 9)


def packed(capture, trigger):
    frame = describe_capture(capture, 0, trigger.line, trigger.fruit)
    return pack_frame(frame, flatten_capture(capture))


def write(path, truth=TRUTH):
    """Write the stream of the stored sample, and return its size after each fruit."""
    ends = []
    with StreamWriter(path, CHAMBERS) as writer:
        writer.write_belt(BELT)
        for trigger, capture in zip(TRIGGERS, CAPTURES, strict=True):
            writer.write_fruit(trigger, capture and packed(capture, trigger), truth)
            ends.append(writer.size_bytes)
    return ends


def comparable(capture):
    return capture and (
        describe_capture(capture, 0, 1, 0),
        flatten_capture(capture).tobytes(),
        getattr(capture, "chamber", None),
    )


EXPECTED = [(t, comparable(c)) for t, c in zip(TRIGGERS, CAPTURES, strict=True)]


def read(path):
    with StreamReader(path) as reader:
        return [(f.trigger, comparable(f.capture())) for f in reader.fruit()], reader.warning


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lot.mcap"


def test_a_stream_gives_back_exactly_what_was_written(path):
    write(path)
    assert read(path) == (EXPECTED, None)


def test_the_stored_version_1_sample_still_reads():
    assert read(SAMPLE) == (EXPECTED, None)
    with StreamReader(SAMPLE) as reader:
        assert reader.chambers == CHAMBERS
        assert [truth for _, truth in reader.fruit_with_truth()] == [TRUTH] * 4
    with StreamReader(SAMPLE) as reader:
        belt, *fruit = reader.events()
    assert belt == BELT
    assert [type(one) for one in fruit] == [StoredFruit] * 4


def test_the_mcap_library_reads_our_files(path):
    write(path)
    with path.open("rb") as file:
        topics = [channel.topic for _, channel, _ in make_reader(file).iter_messages()]
    assert topics[:5] == ["/calibration", "/belt", "/truth", "/trigger", "/frame"]
    assert topics.count("/frame") == 3


def test_the_plain_reader_never_decodes_truth(path):
    path.write_bytes(SAMPLE.read_bytes().replace(b"measurements", b"\xc1" * 12))
    assert read(path) == (EXPECTED, None)
    with StreamReader(path) as reader, pytest.raises(InputError, match="damaged"):
        list(reader.fruit_with_truth())


def test_scoring_a_stream_without_truth_says_what_to_do(path):
    write(path, truth=None)
    with StreamReader(path) as reader, pytest.raises(InputError, match=r"no truth.*hwsim record"):
        list(reader.fruit_with_truth())


@pytest.mark.parametrize("tail", [b"", bytes(4096)], ids=["cut", "zeros"])
def test_a_cut_off_stream_gives_every_whole_fruit_and_says_so(path, tail):
    ends = write(path)
    whole = path.read_bytes()
    cuts = [(ends[0], 1), (ends[1], 2), (ends[3], 4)]
    if not tail:
        cuts += [(ends[0] - 1, 0), (ends[1] - 30, 1), (ends[1] + 5, 2), (ends[3] - 1, 3)]
    for size, count in cuts:
        path.write_bytes(whole[:size] + tail)
        warning = f"{path}: the stream is cut off after {count} whole fruit."
        assert read(path) == (EXPECTED[:count], warning)


def test_a_stream_can_be_read_while_it_is_written(path):
    with StreamWriter(path, CHAMBERS) as writer:
        writer.write_fruit(TRIGGERS[0], packed(CAPTURES[0], TRIGGERS[0]))
        assert read(path)[0] == EXPECTED[:1]


def test_the_writer_leaves_an_existing_file_alone(path):
    path.write_text("precious")
    with pytest.raises(FileExistsError):
        StreamWriter(path, CHAMBERS)
    assert path.read_text() == "precious"


@pytest.mark.parametrize("content", [b"", b"line = 1\n", b"\x89PNG\r\n\x1a\n" + bytes(99)])
def test_other_files_are_not_streams(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"lot\.mcap: this is not a gradingd stream"):
        StreamReader(path)


def test_a_foreign_mcap_file_is_not_a_stream(path):
    writer = Writer(str(path))
    writer.start("ros2")
    writer.finish()
    with pytest.raises(InputError, match="not a gradingd stream"):
        StreamReader(path)


def test_a_newer_format_is_refused(path):
    path.write_bytes(SAMPLE.read_bytes().replace(b"stream/1", b"stream/3"))
    with pytest.raises(InputError, match=r"version '3'.*Upgrade"):
        StreamReader(path)


def test_an_oversized_record_is_refused_unread(path):
    ends = write(path)
    path.write_bytes(path.read_bytes()[: ends[0]] + struct.pack("<BQ", 5, 1 << 40))
    with pytest.raises(InputError, match="over the 49 MB limit"):
        read(path)


@pytest.mark.parametrize("size", [10, MAX_FRAME_BYTES + 1])
def test_pixels_of_the_wrong_size_are_refused(path, size):
    frame = replace(describe_capture(CAPTURES[0], 0, 1, 1), images=(Image(4096, 4096),))
    with StreamWriter(path, CHAMBERS) as writer:
        writer.write_fruit(TRIGGERS[0], pack_frame(frame, np.zeros(size, np.uint8)))
    with pytest.raises(InputError, match="pixels of fruit 1"):
        read(path)


def test_damage_deep_in_a_large_frame_is_noticed(path):
    noise = np.random.default_rng(0).integers(0, 64, (300, 300, 3), np.uint8)
    with StreamWriter(path, CHAMBERS) as writer:
        writer.write_fruit(TRIGGERS[0], packed(MirrorCapture(noise, CHAMBERS[1]), TRIGGERS[0]))
    content = bytearray(path.read_bytes())
    content[150_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="pixels of fruit 1"):
        read(path)


def rewrite(source, path, start_ns=0, profile="", sequence=lambda m, n: 0, **options):
    """Copy a stream as a user of MCAP's library would, and add what other tools do."""
    with source.open("rb") as old, path.open("wb") as new:
        writer, channels = Writer(new, **options), {}
        writer.start(profile)
        writer.add_metadata("site", {"shed": "north"})
        writer.add_attachment(0, 0, "notes.txt", "text/plain", b"Wet fruit")
        schema = writer.register_schema("note", "jsonschema", b"{}")
        writer.add_message(writer.register_channel("/notes", "json", schema), 0, b"{}", 0)
        messages = make_reader(old).iter_messages(starting_at=start_ns)
        for number, (_, channel, m) in enumerate(messages):
            if channel.id not in channels:
                details = (channel.topic, "msgpack", 0, channel.metadata)
                channels[channel.id] = writer.register_channel(*details)
            writer.add_message(channels[channel.id], m.log_time, m.data, 0, sequence(m, number))
        writer.finish()
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_chunking": False},
        {"compression": CompressionType.LZ4, "chunk_size": 500, "sequence": lambda m, n: n + 1},
        {"compression": CompressionType.NONE, "sequence": lambda m, n: m.sequence},
        {"profile": "gradingd-stream/1", "enable_crcs": False},
    ],
)
def test_a_stream_that_another_tool_rewrote_reads_the_same(path, options):
    assert read(rewrite(SAMPLE, path, **options)) == (EXPECTED, None)
    with StreamReader(path) as reader:
        assert [truth for _, truth in reader.fruit_with_truth()] == [TRUTH] * 4


def test_a_trimmed_stream_keeps_its_calibration(path, tmp_path):
    write(path)
    assert read(rewrite(path, tmp_path / "trimmed.mcap", start_ns=150)) == (EXPECTED[1:], None)


def test_a_trimmed_stream_with_no_copy_of_it_takes_the_machine_files_and_says_so(path):
    with StreamReader(rewrite(SAMPLE, path, start_ns=150), CHAMBERS.get) as reader:
        assert [(f.trigger, comparable(f.capture())) for f in reader.fruit()] == EXPECTED[1:]
    assert "lost its calibration" in reader.warning


def test_a_chunk_that_unpacks_to_too_much_is_refused(path, monkeypatch):
    monkeypatch.setattr(stream_records, "MAX_CHUNK_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over"):
        read(rewrite(SAMPLE, path))


@pytest.mark.parametrize("whole", [True, False])
def test_joined_streams_never_pass_for_the_first_alone(path, whole):
    ends = write(path)
    path.write_bytes(path.read_bytes()[: None if whole else ends[3]] + SAMPLE.read_bytes())
    with pytest.raises(InputError, match=r"a second stream starts at byte \d+, after 4 fruit"):
        read(path)


@settings(max_examples=400)
@given(st.data())
def test_damage_gives_one_message_or_true_fruit(tmp_path_factory, data):
    content = bytearray(SAMPLE.read_bytes())
    places = st.integers(0, len(content) - 1)
    for place, value in data.draw(st.dictionaries(places, st.integers(0, 255), max_size=3)).items():
        content[place] = value
    size = data.draw(st.just(len(content)) | places)
    path = tmp_path_factory.getbasetemp() / "damaged.mcap"
    path.write_bytes(content[:size])
    try:
        fruit, warning = read(path)
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
    else:
        assert fruit == (EXPECTED[: len(fruit)] if warning else EXPECTED)
