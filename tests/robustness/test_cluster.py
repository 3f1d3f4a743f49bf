"""A real scheduler and two worker processes, on loopback."""

import logging
import os
from functools import partial

import dagster as dg
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from distributed.core import Status

from benchmarks.forked import outcome
from ml4t_assets.defs.assets import asset_definitions
from ml4t_assets.defs.resources import default_resources
from ml4t_assets.models.contract import Runtime
from ml4t_assets.run.assets import assets_of
from ml4t_assets.stages.forecast import remote
from ml4t_assets.stages.forecast.worker import fit_and_forecast
from ml4t_resources import cluster as clusters
from ml4t_resources.cluster import Batch, Cluster, Job
from ml4t_resources.errors import ResourceError, UnusableError
from tests.robustness.trouble import FITS, fitters, load, order


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, memory_limit=0, **settings) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    client.wait_for_workers(2, timeout=120)
    notes = []
    with Cluster(client.scheduler.address, note=notes.append) as cluster:
        cluster.notes = notes
        yield cluster


def where(count, **settings):
    return [Job(lambda data, threads: os.getpid(), **settings) for _ in range(count)]


def test_the_local_results_also_when_a_worker_is_killed_midway(cluster, fresh, expected):
    order(fresh, 2, "kill")
    assert load(fresh).run(cluster=cluster.address).fits_run == FITS
    assert outcome(fresh / "storage") == expected
    assert len(fitters(fresh)) >= 4 + 1
    assert str(os.getpid()) not in fitters(fresh)[:5]


def test_the_dagster_resource_sends_fits_there_too(cluster, fresh, monkeypatch):
    study = load(fresh)
    monkeypatch.setenv("ML4T_WORKSPACE", str(study.workspace))
    [wanted] = [node for node in assets_of(study.definition) if node.key.endswith("/troubled")]
    dg.materialize(
        asset_definitions(study.definition, assets_of(study.definition)),
        selection=dg.AssetSelection.assets(["small", *wanted.key.split("/")]).upstream(),
        partition_key="fwd_ret_5d",
        resources=default_resources(),
        run_config={"resources": {"cluster": {"config": {"address": cluster.address}}}},
    )
    assert len(fitters(fresh)) == 4
    assert str(os.getpid()) not in fitters(fresh)


def test_a_stored_model_forecasts_on_a_worker_as_it_does_here(cluster, finished):
    fit = next(each for each in load(finished).fitted().trainings() if each.config.name == "trees").forecasts[
        0
    ]
    data = fit.data()
    fitted = fit_and_forecast(fit.model(), data, fit.runtime(1))
    there, _ = remote.forecast(cluster, fit.config, fitted.state, data.test, data.actual, fit.runtime(1))
    np.testing.assert_array_equal(there, fitted.forecasts)


def test_each_batch_is_sent_once_and_no_more_are_out_than_workers(cluster):
    loaded, out = [], []
    batches = [Batch(partial(loaded.append, number), where(3)) for number in range(5)]
    pids = set()
    for _, pid in cluster.run(batches, dict):
        pids.add(pid)
        out.append(sum(batch.sent is not None for batch in batches))
    assert (sorted(loaded), len(out), max(out), len(pids)) == ([0, 1, 2, 3, 4], 15, 2, 2)


def test_only_a_worker_with_a_card_gets_jobs_that_need_one(cluster, client):
    def pretend(card):
        from ml4t_resources import gpu

        gpu.has_card = lambda: card
        return os.getpid()

    client.run(pretend, False)
    assert cluster.resolve("auto") == "cpu"
    with pytest.raises(UnusableError, match="no worker"):
        cluster.resolve("cuda")
    [pid] = client.run(pretend, True, workers=list(client.nthreads())[:1]).values()
    assert cluster.resolve("auto") == "cuda"
    assert {result for _, result in cluster.run([Batch(list, where(6, needs_card=True))], dict)} == {pid}


def test_a_worker_with_another_library_is_refused(cluster, client):
    (odd, odd_pid), (_, good_pid) = client.run(os.getpid).items()
    results = cluster.run(
        [Batch(list, where(4))], lambda: {"numpy": "1.0" if os.getpid() == odd_pid else "2.0"}
    )
    assert {result for _, result in results} == {good_pid}
    assert cluster.notes == [f"The worker {odd} is refused: its numpy is 1.0 and ours is 2.0."]
    with pytest.raises(UnusableError, match=r"Every worker .* is refused"):
        list(cluster.run([Batch(list, where(1))], lambda: {"model code": str(os.getpid())}))


def set_paused(paused, dask_worker):
    dask_worker.status = Status.paused if paused else Status.running


def test_a_paused_worker_is_passed_over_and_all_paused_is_an_error(cluster, client, monkeypatch):
    monkeypatch.setattr(clusters, "PAUSED_SECONDS", 1)
    (first, _), (_, other_pid) = client.run(os.getpid).items()
    try:
        client.run(set_paused, True, workers=[first])
        assert {pid for _, pid in cluster.run([Batch(list, where(4))], dict)} == {other_pid}
        assert any(f"{first} is paused" in note for note in cluster.notes)
        client.run(set_paused, True)
        with pytest.raises(ResourceError, match=r"paused the workers.*--memory-limit"):
            list(cluster.run([Batch(list, where(1))], dict))
    finally:
        client.run(set_paused, False)


def test_a_fit_is_given_its_workers_threads(cluster):
    [(_, found)] = cluster.run(
        [Batch(list, [remote._job(lambda data, runtime: runtime.threads, Runtime())])], dict
    )
    assert found == 2


def test_a_local_cluster_listens_only_on_loopback():
    with Cluster("local") as cluster:
        [(_, pid)] = cluster.run([Batch(list, where(1))], dict)
        sockets = [
            each for process in (os.getpid(), pid) for each in psutil.Process(process).net_connections()
        ]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert not psutil.pid_exists(pid)


def test_a_wrong_address_stops_the_run_before_it_writes(fresh):
    with pytest.raises(UnusableError, match="No Dask scheduler answers at 'nonsense://'"):
        load(fresh).run(cluster="nonsense://")
    assert not (fresh / "storage").exists()


def test_a_job_that_kills_its_workers_fails_alone(cluster, monkeypatch):
    """It comes last, since a worker that is killed while it restarts may not be started again."""
    monkeypatch.setattr(clusters, "MOST_LOSSES", 2)
    deadly, others = Job(lambda data, threads: os._exit(1)), where(2)
    results = dict(cluster.run([Batch(list, [deadly, *others])], dict))
    assert "2 workers were lost" in results[deadly].cause
    assert all(isinstance(results[job], int) for job in others)
