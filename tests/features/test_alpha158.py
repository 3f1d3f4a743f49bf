"""Alpha158, and formulas pasted from Qlib, against values that Qlib itself computed."""

import numpy as np

from tests.features.computing import dataset_of
from tests.features.qlib_values import BARS, FORMULAS, STORED, qlib_market


def test_alpha158_and_pasted_formulas_have_qlibs_values():
    market = qlib_market()
    texts = {f"pasted_{n}": text.replace("S00000", "S000") for n, text in enumerate(FORMULAS)}
    found = dict(dataset_of(market, texts, ["alpha158"]).features())
    stored, keys = np.load(STORED), dict(zip(FORMULAS, texts, strict=True))
    expected = {
        keys.get(name, name): values for name, values in zip(stored["names"], stored["values"], strict=True)
    }
    assert found.keys() == expected.keys() and len(found) == 158 + len(FORMULAS)

    # Qlib has no rows after a name's last bar, which cannot be known until later.
    listed = np.maximum.accumulate(np.isfinite(market.close)[::-1])[::-1][BARS]
    for name, values in expected.items():
        # Qlib takes a missing bar for the window's highest and lowest.
        compared = listed & (np.arange(4) != 3) if name.startswith(("IMAX", "IMIN", "IMXD")) else listed
        # Qlib's arithmetic is in float32.
        np.testing.assert_allclose(
            found[name][BARS][compared], values[compared], rtol=2e-4, atol=2e-5, err_msg=name
        )
