"""A study as its file defines it, before any data is read."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ml4t_assets.backtest.entries import BUILT_IN_RULES
from ml4t_assets.errors import InputError, MissingDataError, suggest
from ml4t_assets.features.catalog import FAMILIES, READABLE, FamilyChoice, default_families, family_module
from ml4t_assets.features.text.entry import NamedFormula
from ml4t_assets.instruments.catalog import instrument_of
from ml4t_assets.instruments.protocol import Instrument
from ml4t_assets.market.calendar import Sample
from ml4t_assets.study.configs import Config, Scores, Trained
from ml4t_assets.study.files import DataFile, FeatureFile
from ml4t_assets.study.menu import resolve_menu
from ml4t_assets.study.plugin_files import UserCode, load_all, portfolio_plugin
from ml4t_assets.study.shipped import shipped_studies
from ml4t_assets.study.spec import StudySpec
from ml4t_assets.study.validation import validate
from ml4t_assets.study.yaml_text import parse_yaml

DEFAULT_DATA_FOLDER = "data"


@dataclass(frozen=True, eq=False)
class Definition:
    """A valid study with its menu and its feature list resolved.

    Attributes:
        folder: what its paths are relative to.
        families: None if the study leaves the built-in features to be fitted to the data.
        file: the study file, if it came from one.
        experiment: what overrides changed in that file, unless they made it a study of another name.
    """

    spec: StudySpec
    folder: Path
    configs: tuple[Config, ...]
    families: tuple[FamilyChoice, ...] | None
    feature_files: tuple[FeatureFile, ...]
    expressions: tuple[UserCode, ...]
    formulas: tuple[NamedFormula, ...]
    portfolios: Mapping[str, UserCode]
    instrument: Instrument
    preview: bool = False
    file: Path | None = None
    experiment: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def samples(self) -> list[Sample]:
        """The study's own sample, then any other that a model uses."""
        return list(dict.fromkeys([self.spec.sample, *(config.sample for config in self.configs)]))

    @property
    def has_networks(self) -> bool:
        return any(isinstance(config, Trained) and config.kind.neural for config in self.configs)

    def groups(self) -> dict[tuple[str, Sample], list[Config]]:
        """The configurations by family and sample. Each group is one population on each label."""
        groups: dict[tuple[str, Sample], list[Config]] = {}
        for config in self.configs:
            groups.setdefault((config.family, config.sample), []).append(config)
        return groups

    def group_name(self, family: str, sample: Sample) -> str:
        return family if sample == self.spec.sample else f"{family}_{sample}"

    def files(self) -> dict[str, DataFile]:
        """Every data file, by its role. A role is a kind of table, with a suffix if there can be several."""
        files = {
            "prices": self.spec.prices,
            "options": self.spec.options,
            "corrections": self.spec.corrections,
            "groups": self.spec.groups,
            "benchmark": self.spec.benchmark,
            "members": self.spec.universe.members,
            "factors": self.spec.factors,
        }
        files |= {f"features:{number}": file for number, file in enumerate(self.feature_files)}
        files |= {
            f"scores:{config.name}": config.file for config in self.configs if isinstance(config, Scores)
        }
        return {role: file for role, file in files.items() if file}

    def feature_modules(self) -> list[str]:
        """The modules of the built-in families that it uses, or may be given by default, and of its instrument."""
        families = [family_module(choice) for choice in self.families or default_families(sys.maxsize)]
        # A formula or a plugin may read a built-in feature that the study does not list.
        unlisted = READABLE if self.formulas or self.expressions else ()
        families += [family_module(FamilyChoice(family=family)) for family in unlisted]
        return [*families, *self.instrument.dataset_modules]

    def path(self, text: str) -> Path:
        """Where a path in the study points."""
        return _resolve(text, self.folder)


def load_study(study: str | Path, overrides: Sequence[str] | Mapping[str, Any] = ()) -> Definition:
    """Read a study file, or the shipped study of that name, and apply `key.path=value` overrides."""
    path, shipped = Path(study).expanduser(), shipped_studies()
    folder = path.parent.resolve()
    if not path.is_file():
        if str(study) not in shipped:
            raise InputError(
                f"'{study}' is neither a study file nor a shipped study. {suggest(str(study), shipped)}"
            )
        path, folder = shipped[str(study)], Path.cwd()
    document = parse_yaml(path.read_bytes(), str(study))
    if not isinstance(document, dict):
        raise InputError(
            f"{study} is not a study: it must be a YAML mapping with at least `name` and `prices`."
        )
    changes = list(overrides.items() if isinstance(overrides, Mapping) else map(_parse_override, overrides))
    changed = document
    for key, value in changes:
        changed = _with_value(changed, key.split("."), value, key)
    is_experiment = changed != document and changed.get("name") == document.get("name")
    return replace(
        define(validate(StudySpec, changed, str(study)), folder, str(study)),
        file=path.resolve(),
        experiment=tuple(f"{key}={value!r}" for key, value in changes if is_experiment),
    )


def define(spec: StudySpec, folder: Path, origin: str) -> Definition:
    """Load a study's plugins and resolve its `models` and `features`."""
    plugins = load_all(_resolve(file, folder) for file in spec.plugins)
    offered = {name: code for name, code in plugins.items() if code.plugin.role.endswith("feature")}
    families, files, formulas, listed = [], [], [], set()
    for position, entry in enumerate(spec.features or []):
        where = f"{origin}: features.{position}"
        if isinstance(entry, dict) and ("formula" in entry or entry.keys() == {"name"}):
            formulas.append(validate(NamedFormula, entry, where))
        elif isinstance(entry, dict) and "family" not in entry:
            files.append(validate(FeatureFile, entry, where))
        elif isinstance(entry, str) and entry in offered:
            listed.add(entry)
        elif isinstance(entry, str) and entry not in FAMILIES:
            hint = (
                f"Write a file as {{file: {entry}}}."
                if "." in entry
                else suggest(entry, [*FAMILIES, *offered])
            )
            raise InputError(f"{where}: unknown feature family '{entry}'. {hint}")
        else:
            families.append(validate(FamilyChoice, entry, where))
    instrument = instrument_of(spec)
    if spec.features is None:
        families += map(FamilyChoice.model_validate, instrument.default_families)
    return Definition(
        spec=spec,
        folder=folder,
        configs=resolve_menu(spec, plugins, origin),
        families=None if spec.features is None and not families else tuple(families),
        feature_files=tuple(sorted(files, key=lambda each: each.file)),
        expressions=tuple(code for name, code in offered.items() if not listed or name in listed),
        formulas=tuple(sorted(formulas, key=lambda each: each.name)),
        portfolios=dict(_portfolio_plugins(spec, plugins)),
        instrument=instrument,
    )


def _portfolio_plugins(spec: StudySpec, plugins: Mapping[str, UserCode]) -> Iterator[tuple[str, UserCode]]:
    """Each function that a rule names, versioned with the settings of every rule that names it."""
    arguments: dict[str, dict[str, Any]] = {}
    for number, strategy in enumerate(spec.backtest.baselines()):
        if rule := strategy.plugin:
            from ml4t_assets.backtest.rules.plugin import plugin_arguments

            function = portfolio_plugin(rule.name, plugins, BUILT_IN_RULES).plugin.function
            plugin_arguments(function, rule)  # It refuses a setting that the function lacks.
            texts = {
                f"{number}.{key}": value for key, value in rule.settings.items() if isinstance(value, str)
            }
            arguments.setdefault(rule.name, {}).update(texts)
    return ((name, plugins[name].given(texts)) for name, texts in arguments.items())


def _resolve(text: str, folder: Path) -> Path:
    def expand(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name == "ML4T_DATA":
            return str(Path(os.environ.get(name) or DEFAULT_DATA_FOLDER).expanduser().resolve())
        if name not in os.environ:
            raise MissingDataError(
                f"The path {text} uses ${name}, which is not set. Set it, or change the path."
            )
        return os.environ[name]

    return folder / Path(re.sub(r"^\$(\w+)|\$\{(\w+)\}", expand, text)).expanduser()


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key:
        raise InputError(f"--set {text}: write key.path=value, as in --set folds.count=4.")
    return key.strip(), parse_yaml(value, f"--set {key}")


def _with_value(node: Any, keys: list[str], value: Any, path: str) -> Any:
    """A copy of `node` with the value at `keys`. A bare file or preset name grows into its long form."""
    if not keys:
        return value
    key, *rest = keys
    if isinstance(node, list):
        if not key.isdecimal() or int(key) >= len(node):
            raise InputError(
                f"--set {path}: '{key}' is not a position in a list of {len(node)}, counted from 0."
            )
        return [
            _with_value(item, rest, value, path) if place == int(key) else item
            for place, item in enumerate(node)
        ]
    if not isinstance(node, dict):
        short_form = {"models": "preset", "features": "family"}.get(path.partition(".")[0], "file")
        node = {short_form: node} if isinstance(node, str) and node != "none" else {}
    return {**node, key: _with_value(node.get(key), rest, value, path)}
