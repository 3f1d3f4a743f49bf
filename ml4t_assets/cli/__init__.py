"""The `ml4t` command. A command imports what it needs only when it runs, so that help is instant."""

import atexit
import gc
import io
import sys
from importlib import import_module

import typer

from ml4t_assets.cli.interrupts import INTERRUPTED
from ml4t_assets.errors import Ml4tError
from ml4t_resources.errors import ResourceError

# In the order in which a newcomer needs them.
COMMANDS = (
    "read",
    "init",
    "schema",
    "download",
    "plan",
    "signal",
    "run",
    "audit",
    "score",
    "deploy",
    "track",
    "explain",
    "ui",
    "sql",
    "compare",
    "evaluate",
    "verify",
    "gc",
)

app = typer.Typer(
    help="Walk-forward research from a price file to today's weights. Try: ml4t run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# A formula may start with a minus sign.
_SETTINGS = {"signal": {"ignore_unknown_options": True}}
for _name in COMMANDS:
    app.command(_name, context_settings=_SETTINGS.get(_name))(
        getattr(import_module(f"ml4t_assets.cli.commands.{_name}"), _name)
    )


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # CSV and JSON are data, whatever the locale.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # The libraries make millions of objects that live to the end. Searching them for cycles, as they load and
    # again on exit, would be a third of a small run.
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)
    try:
        app(prog_name="ml4t")
    except (Ml4tError, ResourceError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    except MemoryError as error:
        print(f"Error: out of memory. {error} `ml4t plan` says how much a study needs.", file=sys.stderr)
        sys.exit(1)
    except SystemExit as end:
        if end.code == INTERRUPTED:  # Typer's answer to Ctrl-C.
            print("Interrupted.", file=sys.stderr)
        raise
