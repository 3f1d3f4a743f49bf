"""The built-in feature families: choosing them, planning their features and computing those."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from pydantic import Field, model_validator

from ml4t_assets.arrays import Floats
from ml4t_assets.errors import InputError, suggest
from ml4t_assets.features.engine import evaluate
from ml4t_assets.features.formula import Features, Formula
from ml4t_assets.features.inputs import FeatureInputs, available
from ml4t_assets.features.spacing import DAILY, TRADING_DAYS, Spacing
from ml4t_assets.findings import Finding
from ml4t_assets.settings import Settings

# Under two years of bars, a study's default families are those whose windows are short.
_LONG = ("momentum", "volatility", "trend", "ranks", "persistence", "seasonality", "peers")
_SHORT = ("reversal", "oscillators", "bar_shape", "price_volume", "liquidity")
# Each family is the module of that name in `families`; beside it are its settings and their defaults.
# A model's columns come in this order, however a study lists them, since their order can move a tree.
FAMILIES: Mapping[str, Mapping[str, Any]] = {
    **{family: {} for family in ("us_equities", "etfs", "fx", *_LONG, *_SHORT)},
    **{family: {} for family in ("alpha158", "recent_bars", "market", "yields", "dollar")},
    "garch": {"burn_in": 504, "refit": 63, "asymmetric": False},
    "hmm": {"burn_in": 756, "refit": 63, "source": "market"},
    "wasserstein": {"burn_in": 756, "refit": 63},
    "kalman": {"burn_in": 252, "refit": 63},
    "arima": {"burn_in": 252, "refit": 21},
    "fractional": {"d": 0.4},
    "fractional_etfs": {},
}
# A formula may read these families' features without the study listing them.
READABLE = (*_LONG, *_SHORT, "alpha158", "market", "yields", "dollar")


class FamilyChoice(Settings):
    """One entry of a study's `features` list: a family's name, or a mapping with its settings.

    A setting that the family does not have is None.
    """

    family: str
    burn_in: int | None = Field(None, ge=63)
    refit: int | None = Field(None, ge=1)
    asymmetric: bool | None = None
    source: str | None = None
    d: float | None = Field(None, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"family": given}
        if not isinstance(given, dict) or not isinstance(family := given.get("family"), str):
            return given
        if family not in FAMILIES:
            raise ValueError(f"unknown feature family '{family}'. {suggest(family, FAMILIES)}")
        defaults = FAMILIES[family]
        chosen = {key: value for key, value in given.items() if value is not None}
        for key in chosen:
            if key != "family" and key not in defaults:
                hint = suggest(str(key), defaults) if defaults else "It takes no settings."
                raise ValueError(f"the feature family '{family}' has no setting '{key}'. {hint}")
        return {**defaults, **chosen}


@dataclass(frozen=True)
class FeaturePlan:
    """The features that a study will have.

    Attributes:
        left_out: the features whose input the data lacks, one finding per set of missing inputs.
        families: the first family that has each feature.
    """

    formulas: Mapping[str, Formula]
    left_out: list[Finding]
    families: Mapping[str, str]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.formulas)


def default_families(n_bars: int, bars_per_year: int = TRADING_DAYS) -> list[FamilyChoice]:
    """Families that fit no model. Under two years of bars, only those whose windows are short."""
    families = _LONG + _SHORT if n_bars >= 2 * Spacing.of(bars_per_year).year else _SHORT
    return [FamilyChoice.model_validate(family) for family in families]


def in_order(choices: Iterable[FamilyChoice]) -> list[FamilyChoice]:
    """The families in the order of a model's columns."""
    return sorted(choices, key=lambda choice: (list(FAMILIES).index(choice.family), choice.model_dump_json()))


def readable_features(spacing: Spacing) -> Features:
    """The built-in features that a formula may read whether or not its study lists them."""
    choices = [FamilyChoice.model_validate(family) for family in READABLE]
    return {name: formula for choice in choices for name, formula in _family(choice, spacing).items()}


def plan_features(
    choices: Iterable[FamilyChoice],
    fields: frozenset[str],
    symbols: tuple[str, ...],
    series: frozenset[str] = frozenset(),
    spacing: Spacing = DAILY,
) -> FeaturePlan:
    """Resolve the chosen families against what the data has. Nothing is computed."""
    present = available(fields, symbols, series)
    formulas: Features = {}
    lacking: dict[frozenset[str], list[str]] = defaultdict(list)
    merged, owners = _merge(in_order(choices), spacing)
    for name, formula in merged.items():
        if missing := formula.needs - present:
            lacking[missing].append(name)
        else:
            formulas[name] = formula
    findings = [_left_out(missing, names) for missing, names in lacking.items()]
    return FeaturePlan(formulas, findings, owners)


def compute_features(
    plan: FeaturePlan, inputs: FeatureInputs, since: int = 0
) -> Iterator[tuple[str, Floats]]:
    """Each planned feature with its read-only (dates, symbols) matrix from bar `since` on. None is infinite."""
    return evaluate(plan.formulas, inputs, since)


def family_module(choice: FamilyChoice) -> str:
    return f"ml4t_assets.features.families.{choice.family}"


def _family(choice: FamilyChoice, spacing: Spacing) -> Features:
    settings = {key: getattr(choice, key) for key in FAMILIES[choice.family]}
    features: Features = import_module(family_module(choice)).features(spacing, **settings)
    return features


def _merge(choices: list[FamilyChoice], spacing: Spacing) -> tuple[Features, dict[str, str]]:
    merged: Features = {}
    owners: dict[str, str] = {}
    for choice in choices:
        for name, formula in _family(choice, spacing).items():
            owner = owners.setdefault(name, choice.family)
            if merged.setdefault(name, formula) != formula:
                raise InputError(
                    f"The entries '{owner}' and '{choice.family}' under `features` define '{name}' in "
                    "different ways. Keep one of the two."
                )
    return merged, owners


def _left_out(missing: frozenset[str], names: list[str]) -> Finding:
    count = "1 feature is" if len(names) == 1 else f"{len(names)} features are"
    shown = ", ".join(names[:6]) + (" and others" if len(names) > 6 else "")
    lacking = " and ".join(", ".join(sorted(missing)).rsplit(", ", 1))
    message = f"{count} left out because the data lacks {lacking}: {shown}."
    return Finding("features_left_out", len(names), message)
