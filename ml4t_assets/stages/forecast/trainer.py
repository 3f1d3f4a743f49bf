"""Running the fits that are not stored yet, each fold's data prepared once for all its models."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pickle import PicklingError
from threading import Event, Lock

from ml4t_assets.blas import one_blas_thread
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import FitError
from ml4t_assets.models.contract import Runtime
from ml4t_assets.parallel import cores, map_threads
from ml4t_assets.progress import Advance, by_share
from ml4t_assets.stages.forecast import remote, worker
from ml4t_assets.stages.forecast.fits import Fit, fits_behind
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.processes import ModelProcess, needs_own_process
from ml4t_assets.stages.forecast.worker import Fitted, FoldData
from ml4t_resources.cluster import Batch, Cluster, Job
from ml4t_resources.gpu import Gpu
from ml4t_resources.memory import hand_back_unused, usable_bytes
from ml4t_resources.worker_side import Failed

# Fits run side by side, a core each, while their data together takes no more than this share of memory.
MEMORY_SHARE = 0.25
# A process takes seconds to start, so none does for work that ends sooner than this.
SECONDS_BEFORE_PROCESSES = 3.0
_ONE_AT_A_TIME = Lock()


def side_by_side(bytes_each: float) -> int:
    """How many fits of this size to run at once."""
    return max(1, min(cores(), int(MEMORY_SHARE * usable_bytes() // max(bytes_each, 1))))


def train(
    context: RunContext, title: str, forecasts: Iterable[Forecasts], gpu: Gpu | None = None
) -> dict[str, FitError]:
    """Store every missing fit. A configuration that fails stops no other: its error is returned by fit hash."""
    missing = {fit.hash: fit for fit in fits_behind(forecasts) if not fit.find()}
    if not missing:
        return {}
    batches: dict[Hashable, list[Fit]] = defaultdict(list)
    days = [list(fits) for _, fits in groupby(missing.values(), lambda fit: fit.panel.snapshot.until)]
    for fits in days:
        for fit in fits:
            fit.panel.make()
            fit.panel.features.store(fit.features)
            batches[fit.config.kind.neural, fit.data_key].append(fit)
        if len(days) > 1:  # Each of a holdout's refits has the market of another day.
            fits[0].panel.snapshot.release()
            hand_back_unused()
    with context.progress.task(title, len(missing)) as advance:
        trainer = _Trainer(context, advance, gpu)
        if context.cluster:
            trainer.run_on(context.cluster, list(batches.values()))
        else:
            trainer.run(list(batches.values()))
    return trainer.failures


@dataclass
class _Trainer:
    context: RunContext
    advance: Advance
    gpu: Gpu | None
    failures: dict[str, FitError] = field(default_factory=dict)
    failed_configs: set[str] = field(default_factory=set)
    stopped: Event = field(default_factory=Event)

    def run(self, batches: list[list[Fit]]) -> None:
        self._run_in_threads([batch for batch in batches if _can_share_a_process(batch)])
        self._run_in_processes([batch for batch in batches if not _can_share_a_process(batch)])

    def _run_in_threads(self, batches: list[list[Fit]]) -> None:
        at_once = side_by_side(max((batch[0].data_bytes for batch in batches), default=0))
        # An odd one out would leave cores idle, so it takes them all afterwards.
        together = batches[: len(batches) - (len(batches) % at_once == 1)] if at_once > 1 else []
        for fit in {fit.config.model: fit for batch in batches for fit in batch}.values():
            with suppress(FitError):
                fit.model()  # A library must be loaded before its threads can be limited.
        threads = cores() // max(min(at_once, len(together)), 1)
        with one_blas_thread():
            map_threads(partial(self._run_batch, threads=threads), together, self.stopped.set, at_once)
            for batch in batches[len(together) :]:
                self._run_batch(batch, cores())

    def _run_in_processes(self, batches: list[list[Fit]]) -> None:
        """This process starts on the batches at once, and others join in if that takes a while."""
        if not batches:
            return
        fits = [fit for batch in batches for fit in batch]
        threads = max(getattr(fit.config.settings, "threads", 1) for fit in fits)
        # Each has its fold here, on its way and in its own process, and libraries of its own.
        at_once = min(
            side_by_side(4 * max(fit.data_bytes for fit in fits) + 1e9), cores() // threads, len(batches)
        )
        on_card = any(fit.device != "cpu" for fit in fits)
        own, *others = (ModelProcess() for _ in range(1 if on_card else max(at_once, 1)))
        waiting, ended = iter(batches), Event()

        def work_through(process: ModelProcess) -> None:
            while not self.stopped.is_set() and (batch := next(waiting, None)):
                is_here = process is own and not any(needs_own_process(fit.config) for fit in batch)
                self._run_batch(batch, 1, None if is_here else process)

        def join_in(process: ModelProcess) -> None:
            if not ended.wait(SECONDS_BEFORE_PROCESSES):
                work_through(process)

        with ThreadPoolExecutor(max(len(others), 1)) as pool, ExitStack() as running:
            for process in (own, *others):
                running.enter_context(process)
            helping = [pool.submit(join_in, process) for process in others]
            try:
                work_through(own)
                ended.set()
                for future in helping:
                    future.result()
            except BaseException:
                self.stopped.set()
                ended.set()
                raise

    def run_on(self, cluster: Cluster, batches: list[list[Fit]]) -> None:
        with ExitStack() as held:
            # In one order, so that no two runs can each wait for the other.
            for batch in sorted({_work_name(batch): batch for batch in batches}.values(), key=_work_name):
                held.enter_context(self._claim(batch))
            fits: dict[Job, Fit] = {}
            sent = []
            for batch in batches:
                jobs = {remote.fit_job(fit.config, fit.runtime(1)): fit for fit in batch if not fit.find()}
                sent.append(Batch(batch[0].data, list(jobs)))
                fits |= jobs
                self.advance(len(batch) - len(jobs), "")
            results = remote.run(cluster, {fit.config for fit in fits.values()}, sent)
            for job, result in held.enter_context(closing(results)):
                fit = fits[job]
                if isinstance(result, Failed):
                    self._fail(fit, result.cause)
                    for each in sent:
                        each.jobs[:] = [other for other in each.jobs if fits[other].config is not fit.config]
                else:
                    fit.save(result)
                self.advance(1, _title(fit))

    def _claim(self, batch: Sequence[Fit]) -> AbstractContextManager[None]:
        """It makes a second run that needs the same fits wait for them rather than repeat them."""
        waiting = f"waiting for another run, which has fold {batch[0].fold.number}"
        return self.context.workspace.store.claim(_work_name(batch), lambda: self.advance(0, waiting))

    def _run_batch(self, batch: Sequence[Fit], threads: int, process: ModelProcess | None = None) -> None:
        with self._claim(batch):
            data = None
            for fit in batch:
                if fit.config.name in self.failed_configs or fit.find():
                    self.advance(1, "")
                else:
                    data = data or fit.data(streamed=not process and all(each.can_stream for each in batch))
                    self._run_fit(fit, data, threads, process)

    def _run_fit(self, fit: Fit, data: FoldData, threads: int, process: ModelProcess | None) -> None:
        report = self._reporter(_title(fit))
        report(0, "")
        try:
            with (self.gpu or Gpu()).hold(fit.device, lambda: report(0, "waiting for the GPU")):
                fitted = _fit_in(process, fit, data, fit.runtime(threads, report))
        except Exception as error:
            self._fail(fit, remote.cause_of(error))
        else:
            fit.save(fitted)
        report(1, "")

    def _fail(self, fit: Fit, cause: str) -> None:
        """Only the words are kept. The error's traceback would keep the fold's data alive."""
        where = f"{fit.panel.label_name}, fold {fit.fold.number}"
        self.failures[fit.hash] = FitError(f"'{fit.config.name}' failed on {where}: {cause}")
        self.failed_configs.add(fit.config.name)

    def _reporter(self, name: str) -> Callable[[float, str], None]:
        advance = by_share(self.advance)

        def report(share: float, text: str) -> None:
            if self.stopped.is_set():
                raise KeyboardInterrupt
            advance(share, f"{name}, {text}" if text else name)

        return report


def _fit_in(process: ModelProcess | None, fit: Fit, data: FoldData, runtime: Runtime) -> Fitted:
    if process:
        with suppress(PicklingError):  # Then it can only run here.
            return process.run(
                fit.config, partial(worker.fit, fit.config, data, fit.runtime(runtime.threads))
            )
    with nullcontext() if _can_share_a_process([fit]) else _ONE_AT_A_TIME:
        return worker.fit(fit.config, data, runtime)


def _can_share_a_process(batch: Sequence[Fit]) -> bool:
    """Networks and users' estimators draw on generators that a whole process shares."""
    return not any(
        fit.config.kind.neural or fit.config.code or needs_own_process(fit.config) for fit in batch
    )


def _work_name(batch: Sequence[Fit]) -> str:
    """Equal for any two batches, of any studies, that could have a fit in common."""
    first = batch[0]
    fold = replace(first.fold, number=0)
    return repr([first.config.kind.neural, first.panel.hash, fold])


def _title(fit: Fit) -> str:
    return f"{fit.config.name}, fold {fit.fold.number}"
