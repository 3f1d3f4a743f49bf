"""The neural models and their settings. Importing this does not import torch."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ml4t_assets.models.kind import CheckpointedSettings, ModelKind
from ml4t_assets.models.learning import Range, Space

Epochs = Annotated[int, Field(ge=1, le=100_000)]
Width = Annotated[int, Field(ge=1, le=4096)]
Depth = Annotated[int, Field(ge=1, le=16)]
Lookback = Annotated[int, Field(ge=2, le=2520)]
BatchSize = Annotated[int, Field(ge=4)]
DropRate = Annotated[float, Field(ge=0, le=0.95)]


class NetworkSettings(CheckpointedSettings):
    """Settings of every network. `threads` and `precision` are settings because they change the rounding."""

    epochs: Epochs = 50
    checkpoint_every: int = Field(5, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    precision: Literal["fp32", "bf16"] = "fp32"
    threads: int = Field(1, ge=1, le=256)

    def length(self) -> int:
        return self.epochs

    def search_space(self) -> Space:
        dropout: Space = {"dropout": Range(low=0, high=0.5)} if hasattr(self, "dropout") else {}
        return {"learning_rate": Range(low=1e-4, high=1e-2, log=True), **dropout}


class BatchedSettings(NetworkSettings):
    """On a small panel, batches shrink until an epoch has `min_batches` of them or they hold 64 rows."""

    batch_size: BatchSize = 4096
    min_batches: int = Field(16, ge=1)


class TabularSettings(BatchedSettings):
    epochs: Epochs = 200
    checkpoint_every: int = Field(25, ge=1)
    weight_decay: float = Field(1e-4, ge=0, le=1)


class TabMSettings(TabularSettings):
    width: Width = 64
    layers: Depth = 2
    members: int = Field(4, ge=1, le=128)
    dropout: DropRate = 0.1


class SequenceSettings(BatchedSettings):
    epochs: Epochs = 100
    batch_size: BatchSize = 2048
    min_batches: int = Field(48, ge=1)
    weight_decay: float = Field(1e-4, ge=0, le=1)
    lookback: Lookback = 60
    max_windows: int | None = Field(None, ge=2)

    def window(self) -> int:
        return self.lookback


class LSTMSettings(SequenceSettings):
    width: Width = 64
    layers: Depth = 2
    dropout: DropRate = 0.1


class TCNSettings(SequenceSettings):
    width: Width = 32
    blocks: int = Field(4, ge=1, le=10)
    kernel: int = Field(3, ge=2, le=32)
    dropout: DropRate = 0.1


class TSMixerSettings(SequenceSettings):
    width: Width = 32
    blocks: Depth = 2
    dropout: DropRate = 0.1


class PatchTSTSettings(SequenceSettings):
    width: Width = 64
    layers: Depth = 2
    heads: int = Field(4, ge=1, le=64)
    feed_forward: Width = 256
    patch: int = Field(16, ge=1)
    stride: int = Field(8, ge=1)
    dropout: DropRate = 0.1

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        if self.stride > self.patch:
            raise ValueError(
                f"stride ({self.stride}) must not exceed patch ({self.patch}), or bars go unread."
            )
        return self


class NBeatsSettings(SequenceSettings):
    lookback: Lookback = 12
    width: Width = 128
    blocks: Depth = 3
    layers: Depth = 4
    dropout: DropRate = 0.1


class CrossSectionSettings(NetworkSettings):
    epochs: Epochs = 4
    checkpoint_every: int = Field(4, ge=1)
    batch_dates: int = Field(2, ge=1, le=1000)
    weight_decay: float = Field(0.1, ge=0, le=10)
    dropout: DropRate = 0.0


class AttentionSettings(CrossSectionSettings):
    width: Width = 64
    heads: int = Field(1, ge=1, le=64)


class BarLSTMSettings(CrossSectionSettings):
    width: Width = 32
    layers: Depth = 1


class CAESettings(BatchedSettings):
    batch_size: BatchSize = 10_000
    factors: int = Field(5, ge=1, le=100)
    width: Width = 32
    # Against a label of unit variance. The usual 1e-4 is meant against raw returns, whose variance is tiny.
    l1: float = Field(0.04, ge=0)
    ridge: float = Field(1.0, ge=0)


class SAESettings(BatchedSettings):
    learning_rate: float = Field(1e-4, gt=0)
    code: Width = 96
    widths: tuple[Width, Width, Width, Width] = (896, 448, 448, 256)
    noise: float = Field(0.035, ge=0)


class SDFSettings(NetworkSettings):
    """`epochs` counts those of the weight network. The two optional counts default to a fifth of it."""

    epochs: Epochs = 1280
    checkpoint_every: int = Field(256, ge=1)
    unconditional_epochs: Epochs | None = None
    adversary_epochs: Epochs = 64
    forecast_epochs: Epochs | None = None
    width: Width = 64
    instruments: int = Field(8, ge=1, le=256)
    dropout: DropRate = 0.05
    macro: tuple[str, ...] = ()
    lookback: Lookback = 12

    def window(self) -> int:
        return self.lookback if self.macro else 1

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        if (self.unconditional_epochs or 0) > self.epochs:
            raise ValueError(f"unconditional_epochs is part of epochs, so it must be at most {self.epochs}.")
        return self


def _network(file: str, class_name: str, settings: type[NetworkSettings], **traits: bool) -> ModelKind:
    module = f"ml4t_assets.models.networks.{file}"
    return ModelKind(module, class_name, settings, seeded=True, neural=True, **traits)


KINDS: dict[str, ModelKind] = {
    "tabm": _network("tabm", "TabM", TabMSettings),
    "lstm": _network("lstm", "LSTM", LSTMSettings),
    "nlinear": _network("nlinear", "NLinear", SequenceSettings),
    "tcn": _network("tcn", "TCN", TCNSettings),
    "tsmixer": _network("tsmixer", "TSMixer", TSMixerSettings),
    "patchtst": _network("patchtst", "PatchTST", PatchTSTSettings),
    "nbeats": _network("nbeats", "NBeats", NBeatsSettings, reads_past_labels=True),
    "attention": _network("attention", "Attention", AttentionSettings),
    "bar_lstm": _network("bar_lstm", "BarLSTM", BarLSTMSettings),
    "cae": _network("cae", "ConditionalAutoencoder", CAESettings),
    "sdf": _network("sdf", "DiscountFactor", SDFSettings, weighs_rows=False),
    "sae": _network("sae", "SupervisedAutoencoder", SAESettings),
}
