"""Running the fits that are not stored yet, each fold's data prepared once for all its models."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from threading import Event

from threadpoolctl import threadpool_limits

from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import FitError
from ml4t_assets.parallel import cores, map_threads
from ml4t_assets.progress import Advance, by_share
from ml4t_assets.stages.forecast import remote
from ml4t_assets.stages.forecast.fits import Fit, fits_behind
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.worker import FoldData, fit_and_forecast
from ml4t_resources.cluster import Batch, Cluster, Job
from ml4t_resources.gpu import Gpu
from ml4t_resources.worker_side import Failed

# Folds run side by side, a core each, while their features together stay under this. Larger ones take turns.
SIDE_BY_SIDE_BYTES = 1 << 30


def train(
    context: RunContext, title: str, forecasts: Iterable[Forecasts], gpu: Gpu | None = None
) -> dict[str, FitError]:
    """Store every missing fit. A configuration that fails stops no other: its error is returned by fit hash."""
    missing = {fit.hash: fit for fit in fits_behind(forecasts) if not fit.find()}
    if not missing:
        return {}
    batches: dict[Hashable, list[Fit]] = defaultdict(list)
    for fit in missing.values():
        fit.panel.make()
        fit.panel.features.store(fit.features)
        batches[fit.config.kind.neural, fit.data_key].append(fit)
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
        small = max(batch[0].data_bytes for batch in batches) * cores() <= SIDE_BY_SIDE_BYTES
        together = [batch for batch in batches if small and _shares_the_process(batch)]
        # An odd one out would leave cores idle, so it takes them all afterwards.
        together = together[: len(together) - (len(together) % cores() == 1)]
        for fit in (batch[0] for batch in together):
            fit.model()  # A library must be loaded before its threads can be limited.
        with threadpool_limits(1, user_api="blas") if together else nullcontext():
            map_threads(lambda batch: self._run_batch(batch, threads=1), together, on_abort=self.stopped.set)
        for batch in batches:
            if batch not in together:
                self._run_batch(batch, cores())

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

    def _run_batch(self, batch: Sequence[Fit], threads: int) -> None:
        with self._claim(batch):
            data = None
            for fit in batch:
                if fit.config.name in self.failed_configs or fit.find():
                    self.advance(1, "")
                else:
                    data = data or fit.data(streamed=all(each.can_stream for each in batch))
                    self._run_fit(fit, data, threads)

    def _run_fit(self, fit: Fit, data: FoldData, threads: int) -> None:
        report = self._reporter(_title(fit))
        report(0, "")
        try:
            with (self.gpu or Gpu()).hold(fit.device, lambda: report(0, "waiting for the GPU")):
                fitted = fit_and_forecast(fit.model(), data, fit.runtime(threads, report))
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


def _shares_the_process(batch: Sequence[Fit]) -> bool:
    """Networks and users' estimators draw on generators that a whole process shares, so they run alone."""
    return not any(fit.config.kind.neural or fit.config.code for fit in batch)


def _work_name(batch: Sequence[Fit]) -> str:
    """Equal for any two batches, of any studies, that could have a fit in common."""
    first = batch[0]
    fold = replace(first.fold, number=0)
    return repr([first.config.kind.neural, first.panel.hash, fold])


def _title(fit: Fit) -> str:
    return f"{fit.config.name}, fold {fit.fold.number}"
