"""Computing the features and the eligibility again with other futures, to see whose past moves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Bools, Floats
from ml4t_assets.audit.futures import Probe, other_futures
from ml4t_assets.audit.result import Fault
from ml4t_assets.panel.dataset import Dataset
from ml4t_assets.stages.data.snapshot import Snapshot

# Of a date's summed magnitudes. Adding in another order stays far below it.
_TOLERANCE = 1e-10


def changed_pasts(
    snapshot: Snapshot, probes: list[Probe], done: Callable[[str], None] = lambda text: None
) -> list[Fault]:
    """A fault for each feature whose value on an eligible row changed with the days after it."""
    dataset = snapshot.dataset
    symbols, eligible = dataset.market.symbols, dataset.eligible
    weights = np.random.default_rng(0).uniform(1, 2, len(symbols))
    whole = dict(_prints(dataset, eligible, weights))
    done("all the data")
    faults: dict[str, Fault] = {}
    for probe, other in other_futures(snapshot, probes):
        stop, columns = probe.bar + 1, np.searchsorted(symbols, other.market.symbols)
        if other.eligible[:stop].sum() != eligible[:stop].sum() or not np.array_equal(
            other.eligible[:stop], eligible[:stop, columns]
        ):
            reason = (
                f"Who is eligible up to {probe.day} changed when the data after that day was {probe.how}."
            )
            faults.setdefault("", Fault("eligibility", "eligibility", reason))
        for name, found in _prints(other, eligible[:stop, columns], weights[columns]):
            if name not in faults and len(bars := whole[name].differences(found)):
                faults[name] = Fault(name, "feature", _reason(probe, dataset, bars))
        done(f"{probe.how} after {probe.day}")
    return list(faults.values())


@dataclass(frozen=True)
class _Print:
    """A feature as randomly weighted sums on each date, so that no matrix need be kept to compare with."""

    total: Floats
    magnitude: Floats
    known: Floats

    def differences(self, other: "_Print") -> np.ndarray:
        """The bars, among the other's, on which the two differ."""
        bars = slice(len(other.total))
        scale = self.magnitude[bars] + np.median(self.magnitude[bars])
        moved = np.abs(self.total[bars] - other.total) > _TOLERANCE * scale
        return np.flatnonzero(moved | (np.abs(self.known[bars] - other.known) > 1e-8))


def _prints(dataset: Dataset, cells: Bools, weights: Floats) -> Iterator[tuple[str, _Print]]:
    for name, matrix in dataset.features():
        known = cells & np.isfinite(matrix[: len(cells)])
        values = np.where(known, matrix[: len(cells)], 0.0)
        yield name, _Print(values @ weights, np.abs(values) @ weights, known @ weights)


def _reason(probe: Probe, dataset: Dataset, bars: np.ndarray) -> str:
    first, last = dataset.market.dates[bars[[0, -1]]]
    which = f"value on {first}" if len(bars) == 1 else f"values on {len(bars):,} dates from {first} to {last}"
    return f"Its {which} changed when the data after {probe.day} was {probe.how}."
