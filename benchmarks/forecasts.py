"""Forecasts alone, by rank IC: our best on CSI300 against Qlib's, and candidates for the default menu.

`csi300` runs the test years, 2017 to July 2020. `menu` reads nothing after 2016. See forecasts.md.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import polars as pl

from benchmarks.case import DATA
from benchmarks.results import OUT, Results, Row, table
from benchmarks.versus_qlib.csi300 import PUBLISHED, REFITTED, qlib_label, run_qlib
from benchmarks.versus_qlib.store import instrument
from ml4t_assets import Study
from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.evaluation.hac import hac_mean
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.evaluation.paired import compare_daily_ic
from ml4t_assets.market.bars import Market
from ml4t_assets.market.reading import load_prices

STUDIES = Path(__file__).parent / "studies"
QLIB_REFITS_EVERY = 242
LAST_CHECKPOINTS = """
    SELECT timestamp, symbol, actual, config, prediction FROM predictions JOIN (
        SELECT config, prediction_hash FROM prediction_sets WHERE current
        QUALIFY row_number() OVER (PARTITION BY config ORDER BY checkpoint DESC) = 1
    ) USING (prediction_hash)
"""
MARKETS = {
    "ETFs": {"prices": str(DATA / "etfs.parquet")},
    "250 stocks": {"prices": str(DATA / "us_equities"), "universe": {"max_symbols": 250}},
    "CSI300": {
        "prices": str(DATA / "csi300.parquet"),
        "universe": {"members": str(DATA / "csi300_members.csv")},
    },
}


def scores_of(study: Study) -> pl.DataFrame:
    """`timestamp`, `symbol`, `actual` and a column for each model, at its last checkpoint."""
    study.run(until="predictions")
    scores = study.sql(LAST_CHECKPOINTS).pivot("config", values="prediction").sort("timestamp", "symbol")
    return scores.select(
        "timestamp", pl.col("symbol").cast(str), "actual", *(c.name for c in study.definition.configs)
    )


def measured(
    step: Ints, label: Floats, scores: pl.DataFrame, rivals: Sequence[str], horizon: int
) -> Iterator[Row]:
    ranked = RankedLabel(step, label)
    daily_ic = dict(zip(scores.columns, ranked.daily_ic(scores.to_numpy().T), strict=True))
    for side, ic in daily_ic.items():
        estimate = hac_mean(ic, ranked.steps, horizon)
        yield {
            "side": side,
            "rows": len(step),
            **{name: getattr(estimate, name) for name in ("mean", "low", "high")},
            "paired": {
                rival: asdict(compare_daily_ic(ic, daily_ic[rival], ranked.steps, horizon))
                for rival in rivals
            },
        }


def csi300(out: Path) -> Mapping[str, Iterator[Row]]:
    """On Qlib's label, and the rows that all sides score."""
    folder = out / "qlib" / "csi300"
    market = Market.from_prices(load_prices(DATA / "csi300.parquet").table, screen=False)
    run_qlib(market, folder, QLIB_REFITS_EVERY)
    tickers = {instrument(position): name for position, name in enumerate(market.symbols)}
    qlib = pl.read_parquet(folder / "qlib.parquet").select(
        pl.col("published").alias(PUBLISHED),
        pl.col("refitted").alias(REFITTED),
        timestamp=pl.col("datetime").dt.date(),
        symbol=pl.col("instrument").replace_strict(tickers),
    )
    ours = scores_of(Study.load(STUDIES / "csi300_forecasts.yaml", workspace=folder / "forecasts"))
    both = qlib.join(ours, ["timestamp", "symbol"]).sort("timestamp")
    bar, symbol = market.dates.searchsorted(both["timestamp"].to_numpy()), market.columns(both["symbol"], -1)
    label = qlib_label(market, bar, symbol)
    scores = both.drop("timestamp", "symbol", "actual")
    return {"CSI300, 1 bar, 2017 to July 2020": measured(bar, label, scores, [PUBLISHED, REFITTED], 1)}


def menu(out: Path, markets: Sequence[str]) -> Iterator[tuple[str, Iterator[Row]]]:
    for name in markets:
        study = Study.load(
            STUDIES / "menu_candidates.yaml", workspace=out / "menu" / name, overrides=MARKETS[name]
        )
        scores = scores_of(study)
        step, label = scores["timestamp"].rank("dense").cast(int).to_numpy(), scores["actual"].to_numpy()
        models = scores.drop("timestamp", "symbol", "actual")
        yield f"{name}, 5 bars, 2015 and 2016", measured(step, label, models, ["ranked_gbm_63", "blend"], 5)


def render(rows: Sequence[Row]) -> str:
    pages = []
    for group in dict.fromkeys(row["group"] for row in rows):
        own = [row for row in rows if row["group"] == group]
        header = ["Forecast", "Rank IC (95%)", *(f"Less {rival} (95%)" for rival in own[0]["paired"])]
        lines = [
            [
                row["side"],
                "{mean:.4f} ({low:.4f} to {high:.4f})".format(**row),
                *(
                    "{difference:+.4f} ({low:+.4f} to {high:+.4f})".format(**gap)
                    for gap in row["paired"].values()
                ),
            ]
            for row in own
        ]
        pages.append(f"## {group}: {own[0]['rows']:,} rows\n\n{table(header, lines)}")
    return "\n".join(pages)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.forecasts", description=__doc__)
    parser.add_argument("part", choices=["csi300", "menu"])
    parser.add_argument("--markets", nargs="+", choices=MARKETS, default=list(MARKETS))
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args()
    out = options.out.resolve()
    results = Results(out, f"forecasts-{options.part}", render)
    for group, rows in csi300(out).items() if options.part == "csi300" else menu(out, options.markets):
        results.forget(group)
        for row in rows:
            results.add(group, row)
    results.show()


if __name__ == "__main__":
    main()
