"""Qlib's side, run by Qlib's own Python in a folder that holds its store. Each step prints its facts as JSON.

`published HORIZON CORES` is its benchmark workflow, which then keeps its features for the next step.
`tuned HORIZON CORES SETTINGS` fits that many other settings on those features.
"""

import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.versus_qlib.terms import ACCOUNT, COST_BPS, PUBLISHED, SWAP, TEST, TOP_K, TRAIN, VALIDATION

FEATURES, KEYS = Path("alpha158.f32"), Path("keys.parquet")
TREES, CHECKPOINT_EVERY = 250, 50
_SLOW_31 = {"num_leaves": 31, "max_depth": 6, "learning_rate": 0.03, "feature_fraction": 0.2}
_SLOW_31 |= {"min_data_in_leaf": 500, "lambda_l2": 1000}
_SLOW_63 = {"num_leaves": 63, "learning_rate": 0.02, "feature_fraction": 0.1}
_SLOW_63 |= {"min_data_in_leaf": 200, "lambda_l2": 3000}
# In the order in which a budget takes them. The first two are what worked for us on the validation years.
SETTINGS = {
    "slow_31 on ranks": ("rank", _SLOW_31),
    "slow_63 on ranks": ("rank", _SLOW_63),
    "slow_31 with 7 leaves on z-scores": ("zscore", _SLOW_31 | {"num_leaves": 7}),
    "published at rate 0.05 on ranks": ("rank", PUBLISHED | {"learning_rate": 0.05}),
    "published at rate 0.05 on z-scores": ("zscore", PUBLISHED | {"learning_rate": 0.05}),
}


def published(horizon: int, cores: int) -> dict[str, Any]:
    import qlib
    from qlib.contrib.data.handler import Alpha158
    from qlib.contrib.model.gbdt import LGBModel
    from qlib.data.dataset import DatasetH
    from qlib.workflow import R
    from qlib.workflow.record_temp import PortAnaRecord, SigAnaRecord, SignalRecord

    qlib.init(provider_uri="store", region="us", kernels=cores)
    clock = [time.perf_counter()]
    label = [f"Ref($close, -{horizon + 1})/Ref($close, -1) - 1"], ["LABEL0"]
    handler = Alpha158("all", TRAIN[0], TEST[1], fit_start_time=TRAIN[0], fit_end_time=TRAIN[1], label=label)
    dataset = DatasetH(handler, {"train": TRAIN, "valid": VALIDATION, "test": TEST})
    clock.append(time.perf_counter())
    with R.start(experiment_name="published"):
        recorder = R.get_recorder()
        # Its logging thread races with the records below, which then read a half-written metric and fail.
        recorder.async_log.wait()
        recorder.async_log = None
        model, errors = LGBModel(**PUBLISHED, num_threads=cores), {}
        model.fit(dataset, evals_result=errors)
        clock.append(time.perf_counter())
        SignalRecord(model, dataset, recorder).generate()
        SigAnaRecord(recorder).generate()
        PortAnaRecord(recorder, _backtest()).generate()
    clock.append(time.perf_counter())

    later = pd.concat([model.predict(dataset, segment) for segment in ("valid", "test")])
    later.rename("published").reset_index().to_parquet("published.parquet")
    table = handler.fetch(col_set=handler.CS_RAW)
    table["label"].reset_index().to_parquet(KEYS)
    features = [column for column in table.columns if column[0] == "feature"]
    with FEATURES.open("wb") as file:
        for column in features:
            table[column].to_numpy(np.float32).tofile(file)
    return {
        "features": len(features),
        "trees_grown": len(errors["valid"]["l2"]),
        "trees_kept": model.model.best_iteration,
        "own_rank_ic": recorder.list_metrics()["Rank IC"],
        "stages": dict(zip(("features", "fit", "backtest"), np.diff(clock).tolist(), strict=True)),
        "keeping_seconds": time.perf_counter() - clock[-1],
    }


def _backtest() -> dict[str, Any]:
    strategy = {"signal": "<PRED>", "topk": TOP_K, "n_drop": SWAP}
    costs = {"open_cost": COST_BPS / 1e4, "close_cost": COST_BPS / 1e4, "min_cost": 0}
    return {
        "strategy": {
            "class": "TopkDropoutStrategy",
            "module_path": "qlib.contrib.strategy",
            "kwargs": strategy,
        },
        "backtest": {
            "start_time": TEST[0],
            "end_time": TEST[1],
            "account": ACCOUNT,
            "benchmark": "S00000",
            "exchange_kwargs": {"deal_price": "close", **costs},
        },
    }


def tuned(horizon: int, cores: int, count: int) -> dict[str, Any]:
    keys = pd.read_parquet(KEYS)
    features = np.memmap(FEATURES, np.float32, "r").reshape(-1, len(keys))
    settled = keys.datetime[keys.datetime <= TRAIN[1]].unique()[-horizon - 2]
    train = np.flatnonzero((keys.datetime <= settled) & keys.LABEL0.notna())
    later = np.flatnonzero(keys.datetime >= VALIDATION[0])
    label, days = keys.LABEL0.iloc[train], keys.datetime.iloc[train]
    targets = {"zscore": label, "rank": label.groupby(days).rank()}
    shared = {"verbosity": -1, "num_threads": cores, "feature_pre_filter": False, "force_col_wise": True}
    shared["max_bin"] = 63
    binned = lightgbm.Dataset(features[:, train].T, label, params=shared).construct()
    matrix, scores = np.ascontiguousarray(features[:, later].T), keys.iloc[later, :2].copy()
    chosen = dict(list(SETTINGS.items())[:count])
    for name, (target, settings) in chosen.items():
        by_day = targets[target].groupby(days)
        binned.set_label(((targets[target] - by_day.transform("mean")) / by_day.transform("std")).fillna(0))
        booster, total = lightgbm.train(shared | settings, binned, TREES), 0.0
        for start in range(0, booster.current_iteration(), CHECKPOINT_EVERY):
            total = total + booster.predict(matrix, start, CHECKPOINT_EVERY, num_threads=cores)
            scores[f"{name}, {start + CHECKPOINT_EVERY} trees"] = total
    scores.to_parquet("tuned.parquet", index=False)
    return {"settings": list(chosen)}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        facts = {"published": published, "tuned": tuned}[sys.argv[1]](*map(int, sys.argv[2:]))
    print(json.dumps(facts))
