# US stocks, from a file or folder of daily bars.
name: us_equities
prices: $ML4T_DATA/us_equities
universe: {min_price: 5, min_dollar_volume: 1e6}
labels: [fwd_ret_1d, fwd_ret_5d, fwd_ret_21d]
execution: {lag: 1, fill: open}
features: [us_equities, garch, wasserstein, fractional]
folds: {count: 8, train: 2520, validation: 252}
holdout: {start: 2019-01-01}
live: {refit_every: never}
models: [linear, gbm, tabular_dl, nlinear, lstm_h64, tsmixer, pca, {preset: ipca, ridge: 0.01}]
backtest:
  select_by: sharpe
  top_k: [20, 50]
  long_short: true
  cost_bps: 12.5
  borrow_bps: 50
  allocators: [score_weighted, inverse_vol, risk_parity, mvo_ledoit_wolf, hrp, conformal_weighted]
  allocator_window: 126
  overlays: [stop_loss, trailing_stop, time_exit]
causal: {treatment: skip_252, confounders: [vol_21, illiq_rank, volume_ratio], window: 252}
caveats:
  - Unless the prices include the stocks that were delisted, every result favours survivors.
