"""Each of the last bars as it was, freed of the price's and the volume's level."""

from ml4t_assets.features.formula import Features, log
from ml4t_assets.features.inputs import CLOSE, HIGH, LOW, OPEN
from ml4t_assets.features.returns import PREVIOUS_CLOSE, RETURN, VOLUME
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.windows import lag, mean

BARS = 10


def features(spacing: Spacing) -> Features:
    fields = {
        "return": RETURN,
        "overnight": OPEN / PREVIOUS_CLOSE - 1,
        "high": HIGH / CLOSE - 1,
        "low": LOW / CLOSE - 1,
        "volume": log(VOLUME / mean(VOLUME, spacing.bars(21, 3))),
    }
    return {
        f"recent_{name}_{back}": lag(field, back) if back else field
        for back in range(BARS)
        for name, field in fields.items()
    }
