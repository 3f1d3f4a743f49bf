"""From holdings to trades, and what the command says of them."""

import io
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml4t_assets.backtest.orders import Account
from ml4t_assets.backtest.settings import Costs
from ml4t_assets.errors import InputError
from ml4t_assets.market.reading.holdings import load_holdings
from tests.live.days import DATES, PRICES, START, command, fits_stored, ready, until
from tests.studies import small_study

LAST = {"A": 10.0, "B": 40.0, "C": 25.0}


def account(tmp_path, text, capital=None, prices=LAST):
    (tmp_path / "held.csv").write_text(text)
    return Account.of(load_holdings(tmp_path / "held.csv").table, prices, capital)


@pytest.mark.parametrize(
    ("text", "capital"),
    [
        ("symbol,shares\nA,50\nB,-5\n$CASH,700\n", None),
        (
            'Ticker,Market Value,Date\nA,$500.00,01/02/2024\nB,(200.00),01/02/2024\nCash,"$700.00",01/02/2024\n',
            None,
        ),
        ("Symbol;Qty;Side;Value\nA;50;Long;1\nB;5;Short;1\nCASH;;;700,00\n", None),
        ("symbol,quantity\nA,50\nB,-5\n", 1000),
    ],
)
def test_holdings_as_brokers_write_them_give_the_same_trades(tmp_path, text, capital):
    trades = account(tmp_path, text, capital).rebalance({"A": 0.25, "C": 0.75}, Costs())
    assert [(each.symbol, each.shares, each.value) for each in trades] == [
        ("A", -25, -250),
        ("B", 5, 200),
        ("C", 30, 750),
    ]


@pytest.mark.parametrize(
    ("text", "capital", "reason"),
    [
        ("symbol,shares\nAA,5\n", None, "Did you mean 'A'"),
        ("symbol,shares\nA,\nB,1\n", None, "neither shares nor a value for A"),
        ("symbol,shares\nA,50\nB,-5\n", None, "short positions and no cash"),
        ("symbol,shares\nA,5\n$CASH,-60\n", None, "nothing to invest"),
        ("symbol,shares,side\nA,5,up\n", None, "neither long nor short"),
        ("symbol,weight\nA,0.5\n", None, "no shares column"),
        ("symbol,shares\nA,5\n", float("nan"), "above 0"),
    ],
)
def test_holdings_that_cannot_be_valued_are_refused(tmp_path, text, capital, reason):
    with pytest.raises(InputError, match=reason):
        account(tmp_path, text, capital)


def test_cash_is_also_a_ticker(tmp_path):
    held = account(tmp_path, "symbol,shares\nCASH,2\n$CASH,100\n", prices={"CASH": 50.0})
    assert (held.capital, held.shares) == (200, {"CASH": 2})


def test_whole_shares_round_towards_zero_and_only_a_close_may_be_small():
    held = Account({"A": 1.0, "B": 9.0}, LAST, 1000)
    trades = held.rebalance({"B": 0.43, "C": -0.57}, Costs(whole_shares=True, min_trade=50))
    assert [(each.symbol, each.shares) for each in trades] == [("A", -1), ("C", -22)]


def test_a_long_only_book_does_not_borrow_to_replace_what_it_cannot_sell():
    held = Account({"A": 60.0, "B": 5.0}, LAST, 1000, doubtful={"A"})
    assert [(each.symbol, each.value) for each in held.rebalance({"C": 1.0}, Costs())] == [
        ("B", -200),
        ("C", pytest.approx(400)),
    ]


def test_a_brokers_spelling_finds_its_symbol(tmp_path):
    assert account(tmp_path, "symbol,shares\nBRK/B,2\n", prices={"BRK-B": 400.0}).shares == {"BRK-B": 2}


@given(*[st.dictionaries(st.sampled_from(list(LAST)), st.floats(-limit, limit)) for limit in (100, 1 / 3)])
def test_the_trades_lead_to_the_weights(shares, weights):
    trades = {each.symbol: each.shares for each in Account(shares, LAST, 5000).rebalance(weights, Costs())}
    after = {name: (shares.get(name, 0) + trades.get(name, 0)) * price / 5000 for name, price in LAST.items()}
    assert after == pytest.approx({name: weights.get(name, 0) for name in LAST}, abs=1e-9)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return ready(tmp_path_factory.mktemp("trades"), until(START + 11))


def test_trades_are_due_on_rebalance_dates_alone(study):
    held = {"S000": 10, "$CASH": 5000}
    due, between = (study.score(as_of=DATES[START + days], holdings=held) for days in (10, 11))
    assert {each.symbol: each.target * each.price / due.capital for each in due.trades} == pytest.approx(
        {"S000": 0} | due.weights
    )
    assert between.trades == []
    assert study.score(holdings=held, rebalance_now=True).trades
    assert sum(each.value for each in study.score(capital=900).trades) == pytest.approx(900)


def test_the_command_gives_what_python_gives(study):
    result = study.score(capital=900)
    assert json.loads(command("score", study, "--json").stdout)["weights"] == result.weights
    weights, trades = (
        pl.read_csv(io.StringIO(command("score", study, "--csv", *more).stdout))
        for more in ([], ["--capital", 900])
    )
    assert dict(weights["symbol", "weight"].rows()) == result.weights
    assert trades["shares"].to_list() == [each.shares for each in result.trades]
    assert "no trade is due" in " ".join(command("score", study).stdout.split())
    assert (
        "Trade to these weights at the next close" in command("score", study, "--as-of", DATES[START]).stdout
    )


def test_an_overlay_trades_between_rebalances_and_overrides_one(tmp_path):
    study = ready(
        tmp_path, backtest={"top_k": [6], "overlays": [{"trailing_stop": [0.01, 0.02, 0.03]}], "cost_bps": 0}
    )
    assert "stop" in study.score(as_of=DATES[START]).strategy
    held, barred, exits = dict.fromkeys(PRICES["symbol"].unique(), 1), 0, 0
    for day in [*DATES[START + 4 : START + 20 : 5], *DATES[START + 5 :: 5]]:
        result = study.score(as_of=day, holdings=held)
        targets = {each.symbol: each.target for each in result.trades}
        if result.rebalance:
            assert {name for name, target in targets.items() if target} == set(result.weights) - set(
                result.exits
            )
            barred += len(set(result.weights) & set(result.exits))
        else:
            assert targets == dict.fromkeys([*result.exits, *result.closed], 0)
            exits += len(targets)
    assert barred and exits


def test_after_a_split_that_rescaled_the_file_trades_are_sized_at_the_new_price(tmp_path):
    closes = PRICES.select("timestamp", "symbol", "close")
    study = ready(tmp_path, until(START, closes))
    study.score()
    fits, split = fits_stored(study), until(START + 1, closes).with_columns(pl.col("close") / 2)
    split.write_parquet(tmp_path / "prices.parquet")
    trades = study.score(capital=900).trades
    last = dict(split.filter(timestamp=DATES[START + 1])["symbol", "close"].rows())
    assert [each.price for each in trades] == [last[each.symbol] for each in trades]
    assert (len(trades), fits_stored(study)) == (3, fits)


def test_no_order_is_sized_on_a_suspect_or_stale_price(tmp_path):
    wanted = list(ready(tmp_path, until(START + 20)).score().weights)
    wild = (pl.col("symbol") == wanted[0]) & (pl.col("timestamp") == DATES[START + 20])
    stopped = (pl.col("symbol") == wanted[1]) & (pl.col("timestamp") > DATES[START + 5])
    faulty = until(START + 20).with_columns(
        close=pl.when(wild).then(pl.col("close") / 100).otherwise("close")
    )
    faulty.filter(~stopped).write_parquet(tmp_path / "prices.parquet")
    result = small_study(tmp_path, models=["ols"]).score(
        holdings={wanted[0]: 10, wanted[1]: 10, "$CASH": 9000}
    )
    assert "suspect" in result.blocked[wanted[0]] and "no price" in result.blocked[wanted[1]]
    assert all(any(f"No order is sized for {name}" in note for note in result.notes) for name in wanted[:2])
    assert not {each.symbol for each in result.trades} & set(wanted[:2])
    assert sum(each.value for each in result.trades) == pytest.approx(9000)


def test_a_lapsed_feature_file_is_named(tmp_path):
    until(START - 100).select("timestamp", "symbol", size="volume").write_parquet(tmp_path / "sizes.parquet")
    study = ready(tmp_path, until(START), features=["reversal", {"file": "sizes.parquet"}])
    assert any("size have lapsed" in note for note in study.score().notes)
    assert "stopped_input" in {alert.kind for alert in study.track().alerts}


def test_a_band_decides_from_the_holdings_that_it_is_given(tmp_path):
    study = ready(
        tmp_path, until(START), backtest={"portfolios": [{"rule": "top_k", "k": 2, "hold_until": 6}]}
    )
    by_rank = sorted(PRICES["symbol"].unique(), key=lambda name: study.explain(name).rank)
    result = study.score(holdings={by_rank[5]: 10, by_rank[6]: 10, "$CASH": 0})
    assert result.weights == {by_rank[0]: 0.5, by_rank[5]: 0.5}
    assert set(pl.read_parquet(result.file)["symbol"]) == set(by_rank[:2]) and not result.revised
