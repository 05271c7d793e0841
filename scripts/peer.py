"""The speed peer: MobileNetV3-Small on six views in ONNX Runtime, the network alone."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import onnxruntime
import typer

PeerOption = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="An ONNX file whose input is 6×3×224×224 float32. Without it, there is no comparison.",
    ),
]


def peer_ms(path: Path, threads: int = 1, runs: int = 100) -> float:
    """Return the peer's median time for one fruit."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    views = np.random.default_rng(0).random((6, 3, 224, 224), np.float32)
    inputs = {session.get_inputs()[0].name: views}
    times_s = []
    for _ in range(runs):
        start_s = time.perf_counter()
        session.run(None, inputs)
        times_s.append(time.perf_counter() - start_s)
    return 1000 * statistics.median(times_s)


def peer_fruit_per_s(path: Path, cores: int) -> float:
    """Return the better of its two ways to use several cores: within one fruit, or a fruit each."""
    with ThreadPoolExecutor(cores) as pool:
        apart = sum(1000 / ms for ms in pool.map(peer_ms, [path] * cores))
    return max(apart, 1000 / peer_ms(path, cores))
