import duckdb

from benchmarks.forked import finish, start
from ml4t_assets.engine.history import published
from ml4t_assets.progress import Progress
from ml4t_assets.run.maintenance import collect, verify
from ml4t_resources.workspace import Workspace
from tests.robustness.trouble import FITS, fitters, load


def test_four_runs_beside_a_reader_and_gc_share_every_fit(fresh, reference, expected):
    root, study = fresh / "storage", fresh / "study.yaml"
    other = fresh / "other.yaml"
    other.write_text(study.read_text().replace("name: small", "name: other"))
    Workspace(root).create()
    load(fresh).sql("FROM backtests")
    with duckdb.connect(root / "registry.duckdb", read_only=True) as reader:
        runs = [start(path, root) for path in (study, other, study, other)]
        while any(run.is_alive() for run in runs) and not any(root.glob("artifacts/forecasts/*")):
            load(fresh).sql("FROM prediction_sets")
        assert not collect(root, Progress(), delete=True).leftovers
        assert sum(finish(run, root) for run in runs) == FITS
        assert reader.sql("FROM backtests").fetchall() == []
    assert len(fitters(fresh)) == len(fitters(reference))
    assert published(Workspace(root).journal, "small") == expected["slots"]
    for view in ("prediction_sets", "backtests", "selections"):
        query = "SELECT * EXCLUDE study FROM {} WHERE study = '{}' ORDER BY ALL"
        alone = load(reference).sql(query.format(view, "small"))
        assert all(load(fresh).sql(query.format(view, name)).equals(alone) for name in ("small", "other"))
    assert not verify(root, Progress()).damaged
