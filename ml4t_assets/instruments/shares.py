"""Shares, funds and currencies: whatever is bought and sold at the prices in the file."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ml4t_assets.backtest.settings import BacktestSettings, Execution, Strategy
from ml4t_assets.findings import Finding
from ml4t_assets.instruments.protocol import CostCurve, CostPoint
from ml4t_assets.instruments.straddles.settings import straddle_label
from ml4t_assets.labels.forward_return import horizon_of

if TYPE_CHECKING:
    import polars as pl

    from ml4t_assets.backtest.decisions import Decisions
    from ml4t_assets.backtest.engine import Backtester
    from ml4t_assets.panel.dataset import Dataset

# The square-root law's coefficient is near 1 in most studies of it. Capacity uses it unless `impact` is set.
USUAL_IMPACT = 1.0

_COST = CostCurve("cost_bps", "Cost per side", "bp")
_HALF_SPREAD = CostCurve("half_spread", "Half-spread per share", "per_share")
_CAPITAL = CostCurve("capital", "Capital", "money")


class Shares:
    """The `Instrument` of a study that names no other."""

    name: Literal["shares", "straddles"] = "shares"
    dataset_modules: tuple[str, ...] = ()
    default_families: tuple[Mapping[str, Any], ...] = ()
    screens_prices = True
    findings_cover_holdout = False
    reads_price_levels = False
    is_sold = False

    def check(self, labels: Sequence[str], execution: Execution, backtest: BacktestSettings) -> None:
        for label in labels:
            if straddle_label(label) is None:
                raise ValueError(f"labels: unknown label '{label}'. Write fwd_ret_<bars>d, as in fwd_ret_5d.")
            if horizon_of(label) is None:
                raise ValueError(
                    f"labels: '{label}' is a straddle's return. Name the chains under `options`."
                )

    def dataset_identity(self) -> Any:
        return None

    def dataset(self, shares: "Dataset", table: "Callable[[str], pl.DataFrame]") -> "Dataset":
        return shares

    def findings(self, found: Sequence[Finding]) -> list[Finding]:
        return list(found)

    def identity(self) -> Any:
        return None

    def terms(self) -> Mapping[str, Any]:
        return {}

    def backtester(self, dataset: "Dataset", execution: Execution, decisions: "Decisions") -> "Backtester":
        from ml4t_assets.backtest.engine import Backtester

        # The plan has checked k. If names are too few later on, that must not stop the holdout or a score.
        return Backtester(dataset.market, execution, decisions, always_cut=True)

    def tradable_share(self) -> float:
        return 1.0

    def holding_bars(self, between_decisions: int, bars_per_year: int) -> int:
        return between_decisions

    def cost_points(self, backtest: BacktestSettings) -> list[CostPoint]:
        costs, impact = backtest.costs(), backtest.impact or USUAL_IMPACT
        pays_by_the_share = costs.half_spread or costs.half_spread_by_symbol or costs.commission_per_share
        spreads = backtest.half_spread_sweep if pays_by_the_share else []
        sized = {
            size: costs.model_copy(update={"capital": size, "impact": impact}) for size in backtest.capacity
        }
        return [
            *(
                CostPoint(_COST, bps, costs.flat(cost_bps=bps), self)
                for bps in sorted(backtest.cost_sweep_bps)
            ),
            *(CostPoint(_HALF_SPREAD, each, costs.flat(half_spread=each), self) for each in sorted(spreads)),
            *(CostPoint(_CAPITAL, size, sized[size], self, needs_volume=True) for size in sorted(sized)),
        ]

    def describe(self, strategy: Strategy) -> str:
        return strategy.describe()

    def count_words(self) -> Mapping[str, str]:
        return {}

    def contracts(self, dataset: "Dataset", bar: int, symbols: Sequence[str]) -> dict[str, str]:
        return {}

    def check_account(self) -> None:
        """Any holdings can be traded to the weights."""

    def live_notes(self) -> list[str]:
        return []
