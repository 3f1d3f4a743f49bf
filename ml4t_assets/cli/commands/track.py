"""`ml4t track`."""

import textwrap
from typing import TYPE_CHECKING

from ml4t_assets.cli.options import AsJson, Overrides, StudyName, WorkspaceDir
from ml4t_assets.cli.output import cell, figure, print_json, print_note, print_table
from ml4t_assets.cli.traded import WIDTH, open_traded

if TYPE_CHECKING:
    from ml4t_assets.live.track import Track

_MONTHS_SHOWN = 12


def track(
    study: StudyName, workspace: WorkspaceDir = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Show how the published weights have done, and what needs a look."""
    result = open_traded(study, workspace, overrides).track()
    for note in result.notes:
        print_note(note)
    if as_json:
        print_json(vars(result) | {"nav": result.nav.to_dicts(), "ic": result.ic.to_dicts()})
    elif result.days:
        _print_summary(result)


def _print_summary(result: "Track") -> None:
    late = f", {result.backfilled:,} of them scored after the event" if result.backfilled else ""
    print(f"\n{result.study}: {result.days:,} published day(s){late}\n")
    if len(nav := result.nav):
        ends = (
            nav.group_by(month=nav["timestamp"].dt.truncate("1mo"), maintain_order=True).last().drop("month")
        )
        print(f"Return since {nav['timestamp'][0]}, after costs")
        rows = [
            [day, *(figure(each - 1, "+.2%") for each in navs)]
            for day, *navs in ends.tail(_MONTHS_SHOWN).rows()
        ]
        print_table(["to", "published", "backtest", "benchmark"], rows, indent="  ")
    if result.ic_mean is not None:
        usual = figure(result.validation_ic, ".3f")
        print(
            f"\nIC {result.ic_mean:.3f} on {len(result.ic):,} settled day(s), against {usual} in validation"
        )
    print("\nAlerts" if result.alerts else "\nNo alerts.")
    for alert in result.alerts:
        print(
            textwrap.fill(
                cell(f"{alert.kind}: {alert.message}"), WIDTH, initial_indent="  ", subsequent_indent="    "
            )
        )
