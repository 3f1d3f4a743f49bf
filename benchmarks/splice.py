"""One history of adjusted closes from two files that overlap."""

from pathlib import Path

import polars as pl

from ml4t_assets.market.reading import load_prices

# A ticker whose returns agree less well between the two files has passed to another company.
SAME_NAME = 0.9


def spliced(earlier: Path, later: Path) -> pl.DataFrame:
    """The earlier file's adjusted closes, continued by the later one's, which are rescaled to meet them."""
    first = load_prices(earlier).table.select("timestamp", "symbol", close="adj_close")
    second, last = load_prices(later).table, first["timestamp"].max()
    both = first.join(second, on=["timestamp", "symbol"], suffix="_later").sort("timestamp")
    own, other = pl.col("close"), pl.col("close_later")
    names = both.group_by("symbol").agg(
        scale=(own / other).last(),
        same=(pl.corr(own.pct_change(), other.pct_change()) > SAME_NAME)
        & (pl.col("timestamp").last() == last),
    )
    rest = second.filter(pl.col("timestamp") > last).join(names.filter("same"), on="symbol")
    rest = rest.select("timestamp", "symbol", close=own * pl.col("scale"))
    return pl.concat([first, rest]).sort("symbol", "timestamp")
