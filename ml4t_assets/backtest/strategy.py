"""How scores become positions: one candidate's rule, with all that it needs to be run again."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from ml4t_assets.backtest.decisions import holding_bars
from ml4t_assets.errors import suggest
from ml4t_assets.market.calendar import Period
from ml4t_assets.optimiser.settings import OptimiserSettings
from ml4t_assets.settings import Settings

ALLOCATOR_WORDS = {
    "equal": "equal weights",
    "score_weighted": "weighted by score",
    "inverse_vol": "inverse volatility",
    "risk_parity": "risk parity",
    "mvo_ledoit_wolf": "mean-variance weights",
    "hrp": "hierarchical risk parity",
    "conformal_weighted": "weighted by forecast precision",
}
OVERLAY_GRIDS: dict[str, list[float]] = {
    "stop_loss": [0.03, 0.05, 0.1, 0.15],
    "trailing_stop": [0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2],
    "time_exit": [10, 20, 40],
}


def _known_allocator(name: str) -> str:
    if name not in ALLOCATOR_WORDS:
        raise ValueError(f"unknown allocator '{name}'. {suggest(name, ALLOCATOR_WORDS)}")
    return name


AllocatorName = Annotated[str, AfterValidator(_known_allocator)]
Count = Annotated[int, Field(ge=1)]
Window = Annotated[int, Field(ge=10)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Quantile = Annotated[float, Field(gt=0, le=0.5)]
Share = Annotated[float, Field(gt=0, le=1)]


def optional(default: Any = None, **limits: Any) -> Any:
    """A field that is left out of the JSON while it has its default, so that it counts no trial again."""
    return Field(default=default, exclude_if=lambda value: value == default, **limits)


class Overlay(Settings):
    """One rule that closes a position between rebalances."""

    stop_loss: Fraction | None = None
    trailing_stop: Fraction | None = None
    time_exit: Count | None = None

    @model_validator(mode="after")
    def _require_one_rule(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError(f"an overlay sets exactly one of {', '.join(OVERLAY_GRIDS)}.")
        return self

    def describe(self) -> str:
        if self.stop_loss:
            return f"{_percent(self.stop_loss)} stop-loss"
        if self.trailing_stop:
            return f"{_percent(self.trailing_stop)} trailing stop"
        return f"exit after {_bars(self.time_exit or 0)}"


class PluginCall(Settings):
    """The name of a `@portfolio` function, and the settings that it is called with."""

    name: str
    settings: dict[str, JsonValue] = Field(default_factory=dict)


class Strategy(Settings):
    """How scores become positions.

    Attributes:
        quantile: the share of the names on each side.
        hold_until: a name is kept until it falls out of this many of the best.
        swap: the most names that a decision replaces.
        tranches: the book is the average of this many, which decide in turn.
        neutral: the groups and factors that are taken out of the scores first.
        max_weight: the largest size of one name.
        schedule: its own `rebalance`, in place of the study's.
        sells_the_best: its instrument is sold short on the best names. It follows from `instrument`.
    """

    portfolio: Literal["top_k", "quantile", "demeaned", "equal_weight", "optimiser", "plugin"] = "top_k"
    top_k: Count | None = None
    quantile: Quantile | None = None
    long_short: bool = False
    allocator: AllocatorName = "equal"
    allocator_window: Window = 63
    overlay: Overlay | None = None
    instrument: Literal["shares", "straddles"] = "shares"
    hold_until: Count | None = optional()
    swap: Count | None = optional()
    tranches: Count = optional(1)
    neutral: tuple[str, ...] = optional(())
    max_weight: Share | None = optional()
    schedule: Count | Period | None = optional()
    optimiser: OptimiserSettings | None = optional()
    plugin: PluginCall | None = optional()
    sells_the_best: bool = Field(default=False, exclude=True)

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        for key in ("top_k", "quantile", "optimiser", "plugin"):
            if (self.portfolio == key) != (getattr(self, key) is not None):
                raise ValueError(f"set '{key}' if, and only if, the portfolio is '{key}'.")
        if (self.hold_until or self.swap) and not self.top_k:
            raise ValueError("hold_until and swap belong to the top_k rule.")
        if self.hold_until and self.top_k and self.hold_until < self.top_k:
            raise ValueError(f"hold_until must be at least k, {self.top_k}; got {self.hold_until}.")
        if self.swap and self.top_k and self.swap > self.top_k:
            raise ValueError(f"swap must be at most k, {self.top_k}; got {self.swap}.")
        if bool(self.hold_until) + bool(self.swap) + (self.tranches > 1) > 1:
            raise ValueError("hold_until, swap and tranches are three ways to trade less. Set one of them.")
        if self.allocator != "equal" and not self.takes(self.allocator):
            raise ValueError(f"this portfolio cannot be sized by '{self.allocator}': remove the allocator.")
        return self

    @property
    def picks_names(self) -> bool:
        """Whether it holds the names with the best scores."""
        return self.portfolio in ("top_k", "quantile")

    @property
    def sees_holdings(self) -> bool:
        """Whether its targets depend on what it holds."""
        return bool(self.hold_until or self.swap or self.optimiser or self.plugin)

    @property
    def needs_risk_model(self) -> bool:
        return bool(self.optimiser or self.neutral)

    @property
    def long_only(self) -> bool:
        """Whether it is measured against the benchmark. A book with shorts is measured against cash."""
        return not (self.long_short or self.portfolio == "demeaned" or self.sells_the_best)

    def takes(self, allocator: str) -> bool:
        """Whether that allocator can size its names. The conformal one sizes a whole history at once."""
        return (
            self.picks_names and not self.swap and not (self.hold_until and allocator == "conformal_weighted")
        )

    def rebalance(self, usual: int | Period, bars_per_year: int) -> int | Period:
        """How often it decides, where other strategies decide every `usual`."""
        every = self.schedule or usual
        if self.tranches == 1:
            return every
        return max(round(holding_bars(every, 1, bars_per_year) / self.tranches), 1)

    def describe(self) -> str:
        """The strategy in plain words."""
        every = (
            self.schedule.replace("_", " ") if isinstance(self.schedule, str) else _bars(self.schedule or 0)
        )
        clauses = (
            self._rule_words(),
            self.hold_until and f"held while in the best {self.hold_until}",
            self.swap and f"at most {self.swap} swapped a decision",
            self.tranches > 1 and f"in {self.tranches} staggered tranches",
            self.neutral and f"scores neutral to {' and '.join(self.neutral)}",
            self.max_weight and f"at most {_percent(self.max_weight)} a name",
            self.schedule and f"every {every.removeprefix('1 ')}",
            self.overlay and self.overlay.describe(),
        )
        return ", ".join(clause for clause in clauses if isinstance(clause, str))

    def _rule_words(self) -> str:
        if self.optimiser:
            return self.optimiser.describe(self.long_short)
        if self.plugin:
            given = ", ".join(f"{key}={value}" for key, value in self.plugin.settings.items())
            return f"{self.plugin.name}({given})" if given else self.plugin.name
        if self.picks_names:
            size = _percent(self.quantile) if self.quantile else self.top_k
            short = f", short the bottom {size}" if self.long_short else ""
            sizing = "" if self.swap else f", {ALLOCATOR_WORDS[self.allocator]}"
            return f"long the top {size}{short}{sizing}"
        if self.portfolio == "demeaned":
            return "long and short in proportion to demeaned scores"
        return "every eligible name, equal weights"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _bars(count: int) -> str:
    return f"{count} bar{'' if count == 1 else 's'}"
