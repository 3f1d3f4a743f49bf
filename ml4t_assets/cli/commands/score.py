"""`ml4t score`."""

import textwrap
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ml4t_assets.cli.layout import Columns, DecimalMark, Sheet, layout_from
from ml4t_assets.cli.options import AsJson, Overrides, StudyName, WorkspaceDir
from ml4t_assets.cli.output import cell, figure, print_csv, print_json, print_table
from ml4t_assets.cli.traded import open_traded, print_strategy

if TYPE_CHECKING:
    from ml4t_assets.api.score import Score


def score(
    study: StudyName,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Give what this day would have given. Default: the last bar."),
    ] = None,
    holdings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Symbols with shares or values, and a row for $CASH.")
    ] = None,
    capital: Annotated[
        float | None,
        typer.Option(metavar="AMOUNT", help="The account's net value. Alone, it starts from cash."),
    ] = None,
    rebalance_now: Annotated[
        bool, typer.Option("--rebalance-now", help="Trade to the weights even between rebalance dates.")
    ] = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print the trades as CSV, or else the weights.")
    ] = False,
    columns: Columns = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
    workspace: WorkspaceDir = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Give today's weights, and the trades from your holdings."""
    layout = layout_from(columns, decimal=decimal, sheet=sheet)
    result = open_traded(study, workspace, overrides).score(
        as_of=as_of, holdings=holdings, capital=capital, rebalance_now=rebalance_now, layout=layout
    )
    advice = _what_to_do(result, rebalance_now or (capital is not None and holdings is None))
    if as_json:
        print_json(result)
    elif as_csv:
        typer.echo(f"Verdict: {result.verdict}\n{advice}", err=True)
        _print_csv(result)
    else:
        _print_summary(result, advice)


def _print_csv(result: "Score") -> None:
    import polars as pl

    from ml4t_assets.backtest.orders import Order

    if result.trades is None:
        rows, columns = list(result.weights.items()), ["symbol", "weight"]
    else:
        rows, columns = (
            [tuple(vars(each).values()) for each in result.trades],
            [each.name for each in fields(Order)],
        )
    table = pl.DataFrame(rows, columns, orient="row")
    print_csv(table.insert_column(0, pl.Series("timestamp", [result.as_of] * len(rows), pl.Date)))


def _print_summary(result: "Score", advice: str) -> None:
    fitted = f", fitted on the data to {result.trained_until}" if result.trained_until else ""
    print(f"\n{result.study} at the close of {result.as_of:%A} {result.as_of}\n")
    pinned = f"deployed on {result.deployed}" if result.deployed else "selected; `ml4t deploy` would pin it"
    print_strategy(
        Model=f"{result.model} on {result.label}{fitted}",
        Strategy=result.strategy,
        Backtest=f"{result.selected}, {pinned}",
        Verdict=result.verdict,
    )
    print()
    if result.weights:
        print(f"Target weights, from the scores of {result.scored_on}")
        rows = [
            [name, figure(weight, "+.2%"), _remark(result, name)] for name, weight in result.weights.items()
        ]
        print_table(["symbol", "weight", ""], rows, indent="  ")
    else:
        print(f"The scores of {result.scored_on} tell no name from another, so the target is all cash.")
    if result.trades:
        print(f"\nTrades, for an account of {result.capital:,.2f} at the last prices")
        rows = [
            [
                "buy" if trade.shares > 0 else "sell",
                trade.symbol,
                *(figure(amount, ",.2f") for amount in (abs(trade.shares), abs(trade.value))),
                figure(trade.price, ",.6g"),
                *(figure(amount, ",.2f") for amount in (trade.held, trade.target)),
            ]
            for trade in result.trades
        ]
        print_table(["", "symbol", "shares", "value", "price", "held now", "held after"], rows, indent="  ")
    print(f"\n{textwrap.fill(advice, 100)}\n\nSaved in {result.file}")


def _remark(result: "Score", symbol: str) -> str:
    remarks = {
        result.contracts.get(symbol, ""): symbol in result.contracts,
        "the overlay is closing it": symbol in result.exits,
        "closed by the overlay": symbol in result.closed and not result.rebalance,
        f"price stale since {result.stale.get(symbol)}": symbol in result.stale,
    }
    return "; ".join(remark for remark, applies in remarks.items() if applies)


def _what_to_do(result: "Score", now: bool) -> str:
    when = {0: "at this close", 1: f"at the next {result.fill}"}.get(
        result.lag, f"at the {result.fill} {result.lag} bars from now"
    )
    action = f"Trade to these weights {when}" if result.trades is None else f"Make these trades {when}"
    if result.contracts:
        action = f"Sell these straddles {when}, each for its weight of the account in premium"
    if result.trades == []:
        action = "No trade can be sized" if result.blocked else "Your holdings need no trade"
    exits, closed, blocked = (
        ", ".join(map(cell, names)) for names in (result.exits, result.closed, result.blocked)
    )
    if result.rebalance or now:
        if not result.rebalance:
            words = [f"This is not a rebalance date, but you asked to trade now. {action}."]
        elif result.last_rebalance == result.as_of:
            words = [f"This is a rebalance date. {action}."]
        else:
            words = [f"A holiday made {result.last_rebalance} a rebalance date, so one is overdue. {action}."]
        words += [f"Leave {blocked} alone for now, for want of a trusted price."] * bool(blocked)
        words += [f"The overlay is closing {exits}: do not renew a position there."] * bool(exits)
    else:
        words = ["This is not a rebalance date."]
        words += [f"The overlay says to close {exits} {when}."] * bool(exits)
        words += [f"Stay out of {closed}, which the overlay has closed, until the next rebalance."] * bool(
            closed
        )
        words += ["Keep the rest as it is." if exits or closed else "Keep what you hold: no trade is due."]
        words += [f"The last rebalance was on {result.last_rebalance}."] * bool(result.last_rebalance)
    words.append(f"The next rebalance is expected on {result.next_rebalance}.")
    if result.trades == [] and not (result.rebalance or now):
        words.append("To trade to these weights anyway, add --rebalance-now.")
    return " ".join(words)
