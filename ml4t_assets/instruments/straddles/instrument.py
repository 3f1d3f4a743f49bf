"""Short straddles as an `Instrument`. Its numerical modules load only when a study uses them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, cast

from ml4t_assets.backtest.settings import BacktestSettings, Execution, Strategy
from ml4t_assets.engine.code_version import code_version
from ml4t_assets.errors import InputError
from ml4t_assets.findings import Finding
from ml4t_assets.instruments.protocol import CostCurve, CostPoint
from ml4t_assets.instruments.straddles.settings import (
    TO_EXPIRY,
    SpreadSweep,
    StraddleRules,
    StraddleTerms,
    straddle_label,
)

if TYPE_CHECKING:
    import polars as pl

    from ml4t_assets.backtest.decisions import Decisions
    from ml4t_assets.backtest.engine import Backtester
    from ml4t_assets.instruments.straddles.dataset import StraddleDataset
    from ml4t_assets.panel.dataset import Dataset

# The costs of shares are those of the hedge.
_BACKTEST = {
    "rebalance": "week_end",
    "cost_bps": 0.5,
    "commission_per_share": 0.005,
    "capital": 1e5,
    "portfolios": [],
}
_BACKTEST_KEYS = {
    *("rebalance", "top_k", "quantiles", "select_by", "capital", "max_weight"),
    *("allocators", "allocator_window", "allocation_presets", "overlay_presets"),
    *("cost_bps", "cost_bps_by_era", "cost_bps_by_symbol", "buy_bps", "sell_bps"),
    *("commission_per_share", "half_spread", "half_spread_by_symbol"),
    *("cost_sweep_bps", "half_spread_sweep", "capacity"),
}
# It wants closes as traded, and tells of its splits itself.
_IRRELEVANT_FINDINGS = ("unexplained_jumps", "closes_only")

_OWN = CostCurve("spread_paid", "Half-spread paid", "share")


def with_defaults(study: Mapping[str, Any]) -> dict[str, Any]:
    """A study file's keys, with the labels and the backtest that suit straddles where it gives none."""
    backtest = study.get("backtest", {})
    backtest = _BACKTEST | backtest if isinstance(backtest, dict) else backtest
    return {"labels": [TO_EXPIRY], **study, "backtest": backtest}


@dataclass(eq=False)
class ShortStraddles:
    """The `Instrument` of a study with an `options` block."""

    rules: StraddleRules
    trading: StraddleTerms
    sweep: SpreadSweep
    name: Literal["shares", "straddles"] = "straddles"
    dataset_modules: tuple[str, ...] = (f"{__package__}.dataset",)
    default_families: tuple[Mapping[str, Any], ...] = (
        {"family": "garch", "asymmetric": True, "burn_in": 252, "refit": 21},
    )
    screens_prices: bool = False
    findings_cover_holdout: bool = True
    reads_price_levels: bool = True
    is_sold: bool = True

    def check(self, labels: Sequence[str], execution: Execution, backtest: BacktestSettings) -> None:
        if execution.fill == "open":
            raise ValueError("execution.fill: straddles are sold at the close. Set it to close.")
        for key in sorted(backtest.model_fields_set - _BACKTEST_KEYS):
            if getattr(backtest, key):
                raise ValueError(f"backtest.{key} does not apply to a study with `options`. Remove it.")
        for label in labels:
            if straddle_label(label) is None:
                raise ValueError(
                    f"labels: unknown label '{label}'. Write fwd_ret_<bars>d, as in fwd_ret_5d. "
                    f"Straddles also have {TO_EXPIRY} and fwd_ret_dh_<bars>d."
                )

    def dataset_identity(self) -> Any:
        return self.rules

    def dataset(self, shares: "Dataset", table: "Callable[[str], pl.DataFrame]") -> "Dataset":
        from ml4t_assets.instruments.straddles.dataset import straddles_on

        return straddles_on(shares, table("options"), self.rules, "adj_close" in table("prices").columns)

    def findings(self, found: Sequence[Finding]) -> list[Finding]:
        kept = [finding for finding in found if finding.kind not in _IRRELEVANT_FINDINGS]
        return [*kept, Finding("straddle_terms", 1, self.trading.describe())]

    def identity(self) -> Any:
        return [self.trading, code_version(f"{__package__}.ledger")]

    def terms(self) -> Mapping[str, Any]:
        return self.trading.model_dump(mode="json")

    def backtester(self, dataset: "Dataset", execution: Execution, decisions: "Decisions") -> "Backtester":
        from ml4t_assets.instruments.straddles.ledger import StraddleBacktester

        return StraddleBacktester(cast("StraddleDataset", dataset), execution, decisions, self.trading)

    def tradable_share(self) -> float:
        return min(2 * self.trading.liquid, 1)

    def holding_bars(self, between_decisions: int, bars_per_year: int) -> int:
        return math.ceil(self.rules.days[1] * bars_per_year / 365)

    def cost_points(self, backtest: BacktestSettings) -> list[CostPoint]:
        """The selected strategy, and then its scores at one fixed size on all names and on the liquid ones."""
        top_k = self.sweep.spread_sweep_top_k
        size = {"portfolio": "top_k", "top_k": top_k, "quantile": None}
        every, liquid = (
            CostCurve(
                f"spread_paid_{names}", f"Half-spread paid, on the top {top_k} of {names} names", "share"
            )
            for names in ("all", "liquid")
        )
        curves = [(_OWN, self, {}), (every, self._on_terms(liquid=1.0), size), (liquid, self, size)]
        return [
            CostPoint(curve, level, backtest.costs(), sold._on_terms(spread_paid=float(level)), strategy)
            for curve, sold, strategy in curves
            for level in sorted(self.sweep.spread_sweep)
        ]

    def describe(self, strategy: Strategy) -> str:
        return f"sell straddles on {strategy.describe().removeprefix('long ')}"

    def count_words(self) -> Mapping[str, str]:
        return {
            "stale_exits": "Straddles bought back, after a split or for want of a price",
            "untraded": "Orders dropped, because the straddle could not be sold at the fill",
        }

    def contracts(self, dataset: "Dataset", bar: int, symbols: Sequence[str]) -> dict[str, str]:
        own = cast("StraddleDataset", dataset)
        legs = own.straddles.legs[:, bar, [own.market.symbols.index(symbol) for symbol in symbols]]
        return dict(zip(symbols, own.contract_names(legs), strict=True))

    def check_account(self) -> None:
        raise InputError(
            "Straddles are sold in cohorts and held to expiry, so no trade follows from what you hold. Drop "
            "--holdings and --capital: each weight is the premium to sell, as a share of the account."
        )

    def live_notes(self) -> list[str]:
        note = "These are today's contracts. The backtest chooses each name's pair again at the close of the fill."
        return [note] if self.rules.contract == "fill" else []

    def _on_terms(self, **changes: float) -> "ShortStraddles":
        return replace(self, trading=self.trading.model_copy(update=changes))
