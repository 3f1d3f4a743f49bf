"""A model entry's `search`, `row_weights` and `seeds`, checked against the model that they are for."""

from collections.abc import Collection, Mapping
from typing import Any

from ml4t_assets.errors import InputError, suggest
from ml4t_assets.models.kind import ModelKind, ModelSettings
from ml4t_assets.models.learning import Learning, Range, RowWeights, Space
from ml4t_assets.study.validation import validate

# These decide what a model publishes, which rows it covers or where it runs, so every trial must share them.
_FIXED = {"trees", "epochs", "checkpoint_every", "lookback", "macro", "classes", "threads", "precision"}


def resolve_learning(
    entry: Mapping[str, Any], kind: ModelKind, settings: ModelSettings, own: Collection[str], where: str
) -> Learning:
    """The entry's options, with the space of its search filled in.

    Args:
        entry: as the study gives it, without the preset's own settings.
        own: the names that a plugin's function takes. An option of the same name is the function's.
    """
    given = {key: entry[key] for key in Learning.model_fields if key in entry and key not in own}
    learning = validate(Learning, given, where)
    if learning.seeds > 1 and not kind.seeded:
        raise InputError(
            f"{where}: this model draws nothing at random, so every seed is alike. Drop `seeds`."
        )
    if learning.row_weights != RowWeights() and not kind.weighs_rows:
        raise InputError(f"{where}: this model cannot weigh its rows. Drop `row_weights`.")
    if not (search := learning.search):
        return learning
    space = search.space or {key: span for key, span in settings.search_space().items() if key not in entry}
    if not space:
        raise InputError(
            f"{where}: search: there is nothing to search. Name the settings, as in "
            "space: {alpha: {low: 0.1, high: 100, log: true}, depth: [2, 4]}."
        )
    checked = _checked(space, settings, own, f"{where}: search.space")
    return learning.model_copy(update={"search": search.model_copy(update={"space": checked})})


def _checked(space: Space, settings: ModelSettings, own: Collection[str], where: str) -> Space:
    """Each value as its setting reads it, so that a range of a fractional setting is not taken as whole."""
    searchable = {*type(settings).model_fields, *own} - _FIXED

    def read(key: str, value: Any) -> Any:
        if key in own:
            return value
        changed = validate(type(settings), {**dict(settings), key: value}, where)
        if changed.in_label_units() != settings.in_label_units():
            raise InputError(f"{where}: a ranking objective cannot be tried beside others. List two models.")
        return changed.model_dump(mode="json")[key]

    checked: Space = {}
    for key, values in sorted(space.items()):
        if key not in searchable:
            hint = "List a model for each value." if key in _FIXED else suggest(key, searchable)
            raise InputError(f"{where}: '{key}' cannot be searched. {hint}")
        if isinstance(values, Range):
            checked[key] = Range(low=read(key, values.low), high=read(key, values.high), log=values.log)
        else:
            checked[key] = [read(key, value) for value in values]
    return checked
