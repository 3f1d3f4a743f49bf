"""The study file's schema."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from ml4t_assets.backtest.settings import BacktestSettings, Execution
from ml4t_assets.causal.settings import CausalSettings
from ml4t_assets.folds import FoldSettings, HoldoutSettings
from ml4t_assets.instruments.catalog import instrument_of, with_defaults
from ml4t_assets.market.calendar import Sample
from ml4t_assets.market.universe import UniverseRules
from ml4t_assets.settings import Settings
from ml4t_assets.study.default_menu import DEFAULT_MODELS
from ml4t_assets.study.files import BenchmarkEntry, FileEntry, OptionEntry, PriceEntry
from ml4t_assets.study.live_settings import Live

MAX_LABELS = 12
MAX_NAME = 80
Entry = str | dict[str, Any]


def plain_name(name: str) -> str:
    """Refuse a name that could not stand, as it is, in a path or an asset key."""
    if not re.fullmatch(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{MAX_NAME - 1}}}", name):
        raise ValueError(
            f"{name[:100]!r} cannot be a name. Use up to {MAX_NAME} letters, digits, _ and -, "
            f"such as '{plain_form(name)}'."
        )
    return name


def plain_form(text: str) -> str:
    """The nearest name that `plain_name` accepts."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:40] or "study"


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | dict) else given


def _no_holdout(given: Any) -> Any:
    return None if given is False or (isinstance(given, str) and given.lower() == "none") else given


Name = Annotated[str, AfterValidator(plain_name)]
Names = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Entries = Annotated[list[Entry], BeforeValidator(_listed, json_schema_input_type=Entry | list[Entry])]
Holdout = Annotated[
    HoldoutSettings | None,
    BeforeValidator(_no_holdout, json_schema_input_type=HoldoutSettings | Literal["none"] | None),
]


class Universe(UniverseRules):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    members: FileEntry | None = Field(None, description="Point-in-time membership: symbol, start, end.")
    symbols: list[str] = Field([], description="Use only these symbols of the price file.")
    max_symbols: int = Field(
        0, ge=0, description="Keep the names with the most rows before the holdout; 0 keeps all."
    )

    def rules(self) -> UniverseRules:
        return UniverseRules(**self.model_dump(include=set(UniverseRules.model_fields)))


class StudySpec(Settings):
    """A study. Only `name` and `prices` are required. Paths are relative to the file, and lengths count bars."""

    model_config = ConfigDict(coerce_numbers_to_str=True, title="ml4t-assets study")

    name: Name
    prices: PriceEntry = Field(description="A file, folder or glob of prices.")
    options: OptionEntry | None = Field(
        None, description="Option chains on those prices. The study then sells straddles."
    )
    corrections: FileEntry | None = Field(
        None, description="What each doubtful jump in the prices was: real, bad_print, split or new_security."
    )
    groups: FileEntry | None = Field(None, description="Each symbol's sector and the like, fixed or dated.")
    benchmark: BenchmarkEntry | None = Field(
        None, description="An index's prices or weights. By default, the eligible names in equal weights."
    )
    universe: Universe = Field(default_factory=Universe)
    labels: Names = Field(
        ["fwd_ret_5d"], min_length=1, max_length=MAX_LABELS, description="The first is primary."
    )
    execution: Execution = Field(default_factory=Execution)
    sample: Sample = Field("daily", description="The bars on which to decide.")
    features: Entries | None = Field(
        None, description="Built-in families, plugin features, {file: ...} and {name: ..., formula: ...}."
    )
    folds: FoldSettings = Field(default_factory=FoldSettings)
    holdout: Holdout = Field(default_factory=HoldoutSettings)
    models: Entries = Field(
        DEFAULT_MODELS,
        min_length=1,
        description="Families, presets, presets with changes, outside scores and ensembles.",
    )
    backtest: BacktestSettings = Field(default_factory=BacktestSettings)
    factors: FileEntry | None = Field(None, description="Factor returns by date, for attribution.")
    causal: CausalSettings | None = None
    live: Live = Field(default_factory=Live)
    plugins: Names = Field([], description="Python files with your own features, models and portfolio rules.")
    trusted: Names = Field(
        [], description="Features or scores to accept although they forecast implausibly well."
    )
    caveats: Names = Field([], description="What the report should say of the data.")
    data_class: Literal["REAL", "CONSTRUCTED"] = "REAL"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    seed: int = Field(42, ge=0, lt=2**31)

    @field_validator("execution", mode="before")
    @classmethod
    def _fill_at_the_close_without_lag(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("lag") == 0 and given.get("fill") == "open":
            return {**given, "fill": "close"}
        return given

    @model_validator(mode="before")
    @classmethod
    def _take_the_instruments_defaults(cls, given: Any) -> Any:
        return with_defaults(given)

    @model_validator(mode="after")
    def _check_labels_and_instrument(self) -> Self:
        instrument_of(self).check(self.labels, self.execution, self.backtest)
        for label in self.labels:
            if self.labels.count(label) > 1:
                raise ValueError(f"labels: '{label}' is listed twice.")
        return self
