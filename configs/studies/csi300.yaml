# The members of China's CSI 300 against the index, on the terms of Qlib's benchmark. See benchmarks/qlib.md.
name: csi300
prices: $ML4T_DATA/csi300.parquet
universe: {members: $ML4T_DATA/csi300_members.csv}
benchmark: $ML4T_DATA/csi300_index.csv
labels: [fwd_ret_1d, fwd_ret_5d]
features: [
  momentum, volatility, trend, ranks, persistence, seasonality, peers,
  reversal, oscillators, bar_shape, price_volume, liquidity, alpha158,
]
folds: {count: 4, train: 2520, validation: 242}
holdout: {start: 2017-01-01, end: 2020-07-31}
backtest:
  rebalance: 1
  portfolios:
    - {rule: optimiser, risk: 0.04}
    - {rule: top_k, k: 50, swap: 5}
  buy_bps: 5
  sell_bps: 15
  min_fee: 5
  price_limit: 0.095
  capital: 100000000
caveats:
  - The index is a price index, so the stocks' dividends, about 2% a year, count as excess return.
  - Members that were later delisted have no prices, and the dates of membership can be months off.
