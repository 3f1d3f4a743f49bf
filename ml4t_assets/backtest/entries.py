"""The entries of a study's `portfolios`. Each names a rule, and stands for one strategy."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, JsonValue, Tag, model_validator

from ml4t_assets.backtest.strategy import AllocatorName, Count, PluginCall, Quantile, Share, Strategy
from ml4t_assets.market.calendar import Period
from ml4t_assets.optimiser.settings import OptimiserSettings
from ml4t_assets.settings import Settings

BUILT_IN_RULES = ("top_k", "quantile", "demeaned", "optimiser")


def as_list(given: Any) -> list[Any]:
    """One item stands for a list of one."""
    return list(given) if isinstance(given, list | tuple) else [given]


class _Entry(BaseModel):
    """`long_short` and `rebalance` replace the study's."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    long_short: bool | None = None
    rebalance: Count | Period | None = None

    @model_validator(mode="after")
    def _require_a_strategy(self) -> Self:
        self.strategy()
        return self

    def strategy(self, *, long_short: bool = False, **shared: Any) -> Strategy:
        """What it stands for, given the study's `long_short`, `allocator_window` and `max_weight`."""
        sides = long_short if self.long_short is None else self.long_short
        return Strategy(**{"long_short": sides, "schedule": self.rebalance} | self._keys(shared))

    def _keys(self, shared: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError


class _Ranked(_Entry, Settings):
    """`neutral` names groups and risk factors, such as sector and beta, that are taken out of the scores."""

    tranches: Count = 1
    neutral: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    max_weight: Share | None = None

    def _keys(self, shared: dict[str, Any]) -> dict[str, Any]:
        own = self.model_dump(exclude={"long_short", "rebalance"}, exclude_none=True)
        renamed = {"rule": "portfolio", "k": "top_k", "share": "quantile"}
        return shared | {renamed.get(key, key): value for key, value in own.items()}


class TopK(_Ranked):
    """The best `k` names. One is kept until it leaves the best `hold_until`, or `swap` change a decision."""

    rule: Literal["top_k"]
    k: Count
    hold_until: Count | None = None
    swap: Count | None = None
    allocator: AllocatorName = "equal"


class TopShare(_Ranked):
    """The best `share` of the scored names."""

    rule: Literal["quantile"]
    share: Quantile
    allocator: AllocatorName = "equal"


class Demeaned(_Ranked):
    """Every scored name, in proportion to its score less the mean."""

    rule: Literal["demeaned"]
    long_short: Literal[True] = True


class Optimised(_Entry, OptimiserSettings):
    """Expected return less risk less costs, within limits."""

    rule: Literal["optimiser"]

    def _keys(self, shared: dict[str, Any]) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in OptimiserSettings.model_fields}
        own["max_weight"] = own["max_weight"] or shared.get("max_weight")
        return {"portfolio": "optimiser", "optimiser": OptimiserSettings(**own)}


class Plugged(_Entry):
    """A `@portfolio` function of the study's plugins. Any other key is one of that function's settings."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    rule: str

    def _keys(self, shared: dict[str, Any]) -> dict[str, Any]:
        call = PluginCall(name=self.rule, settings=self.model_extra or {})
        return {"portfolio": "plugin", "plugin": call, "max_weight": shared.get("max_weight")}


def _kind(entry: Any) -> str:
    rule = entry.get("rule") if isinstance(entry, dict) else getattr(entry, "rule", None)
    return rule if rule in BUILT_IN_RULES else "plugin"


Portfolio = Annotated[
    Annotated[TopK, Tag("top_k")]
    | Annotated[TopShare, Tag("quantile")]
    | Annotated[Demeaned, Tag("demeaned")]
    | Annotated[Optimised, Tag("optimiser")]
    | Annotated[Plugged, Tag("plugin")],
    Discriminator(_kind),
    BeforeValidator(lambda entry: {"rule": entry} if isinstance(entry, str) else entry),
]
