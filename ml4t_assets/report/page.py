"""A page as one HTML file that needs no network."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from ml4t_assets.report.alt_text import alt_text
from ml4t_assets.report.blocks import Page
from ml4t_assets.report.by_date import last_table, packed
from ml4t_assets.report.charts import legend
from ml4t_assets.report.wording import UNDEFINED

# A table of more rows than `whole` shows its first `folded` until it is unfolded. Print shows `printed`.
ROWS = {"whole": 16, "folded": 10, "printed": 100}


def render(page: Page) -> str:
    environment = Environment(
        loader=PackageLoader("ml4t_assets.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda value: type(value).__name__.lower()
    environment.filters |= {each.__name__: each for each in (alt_text, last_table, legend, packed)}
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    return environment.get_template("page.html").render(
        page=page, plotly=Markup(get_plotlyjs()), undefined_text=UNDEFINED, rows=ROWS
    )
