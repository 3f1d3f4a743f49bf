"""The entries of a study that name a data file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ml4t_assets.instruments.straddles.settings import SpreadSweep, StraddleRules, StraddleTerms
from ml4t_assets.market.reading.settings import FeatureLayout, Layout


class DataFile(Layout):
    """A file, folder or glob, and the settings that say how to read it if it is ambiguous."""

    file: str = Field(min_length=1, description="Relative to the study. $VARIABLES are expanded.")

    def layout(self) -> Layout:
        return Layout(**self.model_dump(include=set(Layout.model_fields)))


class PriceFile(DataFile):
    tickers: list[str] = Field([], description="What `ml4t download` fetches into the file.")


class FeatureFile(FeatureLayout, DataFile):
    """Each numeric column is a feature, joined as of the date on which it was known."""

    max_age: int | None = Field(
        None,
        ge=0,
        description="Further bars for which a value stands. If unset, until the next is long overdue.",
    )

    def layout(self) -> FeatureLayout:
        return FeatureLayout(**self.model_dump(include=set(FeatureLayout.model_fields)))


class BenchmarkFile(DataFile):
    """An index's prices (`symbol` picks it in a larger file), or its weights by date."""

    holds: Literal["prices", "weights"] = Field(
        "prices", description="`{weights: FILE}` is short for `{file: FILE, holds: weights}`."
    )


class WeightsFile(Layout):
    """The short form of a benchmark's weights."""

    weights: str = Field(min_length=1, description="A file of timestamp, symbol and weight.")


class OptionFile(SpreadSweep, StraddleTerms, StraddleRules, DataFile):
    """Option chains, which straddle to take from them, and the terms on which it is sold."""

    def rules(self) -> StraddleRules:
        return StraddleRules(**self.model_dump(include=set(StraddleRules.model_fields)))

    def terms(self) -> StraddleTerms:
        return StraddleTerms(**self.model_dump(include=set(StraddleTerms.model_fields)))

    def sweep(self) -> SpreadSweep:
        return SpreadSweep(**self.model_dump(include=set(SpreadSweep.model_fields)))


def _from_path(given: Any) -> Any:
    return {"file": given} if isinstance(given, str) else given


def _from_weights(given: Any) -> Any:
    if not isinstance(given, dict) or "weights" not in given:
        return _from_path(given)
    if "file" in given:
        raise ValueError("give either `file`, for an index's prices, or `weights`.")
    rest = {key: value for key, value in given.items() if key != "weights"}
    weights = _from_path(given["weights"])
    return rest | (weights if isinstance(weights, dict) else {"file": weights}) | {"holds": "weights"}


BenchmarkEntry = Annotated[
    BenchmarkFile, BeforeValidator(_from_weights, json_schema_input_type=str | BenchmarkFile | WeightsFile)
]
FileEntry = Annotated[DataFile, BeforeValidator(_from_path, json_schema_input_type=str | DataFile)]
OptionEntry = Annotated[OptionFile, BeforeValidator(_from_path, json_schema_input_type=str | OptionFile)]
PriceEntry = Annotated[PriceFile, BeforeValidator(_from_path, json_schema_input_type=str | PriceFile)]
