# The constructed market, with the signals' signs reversed after 75% of the dates. See docs/constructed.md.
name: constructed_flip
data_class: CONSTRUCTED
prices: builtin:constructed_flip
features:
  - {file: "builtin:constructed_flip_features"}
labels: [fwd_ret_5d]
execution: {lag: 1, fill: close}
folds: {count: 16, train: expanding, validation: 63, embargo: 0}
holdout: none
models:
  - baselines
  - ols
  - tuned # ridge, lasso, elastic net and PCA regression, each tuned inside the training window
  - {name: trees, preset: leaves_7_mse, trees: 100, checkpoint_every: 50}
  # Ablation: the tuned ridge without each group of features.
  - {name: ridge_no_signal, preset: ridge_tuned, exclude: "signal_*"}
  - {name: ridge_no_noise, preset: ridge_tuned, exclude: "noise_*"}
  - {name: ridge_no_price, preset: ridge_tuned, exclude: "price_*"}
backtest:
  select_by: sharpe
  rebalance: 5
  top_k: []
  demeaned: true
  capital: 1000000
  cost_bps: 10
  cost_sweep_bps: [0, 10, 20]
caveats:
  - >-
    The prices are simulated. Three features, signal_1 to signal_3, move the next day's return by 0.03%,
    0.015% and 0.0075% for each sd, under daily noise of 2%. Their signs reverse with fold 10.
