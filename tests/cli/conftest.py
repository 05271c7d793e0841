import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def stream(tmp_path_factory):
    """Sixty simulated fruit with their truth, a third in each grade."""
    folder = tmp_path_factory.mktemp("stream")
    (folder / "crop.toml").write_text("crop.shares = [0.34, 0.33, 0.33]")
    command = ["-m", "hwsim", "record", "--count=60", "--seed=41", "--scenario=crop.toml"]
    subprocess.run([sys.executable, *command, "--out=fruit.mcap"], cwd=folder, check=True)
    return folder / "fruit.mcap"
