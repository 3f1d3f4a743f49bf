"""All that a study asks of what it trades. No code outside this package knows which instrument it has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from ml4t_assets.backtest.settings import BacktestSettings, Costs, Execution, Strategy
from ml4t_assets.findings import Finding

if TYPE_CHECKING:
    import polars as pl

    from ml4t_assets.backtest.decisions import Decisions
    from ml4t_assets.backtest.engine import Backtester
    from ml4t_assets.panel.dataset import Dataset


class CostCurve(NamedTuple):
    """One thing that is varied to see what it does to the selected strategy. `unit` is that of its levels."""

    name: str
    title: str
    unit: Literal["bp", "per_share", "share", "money"]


@dataclass(frozen=True)
class CostPoint:
    """The terms on which the selected strategy is run again. `strategy` holds changes to its settings."""

    curve: CostCurve
    level: float
    costs: Costs
    instrument: "Instrument"
    strategy: Mapping[str, Any] = field(default_factory=dict)
    needs_volume: bool = False


class Instrument(Protocol):
    """An instrument, with the study's settings for it.

    Attributes:
        name: as a backtest's settings record it.
        dataset_modules: code that its dataset runs beyond that of shares, for code versions.
        default_families: feature families for a study that lists none. Empty leaves them to be fitted.
        screens_prices: whether bad prints and jumps are settled before it sees the prices.
        findings_cover_holdout: whether its findings also count what happens in the holdout.
        reads_price_levels: whether a rescaled price history changes its results, as it does where there are strikes.
        is_sold: whether the best names are sold short, so that no book of it is long-only.
    """

    name: Literal["shares", "straddles"]
    dataset_modules: tuple[str, ...]
    default_families: tuple[Mapping[str, Any], ...]
    screens_prices: bool
    findings_cover_holdout: bool
    reads_price_levels: bool
    is_sold: bool

    def check(self, labels: Sequence[str], execution: Execution, backtest: BacktestSettings) -> None:
        """Raise a ValueError for settings that do not apply to it."""

    def dataset_identity(self) -> Any:
        """Its settings that decide rows, features and labels."""

    def dataset(self, shares: "Dataset", table: "Callable[[str], pl.DataFrame]") -> "Dataset":
        """Its rows, features and labels on these shares. `table` gives the study's other tables by role."""

    def findings(self, found: Sequence[Finding]) -> list[Finding]:
        """Of the findings on the study's files, those that bear on it, and any of its own."""

    def identity(self) -> Any:
        """Its settings and code that decide a backtest."""

    def terms(self) -> Mapping[str, Any]:
        """Its settings, as a backtest's row records them."""

    def backtester(self, dataset: "Dataset", execution: Execution, decisions: "Decisions") -> "Backtester":
        """Its ledger, on a schedule."""

    def tradable_share(self) -> float:
        """The share of the eligible names to which default portfolio sizes are fitted."""

    def holding_bars(self, between_decisions: int, bars_per_year: int) -> int:
        """Roughly how long a position is held."""

    def cost_points(self, backtest: BacktestSettings) -> list[CostPoint]:
        """Its cost curves, the main one first, each from its lowest level up."""

    def describe(self, strategy: Strategy) -> str:
        """A strategy on it, in plain words."""

    def count_words(self) -> Mapping[str, str]:
        """What a backtest's counts, such as `untraded`, mean where that differs from shares."""

    def contracts(self, dataset: "Dataset", bar: int, symbols: Sequence[str]) -> dict[str, str]:
        """What to trade for each of these names on a bar, where that is not the name itself."""

    def check_account(self) -> None:
        """Raise an InputError if no orders follow from an account's holdings."""

    def live_notes(self) -> list[str]:
        """What someone who trades today's weights should know."""
