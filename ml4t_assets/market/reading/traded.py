"""The prices and volumes at which a name really traded, where a vendor has adjusted them."""

import polars as pl

from ml4t_assets.findings import Finding
from ml4t_assets.market.reading.result import found

_CLOSE = pl.col("close")


def before_splits(table: pl.DataFrame, splits: pl.Series) -> pl.DataFrame:
    """Add `traded_close`, given for each row the split that the close reflects there, or 1."""
    if "traded_close" in table.columns or (splits == 1).all():
        return table
    later = pl.col("reflected").shift(-1, fill_value=1.0).cum_prod(reverse=True).over("symbol")
    return table.with_columns(reflected=splits).with_columns(traded_close=_CLOSE * later).drop("reflected")


def reflected_splits(table: pl.DataFrame, by_default: bool) -> pl.Series:
    """For a table with both closes, each split that `close` reflects too: their ratio then takes no step."""
    rows = ((table["split"] > 0) & (table["split"] != 1)).slice(1).arg_true() + 1
    on, before, size = table[rows], table[rows - 1], pl.col("split").log()
    move = (on["close"] / before["close"]).log()
    step = (on["adj_close"] / before["adj_close"]).log() - move
    splits = on.select("split", row=rows, step=step, move=move).filter(on["symbol"] == before["symbol"])
    # A close that fell by the split is as traded, even if the adjusted close missed the split.
    fell = ((pl.col("move") + size).abs() < size.abs() / 4).fill_null(False) & (size.abs() > 0.3)
    reflected = splits.filter(pl.col("step").abs() < size.abs() / 2, ~fell)
    ones = pl.repeat(1.0, table.height, eager=True)
    if by_default or 2 * reflected.height > splits.height:
        return ones.scatter(reflected["row"], reflected["split"])
    return ones


def reflects_factor(table: pl.DataFrame) -> bool:
    """For a table with both closes: whether they move as one, where the factor should have come between them."""
    ratio, factor = pl.col("adj_close") / _CLOSE, pl.col("factor")
    together = ((ratio / ratio.first().over("symbol") - 1).abs() < 1e-3).all()
    between = ((ratio / factor - 1).abs() < 1e-3).all()
    return is_adjustment_factor(table) and bool(table.select(together & ~between).item())


def is_adjustment_factor(table: pl.DataFrame) -> bool:
    """Positive, and constant between corporate actions; a trading signal called "factor" is neither."""
    factor = pl.col("factor")
    changes = ((factor / factor.shift().over("symbol") - 1).abs() > 1e-3).sum()
    return bool(table.select((factor.min() > 0) & (changes <= 2 + 0.4 * pl.len())).item())


def as_traded(table: pl.DataFrame, findings: list[Finding]) -> pl.DataFrame:
    """Put the close, its range and the volume on the basis of `traded_close`. The money traded stays the same."""
    if "traded_close" not in table.columns:
        return table
    if "adj_close" not in table.columns:
        table = table.with_columns(adj_close="close")
    known = (pl.col("traded_close") / _CLOSE).forward_fill().backward_fill().over("symbol")
    table = table.with_columns(scale=known.fill_null(1.0))
    scale = pl.col("scale")
    restored = table.filter(scale != 1).select(pl.col("symbol").unique(maintain_order=True))
    findings += found("traded_prices", restored, "Symbols whose adjusted prices were put back as they traded")
    return table.with_columns(
        pl.selectors.by_name("open", "high", "low", require_all=False) * scale,
        pl.selectors.by_name("volume", require_all=False) / scale,
        close=pl.when(_CLOSE.is_not_null()).then(pl.col("traded_close").fill_null(_CLOSE * scale)),
    )
