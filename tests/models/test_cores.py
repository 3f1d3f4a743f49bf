"""A fit's result must not depend on the machine's cores."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ml4t_assets import parallel
from ml4t_assets.blas import one_blas_thread
from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.contract import Runtime
from ml4t_assets.stages.forecast.worker import FoldData, fit_and_forecast
from tests.models.panels import make_panel


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.parametrize(("kind", "settings"), [("ipca", {"max_rounds": 5}), ("pca", {}), ("ols", {})])
def test_states_and_forecasts_are_equal_to_the_last_bit(kind, settings, monkeypatch):
    panel, fitted = make_panel(dates=210, names=150, features=60), []
    for cores in (1, 3):
        monkeypatch.setattr(parallel, "cores", lambda cores=cores: cores)
        model, later = KINDS[kind].build(settings), panel.rows(200, 210)
        data = FoldData(*panel.training(200), later, np.zeros(len(later.at)))
        with threadpool_limits(cores):
            fitted.append(fit_and_forecast(model, data, Runtime(threads=cores)))
    np.testing.assert_equal(fitted[0].state, fitted[1].state)
    np.testing.assert_equal(fitted[0].forecasts, fitted[1].forecasts)


def test_blas_gets_its_threads_back():
    with threadpool_limits(2):
        with one_blas_thread():
            assert blas_threads() == {1}
        assert blas_threads() == {2}
