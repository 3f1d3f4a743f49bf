"""What a user waits for: every command, the Python API, Dagster's own command and the UI, on `quickstart`.

Cold is the first use after installing: no kernel is compiled, and whatever runs the study finds an empty
workspace. Warm is the same again.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
import traceback
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from benchmarks.measure import Run, summary, time_command, wants_more, watched_subprocesses
from benchmarks.results import OUT, ROOT, Results, Row, last_line, memory, seconds, spread, table
from ml4t_assets import Study
from tests.markets import random_prices

STUDY = "quickstart"
ML4T = (sys.executable, "-m", "ml4t_assets")
PATIENCE_SECONDS = 300
# Seconds, cold and warm.
GOALS = {"help": (0.5, 0.5), "run": (60, 5), "api": (60, 5), "launch": (60, 3)}

_JOBS = "{repositoriesOrError {... on RepositoryConnection {nodes {name location {name} jobs {name}}}}}"
_LAUNCH = """mutation($all: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $all) {... on LaunchBackfillSuccess {backfillId}}}"""
_STATUSES = "query($runs: RunsFilter) {runsOrError(filter: $runs) {... on Runs {results {status}}}}"
_ENDED = {"SUCCESS", "FAILURE", "CANCELED"}
# Long enough for the daemon to start, and to ask for the day's weights.
_SETTLING_SECONDS = 10


@dataclass
class Session:
    """A scratch folder, and the study's overrides as `--set` takes them."""

    folder: Path
    overrides: Sequence[str]

    @property
    def study(self) -> list[str]:
        return [STUDY, *(f"--set={each}" for each in self.overrides)]

    @cached_property
    def labels(self) -> list[str]:
        return Study.load(STUDY, overrides=self.overrides).definition.spec.labels

    def environment(self, name: str, workspace: str) -> dict[str, str]:
        return {
            "NUMBA_CACHE_DIR": str(self.folder / "kernels" / name),
            "ML4T_WORKSPACE": str(self.folder / workspace),
            "ML4T_STUDIES": STUDY,
            "ML4T_SET": json.dumps(list(self.overrides)),
            "DAGSTER_HOME": "",
        }

    def command(self, name: str, arguments: Sequence[Any], workspace: str = "run") -> Run:
        return time_command(arguments, ROOT, self.environment(name, workspace))[1]

    @cached_property
    def finished(self) -> Study:
        """The study after a run, for the commands that read its results."""
        study = Study.load(STUDY, workspace=self.folder / "run", overrides=self.overrides)
        if not study.workspace.exists():
            study.run()
        return study

    @cached_property
    def files(self) -> tuple[Path, Path]:
        """Prices and scores of 100 names over ten years, as CSV."""
        prices = random_prices(100, 2520)
        prices.write_csv(self.folder / "prices.csv")
        scores = prices.select("timestamp", "symbol", score=pl.col("open") / pl.col("close"))
        scores.write_csv(self.folder / "scores.csv")
        return self.folder / "prices.csv", self.folder / "scores.csv"


def _ml4t(session: Session, name: str, *arguments: Any) -> Run:
    return session.command(name, [*ML4T, name, *arguments])


def _after_a_run(session: Session, name: str) -> Run:
    query = f"SELECT prediction_hash FROM prediction_sets WHERE label = '{session.labels[0]}'"
    hashes = session.finished.sql(f"{query} AND split = 'validation' ORDER BY 1").to_series()
    arguments = {"sql": [query], "compare": hashes[:2], "verify": [], "gc": []}
    return _ml4t(session, name, *arguments.get(name, session.study))


def _api(session: Session) -> Run:
    script = f"from ml4t_assets import Study; Study.load({STUDY!r}, overrides={session.overrides!r}).run()"
    return session.command("api", [sys.executable, "-c", script], workspace="api")


def _materialize(session: Session) -> Run:
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "-f", "definitions.py"]
    command += [
        "--select",
        f'key:"{STUDY}/*"',
        "--partition-range",
        f"{session.labels[0]}...{session.labels[-1]}",
    ]
    return session.command("dagster", command, workspace="dagster")


def _ui(session: Session, launch: bool) -> Run:
    """Until the UI serves the study or, with `launch`, from its launch of the study's job until that ends."""
    with watched_subprocesses() as whole:
        started = time.perf_counter()
        with _served(session, "launch" if launch else "ui") as ask:
            repository = _wait(lambda: _repository(ask))
            if launch:
                time.sleep(_SETTLING_SECONDS)
                _wait(lambda: _statuses(ask) <= _ENDED)
                started = time.perf_counter()
                _launch(ask, repository, session.labels)
            waited = time.perf_counter() - started
    # A server's CPU time can be read only once it has ended, so that covers its whole life.
    return Run(waited, whole.cpu_seconds, whole.peak_bytes)


@contextmanager
def _served(session: Session, name: str) -> Iterator[Callable[..., Any]]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    environment = os.environ | session.environment(name, name)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query: str, **variables: Any) -> Any:
        if server.poll() is not None:
            raise RuntimeError(
                f"ml4t ui exited with {server.returncode}:\n{Path(log.name).read_text()[-3000:]}"
            )
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/graphql", body, {"Content-Type": "application/json"}
        )
        with direct.open(request, timeout=PATIENCE_SECONDS) as answer:
            return json.load(answer)["data"]

    command = [*ML4T, "ui", *session.study, f"--port={port}"]
    with (
        (session.folder / "ui.log").open("w") as log,
        subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            yield ask
        finally:
            server.terminate()


def _repository(ask: Callable[..., Any]) -> Any:
    with suppress(OSError):
        return next(iter(ask(_JOBS)["repositoriesOrError"].get("nodes", [])), None)
    return None


def _launch(ask: Callable[..., Any], repository: dict[str, Any], labels: list[str]) -> None:
    """What "Materialize all" sends for all labels: a backfill, which the daemon turns into one run."""
    where = {"repositoryName": repository["name"], "repositoryLocationName": repository["location"]["name"]}
    selector = {"partitionSetName": f"{STUDY}_study_partition_set", "repositorySelector": where}
    backfill = ask(_LAUNCH, all={"selector": selector, "partitionNames": labels})["launchPartitionBackfill"]
    tags = [{"key": "dagster/backfill", "value": backfill["backfillId"]}]
    if (status := _wait(lambda: _statuses(ask, tags=tags) & _ENDED)) != {"SUCCESS"}:
        raise RuntimeError(f"The run launched from the UI ended in {status.pop()}.")


def _statuses(ask: Callable[..., Any], **runs: Any) -> set[str]:
    return {run["status"] for run in ask(_STATUSES, runs=runs)["runsOrError"]["results"]}


def _wait(look: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The UI was not done after {PATIENCE_SECONDS} s.")
        time.sleep(0.1)
    return found


# By name: what it is called in the table, and how to do it once.
INTERFACES: dict[str, tuple[str, Callable[[Session], Run]]] = {
    "help": ("`ml4t --help`", lambda each: _ml4t(each, "--help")),
    "run": ("`ml4t run`", lambda each: _ml4t(each, "run", *each.study)),
    **{
        name: (f"`ml4t {name}`", partial(_after_a_run, name=name))
        for name in ("plan", "sql", "compare", "score", "audit", "verify", "gc")
    },
    "read": ("`ml4t read`, 252,000 rows of CSV", lambda each: _ml4t(each, "read", each.files[0])),
    "init": (
        "`ml4t init`, the same file",
        lambda each: _ml4t(each, "init", each.files[0], "--force", "--out", each.folder / "study.yaml"),
    ),
    "evaluate": (
        "`ml4t evaluate`, the same file",
        lambda each: _ml4t(each, "evaluate", each.files[1], "--prices", each.files[0]),
    ),
    "api": ("`Study.load(...).run()`, in a new Python", _api),
    "dagster": ("`dagster asset materialize`", _materialize),
    "ui": ("`ml4t ui`, until it serves the study", partial(_ui, launch=False)),
    "launch": ("The study's job, launched from the UI", partial(_ui, launch=True)),
}


def cold_and_warm(once: Callable[[], Run], repeats: int) -> Row:
    cold, warm = once(), []
    while wants_more(warm, repeats):
        warm.append(once())
    return {"cold": summary([cold]), "warm": summary(warm)}


def render(rows: Sequence[Row]) -> str:
    return table(["What", "Cold", "Warm", "Goal", "CPU, cold / warm", "Peak memory"], map(_cells, rows))


def _cells(row: Row) -> list[str]:
    if "error" in row:
        return [row["what"], f"FAILED: {last_line(row['error'])}"]
    cold, warm = row["cold"], row["warm"]
    goals = [
        f"{goal:g} s {state}, {'met' if row[state]['median'] < goal else 'missed'}"
        for state, goal in zip(("cold", "warm"), GOALS.get(row["group"], ()), strict=False)
    ]
    cpu = f"{seconds(cold['cpu_seconds'])} / {seconds(warm['cpu_seconds'])}"
    return [row["what"], seconds(cold["median"]), spread(warm), "; ".join(goals), cpu, memory(cold)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(INTERFACES)}; default all"
    )
    parser.add_argument("--repeats", type=int, default=5, help="warm runs, at most")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change the study")
    parser.add_argument("--out", type=Path, default=OUT)
    options = parser.parse_args()
    if unknown := set(options.names) - set(INTERFACES):
        parser.error(f"there is no interface {min(unknown)}. Choose from {', '.join(INTERFACES)}.")
    results, failed = Results(options.out, "interfaces", render), False
    with TemporaryDirectory() as folder:
        session = Session(Path(folder), options.set)
        for name in (name for name in INTERFACES if name in (options.names or INTERFACES)):
            what, once = INTERFACES[name]
            try:
                row = cold_and_warm(partial(once, session), options.repeats)
            except Exception:
                row, failed = {"error": traceback.format_exc()}, True
            results.forget(name)
            results.add(name, {"what": what, **row})
            print(*_cells(results.rows()[-1])[:3], sep="; ", file=sys.stderr)
    results.show()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
