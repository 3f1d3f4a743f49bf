"""The slope of the yield curve, from yields in percentage points that are known a bar late."""

from ml4t_assets.features.formula import Features, above
from ml4t_assets.features.inputs import market_series
from ml4t_assets.features.returns import earlier
from ml4t_assets.features.spacing import FOR_SLOPE, Spacing
from ml4t_assets.features.windows import zscore


def features(spacing: Spacing) -> Features:
    slope = earlier(market_series("yield_10y") - market_series("yield_2y"), 1)
    year = spacing.bars(252, FOR_SLOPE)
    # Quoted yields exactly half a point apart can differ by a hair more in binary.
    return {"slope": slope, f"slope_z_{year}": zscore(slope, year), "regime": above(slope, 0.5 + 1e-6)}
