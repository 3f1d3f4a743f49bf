"""A small copy of a study that shows in minutes whether everything in it runs."""

from dataclasses import replace
from typing import Any

from ml4t_assets.models.learning import Learning
from ml4t_assets.study.configs import Config, Ensemble, Trained
from ml4t_assets.study.definition import Definition

SYMBOLS = 20
FOLDS = 2
TRAIN_BARS = 504
# The most that a model setting may be in a preview.
_CAPS = {"trees": 20, "epochs": 2, "adversary_epochs": 2, "max_windows": 2000, "max_rounds": 50}


def preview_of(study: Definition) -> Definition:
    """Fewer names, folds, trees and epochs, under another name. It selects nothing and sees no holdout."""
    spec = study.spec
    train = spec.folds.train if isinstance(spec.folds.train, int) else TRAIN_BARS
    changes = {
        "name": f"{spec.name}_preview",
        "universe": spec.universe.model_copy(
            update={"max_symbols": min(spec.universe.max_symbols or SYMBOLS, SYMBOLS)}
        ),
        "folds": spec.folds.model_copy(update={"take": FOLDS, "train": min(train, TRAIN_BARS)}),
        "backtest": spec.backtest.model_copy(
            update={"top_k": None, "portfolios": spec.backtest.portfolios or []}
        )
        if spec.backtest.top_k
        else spec.backtest,
        "causal": spec.causal and spec.causal.model_copy(update={"placebos": min(spec.causal.placebos, 19)}),
    }
    shrunk: dict[Config, Config] = {}
    for config in study.configs:
        shrunk[config] = _shrunk(config, shrunk)
    return replace(study, spec=spec.model_copy(update=changes), configs=tuple(shrunk.values()), preview=True)


def _shrunk(config: Config, earlier: dict[Config, Config]) -> Config:
    if isinstance(config, Ensemble):
        return replace(config, members=tuple(earlier[member] for member in config.members))
    if not isinstance(config, Trained):
        return config
    given: dict[str, Any] = dict(config.settings)
    changes = {name: min(given[name] or cap, cap) for name, cap in _CAPS.items() if name in given}
    changes |= {name: None for name in ("unconditional_epochs", "forecast_epochs") if name in given}
    if length := changes.get("trees") or changes.get("epochs"):
        changes["checkpoint_every"] = max(length // 2, 1)
    settings = config.settings.model_copy(update=changes)
    return replace(config, settings=settings, learning=_fewer_fits(config.learning))


def _fewer_fits(learning: Learning) -> Learning:
    search, weights = learning.search, learning.row_weights
    return Learning(
        search=search and search.model_copy(update={"trials": 2}),
        row_weights=weights.model_copy(update={"difficulty": min(weights.difficulty, 1)}),
        seeds=min(learning.seeds, 2),
    )
