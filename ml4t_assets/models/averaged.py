"""A model under the options of `Learning`: searched, weighted, and averaged over several fits."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from ml4t_assets.arrays import Floats
from ml4t_assets.models.contract import Classifier, Labels, Model, Rows, Runtime
from ml4t_assets.models.learning import Learning
from ml4t_assets.models.row_weights import by_difficulty, by_recency


@dataclass(eq=False)
class Averaged(Model):
    """The mean of its members' forecasts. `state_` holds each member's as "NUMBER/NAME".

    Attributes:
        build: gives the unfitted model with some of its settings changed.
        last: the model's last checkpoint, if it has any. Trials and difficulty are judged there, so that they do
            not depend on which checkpoints a fit keeps.
        own: the model's settings before any change.
    """

    build: Callable[[Mapping[str, Any]], Model]
    learning: Learning
    last: tuple[int, ...]
    own: Mapping[str, Any] = field(default_factory=dict)

    def fit(self, rows: Rows, labels: Labels, runtime: Runtime) -> Self:
        learning, search = self.learning, self.learning.search
        if half_life := learning.row_weights.half_life:
            labels = labels.weighted(by_recency(rows.step[rows.at], half_life))
        searching = search.trials * search.inner_blocks if search else 0
        work = searching + learning.fits()
        chosen: Mapping[str, Any] = {}
        notes: dict[str, Any] = {}
        if search:
            from ml4t_assets.models.search import search_settings

            judged = replace(_part(runtime, 0, searching / work), checkpoints=self.last)
            chosen, trials = search_settings(self.build, search, rows, labels, judged)
            used = {name: {**self.own, **chosen}.get(name, "its default") for name in search.space}
            shown = {
                name: value if type(value) in (int, float) else str(value) for name, value in used.items()
            }
            notes = {"chosen": shown, "trials": trials}
        runtimes = [
            _member(_part(runtime, (searching + number) / work, 1 / work), number)
            for number in range(learning.fits())
        ]
        self.members = [
            member
            for first in range(learning.seeds)
            for member in self._fit_in_turn(chosen, rows, labels, runtimes[first :: learning.seeds])
        ]
        self.state_ = {
            "chosen": np.frombuffer(json.dumps(chosen).encode(), np.uint8),
            **{
                f"{number}/{name}": values
                for number, member in enumerate(self.members)
                for name, values in member.state_.items()
            },
        }
        if "importance" in self.members[0].notes_:
            notes["importance"] = np.mean([each.notes_["importance"] for each in self.members], 0).tolist()
        self.notes_ = {**self.members[0].notes_, **notes}
        return self

    def predict(self, rows: Rows, runtime: Runtime) -> Floats:
        forecasts = [member.predict(rows, runtime) for member in self.members]
        return np.asarray(np.mean(forecasts, axis=0, dtype=np.float64), np.float32)

    @cached_property
    def members(self) -> list[Model]:
        """The fitted models, restored from `state_` unless this one has just trained them."""
        chosen = json.loads(self.state_["chosen"].tobytes())
        members = [self.build(chosen) for _ in range(self.learning.fits())]
        for number, member in enumerate(members):
            prefix = f"{number}/"
            member.state_ = {
                name.removeprefix(prefix): values
                for name, values in self.state_.items()
                if name.startswith(prefix)
            }
        return members

    def _fit_in_turn(
        self, chosen: Mapping[str, Any], rows: Rows, labels: Labels, runtimes: list[Runtime]
    ) -> list[Model]:
        """A fit for each runtime. Each after the first counts most what the earlier ones found hard."""
        members, weighted, total = [], labels, np.zeros(len(rows.at))
        for done, runtime in enumerate(runtimes, 1):
            if done == len(runtimes):
                members.append(self.build(chosen).fit(rows, weighted, runtime))
                break
            whole = replace(runtime, checkpoints=tuple(sorted({*runtime.checkpoints, *self.last})))
            members.append(self.build(chosen).fit(rows, weighted, whole))
            # A copy of the rows, so that what is prepared for this forecast is freed after it.
            total += members[-1].predict(replace(rows), replace(runtime, checkpoints=self.last))[0]
            weighted = labels.weighted(by_difficulty(total / done, labels.value, done))
        return members


class AveragedClassifier(Classifier, Averaged):
    """The mean of its members' probabilities."""

    @property
    def classes(self) -> Any:  # type: ignore[override]
        return cast(Classifier, self.members[0]).classes

    def probabilities(self, rows: Rows, runtime: Runtime) -> Floats:
        return np.mean([cast(Classifier, each).probabilities(rows, runtime) for each in self.members], axis=0)


def _member(runtime: Runtime, number: int) -> Runtime:
    """The first member has the study's own seed. Two seeds of a study have no member in common."""
    drawn = int(np.random.default_rng([runtime.seed, number]).integers(2**31))
    return replace(runtime, seed=drawn, data_seed=runtime.seed) if number else runtime


def _part(runtime: Runtime, start: float, size: float) -> Runtime:
    """For a part of the work, whose progress is reported as a share of the whole."""
    return replace(runtime, progress=lambda share, text: runtime.progress(start + size * share, text))
