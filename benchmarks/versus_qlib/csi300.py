"""The shipped study `csi300` against Qlib's published workflow, both traded on Qlib's own exchange."""

import argparse
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.case import DATA
from benchmarks.measure import time_command
from benchmarks.results import OUT, Results, Row, table
from benchmarks.versus_qlib.judge import LAG, bars_of
from benchmarks.versus_qlib.sides import QLIB_ENVIRONMENT, QLIB_PYTHON
from benchmarks.versus_qlib.store import instrument, write_field, write_lines, write_store
from benchmarks.versus_qlib.terms import CSI300_INDEX, CSI300_TEST
from ml4t_assets import Study
from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.performance import sharpe
from ml4t_assets.evaluation.bootstrap import paired_sharpe_difference
from ml4t_assets.evaluation.hac import hac_mean
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.market.bars import Market
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.market.reading import load_benchmark, load_prices

# Qlib's count of a year's trading days, by which it annualises.
YEAR = 238
# The length of the bootstrap's blocks, in bars: about how long either side holds a name.
HOLDING = 21
PUBLISHED, REFITTED = "Qlib, published", "Qlib, refitted as ours is"
SWAPPED, OURS = "Our scores, by Qlib's rule", "Our study"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.versus_qlib.csi300", description=__doc__)
    parser.add_argument(
        "--fresh", action="store_true", help="run both sides again even if their results are kept"
    )
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args()
    folder = options.out.resolve() / "qlib" / "csi300"
    if options.fresh:
        shutil.rmtree(folder, ignore_errors=True)
    market = Market.from_prices(load_prices(DATA / "csi300.parquet").table, screen=False)
    study = Study.load("csi300", workspace=folder / "workspace")
    run_qlib(market, folder, study.definition.spec.folds.validation)
    run_ours(market, folder, study)
    results = Results(options.out, "qlib-csi300", render)
    results.forget("csi300")
    for row in judge(market, folder):
        results.add("csi300", row)
    results.show()


def run_qlib(market: Market, folder: Path, refit_every: int) -> None:
    """What has run before in `folder` is not run again."""
    if not (folder / "qlib.parquet").exists():
        _write_store(market, folder / "store")
        _qlib(folder, "fit", *market.dates[bars_of(market, CSI300_TEST)[::refit_every]].astype(str))
    for side in ("published", "refitted"):
        if not (folder / f"{side}.returns").exists():
            _qlib(folder, "swap", "qlib.parquet", side, f"{side}.returns")


def run_ours(market: Market, folder: Path, study: Study) -> None:
    """The study's holdout: its scores by Qlib's rule, and its positions as orders to Qlib's exchange."""
    study.run()
    held_out = "selections s JOIN backtests b ON b.backtest_hash = s.holdout_backtest_hash AND s.current"
    queries = {
        "scores": f"prediction AS ours FROM {held_out} JOIN predictions USING (prediction_hash)",
        "weights": f"weight FROM {held_out} JOIN positions p ON p.backtest_hash = b.backtest_hash",
    }
    names = {name: instrument(position) for position, name in enumerate(market.symbols)}
    for name, query in queries.items():
        rows = study.sql(f"SELECT DISTINCT timestamp AS datetime, symbol AS instrument, {query}")
        keys = (
            pl.col("datetime").cast(pl.Datetime("ns")),
            pl.col("instrument").cast(str).replace_strict(names),
        )
        rows.with_columns(keys).write_parquet(folder / f"{name}.parquet")
    _qlib(folder, "swap", "scores.parquet", "ours", "swapped.returns")
    _qlib(folder, "hold", "weights.parquet", "ours.returns")


def qlib_label(market: Market, bar: Ints, symbol: Ints) -> Floats:
    """The 1-bar return from the next close. It is missing where either close is of a suspended bar."""
    close = np.vstack(
        (np.where(market.volume == 0, np.nan, market.close), np.full((2, len(market.symbols)), np.nan))
    )
    return close[bar + LAG + 1, symbol] / close[bar + LAG, symbol] - 1


def judge(market: Market, folder: Path) -> list[Row]:
    """Rank IC on Qlib's label and the rows that all sides score, and each book's excess return, on the same days."""
    scores = pl.read_parquet(folder / "qlib.parquet").with_columns(pl.col("datetime").cast(pl.Datetime("ns")))
    scores = scores.join(pl.read_parquet(folder / "scores.parquet"), ["datetime", "instrument"]).sort(
        "datetime"
    )
    bar = market.dates.searchsorted(scores["datetime"].dt.date().to_numpy())
    symbol = scores["instrument"].str.slice(1).cast(int).to_numpy()
    ranked = RankedLabel(bar, qlib_label(market, bar, symbol))
    columns = {PUBLISHED: "published", REFITTED: "refitted", SWAPPED: "ours", OURS: "ours"}
    daily_ic = dict(
        zip(columns, ranked.daily_ic(np.array([scores[each] for each in columns.values()])), strict=True)
    )
    files = columns | {SWAPPED: "swapped"}
    books = {side: pl.read_parquet(folder / f"{name}.returns") for side, name in files.items()}
    excess = {side: book["excess"].to_numpy() for side, book in books.items()}
    return [
        {
            "side": side,
            "ic": hac_mean(daily_ic[side], ranked.steps, 1).mean,
            "excess": own.mean() * YEAR,
            "ratio": sharpe(own, YEAR),
            "turnover": books[side]["turnover"].mean() * YEAR,
            "paired": {
                other: asdict(paired_sharpe_difference(own, excess[other], YEAR, HOLDING))
                for other in (PUBLISHED, REFITTED)
                if other != side
            },
        }
        for side, own in excess.items()
    ]


def render(rows: Sequence[Row]) -> str:
    header = ["Side", "Rank IC", "Excess return", "Turnover", "Information ratio"]
    header += ["Less Qlib's published (95%)", "Less Qlib's refitted (95%)"]
    lines = [
        [
            row["side"],
            *"{ic:.4f}|{excess:.1%}|{turnover:.0f}|{ratio:.2f}".format(**row).split("|"),
            *(
                "{estimate:+.2f} ({low:+.2f} to {high:+.2f})".format(**row["paired"][other])
                if other in row["paired"]
                else ""
                for other in (PUBLISHED, REFITTED)
            ),
        ]
        for row in rows
    ]
    return f"## CSI300, {CSI300_TEST[0]} to {CSI300_TEST[1]}\n\n{table(header, lines)}"


def _write_store(market: Market, store: Path) -> None:
    write_store(market, store, blank=market.volume == 0)
    index = Benchmark.from_prices(load_benchmark(DATA / "csi300_index.csv").table, market)
    write_field(store, CSI300_INDEX, "close", 0, np.cumprod(1 + np.nan_to_num(index.returns)))
    # Its backtest looks up the day after the last.
    days = np.append(market.dates, market.dates[-1] + 1).astype(str)
    write_lines(store / "calendars" / "day_future.txt", days)
    spells = pl.read_csv(DATA / "csi300_members.csv", infer_schema=False).fill_null(days[-2]).rows()
    priced = {name: instrument(position) for position, name in enumerate(market.symbols)}
    lines = [f"{priced[name]}\t{start}\t{end}" for name, start, end in spells if name in priced]
    write_lines(store / "instruments" / "csi300.txt", lines)


def _qlib(folder: Path, *arguments: str) -> None:
    time_command(
        [QLIB_PYTHON, "-m", "benchmarks.versus_qlib.csi300_peer", *arguments], folder, QLIB_ENVIRONMENT
    )


if __name__ == "__main__":
    main()
