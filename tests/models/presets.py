"""The shipped presets, read straight from their files."""

from pathlib import Path

import yaml

from ml4t_assets.models.catalog import KINDS
from ml4t_assets.models.contract import Runtime

FILES = [
    yaml.safe_load(path.read_text())
    for path in sorted((Path(__file__).parents[2] / "configs" / "presets").glob("*.yaml"))
]
PRESETS = {name: file["defaults"] | own for file in FILES for name, own in file["presets"].items()}


def family(name):
    return [preset for file in FILES if file["family"] == name for preset in file["presets"]]


def settings_of(preset, **changes):
    given = {key: value for key, value in (PRESETS[preset] | changes).items() if key != "features"}
    return KINDS[given.pop("model")].settings(**given)


def build(preset, **changes):
    return KINDS[PRESETS[preset]["model"]].build(dict(settings_of(preset, **changes)))


def fit_and_predict(preset, training, later, seed=42, threads=1, **changes):
    """A preset fitted on (rows, labels), and its forecasts of the later rows at every checkpoint."""
    runtime = Runtime(seed, settings_of(preset, **changes).checkpoints(), threads=threads)
    model = build(preset, **changes).fit(*training, runtime)
    return model, model.predict(later, runtime)
