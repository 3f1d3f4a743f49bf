"""Writing a first study for a price file."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml4t_assets.api.prices import extent
from ml4t_assets.engine.context import RunContext
from ml4t_assets.errors import InputError
from ml4t_assets.features.catalog import FamilyChoice, default_families, plan_features
from ml4t_assets.features.spacing import TRADING_DAYS, Spacing
from ml4t_assets.market.bar_dates import bar_dates
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.reading import Layout, load_prices
from ml4t_assets.market.reading.sources import bare_name
from ml4t_assets.progress import Progress
from ml4t_assets.stages.data.plan import StudyPlan
from ml4t_assets.stages.data.study_data import StudyData
from ml4t_assets.study.definition import define
from ml4t_assets.study.json_schema import schema_text
from ml4t_assets.study.shipped import shipped_studies
from ml4t_assets.study.spec import StudySpec, plain_form
from ml4t_assets.study.template import study_text
from ml4t_assets.study.validation import validate
from ml4t_resources.files import replacing

SCHEMA_FILE = "ml4t.schema.json"
# By bars a year: about a week and a month. Slower bars get one bar.
_HORIZONS = {365: (7, 30), 252: (5, 21), 52: (1, 4)}
_SECOND_LABEL_YEARS = 4
_OPTIMISER_NAMES = 10
# Momentum's shorter windows are worth having though the longest never fill.
_MOMENTUM_BARS = 100


def init_study(
    prices: str | Path,
    out: Path,
    *,
    members: str | Path | None = None,
    groups: str | Path | None = None,
    benchmark: str | Path | None = None,
    layout: Layout = Layout(),  # noqa: B008
    force: bool = False,
    progress: Progress = Progress(),  # noqa: B008
) -> StudyPlan:
    """Write a study that is known to fit the prices, with the editors' schema beside it, and give its plan.

    Args:
        prices: a file, folder or glob.
        out: the study to write.
        members, groups, benchmark: files of point-in-time membership, of sectors, and of an index's prices.
        layout: how to read the prices, if they are ambiguous.
        force: replace `out` if it exists.
        progress: where findings are told.
    """
    out = out.expanduser()
    _check_target(out, force)
    folder, table = out.parent.resolve(), load_prices(prices, layout).table
    dates, settings = bar_dates(table), layout.model_dump(exclude_defaults=True)
    year, others = bars_per_year(dates), {"members": members, "groups": groups, "benchmark": benchmark}
    # Tried with absolute paths, since the study's folder may not exist yet.
    tried = {role: path and str(_absolute(path)) for role, path in others.items()}
    document = {
        "name": _name(Path(prices), out),
        "prices": {"file": str(_absolute(prices)), **settings},
        "universe": {"members": tried.pop("members")},
        "features": _families(len(dates), year, frozenset(table.columns)),
        # A lag of one slow bar would leave each order unfilled for a week or a month.
        "execution": {"lag": int(year >= TRADING_DAYS)},
        **tried,
    }
    spec, plan = _first_that_fits(document, _shapes(len(dates), year), extent(table), progress)
    for finding in plan.findings:
        progress.note(finding.message)
    file = _relative(prices, folder)
    text = study_text(
        schema=SCHEMA_FILE,
        spec=spec,
        plan=plan,
        folds=plan.fold_settings,
        extent=extent(table),
        prices={"file": file, **settings} if settings else file,
        portfolios=_portfolios(spec, plan),
        **{role: path and _relative(path, folder) for role, path in others.items()},
    )
    for path, content in ((out, text), (folder / SCHEMA_FILE, schema_text())):
        with replacing(path) as partial:
            partial.write_text(content, encoding="utf-8")
    return plan


def _check_target(out: Path, force: bool) -> None:
    if out.suffix.lower() not in (".yaml", ".yml") or out.is_dir():
        raise InputError(f"--out {out}: a study is a YAML file. Give a name that ends in .yaml.")
    if out.exists() and not force:
        raise InputError(f"{out} exists already. Name another file with --out, or replace it with --force.")


def _first_that_fits(
    document: dict[str, Any], shapes: Iterator[dict[str, Any]], prices: str, progress: Progress
) -> tuple[StudySpec, StudyPlan]:
    """Plan each shape as a run would. If not even the last fits, its error says what the data lacks."""
    with tempfile.TemporaryDirectory() as empty:
        context = RunContext.open(Path(empty), progress)
        for shape in shapes:
            spec = validate(StudySpec, document | shape, "ml4t init")
            try:
                return spec, StudyData(define(spec, Path(empty), "ml4t init"), context).plan
            except InputError as error:
                fault = error
    raise InputError(f"No study fits these prices ({prices}). {fault}")


def _shapes(n_bars: int, year: int) -> Iterator[dict[str, Any]]:
    """Labels, folds and holdout, from what suits a long history to the least that can be run."""
    labels = [f"fwd_ret_{bars}d" for bars in _HORIZONS.get(year, (1,))]
    if len(labels) > 1 and n_bars >= _SECOND_LABEL_YEARS * year:
        yield {"labels": labels}
    for label in dict.fromkeys([labels[0], "fwd_ret_1d"]):
        yield {"labels": [label]}
    block = max(n_bars // 6, 4)
    least = {"labels": ["fwd_ret_1d"], "folds": {"count": 2, "validation": block}}
    yield least | {"holdout": {"last": block}}
    yield least | {"holdout": "none"}


def _families(n_bars: int, year: int, fields: frozenset[str]) -> list[str]:
    """The usual families, less those of which the columns and the spacing of the bars support no feature."""
    choices = default_families(n_bars * 5 // 6, year)
    if n_bars >= min(year, _MOMENTUM_BARS):
        choices.insert(0, FamilyChoice.model_validate("momentum"))
    supported = (
        each for each in choices if plan_features([each], fields, (), spacing=Spacing.of(year)).names
    )
    return list(dict.fromkeys(choice.family for choice in supported))


def _portfolios(spec: StudySpec, plan: StudyPlan) -> list[dict[str, Any]]:
    """A study's default candidates, less the optimiser where there is too little for a risk model."""
    enough = plan.n_symbols >= _OPTIMISER_NAMES and plan.folds[0].first >= plan.bars_per_year
    candidates = spec.backtest.fitted(plan.top_k).portfolios or ()
    return [
        each.model_dump(exclude_defaults=True) for each in candidates if enough or each.rule != "optimiser"
    ]


def _name(prices: Path, out: Path) -> str:
    """A workspace tells studies apart by name, so a shipped study's is avoided."""
    source = _absolute(prices)
    text = out.stem if out.stem != "study" else bare_name(source) if source.exists() else source.parent.name
    name = plain_form(text)
    return f"my_{name}" if name in shipped_studies() else name


def _absolute(path: str | Path) -> Path:
    """A link keeps its own name, so that it can be pointed at newer data."""
    given = Path(path).expanduser()
    return given.resolve() if given.name in ("", "..") else given.parent.resolve() / given.name


def _relative(path: str | Path, folder: Path) -> str:
    target = _absolute(path)
    if target.anchor != folder.anchor:
        return target.as_posix()
    text = Path(os.path.relpath(target, folder)).as_posix()
    # A study would expand these beginnings.
    return target.as_posix() if text.startswith(("$", "~", "builtin:")) else text
