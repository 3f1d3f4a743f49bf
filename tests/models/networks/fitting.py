"""Small, single-threaded fits of the neural models."""

from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.contract import Runtime
from tests.models.panels import mean_ic

SEQUENCE = ["lstm", "nlinear", "tcn", "tsmixer", "patchtst", "nbeats"]
SMALL = {
    "tabm": {"width": 16},
    "lstm": {"width": 16},
    "nlinear": {},
    "tcn": {"width": 8, "blocks": 2},
    "tsmixer": {"width": 8},
    "patchtst": {"width": 8, "heads": 2, "feed_forward": 16, "layers": 1, "patch": 4, "stride": 2},
    "nbeats": {"width": 16, "blocks": 2, "layers": 2},
    "attention": {"width": 16, "batch_dates": 8},
    "bar_lstm": {"width": 8, "batch_dates": 8},
    "cae": {},
    "sdf": {"width": 16, "adversary_epochs": 4},
    "sae": {"code": 8, "widths": (32, 16, 16, 16)},
}


def small(kind, **changes):
    window = {"lookback": 6} if kind in SEQUENCE else {}
    return KINDS[kind].build({"threads": 1, "epochs": 2, **SMALL[kind], **window, **changes})


def forecast(model, panel, split, lookback=6, runtime=None):
    """Train before `split`, and give the forecasts from then on with their rows."""
    runtime = runtime or Runtime()
    model.fit(*panel.training(split, lookback), runtime)
    rows = panel.rows(split, len(panel.label), lookback)
    return model.predict(rows, runtime), rows


def later_ic(model, panel, split, lookback=6):
    forecasts, rows = forecast(model, panel, split, lookback)
    return mean_ic(forecasts[-1], panel, rows)
