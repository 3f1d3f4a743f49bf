"""`ml4t ui` with the real daemon, on a file that grows."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import dagster as dg
import polars as pl
import psutil

from ml4t_assets.defs.instance import open_instance
from tests.live.days import DATES, START, export, fits_stored, ready
from tests.studies import ml4t

WEIGHTS = dg.AssetKey(["small_live", "weights"])


def wait_for(condition, server, log):
    deadline = time.monotonic() + 400
    while not condition():
        assert server.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.5)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_appended_days_get_their_weights_without_a_refit_even_after_a_dividend(tmp_path):
    study, log = ready(tmp_path, export(START + 3)), tmp_path / "ui.log"
    selected, fits = study.score().selected, fits_stored(study)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "ml4t_assets", "ui", "study.yaml", "--port", str(port), "--poll", "1"]
    with log.open("w") as file, open_instance(study.workspace) as instance:
        server = subprocess.Popen(command, cwd=tmp_path, stdout=file, stderr=file)

        def scored():
            return instance.get_materialized_partitions(WEIGHTS)

        try:
            export(START + 5).write_parquet(tmp_path / "prices.parquet")
            wait_for(lambda: str(DATES[START + 5]) in scored(), server, log)
            export(START + 8, [("S001", START + 7)]).write_parquet(tmp_path / "prices.parquet")
            wait_for(lambda: str(DATES[START + 8]) in scored(), server, log)
            children = psutil.Process(server.pid).children(recursive=True)
            assert not instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
        finally:
            server.send_signal(signal.SIGINT)
            server.wait(120)
        assert (server.returncode, list(filter(is_alive, children))) == (0, [])
        assert f"The UI is at http://127.0.0.1:{port}" in log.read_text()
        assert not any(noise in log.read_text() for noise in ("Traceback", "DEBUG", "Warning"))
        for day in DATES[START + 3 : START + 9]:
            asked = dg.AssetRecordsFilter(WEIGHTS, asset_partitions=[str(day)])
            shown = instance.fetch_materializations(asked, limit=1).records[0].asset_materialization.metadata
            saved = pl.read_parquet(study.workspace / "weights" / "small" / f"{day}.parquet")
            result = study.score(as_of=day)
            assert shown["weights"].value == dict(saved["symbol", "weight"].rows()) == result.weights
            assert (shown["hash"].value, result.selected) == (result.hash, selected)
    assert fits_stored(study) == fits


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = ml4t("ui", "quickstart", "--port", port, cwd=tmp_path)
    assert done.returncode == 2
    assert f"port {port}" in done.stderr and "--port" in done.stderr
    assert not (tmp_path / "storage").exists()
