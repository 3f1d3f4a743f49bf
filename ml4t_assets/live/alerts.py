"""What `track` watches: a strategy's results against validation's, and its inputs against their own past."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ml4t_assets.arrays import Dates, Floats, Ints
from ml4t_assets.evaluation.monitoring import Expectation, cross_section, drifted
from ml4t_assets.live.day import TradingDay
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.wording import some
from ml4t_assets.stages.data.features import Features
from ml4t_assets.stages.forecast.fits import fits_behind

ALERTS = {
    "performance": "The published weights' return is within the band that validation leads one to expect.",
    "ic": "The published scores' IC is within the band that validation leads one to expect.",
    "feature_drift": "The features lie where they did in training.",
    "stopped_input": "No feature, feature file, benchmark or file of scores has stopped.",
    "universe": "The eligible names are not far fewer than in the past year.",
}
# Of the past year's median number of eligible names.
SHRUNK = 0.8
RECENT_DATES, USUAL_DATES = 5, 250


@dataclass(frozen=True)
class Alert:
    """`kind` is a key of `ALERTS`."""

    kind: str
    message: str


def performance_alerts(
    usual: Expectation | None, bars: Ints, returns: Floats, dates: Dates, against: str
) -> Iterator[Alert]:
    year = bars_per_year(dates)
    if usual and (short := usual.shortfall(bars, returns, year)):
        yield Alert(
            "performance",
            f"Since {dates[short.first]} the published weights have returned {short.mean * year:+.1%} a year over "
            f"{against}. Validation gave {usual.mean * year:+.1%}, and its band ends at {short.least * year:+.1%}.",
        )


def ic_alerts(usual: Expectation | None, bars: Ints, ic: Floats, dates: Dates) -> Iterator[Alert]:
    if usual and (short := usual.shortfall(bars, ic, bars_per_year(dates))):
        yield Alert(
            "ic",
            f"Since {dates[short.first]} the published scores have had an IC of {short.mean:.3f}. "
            f"Validation gave {usual.mean:.3f}, and its band ends at {short.least:.3f}.",
        )


def input_alerts(day: TradingDay) -> Iterator[Alert]:
    """Of the data at the day's close."""
    dataset = day.dataset
    yield from (Alert("stopped_input", finding.message) for finding in dataset.lapsed())
    if day.bar - day.scored[-1] > 2 * day.timetable.step_bars:
        yield Alert("stopped_input", f"No name has had a score since {dataset.market.dates[day.scored[-1]]}.")
    yield from _feature_alerts(day)
    names = dataset.eligible[-bars_per_year(dataset.market.dates) :].sum(axis=1)
    if names[-1] < SHRUNK * (usual := np.median(names)):
        yield Alert("universe", f"{names[-1]:,} names are eligible, against {usual:,.0f} in the past year.")


def _feature_alerts(day: TradingDay) -> Iterator[Alert]:
    refits, model = day.refits, day.model
    training = refits.training_panel(model, refits.policy.in_force(day.bar)).features
    read = {name for fit in fits_behind(model.forecasts[:1]) for name in fit.features}
    read.update(model.training.config.coverage.signals)
    if not (names := [name for name in training.names if name in read]):
        return
    latest = refits.keys(model, day.bar, day.bar).panel.features
    steps, recent = np.unique(training.grid.step), np.unique(latest.grid.step)[-RECENT_DATES:]
    if len(recent):
        usual = _cross_sections(training, names, steps[:: -(-len(steps) // USUAL_DATES)])
        moved, missing = (
            [names[at] for at in each] for each in drifted(usual, _cross_sections(latest, names, recent))
        )
        if moved:
            yield Alert(
                "feature_drift", f"These features lie far outside their range in training: {some(moved)}."
            )
        if missing:
            yield Alert("stopped_input", f"These features have gone missing for most names: {some(missing)}.")


def _cross_sections(features: Features, names: list[str], steps: Ints) -> Floats:
    starts, stops = (features.grid.step.searchsorted(steps, side) for side in ("left", "right"))
    rows = np.concatenate([np.arange(*span) for span in zip(starts, stops, strict=True)])
    sampled = np.column_stack([features.values([name])[rows, 0] for name in names])
    return np.array([cross_section(each) for each in np.split(sampled, np.cumsum(stops - starts)[:-1])])
