import pytest

from gradingd.atomic import replacing, write_atomically


def test_a_file_is_replaced_whole_or_not_at_all_and_no_draft_stays(tmp_path):
    path = tmp_path / ("long" * 60)
    write_atomically(path, b"first")
    write_atomically(path, b"second")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_bytes(b"thi")
        raise KeyboardInterrupt
    assert [(each, each.read_bytes()) for each in tmp_path.iterdir()] == [(path, b"second")]
