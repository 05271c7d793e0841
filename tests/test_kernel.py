import subprocess
import sys

MODULE = """
import numba
from gradingd.kernel import kernel

@kernel(numba.int64)
def double(number):
    return 2 * number
"""
PROGRAM = """
import importlib, pathlib, tiny
for pattern, size in (("*.nbi", 0), ("*.nbc", 0), ("*.nbc", 100)):
    [path] = pathlib.Path("cache").rglob(pattern)
    path.write_bytes(path.read_bytes()[:size])
    damaged, mended = importlib.reload(tiny).double, importlib.reload(tiny).double
    print(damaged(21), len(damaged.stats.cache_hits), len(mended.stats.cache_hits))
"""


def test_empty_or_cut_off_file_in_the_cache_is_compiled_again(tmp_path, monkeypatch):
    (tmp_path / "tiny.py").write_text(MODULE)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True)

    assert output == "42 0 1\n" * 3


def test_a_cached_kernel_loads_without_the_compiler(tmp_path, monkeypatch):
    (tmp_path / "tiny.py").write_text(
        "import numpy" + MODULE.replace("2 * number", "numpy.arange(number).sum()")
    )
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    program = "import sys, tiny; print(tiny.double(4), 'numba.np.arraymath' in sys.modules)"

    outputs = [
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
        for _ in range(2)
    ]

    assert outputs == ["6 True\n", "6 False\n"]
