# Does a weekly grid beat a daily one, and direct regression beat one-step forecasting?
name: us_equities_weekly
prices: $ML4T_DATA/us_equities
universe: {min_price: 5, min_dollar_volume: 1e6}
labels: [fwd_ret_5d]
execution: {lag: 1, fill: open}
sample: friday
features: [us_equities, garch, wasserstein, fractional]
folds: {count: 8, train: 2520, validation: 252, take: 4}
holdout: {start: 2019-01-01}
live: {refit_every: never}
models:
  - {preset: lstm_h64, lookback: 12, epochs: 50, max_windows: 200000}
  - {preset: nlinear, lookback: 12, epochs: 50, max_windows: 200000}
  - {preset: nbeats, lookback: 12, epochs: 50, max_windows: 200000}
  # Trained on every bar, and compared on the Fridays that they share. They are never traded here.
  - {preset: ridge_1e6, sample: daily}
  - {preset: leaves_15_mse, sample: daily}
backtest: {top_k: [20, 50], long_short: true, cost_bps: 12.5, borrow_bps: 50, select_by: sharpe}
caveats:
  - Unless the prices include the stocks that were delisted, every result favours survivors.
