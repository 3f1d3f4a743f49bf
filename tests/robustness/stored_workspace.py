"""Write the stored workspace of this release's format: `python -m tests.robustness.stored_workspace`.

Every later release must open it. Once a format has been released its archive stays as it is.
"""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

from ml4t_assets.engine.history import published
from ml4t_resources.workspace import FORMAT, Workspace
from tests.markets import random_prices
from tests.studies import small_study

FOLDER = Path(__file__).parent / "stored"
QUERIES = [
    "SELECT label, split, fold, train_start, train_end, val_start, val_end, current FROM folds",
    "SELECT training_hash, family, config, split, device, spec FROM training_runs",
    "SELECT prediction_hash, config, checkpoint, split, complete, n_rows, ic_daily_mean, ic_t_hac FROM prediction_sets",
    "SELECT prediction_hash, count(*), min(prediction), max(actual), max(timestamp) FROM predictions GROUP BY 1",
    "SELECT name, population_hash, supersedes, prediction_hash FROM populations",
    "SELECT backtest_hash, split, stage, sharpe, total_return, max_drawdown, turnover, solvent FROM backtests",
    "SELECT backtest_hash, arg_max(nav, timestamp) FROM nav GROUP BY 1",
    "SELECT backtest_hash, count(*), max(weight) FROM weights GROUP BY 1",
    "SELECT backtest_hash, count(*), max(value), max(cost) FROM trades GROUP BY 1",
    "SELECT backtest_hash, holdout_backtest_hash, n_candidates, deflated_sharpe, pbo, current FROM selections",
]


def answer(study, query):
    return json.loads(json.dumps(study.sql(f"FROM ({query}) ORDER BY ALL").rows(), default=str))


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        study = small_study(folder, random_prices(6).select("timestamp", "symbol", "close"))
        study.run(population="named")
        # The report's page is far larger than everything else, and a run makes it again.
        workspace = Workspace(study.workspace)
        report = published(workspace.journal, "small")["report"]
        workspace.store.remove(report)
        workspace.journal.append([{"event": "removed", "by": "gc", "refs": [report]}])
        (folder / "answers.json").write_text(json.dumps({query: answer(study, query) for query in QUERIES}))
        for name in ("dagster", "locks", "reports", "staging"):
            shutil.rmtree(study.workspace / name)
        (study.workspace / "registry.duckdb").unlink()
        FOLDER.mkdir(exist_ok=True)
        with tarfile.open(FOLDER / f"format_{FORMAT}.tar.xz", "w:xz") as archive:
            archive.add(folder, ".")


if __name__ == "__main__":
    main()
