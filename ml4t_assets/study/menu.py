"""From a study's `models` list to its configurations."""

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import ConfigDict, Field, PositiveFloat

from ml4t_assets.errors import InputError, suggest
from ml4t_assets.market.calendar import Sample
from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.kind import ModelKind
from ml4t_assets.models.learning import Learning
from ml4t_assets.models.preprocessing.targets import Target
from ml4t_assets.models.user_kinds import USER_KINDS
from ml4t_assets.risk.exposures import STYLES
from ml4t_assets.settings import Settings
from ml4t_assets.study.configs import Config, Ensemble, Scores, Signal, Trained
from ml4t_assets.study.files import FileEntry
from ml4t_assets.study.learning_entry import resolve_learning
from ml4t_assets.study.plugin_files import UserCode
from ml4t_assets.study.shipped import Preset, presets
from ml4t_assets.study.spec import Entry, Name, Names, StudySpec, plain_form
from ml4t_assets.study.validation import validate
from ml4t_resources.digests import digest

MAX_PREDICTION_SETS = 5000
# What a plugin's function is always given, by its role.
_SUPPLIED = {"estimator": (), "network": ("n_features",), "sequence_network": ("n_features", "lookback")}
# A plugin's function may have an argument of such a name, and is then given it in place of the option.
_OPTIONAL = {"neutral", *Learning.model_fields}


class _Options(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Name
    sample: Sample | None = None


class ModelOptions(_Options):
    """What any trained model accepts beside its own settings."""

    target: Target = Field("raw", description="Train on the label, or on its standing within the date.")
    features: Names = Field([], description="Patterns of the features to use; all if empty.")
    exclude: Names = Field([], description="Patterns of the features to leave out.")
    neutral: Names = Field([], description="Group columns, `beta` or styles to remove from the target.")


class ScoresEntry(_Options):
    scores: FileEntry


class SignalEntry(_Options):
    name: Name = Field("", description="By default the feature's name.")
    signal: str = Field(description="A feature of the study, to be traded as it is: the highest is bought.")


class EnsembleEntry(_Options):
    ensemble: Names = Field(min_length=1, description="Earlier configurations or families of this study.")
    weights: Literal["equal", "fitted"] | dict[str, PositiveFloat] = Field(
        "equal", description="`fitted` learns them from earlier folds. Or give one for each member."
    )


def resolve_menu(spec: StudySpec, plugins: Mapping[str, UserCode], origin: str) -> tuple[Config, ...]:
    """The study's configurations, each once, in the order listed."""
    menu = _Menu(spec, plugins)
    for position, entry in enumerate(spec.models):
        menu.add(entry, f"{origin}: models.{position}")
        if sum(len(config.checkpoints) for config in menu.configs.values()) > MAX_PREDICTION_SETS:
            raise InputError(
                f"{origin}: the menu has over {MAX_PREDICTION_SETS:,} checkpoints, the limit for a study. "
                "Raise checkpoint_every, or split the study."
            )
    configs = tuple(menu.configs.values())
    names = Counter(config.set_name(checkpoint) for config in configs for checkpoint in config.checkpoints)
    if clashes := [name for name, count in names.items() if count > 1 or name.endswith("_population")]:
        raise InputError(
            f"{origin}: the name '{clashes[0]}' is taken by a checkpoint or population. Use another."
        )
    if all(config.sample != spec.sample for config in configs):
        raise InputError(
            f"{origin}: no model uses the study's sample, '{spec.sample}', so none could be traded."
        )
    return configs


class _Menu:
    def __init__(self, spec: StudySpec, plugins: Mapping[str, UserCode]) -> None:
        self.sample, self.has_groups = spec.sample, spec.groups is not None
        self.plugins = {name: code for name, code in plugins.items() if code.plugin.role in USER_KINDS}
        self.presets = presets() | {name: Preset("plugin", {}) for name in self.plugins}
        self.families = {preset.family for preset in self.presets.values()}
        self.configs: dict[str, Config] = {}
        if taken := self.plugins.keys() & (presets().keys() | self.families):
            raise InputError(
                f"The plugin '{min(taken)}' has the name of a built-in model. Rename the function."
            )

    def add(self, entry: Entry, where: str) -> None:
        for config in self._expand(entry, where):
            known = self.configs.setdefault(config.name, config)
            if _meaning(known) != _meaning(config):
                raise InputError(
                    f"{where}: '{config.name}' is already listed with other settings. Give one a `name`."
                )

    def _expand(self, entry: Entry, where: str) -> Iterator[Config]:
        given = {"preset": entry} if isinstance(entry, str) else dict(entry)
        if "scores" in given:
            scores = validate(ScoresEntry, given, where)
            yield Scores(scores.name, "scores", scores.sample or self.sample, scores.scores)
        elif "signal" in given:
            signal = validate(SignalEntry, given, where)
            yield Signal(
                signal.name or plain_form(signal.signal),
                "signal",
                signal.sample or self.sample,
                signal.signal,
            )
        elif "ensemble" in given:
            yield self._ensemble(validate(EnsembleEntry, given, where), where)
        else:
            chosen = str(given.pop("family" if "family" in given else "preset", given.get("name")))
            if chosen in self.families:
                if "name" in given:
                    raise InputError(
                        f"{where}: a family keeps its presets' names. Use `preset`, or drop `name`."
                    )
                names = [name for name, preset in self.presets.items() if preset.family == chosen]
            elif chosen in self.presets:
                names = [chosen]
            else:
                hint = suggest(chosen, [*self.families, *self.presets])
                keys = "An entry needs `preset`, `family`, `signal`, `scores` or `ensemble`."
                raise InputError(
                    f"{where}: " + (keys if chosen == "None" else f"unknown model '{chosen}'. {hint}")
                )
            yield from (self._trained(name, given, where) for name in names)

    def _trained(self, preset: str, changes: dict[str, Any], where: str) -> Trained:
        family, settings = self.presets[preset]
        code = self.plugins.get(preset)
        model = code.plugin.role if code else settings["model"]
        kind = USER_KINDS[model] if code else KINDS[model]
        own = _own_settings(code, kind, changes, where) if code else set()
        known = {*ModelOptions.model_fields, *_OPTIONAL, *kind.settings.model_fields, *own}
        for key in sorted(changes.keys() - known, key=str):
            raise InputError(f"{where}: {preset} has no setting '{key}'. {suggest(str(key), known)}")

        other_sample = changes.get("sample", self.sample) != self.sample
        given = {"name": f"{preset}_{changes['sample']}" if other_sample else preset, **settings, **changes}
        options = validate(ModelOptions, _only(given, ModelOptions.model_fields.keys() - own), where)
        if not self.has_groups and (columns := [name for name in options.neutral if name not in STYLES]):
            raise InputError(
                f"{where}: neutral: '{columns[0]}' needs a `groups` file. Without one, the exposures are "
                f"{', '.join(STYLES)}."
            )
        valid = validate(kind.settings, _only(given, set(kind.settings.model_fields)), where)
        return Trained(
            name=options.name,
            family=family,
            sample=options.sample or self.sample,
            model=model,
            kind=kind,
            settings=valid,
            target=options.target,
            features=tuple(options.features),
            exclude=tuple(options.exclude),
            code=code.given(_only(given, own)) if code and _only(given, own) else code,
            arguments=_only(given, own),
            learning=resolve_learning(changes, kind, valid, own, where),
            neutral=tuple(sorted(set(options.neutral))),
        )

    def _ensemble(self, entry: EnsembleEntry, where: str) -> Ensemble:
        sample = entry.sample or self.sample
        earlier = [c for c in self.configs.values() if c.sample == sample and not isinstance(c, Ensemble)]
        for name in entry.ensemble:
            if name not in (known := {word for config in earlier for word in (config.name, config.family)}):
                raise InputError(f"{where}: '{name}' is not a model listed before it. {suggest(name, known)}")
        members = tuple(c for c in earlier if c.name in entry.ensemble or c.family in entry.ensemble)
        if isinstance(entry.weights, str):
            return Ensemble(entry.name, "ensemble", sample, members, entry.weights)
        names, total = [member.name for member in members], sum(entry.weights.values())
        if entry.weights.keys() != set(names):
            raise InputError(f"{where}: weights: give one for each member, and no other: {', '.join(names)}.")
        shares = tuple(entry.weights[name] / total for name in names)
        return Ensemble(entry.name, "ensemble", sample, members, shares)


def _only(given: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if key in keys}


def _own_settings(code: UserCode, kind: ModelKind, changes: Mapping[str, Any], where: str) -> set[str]:
    """The keys of an entry that go to the plugin's function."""
    supplied = _SUPPLIED[code.plugin.role]
    signature = inspect.signature(code.plugin.function)
    parameters = list(signature.parameters.values())[len(supplied) :]
    own = {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    options = {*ModelOptions.model_fields, *_OPTIONAL, *kind.settings.model_fields}
    if taken := own & {*options, "preset", "family", "model"} - _OPTIONAL:
        raise InputError(
            f"{where}: {code.name} has an argument '{min(taken)}', which is a setting of every such model. "
            "Rename the argument."
        )
    search = None if "search" in own else changes.get("search")
    searched = validate(Learning, {"search": search}, where).search if search else None
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        own |= {*changes, *(searched.space if searched else ())} - options
    try:
        signature.bind(*supplied, **_only(changes, own))
    except TypeError as error:
        call = ", ".join([*supplied, *_only(changes, own)])
        raise InputError(
            f"{where}: {code.name}({call}) cannot be called: {error}. Correct its arguments, or set them in the study."
        ) from None
    return own


def _meaning(config: Config) -> str:
    """Equal for two entries that ask for the same thing."""
    extra = (config.features, config.exclude, config.code) if isinstance(config, Trained) else vars(config)
    return digest([config.sample, config.describe(), repr(extra)])
