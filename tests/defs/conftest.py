import shutil

import pytest
import yaml

from ml4t_assets import Study
from tests.defs.ui import LABELS, UI
from tests.live.days import START, until
from tests.studies import SMALL, write_study

MODELS = ["ols", {"name": "trees", "preset": "leaves_7_mse", "trees": 5, "checkpoint_every": 5}]
PLUGIN = """
import polars as pl
from ml4t_assets import feature

@feature
def gap():
    return pl.col("open") / pl.col("close")
"""
SETTINGS = {"labels": LABELS, "models": MODELS, "plugins": ["mine.py"], "features": ["reversal", "gap"]}


@pytest.fixture(scope="session")
def materialized(tmp_path_factory):
    """A folder with the small study, after "Materialize all" over all labels."""
    folder = tmp_path_factory.mktemp("materialized")
    (folder / "mine.py").write_text(PLUGIN)
    write_study(folder, until(START + 20), **SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        ui = UI(patch, folder / "storage", folder / "study.yaml")
        assert ui.run(partitions=LABELS).success
        ui.instance.dispose()
    return folder


@pytest.fixture
def folder(materialized, tmp_path):
    """A copy of it."""
    return shutil.copytree(materialized, tmp_path / "copy")


@pytest.fixture
def edit(folder, monkeypatch):
    """Changes the copy's study or prices, and gives the study with its UI after a reload."""

    def edited(table=None, poll=0, **changes):
        if table is not None:
            table.write_parquet(folder / "prices.parquet")
        (folder / "study.yaml").write_text(yaml.safe_dump(SMALL | SETTINGS | changes))
        study = Study.load(folder / "study.yaml", workspace=folder / "storage")
        return study, UI(monkeypatch, study.workspace, folder / "study.yaml", poll=poll)

    return edited
