"""The values of a label on a panel's rows."""

from dataclasses import dataclass

from ml4t_assets.arrays import Floats, Ints


@dataclass(frozen=True)
class Label:
    """One entry for each row.

    Attributes:
        value: float64; NaN without an entry price, or where the window runs past the data.
        start, end: int32 bars of the entry and the exit. The value is known at the close of `end`,
            which a halt can put off, even past the data's last bar.
    """

    value: Floats
    start: Ints
    end: Ints
