"""Qlib's side of the CSI300 benchmark, run by Qlib's own Python in a folder that holds its store.

`fit DAY...` writes `qlib.parquet`: the scores of its published workflow, and of that refitted on each day.
`swap FILE COLUMN OUT` trades a column of scores by its published rule, and `hold FILE OUT` trades to a file of
weights. Both use its own exchange, and write the daily net return less the index's.
"""

import sys
from typing import Any

import pandas as pd
import qlib
from qlib.backtest.decision import Order, TradeDecisionWO
from qlib.contrib.data.handler import Alpha158
from qlib.contrib.evaluate import backtest_daily
from qlib.contrib.model.gbdt import LGBModel
from qlib.contrib.strategy import TopkDropoutStrategy
from qlib.data import D
from qlib.data.dataset import DatasetH
from qlib.strategy.base import BaseStrategy
from qlib.workflow import R

from benchmarks.versus_qlib import terms

# Of the account. A smaller difference from the wanted weight comes from whole lots.
TOLERANCE = 1e-4
LABEL_BARS = 2


def fit(*refits: str) -> None:
    """A refit stops early on the year before it, and trains on all before that."""
    (first, last), (start, end) = terms.CSI300_TRAIN, terms.CSI300_TEST
    handler = Alpha158("csi300", first, end, fit_start_time=first, fit_end_time=last)

    def scores(train: tuple[Any, Any], valid: tuple[Any, Any], since: Any) -> pd.Series:
        dataset = DatasetH(handler, {"train": train, "valid": valid, "test": (since, end)})
        model = LGBModel(**terms.PUBLISHED)
        with R.start(experiment_name="csi300"):
            model.fit(dataset)
        return model.predict(dataset)

    table, days = scores((first, last), terms.VALIDATION, start).to_frame("published"), pd.Index(D.calendar())
    for day in refits:
        settled = days.searchsorted(day) - LABEL_BARS - 1
        year = days.searchsorted(days[settled] - pd.DateOffset(years=1))
        refitted = scores((first, days[year - LABEL_BARS - 1]), (days[year], days[settled]), day)
        table.loc[refitted.index, "refitted"] = refitted
    table.reset_index().to_parquet("qlib.parquet")


def swap(file: str, column: str, out: str) -> None:
    signal = pd.read_parquet(file).set_index(["datetime", "instrument"])[column].sort_index()
    _backtest(TopkDropoutStrategy(signal=signal, topk=terms.TOP_K, n_drop=terms.SWAP), out)


def hold(file: str, out: str) -> None:
    _backtest(Weights(pd.read_parquet(file)), out)


class Weights(BaseStrategy):
    """Orders the difference from each day's weights, sales first. The exchange fills what its rules allow."""

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__()
        self.by_day = {day: rows.set_index("instrument").weight for day, rows in table.groupby("datetime")}

    def generate_trade_decision(self, execute_result: Any = None) -> TradeDecisionWO:
        span, position, exchange = (
            self.trade_calendar.get_step_time(),
            self.trade_position,
            self.trade_exchange,
        )
        wanted, held = self.by_day.get(span[0], pd.Series()).to_dict(), position.get_stock_amount_dict()
        trading = [
            name for name in sorted({*wanted, *held}) if not exchange.check_stock_suspended(name, *span)
        ]
        price = {name: position.get_stock_price(name) for name in held}
        price |= {name: exchange.get_close(name, *span) for name in trading}
        value = position.get_cash() + sum(amount * price[name] for name, amount in held.items())
        orders = []
        for name in trading:
            change = wanted.get(name, 0) * value / price[name] - held.get(name, 0)
            if name not in wanted or abs(change) * price[name] > TOLERANCE * value:
                orders.append(Order(name, abs(change), Order.BUY if change > 0 else Order.SELL, *span))
        return TradeDecisionWO(sorted(orders, key=lambda order: order.direction == Order.BUY), self)


def _backtest(strategy: BaseStrategy, out: str) -> None:
    report, _ = backtest_daily(
        *terms.CSI300_TEST,
        strategy,
        account=terms.ACCOUNT,
        benchmark=terms.CSI300_INDEX,
        exchange_kwargs=terms.CSI300_EXCHANGE,
    )
    report.assign(excess=report["return"] - report["bench"] - report["cost"]).reset_index().to_parquet(out)


if __name__ == "__main__":
    qlib.init(provider_uri="store", region="cn", kernels=1)
    {"fit": fit, "swap": swap, "hold": hold}[sys.argv[1]](*sys.argv[2:])
