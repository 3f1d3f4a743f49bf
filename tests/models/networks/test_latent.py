import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from ml4t_assets.errors import InputError
from ml4t_assets.models.contract import Runtime
from ml4t_assets.models.networks import sdf
from ml4t_assets.models.networks.cae import managed_portfolios
from ml4t_assets.models.preprocessing.preparation import rank_within_date
from tests.models.networks.fitting import forecast, later_ic, small
from tests.models.panels import Panel, make_panel


def test_managed_portfolios_equal_least_squares_even_when_it_is_not_unique():
    random, edges = np.random.default_rng(0), np.array([0, 30, 33, 34, 60])
    ranks = random.uniform(-0.5, 0.5, (60, 5)).astype(np.float32)
    ranks[:, 3], ranks[:, 4] = -ranks[:, 0], 0
    returns = random.standard_normal(60).astype(np.float32)
    ours = managed_portfolios(torch.tensor(ranks).__getitem__, torch.tensor(returns), edges, ridge=0)
    for date, rows in enumerate(np.split(np.arange(60), edges[1:-1])):
        design = np.column_stack([ranks[rows], np.ones(len(rows))])
        np.testing.assert_allclose(ours[date], np.linalg.lstsq(design, returns[rows])[0], atol=1e-5)


def test_managed_portfolios_stay_small_with_as_many_names_as_features():
    random, edges = np.random.default_rng(0), np.arange(0, 4001, 20)
    ranks = random.uniform(-0.5, 0.5, (4000, 19)).astype(np.float32)
    returns = random.standard_normal(4000).astype(np.float32)
    given = torch.tensor(ranks).__getitem__, torch.tensor(returns), edges
    ours, plain = managed_portfolios(*given, small("cae").ridge), managed_portfolios(*given, 0)
    reference = Ridge(1.0, fit_intercept=False).fit(np.column_stack([ranks[:20], np.ones(20)]), returns[:20])
    np.testing.assert_allclose(ours[0], reference.coef_, atol=1e-5)
    assert ours.norm(dim=1).max() < 4 < 400 < plain.norm(dim=1).max()


def test_cae_forecasts_exposures_times_the_mean_training_factor():
    panel, model = make_panel(40, 20, 3), small("cae", ridge=0)
    forecasts, rows = forecast(model, panel, 30, lookback=1)
    ranks, sd = rank_within_date(rows).reshape(40, 20, 3), panel.label[:30].std(ddof=1)
    portfolios = [np.linalg.lstsq(np.c_[ranks[t], np.ones(20)], panel.label[t] / sd)[0] for t in range(30)]
    module = model.restore(2, 3).requires_grad_(False)
    premium = module.factors(torch.tensor(np.array(portfolios)).float()).mean(0)
    exposures = module.exposures(module.hidden(torch.tensor(ranks[30:]).flatten(0, 1)))
    np.testing.assert_allclose(forecasts[0], (exposures @ premium).numpy() * sd, atol=1e-7)


def test_pricing_loss_equals_the_formula_on_an_unbalanced_panel():
    random = np.random.default_rng(0)
    listed = random.random((12, 5)) < 0.7
    returns, weights = random.normal(0, 0.1, (2, 12, 5)) * listed
    instruments = random.uniform(-1, 1, (12, 5, 3))
    factor, history = (weights * returns).sum(1), listed.sum(0)
    moments = np.einsum("t,ti,tik->ik", 1 - factor, returns, instruments) / history[:, None]
    expected = np.mean(history[:, None] / 12 * moments**2) / np.mean(returns[listed] ** 2)

    date, symbol = np.nonzero(listed)
    pricing = sdf.Pricing(date + 100, symbol * 3, torch.tensor(returns[listed]))
    ours = pricing.factor(torch.tensor(weights[listed]))
    np.testing.assert_allclose(ours, factor)
    assert pricing.loss(ours, torch.tensor(instruments[listed])).item() == pytest.approx(expected)


def test_the_adversary_raises_the_pricing_error_and_the_weights_lower_it(monkeypatch):
    losses, loss = [], sdf.Pricing.loss

    def record(self, factor, instruments):
        losses.append(loss(self, factor, instruments))
        return losses[-1]

    monkeypatch.setattr(sdf.Pricing, "loss", record)
    model = small("sdf", epochs=50, adversary_epochs=20, dropout=0, learning_rate=0.003)
    model.fit(*make_panel().training(80), Runtime())
    assert len(losses) == 10 + 20 + 40
    assert losses[9] < losses[0]
    assert losses[29] > losses[10]
    assert losses[-1] < losses[30]


def test_computing_hidden_layers_again_changes_nothing(monkeypatch):
    monkeypatch.setattr(sdf.DiscountFactor, "rows_at_once", lambda self, features: 300)
    held = forecast(small("sdf", epochs=10), make_panel(), 60)[0]
    monkeypatch.setattr(sdf, "ROWS_HELD", 1)
    np.testing.assert_array_equal(forecast(small("sdf", epochs=10), make_panel(), 60)[0], held)


def regime_panel():
    """x0 pays when the market-wide x2 was positive the day before, and otherwise costs."""
    panel = make_panel(200, 30, 3)
    features = panel.features.copy()
    features[..., 2] = np.sign(features[:, :1, 2])
    regime = np.roll(features[..., 2], 1, axis=0)
    return Panel(
        features, 0.01 * regime * features[..., 0] + np.random.default_rng(1).normal(0, 0.02, (200, 30))
    )


def test_the_macro_state_finds_a_regime_that_ranks_alone_cannot():
    settings = {"epochs": 150, "forecast_epochs": 100, "learning_rate": 0.01, "lookback": 3}
    assert later_ic(small("sdf", macro=["x2"], **settings), regime_panel(), 140) > 0.25
    assert abs(later_ic(small("sdf", **settings), regime_panel(), 140)) < 0.12


def test_the_macro_state_reads_only_its_window():
    panel, model = regime_panel(), small("sdf", macro=["x2"], lookback=3, epochs=10)
    before, _ = forecast(model, panel, 190)
    features = panel.features.copy()
    features[193, :, 2] = 9
    after = model.predict(Panel(features, panel.label).rows(190, 200), Runtime())
    assert np.flatnonzero((before != after).reshape(10, 30).any(1)).tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    ("name", "cause"), [("x22", "not a feature. Did you mean 'x2'"), ("x0", "differs between")]
)
def test_macro_must_name_a_market_wide_feature(name, cause):
    with pytest.raises(InputError, match=cause):
        small("sdf", macro=[name]).fit(*regime_panel().training(50, 12), Runtime())
