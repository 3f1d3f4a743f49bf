"""How often the verdict claims skill: on CONSTRUCTED noise, and with a planted signal.

    python -m benchmarks.verdicts [--studies 40] [--loading 0.0015]

Each study goes through the product's own assets, from the price file to the assessment. The market drifts up
and names differ in beta, so a long-only book usually has a handsome Sharpe ratio without any skill. Trading is
free, which favours a false claim.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import yaml

from ml4t_assets import Study
from ml4t_assets.run.run import Run

NAMES, BARS, HOLDOUT, FEATURES = 30, 1260, 252, 6
# The next day's return for one sd of the first feature, beside 2% of noise.
STRONG = 0.0015
# The rule was developed on lower seeds.
FIRST_SEED = 1000
MOST_FALSE_CLAIMS, FEWEST_TRUE_CLAIMS = 0.1, 0.9


def write_study(folder: Path, seed: int, loading: float, long_short: bool, holdout: bool) -> Path:
    random = np.random.default_rng(seed)
    features = random.standard_normal((BARS, NAMES, FEATURES))
    for bar in range(1, BARS):
        features[bar] = 0.9 * features[bar - 1] + np.sqrt(1 - 0.9**2) * features[bar]
    market = random.normal(0.0008, 0.01, (BARS, 1)) * random.uniform(0.7, 1.3, NAMES)
    returns = market + random.normal(0, 0.02, (BARS, NAMES))
    returns[1:] += loading * features[:-1, :, 0]
    keys = {
        "timestamp": np.repeat(np.busday_offset(np.datetime64("2015-01-02"), np.arange(BARS)), NAMES),
        "symbol": np.tile([f"S{number:02}" for number in range(NAMES)], BARS),
    }
    columns = {f"x{number}": features[..., number].ravel() for number in range(FEATURES)}
    pl.DataFrame(keys | {"close": 100 * np.cumprod(1 + returns, axis=0).ravel()}).write_parquet(
        folder / "prices.parquet"
    )
    pl.DataFrame(keys | columns).write_parquet(folder / "features.parquet")
    study = {
        "name": "seeded",
        "data_class": "CONSTRUCTED",
        "prices": "prices.parquet",
        "features": [{"file": "features.parquet"}],
        "folds": {"count": 3, "train": "expanding", "validation": 252},
        "holdout": {"last": HOLDOUT} if holdout else "none",
        "models": [
            "ols",
            "lasso_f500",
            *({"name": name, "preset": "ols", "features": name} for name in columns),
        ],
        "backtest": {"top_k": [3, 6], "long_short": long_short, "cost_bps": 0},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


def assess(study: Study) -> Mapping[str, Any]:
    """Make the assessment and what it depends on, without Dagster's bookkeeping."""
    with Run(study.fitted()).begun() as run:
        needed = {"assessment"}
        for node in reversed(run.nodes):
            needed |= set(node.deps) if node.key in needed else set()
        for _, step in groupby(
            (node for node in run.nodes if node.key in needed), lambda node: node.step or node.key
        ):
            nodes = list(step)
            for made in run.materialize(nodes, study.definition.spec.labels[0] if nodes[0].by_label else ""):
                if made.error:
                    raise made.error
        assessment = run.current("assessment")
        assert assessment
        return assessment.read().facts


def outcome(seed: int, loading: float, long_short: bool, holdout: bool) -> Mapping[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        path = write_study(Path(name), seed, loading, long_short, holdout)
        return assess(Study.load(path, workspace=Path(name) / "storage"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=40, help="of noise, and as many with a signal")
    parser.add_argument("--loading", type=float, default=STRONG, help="the planted signal's strength")
    arguments = parser.parse_args()
    studies = arguments.studies
    shares = {}
    print(
        "| CONSTRUCTED market | Book | Studies | Skill claimed | PSR above 0.95 | Median Sharpe | Outcomes |"
    )
    print("|---|---|---|---|---|---|---|")
    for market, loading in (("noise", 0.0), ("planted signal", arguments.loading)):
        claims = 0
        for long_short in (False, True):
            # Every fourth pair of studies has no holdout, so that its verdict rests on deflation alone.
            found = [
                outcome(seed, loading, long_short, seed // 2 % 4 != 3)
                for seed in range(FIRST_SEED + long_short, FIRST_SEED + studies, 2)
            ]
            outcomes = Counter(each["verdict"]["outcome"] for each in found)
            naive = sum(each["validation"]["psr"] > 0.95 for each in found)
            sharpe = np.median([each["evidence"]["sharpe"] for each in found])
            row = [market, "long-short" if long_short else "long only", len(found), outcomes["skill"], naive]
            counts = ", ".join(f"{name} {total}" for name, total in outcomes.most_common())
            print("|", " | ".join(map(str, [*row, f"{sharpe:.2f}", counts])), "|", flush=True)
            claims += outcomes["skill"]
        shares[market] = claims / studies
    if shares["noise"] > MOST_FALSE_CLAIMS or shares["planted signal"] < FEWEST_TRUE_CLAIMS:
        sys.exit("The verdict is not calibrated.")


if __name__ == "__main__":
    main()
