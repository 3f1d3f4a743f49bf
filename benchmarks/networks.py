"""Neural fits and forecasts against a DataLoader loop, Darts and ml4t-models, in float32 on two threads.

Both sides take the same number of steps on batches of the same size. They draw different random numbers, so a
fit returns a function that forecasts later dates, and two fits agree if those forecasts are equally good.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from benchmarks.case import Case, Size
from ml4t_assets.arrays import Floats
from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.contract import Labels, Rows, Runtime
from ml4t_assets.models.preprocessing.preparation import rank_within_date
from ml4t_assets.models.preprocessing.standardiser import Standardiser

Forecaster = Callable[[], Floats]

THREADS = 2
IC_TOLERANCE = 0.05
WEEKS = 12


@dataclass(frozen=True)
class Scale:
    dates: int
    names: int
    features: int
    lookback: int
    epochs: int
    batch: int
    cae_batch: int
    rate: float = 1e-3


SCALES = {
    "tiny": Scale(120, 30, 4, 8, 4, 128, 64, rate=1e-2),
    "small": Scale(500, 100, 70, 60, 3, 2048, 10_000, rate=3e-3),
    "large": Scale(2500, 100, 70, 60, 3, 2048, 10_000),
}


class Panel:
    """Persistent features, the first of which drives the label. The last fifth of the dates is forecast."""

    def __init__(self, scale: Scale) -> None:
        random = np.random.default_rng(0)
        shocks = random.standard_normal((scale.dates, scale.names, scale.features))
        self.scale, self.split = scale, scale.dates * 4 // 5
        self.features = lfilter([0.19**0.5], [1, -0.9], shocks, axis=0).astype(np.float32)
        self.label = 0.01 * self.features[..., 0] + random.normal(0, 0.02, shocks.shape[:2])

    def rows(self, start: int, stop: int) -> Rows:
        names, features = self.features.shape[1:]
        step = np.repeat(np.arange(stop), names)
        known = np.pad(self.label, ((2, 0), (0, 0))).astype(np.float32)
        return Rows(
            self.features[:stop].reshape(-1, features),
            tuple(f"x{column}" for column in range(features)),
            step,
            np.tile(np.arange(names), stop),
            tuple(f"S{name}" for name in range(names)),
            np.flatnonzero(step >= start),
            np.stack([known[1 : stop + 1], known[:stop]], axis=2).reshape(-1, 2),
        )

    def later(self) -> Rows:
        return self.rows(self.split, self.scale.dates)

    def fit(self, kind: str, **changes: Any) -> Any:
        scale = self.scale
        settings = {"epochs": scale.epochs, "batch_size": scale.batch, "learning_rate": scale.rate}
        model = KINDS[kind].build(settings | {"min_batches": 1, "threads": THREADS} | changes)
        start = changes.get("lookback", 1) - 1
        rows = self.rows(start, self.split)
        return model.fit(
            rows, Labels(self.label[start : self.split].ravel(), rows.step[rows.at] + 1), Runtime()
        )

    def ours(self, kind: str, **changes: Any) -> Forecaster:
        model = self.fit(kind, **changes)
        return lambda: model.predict(self.later(), Runtime())[0]

    def equally_good(self, ours: Forecaster, theirs: Forecaster) -> str:
        mine, other = (
            np.corrcoef(fit().ravel(), self.label[self.split :].ravel())[0, 1] for fit in (ours, theirs)
        )
        summary = f"later correlation with the label {mine:.3f} against {other:.3f}"
        assert mine > other - IC_TOLERANCE, summary
        return summary


class WindowSet(Dataset):
    def __init__(self, panel: Panel, start: int, stop: int) -> None:
        training = panel.features[: panel.split]
        standard = (panel.features - training.mean((0, 1))) / training.std((0, 1))
        self.features = torch.from_numpy(standard.transpose(1, 0, 2).copy())
        self.label = torch.tensor(panel.label / panel.label[: panel.split].std(), dtype=torch.float32)
        self.start, self.stop, self.lookback = start, stop, panel.scale.lookback

    def __len__(self) -> int:
        return (self.stop - self.start) * len(self.features)

    def __getitem__(self, position: int) -> tuple[Tensor, Tensor]:
        date, name = divmod(position, len(self.features))
        date += self.start
        return self.features[name, date + 1 - self.lookback : date + 1], self.label[date, name]


class PlainLSTM(nn.Module):
    def __init__(self, scale: Scale) -> None:
        super().__init__()
        self.lstm = nn.LSTM(scale.features, 64, num_layers=2, dropout=0.1, batch_first=True)
        self.head = nn.Linear(64, 1)

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.lstm(windows)[0][:, -1]).squeeze(1)


class PlainNLinear(nn.Module):
    """With the same start as ours."""

    def __init__(self, scale: Scale) -> None:
        super().__init__()
        self.time, self.head = nn.Linear(scale.lookback, 1), nn.Linear(scale.features, 1)
        nn.init.constant_(self.time.weight, 1 / scale.lookback)
        nn.init.zeros_(self.head.weight)

    def forward(self, windows: Tensor) -> Tensor:
        last = windows[:, -1]
        return self.head(self.time((windows - last[:, None]).transpose(1, 2)).squeeze(2) + last).squeeze(1)


def data_loader_fit(panel: Panel, build: Callable[[Scale], nn.Module]) -> Forecaster:
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    scale = panel.scale
    module = build(scale)
    loader = DataLoader(WindowSet(panel, scale.lookback - 1, panel.split), scale.batch, shuffle=True)
    optimiser = torch.optim.AdamW(module.parameters(), scale.rate, weight_decay=1e-4, fused=True)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, scale.epochs)
    for _ in range(scale.epochs):
        for windows, target in loader:
            optimiser.zero_grad()
            nn.functional.mse_loss(module(windows), target).backward()
            nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimiser.step()
        cosine.step()

    @torch.no_grad()
    def forecast() -> Floats:
        later = DataLoader(WindowSet(panel, panel.split, scale.dates), scale.batch)
        return torch.cat([module.eval()(windows) for windows, _ in later]).numpy()

    return forecast


class DartsPeer:
    """Darts' series holds, at step t, the label of t − 1: its next value is the label of t."""

    def __init__(self, panel: Panel) -> None:
        from darts import TimeSeries

        self.panel, self.sd = panel, panel.label[WEEKS - 1 : panel.split].std(ddof=1)
        rows = panel.rows(WEEKS - 1, panel.split)
        standard = Standardiser().fit(rows.features, rows.at).transform(panel.later().features)
        labels = np.pad(panel.label / self.sd, ((1, 0), (0, 0))).astype(np.float32)
        self.series = [TimeSeries.from_values(label) for label in labels.T]
        self.training = [series[: panel.split + 1] for series in self.series]
        by_name = standard.reshape(panel.features.shape).transpose(1, 0, 2)
        self.covariates = [TimeSeries.from_values(features) for features in by_name]

    def fit(self, epochs: int) -> Any:
        from darts.models import NBEATSModel

        torch.set_num_threads(THREADS)
        quiet = {"enable_progress_bar": False, "enable_model_summary": False}
        model = NBEATSModel(
            WEEKS,
            1,
            num_stacks=1,
            num_blocks=3,
            num_layers=4,
            layer_widths=128,
            dropout=0.1,
            n_epochs=epochs,
            batch_size=self.panel.scale.batch,
            optimizer_cls=torch.optim.AdamW,
            optimizer_kwargs={"lr": self.panel.scale.rate, "weight_decay": 1e-4, "fused": True},
            lr_scheduler_cls=torch.optim.lr_scheduler.CosineAnnealingLR,
            lr_scheduler_kwargs={"T_max": epochs},
            pl_trainer_kwargs={"accelerator": "cpu", "gradient_clip_val": 1.0, **quiet},
            random_state=0,
        )
        return model.fit(self.training, past_covariates=self.covariates)

    def forecast(self, model: Any) -> Floats:
        forecasts = model.historical_forecasts(
            self.series, past_covariates=self.covariates, start=self.panel.split + 1, retrain=False
        )
        return np.hstack([forecast.values() for forecast in forecasts]).ravel() * self.sd


def ml4t_models_fit(panel: Panel, epochs: int) -> Forecaster:
    """It is given the ranks and the scaled label, which our time includes."""
    from ml4t.models import CAEConfig, CAEModel, CrossSectionBatch

    torch.set_num_threads(THREADS)
    ranks, scale = _ranks(panel), panel.scale
    label = panel.label[: panel.split]
    training = CrossSectionBatch(characteristics=ranks[: panel.split], returns=label / label.std())
    config = CAEConfig(
        n_factors=5, n_epochs=epochs, batch_size=scale.cae_batch, lr=scale.rate, dtype="float32"
    )
    model = CAEModel(config)
    model.fit(training)

    def forecast() -> Floats:
        exposures = model.extract(CrossSectionBatch(characteristics=ranks[panel.split :])).asset_betas
        return exposures @ model.extract(training).factor_returns.mean(0)

    return forecast


@cache
def _ranks(panel: Panel) -> Floats:
    return rank_within_date(panel.later()).reshape(panel.features.shape)


def same_forecasts(ours: Floats, theirs: Floats) -> str:
    gap = np.abs(ours - theirs).max() / np.abs(theirs).max()
    assert gap < 1e-4, f"forecasts differ by {gap:.1e} of the largest"
    return f"forecasts within {gap:.0e} of the largest"


def cases(size: Size) -> Iterator[Case]:
    scale = SCALES[size]
    panel = Panel(scale)

    def fit_case(work: str, goal: float, kind: str, peers: dict[str, Any], **changes: Any) -> Case:
        window = f", windows of {changes['lookback']}" if "lookback" in changes else ""
        shape = f"{panel.split * scale.names:,} rows × {scale.features}{window}"
        epochs = changes.get("epochs", scale.epochs)
        ours = partial(panel.ours, kind, **changes)
        return Case(work, f"{shape}, {epochs} epochs", goal, ours, peers, panel.equally_good)

    for work, goal, kind, plain in (
        ("LSTM fit", 2, "lstm", PlainLSTM),
        ("NLinear fit", 8, "nlinear", PlainNLinear),
    ):
        peers = {"torch DataLoader": partial(data_loader_fit, panel, plain)}
        yield fit_case(work, goal, kind, peers, lookback=scale.lookback)

    darts = DartsPeer(panel)
    peers = {"Darts fit": lambda: partial(darts.forecast, darts.fit(scale.epochs))}
    yield fit_case("N-BEATS fit", 2.5, "nbeats", peers, lookback=WEEKS)

    ours, theirs = panel.fit("nbeats", lookback=WEEKS, epochs=1), darts.fit(1)
    theirs.model.load_state_dict(ours.restore(1, scale.features).darts.state_dict())
    yield Case(
        "N-BEATS forecasts",
        f"{(scale.dates - panel.split) * scale.names:,} windows of {WEEKS} × {scale.features}",
        3,
        lambda: ours.predict(panel.rows(panel.split, scale.dates), Runtime())[0],
        {"Darts historical_forecasts": partial(darts.forecast, theirs)},
        same_forecasts,
    )

    epochs = scale.epochs if size == "tiny" else 50
    _ranks(panel)
    peers = {"ml4t-models": partial(ml4t_models_fit, panel, epochs)}
    as_the_peer = {"epochs": epochs, "batch_size": scale.cae_batch, "l1": 1e-4}
    yield fit_case("Conditional autoencoder", 2, "cae", peers, **as_the_peer)
