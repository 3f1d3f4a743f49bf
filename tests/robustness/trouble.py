"""A study whose own model logs each fit, and makes trouble when it is told to."""

from ml4t_assets import Study
from tests.studies import SMALL, write_study

PLUGIN = """
import os
import signal
import time
from pathlib import Path

import numpy as np
from neighbour import shrunk

from ml4t_assets import estimator

FOLDER = Path(__file__).parent


class Troubled:
    def fit(self, x, y):
        with (FOLDER / "fits.log").open("a") as log:
            print(os.getpid(), file=log)
        order = FOLDER / f"at_fit_{len((FOLDER / 'fits.log').read_text().split())}"
        # A link, since a file that it read would be in its version.
        trouble = str(order.readlink()) if order.is_symlink() else ""
        if trouble == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if trouble == "dawdle":
            time.sleep(0.5)
        if trouble == "fail":
            raise ValueError("as ordered")
        if trouble == "interrupt":
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(600)
        if trouble == "interrupt unheard":  # As during a long compiled call.
            signal.signal(signal.SIGINT, lambda number, frame: None)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(600)
        self.weights = shrunk(np.einsum("ij,i", x, y))
        return self

    def predict(self, x):
        return np.einsum("ij,j", x, self.weights)


@estimator
def troubled():
    return Troubled()
"""
FITS = 3 * 4 + 1


def troubled_study(folder, **changes):
    """Three configurations on four folds."""
    shape = {"folds": {"count": 4, "train": 150, "validation": 40}, "models": [*SMALL["models"], "troubled"]}
    shape["live"] = {"refit_every": "never"}
    path = write_study(folder, plugins=["plugin.py"], **shape | changes)
    (folder / "plugin.py").write_text(PLUGIN)
    (folder / "neighbour.py").write_text("def shrunk(weights):\n    return weights / 1000\n")
    return path


def load(folder):
    return Study.load(folder / "study.yaml", workspace=folder / "storage")


def order(folder, fit, trouble):
    (folder / f"at_fit_{fit}").symlink_to(trouble)


def fitters(folder):
    """The process of each fit of the study's own model so far."""
    return (folder / "fits.log").read_text().split()
