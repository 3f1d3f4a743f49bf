# A hundred exchange-traded funds. `ml4t download etfs` fetches the file if you have none.
name: etfs
prices:
  file: $ML4T_DATA/etfs.parquet
  tickers: [
    ACWI, ACWX, AGG, BIL, BND, BNDX, DBA, DBC, DIA, DVY, EEM, EFA, EMB, EWA, EWC, EWG, EWH, EWI, EWJ, EWL,
    EWN, EWP, EWQ, EWT, EWU, EWW, EWY, EWZ, EZA, FXB, FXE, FXI, FXY, GLD, GOVT, GSG, HYG, IAU, IBB, IEF,
    IEFA, IEMG, IJR, INDA, ITA, ITB, IVE, IVW, IWM, IYR, JNK, KRE, LQD, MCHI, MDY, MTUM, MUB, OIH, PPLT, QQQ,
    QUAL, RSP, SCHD, SDY, SHY, SLV, SMH, SOXX, SPY, THD, TIP, TLT, UNG, USMV, USO, UUP, VCSH, VEA, VGK, VIG,
    VLUE, VNQ, VTI, VTV, VUG, VWO, XBI, XLB, XLC, XLE, XLF, XLI, XLK, XLP, XLRE, XLU, XLV, XLY, XME, XRT,
  ]
universe: {min_dollar_volume: 1e7, liquidity: prior_year}
labels: [fwd_ret_21d, fwd_ret_5d]
execution: {lag: 1, fill: open}
features:
  - etfs
  - market
  - {family: garch, refit: 21}
  - {family: hmm, source: SPY}
  - fractional_etfs
folds: {count: 8, train: 2520, validation: 252}
holdout: {start: 2019-01-01}
live: {refit_every: never}
models:
  - linear
  - gbm
  - tabular_dl
  - nlinear
  - lstm_h64
  - tsmixer
  - pca
  - {preset: ipca, tolerance: 1e-5, ridge: 0.01} # with less, the early years' few funds keep it from converging
  - cae
  - sdf
  - sae
backtest:
  select_by: sharpe
  rebalance: month_end
  top_k: [10, 20]
  capital: 100000
  cost_bps: 0
  commission_per_share: 0.0035
  half_spread: 0.02
  half_spread_by_symbol: {SPY: 0.005, QQQ: 0.005, IWM: 0.005, EFA: 0.005, EEM: 0.005, DIA: 0.005, VTI: 0.005, "XL*": 0.01}
  allocators: [score_weighted, inverse_vol, risk_parity, mvo_ledoit_wolf, hrp, conformal_weighted]
  allocation_presets: 2
  overlays: [stop_loss, trailing_stop, time_exit]
# Without yields, the market's volatility and return stand in for the regime and the slope.
causal: {treatment: skip_126, confounders: [vol_21, vol_126, market_vol_21, market_ret_126], window: 126}
caveats:
  - The funds were picked in hindsight from those that still trade, so every result favours survivors.
