"""Running jobs on Dask `distributed`. Workers share no disk: they are sent everything that they need."""

import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ml4t_resources import gpu, worker_side
from ml4t_resources.errors import ResourceError, UnusableError
from ml4t_resources.worker_side import Failed, Versions

if TYPE_CHECKING:
    from distributed import Client, Future

LOCAL = "local"
CONNECT_SECONDS = 15
# How long a cluster may be without a worker for the jobs that are left. A restarted worker is back by then.
WORKERLESS_SECONDS = 120
# A paused worker that has let go of its data resumes well within this, if it can at all.
PAUSED_SECONDS = 20
# A job that has been running on this many lost workers is taken to be what kills them.
MOST_LOSSES = 3
_POLL_SECONDS = 0.5


@dataclass(eq=False)
class Job:
    """`work` is pickled, and called on a worker with its batch's data and the worker's number of threads."""

    work: Callable[[Any, int], Any]
    needs_card: bool = False
    losses: int = 0


@dataclass(eq=False)
class Batch:
    """Jobs that read the same data. `load` is called here, and only once a worker is free for them.

    A job leaves `jobs` when it starts. The caller may take out those that it no longer wants.
    """

    load: Callable[[], Any]
    jobs: list[Job]
    sent: "Future | None" = None


class Cluster:
    """A scheduler's address, or "local" for a process on each core. It connects when it is first needed."""

    def __init__(self, address: str, cores: int = 1, note: Callable[[str], None] = lambda text: None) -> None:
        self.address, self.cores, self.note = address, cores, note
        self._open = ExitStack()

    def __enter__(self) -> Self:
        if not self.is_local:
            self.client  # noqa: B018  A wrong address must stop a run before it starts.
        return self

    def __exit__(self, *error: object) -> None:
        vars(self).pop("client", None)
        self._open.close()

    @property
    def is_local(self) -> bool:
        return self.address == LOCAL

    @cached_property
    def client(self) -> "Client":
        from distributed import Client, LocalCluster

        target: Any = self.address
        if self.is_local:
            local = LocalCluster(
                n_workers=self.cores,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            target = self._open.enter_context(local)
        try:
            client = Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise UnusableError(
                f"No Dask scheduler answers at '{self.address}' ({error}). "
                f"Give the address that `dask scheduler` prints, such as tcp://HOST:8786, or '{LOCAL}'."
            ) from None
        self._open.callback(client.close)
        return client

    def resolve(self, request: str) -> str:
        """The device that a request means here: the workers' cards count, and this machine's does not."""
        if self.is_local or request == "cpu":
            return gpu.Gpu().resolve(request)
        with suppress(TimeoutError):
            self.client.wait_for_workers(1, timeout=WORKERLESS_SECONDS)
        if True in self.client.run(worker_side.has_card, on_error="return").values():
            return "cuda"
        if request == "cuda":
            raise UnusableError(
                f"The study asks for `device: cuda`, but no worker of {self.address} has a CUDA card. "
                "Start one that has, or set `device: cpu`."
            )
        return "cpu"

    def run(self, batches: Sequence[Batch], versions: Versions) -> Iterator[tuple[Job, Any]]:
        """Each job with its result, or with `Failed`, as it ends."""
        return _Dispatch(self, batches, versions).results()


class _Running(NamedTuple):
    batch: Batch
    job: Job
    future: "Future"


@dataclass
class _Worker:
    threads: int
    has_card: bool
    batch: Batch | None = None
    running: _Running | None = None


@dataclass
class _Dispatch:
    """Gives each worker one job at a time: from the batch that it holds, else a new batch, else a busy one.

    So a batch leaves this process once, workers copy it from each other, and no more are out than there are
    workers. Dask's own placement would send every batch at the start, and to workers not yet checked.
    """

    cluster: Cluster
    batches: Sequence[Batch]
    versions: Versions
    workers: dict[str, _Worker] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    paused: set[str] = field(default_factory=set)
    ended: threading.Event = field(default_factory=threading.Event)

    def results(self) -> Iterator[tuple[Job, Any]]:
        client, busy_at = self.cluster.client, time.monotonic()
        try:
            while any(batch.jobs for batch in self.batches) or self._running():
                self.ended.clear()
                present = self._present()
                yield from self._collect(present)
                self._admit(present)
                for address, worker in self.workers.items():
                    if not worker.running:
                        self._start(address, worker)
                if self._running():
                    self.ended.wait(_POLL_SECONDS)
                    busy_at = time.monotonic()
                elif any(batch.jobs for batch in self.batches):
                    self._await_workers(time.monotonic() - busy_at)
        finally:
            # A scheduler that is gone has nothing left to clear.
            with suppress(Exception):
                client.cancel([each.future for each in self._running()])
                client.run(worker_side.forget, workers=list(self.workers), on_error="ignore")

    def _running(self) -> list[_Running]:
        return [worker.running for worker in self.workers.values() if worker.running]

    def _present(self) -> dict[str, int]:
        """The threads of each worker that can work. Dask starts no job on one that it has paused."""
        client = self.cluster.client
        try:
            workers = client.scheduler_info(n_workers=-1)["workers"]
            paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
            working = client.run(worker_side.is_working, workers=paused, on_error="return") if paused else {}
        except Exception as error:
            raise ResourceError(
                f"The connection to the scheduler at {self.cluster.address} was lost. "
                "What has finished is stored: run again once it is back."
            ) from error
        # One that has just ended a job still has the result to hand over.
        ended = {
            address for address, each in self.workers.items() if each.running and each.running.future.done()
        }
        idle = {address for address in paused if working.get(address) is not True} - ended
        for address in idle - self.paused:
            self.cluster.note(
                f"The worker {address} is paused, near its memory limit. Its work goes to the others."
            )
        self.paused = idle
        return {address: worker["nthreads"] for address, worker in workers.items() if address not in idle}

    def _collect(self, present: Mapping[str, int]) -> Iterator[tuple[Job, Any]]:
        """The jobs that have ended. Those whose worker or data was lost go back to their batch."""
        for address, worker in list(self.workers.items()):
            running, gone = worker.running, address not in present
            if gone:
                del self.workers[address]
                if address not in self.paused:
                    self.cluster.note(f"The worker {address} was lost. Its work goes to the others.")
            if not running or not (gone or running.future.done()):
                continue
            worker.running, (batch, job, future) = None, running
            try:
                result = future.result(timeout=_POLL_SECONDS if gone else CONNECT_SECONDS)
            except Exception:
                # A job is cancelled when its data went with another worker, which is not its own fault.
                job.losses += gone or not future.cancelled()
                future.cancel()
                if job.losses < MOST_LOSSES:
                    batch.jobs.insert(0, job)
                    continue
                result = Failed(f"{MOST_LOSSES} workers were lost while they ran it. Give them more memory.")
            yield job, result
        wanted = {each.batch for each in self._running()}
        for batch in self.batches:
            if not batch.jobs and batch not in wanted:
                batch.sent = None

    def _admit(self, present: Mapping[str, int]) -> None:
        new = [address for address in present if address not in self.workers and address not in self.refused]
        if not new:
            return
        ours = self.versions()
        cards = any(job.needs_card for batch in self.batches for job in batch.jobs)
        answers = self.cluster.client.run(
            worker_side.describe, self.versions, cards, workers=new, on_error="return"
        )
        for address, answer in answers.items():
            if isinstance(answer, OSError):
                continue  # It left before it could answer.
            if fault := _difference(ours, answer):
                self.refused[address] = fault
                self.cluster.note(f"The worker {address} is refused: {fault}.")
            else:
                self.workers[address] = _Worker(present[address], answer[1])

    def _start(self, address: str, worker: _Worker) -> None:
        import cloudpickle

        def fitting(batch: Batch) -> list[Job]:
            return [job for job in batch.jobs if worker.has_card or not job.needs_card]

        tended = {each.batch for each in self._running()} | {other.batch for other in self.workers.values()}
        batch = max(
            filter(fitting, self.batches),
            key=lambda each: (each is worker.batch, each not in tended, bool(each.sent), len(each.jobs)),
            default=None,
        )
        if batch is None:
            return
        client = self.cluster.client
        if not batch.sent or batch.sent.status not in ("finished", "pending"):
            payload = pickle.dumps(batch.load(), protocol=5)
            try:
                batch.sent = client.scatter(payload, workers=[address], hash=False, timeout=1)
            except (OSError, KeyError):
                return  # The worker has just left, as the next round will find.
        job = fitting(batch)[0]
        try:
            work = cloudpickle.dumps(job.work)
        except Exception as error:
            work = cloudpickle.dumps(Failed(f"it cannot be sent to a worker: {error}"))
        future = client.submit(
            worker_side.perform,
            work,
            f"data of {batch.sent.key}",
            batch.sent,
            worker.threads,
            workers=[address],
            pure=False,
        )
        future.add_done_callback(lambda _: self.ended.set())
        batch.jobs.remove(job)
        worker.batch, worker.running = batch, _Running(batch, job, future)

    def _await_workers(self, waited: float) -> None:
        if self.refused and not self.workers:
            address, fault = next(iter(self.refused.items()))
            raise UnusableError(
                f"Every worker of {self.cluster.address} is refused. For {address}, {fault}. "
                "Install the same ml4t-assets and libraries there as here, and restart the workers."
            )
        if self.paused and waited > PAUSED_SECONDS:
            raise ResourceError(
                f"Dask has paused the workers of {self.cluster.address}, which are near their memory limit. What has "
                "finished is stored: restart them with a higher --memory-limit, or 0 for none, and run again."
            )
        if waited > WORKERLESS_SECONDS:
            raise ResourceError(
                f"{self.cluster.address} has had no worker{' with a CUDA card' * bool(self.workers)} for "
                f"{WORKERLESS_SECONDS} s. What has finished is stored: start one and run again."
            )
        time.sleep(_POLL_SECONDS)


def _difference(ours: Mapping[str, str], answer: Any) -> str:
    if isinstance(answer, BaseException):
        return f"it cannot load the code ({type(answer).__name__}: {answer})"
    theirs = answer[0]
    differing = [name for name in ours if theirs.get(name) != ours[name]]
    return ", ".join(f"its {name} is {theirs.get(name)} and ours is {ours[name]}" for name in differing)
