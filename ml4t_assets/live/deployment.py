"""A deployment: one strategy, with the settings and code that it had when it was chosen."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from pydantic import BaseModel, ConfigDict

from ml4t_assets.engine.events import events_of
from ml4t_assets.errors import Ml4tError
from ml4t_assets.features.catalog import FamilyChoice
from ml4t_assets.live.pinned_code import PinnedCode, user_code
from ml4t_assets.live.traded import TradedStrategy
from ml4t_assets.run.resolved import ResolvedStudy
from ml4t_assets.study.configs import Config
from ml4t_assets.study.definition import Definition, define
from ml4t_assets.study.record import record_name
from ml4t_assets.study.spec import StudySpec
from ml4t_assets.study.validation import validate
from ml4t_resources.workspace import Workspace

# Written out even if the study leaves them to their defaults, which a later release may change.
_ALWAYS = {"labels", "execution", "sample", "models", "live", "seed"}


class Deployed(TypedDict):
    """From now on a study trades this `Deployment`. `file` is the study's, relative to the workspace."""

    event: Literal["deployed"]
    study: str
    record: str
    file: str | None
    deployment: dict[str, Any]


class Deployment(BaseModel):
    """It depends on no stored artifact, so neither `gc` nor an upgrade can take it away.

    Attributes:
        settings: the study file's content.
        fitted: the settings that were fitted to the data, and that now stay put.
        validated_until: the last date before the holdout.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    traded: TradedStrategy
    deployed_on: date
    settings: dict[str, Any]
    fitted: dict[str, Any]
    families: tuple[FamilyChoice, ...]
    validated_until: date
    code: PinnedCode

    @classmethod
    def of(cls, resolved: ResolvedStudy, traded: TradedStrategy) -> Self:
        """Pin one of a study's candidates, and copy its plugins into the workspace."""
        study, plan, root = resolved.study, resolved.plan, resolved.context.workspace.root
        settings, symbols = settings_of(study), list(plan.choices.symbols or ())
        fitted = {
            "folds": plan.fold_settings.model_dump(mode="json"),
            "universe": settings.get("universe", {}) | {"symbols": symbols, "max_symbols": 0},
            "holdout": {"start": str(plan.validation.until + timedelta(1))},
            "factors": None,
            "causal": None,
        }
        return cls(
            traded=traded,
            deployed_on=date.today(),
            settings=settings,
            fitted=fitted,
            families=plan.choices.families,
            validated_until=plan.validation.until,
            code=PinnedCode.copied(study, user_code(_trading_only(study, traded)), root),
        )

    def definition(self, workspace: Workspace, file: Path | None, folder: Path) -> Definition:
        """The study as it was deployed, less the other models. Its data are the files in `folder` as they are now."""
        origin = f"the deployment of {self.settings['name']}"
        plugins = self.code.plugin_paths(workspace.root, folder)
        spec = validate(StudySpec, self.settings | self.fitted | {"plugins": plugins}, origin)
        study = _trading_only(
            replace(define(spec, folder, origin), families=self.families, file=file), self.traded
        )
        self.code.require_same_inputs(user_code(study))
        return study

    def changes(self, study: Definition) -> list[str]:
        """The settings and plugin files in which a study now differs from it."""
        now = settings_of(study)
        keys = [key for key in {**self.settings, **now} if self.settings.get(key) != now.get(key)]
        return [*(f"`{key}`" for key in keys), *self.code.differing(study.folder / self.code.root)]

    def put_in_force(self, workspace: Workspace, study: Definition) -> None:
        """Make it the one that this study trades."""
        named = replace(study, spec=study.spec.model_copy(update={"name": self.settings["name"]}))
        event = Deployed(
            event="deployed",
            study=named.name,
            record=_own_record(named, workspace),
            file=os.path.relpath(study.file, workspace.root) if study.file else None,
            deployment=self.model_dump(mode="json"),
        )
        workspace.journal.append([event])


def settings_of(study: Definition) -> dict[str, Any]:
    """What the study file says, as JSON."""
    spec = study.spec
    return spec.model_dump(mode="json", exclude_unset=True) | spec.model_dump(mode="json", include=_ALWAYS)


def deployments(workspace: Workspace, study: Definition) -> list[Deployment]:
    """A study's deployments, the one in force last. They stay with its file if it is given another name."""
    return [Deployment.model_validate(event["deployment"]) for event in _events(workspace, study)]


def deployed_study(workspace_root: Path, file: str | Path) -> Definition | None:
    """The study that was last deployed from a file. The file is not read, and need not exist."""
    workspace, path = Workspace(workspace_root), Path(file).expanduser().resolve()
    if not (events := _of_file(workspace, path)):
        return None
    return Deployment.model_validate(events[-1]["deployment"]).definition(workspace, path, path.parent)


def _events(workspace: Workspace, study: Definition) -> Sequence[Deployed]:
    record = _own_record(study, workspace)
    own = [event for event in events_of(workspace.journal, Deployed) if event["record"] == record]
    return own or _of_file(workspace, study.file)


def _of_file(workspace: Workspace, file: Path | None) -> list[Deployed]:
    events = events_of(workspace.journal, Deployed)
    return [each for each in events if each["file"] and (workspace.root / each["file"]).resolve() == file]


def _own_record(study: Definition, workspace: Workspace) -> str:
    return record_name(replace(study, experiment=()), workspace)


def _trading_only(study: Definition, traded: TradedStrategy) -> Definition:
    """Without the models and rules that are not traded, whose files need no longer exist."""
    titled = (each for each in study.configs if traded.model in map(each.set_name, each.checkpoints))
    if (config := next(titled, None)) is None:
        raise Ml4tError(f"This release has no model '{traded.model}'. Run and deploy the study again.")
    needed = set(_with_members(config))
    return replace(study, configs=tuple(each for each in study.configs if each in needed))


def _with_members(config: Config) -> Iterator[Config]:
    yield config
    for member in getattr(config, "members", ()):
        yield from _with_members(member)
