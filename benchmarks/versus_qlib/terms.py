"""What both sides agree to. Qlib's environment imports this too, so it needs the standard library alone."""

# Qlib's own benchmark split, ended at a year's end. Both dates are included.
TRAIN = ("2008-01-01", "2014-12-31")
VALIDATION = ("2015-01-01", "2016-12-31")
TEST = ("2017-01-01", "2019-12-31")

TOP_K = 50
COST_BPS = 10

# From examples/benchmarks/LightGBM/workflow_config_lightgbm_Alpha158.yaml in Qlib's repository.
PUBLISHED = {
    "colsample_bytree": 0.8879,
    "learning_rate": 0.2,
    "subsample": 0.8789,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
    "max_depth": 8,
    "num_leaves": 210,
}

# The rest of that file, for CSI300. The prices begin in 2010, two years after Qlib's own.
CSI300_TRAIN, CSI300_TEST, CSI300_INDEX = ("2010-01-01", TRAIN[1]), (TEST[0], "2020-07-31"), "SH000300"
CSI300_EXCHANGE = {
    "limit_threshold": 0.095,
    "deal_price": "close",
    "open_cost": 0.0005,
    "close_cost": 0.0015,
    "min_cost": 5,
}
SWAP, ACCOUNT = 5, 1e8
