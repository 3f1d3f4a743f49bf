"""One idea judged as a whole command, against alphalens' tear sheet; and one feature added to a study.

They use the 1,000 stocks in $ML4T_DATA, or seeded prices without them. The study has been opened once before.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.case import DATA, Case, Size
from benchmarks.measure import time_command
from ml4t_assets import Study
from ml4t_assets.arrays import Floats
from ml4t_assets.engine.context import RunContext
from ml4t_assets.progress import Progress
from ml4t_assets.stages.data.features import Features
from tests.markets import random_prices

FORMULA = "-Std($close / Ref($close, 1), 20)"
PEER = Path(__file__).parent / "peers" / "tear_sheet.py"


def cases(size: Size) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prices = (DATA / "us_equities").resolve()
        if size == "tiny" or not prices.exists():
            prices = folder / "prices.parquet"
            random_prices(*((30, 800) if size == "tiny" else (1000, 4032))).write_parquet(prices)
        (folder / "study.yaml").write_text(yaml.safe_dump({"name": "ideas", "prices": str(prices)}))
        study = Study.load(folder / "study.yaml", workspace=folder / "storage")
        idea, plan = study.signal(FORMULA), study.fitted().plan
        shape = f"{plan.n_symbols:,} names, {idea.ic_n_days:,} validation dates"
        yield _idea(folder, [prices, idea.start, idea.end], shape)
        yield _added_feature(
            folder, [choice.family for choice in plan.choices.families], len(plan.feature_names)
        )


def _idea(folder: Path, arguments: list[Any], shape: str) -> Case:
    def run(*command: Any) -> str:
        return time_command([sys.executable, *command], folder, {"MPLBACKEND": "agg"})[0]

    def agree(printed: str, _: str) -> str:
        ours, theirs = (
            json.loads(printed),
            json.loads(run("-P", PEER, *arguments, "--figures").splitlines()[-1]),
        )
        gap = np.abs([each["ic"] for each in ours["ic_by_horizon"]] - np.array(theirs["ic"])).max()
        # Real prices have halts and bad prints, which alphalens fills forward and we set aside.
        assert gap < 3e-4, f"ICs differ by {gap:.0e}"
        np.testing.assert_allclose(ours["quantile_returns"], theirs["quantile_returns"], atol=5e-5)
        np.testing.assert_allclose(ours["top_turnover"], theirs["top_turnover"], atol=1e-3)
        return f"ICs within {gap:.0e}; quantile returns and turnover agree"

    return Case(
        work="One idea, as a whole command",
        shape=shape,
        goal=20,
        ours=lambda: run(
            "-m", "ml4t_assets", "signal", "study.yaml", FORMULA, "--workspace", "storage", "--json"
        ),
        peers={"alphalens": lambda: run("-P", PEER, *arguments)},
        agree=agree,
    )


def _added_feature(folder: Path, families: list[str], n_features: int) -> Case:
    """Both sides start with the market in memory, and end with every block checked and stored."""
    overrides = {"features": [*families, {"name": "added", "formula": FORMULA}]}
    resolved = Study.load(folder / "study.yaml", workspace=folder / "storage", overrides=overrides).fitted()
    snapshot, definitions = resolved.data.validation, tuple(resolved.plan.feature_definitions)
    assert snapshot.dataset.eligible.any()

    def make(workspace: str) -> Floats:
        context = RunContext.open(folder / workspace, Progress())
        context.workspace.create()
        features, store = Features(context, snapshot, definitions), context.workspace.store
        features.make()
        values = features.values(["added"])
        for ref in context.built:  # So that a repeat has the same work to do.
            store.remove(ref)
        return values

    def agree(ours: Floats, theirs: Floats) -> str:
        np.testing.assert_array_equal(ours, theirs)
        return "the same values"

    peers = {"all of them": lambda: make("empty")}
    return Case("A feature added", f"to {n_features} others", 10, lambda: make("storage"), peers, agree)
