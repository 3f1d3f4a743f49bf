"""Which studies Dagster serves, and how often it looks at their data. `ml4t ui` tells it through the environment."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

POLL_SECONDS = 30


def named_studies() -> list[str]:
    """Those in $ML4T_STUDIES, separated like PATH."""
    return [name for name in os.environ.get("ML4T_STUDIES", "").split(os.pathsep) if name]


def overrides() -> list[str]:
    """Those in $ML4T_SET, which apply to every study."""
    return list(json.loads(os.environ.get("ML4T_SET") or "[]"))


def poll_seconds() -> int:
    """How often a sensor looks at a study's files, and how long they must rest before they are read."""
    return int(os.environ.get("ML4T_POLL") or POLL_SECONDS)


def environment_for(studies: Sequence[str], settings: Sequence[str], poll: int) -> dict[str, str]:
    """The environment in which the functions above give these."""
    names = [
        str(Path(study).expanduser().resolve()) if Path(study).expanduser().is_file() else study
        for study in studies
    ]
    return {
        "ML4T_STUDIES": os.pathsep.join(names),
        "ML4T_SET": json.dumps(list(settings)),
        "ML4T_POLL": str(poll),
    }
