# Which stocks' straddles are worth selling? Fitted to three years of option closes on 131 stocks.
# docs/options.md gives the values for a full history of quotes.
name: sp500_options
prices: $ML4T_DATA/options_underlyings.parquet
options:
  file: $ML4T_DATA/options.parquet
  # The file has one call above the spot and one put below it, on the next two expiries, without quotes.
  days: [5, 12]
  delta: [0.25, 0.65]
  strike_gap: 0.05
  assumed_spread: 0.05
  contract: fill
  marking: model
  rate: 0.045
  liquid: 0.5
  stochastic_vol: {burn_in: 126}
labels: [ret_to_expiry]
features:
  - {family: garch, asymmetric: true, burn_in: 126, refit: 21}
folds: {count: 2, train: 504, validation: 126}
holdout: {start: 2025-01-01}
live: {refit_every: never}
models:
  - linear
  - gbm
  # The networks are sized for two CPU cores, and their windows for a file with many missing days.
  - {preset: tabm_s, epochs: 40, checkpoint_every: 10, batch_size: 1024}
  - {preset: tabm_m, epochs: 16, checkpoint_every: 4, batch_size: 1024}
  - {preset: tabm_l, epochs: 4, checkpoint_every: 2, batch_size: 1024}
  - {preset: nlinear, lookback: 16, epochs: 40, checkpoint_every: 10}
  - {preset: lstm_h64, lookback: 16, epochs: 10, checkpoint_every: 2}
  - preset: patchtst
    features: [iv, iv_skew, vrp_21d, rv_5d, premium_to_spot, stock_ret_1d]
    lookback: 16
    patch: 8
    max_windows: 12000
    epochs: 6
    checkpoint_every: 2
backtest:
  select_by: sharpe
  top_k: [5, 10, 20]
# Without quotes, the rank of the contracts traded stands in for that of the spread.
causal: {treatment: vrp_21d, confounders: [rv_21d, vrp_change_5d, option_volume_rank], window: 21}
caveats:
  - The stocks were picked in hindsight for their busy options, and not all of them are in the S&P 500.
  - An option's close is its last trade, which may be hours older than the stock's close.
  - Days are missing more often when a stock has moved far, so both the labels and the backtests flatter a seller.
