"""Paired comparisons of stored prediction sets. They need the store alone, and no study."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from safetensors.numpy import load_file

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.errors import InputError
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.evaluation.paired import Comparison, compare_daily_ic
from ml4t_assets.stages.data.panels import Keys
from ml4t_assets.stages.forecast.forecasts import Forecasts, read_forecasts
from ml4t_assets.stages.forecast.prediction_sets import DAILY_IC, PredictionSet
from ml4t_resources.store import ArtifactStore, Ref, StoredArtifact


@dataclass(frozen=True)
class _Shared:
    """The labelled rows that two keys have in common: their positions in each, by the keys' hash."""

    positions: dict[str, Ints]
    ranked: RankedLabel
    horizon: int


class Comparer:
    """Compares sets by hash. Rows are matched once for each pair of keys, however many sets share them."""

    def __init__(self, store: ArtifactStore) -> None:
        self._store = store
        self._shared, self._shared_ic = cache(self._match), cache(self._measure)

    def compare(self, a: str, b: str) -> Comparison:
        """On the rows that both have scored, and the dates on which both have an IC."""
        keys = sorted([self.keys_of(a), self.keys_of(b)])
        if self.same_rows(a, b):
            first, second = (load_file(self._set(each).folder / DAILY_IC) for each in (a, b))
            horizon = self._whole(Keys.kind, keys[0]).facts["horizon_steps"]
            return compare_daily_ic(first["ic"], second["ic"], first["steps"], horizon)
        shared, ic_a, ic_b = self._shared(*keys), self._shared_ic(a, *keys), self._shared_ic(b, *keys)
        return compare_daily_ic(ic_a, ic_b, shared.ranked.steps, shared.horizon)

    def same_rows(self, a: str, b: str) -> bool:
        return self.keys_of(a) == self.keys_of(b)

    def overlap(self, a: str, b: str) -> bool:
        """Whether they share any row."""
        keys = sorted([self.keys_of(a), self.keys_of(b)])
        return self.same_rows(a, b) or len(self._shared(*keys).ranked.steps) > 0

    def _match(self, *hashes: str) -> _Shared:
        keys = [self._whole(Keys.kind, each) for each in hashes]
        first, second = (
            pl.read_parquet(each.folder / "keys.parquet", glob=False).with_row_index().drop_nulls("actual")
            for each in keys
        )
        both = first.join(second, on=["timestamp", "symbol"], suffix="_b").sort("index")
        # Vendors round adjusted prices, so two downloads give nearly, not exactly, the same returns.
        if differing := int(((both["actual"] - both["actual_b"]).abs() > 1e-3).sum()):
            raise InputError(
                f"The two sets forecast different outcomes: their labels differ on {differing:,} of the "
                f"{len(both):,} rows that they share. Compare sets with the same prices, lag and fill."
            )
        # The error counts overlaps on the sparser calendar, where the shared dates are neighbours.
        steps = [both[name].to_numpy() for name in ("step", "step_b")]
        sparser = int(len(both) > 0 and np.ptp(steps[1]) < np.ptp(steps[0]))
        positions = dict(zip(hashes, (both["index"].to_numpy(), both["index_b"].to_numpy()), strict=True))
        ranked = RankedLabel(steps[sparser], both["actual"].to_numpy())
        return _Shared(positions, ranked, keys[sparser].facts["horizon_steps"])

    def _measure(self, prediction_hash: str, *keys: str) -> Floats:
        shared = self._shared(*keys)
        scores = self.scores(prediction_hash)[shared.positions[self.keys_of(prediction_hash)]]
        return shared.ranked.daily_ic(scores[None])[0]

    def scores(self, prediction_hash: str) -> Floats:
        keys = self._whole(Keys.kind, self.keys_of(prediction_hash))
        parts = self._set(prediction_hash).facts["rows"]["parts"]
        folds = [read_forecasts(self._whole(Forecasts.kind, part["forecasts_hash"]).folder) for part in parts]
        checkpoints = sum(map(len, folds)) // keys.facts["eligibility"]["rows"]
        return np.concatenate([fold.reshape(checkpoints, -1)[parts[0]["slot"]] for fold in folds])

    def keys_of(self, prediction_hash: str) -> str:
        return str(self._set(prediction_hash).facts["rows"]["parts"][0]["keys_hash"])

    def _set(self, prediction_hash: str) -> StoredArtifact:
        return self._whole(PredictionSet.kind, prediction_hash)

    def _whole(self, kind: str, name: str) -> StoredArtifact:
        if artifact := self._store.find(Ref(kind, name)):
            return artifact
        raise InputError(f"{Ref(kind, name)} is incomplete, damaged or deleted. Run its study again.")
