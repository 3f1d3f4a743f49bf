"""How orders are filled, what they cost, and which strategies a study tries."""

from collections.abc import Sequence
from datetime import date
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from ml4t_assets.backtest.entries import Optimised, Portfolio, TopK, as_list
from ml4t_assets.backtest.strategy import (
    ALLOCATOR_WORDS,
    OVERLAY_GRIDS,
    AllocatorName,
    Count,
    Fraction,
    Overlay,
    Quantile,
    Share,
    Strategy,
    Window,
    optional,
)
from ml4t_assets.errors import suggest
from ml4t_assets.market.calendar import Period
from ml4t_assets.settings import Settings

__all__ = [
    "ALLOCATOR_WORDS",
    "OVERLAY_GRIDS",
    "BacktestSettings",
    "Costs",
    "Execution",
    "Overlay",
    "Strategy",
]

# By default a name bought in the best tenth is sold out of the best three tenths.
BAND_WIDTH = 3


class Execution(Settings):
    """Orders decided on a close fill `lag` bars later, at that bar's close or open."""

    lag: int = Field(default=1, ge=0)
    fill: Literal["close", "open"] = "close"

    @model_validator(mode="after")
    def _refuse_look_ahead(self) -> Self:
        if self.lag == 0 and self.fill == "open":
            raise ValueError(
                "lag 0 with fill 'open' would trade before the close that it decides on. "
                "Use lag 1, or fill 'close'."
            )
        return self


class Costs(Settings):
    """What trading and holding cost. Amounts of money are in the prices' currency, on raw prices.

    Attributes:
        cost_bps: basis points of traded value, on each side.
        buy_bps, sell_bps: replace `cost_bps` on that side.
        cost_bps_by_era: replaces those from each date on.
        cost_bps_by_symbol: replaces all of them, by symbol or by a pattern such as `XL*`.
        borrow_bps: a year, on the value of short positions.
        financing_bps: a year, on negative cash.
        impact: a trade pays `impact × daily sd × √(value / daily dollar volume)` of its value.
        min_trade: smaller orders are dropped, unless they close a position.
        min_fee: the least that a trade pays in basis points and commission together.
        interest_bps: a year, earned on positive cash. Sharpe ratios are then net of this rate.
        max_volume_share: the most of a bar's volume that an order may take. The rest waits.
        price_limit: no purchase on a rise, nor sale on a fall, of this size.
    """

    cost_bps: NonNegativeFloat = 10.0
    cost_bps_by_era: dict[date, NonNegativeFloat] = Field(default_factory=dict)
    cost_bps_by_symbol: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    commission_per_share: NonNegativeFloat = 0.0
    half_spread: NonNegativeFloat = 0.0
    half_spread_by_symbol: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    borrow_bps: NonNegativeFloat = 0.0
    financing_bps: NonNegativeFloat = 0.0
    impact: NonNegativeFloat = 0.0
    capital: PositiveFloat = 1e6
    whole_shares: bool = False
    min_trade: NonNegativeFloat = 0.0
    buy_bps: NonNegativeFloat | None = optional()
    sell_bps: NonNegativeFloat | None = optional()
    min_fee: NonNegativeFloat = optional(0.0)
    interest_bps: NonNegativeFloat = optional(0.0)
    max_volume_share: Share | None = optional()
    price_limit: Fraction | None = optional()

    def flat(self, *, cost_bps: float = 0.0, half_spread: float = 0.0) -> "Costs":
        """One level in place of every per-trade cost, impact included. Carry and limits on trading stay."""
        kept = {"borrow_bps", "financing_bps", "capital", "whole_shares", "min_trade"}
        kept |= {"interest_bps", "max_volume_share", "price_limit"}
        return Costs(cost_bps=cost_bps, half_spread=half_spread, **self.model_dump(include=kept))

    def for_benchmark(self) -> "Costs":
        """What equal weights pay. A fee or a cap on each of their many small orders would flatter every rival."""
        return self.model_copy(update={"min_fee": 0.0, "max_volume_share": None})


class BacktestSettings(Costs):
    """A study's `backtest:` block.

    Attributes:
        rebalance: bars between decisions, rounded to whole scored dates, or a calendar period. None is the
            label's horizon.
        portfolios: candidates, each a rule with its settings. None is a top k with a band and the optimiser,
            unless `top_k`, `quantiles`, `demeaned` or `allocators` is set.
        top_k: None is fitted to the number of names, unless there are `portfolios`.
        max_weight: the largest size of one name, in every candidate that does not set its own.
        select_by: what the candidates compete on.
        optimiser_presets: how many presets, those with the highest IC, the optimiser trades beside other rules.
        allocation_presets: how many of a label's best presets try the allocators.
        overlay_presets: how many of a label's best strategies try the overlays.
        capacity: levels of capital at which the selected strategy is run again.
    """

    rebalance: Count | Period | None = None
    portfolios: list[Portfolio] | None = None
    top_k: list[Count] | None = None
    quantiles: list[Quantile] = Field(default_factory=list)
    demeaned: bool = False
    long_short: bool = False
    allocators: list[AllocatorName] = Field(default_factory=list)
    allocator_window: Window = 63
    max_weight: Share | None = None
    select_by: Literal["information_ratio", "sharpe"] = "information_ratio"
    overlays: list[Overlay] = Field(default_factory=list)
    optimiser_presets: Count = 2
    allocation_presets: Count = 10
    overlay_presets: Count = 1
    cost_sweep_bps: list[NonNegativeFloat] = Field(
        default=[0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 50], validate_default=True
    )
    half_spread_sweep: list[NonNegativeFloat] = Field(default=[0.0, 0.005, 0.01, 0.025, 0.05, 0.1])
    capacity: list[PositiveFloat] = Field(default=[1e5, 1e6, 1e7, 1e8, 1e9])

    @field_validator("portfolios", "top_k", "quantiles", "allocators", mode="before")
    @classmethod
    def _accept_one(cls, given: Any) -> Any:
        return given if given is None else as_list(given)

    @field_validator("overlays", mode="before")
    @classmethod
    def _expand_grids(cls, given: Any) -> list[Any]:
        return [overlay for entry in as_list(given) for overlay in _overlays(entry)]

    @field_validator("top_k", "quantiles", "allocators", "overlays")
    @classmethod
    def _drop_repeats(cls, given: list[Any] | None) -> list[Any] | None:
        return given and list(dict.fromkeys(given))

    @model_validator(mode="after")
    def _require_a_portfolio(self) -> Self:
        if self.top_k == [] and not self.quantiles and not self.demeaned and not self.portfolios:
            raise ValueError("there is no portfolio to test. Set portfolios, top_k, quantiles or demeaned.")
        return self

    def costs(self) -> Costs:
        return Costs(**self.model_dump(include=set(Costs.model_fields)))

    def fitted(self, sizes: Sequence[int]) -> Self:
        """With the candidates that it leaves to be fitted. `sizes` are the values of k that suit the data."""
        if self.has_default_candidates:
            band = TopK(rule="top_k", k=sizes[0], hold_until=BAND_WIDTH * sizes[0])
            # The optimiser trades only when a trade pays, so it loses nothing by looking at every new score.
            optimised = Optimised(rule="optimiser", rebalance=None if self.rebalance else 1)
            return self.model_copy(update={"portfolios": [band, optimised]})
        if self.top_k is None and not self.portfolios:
            return self.model_copy(update={"top_k": list(sizes)})
        return self

    @property
    def has_default_candidates(self) -> bool:
        listed = self.quantiles or self.demeaned or self.allocators
        return self.portfolios is None and self.top_k is None and not listed

    def without_optimiser(self) -> Self:
        """The same other candidates, even once `allocators` are dropped too, without those listed for the optimiser."""
        if self.portfolios:
            others = [entry for entry in self.portfolios if not isinstance(entry, Optimised)]
            return self.model_copy(update={"portfolios": others, "top_k": self.top_k or []})
        return self.model_copy(update={"portfolios": []}) if self.allocators else self

    def baselines(self) -> list[Strategy]:
        """The candidates as the study lists them, each once, before any allocator or overlay is tried."""
        shared: dict[str, Any] = self.model_dump(include={"long_short", "allocator_window", "max_weight"})
        listed = [
            *(Strategy(top_k=k, **shared) for k in self.top_k or []),
            *(Strategy(portfolio="quantile", quantile=share, **shared) for share in self.quantiles),
            *([Strategy(portfolio="demeaned", long_short=True, max_weight=self.max_weight)] * self.demeaned),
            *(entry.strategy(**shared) for entry in self.portfolios or []),
        ]
        return list({strategy.model_dump_json(): strategy for strategy in listed}.values())


def _overlays(entry: Any) -> list[Any]:
    """A bare name stands for its whole grid, and a list of levels for one overlay each."""
    if isinstance(entry, str):
        if entry not in OVERLAY_GRIDS:
            raise ValueError(f"unknown overlay '{entry}'. {suggest(entry, OVERLAY_GRIDS)}")
        entry = {entry: OVERLAY_GRIDS[entry]}
    if isinstance(entry, dict) and len(entry) == 1:
        return [{rule: level} for rule, levels in entry.items() for level in as_list(levels)]
    return [entry]
