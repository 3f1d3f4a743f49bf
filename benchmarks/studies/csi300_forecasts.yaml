# Our best forecasts of CSI300 at 1 bar, chosen on the years up to 2016. Its four folds are the test years.
name: csi300_forecasts
prices: $ML4T_DATA/csi300.parquet
universe: {members: $ML4T_DATA/csi300_members.csv}
labels: [fwd_ret_1d]
features:
  - momentum
  - volatility
  - trend
  - ranks
  - persistence
  - seasonality
  - peers
  - reversal
  - oscillators
  - bar_shape
  - price_volume
  - liquidity
  - alpha158
  - recent_bars
  # A name's usual standing among the others: overnight, within the day and over the whole bar.
  - {name: overnight_standing_20, formula: "Mean(CSRank($overnight), 20)"}
  - {name: overnight_standing_63, formula: "Mean(CSRank($overnight), 63)"}
  - {name: overnight_standing_250, formula: "Mean(CSRank($overnight), 250)"}
  - {name: intraday_standing_63, formula: "Mean(CSRank($intraday), 63)"}
  - {name: intraday_standing_250, formula: "Mean(CSRank($intraday), 250)"}
  - {name: standing_20, formula: "Mean(CSRank($change), 20)"}
  - {name: standing_60, formula: "Mean(CSRank($change), 60)"}
  - {name: standing_250, formula: "Mean(CSRank($change), 250)"}
  - {name: overnight_size_20, formula: "Mean(Abs($overnight), 20)"}
folds: {count: 4, train: 2520, validation: 218}
holdout: none
models:
  - {name: ridge, preset: ridge_1e4, target: rank, alpha: 20000}
  - name: trees
    preset: slow_63
    target: rank
    trees: 500
    checkpoint_every: 500
    leaves: 48
    max_depth: 8
    learning_rate: 0.04
    feature_sample: 0.05
    min_leaf: 300
  - {name: attention, preset: attention_h64, target: rank, epochs: 8, checkpoint_every: 8, weight_decay: 1}
  - {name: blend, ensemble: [ridge, trees, attention]}
