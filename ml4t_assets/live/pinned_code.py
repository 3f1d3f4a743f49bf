"""A deployment's copy of the user's plugins, with the helpers and files that they read."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from ml4t_assets.errors import InputError
from ml4t_assets.market.wording import some
from ml4t_assets.study.definition import Definition
from ml4t_assets.study.plugin_files import UserCode
from ml4t_resources.digests import digest, file_digest
from ml4t_resources.errors import DamagedError, writing_to
from ml4t_resources.files import replacing


class PinnedCode(BaseModel):
    """The copies keep their places relative to each other, so that the code finds them as it found the originals.

    Attributes:
        root: the folder that held them all, relative to the study's.
        plugins: the study's `plugins`, below that folder.
        files: the digest of each file, by its path below that folder.
        inputs: for each function that is traded, the digests of the files and variables that it reads.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    root: str = "."
    plugins: list[str] = []
    files: dict[str, str] = {}
    inputs: dict[str, list[str]] = {}

    @classmethod
    def copied(cls, study: Definition, traded: Iterable[UserCode], workspace: Path) -> Self:
        """Copy the files of a study's plugins into the workspace."""
        plugins = [study.path(file).resolve() for file in study.spec.plugins]
        if not plugins:
            return cls()
        paths = {*plugins, *(path for code in user_code(study) for path in code.files)}
        root = Path(os.path.commonpath([study.folder, *(path.parent for path in paths)]))
        pinned = cls(
            root=os.path.relpath(root, study.folder),
            plugins=[path.relative_to(root).as_posix() for path in plugins],
            files={path.relative_to(root).as_posix(): file_digest(path) for path in sorted(paths)},
            inputs={code.name: sorted(_inputs(code).values()) for code in traded},
        )
        for name in pinned.files:
            with writing_to(workspace), replacing(pinned.folder(workspace) / name) as partial:
                shutil.copyfile(root / name, partial)
        return pinned

    def folder(self, workspace: Path) -> Path:
        return workspace / "deployments" / digest(self.files)

    def plugin_paths(self, workspace: Path, study_folder: Path) -> list[str]:
        """The copies to load, once they are known to be whole."""
        folder = self.folder(workspace)
        if damaged := self.differing(folder):
            raise DamagedError(
                f"The deployment's copy of {some(damaged)} in {folder} is missing or has been changed. "
                "Restore it from a backup, or deploy again."
            )
        # A function that imports a helper when it is called must not find the original.
        originals = {str((study_folder / self.root / name).resolve().parent) for name in self.plugins}
        sys.path[1:] = [entry for entry in sys.path[1:] if entry not in originals]
        return [str(folder / name) for name in self.plugins]

    def differing(self, folder: Path) -> list[str]:
        """The files that this folder does not hold as they were pinned."""
        return [
            name
            for name, pinned in self.files.items()
            if not (folder / name).is_file() or file_digest(folder / name) != pinned
        ]

    def require_same_inputs(self, loaded: Iterable[UserCode]) -> None:
        """No copy can stand in for an environment variable, or for a file that is opened where it lies."""
        for code in loaded:
            pinned, now = self.inputs.get(code.name), _inputs(code)
            if pinned is not None and set(pinned) != set(now.values()):
                changed = [name for name, value in now.items() if value not in pinned]
                what = some(changed) or "a file or an environment variable"
                raise InputError(
                    f"The deployed plugin '{code.name}' reads {what}, which is not as it was when it was deployed. "
                    "Put it back, or run and deploy the study again."
                )


def user_code(study: Definition) -> list[UserCode]:
    """The plugins' functions that a study uses."""
    models = (getattr(config, "code", None) for config in study.configs)
    return [*study.expressions, *filter(None, models), *study.portfolios.values()]


def _inputs(code: UserCode) -> dict[str, str]:
    variables = {f"${name}": digest([name, value]) for name, value in code.environment.items()}
    return {str(path): value for path, value in code.files.items()} | variables
