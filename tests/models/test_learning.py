"""Row weights, seeds, ranking and search, each against the library used plainly."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load, save
from scipy.stats import rankdata, spearmanr
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

from ml4t_assets.errors import FitError
from ml4t_assets.models.averaged import Averaged, AveragedClassifier
from ml4t_assets.models.blend_weights import fitted_weights
from ml4t_assets.models.contract import Classifier, Model, Runtime
from ml4t_assets.models.contributions import contributions
from ml4t_assets.models.learning import Learning
from ml4t_assets.models.preprocessing.targets import relevance_grades
from ml4t_assets.models.row_weights import by_difficulty
from tests.models.panels import Panel, make_panel, mean_ic
from tests.models.presets import build, fit_and_predict, settings_of
from tests.models.test_gbm import plain_fit

PANEL = make_panel(dates=130, names=30, features=4)
TRAINING, LATER = PANEL.training(120), PANEL.rows(120, 130)
X, Y, STEP = TRAINING[0].features.astype(float), TRAINING[1].value, TRAINING[0].step
RECENT = 0.5 ** ((119 - STEP) / 20)
RECENT /= RECENT.mean()
TREES = {"trees": 6, "checkpoint_every": 3}
ALPHAS = {
    "space": {"alpha_fraction": {"low": 0.01, "high": 0.9, "log": True}},
    "trials": 6,
    "block_dates": 10,
}


def averaged(preset, settings=None, **learning):
    def single(changes):
        return build(preset, **(settings or {}) | dict(changes))

    checkpoints = settings_of(preset, **settings or {}).checkpoints()
    kind = AveragedClassifier if isinstance(single({}), Classifier) else Averaged
    return kind(single, Learning(**learning), checkpoints[-1:]), Runtime(checkpoints=checkpoints)


def forecast(model, runtime, training=TRAINING, later=LATER):
    return model.fit(*training, runtime).predict(later, runtime)


def standardised(values):
    return (values - X.mean(axis=0)) / X.std(axis=0, ddof=1)


@pytest.mark.parametrize("preset", ["ridge_1e3", "enet_f200", "logistic_l2_1em2"])
def test_recency_weights_mean_what_sample_weights_do_in_scikit_learn(preset):
    model, runtime = averaged(preset, row_weights={"half_life": 20})
    actual, later = forecast(model, runtime)[0], standardised(LATER.features[LATER.at])
    if preset.startswith("logistic"):
        reference = LogisticRegression(C=0.01, tol=1e-10).fit(standardised(X), Y > 0, RECENT)
        expected = reference.predict_proba(later)[:, 1]
    else:
        reference = Ridge(1000) if preset == "ridge_1e3" else ElasticNet(model.notes_["alpha"], tol=1e-12)
        expected = reference.fit(standardised(X), Y, RECENT).predict(later)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_weights_and_ranking_equal_lightgbm_and_leave_the_shared_bins_clean():
    training = PANEL.training(120)
    grades = np.concatenate([(rankdata(date) - 1) // 6 for date in Y.reshape(-1, 30)])
    weighted = forecast(*averaged("default_mse", TREES, row_weights={"half_life": 20}), training)
    actual = {"weighted": weighted}
    for objective in ("lambdarank", "rank_xendcg", "mse"):
        actual[objective] = fit_and_predict("default_mse", training, LATER, objective=objective, **TREES)[1]
    plain = partial(plain_fit, trees=6, features=TRAINING[0].features)
    ranking = partial(plain, target=grades, group=[30] * 120)
    expected = {
        "weighted": plain({}, Y, weight=RECENT),
        "lambdarank": ranking({"objective": "lambdarank", "label_gain": [0, 1, 2, 3, 4]}),
        "rank_xendcg": ranking({"objective": "rank_xendcg"}),
        "mse": plain({}, Y),
    }
    for name, booster in expected.items():
        np.testing.assert_allclose(actual[name][-1], booster.predict(LATER.features[LATER.at]), rtol=1e-6)
        assert mean_ic(actual[name][-1], PANEL, LATER) > 0.25


def test_equal_labels_share_a_grade_and_a_lone_name_is_in_the_middle():
    grades = relevance_grades(np.array([1.0, 1.0, 1.0, 5.0, 9.0]), np.array([0, 0, 0, 0, 1]))
    assert grades.tolist() == [1, 1, 1, 4, 2]


@pytest.mark.parametrize(
    ("preset", "settings"), [("default_mse", TREES), ("tabm_s", {"epochs": 6, "learning_rate": 0.01})]
)
def test_recency_follows_a_signal_that_has_turned(preset, settings):
    turned = Panel(PANEL.features, np.where(np.arange(130)[:, None] < 90, -PANEL.label, PANEL.label))
    training = turned.training(120)
    recent, plain = (
        mean_ic(forecast(*averaged(preset, settings, row_weights=weights), training)[-1], turned, LATER)
        for weights in ({"half_life": 8}, {})
    )
    assert recent > 0.2 and plain < -0.2


def test_difficulty_favours_a_large_error_that_has_fallen():
    label = np.r_[np.linspace(-1, 1, 50), 0.2, 6.0, 2.0]
    fitted = np.r_[label[:50] + np.resize([0.3, -0.3], 50), 0.2, 4.0, -0.5]
    *_, easy, hard, noise = weight = by_difficulty(fitted, label, 1)
    assert hard > easy and hard > noise and weight.max() <= 10
    np.testing.assert_allclose(by_difficulty(100 * fitted + 3, label, 1)[-3:], weight[-3:])
    assert np.ptp(by_difficulty(fitted, label, 6)) / weight.max() < np.ptp(weight)


def test_seeds_average_fits_of_which_the_first_is_the_plain_one():
    settings = TREES | {"feature_sample": 0.5}
    model, runtime = averaged("default_mse", settings, seeds=3)
    mean = forecast(model, runtime)
    each = np.array([member.predict(LATER, runtime) for member in model.members])
    np.testing.assert_array_equal(each[0], fit_and_predict("default_mse", TRAINING, LATER, **settings)[1])
    np.testing.assert_allclose(mean, each.mean(axis=0), atol=1e-8)
    assert len({member.tobytes() for member in each}) == 3
    parts, _ = contributions(model, LATER, runtime)
    assert np.ptp(mean.mean(axis=0) - parts.sum(axis=1)) < 1e-7


EVERYTHING = {
    "seeds": 2,
    "row_weights": {"half_life": 60, "difficulty": 1},
    "search": {"trials": 3, "inner_blocks": 1, "space": {"learning_rate": [0.002, 0.05]}},
}


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("leaves_7_mse", TREES | {"l1": 0}),
        ("default_multiclass", TREES),
        ("tabm_s", {"epochs": 2, "checkpoint_every": 1, "width": 8, "min_batches": 2}),
    ],
)
def test_every_option_at_once_keeps_the_contract(preset, settings):
    model, runtime = averaged(preset, settings, **EVERYTHING)
    forecasts = forecast(model, runtime)
    assert forecasts.dtype == np.float32 and len(model.members) == 4

    restored = averaged(preset, settings, **EVERYTHING)[0]
    restored.state_ = load(save(dict(model.state_)))
    np.testing.assert_array_equal(restored.predict(LATER, runtime), forecasts)

    # Other futures, in the context of the training rows too, and only the first checkpoint kept.
    features, label = PANEL.features.copy(), PANEL.label.copy()
    features[125:], label[120:] = -3 * features[125:], 0.5
    other = Panel(features, label)
    training = replace(other.rows(0, 130), at=TRAINING[0].at), TRAINING[1]
    first = replace(runtime, checkpoints=runtime.checkpoints[:1])
    again = forecast(averaged(preset, settings, **EVERYTHING)[0], first, training, other.rows(120, 130))
    np.testing.assert_array_equal(again[0, :150], forecasts[0, :150])


def test_a_search_takes_the_best_inner_ic_and_repeats_with_its_seed():
    model, runtime = averaged("lasso_f850", search=ALPHAS)
    forecasts = forecast(model, runtime)
    trials, chosen = model.notes_["trials"], model.notes_["chosen"]
    for trial in trials:
        ics = []
        for start in (100, 110):
            block = PANEL.rows(start, start + 10)
            scores = fit_and_predict("lasso_f850", PANEL.training(start), block, **trial["settings"])[1]
            days = zip(scores.reshape(10, 30), PANEL.label[start:], strict=False)
            ics += [spearmanr(*day).statistic for day in days]
        assert trial["ic"] == pytest.approx(np.mean(ics))
    assert (
        trials[0]["settings"] == {} and chosen == max(trials, key=lambda each: each["ic"])["settings"] != {}
    )
    np.testing.assert_array_equal(forecasts, fit_and_predict("lasso_f850", TRAINING, LATER, **chosen)[1])
    again, other = (
        averaged("lasso_f850", search=ALPHAS)[0].fit(*TRAINING, Runtime(seed)).notes_ for seed in (42, 1)
    )
    assert again["trials"] == trials != other["trials"]


class Spy(Model):
    def __init__(self, seen, changes):
        self.seen, self.fails = seen, changes.get("fails", False)

    def fit(self, rows, labels, runtime):
        if self.fails:
            raise FitError("it diverged.")
        self.state_, self.clear = {}, labels.clear_step.max()
        return self

    def predict(self, rows, runtime):
        self.seen.append((self.clear, rows.step[rows.at].min()))
        return rows.features[None, rows.at, 0]


def test_a_trial_learns_only_from_labels_that_had_settled_and_may_fail():
    seen, labels = [], replace(TRAINING[1], clear_step=STEP + 22)
    learning = Learning(search={"trials": 3, "block_dates": 10, "space": {"fails": [True]}})
    model = Averaged(partial(Spy, seen), learning, ()).fit(TRAINING[0], labels, Runtime())
    assert seen == [(100, 100), (110, 110)]
    assert [trial["ic"] is None for trial in model.notes_["trials"]] == [False, True, True]
    with pytest.raises(FitError, match="diverged"):
        Averaged(lambda _: Spy(seen, {"fails": True}), learning, ()).fit(*TRAINING, Runtime())


def members_and_label(seed, skill, dates=400):
    random = np.random.default_rng(seed)
    members = random.normal(size=(len(skill), dates * 50))
    return members, np.array(skill) @ members + random.normal(size=dates * 50), np.arange(dates * 50) // 50


def test_blend_weights_follow_skill_and_never_turn_a_member_round():
    weights = fitted_weights(*members_and_label(0, [0.3, 0.1, 0.0, -0.2]), 1)
    np.testing.assert_allclose(weights, [0.75, 0.25, 0, 0], atol=0.03)
    members, label, step = members_and_label(1, [0.2, 0.0])
    twins = fitted_weights(np.array([members[0], 5 * members[0], members[1], 0 * label]), label, step, 1)
    np.testing.assert_allclose(twins, [0.5, 0.5, 0, 0], atol=0.04)


def test_blend_weights_stay_near_equal_without_evidence():
    alike = [fitted_weights(*members_and_label(seed, [0.03] * 3, dates=100), 5) for seed in range(10)]
    assert np.abs(np.array(alike) - 1 / 3).mean() < 0.01
    assert fitted_weights(*members_and_label(0, [0.5, 0], dates=50), 5).tolist() == [0.5, 0.5]
    assert fitted_weights(*members_and_label(0, [-0.5, -0.4]), 1).tolist() == [0.5, 0.5]
