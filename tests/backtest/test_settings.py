import pytest

from ml4t_assets.backtest.settings import BacktestSettings, Costs, Execution, Overlay, Strategy


def test_overlays_expand_from_names_and_lists_and_survive_json():
    block = BacktestSettings(overlays=["time_exit", {"stop_loss": [0.03, 0.05]}, {"time_exit": 20}])
    words = [overlay.describe() for overlay in block.overlays]
    assert words == [*(f"exit after {bars} bars" for bars in (10, 20, 40)), "3% stop-loss", "5% stop-loss"]
    assert BacktestSettings.model_validate_json(block.model_dump_json()) == block


def test_baselines_and_costs_come_from_the_block():
    block = BacktestSettings(top_k=10, quantiles=[0.2], demeaned=True, borrow_bps=50)
    assert [strategy.portfolio for strategy in block.baselines()] == ["top_k", "quantile", "demeaned"]
    assert block.costs() == Costs(borrow_bps=50)


def test_a_flat_level_replaces_every_per_trade_cost():
    costs = Costs(
        cost_bps_by_symbol={"XL*": 3}, commission_per_share=0.01, impact=1, borrow_bps=50, capital=9
    )
    assert costs.flat(cost_bps=2) == Costs(cost_bps=2, borrow_bps=50, capital=9)


def test_a_strategy_describes_itself():
    strategy = Strategy(top_k=10, long_short=True, allocator="inverse_vol", overlay=Overlay(stop_loss=0.05))
    assert strategy.describe() == "long the top 10, short the bottom 10, inverse volatility, 5% stop-loss"


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        (Execution, {"lag": 0, "fill": "open"}, "before the close"),
        (Overlay, {"stop_loss": 0.1, "time_exit": 3}, "exactly one"),
        (Overlay, {"stop_loss": 5}, "less than 1"),
        (Strategy, {}, "set 'top_k'"),
        (Strategy, {"portfolio": "demeaned", "allocator": "hrp"}, "remove the allocator"),
        (BacktestSettings, {"allocators": ["inverse_volatility"]}, "Did you mean 'inverse_vol'"),
        (BacktestSettings, {"overlays": ["stoploss"]}, "Did you mean 'stop_loss'"),
        (BacktestSettings, {"top_k": []}, "no portfolio"),
        (BacktestSettings, {"portfolios": {"rule": "top_k", "k": 5, "hold_until": 4}}, "at least k"),
        (
            BacktestSettings,
            {"portfolios": {"rule": "top_k", "k": 5, "swap": 1, "tranches": 2}},
            "one of them",
        ),
        (BacktestSettings, {"portfolios": {"rule": "top_k", "k": 5, "swop": 1}}, "Did you mean 'swap'"),
        (BacktestSettings, {"portfolios": {"rule": "optimiser", "risc": 1}}, "Did you mean 'risk'"),
        (BacktestSettings, {"cost_bps": -1}, "greater than or equal to 0"),
    ],
)
def test_bad_settings_say_what_is_wrong(kind, given, message):
    with pytest.raises(ValueError, match=message):
        kind(**given)


def test_portfolios_take_the_blocks_settings_unless_they_have_their_own():
    listed = [
        {"rule": "top_k", "k": 50, "hold_until": 150, "neutral": "sector"},
        {"rule": "top_k", "k": 50, "swap": 5, "long_short": False, "rebalance": 1, "max_weight": 0.1},
        {"rule": "quantile", "share": 0.1, "tranches": 5},
        {"rule": "optimiser", "risk": 0.08},
        {"rule": "mine", "size": 3},
        "demeaned",
        "demeaned",
    ]
    block = BacktestSettings(portfolios=listed, long_short=True, max_weight=0.04)
    assert [strategy.describe() for strategy in block.baselines()] == [
        "long the top 50, short the bottom 50, equal weights, held while in the best 150, "
        "scores neutral to sector, at most 4% a name",
        "long the top 50, at most 5 swapped a decision, at most 10% a name, every bar",
        "long the top 10%, short the bottom 10%, equal weights, in 5 staggered tranches, at most 4% a name",
        "optimised, long-short, 8% risk, at most 4% a name",
        "mine(size=3), at most 4% a name",
        "long and short in proportion to demeaned scores, at most 4% a name",
    ]
    assert BacktestSettings.model_validate_json(block.model_dump_json()) == block
    assert all(Strategy.model_validate_json(each.model_dump_json()) == each for each in block.baselines())


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [(5, 15, None), (None, None, 1)]),
        ({"rebalance": 21}, [(5, 15, None), (None, None, None)]),
        ({"portfolios": []}, [(5, None, None), (10, None, None)]),
        ({"allocators": ["hrp"]}, [(5, None, None), (10, None, None)]),
        ({"demeaned": True}, [(5, None, None), (10, None, None), (None, None, None)]),
        ({"portfolios": ["optimiser"]}, [(None, None, None)]),
        ({"top_k": 3}, [(3, None, None)]),
    ],
)
def test_the_candidates_that_a_study_leaves_to_be_fitted(given, expected):
    block = BacktestSettings(**given)
    strategies = block.fitted([5, 10]).baselines()
    assert [(each.top_k, each.hold_until, each.schedule) for each in strategies] == expected
    others = block.without_optimiser().without("allocators").fitted([5, 10]).baselines()
    assert [each for each in others if not each.optimiser] == [
        each for each in strategies if not each.optimiser
    ]


def test_a_setting_left_at_its_default_is_not_in_the_json_that_names_a_trial():
    assert " ".join(Strategy(top_k=1).model_dump()) == (
        "portfolio top_k quantile long_short allocator allocator_window overlay instrument"
    )
    assert list(Costs().model_dump())[-3:] == ["capital", "whole_shares", "min_trade"]
