"""A price file that grows day by day, and a study that is run on it without Dagster."""

import polars as pl
from typer.testing import CliRunner

from ml4t_assets.cli import app
from ml4t_assets.engine.artifact import NotMadeError
from ml4t_assets.run.run import Run
from tests.markets import random_prices
from tests.studies import small_study

PRICES = random_prices()
DATES = PRICES["timestamp"].unique().sort().to_list()
START = 340  # the small study's holdout


def until(bar, prices=PRICES):
    return prices.filter(pl.col("timestamp") <= DATES[bar])


def export(bar, dividends=()):
    """A vendor's file on the day of `bar`: each (symbol, bar) pays 2%, which rescales its adjusted past."""
    factor = pl.lit(1.0)
    for symbol, ex_bar in dividends:
        paid = (pl.col("symbol") == symbol) & (pl.col("timestamp") < DATES[ex_bar]) & (ex_bar <= bar)
        factor *= pl.when(paid).then(0.98).otherwise(1.0)
    return until(bar).with_columns(
        pl.col("close").round(2), adj_close=(pl.col("close").round(2) * factor).round(4)
    )


def ready(folder, prices=PRICES, last="selection", **changes):
    """The small study with `ols` alone, made as far as the asset `last`."""
    study = small_study(folder, prices, **{"models": ["ols"]} | changes)
    with Run(study.fitted()).begun() as run:
        wanted = _upstream(run.resolved.assets, last)
        for asset, label in run.slots():
            if asset.key in wanted and (error := run.materialize([asset], label)[0].error):
                raise error
    return study


def _upstream(assets, key):
    if key not in assets:
        raise NotMadeError(key)
    return {key}.union(*(_upstream(assets, each) for each in assets[key].deps))


def fits_stored(study):
    return len(list(study.workspace.glob("artifacts/forecasts/*/state.safetensors")))


def command(name, study, *options):
    """Run a command on a study in this process."""
    arguments = [name, study.definition.folder / "study.yaml", *options, "--workspace", study.workspace]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
