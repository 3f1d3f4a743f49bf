"""Finding a stored artifact from the start of its hash."""

from collections.abc import Iterable

from ml4t_assets.errors import InputError

_LISTINGS = {
    "prediction set": "SELECT prediction_hash, label, config, checkpoint FROM prediction_sets WHERE current",
    "backtest": "SELECT backtest_hash, label, strategy, sharpe FROM backtests WHERE current",
}


def starting_with(start: str, known: Iterable[str]) -> list[str]:
    return sorted({each for each in known if start and each.startswith(start.lower())})


def whole_hash(start: str, known: Iterable[str], kind: str) -> str:
    """The one known hash that begins so. `kind` is "prediction set" or "backtest"."""
    matches = starting_with(start, known)
    if not matches:
        raise InputError(
            f'No {kind} has a hash that starts with {start[:40]!r}. List them with: ml4t sql "{_LISTINGS[kind]}"'
        )
    if len(matches) > 1:
        raise InputError(
            f"{len(matches)} {kind}s start with '{start}', such as {', '.join(matches[:3])}. Give more of the hash."
        )
    return matches[0]
