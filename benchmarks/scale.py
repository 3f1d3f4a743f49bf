"""Wall time and peak memory of a whole study on a seeded panel, at full size and at a tenth of the names.

    python -m benchmarks.scale [--names 3000] [--years 25] [--trees 500] [--only tenth]

The study has 71 features, the linear family and one LightGBM preset, 16 folds and a two-year holdout. It
trades a top k, and the optimiser on every bar.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import yaml

YEAR = 252
FAMILIES = ["momentum", "volatility", "trend", "oscillators", "liquidity", "reversal", "market"]
NAMES_PER_FILE = 100


@dataclass(frozen=True)
class Measured:
    rows: int
    features: int
    fits: int
    seconds: float
    peak_bytes: int
    estimated_bytes: int


def write_prices(folder: Path, names: int, bars: int) -> None:
    """Random walks with a market factor and a little reversal, with dividends. Every name has every bar."""
    folder.mkdir()
    days = np.busday_offset("2000-01-03", np.arange(bars))
    market = np.random.default_rng(0).normal(2e-4, 0.01, bars)
    for first in range(0, names, NAMES_PER_FILE):
        rng = np.random.default_rng([1, first])
        shape = (min(NAMES_PER_FILE, names - first), bars)
        own = rng.normal(0, 0.015, shape)
        own[:, 2:] -= 0.02 * own[:, :-2]
        close = rng.uniform(20, 200, (shape[0], 1)) * np.exp(np.cumsum(market + own, axis=1))
        opening = close * np.exp(rng.normal(0, 0.006, shape))
        matrices = {
            "open": opening,
            "high": np.maximum(opening, close) * np.exp(np.abs(rng.normal(0, 0.004, shape))),
            "low": np.minimum(opening, close) * np.exp(-np.abs(rng.normal(0, 0.004, shape))),
            "close": close,
            "adj_close": close * 0.995 ** (np.arange(bars)[::-1] // 63),
            "volume": np.round(rng.lognormal(13, 0.5, shape)),
        }
        symbols = pl.Series([f"S{first + number:05}" for number in range(shape[0])])
        keys = {
            "timestamp": np.tile(days, shape[0]),
            "symbol": symbols.gather(np.repeat(range(shape[0]), bars)),
        }
        table = pl.DataFrame(keys | {name: values.ravel() for name, values in matrices.items()})
        table.write_parquet(folder / f"{first:05}.parquet", compression="lz4")


def write_study(folder: Path, names: int, years: int, trees: int) -> Path:
    write_prices(folder / "prices", names, years * YEAR)
    study = {
        "name": "scale",
        "prices": "prices",
        "labels": ["fwd_ret_5d"],
        "features": FAMILIES,
        "folds": {"count": 16, "train": 10 * YEAR, "validation": min(YEAR, years * YEAR // 25)},
        "holdout": {"last": min(2 * YEAR, years * YEAR // 12)},
        "models": [
            "linear",
            {"preset": "leaves_31_mse", "trees": trees, "checkpoint_every": max(trees // 10, 1)},
        ],
        "backtest": {
            "top_k": [max(names // 60, 1)],
            "portfolios": [{"rule": "optimiser", "rebalance": 1}],
            "long_short": True,
        },
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


def command(*arguments: str) -> tuple[dict, float, int]:
    """What `ml4t ... --json` prints, its wall time, and its peak resident memory."""
    started = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "ml4t_assets", *arguments, "--json"], stdout=subprocess.PIPE
    ) as run:
        assert run.stdout
        printed = run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        raise SystemExit(f"ml4t {arguments[0]} ended with status {os.waitstatus_to_exitcode(status)}.")
    return (
        json.loads(printed),
        time.monotonic() - started,
        usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    )


def measure(names: int, years: int, trees: int, overrides: list[str]) -> Measured:
    with tempfile.TemporaryDirectory() as temporary:
        study = write_study(Path(temporary), names, years, trees)
        shared = [str(study), "--workspace", f"{temporary}/storage", *(f"--set={each}" for each in overrides)]
        plan, _, _ = command("plan", *shared)
        result, seconds, peak = command("run", *shared)
    features = len(plan["features"])
    return Measured(
        names * years * YEAR, features, result["fits_run"], seconds, peak, plan["peak_memory_bytes"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--names", type=int, default=3000)
    parser.add_argument("--years", type=int, default=25)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--only", choices=["tenth", "full"])
    parser.add_argument("--set", action="append", default=[], help="passed on to `ml4t run`")
    options = parser.parse_args()
    done = {}
    for size, names in {"tenth": options.names // 10, "full": options.names}.items():
        if options.only in (None, size):
            done[size] = found = measure(names, options.years, options.trees, options.set)
            print(
                f"{size}: {found.rows:,} rows, {found.features} features, {found.fits} fits, {found.seconds:.0f} s, "
                f"peak {found.peak_bytes / 1e9:.2f} GB (estimated {found.estimated_bytes / 1e9:.2f} GB)",
                flush=True,
            )
    if len(done) == 2:
        print(f"Ten times the rows took {done['full'].seconds / done['tenth'].seconds:.1f} times as long.")


if __name__ == "__main__":
    main()
