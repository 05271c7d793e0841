import pytest

from tests.cli.commands import gradingd, recorded


@pytest.fixture(scope="session")
def stream(tmp_path_factory):
    """Sixty simulated fruit with their truth, a third in each grade."""
    crop = tmp_path_factory.mktemp("stream") / "crop.toml"
    crop.write_text("crop.shares = [0.34, 0.33, 0.33]")
    return recorded(crop.with_name("fruit.mcap"), "--count=60", "--seed=41", "--scenario", crop)


@pytest.fixture(scope="session")
def graded(stream):
    """What `gradingd grade --json` makes of that stream."""
    return gradingd("grade", stream, "--json")
