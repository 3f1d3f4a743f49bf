# The default menu, and one change at a time to its best model. One fit forecasts 2015 and 2016.
name: menu_candidates
prices: $ML4T_DATA/etfs.parquet
labels: [fwd_ret_5d]
folds: {count: 1, train: 1764, validation: 496}
holdout: {start: 2017-01-01}
models:
  - {name: ranked_ridge, preset: ridge_1e5, target: rank}
  - {name: ranked_gbm_31, preset: slow_31, target: rank}
  - {name: ranked_gbm_63, preset: slow_63, target: rank}
  - {name: blend, ensemble: [ranked_ridge, ranked_gbm_31, ranked_gbm_63]}
  - {name: recent, preset: slow_63, target: rank, row_weights: {half_life: 504}}
  - {name: difficult, preset: slow_63, target: rank, row_weights: {difficulty: 1}}
  - {name: lambdarank, preset: slow_63, target: rank, objective: lambdarank, l2: 100}
  - {name: beta_neutral, preset: slow_63, target: rank, neutral: [beta]}
  - {name: longer, preset: slow_63, target: rank, trees: 500, checkpoint_every: 500, feature_sample: 0.05}
  - {name: attention, preset: attention_h64, target: rank}
  - {name: longer_blend, ensemble: [ranked_ridge, longer], weights: {ranked_ridge: 1, longer: 3}}
  - {name: attention_blend, ensemble: [ranked_ridge, ranked_gbm_31, ranked_gbm_63, attention]}
