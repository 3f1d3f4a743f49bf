"""Fitting a study to its data: the holdout, the folds, the features and the keys that each model owes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from ml4t_assets.arrays import Dates
from ml4t_assets.engine.artifact import Artifact, plain
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.errors import InputError
from ml4t_assets.features.catalog import default_families
from ml4t_assets.features.definition import FeatureDefinition
from ml4t_assets.findings import Finding
from ml4t_assets.folds import Fold, FoldSettings, RefitPolicy, fitted, holdout_bars, walk_forward
from ml4t_assets.market.bar_dates import bar_dates
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.scores import off_calendar
from ml4t_assets.market.symbols import symbol_positions
from ml4t_assets.market.universe import longest_histories
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.panel.grid import Grid
from ml4t_assets.panel.rows import Eligibility, Span, eligibility_of, owed_rows, span_of, training_rows
from ml4t_assets.stages.data.findings import file_findings, setting_findings
from ml4t_assets.stages.data.snapshot import FittedChoices, Snapshot, cut
from ml4t_assets.stages.data.sources import Source
from ml4t_assets.study.configs import Coverage
from ml4t_assets.study.definition import Definition
from ml4t_resources.store import Contents

FEWEST_NAMES = 3


class Cut(BaseModel):
    """A snapshot's last day, and the content hashes of its tables."""

    model_config = ConfigDict(defer_build=True)

    until: date
    hashes: dict[str, str]


class StudyPlan(BaseModel):
    """A study's shape on its data. Only `findings` and the `holdout` fields depend on rows in the holdout.

    Attributes:
        buffer: the lag plus the longest label, in bars.
        spans: the folds' dates, by label and then sample. The last is the holdout refit's.
        eligibilities: the keys owed, by `str(coverage)`.
    """

    model_config = ConfigDict(defer_build=True)

    choices: FittedChoices
    validation: Cut
    holdout: Cut | None
    holdout_start: date | None
    holdout_bars: int
    first_date: date
    n_symbols: int
    bars_per_year: int
    fields: list[str]
    feature_names: list[str]
    feature_definitions: list[FeatureDefinition]
    horizons: dict[str, int]
    buffer: int
    fold_settings: FoldSettings
    folds: list[Fold]
    spans: dict[str, dict[str, list[Span]]]
    eligibilities: dict[str, Eligibility]
    top_k: list[int]
    findings: list[Finding]


@dataclass(eq=False)
class Planner(Artifact):
    """Works out the plan, and keeps it so that a rerun need not open the data. It stores nothing until `make`."""

    kind: ClassVar[str] = "survey"
    is_data: ClassVar[bool] = True

    study: Definition
    sources: Mapping[str, Source]

    def identity(self) -> Any:
        spec = self.study.spec
        return {
            "sources": {role: [source, source.facts["table"]] for role, source in self.sources.items()},
            "spec": spec.model_dump(
                mode="json", exclude={"name", "models", "caveats", "live", "device", "seed"}
            ),
            "single_refit": spec.live.refit_every == "never",
            "coverages": sorted(map(str, self._coverages)),
            "expressions": [code.version for code in self.study.expressions],
            "code": code_version(
                Snapshot.__module__, file_findings.__module__, *self.study.feature_modules()
            ),
        }

    @cached_property
    def plan(self) -> StudyPlan:
        stored = self.find()
        return StudyPlan.model_validate(stored.facts) if stored else self._draw()

    def build(self, folder: Path) -> Contents:
        return Contents(plain(self.plan))

    @property
    def _coverages(self) -> set[Coverage]:
        return {Coverage(self.study.spec.sample), *(config.coverage for config in self.study.configs)}

    def _draw(self) -> StudyPlan:
        spec, instrument = self.study.spec, self.study.instrument
        symbols, dates, holdout = self._split()
        stop = holdout.start
        families = self.study.families
        if families is None:
            families = tuple(default_families(stop, bars_per_year(dates[:stop])))
        choices = FittedChoices(symbols, families, spec.execution.fill, stop)
        snapshot = Snapshot(self.study, self.sources, choices, dates[stop - 1].item())
        on_files = file_findings(replace(snapshot, until=date.max))
        dataset = snapshot.dataset
        dataset.check()
        _check_dataset(dataset)

        horizons = {label: dataset.horizon(label) for label in spec.labels}
        buffer, year = spec.execution.lag + max(horizons.values()), bars_per_year(dates[:stop])
        first_bar = int(dataset.eligible.any(axis=1).argmax())
        settings = fitted(spec.folds, stop - first_bar, year, buffer)
        folds = walk_forward(settings, first_bar, stop)
        grids = {sample: dataset.grid(sample) for sample in self.study.samples}
        if "friday" in grids and not len(grids["friday"]):
            raise InputError("`sample: friday` finds no bar on a Friday. Use `sample: week_end` or `daily`.")
        refit = RefitPolicy.of(spec.live.refit_every, settings, stop, buffer).training(stop)
        spans = self._spans(dataset, grids, [*folds, refit])
        owed = {
            each: _eligibility(snapshot, grids[each.sample], folds, each) for each in sorted(self._coverages)
        }
        later = replace(snapshot, until=dates[holdout.stop - 1].item())
        return StudyPlan(
            choices=choices if dataset.market.open is not None else replace(choices, fill="close"),
            validation=Cut(until=snapshot.until, hashes=dict(snapshot.hashes)),
            holdout=Cut(until=later.until, hashes=dict(later.hashes)) if holdout else None,
            holdout_start=dates[stop].item() if holdout else None,
            holdout_bars=len(holdout),
            first_date=dates[0].item(),
            n_symbols=len(dataset.market.symbols),
            bars_per_year=year,
            fields=sorted(dataset.market.fields),
            feature_names=dataset.feature_names(),
            feature_definitions=dataset.feature_set.definitions(),
            horizons=horizons,
            buffer=buffer,
            fold_settings=settings,
            folds=folds,
            spans=spans,
            eligibilities={str(coverage): each for coverage, each in owed.items()},
            top_k=self._top_k(grids[spec.sample], folds, owed),
            findings=[
                *instrument.findings(on_files),
                *(later.dataset if instrument.findings_cover_holdout and holdout else dataset).findings(),
                *setting_findings(spec, dataset.market),
                *self._score_findings(dates, owed),
            ],
        )

    def _split(self) -> tuple[tuple[str, ...] | None, Dates, range]:
        """The names to keep, their calendar, and the holdout's bars on it."""
        universe, settings = self.study.spec.universe, self.study.spec.holdout
        prices = self.sources["prices"].table().select("timestamp", "symbol")
        if universe.symbols and (absent := set(universe.symbols) - set(prices["symbol"].unique())):
            raise InputError(
                f"universe.symbols: the prices have no {', '.join(sorted(absent)[:10])}. Remove them."
            )
        symbols = universe.symbols or None
        prices = cut(prices, date.max, symbols)
        dates = bar_dates(prices)
        if universe.max_symbols:
            before = cut(prices, dates[holdout_bars(dates, settings).start - 1].item())
            symbols = longest_histories(before, universe.max_symbols)
            dates = bar_dates(cut(prices, date.max, symbols))
        return tuple(sorted(symbols)) if symbols else None, dates, holdout_bars(dates, settings)

    def _spans(self, dataset: Dataset, grids: Mapping[Any, Grid], folds: list[Fold]) -> dict[str, Any]:
        spans: dict[str, dict[str, list[Span]]] = {label: {} for label in self.study.spec.labels}
        for name in spans:
            for sample, grid in grids.items():
                label = dataset.label(name, grid)
                window = max(each.window for each in self._coverages if each.sample == sample)
                for fold in folds[:-1]:
                    if len(training_rows(grid, label, fold, window)) < FEWEST_NAMES:
                        raise InputError(
                            f"Too little history: fold {fold.number}, which starts on {grid.dates[fold.first]}, has "
                            f"no settled {name} to train on{f' with a lookback of {window}' * (window > 1)}. "
                            "Give a longer history or folds.train, or lower folds.count or the lookback."
                        )
                spans[name][sample] = [span_of(grid, label, fold) for fold in folds]
                if not any(span.scored_rows for span in spans[name][sample][:-1]):
                    raise InputError(
                        f"No validation date has a settled {name}. Raise folds.validation or folds.count."
                    )
        return spans

    def _top_k(self, grid: Grid, folds: list[Fold], owed: Mapping[Coverage, Eligibility]) -> list[int]:
        spec, backtest = self.study.spec, self.study.spec.backtest
        narrowest = min(
            (each for each in owed if each.sample == spec.sample), key=lambda each: owed[each].most_names
        )
        most = owed[narrowest].most_names
        if backtest.top_k is None:
            names = np.unique(grid.step[grid.span(folds[0].first, folds[-1].last)], return_counts=True)[1]
            usual = int(min(int(np.median(names)), most) * self.study.instrument.tradable_share())
            return sorted({max(1, min(usual // 10, 50)), max(1, min(usual // 5, 100))})
        if backtest.long_short and max(backtest.top_k, default=0) > most // 2:
            which = f"'{narrowest.given[0]}' ever scores" if narrowest.given else "are ever eligible"
            raise InputError(
                f"backtest.top_k: {max(backtest.top_k)} names long and as many short need more than the "
                f"{most} that {which}. Use a top_k of at most {most // 2}."
            )
        return backtest.top_k

    def _score_findings(self, dates: Dates, owed: Mapping[Coverage, Eligibility]) -> Iterator[Finding]:
        for name in sorted({name for coverage in owed for name in coverage.scores}):
            yield from off_calendar(self.sources[f"scores:{name}"].table(), dates)
        whole = owed[Coverage(self.study.spec.sample)]
        for coverage, each in owed.items():
            if len(coverage.given) == 1 and (each.end - each.start) < 0.9 * (whole.end - whole.start):
                message = (
                    f"The scores of '{coverage.given[0]}' cover validation only from {each.start} to {each.end}. "
                    "Candidates compete on the dates that they share, and one with under two thirds of the "
                    "longest one's dates is left out."
                )
                yield Finding("short_scores", 1, message)


def _check_dataset(dataset: Dataset) -> None:
    market, most = dataset.market, int(dataset.eligible.sum(axis=1).max())
    if most < FEWEST_NAMES:
        raise InputError(
            f"A study ranks names against each other, so it needs {FEWEST_NAMES} or more on a date. The prices "
            f"have {len(market.symbols)}, of which at most {most} are eligible. Add names, or relax `universe`."
        )
    for file in dataset.files:
        if not file.market_wide and not (symbol_positions(file.table["symbol"], market.symbols) >= 0).any():
            raise InputError(
                f"The file of the feature '{file.names[0]}' has no row before the holdout for any symbol of the "
                f"prices, such as {market.symbols[0]}. Check its dates and how it spells symbols."
            )
    dataset.feature_set.check()  # A faulty formula or plugin stops the study before anything is written.


def _eligibility(snapshot: Snapshot, grid: Grid, folds: list[Fold], coverage: Coverage) -> Eligibility:
    scores = [snapshot.table(f"scores:{name}") for name in coverage.scores]
    signals = dict(snapshot.dataset.columns(coverage.signals, grid)) if coverage.signals else {}
    rows = owed_rows(grid, folds, coverage.window, scores, signals.values())
    if not any(len(part) for part in rows):
        cause = (
            f"the scores of {' and '.join(coverage.given)} cover"
            if coverage.given
            else "the eligible names cover"
        )
        raise InputError(
            f"There is nothing to validate: {cause} no row from {grid.dates[folds[0].first]} to "
            f"{grid.dates[folds[-1].last]}. Check the dates and symbols, or move the holdout."
        )
    return eligibility_of(grid, folds, rows)
