"""Each network against the plain formula or the library that it must equal."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from darts import TimeSeries
from darts.models import NBEATSModel
from torch import nn

from ml4t_assets.models.contract import Runtime
from ml4t_assets.models.networks import kinds
from ml4t_assets.models.networks.patchtst import EncoderLayer
from ml4t_assets.models.preprocessing.standardiser import Standardiser
from tests.models.networks.fitting import forecast, small
from tests.models.panels import make_panel


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield


def scrambled(module):
    for weight in module.parameters():
        nn.init.normal_(weight, std=0.5)
    return module.eval()


def test_tabm_members_follow_the_formula_and_the_loss_is_the_mean_of_theirs():
    model, rows, target = small("tabm"), torch.randn(50, 3), torch.randn(50)
    module = scrambled(model.build(3))
    members = []
    for j in range(4):
        hidden = rows
        for layer in module.body[::3]:
            hidden = (((hidden * layer.r[j, :, 0]) @ layer.weight) * layer.s[j] + layer.bias[j]).relu()
        members.append(hidden @ module.head[j, :, 0] + module.head_bias[j, 0])
    torch.testing.assert_close(module(rows), sum(members) / 4)
    loss = model.loss(module, rows, target)
    torch.testing.assert_close(loss, sum(nn.functional.mse_loss(member, target) for member in members) / 4)
    assert loss > 1.01 * nn.functional.mse_loss(module(rows), target)


def test_tabm_members_start_from_random_signs_and_differ_after_training():
    model = small("tabm", epochs=10)
    first, second = model.build(5).body[::3]
    assert set(first.r.flatten().tolist()) == {-1, 1}
    assert all((scale == 1).all() for scale in (first.s, second.r, second.s))
    model.fit(*make_panel().training(80), Runtime())
    members = model.restore(10, 5).members(torch.randn(200, 5))
    assert torch.pdist(members).min() > 0.05 * members.norm(dim=1).mean()


def test_nlinear_equals_the_windowed_formula_and_so_do_its_gradients():
    module = scrambled(small("nlinear").build(4)).double()
    values, slope = torch.randn(100, 4).double(), torch.randn(30).double()
    index = torch.randint(95, (30, 1)) + torch.arange(6)
    windows = values[index]
    last = windows[:, -1]
    level = (
        torch.einsum("btf,t->bf", windows[:, :-1] - last[:, None], module.time_weight)
        + module.time_bias
        + last
    )
    plain, fast = level @ module.feature_weight + module.bias, module((values, index))
    torch.testing.assert_close(fast, plain)
    weights = list(module.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(fast, weights, slope), torch.autograd.grad(plain, weights, slope)
    )


def test_lstm_equals_torchs_stacked_lstm():
    module, stacked = small("lstm").build(3).eval(), nn.LSTM(3, 16, num_layers=2, batch_first=True)
    stacked.load_state_dict(
        {
            name.replace("l0", f"l{depth}"): weight
            for depth, layer in enumerate(module.layers)
            for name, weight in layer.state_dict().items()
        }
    )
    windows = torch.randn(9, 6, 3)
    torch.testing.assert_close(module(windows), module.head(stacked(windows)[0][:, -1])[:, 0])


def test_tcn_convolutions_are_causal_and_reach_back_sixty_bars():
    blocks = small("tcn", blocks=4, width=32).build(3).eval().blocks
    series = torch.randn(4, 3, 100, requires_grad=True)
    blocks(series)[..., 80].sum().backward()
    assert series.grad.abs().sum((0, 1)).nonzero().flatten().tolist() == list(range(20, 81))


def test_patchtst_layer_equals_torchs_transformer_layer():
    ours = scrambled(EncoderLayer(8, 2, 16, 0.1))
    theirs = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True).eval()
    for mine, other in zip(
        (ours.merge[0], ours.feed_forward[0], ours.feed_forward[3], ours.attention_norm, ours.output_norm),
        (theirs.self_attn.out_proj, theirs.linear1, theirs.linear2, theirs.norm1, theirs.norm2),
        strict=True,
    ):
        other.load_state_dict(mine.state_dict())
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = ours.project.weight, ours.project.bias
    tokens = torch.randn(5, 7, 8)
    torch.testing.assert_close(ours(tokens), theirs(tokens))


@pytest.mark.parametrize("lookback", [2, 12, 17, 60])
def test_patchtst_gives_back_the_level_and_scale_of_a_window(lookback):
    module = small("patchtst", lookback=lookback, patch=16, stride=8).build(3).eval()
    windows, head = 10 * torch.randn(5, lookback, 3), module.over_features
    expected = 3 * (module(windows) - head.bias) + 2 * head.weight.sum() + head.bias
    torch.testing.assert_close(module(3 * windows + 2), expected, atol=1e-2, rtol=1e-3)


def test_nbeats_equals_darts_predict_on_the_same_weights():
    panel, model = make_panel(40, 3, 2), small("nbeats", blocks=3)
    ours, rows = forecast(model, panel, 39)
    sd = model.state_["label_sd"].item()
    features = Standardiser.from_state(model.state_).transform(rows.features).reshape(40, 3, 2)
    # At step t Darts sees the features of t and the label of t − 1, and forecasts the label of t.
    series = [TimeSeries.from_values((panel.label[:39, name] / sd).astype(np.float32)) for name in range(3)]
    covariates = [TimeSeries.from_values(features[1:, name]) for name in range(3)]
    quiet = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
    darts = NBEATSModel(
        6, 1, num_stacks=1, num_blocks=3, num_layers=2, layer_widths=16, dropout=0.1, pl_trainer_kwargs=quiet
    )
    darts.fit(series, past_covariates=covariates, epochs=1)
    darts.model.load_state_dict(model.restore(2, 2).darts.state_dict())
    theirs = [one.values().item() * sd for one in darts.predict(1, series, past_covariates=covariates)]
    np.testing.assert_allclose(ours[0], theirs, atol=1e-7)


def test_nbeats_reads_each_label_as_known_at_the_decision():
    rows = make_panel(10, 2, 2).rows(9, 10, 4)
    # Column 0 is the return so far of the previous step's label, and column 1 is a settled label.
    rows = replace(rows, past_labels=np.column_stack([rows.step - 1 + 0.5, rows.step - 2]).astype(np.float32))
    model = small("nbeats", lookback=4)
    labels, _ = model.reader(rows, {**model.prepare(rows), "label_sd": np.ones(1)}, "cpu")(slice(None))
    assert labels[..., 0].tolist() == [[5, 6, 7, 8.5]] * 2


def test_no_model_file_is_imported_by_another_file_and_only_nbeats_imports_darts():
    models = {kind.module for kind in kinds.KINDS.values()}
    for path in Path(kinds.__file__).parent.glob("*.py"):
        imported = {
            node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)
        }
        assert not imported & models
        assert any(module.startswith("darts") for module in imported) == (path.stem == "nbeats")
