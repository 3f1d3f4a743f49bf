"""An asset is declared once, and only the instruments know what a study trades."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import ml4t_assets
from ml4t_assets.engine.artifact import Artifact
from ml4t_assets.run.run import Run
from tests.studies import ml4t_json, small_study

PACKAGE = Path(ml4t_assets.__file__).parent


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    backtest = {"top_k": 3, "allocators": "inverse_vol", "cost_sweep_bps": [0], "capacity": []}
    study = small_study(
        tmp_path_factory.mktemp("declared"), labels=["fwd_ret_5d", "fwd_ret_2d"], backtest=backtest
    )
    study.run()
    return study


def test_the_documented_file_is_all_that_a_new_asset_takes(study, tmp_path):
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text()
    path, source = re.search(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL).groups()
    shutil.copytree(PACKAGE, tmp_path / "ml4t_assets")
    shutil.copytree(PACKAGE.parent / "configs", tmp_path / "configs")
    (tmp_path / path).write_text(source)
    folder = shutil.copytree(study.workspace.parent, tmp_path / "study")
    arguments = (folder / "study.yaml", "--workspace", folder / "storage")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    assert ml4t_json("plan", *arguments, **options)["stale"] == ["trade_count"]
    ml4t_json("run", *arguments, **options)
    [manifest] = folder.glob("storage/artifacts/trade_count/*/manifest.json")
    assert f'"trades": {len(study.trades())}' in manifest.read_text()


def test_a_hash_holds_no_asset_that_is_not_upstream(study):
    run = Run(study.fitted())
    owners, upstream = {}, {}
    for asset, label in run.slots():
        owners.setdefault(run.artifact(asset, label).ref, asset.key)
        upstream[asset.key] = {asset.key}.union(*(upstream[key] for key in asset.deps))

    def named_in(value):
        if isinstance(value, Artifact) and value.ref in owners:
            return {owners[value.ref]}
        if hasattr(value, "identity"):
            return named_in(value.identity())
        items = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        )
        return set().union(*map(named_in, items))

    named = {asset.key: named_in(run.artifact(asset, label).identity()) for asset, label in run.slots()}
    assert named["selection"] == {"candidates"}
    assert {key: inputs - upstream[key] for key, inputs in named.items() if inputs - upstream[key]} == {}


def test_an_asset_names_the_label_that_it_waits_for(study, tmp_path):
    folder = shutil.copytree(study.workspace.parent, tmp_path / "study")
    edited = ml4t_assets.Study.load(folder / "study.yaml", overrides=["backtest.cost_bps=3"])
    with Run(replace(edited, workspace=folder / "storage").fitted()).begun() as run:
        assets = run.resolved.assets
        assert not run.materialize([assets["baseline_backtests"]], "fwd_ret_5d")[0].error
        [outcome] = run.materialize([assets["candidates"]], "")
    assert "baseline_backtests for the label fwd_ret_2d, which is out of date" in str(outcome.error)
    # The edit is undone before anything else is made: only what was replaced must be published again.
    restored = Run(ml4t_assets.Study.load(folder / "study.yaml", workspace=folder / "storage").fitted())
    assert ("baseline_backtests", "fwd_ret_2d") not in [
        (asset.key, label) for asset, label in restored.stale()
    ]


def test_only_the_instruments_ask_whether_a_study_is_of_options():
    asking = re.compile(
        r"(if|and|or|not) [\w.]*spec\.options|[!=]= \"straddles\"|\.straddles\b(?!\.settings)"
    )
    outside = (path for path in PACKAGE.rglob("*.py") if "instruments" not in path.parts)
    assert [path.name for path in outside if asking.search(path.read_text(encoding="utf-8"))] == []
