"""The options that change how any model learns. Importing this loads no numerical library."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ml4t_assets.settings import Settings


class Range(Settings):
    """The numbers from `low` to `high`. If both are whole, so are the values tried."""

    low: int | float
    high: int | float
    log: bool = Field(False, description="Give each power of ten the same chance.")

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high}).")
        if self.log and self.low <= 0:
            raise ValueError(f"a range with `log` needs a low above 0, not {self.low}.")
        return self


Space = dict[str, Range | Annotated[list[Any], Field(min_length=1)]]


class Search(Settings):
    """Choose settings anew on each fold, by rank IC on the last blocks of its training window."""

    trials: int = Field(20, ge=2, le=1000, description="Settings to try. The model's own are the first.")
    space: Space = Field({}, description="For each setting, a list of choices or {low, high, log}.")
    inner_blocks: int = Field(2, ge=1, le=20, description="Blocks to test on.")
    block_dates: int = Field(126, ge=1, description="Dates in a block.")


class RowWeights(Settings):
    """How much each training row counts."""

    half_life: float | None = Field(None, ge=1, description="A row this many dates older counts half.")
    difficulty: int = Field(0, ge=0, le=10, description="Further fits, each on the rows that were hardest.")


class Learning(Settings):
    """What a model's entry may add to its own settings."""

    search: Search | None = None
    row_weights: RowWeights = Field(default_factory=RowWeights)
    seeds: int = Field(1, ge=1, le=100, description="Fit with this many seeds, and average the forecasts.")

    def describe(self) -> dict[str, Any]:
        """Those that are in use. An unused one must stay out, or it would rename every earlier trial."""
        unused = Learning()
        return self.model_dump(mode="json", include={key for key, on in self if on != getattr(unused, key)})

    def fits(self) -> int:
        """How many fitted models the forecast averages."""
        return self.seeds * (1 + self.row_weights.difficulty)
