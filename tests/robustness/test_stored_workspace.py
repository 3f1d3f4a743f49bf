import json
import tarfile

import pytest

from ml4t_assets.progress import Progress
from ml4t_assets.run.maintenance import verify
from ml4t_resources.workspace import FORMAT
from tests.robustness.stored_workspace import FOLDER, answer
from tests.robustness.trouble import load


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_workspace_of_every_format_opens_answers_and_runs(tmp_path, number):
    with tarfile.open(FOLDER / f"format_{number}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    study = load(tmp_path)
    found = verify(study.workspace, Progress())
    assert found.checked and not found.damaged
    for query, rows in json.loads((tmp_path / "answers.json").read_text()).items():
        assert rows and answer(study, query) == rows
    stored = set(study.sql("FROM prediction_sets")["prediction_hash"])
    assert study.run().report.exists()
    assert stored <= set(study.sql("FROM prediction_sets")["prediction_hash"])
    assert not verify(study.workspace, Progress()).damaged
