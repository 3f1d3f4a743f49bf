"""Times `ml4t score` after one appended day, on 1,000 stocks over 16 years, with the optimiser.

    python -m benchmarks.daily_score [--names 1000] [--folder DIR] [--set KEY=VALUE ...]

The study is run and deployed, on all but the last days of the prices. Then each day is appended and scored in a
fresh process, from an account's holdings.
The last day's file also has a dividend that rescales the past of a tenth of the names.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from benchmarks.case import DATA

GOAL_SECONDS = 15
DAYS = 3
STUDY = {
    "name": "daily",
    "prices": "prices.parquet",
    "universe": {"min_price": 5, "min_dollar_volume": 1e6},
    "labels": ["fwd_ret_5d", "fwd_ret_21d"],
    "folds": {"count": 2},
    "holdout": {"start": "2019-01-01"},
    "models": ["ridge_1e4", {"preset": "leaves_15_mse", "trees": 100}],
    "backtest": {"portfolios": [{"rule": "optimiser", "long_short": True}]},
}


def ml4t(command: str, folder: Path, overrides: list[str], *options: str) -> tuple[float, dict[str, Any]]:
    arguments = [
        command,
        str(folder / "study.yaml"),
        "--workspace",
        str(folder / "storage"),
        "--json",
        *options,
    ]
    arguments += [f"--set={override}" for override in overrides]
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "ml4t_assets", *arguments], stdout=subprocess.PIPE, check=True
    )
    return time.perf_counter() - started, json.loads(done.stdout)


def measure(folder: Path, names: int, overrides: list[str]) -> None:
    prices = pl.read_parquet(DATA / "us_equities").drop("dividend", "split")
    symbols = prices["symbol"].unique().sort().head(names)
    prices = prices.filter(pl.col("symbol").is_in(symbols.implode()))
    first, *days = prices["timestamp"].unique().sort().tail(DAYS + 1)
    (folder / "study.yaml").write_text(yaml.safe_dump(STUDY))
    prices.filter(pl.col("timestamp") <= first).write_parquet(folder / "prices.parquet")
    seconds, run = ml4t("run", folder, overrides)
    print(f"{len(symbols):,} names, {prices.height:,} rows. Run: {seconds:.1f} s")
    ml4t("deploy", folder, overrides)
    seconds, score = ml4t("score", folder, overrides, "--capital", "1e7")
    held = {trade["symbol"]: trade["target"] for trade in score["trades"]}
    held["$CASH"] = 1e7 - sum(trade["value"] for trade in score["trades"])
    pl.DataFrame({"symbol": list(held), "shares": list(held.values())}).write_csv(folder / "held.csv")
    print(
        f"First score, with {score['fits_run']} refit(s): {seconds:.1f} s ({score['model']}: {score['strategy']})"
    )
    for day in days:
        table, event = prices.filter(pl.col("timestamp") <= day), "One new day"
        if day == days[-1]:
            paid = pl.col("symbol").is_in(symbols[::10].implode()) & (pl.col("timestamp") < day)
            rescaled = pl.when(paid).then(pl.col("adj_close") * 0.99).otherwise("adj_close")
            table, event = table.with_columns(adj_close=rescaled), "One new day and a dividend"
        table.write_parquet(folder / "prices.parquet")
        seconds, score = ml4t("score", folder, overrides, "--holdings", str(folder / "held.csv"))
        assert (score["as_of"], score["selected"]) == (str(day), run["selected"])
        print(f"{event}: {seconds:.1f} s, {score['fits_run']} refit(s) (goal: under {GOAL_SECONDS} s)")
    print(f"The same day again: {ml4t('score', folder, overrides)[0]:.1f} s")
    print(f"Its track record: {ml4t('track', folder, overrides)[0]:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--names", type=int, default=1000)
    parser.add_argument("--folder", type=Path, help="Keep the study and its workspace here.")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="Change the study.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        measure(folder, options.names, options.set)


if __name__ == "__main__":
    main()
