"""Each network finds a truth planted for it, and nothing in noise. The best possible IC is about 0.43."""

import numpy as np
import pytest

from ml4t_assets.models.catalog import KINDS
from tests.models.networks.fitting import SEQUENCE, SMALL, forecast, later_ic, small
from tests.models.panels import Panel, make_panel, mean_ic, no_truth


def earlier_row(features, lag=3, size=0.01):
    truth = np.zeros(features.shape[:2])
    truth[lag:] = size * features[:-lag, :, 0]
    return truth


def v_shaped(features):
    return 0.01 * (np.abs(features[..., 0]) - 0.8) / 0.6


def quick(kind):
    if kind == "sdf":
        return small(kind, epochs=150, forecast_epochs=80, learning_rate=0.005)
    batches = {} if "batch_dates" in SMALL[kind] else {"min_batches": 16}
    return small(kind, epochs=12, learning_rate=0.01, **batches)


def test_these_tests_cover_every_network():
    assert SMALL.keys() == {name for name, kind in KINDS.items() if kind.neural}


@pytest.mark.parametrize("kind", SMALL)
def test_finds_the_planted_truth_in_label_units(kind):
    panel = make_panel(200, 40, 3, earlier_row if kind in SEQUENCE else v_shaped)
    forecasts, rows = forecast(quick(kind), panel, 120)
    assert mean_ic(forecasts[0], panel, rows) > 0.25
    assert 0.4 < np.polyfit(forecasts[0], panel.labels(rows).value, 1)[0] < 2


@pytest.mark.parametrize("kind", SMALL)
def test_finds_nothing_in_noise(kind):
    # The standard error of a mean IC over 3,200 rows is 0.018.
    assert abs(later_ic(quick(kind), make_panel(200, 40, 3, no_truth), 120)) < 0.06


def test_a_signal_in_earlier_rows_is_hidden_from_a_tabular_network():
    assert abs(later_ic(quick("tabm"), make_panel(200, 40, 3, earlier_row), 120)) < 0.06


def test_cae_beats_ipca_on_a_nonlinear_exposure():
    factor = np.random.default_rng(1).normal(0.6, 1.0, (300, 1))
    panel = make_panel(300, 60, 4, lambda features: factor * v_shaped(features))
    cae = later_ic(KINDS["cae"].build({"threads": 1}), panel, 200)
    ipca = later_ic(KINDS["ipca"].build({"factors": 2}), panel, 200)
    assert cae > 0.9 * mean_ic(v_shaped(panel.features)[200:], panel, panel.rows(200, 300)) > 0.1
    assert abs(ipca) < 0.05


def test_nlinear_converges_on_a_small_panel_with_its_default_settings():
    def truth(features):
        return earlier_row(features, lag=20, size=0.004)

    panel = make_panel(500, 40, 10, truth)
    forecasts, rows = forecast(KINDS["nlinear"].build({"threads": 1}), panel, 360, lookback=60)
    assert mean_ic(forecasts[0], panel, rows) > 0.85 * mean_ic(truth(panel.features)[360:], panel, rows)


def test_nbeats_finds_a_signal_in_earlier_labels():
    panel = make_panel(200, 40, 3, no_truth)
    label = panel.label.copy()
    for date in range(2, len(label)):
        label[date] += 0.5 * label[date - 2]
    assert later_ic(quick("nbeats"), Panel(panel.features, label), 120) > 0.35
