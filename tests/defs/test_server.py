"""`ml4t ui` itself: its daemon on a file that grows, a real tick of a schedule, and its pages in Chromium."""

import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import dagster as dg
import psutil
import pytest
from dagster_graphql import DagsterGraphQLClient
from playwright.sync_api import expect, sync_playwright

from ml4t_assets import Study
from ml4t_assets.defs.instance import open_instance, process_of
from ml4t_assets.defs.launcher import kill_unless_ended
from ml4t_assets.defs.server import serve
from ml4t_assets.errors import InputError
from ml4t_resources.files import locked
from tests.defs.conftest import SETTINGS
from tests.defs.test_daily import DAYS, LAST, WEIGHTS
from tests.defs.test_marks import COSTLIER, keys, planned
from tests.live.days import fits_stored, until
from tests.studies import write_study

PATIENCE = 300
EVERY_MINUTE = {"live": {"schedule": "* * * * *"}}


@dataclass
class Served:
    folder: Path
    port: int
    process: subprocess.Popen
    instance: dg.DagsterInstance

    @property
    def study(self):
        return Study.load(self.folder / "study.yaml", workspace=self.folder / "storage")

    @property
    def log(self):
        return (self.folder / "ui.log").read_text()

    def edit(self, **changes):
        write_study(self.folder, **SETTINGS | EVERY_MINUTE | changes)

    def runs(self, **chosen):
        return self.instance.get_runs(dg.RunsFilter(**chosen))

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.5)
        return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def served(materialized, tmp_path_factory):
    """One server for all these tests. It must stop cleanly, and leave no process and no noise."""
    folder = shutil.copytree(materialized, tmp_path_factory.mktemp("served") / "copy")
    write_study(folder, **SETTINGS | EVERY_MINUTE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "ml4t_assets", "ui", "study.yaml", "--port", str(port), "--poll", "1"]
    with (folder / "ui.log").open("w") as log, open_instance(folder / "storage") as instance:
        ui = Served(folder, port, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log), instance)
        try:
            ui.wait_for(lambda: f"The UI is at http://127.0.0.1:{port}" in ui.log)
            yield ui
            children = psutil.Process(ui.process.pid).children(recursive=True)
        finally:
            ui.process.send_signal(signal.SIGINT)
            ui.process.wait(PATIENCE)
    assert (ui.process.returncode, list(filter(is_alive, children))) == (0, [])
    assert not re.search("Traceback|DEBUG|Warning", ui.log), ui.log


def test_a_new_day_gets_its_weights_without_a_fit_and_a_run_of_the_sensor_can_be_cancelled(served):
    def waiting():
        runs = served.runs(job_name="small_study", statuses=[dg.DagsterRunStatus.STARTED])
        logs = [log for run in runs for log in served.instance.all_logs(run.run_id)]
        return next((log.run_id for log in logs if "Waiting for another run" in log.user_message), None)

    fits = fits_stored(served.study)
    with locked(served.folder / "storage" / "locks" / "study-small"):
        until(LAST + 1).write_parquet(served.folder / "prices.parquet")
        run_id = served.wait_for(waiting)
        assert DAYS[LAST + 1] in served.instance.get_materialized_partitions(WEIGHTS)
        process = process_of(served.instance.get_run_record_by_id(run_id))
        DagsterGraphQLClient("127.0.0.1", served.port).terminate_run(run_id)
        served.wait_for(lambda: not is_alive(process))
    run = served.instance.get_run_by_id(run_id)
    assert (run.tags["dagster/sensor_name"], run.status.name) == ("small_data_changed", "CANCELED")
    assert "report" in planned(served.study)
    assert fits_stored(served.study) == fits


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_an_edit_is_marked_and_redone_in_the_browser_and_the_report_opens(served):
    address = f"http://localhost:{served.port}"  # Not the name that the server knows, as through a tunnel.
    served.edit(**COSTLIER)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(PATIENCE * 1000)
        page.context.route(re.compile(r"^https?://(?!localhost)"), lambda route: route.abort())
        page.goto(address)
        expect(page).to_have_url(re.compile("/jobs/small_study"))
        served.wait_for(lambda: is_marked(served, "baseline_backtests"))
        button = page.get_by_role("button", name="Materialize all")
        button.locator("xpath=following::button[1]").click()
        page.get_by_text("Materialize unsynced").click()
        page.get_by_role("button", name=f"Materialize {len(keys(planned(served.study)))} assets").click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch backfill").click()
        served.wait_for(lambda: not is_marked(served, "report"))
        assert planned(served.study) == set()
        page.goto(f"{address}/assets/small/report")
        with page.context.expect_page() as opened:
            page.get_by_text("/reports/small.html", exact=True).click()
        expect(opened.value).to_have_url(f"{address}/reports/small.html")
        expect(opened.value.get_by_role("heading", name="small", exact=True)).to_be_visible()
        assert page.request.get(f"{address}/reports/other.html").status == 404


def is_marked(served, name):
    query = f'{{ assetNodes(assetKeys: [{{path: ["small", "{name}"]}}]) {{ staleStatus }} }}'
    with closing(HTTPConnection("127.0.0.1", served.port)) as connection:
        connection.request("GET", f"/graphql?{urlencode({'query': query})}")
        return "STALE" in connection.getresponse().read().decode()


def test_the_schedule_ticks_and_may_take_over_a_minute(served):
    ticked = {"tags": {"dagster/schedule_name": "small_missed_days"}}
    served.wait_for(lambda: served.runs(statuses=[dg.DagsterRunStatus.SUCCESS], **ticked))
    services = psutil.Process(served.process.pid).children()
    assert {each.environ()["DAGSTER_GRPC_TIMEOUT_SECONDS"] for each in services} == {"900"}


def test_a_cancelled_run_that_goes_on_is_killed():
    with subprocess.Popen(["sleep", "100"]) as run:
        kill_unless_ended(psutil.Process(run.pid), 0.1)
        assert run.wait(10) == -signal.SIGKILL


def test_a_taken_port_is_named(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match="another with --port"),
    ):
        serve(["quickstart"], [], tmp_path / "storage", taken.getsockname(), 30, print)
    assert not (tmp_path / "storage").exists()
