"""The one training loop, and the export of what it has trained."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

Report = Callable[[str], None]

_WARM_UP_SHARE, _COOL_DOWN_SHARE = 0.02, 0.6
_REPORTS = 20


def fit(
    module: nn.Module,
    batch_loss: Callable[[], Tensor],
    steps: int,
    rate: float = 0.01,
    decay: float = 0.01,
    report: Report | None = None,
) -> None:
    """Lower the loss, which is of a new batch each time, and leave the module ready to run.

    On networks this small, SOAP (Vyas et al., 2024) needs far fewer steps than Adam.
    """
    optimiser = SOAP(module.parameters(), lr=rate, weight_decay=decay, precondition_frequency=20)

    def pace(step: int) -> float:
        done = (step + 1) / steps
        return max(min(done / _WARM_UP_SHARE, 1, (1 - done) / _COOL_DOWN_SHARE), 0.01)

    schedule, losses = torch.optim.lr_scheduler.LambdaLR(optimiser, pace), []
    module.train()
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        loss = batch_loss()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if report and len(losses) >= steps / _REPORTS:
            report(f"step {step} of {steps}, loss {sum(losses) / len(losses):.4f}")
            losses = []
    module.eval()


def export(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Sequence[int]] | None = None,
) -> bytes:
    """Return a module as an ONNX graph, given an example of each input.

    The first axis of every input may have any length, and so may those in `free_axes`.
    """
    axes = {
        name: {axis: f"{name}_{axis}" for axis in (0, *(free_axes or {}).get(name, ()))}
        for name in inputs
    }
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The newer exporter takes ten times as long, and writes source paths into the graph.
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
