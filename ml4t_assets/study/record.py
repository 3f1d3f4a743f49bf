"""The name under which a workspace keeps a study's own files, though another study may share its `name`."""

import os
from itertools import count
from pathlib import Path
from typing import Literal, TypedDict

from ml4t_assets.engine.events import events_of
from ml4t_assets.study.definition import Definition
from ml4t_resources.digests import digest
from ml4t_resources.workspace import Workspace


class RecordClaimed(TypedDict):
    """A study file has taken a record. `file` is relative to the workspace, so the two can move together."""

    event: Literal["record"]
    study: str
    record: str
    file: str


def record_name(study: Definition, workspace: Workspace) -> str:
    """The study's name. A second file of that name gets `name.2`, and an experiment `name.set-<digest>`.

    A file that has been moved or renamed keeps its record.
    """
    own = _own_record(study, workspace)
    return f"{own}.set-{digest(study.experiment)[:6]}" if study.experiment else own


def claim_record(study: Definition, workspace: Workspace) -> None:
    """Keep the study's record from going to another file of the same name."""
    with workspace.journal.transaction() as pending:
        record = _own_record(study, workspace)
        if study.file and _owners(study, workspace).get(record) != study.file:
            file = (
                os.path.relpath(study.file, workspace.root)
                if study.file.anchor == workspace.root.anchor
                else study.file
            )
            pending.append(RecordClaimed(event="record", study=study.name, record=record, file=str(file)))


def _own_record(study: Definition, workspace: Workspace) -> str:
    owners = _owners(study, workspace)
    mine = [record for record, file in owners.items() if file == study.file]
    vacant = [record for record, file in owners.items() if not file.exists()]
    vacant.sort(key=lambda record: study.file is None or owners[record].name != study.file.name)
    unused = (name for n in count(1) if (name := f"{study.name}.{n}" if n > 1 else study.name) not in owners)
    return study.name if study.file is None else next(iter([*mine, *vacant]), None) or next(unused)


def _owners(study: Definition, workspace: Workspace) -> dict[str, Path]:
    claims = (each for each in events_of(workspace.journal, RecordClaimed) if each["study"] == study.name)
    return {each["record"]: (workspace.root / each["file"]).resolve() for each in claims}
