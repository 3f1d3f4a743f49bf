"""The study file's JSON Schema, derived from the classes and tables that validate it."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from ml4t_assets.backtest.settings import ALLOCATOR_WORDS, OVERLAY_GRIDS
from ml4t_assets.features.catalog import FAMILIES, FamilyChoice
from ml4t_assets.features.text.entry import NamedFormula
from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.learning import Learning
from ml4t_assets.study.files import FeatureFile
from ml4t_assets.study.menu import EnsembleEntry, ModelOptions, ScoresEntry, SignalEntry
from ml4t_assets.study.shipped import presets
from ml4t_assets.study.spec import StudySpec

Schema = dict[str, Any]
_PLUGIN = {"type": "string", "description": "A function in one of the study's plugins."}


def schema_text() -> str:
    return json.dumps(study_schema(), indent=1) + "\n"


def study_schema() -> Schema:
    """Pydantic's schema, with the short forms and the names that only the study's loader knows."""
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", **StudySpec.model_json_schema()}
    shared, keys = schema["$defs"], schema["properties"]
    shared["Model"] = {"anyOf": _model_entries(shared)}
    shared["Feature"] = {"anyOf": _feature_entries(shared)}
    _accept(keys["models"], {"$ref": "#/$defs/Model"})
    _accept(keys["features"], {"$ref": "#/$defs/Feature"})

    backtest = shared["BacktestSettings"]["properties"]
    rules = {rule: _one_or_more(level) for rule, level in shared["Overlay"]["properties"].items()}
    _accept(backtest["overlays"], {"anyOf": [_names(OVERLAY_GRIDS), _mapping(rules)]})
    _accept(backtest["allocators"], _names(ALLOCATOR_WORDS))
    _accept(
        backtest["portfolios"], {"anyOf": [{"type": "string"}, backtest["portfolios"]["anyOf"][0]["items"]]}
    )
    _accept(backtest["quantiles"], backtest["quantiles"]["items"])
    _accept(backtest["top_k"], backtest["top_k"]["anyOf"][0]["items"])
    return schema


def _model_entries(shared: Schema) -> list[Schema]:
    options = _of(ModelOptions, shared)["properties"] | _of(Learning, shared)["properties"]
    settings = {model: _of(kind.settings, shared)["properties"] for model, kind in KINDS.items()}
    by_model: dict[str, list[str]] = defaultdict(list)
    by_family: dict[str, Schema] = defaultdict(dict)
    for name, preset in presets().items():
        model = preset.settings["model"]
        by_model[model].append(name)
        # A preset has values of its own, so the class's defaults would mislead.
        own = {
            key: {k: v for k, v in field.items() if k != "default"} for key, field in settings[model].items()
        }
        settings[model] = own
        by_family[preset.family] |= own
    known = _names([*by_family, *presets()])
    return [
        known,
        _PLUGIN,
        *(
            _mapping({"preset": _names(names), **options, **settings[model]}, "preset")
            for model, names in by_model.items()
        ),
        *(
            _mapping({key: _names([family]), **options, **own}, key)
            for family, own in by_family.items()
            for key in ("family", "preset")
        ),
        _of(ScoresEntry, shared),
        _of(SignalEntry, shared),
        _of(EnsembleEntry, shared),
        {
            "type": "object",
            "properties": {"preset": _PLUGIN | {"not": known}, **options},
            "required": ["preset"],
        },
    ]


def _feature_entries(shared: Schema) -> list[Schema]:
    fields = _of(FamilyChoice, shared)["properties"]
    with_settings = [
        _mapping(
            {"family": _names([family]), **{key: fields[key] | {"default": own[key]} for key in own}},
            "family",
        )
        for family, own in FAMILIES.items()
    ]
    return [_names(FAMILIES), _PLUGIN, *with_settings, _of(FeatureFile, shared), _of(NamedFormula, shared)]


def _of(settings: type[BaseModel], shared: Schema) -> Schema:
    """A class's schema. What it refers to goes into `shared`."""
    schema = settings.model_json_schema()
    shared |= schema.pop("$defs", {})
    return schema


def _names(names: Iterable[str]) -> Schema:
    return {"enum": list(names)}


def _mapping(keys: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": keys, "required": list(required), "additionalProperties": False}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _accept(field: Schema, item: Schema) -> None:
    """Make a field take one item or a list of them."""
    optional = [{"type": "null"}] if field.get("default", ...) is None else []
    for key in ("type", "items"):
        field.pop(key, None)
    field["anyOf"] = [*_one_or_more(item)["anyOf"], *optional]
