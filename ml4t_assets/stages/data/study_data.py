"""A study's files, read and checked."""

from functools import cached_property

from ml4t_assets.engine.context import RunContext
from ml4t_assets.engine.history import last_run
from ml4t_assets.engine.trials import TrialRecord
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.stages.data.plan import Cut, Planner, StudyPlan
from ml4t_assets.stages.data.snapshot import Snapshot
from ml4t_assets.stages.data.sources import Source
from ml4t_assets.study.configs import Trained
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.record import claim_record
from ml4t_resources.store import Ref


class StudyData:
    """The tables and the plan, which every artifact's name depends on. Nothing is stored until `store`."""

    def __init__(self, study: Definition, context: RunContext) -> None:
        self.study, self.context = study, context
        proper_name = study.name.removesuffix("_preview") if study.preview else study.name
        earlier = last_run(context.workspace.journal, proper_name)
        self.sources = {
            role: Source(context, study, role, file, earlier["prices"] if earlier else None)
            for role, file in study.files().items()
        }
        self.planner = Planner(context, study, self.sources)

    @cached_property
    def plan(self) -> StudyPlan:
        plan, causal = self.planner.plan, self.study.spec.causal
        for config in self.study.configs:
            if isinstance(config, Trained) and not config.columns(plan.feature_names):
                raise InputError(f"'{config.name}' has no feature to learn from. List some under `features`.")
        for name in (causal.treatment, *causal.confounders) if causal else ():
            if name not in plan.feature_names:
                hint = suggest(name, plan.feature_names)
                raise InputError(f"causal: the study has no feature '{name}'. {hint}")
        return plan

    @cached_property
    def validation(self) -> Snapshot:
        """The data before the holdout."""
        return self.snapshot(self.plan.validation)

    def snapshot(self, cut: Cut, since: int = 0) -> Snapshot:
        """The data up to a cut, with panel rows from bar `since` on."""
        return Snapshot(self.study, self.sources, self.plan.choices, cut.until, since, cut.hashes)

    @cached_property
    def trial_record(self) -> TrialRecord:
        prices = (self.validation.hashes["prices"], self.sources["prices"].facts["table"])
        marks = (f"name:{self.study.name}", *dict.fromkeys(prices))
        return TrialRecord(self.context.workspace.journal, marks)

    @property
    def refs(self) -> list[Ref]:
        """What `store` stores."""
        return [artifact.ref for artifact in (*self.sources.values(), self.planner)]

    def store(self) -> None:
        """The first write to a workspace, once the data is known to be valid."""
        self.context.workspace.create()
        claim_record(self.study, self.context.workspace)
        for artifact in (*self.sources.values(), self.planner):
            artifact.make()
