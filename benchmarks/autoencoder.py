"""Our conditional autoencoder against that of ml4t-models, and IPCA, on the same ETF rows from 2016 to 2023.

The label is the 21-bar return from the same close. Each year is forecast from the ten before it. It needs
etfs.parquet and etfs_recent.parquet in $ML4T_DATA, and the peers' environment.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.case import DATA
from benchmarks.results import OUT, Results, Row, table
from benchmarks.splice import spliced
from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.evaluation.hac import hac_mean
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.evaluation.paired import compare_daily_ic
from ml4t_assets.features.catalog import FamilyChoice
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading import load_prices
from ml4t_assets.market.universe import UniverseRules, eligibility
from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.contract import Labels, Rows, Runtime
from ml4t_assets.models.preprocessing.preparation import rank_within_date
from ml4t_assets.panel.dataset import Dataset

HORIZON, TRAINING_YEARS = 21, 10
CHECKPOINTS = tuple(range(5, 51, 5))
OURS, PEER, IPCA = "Our autoencoder", "ml4t-models' autoencoder", "Our IPCA"
Side = Callable[[Rows, Labels, Rows, int], Floats]


def spliced_dataset() -> Dataset:
    """Closes alone, since the later file has nothing else. Funds that were liquid at the splice stay eligible."""
    earlier = load_prices(DATA / "etfs.parquet").table
    whole = Market.from_prices(earlier)
    closes = spliced(DATA / "etfs.parquet", DATA / "etfs_recent.parquet")
    market = Market.from_prices(load_prices(closes).table)

    liquid = eligibility(whole, UniverseRules(min_dollar_volume=1e7, liquidity="prior_year"))
    days = np.minimum(whole.dates.searchsorted(market.dates), len(whole.dates) - 1)
    families = [FamilyChoice.model_validate(family) for family in ("etfs", "market")]
    dataset = Dataset(market, UniverseRules(), None, 0, "close", families, [], [], len(market.dates))
    assert market.symbols == whole.symbols
    vars(dataset)["eligible"] = liquid[days] & np.isfinite(market.close)
    return dataset


def yearly_folds(dataset: Dataset, years: Sequence[int]) -> Iterator[tuple[Rows, Labels, Rows, Floats]]:
    """Each year's training rows with their labels, and its own rows with their outcomes."""
    grid, names = dataset.grid("daily"), tuple(dataset.feature_names())
    columns, label = dict(dataset.columns(names, grid)), dataset.label(f"fwd_ret_{HORIZON}d", grid)
    features = np.column_stack([columns[name] for name in names])

    def rows(at: Ints) -> Rows:
        span = grid.span(*grid.bars(at[[0, -1]]))
        return Rows(features[span], names, grid.step[span], grid.symbol[span], grid.symbols, at - span.start)

    for year in years:
        start, first, stop = (
            int(grid.dates.searchsorted(np.datetime64(f"{each}-01-01")))
            for each in (year - TRAINING_YEARS, year, year + 1)
        )
        train, test = grid.windowed(start, first - 1), grid.windowed(first, stop - 1)
        train = train[(label.end[train] < first) & np.isfinite(label.value[train])]
        yield rows(train), Labels(label.value[train], label.end[train] + 1), rows(test), label.value[test]


def ours(kind: str, settings: dict[str, float], train: Rows, labels: Labels, test: Rows, seed: int) -> Floats:
    runtime = Runtime(seed, CHECKPOINTS if kind == "cae" else ())
    return KINDS[kind].build(settings).fit(train, labels, runtime).predict(test, runtime)


def peer(train: Rows, labels: Labels, test: Rows, seed: int) -> Floats:
    """Its own settings, in float32, on our ranked features. It forecasts exposures × mean training factor."""
    from ml4t.models import CAEConfig, CAEModel, CrossSectionBatch

    def cells(rows: Rows) -> tuple[Ints, Ints]:
        return rows.step[rows.at] - rows.step[0], rows.symbol[rows.at]

    def by_date(rows: Rows, values: Floats) -> Floats:
        panel = np.full((np.ptp(rows.step) + 1, len(rows.symbols), *values.shape[1:]), np.nan, np.float32)
        panel[cells(rows)] = values
        return panel

    ranks, later = (by_date(rows, rank_within_date(rows)[rows.at]) for rows in (train, test))
    training = CrossSectionBatch(characteristics=ranks, returns=by_date(train, labels.value))
    model = CAEModel(CAEConfig(n_factors=5, dtype="float32", seed=seed))
    model.fit(training)
    forecasts = []
    for epoch in CHECKPOINTS:
        premia = np.nanmean(model.extract(training, checkpoint=epoch).factor_returns, axis=0)
        exposures = model.extract(CrossSectionBatch(characteristics=later), checkpoint=epoch).asset_betas
        forecasts.append((exposures @ premia)[cells(test)])
    return np.array(forecasts)


SIDES: dict[str, Side] = {
    IPCA: partial(ours, "ipca", {"tolerance": 1e-5, "ridge": 0.01}),
    OURS: partial(ours, "cae", {}),
    PEER: peer,
}


def judge(steps: Ints, daily_ic: dict[str, Floats]) -> Iterator[Row]:
    """A side's IC is its mean over the checkpoints. The best of them is known only in hindsight."""
    mean = {side: ic.mean(axis=0) for side, ic in daily_ic.items()}
    for side, ic in daily_ic.items():
        estimate = hac_mean(mean[side], steps, HORIZON)
        yield {
            "side": side,
            **{name: getattr(estimate, name) for name in ("mean", "low", "high")},
            "by_checkpoint": np.nanmean(ic, axis=1).tolist(),
            "less_ours": asdict(compare_daily_ic(mean[side], mean[OURS], steps, HORIZON)),
        }


def render(rows: Sequence[Row]) -> str:
    header = ["Years, seed", "Side", "Rank IC (95%)", "Worst and best checkpoint", "Less ours (95%)"]
    lines = [
        [
            row["group"],
            row["side"],
            "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**row),
            f"{min(row['by_checkpoint']):+.3f}, {max(row['by_checkpoint']):+.3f}" * (row["side"] != IPCA),
            "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**row["less_ours"])
            * (row["side"] != OURS),
        ]
        for row in rows
    ]
    return f"## The conditional autoencoder\n\n{table(header, lines)}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.autoencoder", description=__doc__)
    parser.add_argument("--years", type=int, nargs=2, default=[2016, 2023], metavar=("FIRST", "LAST"))
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args(arguments)
    first, last = options.years
    steps, daily_ic = [], {side: [] for side in SIDES}
    for train, labels, test, actual in yearly_folds(spliced_dataset(), range(first, last + 1)):
        ranked = RankedLabel(test.step[test.at], actual)
        steps.append(ranked.steps)
        for side, forecast in SIDES.items():
            daily_ic[side].append(ranked.daily_ic(forecast(train, labels, test, options.seed)))
        print(f"Year {len(steps)} of {last - first + 1}: {len(train.feature_names)} features", flush=True)
    results, group = Results(options.out, "autoencoder", render), f"{first} to {last}, {options.seed}"
    results.forget(group)
    for row in judge(np.concatenate(steps), {side: np.hstack(ic) for side, ic in daily_ic.items()}):
        results.add(group, row)
    results.show()


if __name__ == "__main__":
    main()
