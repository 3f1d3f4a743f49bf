"""Every example in a docstring runs, and every public docstring is whole."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ml4t_assets
from tests.markets import random_prices
from tests.studies import small_study

ROOT = Path(ml4t_assets.__file__).parents[1]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("ml4t_*/**/*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
PUBLIC = {name: getattr(ml4t_assets, name) for name in ml4t_assets.__all__} | {
    f"Study.{name}": method
    for name, method in inspect.getmembers(ml4t_assets.Study, inspect.isroutine)
    if not name.startswith("_")
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Examples may use `study`, which has been run, and its study.yaml, prices.parquet and scores.csv."""
    folder = tmp_path_factory.mktemp("examples")
    study = small_study(folder)
    study.run()
    random_prices().select("timestamp", "symbol", score="volume").write_csv(folder / "scores.csv")
    return study


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, study, monkeypatch):
    monkeypatch.chdir(study.workspace.parent)
    given = {"np": np, "pl": pl, "study": study, "Study": ml4t_assets.Study}
    failed, _ = doctest.testmod(import_module(name), extraglobs=given, optionflags=doctest.ELLIPSIS)
    assert not failed


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_docstring_gives_every_parameter_and_an_example(name):
    text, function = inspect.getdoc(PUBLIC[name]), PUBLIC[name]
    described = set(re.findall(r"\w+", " ".join(re.findall(r"^ +([\w*, ]+):", text, re.MULTILINE))))
    parameters = set() if inspect.isclass(function) else set(inspect.signature(function).parameters)
    assert parameters - {"self"} <= described
    assert ">>>" in text


@pytest.mark.parametrize(
    "stub", sorted(ROOT.glob("ml4t_*/**/__init__.pyi")), ids=lambda path: path.parent.name
)
def test_a_package_has_what_it_exports(stub):
    package = import_module(".".join(stub.parent.relative_to(ROOT).parts))
    assert package.__all__
    assert not [name for name in package.__all__ if inspect.ismodule(getattr(package, name))]
