# The full menu on twenty currency pairs from the ECB's daily reference rates.
name: fx_pairs
prices: builtin:ecb
labels: [fwd_ret_1d, fwd_ret_5d, fwd_ret_21d]
features:
  - fx
  - {family: hmm, source: dollar, burn_in: 504}
  - kalman
  - arima
universe: {min_history: 378} # the first bar with a 252-bar z-score of the 126-bar return
folds: {count: 8, train: 1260, validation: 252}
holdout: {start: 2024-01-01, end: 2025-12-31}
live: {refit_every: never}
models: [linear, gbm, tabular_dl, nlinear, lstm_h64, tcn]
backtest:
  select_by: sharpe
  top_k: [5, 10]
  long_short: true
  cost_bps: 7
  capital: 100000
  allocators: [score_weighted, inverse_vol, risk_parity, mvo_ledoit_wolf, hrp, conformal_weighted]
  overlays: [stop_loss, trailing_stop, time_exit]
# The rates have no highs or lows, so close-to-close volatility stands in for Garman-Klass.
causal: {treatment: skip_252, confounders: [vol_21, vol_63, zscore_21d], window: 252}
caveats:
  - The ECB's reference rates are one fixing a day, and no one can trade at them.
  - Returns are spot moves only. The carry that a real position earns or pays is left out.
