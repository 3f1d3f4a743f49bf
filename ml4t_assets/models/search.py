"""Choosing a model's settings with Optuna (Akiba et al. 2019), inside the training window."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from pydantic import ValidationError

from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Labels, Model, Rows, Runtime
from ml4t_assets.models.inner_blocks import inner_splits, subset
from ml4t_assets.models.learning import Range, Search, Space
from ml4t_assets.models.preprocessing.targets import within_date

Changes = Mapping[str, Any]
MOST_RANDOM_TRIALS = 10


def search_settings(
    build: Callable[[Changes], Model], search: Search, rows: Rows, labels: Labels, runtime: Runtime
) -> tuple[Changes, list[dict[str, Any]]]:
    """The changes with the highest mean rank IC on the inner blocks, and every trial's changes and `ic`.

    The first trial changes nothing, and wins a tie. A trial that cannot be fitted has no IC.

    Args:
        build: gives the unfitted model with some of its settings changed.
        runtime: its seed decides the trials. A trial is judged at its last checkpoint.
    """
    splits = inner_splits(rows.step[rows.at], labels.clear_step, search.inner_blocks, search.block_dates)
    # The trials share these rows, and so whatever is prepared from them.
    blocks = [(subset(rows, labels, train), subset(rows, labels, test)) for train, test in splits]
    trials: list[dict[str, Any]] = []
    errors: list[Exception] = []

    def attempt(changes: Changes) -> float | None:
        done = len(trials)

        def progress(share: float, text: str) -> None:
            runtime.progress(done / search.trials, f"trial {done + 1}/{search.trials}")

        progress(0, "")
        inner = replace(runtime, progress=progress)
        try:
            ics = [_rank_ic(build(changes).fit(*train, inner), *test, inner) for train, test in blocks]
            ic = float(np.mean(ics))
        except (FitError, ValidationError) as error:
            errors.append(error)
            ic = None
        trials.append({"settings": changes, "ic": ic})
        return ic

    attempt({})
    study = _study(runtime.seed, search.trials)
    for _ in range(search.trials - 1):
        trial = study.ask()
        ic = attempt(_suggest(trial, search.space))
        study.tell(trial, ic, optuna.trial.TrialState.FAIL if ic is None else None)
    if len(errors) == len(trials):
        raise errors[0]
    best = max((trial for trial in trials if trial["ic"] is not None), key=lambda trial: trial["ic"])
    return best["settings"], trials


def _study(seed: int, trials: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(MOST_RANDOM_TRIALS, trials // 2))
    return optuna.create_study(direction="maximize", sampler=sampler)


def _suggest(trial: optuna.Trial, space: Space) -> Changes:
    def draw(name: str, values: Range | list[Any]) -> Any:
        if not isinstance(values, Range):
            return values[int(trial.suggest_categorical(name, range(len(values))))]
        if isinstance(values.low, int) and isinstance(values.high, int):
            return trial.suggest_int(name, values.low, values.high, log=values.log)
        # With few digits, a last-bit difference between machines chooses no other value.
        value = float(f"{trial.suggest_float(name, values.low, values.high, log=values.log):.4g}")
        return min(max(value, values.low), values.high)

    return {name: draw(name, space[name]) for name in sorted(space)}


def _rank_ic(model: Model, rows: Rows, labels: Labels, runtime: Runtime) -> float:
    """A date on which the forecast is constant counts as 0."""
    # A copy of the rows, so that what one trial prepares from them is freed with it.
    step, forecast = rows.step[rows.at], model.predict(replace(rows), runtime)[-1]
    if not np.isfinite(forecast).all():
        raise FitError("its forecasts are not finite. Look for extreme features, or a diverged fit.")
    _, date, names = np.unique(step, return_inverse=True, return_counts=True)
    products = within_date(forecast, step, "rank") * within_date(labels.value, step, "rank")
    return float((np.bincount(date, products) / np.maximum(names - 1, 1)).mean())
