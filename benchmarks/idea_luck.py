"""How often the best of many random formulas on CONSTRUCTED noise is called skill.

    python -m benchmarks.idea_luck [--studies 40] [--ideas 200] [--first-seed N]

Each formula goes through `signal`. The one with the highest Sharpe ratio, or its negative, is then traded as it
is, with the same portfolio and at no cost. One study in five has no holdout. The same study is also judged in a
workspace that knows nothing of the search. It fails if over a tenth of the studies are called skill.
"""

import argparse
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import yaml

from benchmarks.random_formulas import random_formula
from benchmarks.verdicts import MOST_FALSE_CLAIMS, materialize, write_market
from ml4t_assets import Study
from ml4t_assets.api.signal import IdeaTest
from ml4t_assets.errors import InputError
from ml4t_assets.stages.results.assessment import Assessment

FIRST_SEED = 900_000
NAMES, BARS = 30, 1008
COLUMNS = ("$close", "$change", "$ret_5", "$ret_63", "$vol_21", "$rsi_14")


def best_of(study: Study, rng: np.random.Generator, count: int) -> tuple[str, str]:
    """Of so many different formulas that rank names, the best and what `signal` says of it in the end."""
    data, sharpes, ideas = study.fitted().data, dict[str, float](), 0
    while ideas < count:
        text = random_formula(rng, int(rng.integers(1, 4)), COLUMNS, ["sector"], "S00")
        with suppress(InputError):
            _, net, ideas = IdeaTest(data, text).count()
            sharpes[text] = np.nan_to_num(net.sharpe)
    best = max(sharpes, key=lambda text: abs(sharpes[text]))
    best = "-" * int(sharpes[best] < 0) + best
    return best, IdeaTest(data, best).judged().outcome


def outcomes(seed: int, count: int) -> tuple[str, str, str]:
    """The best formula's outcome by `signal`, the study's verdict, and that verdict without the search."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_market(folder, seed, 0.0, NAMES, BARS)
        spec = {
            "name": "seeded",
            "data_class": "CONSTRUCTED",
            "prices": "prices.parquet",
            "groups": "sectors.csv",
            "labels": ["fwd_ret_5d"],
            "features": ["market"],
            "folds": {"count": 2, "train": "expanding", "validation": 252},
            "holdout": {"last": 252} if seed % 5 else "none",
            "models": ["ols"],
            "backtest": {"top_k": [], "quantiles": [0.2], "long_short": True, "cost_bps": 0},
        }
        (path := folder / "study.yaml").write_text(yaml.safe_dump(spec))
        best, said = best_of(
            Study.load(path, workspace=folder / "searched"), np.random.default_rng(seed), count
        )
        changes = {"features": [{"name": "best", "formula": best}], "models": [{"signal": "best"}]}
        path.write_text(yaml.safe_dump(spec | changes))
        runs = (
            materialize(Study.load(path, workspace=folder / each), "assessment")
            for each in ("searched", "new")
        )
        counted, uncounted = (run.resolved.get(Assessment, "assessment").verdict.outcome for run in runs)
    return said, counted, uncounted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=40)
    parser.add_argument("--ideas", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    found = []
    for seed in range(options.first_seed, options.first_seed + options.studies):
        found.append(outcomes(seed, options.ideas))
        print(seed, *found[-1], file=sys.stderr)
    by_signal, counted, uncounted = map(Counter, zip(*found, strict=True))
    print(f"Of {len(found)} studies of noise, with the best of {options.ideas} formulas traded:")
    print(f"  called skill: {counted['skill']}; if the search were not counted: {uncounted['skill']}")
    print(f"  `signal` said that the formula ranks returns: {by_signal['predicts'] + by_signal['reversed']}")
    return int(counted["skill"] > MOST_FALSE_CLAIMS * len(found))


if __name__ == "__main__":
    sys.exit(main())
