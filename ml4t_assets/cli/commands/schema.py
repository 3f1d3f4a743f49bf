"""`ml4t schema`."""

import json


def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from ml4t_assets.api.schema import schema as study_schema

    print(json.dumps(study_schema(), indent=1))
