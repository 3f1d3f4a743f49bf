"""What the fits recorded of their training rows."""

from collections.abc import Iterator, Mapping, Sequence

from ml4t_assets.evaluation.analysis import Importance, LabelAnalysis
from ml4t_assets.report.blocks import Block, Chart, Notes, Table, Tabs, Text
from ml4t_assets.report.charts import axis, heatmap, names_axis, rows_height
from ml4t_assets.report.wording import Figure, count, cut, listed, number

_MEASURES = {"gain": "Share of the trees' split gain", "coefficient": "Coefficient for one sd of the feature"}
_OTHER_MODELS = 2


def warnings(analysis: LabelAnalysis) -> Notes:
    items = [
        f"{name} stopped before it converged on fold{'s' * (len(folds) > 1)} {listed(folds)}. "
        "Raise its max_rounds, tolerance or ridge."
        for name, folds in analysis.unconverged.items()
    ]
    return Notes("Fits that did not converge", items, "unclear")


def importance(analysis: LabelAnalysis, selected: Sequence[str]) -> Iterator[Block]:
    """Of the configurations behind the selected strategy, and then of the first leaders."""
    config_of = {each.title: each.config for each in analysis.sets}
    own = [config for config in selected if config in analysis.importance]
    leaders = [config_of[title] for title in analysis.leaders]
    others = [config for config in leaders if config in analysis.importance and config not in own]
    if selected and not own:
        yield Text(f"The selected model ({listed(selected)}) has no measure of importance.")
    names = {f"{config} (selected)": config for config in own} | {
        each: each for each in others[:_OTHER_MODELS]
    }
    if names:
        yield Tabs({name: [_importance(name, analysis.importance[config])] for name, config in names.items()})


def choices(analysis: LabelAnalysis) -> Table:
    settings = {name: _varied(folds) for name, folds in analysis.choices.items()}

    def cell(name: str, fold: int) -> Figure:
        chosen = [analysis.choices[name][fold][key] for key in settings[name]]
        words = ", ".join(each if isinstance(each, str) else number(each, ",.10g") for each in chosen)
        return Figure(words, None if isinstance(chosen[0], str) else chosen[0])

    folds = next(iter(analysis.choices.values()), {})
    rows = [[count(fold), *(cell(name, fold) for name in settings)] for fold in folds]
    header = [f"{name} ({', '.join(keys)})" for name, keys in settings.items()]
    note = "Chosen on the last blocks of each training window. Validation played no part."
    return Table("Settings chosen in each fold", ["Fold", *header], rows, note)


def _varied(folds: Mapping[int, Mapping[str, float | str]]) -> list[str]:
    """The first setting, and any other that is not the same in every fold."""
    first, *others = next(iter(folds.values()))
    return [first, *(key for key in others if len({chosen[key] for chosen in folds.values()}) > 1)]


def _importance(name: str, model: Importance) -> Chart:
    note = (
        f"{_MEASURES[model.measure]}, measured on training rows only. Its stability, the mean rank correlation "
        f"between two folds, is {number(model.stability)}. Training windows overlap, so even noise looks stable."
    ) + cut(len(model.features), model.total, "weightiest features")
    trace = heatmap(model.values, model.folds, model.features)
    layout = {"xaxis": axis("Fold", type="category", showgrid=False), "yaxis": names_axis()}
    return Chart(f"What {name} leans on", [trace], layout, note, rows_height(len(model.features)))
