"""Networks as ONNX graphs with named inputs and outputs. All of them run through here."""

import os
from typing import Any

import onnxruntime
from numpy.typing import NDArray


class Network:
    """One graph, ready to run on the calling thread. Several threads may call it at once."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # failures are raised, so they need not be printed too
        # A graph can name other files to take its weights from. Here it finds none.
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.devnull
        )
        self._session = onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], enable_fallback=0
        )
        self.inputs: list[str] = [each.name for each in self._session.get_inputs()]
        self.outputs: list[str] = [each.name for each in self._session.get_outputs()]

    def __call__(self, **offered: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return the outputs by name. The graph reads only those inputs that it has a use for."""
        values = self._session.run(self.outputs, {name: offered[name] for name in self.inputs})
        return dict(zip(self.outputs, values, strict=True))
