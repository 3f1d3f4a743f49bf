"""The manual's links lead somewhere, and its reference pages agree with the product."""

import re

import pytest
import typer
import yaml

from ml4t_assets import sql
from ml4t_assets.cli import app
from ml4t_assets.study.definition import load_study
from tests.docs.pages import BLOCK, ROOT, blocks

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def test_every_link_and_anchor_exists():
    broken = [
        f"{page.relative_to(ROOT)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@pytest.mark.parametrize("folder", ["docs", "benchmarks"])
def test_a_readme_leads_to_every_page(folder):
    linked = {file for index in ("README.md", "benchmarks/README.md") for file, _ in links(ROOT / index)}
    assert set((ROOT / folder).glob("*.md")) <= linked


def test_the_pages_that_the_code_and_the_studies_name_exist():
    files = [*ROOT.glob("ml4t_*/**/*.py"), *ROOT.glob("configs/**/*.yaml"), *ROOT.glob("benchmarks/**/*.py")]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    assert [
        name for name in re.findall(r"\b(?:docs|benchmarks)/[\w-]+\.md", text) if not (ROOT / name).exists()
    ] == []


def test_every_command_and_option_is_described():
    commands = typer.main.get_command(app).commands
    options = {name for command in commands.values() for each in command.params for name in each.opts}
    assert {name for name in options if name.startswith("--")} - set(
        re.findall(r"--[a-z-]+", MANUAL)
    ) == set()
    assert set(re.findall(r"`ml4t (\w+)", prose(ROOT / "docs/commands.md"))) == {*commands, "COMMAND"}


def test_the_registrys_views_have_the_columns_that_their_page_lists(tmp_path):
    rows = re.findall(r"^\| `(\w+)` \|.*?\| (`.*)", prose(ROOT / "docs/registry.md"), re.MULTILINE)
    assert len(rows) > 10
    for view, listed in rows:
        columns = sql(f"SELECT * FROM {view} LIMIT 0", workspace=tmp_path).columns
        assert set(re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", listed))) <= set(columns), view


@pytest.mark.parametrize("page", ["causal", "data", "features", "formulas", "models", "options"])
def test_a_pages_examples_are_valid_parts_of_a_study(page, tmp_path):
    examples = [yaml.safe_load(text) for kind, text in blocks(f"docs/{page}.md") if kind == "yaml"]
    assert examples
    for example in examples:
        (tmp_path / "study.yaml").write_text(
            yaml.safe_dump({"name": "part", "prices": "prices.csv"} | example)
        )
        assert load_study(tmp_path / "study.yaml").configs
