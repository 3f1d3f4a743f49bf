"""The training loop of every network."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor, nn

from ml4t_assets.errors import FitError

Batch = TypeVar("Batch")

SMALLEST_BATCH = 64


@dataclass(frozen=True)
class Schedule:
    """AdamW, which is Adam when `weight_decay` is 0.

    Attributes:
        cosine: the rate falls each epoch along half a cosine, towards 0 at the end.
        max_norm: the gradient's norm is cut to this.
        precision: "bf16" runs the forward pass under autocast. The weights stay float32.
    """

    epochs: int
    learning_rate: float
    precision: str = "fp32"
    weight_decay: float = 0.0
    cosine: bool = False
    max_norm: float | None = None

    def rate(self, epoch: int) -> float:
        """The learning rate of an epoch, counted from 1."""
        share = (1 + math.cos(math.pi * (epoch - 1) / self.epochs)) / 2 if self.cosine else 1.0
        return self.learning_rate * share


def count_batches(rows: int, batch_size: int, min_batches: int) -> int:
    """How many batches of equal size make an epoch. A small panel gets smaller ones, so enough steps."""
    return max(math.ceil(rows / batch_size), min(min_batches, rows // SMALLEST_BATCH))


def autocasts(module: nn.Module, precision: str, device_type: str) -> bool:
    """Whether to train in bfloat16.

    Under any autocast, cuDNN runs a recurrent layer in float16, whose gradients vanish without a scaler.
    """
    recurrent = any(isinstance(part, nn.RNNBase) for part in module.modules())
    return precision == "bf16" and not (recurrent and device_type == "cuda")


def run_epochs(
    module: nn.Module,
    schedule: Schedule,
    batches: Callable[[], Iterable[Iterable[Batch]]],
    loss: Callable[[Batch], Tensor],
    name: str,
) -> Iterator[int]:
    """Train `module` in place, yielding the number of each epoch when it ends. The host waits once an epoch.

    Args:
        batches: gives an epoch's batches, each as parts whose losses add up to the batch's loss.
        name: what is being trained, for the message if it diverges.
    """
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    device = weights[0].device
    optimiser = torch.optim.AdamW(weights, weight_decay=schedule.weight_decay, fused=True)
    reduced = autocasts(module, schedule.precision, device.type)
    for epoch in range(1, schedule.epochs + 1):
        module.train()
        optimiser.param_groups[0]["lr"] = schedule.rate(epoch)
        total = torch.zeros((), device=device)
        for parts in batches():
            optimiser.zero_grad()
            for part in parts:
                with torch.autocast(device.type, torch.bfloat16, enabled=reduced):
                    part_loss = loss(part)
                part_loss.backward()
                total += part_loss.detach()
            if schedule.max_norm is not None:
                nn.utils.clip_grad_norm_(weights, schedule.max_norm, foreach=True)
            optimiser.step()
        if not torch.stack([value.isfinite().all() for value in (total, *weights)]).all():
            raise FitError(
                f"{name} diverged at epoch {epoch}: its loss or a weight is not finite. Lower learning_rate."
            )
        yield epoch


def until_checkpoints(
    module: nn.Module,
    schedule: Schedule,
    batches: Callable[[], Iterable[Iterable[Batch]]],
    loss: Callable[[Batch], Tensor],
    name: str,
    checkpoints: tuple[int, ...],
    progress: Callable[[float, str], None],
) -> Iterator[nn.Module]:
    """`run_epochs` up to the last checkpoint, yielding the module as it is at each."""
    last = checkpoints[-1]
    for epoch in islice(run_epochs(module, schedule, batches, loss, name), last):
        progress(epoch / last, f"epoch {epoch}/{last}")
        if epoch in checkpoints:
            yield module
