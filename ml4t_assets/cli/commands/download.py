"""`ml4t download`."""

from typing import Annotated

import typer

from ml4t_assets.cli.options import AsJson, Overrides, StudyName, open_study
from ml4t_assets.cli.output import print_json, print_note


def download(
    study: StudyName,
    start: Annotated[
        str | None, typer.Option(metavar="DATE", help="The first day. Default: all history.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the file, losing whatever the download lacks.")
    ] = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a study's `prices.tickers` from Yahoo Finance."""
    from ml4t_assets.api.prices import extent

    path, reading = open_study(study, None, overrides).download(start=start, force=force)
    for finding in reading.findings:
        print_note(finding.message)
    if as_json:
        symbols = reading.table["symbol"].unique(maintain_order=True).to_list()
        print_json(
            {"file": path, "n_rows": len(reading.table), "symbols": symbols, "findings": reading.findings}
        )
    else:
        print(f"Wrote {extent(reading.table)} to {path}.")
