"""Qlib's data store: a calendar, a list of instruments, and a float32 file for each symbol and field."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ml4t_assets.arrays import Bools, Floats
from ml4t_assets.market.bars import Market


def instrument(position: int) -> str:
    """Qlib folds the case of a symbol and makes a folder of it, so it is given numbers instead."""
    return f"S{position:05}"


def write_store(market: Market, folder: Path, blank: Bools | None = None) -> None:
    """The calendar, the instruments and their fields. Bars that are `blank` get no values, as Qlib's halts."""
    days, fields, spans = market.dates.astype(str), _fields(market), []
    if blank is not None:
        fields = {name: np.where(blank, np.nan, matrix) for name, matrix in fields.items()}
    for position in range(len(market.symbols)):
        first, last = np.flatnonzero(np.isfinite(market.close[:, position]))[[0, -1]]
        spans.append(f"{instrument(position)}\t{days[first]}\t{days[last]}")
        for name, matrix in fields.items():
            write_field(folder, instrument(position), name, first, matrix[first : last + 1, position])
    write_lines(folder / "calendars" / "day.txt", days)
    write_lines(folder / "instruments" / "all.txt", spans)


def write_field(folder: Path, owner: str, name: str, first: int, values: Floats) -> None:
    """A field's file starts with the calendar position of its first value."""
    own = folder / "features" / owner.lower()
    own.mkdir(parents=True, exist_ok=True)
    np.append(first, values).astype("<f4").tofile(own / f"{name}.day.bin")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


def _fields(market: Market) -> dict[str, Floats]:
    """Adjusted, as Qlib expects. The files have no VWAP, so the typical price stands in for it."""
    if market.open is None or market.high is None or market.low is None or market.volume is None:
        raise SystemExit("Alpha158 needs open, high, low and volume. Give a price file that has them.")
    factor = market.close / market.raw_close
    return {
        "open": market.open,
        "high": market.high,
        "low": market.low,
        "close": market.close,
        "vwap": (market.high + market.low + market.close) / 3,
        "volume": market.volume / factor,
        "factor": factor,
        "change": np.insert(market.close[1:] / market.close[:-1] - 1, 0, np.nan, axis=0),
    }
