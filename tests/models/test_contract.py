"""The promises of the model contract, checked on every entry of the table of models."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, load_file, save, save_file

from ml4t_assets.errors import FitError
from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.contract import Classifier, Runtime
from tests.models.panels import Panel, make_panel
from tests.models.presets import FILES, PRESETS, build, settings_of

SPLIT, END = 40, 50
SMALL = {
    "epochs": 2,
    "trees": 2,
    "checkpoint_every": 1,
    "lookback": 6,
    "adversary_epochs": 1,
    "min_batches": 2,
    "patch": 4,
    "stride": 2,
    "factors": 2,
    "widths": (16, 8, 8, 8),
    "row_sample": 0.8,
    "min_leaf": 10,
    "l1": 0.0,
    "threads": 1,
}
RUNTIME = Runtime(seed=7)


def contract_panel():
    """Scattered gaps, a row with no feature, an empty column and a constant one."""
    panel = make_panel(dates=END, names=12, features=6, missing=0.1)
    panel.features[..., 4] = np.nan
    panel.features[..., 5] = 3.0
    panel.features[[20, 45], 3] = np.nan
    return panel


PANEL = contract_panel()


class Trial:
    """The first preset of a kind, shrunk."""

    def __init__(self, kind):
        self.preset = next(name for name, preset in PRESETS.items() if preset["model"] == kind)
        self.changes = {
            key: value for key, value in SMALL.items() if key in KINDS[kind].settings.model_fields
        }
        settings = settings_of(self.preset, **self.changes)
        self.window = settings.window()
        self.runtime = replace(RUNTIME, checkpoints=settings.checkpoints())
        self.later = PANEL.rows(SPLIT, END)

    def new(self, **changes):
        return build(self.preset, **self.changes | changes)

    def training(self, panel=PANEL):
        return panel.training(SPLIT, self.window)

    def fit(self, **runtime):
        return self.new().fit(*self.training(), replace(self.runtime, **runtime))


@cache
def trained(kind):
    trial = Trial(kind)
    model = trial.fit()
    return trial, model, model.predict(trial.later, trial.runtime)


def assert_close(actual, expected):
    """Equal but for the float32 rounding that another batch shape or row order brings."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def renumbered(rows):
    """The same rows in a panel that lists a stranger first and the other symbols backwards."""
    symbol = len(rows.symbols) - rows.symbol
    order = np.lexsort((symbol, rows.step))
    changed = replace(
        rows,
        features=np.ascontiguousarray(rows.features[order]),
        symbol=symbol[order],
        symbols=("STRANGER", *rows.symbols[::-1]),
        past_labels=rows.past_labels[order],
    )
    return changed, order[rows.at] - rows.at[0]


every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module")
def fresh_forecasts(request, tmp_path_factory):
    """The forecasts of the selected kinds from one new process, which fits them in the opposite order."""
    tests = [item for item in request.session.items if "fresh_forecasts" in item.fixturenames]
    kinds = [item.callspec.params["kind"] for item in reversed(tests)]
    path = tmp_path_factory.mktemp("fresh") / "forecasts.safetensors"
    command = [sys.executable, "-m", "tests.models.test_contract", path, *kinds]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    return load_file(path)


@every_kind
def test_the_same_seed_gives_the_same_forecasts_in_a_fresh_process(kind, fresh_forecasts):
    np.testing.assert_array_equal(fresh_forecasts[kind], trained(kind)[2])


@every_kind
def test_another_seed_differs_exactly_when_the_kind_is_seeded(kind):
    trial, _, forecasts = trained(kind)
    other = trial.fit(seed=8).predict(trial.later, replace(trial.runtime, seed=8))
    assert (other != forecasts).any() == KINDS[kind].seeded


@every_kind
def test_every_row_gets_a_finite_forecast_despite_missing_features(kind):
    trial, model, forecasts = trained(kind)
    assert forecasts.shape == (max(1, len(trial.runtime.checkpoints)), len(trial.later.at))
    assert forecasts.dtype == np.float32
    assert np.isfinite(forecasts).all()
    assert (np.ptp(forecasts[-1]) == 0) == (kind in ("zero", "train_mean"))
    assert json.loads(json.dumps(dict(model.notes_), allow_nan=False)) == model.notes_


@every_kind
def test_stored_state_reproduces_the_forecasts_of_each_checkpoint(kind):
    trial, model, forecasts = trained(kind)
    reloaded = trial.new()
    reloaded.state_ = load(save(dict(model.state_)))
    np.testing.assert_array_equal(reloaded.predict(PANEL.rows(SPLIT, END), trial.runtime), forecasts)
    for position, checkpoint in enumerate(trial.runtime.checkpoints):
        alone = reloaded.predict(trial.later, replace(trial.runtime, checkpoints=(checkpoint,)))
        np.testing.assert_array_equal(alone, forecasts[[position]])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if Trial(kind).runtime.checkpoints])
def test_a_fit_that_keeps_one_checkpoint_agrees_with_the_whole_fit(kind):
    trial, _, forecasts = trained(kind)
    assert (forecasts[0] != forecasts[1]).any()
    for position, checkpoint in enumerate(trial.runtime.checkpoints):
        only = replace(trial.runtime, checkpoints=(checkpoint,))
        alone = trial.fit(checkpoints=only.checkpoints).predict(trial.later, only)
        np.testing.assert_array_equal(alone, forecasts[[position]])


@every_kind
def test_later_rows_change_no_earlier_forecast(kind):
    trial, model, forecasts = trained(kind)
    cut = SPLIT + 4
    shorter = model.predict(PANEL.rows(SPLIT, cut), trial.runtime)
    earlier = forecasts[:, : shorter.shape[1]]
    assert_close(shorter, earlier)
    features, label = PANEL.features.copy(), PANEL.label.copy()
    features[cut:] = 5 - 3 * features[cut:]
    label[cut - 1 :] = 0.5
    altered = model.predict(Panel(features, label).rows(SPLIT, END), trial.runtime)
    np.testing.assert_array_equal(altered[:, : shorter.shape[1]], earlier)


@every_kind
def test_renumbered_symbols_and_memory_order_change_no_forecast(kind):
    trial, model, forecasts = trained(kind)
    rows, order = renumbered(trial.later)
    assert_close(model.predict(rows, trial.runtime), forecasts[:, order])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "zero"])
def test_a_diverged_fit_raises_fit_error(kind):
    trial = Trial(kind)
    if KINDS[kind].neural:
        model, panel, cause = trial.new(learning_rate=1e30), PANEL, "diverged"
    else:
        model, panel = trial.new(), Panel(PANEL.features, np.full_like(PANEL.label, 1e300))
        cause = "no training label is in the class" if isinstance(model, Classifier) else "diverged"
    with pytest.raises(FitError, match=cause):
        model.fit(*trial.training(panel), trial.runtime)


def test_every_preset_is_valid_and_has_a_name_of_its_own():
    assert len(PRESETS) == sum(len(file["presets"]) for file in FILES)
    assert all(re.fullmatch("[a-z0-9_]+", name) for name in PRESETS)
    assert {type(settings_of(name)) for name in PRESETS} == {kind.settings for kind in KINDS.values()}


@pytest.mark.parametrize(
    ("module", "allowed"),
    [("catalog", set()), ("linear.tuned", {"numba", "scipy"}), ("linear.logistic", {"numba", "scipy"})],
)
def test_the_table_and_the_linear_models_load_no_heavy_library(module, allowed):
    script = f"import sys, ml4t_assets.models.{module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded & {"scipy", "sklearn", "numba", "torch", "lightgbm"} <= allowed


if __name__ == "__main__":
    save_file({kind: np.ascontiguousarray(trained(kind)[2]) for kind in sys.argv[2:]}, sys.argv[1])
