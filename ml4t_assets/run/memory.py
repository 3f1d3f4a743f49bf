"""The memory that a run will need, worked out from the study's plan before anything is computed.

Each term is the size of arrays that are alive together. `benchmarks/scale.py` prints it beside a measured peak.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from ml4t_assets.engine.history import published
from ml4t_assets.errors import Ml4tError
from ml4t_assets.features.engine import KEPT_BYTES
from ml4t_assets.models.preprocessing.streaming import streams
from ml4t_assets.progress import size
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.stages.forecast.fits import fits_behind
from ml4t_assets.stages.forecast.trainer import side_by_side
from ml4t_assets.study.configs import Config, Trained
from ml4t_resources.memory import OVERRIDE, usable_bytes

# Python with Dagster and the numerical libraries; torch on top of that; a worker process of `--cluster local`.
PROCESS_BYTES, TORCH_BYTES, WORKER_BYTES = 420e6, 400e6, 250e6
# The estimate can be high, so a run is refused only if even this share of it is out of reach.
SURELY_NEEDED = 0.75


class TooLargeError(Ml4tError):
    """A run cannot fit in memory."""


@dataclass(frozen=True)
class Need:
    """The process's size at some stage. Only a `certain` one can have a run refused."""

    bytes: int
    stage: str
    certain: bool = True


def peak(resolved: ResolvedStudy) -> Need:
    """The largest need of the work that is not stored yet."""
    return max(_Sizes(resolved).needs(None), key=lambda need: need.bytes)


def fit_bytes(resolved: ResolvedStudy, config: Config) -> int:
    """The process's size while it fits this configuration's largest validation fold."""
    return _Sizes(resolved).fit_need(config).bytes


def require_room(resolved: ResolvedStudy, keys: Collection[str] | None = None) -> None:
    """Refuse a run that cannot fit, and warn of one that may not."""
    needs = sorted(_Sizes(resolved).needs(keys), key=lambda need: -need.bytes)
    if len(needs) == 1:  # All is stored.
        return
    usable, certain = usable_bytes(), next(need for need in needs if need.certain)
    if SURELY_NEEDED * certain.bytes > usable:
        raise TooLargeError(
            f"This run needs about {size(certain.bytes)} of memory for {certain.stage}, and {size(usable)} is "
            "available. Lower universe.max_symbols or folds.train, use fewer features or `sample: friday`, or "
            f"free some memory. If there is more than that, say how much in ${OVERRIDE}."
        )
    if needs[0].bytes > usable:
        resolved.context.progress.note(
            f"Memory is tight: {needs[0].stage} may need {size(needs[0].bytes)}, and {size(usable)} is "
            "available. If the run is killed, its finished fits are kept."
        )


@dataclass
class _Sizes:
    resolved: ResolvedStudy

    def needs(self, keys: Collection[str] | None) -> Iterator[Need]:
        resolved, study, plan = self.resolved, self.resolved.study, self.resolved.plan

        def is_asked(key: str) -> bool:
            return keys is None or key in keys

        yield Need(int(PROCESS_BYTES), "the program itself")
        cells = self._cells + plan.holdout_bars * plan.n_symbols
        if not resolved.data.sources["prices"].find():
            # As read, as parsed, and cut for each view. By the time of any check this has been got through.
            yield Need(int(PROCESS_BYTES + 4 * self._table(cells)), "reading the prices", certain=False)
        if is_asked("features") and not resolved.artifact("features").find():
            yield self._need(self._feature_work(self._cells), "the features")
        for training in resolved.trainings():
            config = training.config
            if any(is_asked(f"{config.family}/{each.title}") and not each.find() for each in training.sets):
                yield self._need(
                    self._scored + self._forecast_bytes(config), f"the forecasts of {config.name}"
                )
                for fitted in {fit.config for fit in fits_behind(training.forecasts) if not fit.find()}:
                    yield self.fit_need(fitted)
        traded = self._scored + max(map(self._forecast_bytes, study.configs))
        if is_asked("baseline_backtests") and not all(sweep.find() for sweep in resolved.sweeps()):
            yield self._need(traded + 30 * self._validation_rows, "the backtests")
        if plan.holdout and not study.preview and is_asked("holdout_predictions"):
            standing = published(resolved.context.workspace.journal, study.name)
            is_new = "holdout_predictions" not in standing or not resolved.selection.find()
            if is_new or not resolved.artifact("holdout_prices").find():
                held = traded * is_new + self._market(cells)
                yield self._need(held + self._feature_work(cells), "the holdout's features")
            for config in study.configs if is_new else ():
                work = traded + self._fit_work(config, refit=True)
                yield self._need(work, f"refitting {config.name}", len(study.configs) == 1)

    def fit_need(self, config: Config) -> Need:
        work = self._scored + self._fit_work(config, refit=False)
        return self._need(work, f"fitting {config.name}")

    def _need(self, work: float, stage: str, certain: bool = True) -> Need:
        study = self.resolved.study
        # The keys of each row, and each label's value, start and end.
        panels = sum(self._rows(sample) * (12 + 16 * len(study.spec.labels)) for sample in study.samples)
        cluster = self.resolved.context.cluster
        program = PROCESS_BYTES + TORCH_BYTES * (study.has_networks and (not cluster or cluster.is_local))
        return Need(int(program + self._market(self._cells) + panels + work), stage, certain)

    def _market(self, cells: int) -> int:
        """A float64 matrix for each field and for the close as traded, and the mask of eligible cells."""
        return cells * (8 * (len(self.resolved.plan.fields) + 1) + 1)

    def _table(self, cells: int) -> int:
        """It has a row for each price, which in a market of short histories is far fewer than the cells."""
        plan, sample = self.resolved.plan, self.resolved.spec.sample
        rows = self._rows(sample) * (1 if sample == "daily" else 5)
        return int(cells * min(rows / self._cells, 1) * (20 + 8 * (len(plan.fields) + 1)))

    def _feature_work(self, cells: int) -> float:
        """The table of prices while it is cut and spread, or else the steps that formulas share and use."""
        return max(2 * self._table(cells), min(KEPT_BYTES, 12 * 8 * cells) + 7 * 8 * cells)

    def _forecast_bytes(self, config: Config) -> int:
        """Its folds, and the same joined."""
        return 2 * 4 * len(config.checkpoints) * self._validation_rows

    def _fit_work(self, config: Config, *, refit: bool) -> float:
        if not isinstance(config, Trained):
            return 0
        *folds, last = self.resolved.plan.spans[self.resolved.spec.labels[0]][config.sample]
        on_all_history = refit and self.resolved.spec.live.refit_every == "never"
        span = last if on_all_history else max(folds, key=lambda fold: fold.train_rows + fold.val_rows)
        width = len(config.columns(self.resolved.plan.feature_names))
        train, test = 4 * width * span.train_rows, 4 * width * span.val_rows
        given = train + test + 32 * span.train_rows
        work = 30 * span.train_rows + 12 * len(config.checkpoints) * span.val_rows
        if config.model.startswith("gbm"):
            # A byte a value once binned, gradients and indices, and the sample that sets the bins.
            work += train // 4 + 30 * span.train_rows + 8 * width * min(span.train_rows, 200_000)
        else:
            # Standardised copies. Windows are cut from them a batch at a time.
            work += test + train * bool(config.kind.neural or config.code)
        if cluster := self.resolved.context.cluster:
            workers = cluster.cores * cluster.is_local
            busy = min(workers, 1 if on_all_history else len(folds))
            return 3 * given + workers * WORKER_BYTES + busy * (2 * given + work)
        on_disk = train * streams(config.kind.module, train + test)
        at_once = 1 if on_all_history else min(side_by_side(train + test), len(folds))
        if config.kind.neural or config.code:
            others = min(at_once, side_by_side(4 * (train + test) + 1e9)) - 1
            return (
                given + work + others * (WORKER_BYTES + TORCH_BYTES * config.kind.neural + 3 * given + work)
            )
        return at_once * (given - on_disk + work)

    def _rows(self, sample: str) -> int:
        return self.resolved.plan.spans[self.resolved.spec.labels[0]][sample][-1].train_rows

    @cached_property
    def _cells(self) -> int:
        return self.resolved.plan.n_symbols * self.resolved.plan.choices.frozen_from

    @cached_property
    def _validation_rows(self) -> int:
        return max(each.rows for each in self.resolved.plan.eligibilities.values())

    @cached_property
    def _scored(self) -> int:
        """Each label's keys with their outcomes and ranks, for each set of rows that models cover."""
        owed = sum(each.rows for each in self.resolved.plan.eligibilities.values())
        return 48 * owed * len(self.resolved.spec.labels)
