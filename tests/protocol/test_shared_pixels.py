import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradingd.protocol.frame_file import FrameFile, read_frame, sweep
from gradingd.protocol.ring import Ring, Rings


@given(st.lists(st.tuples(st.integers(1, 1000), st.floats(0, 1), st.booleans()), max_size=30))
def test_ring_gives_the_bytes_that_were_written_or_nothing(writes):
    with TemporaryDirectory() as folder:
        path = Path(folder, "ring")
        path.write_bytes(bytes(4096))
        writer, reader, handles = Ring(path), Rings(path.parent), []
        for number, (size, used, restart) in enumerate(writes):
            writer = Ring(path) if restart else writer
            writer.reserve(size)[:] = 255
            handles.append(writer.commit(int(size * used)))
            writer.view(handles[-1])[:] = number
            for written, handle in enumerate(handles):
                copied = reader.copy(handle)
                assert copied is None or copied.tolist() == [written] * handle.size
            assert all(reader.copy(handle) is not None for handle in handles[-2:])


def test_frame_file_reuses_freed_room_and_keeps_to_its_limit(tmp_path):
    file, out = FrameFile(tmp_path, 1 << 20), np.empty(500_000, np.uint8)
    first, second, third = (file.store(np.full(out.size, n, np.uint8)) for n in (1, 2, 3))
    assert third is None

    file.free(first)
    assert file.store(np.full(out.size, 4, np.uint8)) == first
    for offset, value in ((first, 4), (second, 2)):
        assert read_frame(tmp_path / file.name, offset, out) and set(out) == {value}
    file.close()


@pytest.mark.parametrize("make", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_frames_are_read_from_plain_files_only(tmp_path, make):
    (tmp_path / "other").write_bytes(b"\1" * 10)
    make(tmp_path / "other", tmp_path / "frames")
    out = np.zeros(10, np.uint8)

    assert not read_frame(tmp_path / "frames", 0, out)
    assert not out.any()


def test_sweep_deletes_only_files_that_nobody_holds(tmp_path):
    held = FrameFile(tmp_path, 1 << 20)
    held.store(np.zeros(10, np.uint8))
    (tmp_path / "left").write_bytes(b"pixels")
    sweep(tmp_path)

    assert [path.name for path in tmp_path.iterdir()] == [held.name]
    held.close()
