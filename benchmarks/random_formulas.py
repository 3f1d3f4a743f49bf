"""Random formulas, drawn from the whole table of operators."""

from collections.abc import Sequence

import numpy as np

from ml4t_assets.features.text.operators import OPERATORS

COLUMNS = ("$close", "$open", "$high", "$low", "$volume", "$vwap", "$change")


def random_formula(
    rng: np.random.Generator,
    depth: int,
    columns: Sequence[str] = COLUMNS,
    groups: Sequence[str] = (),
    symbol: str = "S000",
) -> str:
    """A valid formula whose operators are nested up to `depth` deep."""

    def part(depth: int) -> str:
        if depth == 0:
            return str(rng.choice(columns))
        name = str(rng.choice(list(OPERATORS)))
        operator, arguments = OPERATORS[name], list[str]()
        for kind in operator.kinds:
            if kind in ("value", "series"):
                arguments.append(part(int(rng.integers(depth)) if arguments else depth - 1))
            elif kind in ("window", "span"):
                arguments.append(str(rng.choice([4, 5, 10, 20, 60, *[0] * operator.expands])))
            elif kind in ("group", "exposures"):
                arguments += [
                    group for group in groups[: 1 if kind == "group" else None] if rng.random() < 0.5
                ]
                arguments += [part(0)] * (kind == "exposures" and rng.random() < 0.5)
            else:
                arguments.append(f"'{symbol}'" if kind == "symbol" else f"{rng.random():.2f}")
        return f"{name}({', '.join(arguments)})"

    return part(depth)
