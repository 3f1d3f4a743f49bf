"""Each side's run, in a process of its own, and the scores that it leaves."""

import json
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import yaml

from benchmarks.measure import summary, time_command
from benchmarks.results import ROOT
from benchmarks.versus_qlib.judge import Judge, bars_of
from benchmarks.versus_qlib.store import instrument, write_store
from benchmarks.versus_qlib.terms import COST_BPS, PUBLISHED, TEST, TOP_K, TRAIN, VALIDATION
from ml4t_assets import Study
from ml4t_assets.arrays import Floats
from ml4t_assets.models.preprocessing.targets import within_date
from ml4t_assets.parallel import cores

QLIB_PYTHON = ROOT / ".venv-bench" / "qlib" / "bin" / "python"
QLIB_ENVIRONMENT = {
    "PYTHONPATH": str(ROOT),
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


@dataclass(frozen=True)
class Outcome:
    """What a run cost, and each of the prediction sets that it offers."""

    facts: dict[str, Any]
    candidates: Mapping[str, Floats] = field(repr=False)


@dataclass(frozen=True)
class QlibSide:
    """A step that has run before in `folder` is not run again."""

    judge: Judge
    folder: Path

    def published(self) -> Outcome:
        if not (self.folder / "published.json").exists():
            write_store(self.judge.market, self.folder / "store")
        return self._step("published")

    def tuned(self, settings: int) -> Outcome:
        """The published settings count as one, and stay in the running."""
        others = self._step("tuned", settings - 1)
        return replace(others, candidates={**self.published().candidates, **others.candidates})

    def _step(self, name: str, *arguments: int) -> Outcome:
        record = self.folder / f"{name}.json"
        facts = json.loads(record.read_text()) | {"reused": True} if record.exists() else {}
        if facts.get("arguments") != list(arguments):
            command = [QLIB_PYTHON, "-m", "benchmarks.versus_qlib.peer", name, self.judge.horizon, cores()]
            output, run = time_command([*command, *arguments], self.folder, QLIB_ENVIRONMENT)
            facts = json.loads(output.splitlines()[-1])
            run.seconds -= facts.get("keeping_seconds", 0)
            facts |= {"timing": summary([run]), "arguments": list(arguments)}
            record.write_text(json.dumps(facts))
        symbols = {instrument(position): name for position, name in enumerate(self.judge.market.symbols)}
        table = pl.read_parquet(self.folder / f"{name}.parquet")
        keys = table.select(
            timestamp=pl.col("datetime").dt.date(), symbol=pl.col("instrument").replace_strict(symbols)
        )
        scores = table.drop("datetime", "instrument")
        return Outcome(
            facts, {each.name: self.judge.aligned(keys.with_columns(score=each)) for each in scores}
        )


@dataclass(frozen=True)
class OurSide:
    """`ml4t run` in an empty workspace, from the price file."""

    judge: Judge
    folder: Path
    prices: Path

    def defaults(self) -> Outcome:
        """The default features and models, fitted once on the training years."""
        return self._run("defaults", "backtests", self._one_fit())

    def as_shipped(self) -> Outcome:
        """The same as a user would run it: selected by validation Sharpe, then refitted up to the test years."""
        study = {
            "folds": {"count": 2, "train": self._bars(TRAIN), "validation": self._bars(VALIDATION) // 2},
            "holdout": {"start": TEST[0], "end": TEST[1]},
        }
        return self._run("as_shipped", "report", study)

    def equal_work(self, trees: int) -> Outcome:
        """Qlib's settings and as many trees as it grew. Its `subsample` is idle without `bagging_freq`."""
        bars = bars_of(self.judge.market, TRAIN)
        rows = self.judge.grid.span(bars[0], bars[-1])
        known = rows.start + np.flatnonzero(np.isfinite(self.judge.label[rows]))
        # Our z-scored target keeps the label's units, which are also those of the L1 penalty.
        unit = within_date(self.judge.label[known], self.judge.grid.step[known], "demeaned").std()
        model = {
            "name": "published",
            "preset": "default_mse",
            "target": "zscore",
            "trees": trees,
            "checkpoint_every": -(-trees // 5),
            "leaves": PUBLISHED["num_leaves"],
            "max_depth": PUBLISHED["max_depth"],
            "learning_rate": PUBLISHED["learning_rate"],
            "feature_sample": PUBLISHED["colsample_bytree"],
            "l1": float(PUBLISHED["lambda_l1"] * unit),
            "l2": PUBLISHED["lambda_l2"],
        }
        backtest = {
            "top_k": [min(TOP_K, len(self.judge.market.symbols))],
            "rebalance": 1,
            "cost_bps": COST_BPS,
        }
        return self._run(
            "equal_work", "backtests", self._one_fit() | {"models": [model], "backtest": backtest}
        )

    def _one_fit(self) -> dict[str, Any]:
        """One fold that spans the validation and the test years. The judge tells them apart."""
        later = self._bars(VALIDATION) + self._bars(TEST)
        return {
            "folds": {"count": 1, "train": self._bars(TRAIN), "validation": later},
            "holdout": {"start": str(np.datetime64(TEST[1]) + 1)},
        }

    def _bars(self, period: tuple[str, str]) -> int:
        return len(bars_of(self.judge.market, period))

    def _run(self, name: str, until: str, settings: dict[str, Any]) -> Outcome:
        path, workspace = self.folder / f"{name}.yaml", self.folder / name
        shared = {"name": name, "prices": str(self.prices), "labels": [f"fwd_ret_{self.judge.horizon}d"]}
        path.write_text(yaml.safe_dump(shared | settings))
        shutil.rmtree(workspace, ignore_errors=True)
        command = [
            sys.executable,
            "-m",
            "ml4t_assets",
            "run",
            path,
            "--until",
            until,
            "--workspace",
            workspace,
        ]
        _, run = time_command(command, ROOT, {})
        study = Study.load(path, workspace=workspace)
        split = "holdout" if until == "report" else "validation"
        sets = study.sql(
            "SELECT concat_ws('_', config, checkpoint), prediction_hash FROM prediction_sets "
            f"WHERE split = '{split}' ORDER BY config, checkpoint"
        )
        query = "SELECT timestamp, symbol, prediction AS score FROM predictions WHERE prediction_hash = '{}'"
        candidates = {name: self.judge.aligned(study.sql(query.format(key))) for name, key in sets.rows()}
        plan = study.plan()
        facts = {"timing": summary([run]), "features": plan["feature_count"].max(), "settings": len(plan)}
        shutil.rmtree(workspace)
        return Outcome(facts, candidates)
