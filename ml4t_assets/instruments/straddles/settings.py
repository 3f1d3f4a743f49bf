"""The `options:` block of a study: which straddle is sold, and on what terms."""

import re
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from ml4t_assets.labels.forward_return import horizon_of
from ml4t_assets.settings import Settings

TO_EXPIRY = "ret_to_expiry"
Days = Annotated[int, Field(ge=1, le=400)]
Share = Annotated[float, Field(ge=0, le=1)]


class VolatilityModel(Settings):
    """The refit schedule of the stochastic-volatility features."""

    burn_in: int = Field(252, ge=63)
    refit: PositiveInt = 63


class StraddleRules(Settings):
    """Whatever decides a straddle study's rows, features and labels."""

    days: tuple[Days, Days] = Field((25, 35), description="The fewest and most calendar days to expiry.")
    delta: tuple[Share, Share] = Field((0.35, 0.65), description="The range of each leg's absolute delta.")
    strike_gap: Share = Field(
        0, description="How far the call's strike may lie above the put's, as a share of the spot."
    )
    min_bid: NonNegativeFloat = Field(0.01, description="Each leg's bid must be at least this.")
    max_spread: float = Field(0.3, gt=0, description="Each leg's spread over its mid must be at most this.")
    assumed_spread: Share | None = Field(
        None, description="Where there is no quote, take the close as the mid, with this spread over it."
    )
    contract: Literal["decision", "fill"] = Field(
        "decision", description="Sell the pair of the decision day, or choose again on the day of the fill."
    )
    marking: Literal["quotes", "model"] = Field(
        "quotes",
        description="On a day without a price, keep the last mark, or value the leg by Black-Scholes.",
    )
    rate: float = Field(0, ge=-0.1, le=0.5, description="The interest rate in Black-Scholes: 0.05 is 5%.")
    infer_splits: bool = Field(True, description="Without an adjusted close, tell splits from the prices.")
    stochastic_vol: VolatilityModel | None = Field(
        default_factory=VolatilityModel, description="null leaves these features out."
    )

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for name, (low, high) in {"days": self.days, "delta": self.delta}.items():
            if low > high:
                raise ValueError(f"{name}: give the lower end first, as in [{high}, {low}].")
        if self.assumed_spread is not None and self.assumed_spread > self.max_spread:
            raise ValueError("assumed_spread is above max_spread, so no close could be used. Lower it.")
        return self


class StraddleTerms(Settings):
    """How straddles are traded. None of it changes a fit. The hedge pays the study's costs of shares."""

    cohort_premium: float = Field(0.2, gt=0, le=1, description="The premium sold at each decision, over NAV.")
    liquid: float = Field(0.2, gt=0, le=1, description="Trade only this most liquid share of a date's names.")
    spread_paid: NonNegativeFloat = Field(1, description="The share of the half-spread that a sale gives up.")
    commission: NonNegativeFloat = Field(0.65, description="For each contract of each leg.")
    multiplier: PositiveInt = Field(100, description="Shares in a contract.")
    hedge_band: NonNegativeFloat | None = Field(
        0.1, description="Reset the hedge when a straddle's net delta passes this; null never hedges."
    )

    def describe(self) -> str:
        hedge = (
            "Positions are not hedged."
            if self.hedge_band is None
            else f"The delta hedge is reset at a close when net delta passes {self.hedge_band:g}."
        )
        return (
            f"Each decision sells straddles for {100 * self.cohort_premium:g}% of NAV in premium, among the most "
            f"liquid {100 * self.liquid:g}% of names, and holds them to expiry. A sale gives up "
            f"{100 * self.spread_paid:g}% of the half-spread and {self.commission:g} a contract a leg. {hedge} "
            "Margin, interest on cash and early exercise are not modelled."
        )


class SpreadSweep(Settings):
    """The spread sweep of the selected strategy."""

    spread_sweep: list[NonNegativeFloat] = Field(
        [0, 0.203, 0.5, 0.75, 1], description="Levels of spread_paid."
    )
    spread_sweep_top_k: PositiveInt = Field(
        20, description="The size at which all and liquid names are compared."
    )


class StraddleLabel(NamedTuple):
    """`bars` is None for a straddle held to expiry."""

    bars: int | None
    hedged: bool


def straddle_label(name: str) -> StraddleLabel | None:
    """What `ret_to_expiry`, `fwd_ret_{h}d` or `fwd_ret_dh_{h}d` stands for; None for any other name."""
    if name == TO_EXPIRY:
        return StraddleLabel(None, False)
    unhedged = re.sub("^fwd_ret_dh_", "fwd_ret_", name)
    bars = horizon_of(unhedged)
    return StraddleLabel(bars, unhedged != name) if bars else None
