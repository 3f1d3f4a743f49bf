"""alphalens' full tear sheet of 20-bar calmness, from a price file: `python tear_sheet.py PRICES START END`.

With `--figures` it draws nothing, and its last line is JSON of the figures that `ml4t signal` gives too.
"""

import json
import sys

import pandas as pd
from alphalens import performance, tears, utils


def main(path: str, start: str, end: str, *options: str) -> None:
    table = pd.read_parquet(path).astype({"timestamp": "datetime64[ns]"})
    column = "adj_close" if "adj_close" in table else "close"
    close = table.pivot(index="timestamp", columns="symbol", values=column)[:end]
    factor = -(close / close.shift()).rolling(20, min_periods=1).std()
    factor = factor.where(close.notna())[start:].stack().dropna()
    # An order fills at the next close.
    returns = utils.compute_forward_returns(factor, close.shift(-1)[:-1], periods=(1, 5, 21, 63))
    data = utils.get_clean_factor(factor, returns, max_loss=1)
    if "--figures" not in options:
        tears.create_full_tear_sheet(data)
        return
    # Each horizon on its own, since together they lose the dates that the longest one lacks.
    by_horizon = {name: utils.get_clean_factor(factor, returns[[name]], max_loss=1) for name in returns}
    weekly = by_horizon["5D"]
    figures = {
        "ic": [performance.mean_information_coefficient(each).item() for each in by_horizon.values()],
        "quantile_returns": performance.mean_return_by_quantile(weekly)[0]["5D"].tolist(),
        "top_turnover": performance.quantile_turnover(weekly["factor_quantile"], 5, period=5).mean(),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
