"""A paired comparison of two prediction sets, two backtests or two versions of a study."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from ml4t_assets.api.hashes import starting_with, whole_hash
from ml4t_assets.api.study import Study
from ml4t_assets.backtest.decisions import holding_bars
from ml4t_assets.backtest.performance import sharpe
from ml4t_assets.engine.artifact import plain
from ml4t_assets.engine.events import Published, events_of
from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.bootstrap import paired_sharpe_difference
from ml4t_assets.evaluation.paired import Comparison
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.notebook import Displayed
from ml4t_assets.progress import Progress
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.forecast.comparison import Comparer
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet
from ml4t_assets.stages.strategy.backtests import BacktestRun
from ml4t_assets.study.shipped import shipped_studies
from ml4t_assets.study.workspace_path import workspace_path
from ml4t_resources.store import Ref
from ml4t_resources.workspace import Workspace

Changed = dict[str, list[Any]]


@dataclass(frozen=True)
class ComparedForecasts(Comparison, Displayed):
    """Mean daily ICs. Unless the sets have the `same_rows`, only the rows that they share count.

    Attributes:
        a, b: whole hashes.
        changed: each setting that differs, with its two values.
    """

    a: str
    b: str
    name_a: str
    name_b: str
    label: str
    same_rows: bool
    changed: Changed
    kind: Literal["forecasts"] = "forecasts"


@dataclass(frozen=True)
class ComparedBacktests(Displayed):
    """Net results on the dates that both have.

    Attributes:
        a, b: the backtests' whole hashes. For studies, those of the strategies that they select.
        difference, low, high: A's Sharpe ratio less B's, with its 95% interval from resampling dates in pairs.
        return_a, return_b: compounded, a year.
        changed: each setting that differs, with its two values.
    """

    kind: Literal["backtests", "studies"]
    a: str
    b: str
    name_a: str
    name_b: str
    sharpe_a: float
    sharpe_b: float
    difference: float
    low: float
    high: float
    return_a: float
    return_b: float
    correlation: float
    n_days: int
    changed: Changed


def compare(
    a: "str | Path | Study",
    b: "str | Path | Study",
    *,
    workspace: str | Path | None = None,
    progress: Progress | None = None,
) -> ComparedForecasts | ComparedBacktests:
    """Say what differs between two results, and whether one is better, as `ml4t compare` does.

    Studies are compared by the strategies that they select, on validation. One that has not been run is run as
    far as its backtests, which count as trials. Its holdout is not touched.

    Args:
        a, b: two prediction hashes or two backtest hashes, or enough of their start; or two studies.
        workspace: by default $ML4T_WORKSPACE, else ./storage. A `Study` keeps its own.
        progress: where progress and notes go. By default, nowhere.

    Example:
        >>> dearer = Study.load("study.yaml", overrides={"backtest.cost_bps": 50})
        >>> found = compare("study.yaml", dearer)
        >>> found.changed["backtest.cost_bps"], found.low > 0
        ([10.0, 50.0], True)
    """
    if _is_study(a) or _is_study(b):
        first, second = (
            each if isinstance(each, Study) else Study.load(each, workspace=workspace, progress=progress)
            for each in (a, b)
        )
        return _compare_studies(first, second)
    opened = Workspace(workspace_path(workspace))
    if not opened.exists():
        raise InputError(f"Nothing has been run in {opened.root}. Run a study, or give its --workspace.")
    stored = _Stored(opened)
    kinds = [bool(starting_with(str(each), stored.backtests)) for each in (a, b)]
    are_sets = all(starting_with(str(each), stored.sets) for each in (a, b))
    if are_sets or not any(kinds):
        return _compare_forecasts(
            stored, *(whole_hash(str(each), stored.sets, "prediction set") for each in (a, b))
        )
    first_hash, second_hash = (whole_hash(str(each), stored.backtests, "backtest") for each in (a, b))
    return _compare_backtests((stored, first_hash), (stored, second_hash))


class _Stored:
    """A workspace's prediction sets and backtests, by hash."""

    def __init__(self, workspace: Workspace) -> None:
        self.store, events = workspace.store, events_of(workspace.journal, Published)
        self.sets = {
            each["ref"][1]: each["columns"] for each in events if each["ref"][0] == PredictionSet.kind
        }
        self.backtests = [ref.hash for ref in self.store.refs() if ref.kind == BacktestRun.kind]

    def model(self, prediction_hash: str | None) -> dict[str, Any]:
        """A set's name, label and settings. A benchmark has none."""
        if prediction_hash not in self.sets:
            return {"name": "benchmark" if prediction_hash is None else prediction_hash}
        columns, ref = self.sets[prediction_hash], Ref(PredictionSet.kind, prediction_hash)
        facts = self.store.manifest(ref).facts
        checkpoint, settings = (
            facts["rows"]["prediction_sets"][0]["checkpoint"],
            facts["rows"]["training_runs"][0],
        )
        name = f"{columns['config']} at {checkpoint}" if checkpoint else columns["config"]
        inputs = {
            cause: facts["causes"].get(cause) for cause in ("prices", "universe", "features", "folds", "seed")
        }
        return {"name": name, "label": columns["label"], **json.loads(settings["spec"]), "digest_of": inputs}


def _is_study(given: Any) -> bool:
    is_file = isinstance(given, str) and (given.endswith((".yaml", ".yml")) or given in shipped_studies())
    return is_file or isinstance(given, Study | Path)


def _compare_forecasts(stored: _Stored, a: str, b: str) -> ComparedForecasts:
    first, second = stored.model(a), stored.model(b)
    if first["label"] != second["label"]:
        raise InputError(
            f"{a} forecasts {first['label']} and {b} forecasts {second['label']}, so their ICs measure "
            "different things. Compare two sets of one label."
        )
    comparer = Comparer(stored.store)
    if not comparer.overlap(a, b):
        raise InputError(f"{a} and {b} share no labelled row. Compare sets of the same split and dates.")
    return ComparedForecasts(
        **vars(comparer.compare(a, b)),
        a=a,
        b=b,
        name_a=first.pop("name"),
        name_b=second.pop("name"),
        label=first["label"],
        same_rows=comparer.same_rows(a, b),
        changed=_changed(first, second),
    )


def _compare_backtests(*sides: tuple[_Stored, str]) -> ComparedBacktests:
    names, settings, tables = [], [], []
    for stored, whole in sides:
        if (backtest := stored.store.find(Ref(BacktestRun.kind, whole))) is None:
            raise InputError(f"The backtest {whole} is incomplete or damaged. Run its study again.")
        model = stored.model(backtest.facts["prediction_hash"])
        names.append(f"{model['name']}: {backtest.facts['strategy']}")
        settings.append({**json.loads(backtest.facts["spec"]), "model": model})
        nav = pl.read_parquet(backtest.folder / "nav.parquet", glob=False)
        tables.append(nav.select("timestamp", "net_return").drop_nulls())
    (_, a), (_, b) = sides
    both = tables[0].join(tables[1], on="timestamp").sort("timestamp")
    if len(both) < 2:
        raise InputError(f"{a} and {b} share no dates. Compare backtests of the same split.")
    days, first, second = (column.to_numpy() for column in both)
    year = bars_per_year(days)
    holding = max(holding_bars(each["rebalance"], 1, year) for each in settings)
    interval = paired_sharpe_difference(first, second, year, holding)
    growth = [float(np.prod(1 + each) ** (year / len(both)) - 1) for each in (first, second)]
    with np.errstate(invalid="ignore"):
        correlation = float(np.corrcoef(first, second)[0, 1])
    return ComparedBacktests(
        kind="backtests",
        a=a,
        b=b,
        name_a=names[0],
        name_b=names[1],
        sharpe_a=sharpe(first, year),
        sharpe_b=sharpe(second, year),
        difference=interval.estimate,
        low=interval.low,
        high=interval.high,
        return_a=growth[0],
        return_b=growth[1],
        correlation=correlation,
        n_days=len(both),
        changed=_changed(*settings),
    )


def _compare_studies(*studies: Study) -> ComparedBacktests:
    sides, settings = [], []
    for study in studies:
        resolved = study.fitted()
        if not resolved.selection.find():
            study.run(until="backtests")
            resolved.selection.candidates.make()
            resolved.selection.make()
        if resolved.chosen is None:
            raise InputError(f"{study.definition.name} selected no strategy, so there is nothing to compare.")
        sides.append((_Stored(resolved.context.workspace), resolved.chosen.hash))
        settings.append(_settings_of(resolved))
    return replace(_compare_backtests(*sides), kind="studies", changed=_changed(*settings))


def _settings_of(resolved: ResolvedStudy) -> dict[str, Any]:
    """The study file with its defaults, and digests of the data and the plugins that it names."""
    study = resolved.study
    models = {config.name: config.describe() for config in study.configs}
    plugins = [
        *study.expressions,
        *study.portfolios.values(),
        *(getattr(each, "code", None) for each in study.configs),
    ]
    digests = resolved.plan.validation.hashes | {code.name: code.version for code in plugins if code}
    return {**plain(study.spec), "models": plain(models), "digest_of": digests}


def _changed(first: Mapping[str, Any], second: Mapping[str, Any]) -> Changed:
    return dict(_differences(first, second, ""))


def _differences(
    first: Mapping[str, Any], second: Mapping[str, Any], prefix: str
) -> Iterator[tuple[str, list[Any]]]:
    for key in {**first, **second}:
        one, other = first.get(key), second.get(key)
        if isinstance(one, Mapping) and isinstance(other, Mapping):
            yield from _differences(one, other, f"{prefix}{key}.")
        elif one != other:
            yield prefix + key, [one, other]
