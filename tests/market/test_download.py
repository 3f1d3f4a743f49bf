import sys
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from ml4t_assets.errors import InputError, MissingDataError, Ml4tError
from ml4t_assets.market.download import download_prices
from ml4t_assets.market.reading import load_prices


@pytest.fixture
def yahoo(monkeypatch):
    """The real yfinance.download, over a stand-in for the one class that would reach the network."""
    yfinance = pytest.importorskip("yfinance")

    class Ticker:
        days, splits, gone, limited, closes_at = ("2024-03-04", "2024-03-05"), (0, 0), ("GONE",), (), None

        def __init__(self, ticker, *_, **__):
            self.ticker, self._price_history = ticker, None

        def history(self, auto_adjust, actions, **_):
            assert actions and not auto_adjust
            if self.ticker in self.limited:
                raise yfinance.exceptions.YFRateLimitError
            if self.ticker in self.gone:
                return yfinance.utils.empty_df()
            zone = "Asia/Tokyo" if self.ticker.endswith(".T") else "America/New_York"
            prices = {name: [50.0, 49.0] for name in ("Open", "High", "Low", "Close")}
            rest = {"Adj Close": [49.0, 49.0], "Volume": [8, 6], "Stock Splits": self.splits}
            return pd.DataFrame(prices | rest, index=pd.DatetimeIndex(self.days, tz=zone, name="Date"))

        def get_history_metadata(self):
            return self.closes_at and {
                "currentTradingPeriod": {"regular": {"end": pd.Timestamp(self.closes_at)}}
            }

    monkeypatch.setattr(yfinance, "Ticker", Ticker)
    monkeypatch.setattr(yfinance.multi, "Ticker", Ticker)
    monkeypatch.setattr(yfinance.multi, "YfData", lambda session: None)
    return Ticker


def test_the_close_is_as_traded_before_a_split(yahoo, tmp_path):
    yahoo.splits = (0, 4)
    table = download_prices(["SPY"], tmp_path / "p.parquet").table
    assert table.select("close", "adj_close", "volume").rows() == [(200, 49, 2), (49, 49, 6)]


@pytest.mark.parametrize(("hours_to_close", "bars"), [(2, 1), (-2, 2), (None, 1)])
def test_a_live_quote_is_no_close(yahoo, tmp_path, hours_to_close, bars):
    end = datetime.now(UTC) + timedelta(hours=hours_to_close or 0)
    yahoo.days, yahoo.closes_at = ("2024-03-04", str(end.date())), hours_to_close and end
    assert download_prices(["SPY"], tmp_path / "p.parquet").table.height == bars


@pytest.mark.parametrize("force", [False, True])
def test_a_rate_limit_is_no_delisting_and_loses_nothing(yahoo, tmp_path, force):
    before = download_prices(["SPY", "TLT"], tmp_path / "p.parquet").table
    yahoo.limited = ("TLT",)
    with pytest.raises(Ml4tError, match="rate limit") as raised:
        download_prices(["SPY", "TLT"], tmp_path / "p.parquet", force=force)
    assert "force" not in str(raised.value)
    assert load_prices(tmp_path / "p.parquet").table.equals(before)


def test_a_delisted_ticker_keeps_its_history(yahoo, tmp_path):
    before = download_prices(["SPY", "TLT"], tmp_path / "p.parquet").table
    yahoo.gone = ("TLT",)
    with pytest.raises(InputError, match=r"nothing for TLT.*take it out of `tickers`"):
        download_prices(["SPY", "TLT"], tmp_path / "p.parquet")
    assert download_prices(["SPY"], tmp_path / "p.parquet").table.equals(before)


def test_a_download_reads_back_adjusted_and_names_what_is_missing(yahoo, tmp_path):
    reading = download_prices(["spy", "7203.T", "GONE"], tmp_path / "new" / "p.parquet", start="2024-01-01")
    table = load_prices(tmp_path / "new").table
    assert table.equals(reading.table)
    assert table.select("symbol", table["timestamp"].dt.day(), "close", "adj_close").rows() == [
        (symbol, *bar) for symbol in ("7203.T", "SPY") for bar in ((4, 50, 49), (5, 49, 49))
    ]
    assert [finding.message for finding in reading.findings] == ["Yahoo returned no prices for GONE."]


def test_a_failed_download_leaves_the_file_alone(yahoo, tmp_path):
    (tmp_path / "p.parquet").write_text("earlier")
    with pytest.raises(MissingDataError, match="GONE"):
        download_prices(["GONE"], tmp_path / "p.parquet")
    assert (tmp_path / "p.parquet").read_text() == "earlier"


def test_without_yfinance_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    with pytest.raises(Ml4tError, match=r"ml4t-assets\[download\]"):
        download_prices(["SPY"], tmp_path / "p.parquet")
