"""Puts each delisting return on the security's last priced bar, unless its prices hold it already."""

import polars as pl

_PRICED, _GIVEN = pl.col("close").is_not_null(), pl.col("delisting_return")
# CRSP's flags for "not delisted", and for "delisted, at a value that is missing".
_NO_VALUE = ["N", "M"]
_RECENT_DATES = 10


def place_delistings(table: pl.DataFrame, monthly_returns: bool) -> pl.DataFrame:
    """`delisting_return` is left on each priced bar that ends a security. It is 0 where the close holds the loss.

    `monthly_returns` says that `total_return` is CRSP's MthRet, which includes the delisting return.
    """
    if not {"delisting_return", "total_return", "delisted"} & set(table.columns):
        return table
    blank = {"delisting_return": pl.Float64, "total_return": pl.Float64, "delisted": pl.String}
    flagless = "delisted" not in table.columns
    rows = table.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in blank.items() if name not in table
    )
    # Below -1, either return is one of CRSP's codes for "unknown".
    rows = rows.with_columns(
        pl.when(pl.col(name) >= -1).then(name) for name in ("delisting_return", "total_return")
    )
    rows = rows.with_columns(bar=pl.when(_PRICED).then(pl.int_range(pl.len())).forward_fill().over("symbol"))
    rows = rows.with_columns(final=pl.col("bar") == pl.col("bar").max().over("symbol"))
    own, final = pl.col("total_return"), pl.col("final")
    flagged = ~pl.col("delisted").str.to_uppercase().is_in(_NO_VALUE)
    # A column that was filled with 0, or merged onto many rows, ends nothing before its last. Nor does its last 0
    # where the file itself ends: the name may still trade.
    filler = (_GIVEN == 0) & (_GIVEN.shift().over("symbol") == 0).fill_null(False)
    lately = pl.col("timestamp") >= pl.col("timestamp").unique().top_k(_RECENT_DATES).min()
    changes = (_GIVEN != 0) & _GIVEN.ne_missing(_GIVEN.shift(-1).over("symbol"))
    stated = pl.when((final & ~(filler & lately)) | changes).then(_GIVEN)
    included = ((own - stated).abs() < 1e-6) | ((own + stated).is_not_null() & (monthly_returns and flagless))
    value = (
        pl.when(_PRICED & (flagged | included))
        .then(0.0)
        .when(~_PRICED & (flagged | final))
        .then(own.fill_null(stated))
    ).otherwise(stated)
    # A priced row that is flagged holds the loss, so one stated on the bar before it is the same loss.
    ends = rows.with_columns(value=value, held=(_PRICED & flagged).shift(-1).over("symbol").fill_null(False))
    ends = ends.filter(pl.col("value").is_not_null(), ~pl.col("held")).drop_nulls("bar")
    ends = ends.group_by("symbol", "bar").agg(pl.col("value").last())
    placed = rows.join(ends, on=("symbol", "bar"), how="left", maintain_order="left")
    return table.with_columns(delisting_return=placed.select(pl.when(_PRICED).then("value")).to_series())
