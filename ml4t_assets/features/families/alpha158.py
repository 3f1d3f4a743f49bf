"""Alpha158 (Yang and others 2020), under Qlib's names: the bar's shape, and 29 statistics over five windows."""

from ml4t_assets.features.formula import Features
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.text.compiler import Namespace

WINDOWS = (5, 10, 20, 30, 60)

_RANGE = "($high - $low + 1e-12)"
_OF_THE_BAR = {
    "KMID": "($close - $open) / $open",
    "KLEN": "($high - $low) / $open",
    "KMID2": f"($close - $open) / {_RANGE}",
    "KUP": "($high - Greater($open, $close)) / $open",
    "KUP2": f"($high - Greater($open, $close)) / {_RANGE}",
    "KLOW": "(Less($open, $close) - $low) / $open",
    "KLOW2": f"(Less($open, $close) - $low) / {_RANGE}",
    "KSFT": "(2 * $close - $high - $low) / $open",
    "KSFT2": f"(2 * $close - $high - $low) / {_RANGE}",
    **{f"{price.upper()}0": f"${price} / $close" for price in ("open", "high", "low", "vwap")},
}


def features(spacing: Spacing) -> Features:
    namespace = Namespace()
    return {name: namespace.compile(text) for name, text in definitions().items()}


def definitions() -> dict[str, str]:
    """Each feature's formula. A window's features are together, since they share steps."""
    return _OF_THE_BAR | {f"{name}{n}": text for n in WINDOWS for name, text in _of_window(n).items()}


def _of_window(n: int) -> dict[str, str]:
    top, bottom = f"Max($high, {n})", f"Min($low, {n})"
    rose, fell = f"Mean($close > Ref($close, 1), {n})", f"Mean($close < Ref($close, 1), {n})"
    traded_move = "Abs($close / Ref($close, 1) - 1) * $volume"
    return {
        "ROC": f"Ref($close, {n}) / $close",
        "MA": f"Mean($close, {n}) / $close",
        "STD": f"Std($close, {n}) / $close",
        "BETA": f"Slope($close, {n}) / $close",
        "RSQR": f"Rsquare($close, {n})",
        "RESI": f"Resi($close, {n}) / $close",
        "MAX": f"{top} / $close",
        "MIN": f"{bottom} / $close",
        "RSV": f"($close - {bottom}) / ({top} - {bottom} + 1e-12)",
        "QTLU": f"Quantile($close, {n}, 0.8) / $close",
        "QTLD": f"Quantile($close, {n}, 0.2) / $close",
        "RANK": f"Rank($close, {n})",
        "IMAX": f"IdxMax($high, {n}) / {n}",
        "IMIN": f"IdxMin($low, {n}) / {n}",
        "IMXD": f"(IdxMax($high, {n}) - IdxMin($low, {n})) / {n}",
        "CORR": f"Corr($close, Log($volume + 1), {n})",
        "CORD": f"Corr($close / Ref($close, 1), Log($volume / Ref($volume, 1) + 1), {n})",
        "CNTP": rose,
        "CNTN": fell,
        "CNTD": f"{rose} - {fell}",
        **_shares_of_change("SUM", "$close", n),
        "VMA": f"Mean($volume, {n}) / ($volume + 1e-12)",
        "VSTD": f"Std($volume, {n}) / ($volume + 1e-12)",
        "WVMA": f"Std({traded_move}, {n}) / (Mean({traded_move}, {n}) + 1e-12)",
        **_shares_of_change("VSUM", "$volume", n),
    }


def _shares_of_change(prefix: str, column: str, n: int) -> dict[str, str]:
    """The rises, the falls and their difference, as shares of all the change."""
    up, down = (f"Sum(Greater({sign}Delta({column}, 1), 0), {n})" for sign in ("", "-"))
    change = f"({up} + {down} + 1e-12)"
    return {
        f"{prefix}P": f"{up} / {change}",
        f"{prefix}N": f"{down} / {change}",
        f"{prefix}D": f"({up} - {down}) / {change}",
    }
