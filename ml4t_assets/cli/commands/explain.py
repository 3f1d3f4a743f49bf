"""`ml4t explain`."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from ml4t_assets.cli.options import AsJson, Overrides, StudyName, WorkspaceDir
from ml4t_assets.cli.output import cell, figure, print_json, print_table
from ml4t_assets.cli.traded import WIDTH, open_traded, print_strategy

if TYPE_CHECKING:
    from ml4t_assets.live.explanation import Explanation

_FEATURES_SHOWN = 10


def explain(
    study: StudyName,
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL", help="A symbol of the prices.")],
    as_of: Annotated[str | None, typer.Option(metavar="DATE", help="Default: the last bar.")] = None,
    workspace: WorkspaceDir = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Say why a name is held, or is not."""
    result = open_traded(study, workspace, overrides).explain(symbol, as_of=as_of)
    if as_json:
        print_json(result)
        return
    print(f"\n{cell(result.symbol)} at the close of {result.as_of:%A} {result.as_of}\n")
    earlier = f", on {result.scored_on}" if result.scored_on != result.as_of else ""
    score = (
        "none" if result.score is None else f"{result.score:+.4g}, rank {result.rank:,} of {result.scored:,}"
    )
    held = f", from {result.held:+.2%}" if result.held else ""
    print_strategy(
        Model=f"{result.model} on {result.label}",
        Strategy=result.strategy,
        Score=score + earlier,
        Weight=f"{result.weight:+.2%}{held}: {result.reason}",
        **({"Limits": f"{', '.join(result.binding)} bind the whole book"} if result.binding else {}),
    )
    if result.contributions:
        _print_contributions(result)


def _print_contributions(result: "Explanation") -> None:
    *features, baseline = result.contributions.items()
    shown, others = features[:_FEATURES_SHOWN], features[_FEATURES_SHOWN:]
    shown += [(f"({len(others)} others)", sum(part for _, part in others))] * bool(others)
    rows = [
        [name, figure(part, "+.4g"), figure(result.values[name], ".4g") if name in result.values else ""]
        for name, part in (*shown, baseline)
    ]
    print()
    print_table(["feature", "adds", "value"], rows, indent="  ")
    print("\n" + textwrap.fill(f"Method: {result.method}.", WIDTH))
