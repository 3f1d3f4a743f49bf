"""What the artifacts of one run share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from ml4t_assets.progress import Progress
from ml4t_resources.cluster import Cluster
from ml4t_resources.gpu import Gpu
from ml4t_resources.store import Ref
from ml4t_resources.workspace import Workspace

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(eq=False)
class RunContext:
    """The workspace that a run stores into, and how the run was asked to work.

    Attributes:
        force: build every fit and everything after it again, even where it is stored.
        built: what this run has built.
        cluster: where its fits run, if not in this process.
        results: what the `once_per_run` functions have returned.
    """

    workspace: Workspace
    progress: Progress = field(default_factory=Progress)
    force: bool = False
    built: set[Ref] = field(default_factory=set)
    cluster: Cluster | None = None
    results: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def open(
        cls, root: Path, progress: Progress, *, force: bool = False, cluster: Cluster | None = None
    ) -> "RunContext":
        """A context on the workspace at `root` that tells the user of any damage it meets."""

        def on_damage(ref: Ref, fault: str) -> None:
            context.progress.note(f"{ref} cannot be used, because {fault}. It will be made again.")

        context = cls(Workspace(root, on_damage), progress, force, cluster=cluster)
        return context


def once_per_run(
    function: Callable[Concatenate[RunContext, Arguments], Result],
) -> Callable[Concatenate[RunContext, Arguments], Result]:
    """Equal arguments give the same object for the rest of the run, so that what it has loaded is shared."""

    @wraps(function, updated=())
    def remembered(context: RunContext, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = (function, args, *kwargs.items())
        if key not in context.results:
            context.results[key] = function(context, *args, **kwargs)
        return context.results[key]

    return remembered


@once_per_run
def resolve_device(context: RunContext, requested: str) -> str:
    """A study's `device` as "cpu" or "cuda", on the machines that will do the fitting."""
    return "cpu" if requested == "cpu" else (context.cluster or Gpu()).resolve(requested)
