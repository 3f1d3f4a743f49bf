# Twenty currency pairs from the ECB's daily reference rates, which come with the installation.
name: quickstart
prices: builtin:ecb
labels: [fwd_ret_5d, fwd_ret_21d]
features: [fx]
universe: {min_history: 378}
folds: {count: 6, train: 1260, validation: 252}
holdout: {start: 2024-01-01}
live: {refit_every: never}
models:
  - ols
  - ridge_1e3
  - ridge_1e5
  - lasso_f200
  - {preset: leaves_7_mse, name: small_gbm, trees: 150, checkpoint_every: 50}
  - {preset: leaves_31_huber, name: robust_gbm, trees: 150, checkpoint_every: 50}
backtest:
  select_by: sharpe
  top_k: [3, 5]
  long_short: true
  cost_bps: 3
  capital: 100000
  allocators: [inverse_vol]
  allocation_presets: 2
caveats:
  - The ECB's reference rates are one fixing a day, and no one can trade at them.
  - Returns are spot moves only. The carry that a real position earns or pays is left out.
