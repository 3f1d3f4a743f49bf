"""Qlib's values of Alpha158 and of other formulas, computed in Qlib's own environment.

Run as a script there, it answers each line of its input, so that importing Qlib is not timed.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ml4t_assets.arrays import Floats
    from ml4t_assets.market.bars import Market

PYTHON = Path(os.environ.get("QLIB_PYTHON", ".venv-bench/qlib/bin/python"))
# Only so many names' values are sent back, so that writing them is no part of Qlib's time.
KEPT_NAMES = 8
_DONE = "computed"


@contextmanager
def qlib_on(market: "Market", formulas: Sequence[str] = ()) -> Iterator[Callable[[], dict[str, "Floats"]]]:
    """A function that has Qlib compute Alpha158 and these formulas, and gives (dates, first names) matrices."""
    from benchmarks.versus_qlib.store import write_store

    with tempfile.TemporaryDirectory() as folder:
        write_store(market, Path(folder))
        command = [PYTHON, "-P", __file__, folder, json.dumps(formulas)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

            def wait() -> None:
                if f"{_DONE}\n" not in peer.stdout:
                    raise RuntimeError("Qlib has stopped.")

            def compute() -> dict[str, "Floats"]:
                print(file=peer.stdin, flush=True)
                wait()
                return dict(np.load(Path(folder) / "values.npz"))

            wait()
            yield compute


def serve(folder: str, formulas: list[str]) -> None:
    import qlib
    from qlib.contrib.data.loader import Alpha158DL
    from qlib.data import D
    from qlib.data.cache import H

    qlib.init(provider_uri=folder, kernels=len(os.sched_getaffinity(0)))
    fields, names = Alpha158DL.get_feature_config()
    days, symbols = D.calendar(), sorted(D.list_instruments(D.instruments(), as_list=True))
    print(_DONE, flush=True)
    for _ in sys.stdin:
        H.clear()
        table = D.features(D.instruments(), [*fields, *formulas])
        kept = [table.loc[symbol].reindex(days).to_numpy(np.float32) for symbol in symbols[:KEPT_NAMES]]
        values = np.transpose(kept, (2, 1, 0))
        np.savez(Path(folder) / "values.npz", **dict(zip([*names, *formulas], values, strict=True)))
        print(_DONE, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]))
