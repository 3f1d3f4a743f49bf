"""`ml4t init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ml4t_assets.cli.layout import (
    Adjusted,
    Columns,
    DateFormat,
    DecimalMark,
    PricesPath,
    Sheet,
    Symbol,
    layout_from,
)
from ml4t_assets.cli.options import AsJson
from ml4t_assets.cli.output import print_json
from ml4t_assets.market.wording import counted


def init(
    prices: PricesPath,
    out: Annotated[Path, typer.Option(metavar="PATH", help="The study to write.")] = Path("study.yaml"),
    members: Annotated[
        str | None, typer.Option(metavar="FILE", help="Point-in-time membership: symbol, start, end.")
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="FILE", help="Sectors: symbol, perhaps a date, and text columns.")
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(metavar="FILE", help="An index's prices. By default, equal weights.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the study if it exists.")] = False,
    columns: Columns = None,
    date_format: DateFormat = None,
    decimal: DecimalMark = None,
    symbol: Symbol = None,
    sheet: Sheet = None,
    adjusted: Adjusted = None,
    as_json: AsJson = False,
) -> None:
    """Write a commented study that fits a price file."""
    from ml4t_assets.api.init import init_study
    from ml4t_assets.cli.terminal import terminal_progress

    layout = layout_from(columns, date_format, decimal, symbol, sheet, adjusted)
    plan = init_study(
        prices,
        out,
        members=members,
        groups=groups,
        benchmark=benchmark,
        layout=layout,
        force=force,
        progress=terminal_progress(),
    )
    if as_json:
        print_json({"study": out, "holdout_start": plan.holdout_start, "findings": plan.findings})
        return
    holdout = f"a holdout from {plan.holdout_start}" if plan.holdout else "too little history for a holdout"
    print(
        f"Wrote {out}: {plan.n_symbols:,} names, {len(plan.feature_names)} features, "
        f"{counted(len(plan.folds), 'fold')} and {holdout}.\n"
        f"Read it over, then: ml4t run {shlex.quote(str(out))}"
    )
