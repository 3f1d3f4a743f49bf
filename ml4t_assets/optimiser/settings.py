"""The settings of a `{rule: optimiser}` portfolio."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from ml4t_assets.settings import Settings

Share = Annotated[float, Field(gt=0, le=1)]


class OptimiserSettings(Settings):
    """A risk target and limits. The limits bind on the target weights.

    Attributes:
        risk: a long-short book's annual volatility, or a long-only book's tracking error, as a fraction.
        max_weight: of one name, long or short. None is the larger of 5% and ten times an equal weight, on top
            of the name's weight in the benchmark.
        max_gross: long plus short weights.
        max_net: long less short weights of a long-short book, either way. A long-only book is fully invested.
        max_turnover: purchases plus sales at one decision, as a share of NAV.
        max_names: the most names held.
        neutral: group columns, `beta` or styles, held at 0 (long-short) or at the benchmark's (long-only).
        max_exposure: how far each such exposure may lie from that level, either way.
        blend: whether to use the model's forecasts of the study's other labels too.

    Example:
        >>> OptimiserSettings(risk=0.08, max_weight=0.03, neutral=["sector"]).describe(long_short=True)
        'optimised, long-short, 8% risk, at most 3% a name, neutral to sector'
    """

    risk: Share = 0.05
    max_weight: Share | None = None
    max_gross: PositiveFloat = 4.0
    max_net: NonNegativeFloat = 0.0
    max_turnover: PositiveFloat | None = None
    max_names: Annotated[int, Field(ge=1)] | None = None
    neutral: tuple[str, ...] = ()
    max_exposure: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    blend: bool = True

    @field_validator("neutral", mode="before")
    @classmethod
    def _accept_one(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else given

    def __hash__(self) -> int:
        return hash(self.model_dump_json(exclude={"max_exposure"}))

    @property
    def exposure_limits(self) -> dict[str, float]:
        """How far each limited exposure may lie from its neutral level."""
        return self.max_exposure | dict.fromkeys(self.neutral, 0.0)

    def describe(self, long_short: bool) -> str:
        """The book in plain words."""
        risk = f"{100 * self.risk:g}%"
        words = ["optimised", f"long-short, {risk} risk" if long_short else f"long, {risk} tracking error"]
        if self.max_weight:
            words.append(f"at most {100 * self.max_weight:g}% a name")
        if self.max_names:
            words.append(f"at most {self.max_names} names")
        if self.max_gross != OptimiserSettings.model_fields["max_gross"].default:
            words.append(f"gross at most {self.max_gross:g}")
        if self.max_net:
            words.append(f"net within {100 * self.max_net:g}%")
        if self.max_turnover:
            words.append(f"trading at most {100 * self.max_turnover:g}% a decision")
        if self.neutral:
            words.append(f"neutral to {' and '.join(self.neutral)}")
        words += [f"{name} within {limit:g}" for name, limit in self.max_exposure.items()]
        return ", ".join(words if self.blend else [*words, "one label"])
