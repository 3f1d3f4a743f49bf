"""A study fitted to its data: every product up to selection, named before any of them is made."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cache, cached_property

from ml4t_assets.audit.guard import refuse_leaking_plugins
from ml4t_assets.engine.artifact import RunContext
from ml4t_assets.engine.history import TrialRecord, last_run
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.folds import Fold
from ml4t_assets.market.calendar import Sample
from ml4t_assets.panel.rows import Eligibility
from ml4t_assets.stages.data.features import Features
from ml4t_assets.stages.data.panels import Keys, Panel
from ml4t_assets.stages.data.plan import Cut, Planner
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.stages.data.sources import Source
from ml4t_assets.stages.forecast.derived import Blend, Lookup
from ml4t_assets.stages.forecast.fits import Fit, model_code
from ml4t_assets.stages.forecast.forecasts import Forecasts
from ml4t_assets.stages.forecast.populations import Population
from ml4t_assets.stages.forecast.prediction_sets import PredictionSet, TrainingRun
from ml4t_assets.stages.strategy.backtests import TradingSetup
from ml4t_assets.stages.strategy.selection import Candidates, Selection
from ml4t_assets.stages.strategy.sweeps import Allocation, Baseline, Overlays, Pool, Sweep
from ml4t_assets.study.configs import Config, Coverage, Ensemble, Trained
from ml4t_assets.study.definition import Definition
from ml4t_resources.gpu import Gpu

Checkpoints = tuple[int | None, ...]


class Research:
    """Constructing it reads and checks the data, and stores nothing. Asking twice gives the same product.

    Args:
        as_of: leave out every row after this day.
        resolve_device: turns the study's `device` into "cpu" or "cuda".
    """

    def __init__(
        self,
        study: Definition,
        context: RunContext,
        as_of: date | None = None,
        resolve_device: Callable[[str], str] | None = None,
    ) -> None:
        self.study, self.context, self.spec = study, context, study.spec
        needs_device = study.has_networks or self.spec.device == "cuda"
        self.device = (resolve_device or Gpu().resolve)(self.spec.device) if needs_device else "cpu"
        proper_name = study.name.removesuffix("_preview") if study.preview else study.name
        earlier = (last_run(context.workspace.journal, proper_name) or {}).get("prices")
        self.sources = {
            role: Source(context, study, role, file, earlier) for role, file in study.files().items()
        }
        self.planner = Planner(context, study, self.sources, as_of)
        self.plan = self.planner.plan
        self._check_feature_names()
        self.validation = self.snapshot(self.plan.validation)
        self.features, self.panel = cache(self._features), cache(self._panel)
        self.keys, self.setup = cache(self._keys), cache(self._setup)
        self.forecasts, self.training = cache(self._forecasts), cache(self._training)
        self.population, self.sweeps = cache(self._population), cache(self._sweeps)
        self.check_plugins = cache(self._check_plugins)

    def store_data(self) -> None:
        """The first write: the tables and the outline, now that they are known to be valid."""
        self.check_plugins()
        self.context.workspace.create()
        for artifact in (*self.sources.values(), self.planner):
            artifact.make()

    def snapshot(self, cut: Cut, since: int = 0) -> Snapshot:
        return Snapshot(self.study, self.sources, self.plan.choices, cut.until, since, cut.hashes)

    def trainings(self) -> Iterator[TrainingRun]:
        """Every configuration on every label."""
        return (self.training(label, config) for label in self.spec.labels for config in self.study.configs)

    def populations(self) -> list[Population]:
        return [self.population(label, *group) for label in self.spec.labels for group in self.study.groups()]

    def eligibility(self, config: Config) -> Eligibility:
        return self.plan.eligibilities[str(config.coverage)]

    @cached_property
    def trial_record(self) -> TrialRecord:
        prices = (self.validation.hashes["prices"], self.sources["prices"].facts["table"])
        return TrialRecord(
            self.context.workspace.journal, (f"name:{self.study.name}", *dict.fromkeys(prices))
        )

    @cached_property
    def candidates(self) -> Candidates:
        sweeps = [sweep for label in self.spec.labels for sweep in self.sweeps(label).values()]
        return Candidates(self.context, sweeps)

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.context, self.candidates, self.plan.bars_per_year)

    def fit(self, config: Trained, panel: Panel, fold: Fold, checkpoints: Checkpoints) -> Fit:
        features = config.columns(self.plan.feature_names)
        embargo, device = self.plan.fold_settings.embargo, self.device_of(config)
        return Fit(self.context, config, panel, fold, checkpoints, features, embargo, self.spec.seed, device)

    def device_of(self, config: Config) -> str:
        return self.device if isinstance(config, Trained) and config.kind.neural else "cpu"

    def assemble(
        self, config: Config, split: str, keys: Keys, forecasts: Sequence[Forecasts], owed: str | None = None
    ) -> TrainingRun:
        """A configuration's forecasts on the folds of a split, as prediction sets."""
        code = model_code(config) if isinstance(config, Trained) else Blend.code()
        in_label_units = isinstance(config, Trained) and not getattr(config.settings, "classes", None)
        return TrainingRun(config, split, keys, forecasts, code, self.device_of(config), in_label_units, owed)

    def _features(self, snapshot: Snapshot, sample: Sample) -> Features:
        daily = None if sample == "daily" else self.features(snapshot, "daily")
        return Features(
            self.context, snapshot, self.plan.feature_names, self.plan.feature_modules, sample, daily
        )

    def _panel(self, snapshot: Snapshot, label: str, sample: Sample) -> Panel:
        return Panel(self.context, self.features(snapshot, sample), label, self.plan.horizons[label])

    def _keys(self, label: str, coverage: Coverage) -> Keys:
        return Keys(
            self.context, self.panel(self.validation, label, coverage.sample), self.plan.folds, coverage
        )

    def _forecasts(self, label: str, config: Config, fold: Fold) -> Forecasts:
        panel = self.panel(self.validation, label, config.sample)
        if isinstance(config, Trained):
            return self.fit(config, panel, fold, config.checkpoints)
        if isinstance(config, Ensemble):
            members = [self.forecasts(label, member, fold) for member in config.members]
            return Blend(self.context, config, panel, fold, config.checkpoints, members)
        return Lookup(self.context, config, panel, fold, config.checkpoints)

    def _training(self, label: str, config: Config) -> TrainingRun:
        forecasts = [self.forecasts(label, config, fold) for fold in self.plan.folds]
        keys = self.keys(label, config.coverage)
        return self.assemble(config, "validation", keys, forecasts, self.eligibility(config).digest)

    def _population(self, label: str, family: str, sample: Sample) -> Population:
        configs = self.study.groups()[family, sample]
        members = [member for config in configs for member in self.training(label, config).sets]
        return Population(
            self.context, f"{self.study.name}-{self.study.group_name(family, sample)}-{label}", members
        )

    def _setup(self, keys: Keys, record: PredictionSet | None = None) -> TradingSetup:
        execution = self.spec.execution.model_copy(update={"fill": self.plan.choices.fill})
        terms = self.spec.options.terms() if self.spec.options else None
        return TradingSetup(
            keys, execution, self.spec.backtest.rebalance or keys.panel.horizon, record, terms
        )

    def _sweeps(self, label: str) -> dict[str, Sweep]:
        """By stage. Forecasts on another sample than the study's are there to compare, and are never traded."""
        traded = [
            self.population(label, *group) for group in self.study.groups() if group[1] == self.spec.sample
        ]
        settings = self.spec.backtest.model_copy(update={"top_k": self.plan.top_k})
        pool = Pool(label, traded, settings, self.setup, None if self.study.preview else self.trial_record)
        baseline = Baseline(self.context, pool)
        sweeps: list[Sweep] = [baseline]
        if settings.allocators:
            sweeps.append(Allocation(self.context, pool, baseline))
        if settings.overlays:
            sweeps.append(Overlays(self.context, pool, list(sweeps)))
        return {sweep.stage: sweep for sweep in sweeps}

    def _check_plugins(self) -> None:
        """A stored survey shows that this code passed on this data."""
        if self.study.expressions and not self.planner.find():
            refuse_leaking_plugins(self.validation)

    def _check_feature_names(self) -> None:
        names, causal = self.plan.feature_names, self.spec.causal
        for config in self.study.configs:
            if isinstance(config, Trained) and not config.columns(names):
                raise InputError(f"'{config.name}' has no feature to learn from. List some under `features`.")
        for name in (causal.treatment, *causal.confounders) if causal else ():
            if name not in names:
                raise InputError(f"causal: the study has no feature '{name}'. {suggest(name, names)}")
