"""How often the verdict claims skill: on CONSTRUCTED noise, and with planted signals as weak as real ones.

    python -m benchmarks.verdicts [--studies 40] [--first-seed N]

Each study goes through the product's own assets, from the price file to the assessment. Returns have fat
tails, clustered volatility and sectors. The market drifts up and names differ in beta, so a long-only book
usually has a handsome Sharpe ratio without any skill. It fails if over a tenth of any row of noise is called skill.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping
from itertools import count, groupby, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import yaml

from benchmarks.intervals import persistent
from ml4t_assets import Study
from ml4t_assets.run.run import Run
from ml4t_assets.stages.results.assessment import Assessment

NAMES, SECTORS, BARS, HOLDOUT, FEATURES = 60, 4, 1260, 252, 4
# The next day's return for one sd of the first feature, beside about 2% of noise.
SIGNALS = {"none": 0.0, "weak": 0.00025, "good": 0.0005}
RANKED = [
    {"rule": "top_k", "k": 6},
    {"rule": "top_k", "k": 6, "hold_until": 18},
    {"rule": "top_k", "k": 10, "swap": 2},
]
BOOKS: dict[str, Mapping[str, Any]] = {
    "ranked, long only": {"portfolios": RANKED},
    "ranked, long-short": {"portfolios": RANKED, "long_short": True},
    "optimiser, long only": {"portfolios": [{"rule": "optimiser", "risk": 0.04, "neutral": ["sector"]}]},
    "optimiser, long-short": {
        "portfolios": [{"rule": "optimiser", "risk": 0.08, "neutral": ["sector", "beta"]}],
        "long_short": True,
    },
}
# The rule was settled before any study from this seed on was run.
FIRST_SEED = 700_000
MOST_FALSE_CLAIMS = 0.1


def write_market(folder: Path, seed: int, loading: float, names: int = NAMES, bars: int = BARS) -> None:
    """Write prices, sectors, and features of which the first has this `loading`."""
    random = np.random.default_rng(seed)

    def shocks(columns: int, sd: float) -> np.ndarray:
        volatility = np.exp(0.35 * persistent(random, 0.98, (bars, columns)) - 0.35**2)
        return sd * volatility * random.standard_t(4, (bars, columns)) / np.sqrt(2)

    features, sector = persistent(random, 0.95, (bars, names, FEATURES)), np.arange(names) % SECTORS
    returns = (0.0006 + shocks(1, 0.01)) * random.uniform(0.6, 1.4, names) + shocks(SECTORS, 0.007)[:, sector]
    returns += shocks(names, 0.018) * random.uniform(0.6, 1.4, names)
    returns[1:] += loading * features[:-1, :, 0]
    symbols = [f"S{number:02}" for number in range(names)]
    keys = {
        "timestamp": np.repeat(np.busday_offset(np.datetime64("2015-01-02"), np.arange(bars)), names),
        "symbol": np.tile(symbols, bars),
    }
    close = 100 * np.cumprod(1 + returns.clip(-0.3, 0.3), axis=0)
    pl.DataFrame(keys | {"close": close.ravel()}).write_parquet(folder / "prices.parquet")
    columns = {f"x{number}": features[..., number].ravel() for number in range(FEATURES)}
    pl.DataFrame(keys | columns).write_parquet(folder / "features.parquet")
    pl.DataFrame({"symbol": symbols, "sector": [f"sector {each}" for each in sector]}).write_csv(
        folder / "sectors.csv"
    )


def write_study(folder: Path, book: Mapping[str, Any], cost_bps: float, holdout: bool) -> Path:
    study = {
        "name": "seeded",
        "data_class": "CONSTRUCTED",
        "prices": "prices.parquet",
        "groups": "sectors.csv",
        "labels": ["fwd_ret_5d"],
        "features": [{"file": "features.parquet"}],
        "folds": {"count": 3, "train": "expanding", "validation": 252},
        "holdout": {"last": HOLDOUT} if holdout else "none",
        "models": [
            "ols",
            *({"name": f"x{n}", "preset": "ols", "features": f"x{n}"} for n in range(FEATURES)),
        ],
        "backtest": {**book, "cost_bps": cost_bps},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


def materialize(study: Study, key: str) -> Run:
    """Make an asset and what it depends on, without Dagster's bookkeeping."""
    with Run(study.fitted()).begun() as run:
        needed = {key}
        for asset in reversed(run.assets):
            needed |= set(asset.deps) if asset.key in needed else set()
        for _, step in groupby(
            (each for each in run.assets if each.key in needed), lambda each: each.step or each.key
        ):
            assets = list(step)
            for label in study.definition.spec.labels if assets[0].by_label else [""]:
                for made in run.materialize(assets, label):
                    if made.error:
                        raise made.error
        return run


def outcome(seed: int, loading: float, book: Mapping[str, Any]) -> tuple[str, bool, float]:
    """The verdict, whether a plain test would have claimed skill, and the IC of the first feature's model."""
    with tempfile.TemporaryDirectory() as name:
        write_market(Path(name), seed, loading)
        # Every other study of noise trades free, which favours a false claim. One in five has no holdout.
        path = write_study(Path(name), book, 5 if loading or seed % 2 else 0, holdout=seed % 5 > 0)
        resolved = materialize(Study.load(path, workspace=Path(name) / "storage"), "assessment").resolved
        assessment = resolved.get(Assessment, "assessment")
        ic = (
            next(run for run in resolved.trainings() if run.config.name == "x0")
            .sets[0]
            .metrics["ic_daily_mean"]
        )
        return (
            assessment.verdict.outcome,
            bool(resolved.chosen and assessment.judged.validation.psr > 0.95),
            ic,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--studies", type=int, default=40, help="for each row of noise; a signal has half as many"
    )
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    arguments, calibrated = parser.parse_args(), True
    seeds = count(arguments.first_seed)
    print(
        "| Signal | Mean IC | Book | Studies | Skill claimed | PSR above 95% | Other outcomes |\n"
        + "|---" * 7
        + "|"
    )
    for (signal, loading), (name, book) in product(SIGNALS.items(), BOOKS.items()):
        studies = arguments.studies // 2 if loading else arguments.studies
        verdicts, naive, ics = zip(
            *(outcome(seed, loading, book) for seed in islice(seeds, studies)), strict=True
        )
        others = Counter(verdicts)
        claims = others.pop("skill", 0)
        words = ", ".join(f"{verdict} {total}" for verdict, total in others.most_common())
        print(
            f"| {signal} | {np.mean(ics):+.3f} | {name} | {studies} | {claims} | {sum(naive)} | {words} |",
            flush=True,
        )
        calibrated &= bool(loading) or claims <= MOST_FALSE_CLAIMS * studies
    if not calibrated:
        sys.exit("The verdict is not calibrated.")


if __name__ == "__main__":
    main()
