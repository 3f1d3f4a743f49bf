"""The networks that read a whole date, and what keeps training on a card within torch's limits."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Runtime
from ml4t_assets.models.inner_blocks import subset
from ml4t_assets.models.networks import patchtst
from ml4t_assets.models.networks.attention import HEAD_WIDTH, AttentionModule
from ml4t_assets.models.networks.bar_lstm import bar_layout
from ml4t_assets.models.networks.base import drawn_by_weight
from ml4t_assets.models.networks.loop import autocasts
from tests.models.networks.fitting import later_ic, small
from tests.models.panels import Panel, make_panel, mean_ic, no_truth


def test_attention_equals_torchs_multihead_attention():
    torch.manual_seed(0)
    width, rows = 2 * HEAD_WIDTH, torch.randn(9, 5)
    ours, theirs = AttentionModule(5, width, 2, 0.0), nn.MultiheadAttention(width, 2)
    theirs.in_proj_weight, theirs.in_proj_bias = ours.project[1].weight, ours.project[1].bias
    theirs.out_proj = ours.merge
    names = ours.embed(rows)
    names = names + theirs(*[ours.project[0](names)] * 3)[0]
    torch.testing.assert_close(ours(rows), ours.head(names + ours.mix(names))[:, 0])


def test_attention_finds_what_a_name_alone_cannot_tell():
    """The first feature pays or loses by the date's regime, of which each name's second is a noisy sign."""
    panel, regime = make_panel(300, 20, 2, no_truth, noise=0.01), np.resize([1, -1], (300, 1))
    panel.features[..., 1] += 0.4 * regime
    panel = Panel(panel.features, panel.label + 0.02 * regime * panel.features[..., 0])
    own_row_at_best = mean_ic(
        (panel.features[..., 0] * np.tanh(0.4 * panel.features[..., 1]))[240:], panel, panel.rows(240, 300)
    )
    assert (
        later_ic(small("attention", epochs=6, learning_rate=0.01, batch_dates=4), panel, 240)
        > 1.5 * own_row_at_best
        > 0.3
    )


def test_names_without_a_label_are_still_read_in_training():
    """Which names will have a label is not known on the date, so it must not shape the cross-section."""
    panel = make_panel(30, 10, 3)
    changed = Panel(panel.features.copy(), panel.label)
    changed.features[:20, 0] *= -1

    def forecasts(panel):
        rows, labels = panel.training(20)
        model = small("attention").fit(*subset(rows, labels, np.flatnonzero(rows.symbol > 0)), Runtime())
        return model.predict(panel.rows(20, 30), Runtime())

    assert not np.allclose(forecasts(panel), forecasts(changed), atol=1e-7)


def test_bars_are_laid_out_by_their_lag_and_other_features_are_refused():
    assert bar_layout(("a_10", "a_2", "a_0")).tolist() == [[0], [1], [2]]
    rows, labels = make_panel(10, 5, 3).training(10)
    for names in (("a_0", "a_1", "b_0"), ("a_0", "a_1", "macd")):
        with pytest.raises(FitError, match="a field and a lag"):
            small("bar_lstm").fit(replace(rows, feature_names=names), labels, Runtime())


def test_rows_are_drawn_as_often_as_their_weights_say():
    weight = torch.rand(1000, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) ** 4
    counts = drawn_by_weight(weight).bincount(minlength=1000)
    assert counts.sum() == 1000 and (counts - weight / weight.mean()).abs().max() < 1


def test_a_recurrent_network_is_never_autocast_on_a_card():
    recurrent, plain = nn.Sequential(nn.Sequential(nn.GRU(2, 2))), nn.Linear(2, 2)
    assert not autocasts(recurrent, "bf16", "cuda") and not autocasts(plain, "fp32", "cuda")
    assert autocasts(recurrent, "bf16", "cpu") and autocasts(plain, "bf16", "cuda")


def test_patchtst_keeps_within_attentions_batch_limit(monkeypatch):
    layer, tokens, sizes = patchtst.EncoderLayer(2, 1, 2, 0.0), torch.randn(70_000, 2, 2), []
    attend = nn.functional.scaled_dot_product_attention

    def counted(query, key, value):
        sizes.append(len(query))
        return attend(query, key, value)

    monkeypatch.setattr(nn.functional, "scaled_dot_product_attention", counted)
    torch.testing.assert_close(layer(tokens)[-5:], layer(tokens[-5:]))
    assert sizes == [65_535, 4_465, 5]
