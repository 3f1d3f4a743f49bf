"""Which days a study can be scored on, and keeping what was scored."""

import shutil
from bisect import bisect_left
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from ml4t_assets.arrays import Dates
from ml4t_assets.engine.history import last_run, published
from ml4t_assets.errors import InputError, Ml4tError
from ml4t_assets.folds import holdout_bars
from ml4t_assets.live.refits import Refits
from ml4t_assets.live.weights import TABLE, Weights
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.data.snapshot import cut
from ml4t_assets.study.definition import Definition
from ml4t_resources.files import replacing
from ml4t_resources.gpu import Gpu
from ml4t_resources.store import Ref

NEARLY_EMPTY = 0.25


def live_name(study: Definition) -> str:
    """The name under which a study's weights are published, so that its own runs retire none of them."""
    return f"{study.name}_live"


class Scorer:
    """A study on all its data. An earlier bar is scored from a view in which every later row is absent."""

    def __init__(self, results: ResolvedStudy, gpu: Gpu | None = None) -> None:
        self.results, self.study, self.gpu = results, results.study, gpu
        self.workspace, self.start = results.context.workspace, results.plan.choices.frozen_from

    @cached_property
    def _names_by_date(self) -> pl.DataFrame:
        prices = self.results.data.sources["prices"].table().select("timestamp", "symbol")
        return (
            cut(prices, date.max, self.results.plan.choices.symbols)
            .group_by("timestamp")
            .len()
            .sort("timestamp")
        )

    @cached_property
    def dates(self) -> Dates:
        """The market's calendar."""
        return self._names_by_date["timestamp"].to_numpy()

    def is_nearly_empty(self, bar: int) -> bool:
        """Whether the bar has so few of the usual names that it must be a stray row, or a day half written."""
        names = self._names_by_date["len"].to_numpy()
        return bar > 0 and names[bar] < NEARLY_EMPTY * np.median(names[max(bar - 5, 0) : bar])

    @cached_property
    def first_bar(self) -> int:
        """The first bar on whose close the study had the folds that it has now."""
        if self.study.spec.holdout is None:
            return self.start - 1
        return self.start + bisect_left(range(self.start, len(self.dates)), True, key=self._has_these_folds)

    @property
    def is_selected(self) -> bool:
        """Whether the selection is stored for the study and its data as they are now."""
        return self.results.selection.find() is not None

    def bar_of(self, day: date | None) -> int:
        """The last full bar on or before a day. One for which today's selection would be hindsight is refused."""
        bar = int(np.searchsorted(self.dates, np.datetime64(day or date.max), "right")) - 1
        while bar > self.first_bar and self.is_nearly_empty(bar):
            bar -= 1
        if bar >= self.first_bar:
            return bar
        holdout = self.study.spec.holdout
        if holdout and bar < self.start:
            cause = f"the strategy was selected on the prices up to {self.dates[self.start - 1]}"
            fix = "or start the holdout earlier"
        else:
            cause = "without a fixed holdout, the study had other folds on that day and may have selected otherwise"
            fix = "or fix the holdout's start, as in holdout: {start: 2024-01-01}"
        raise InputError(
            f"There are no weights as of {day}: {cause}. Give {self.dates[self.first_bar]} or later, {fix}."
        )

    @property
    def anchored(self) -> bool:
        """Whether the holdout's start stays put from one bar to the next."""
        holdout = self.study.spec.holdout
        return holdout is not None and (holdout.last is None or holdout.end is not None)

    def weights(self, bar: int) -> Weights:
        """Named, and not yet made. The selection must be stored."""
        refits = self._refits
        assert self.results.chosen
        return Weights(self.results.context, refits, self.results.chosen, bar, self.anchored)

    def score(self, bar: int) -> Weights:
        """Make a bar's weights, copy them to `file`, and publish them."""
        self.workspace.create()
        weights = self.weights(bar)
        with replacing(self.file(bar)) as partial:
            shutil.copyfile(weights.make().folder / TABLE, partial)
        self._refits.release()
        self.results.store_data()  # Last, since the tables stay in memory until they are stored.
        self._publish(weights)
        return weights

    def file(self, bar: int) -> Path:
        return self.workspace.root / "weights" / self.study.name / f"{self.dates[bar]}.parquet"

    @cached_property
    def _refits(self) -> Refits:
        if (chosen := self.results.chosen) is None:
            raise Ml4tError(
                f"{self.study.name} selected no strategy, so there is nothing to score: every backtest went "
                "insolvent or held nothing. Add models or change `backtest`, then run it again."
            )
        assert chosen.predictions
        return Refits(self.results.data, chosen.predictions, self.dates, self.gpu)

    def _has_these_folds(self, bar: int) -> bool:
        try:
            return holdout_bars(self.dates[: bar + 1], self.study.spec.holdout).start == self.start
        except InputError:
            return False

    def _publish(self, weights: Weights) -> None:
        journal, results, name = self.workspace.journal, self.results, live_name(self.study)
        slots: dict[str, list[Ref]] = {f"weights:{self.dates[weights.bar]}": []} | (
            {"latest": weights.made_from} if weights.bar == self.bar_of(None) else {}
        )
        prices = results.data.sources["prices"].facts["table"]
        with journal.transaction() as pending:
            # The vendor's next rescaling is reconciled with the prices of the study's last run.
            if ((last := last_run(journal, self.study.name)) and last["prices"]) != prices:
                uses = results.data.refs
                pending.append(
                    {"event": "run", "study": self.study.name, "retires": [], "uses": uses, "prices": prices}
                )
            standing = published(journal, name)
            entry = {"event": "publish", "study": name, "ref": weights.ref, "columns": weights.columns()}
            pending += [
                entry | {"slot": slot, "uses": uses}
                for slot, uses in slots.items()
                if standing.get(slot) != weights.ref
            ]
