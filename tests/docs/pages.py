"""Following a page of the manual as its reader would, from its own code blocks.

| A block of     | Whose first line is       | Is                                                      |
|----------------|---------------------------|---------------------------------------------------------|
| yaml, python   | `# NAME.ext`              | written to that file                                    |
| yaml           | `# in NAME.ext`           | merged into that study, key by key                      |
| yaml           | `# at the end of NAME.ext`| added to that file as it is                             |
| csv NAME.csv   |                           | written to that file                                    |
| python         | anything else             | run, with the names that the page's earlier blocks made |
| sh             |                           | run, a command at a time                                |
| text           |                           | a sample of output                                      |
"""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.in_process import invoke

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(.*?)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_FILE = re.compile(r"# (in |at the end of )?(\w+\.(?:yaml|py))\n")

# What cannot run inside a test, with the file that runs the same thing and the words that show it there.
RUN_ELSEWHERE = {
    "make run": (".ci/run", "\nmake run"),
    "make test": (".ci/run", "\nmake test"),
    "make ui": ("Makefile", "$(BIN)/ml4t ui\n"),
    "ml4t ui": ("tests/defs/test_assets.py", "def test_every_shipped_study_loads_without_its_data"),
    "ml4t ui study.yaml": (
        "tests/defs/test_server.py",
        "def test_an_edit_is_marked_and_redone_in_the_browser",
    ),
}


def blocks(page):
    """The language and the text of each code block."""
    return BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))


@dataclass
class Reader:
    """Works in the current folder. `printed` has each command's latest output, and `names` Python's variables."""

    printed: dict[str, str] = field(default_factory=dict)
    names: dict = field(default_factory=dict)

    def follow(self, page):
        for kind, text in blocks(page):
            if write_file(kind, text) or kind == "text":
                continue
            assert kind in ("sh", "python"), f"{page} does not say what to do with this {kind} block:\n{text}"
            if kind == "python":
                exec(compile(text, page, "exec"), self.names)
            else:
                for words in _commands(text):
                    self._run(words)
        return self

    def _run(self, words):
        if (command := " ".join(words)) in RUN_ELSEWHERE:
            file, proof = RUN_ELSEWHERE[command]
            assert proof in (ROOT / file).read_text(encoding="utf-8"), f"{file} no longer runs `{command}`"
            return
        (program, *arguments), target = (words[:-2], words[-1]) if words[-2] == ">" else (words, None)
        assert program == "ml4t", f"no test runs `{command}`"
        done = invoke(*arguments)
        assert done.status == 0, f"{command}\n{done.out}{done.err}"
        self.printed[arguments[0]] = done.out
        if target:
            Path(target).write_text(done.out, encoding="utf-8")


def write_file(kind, text):
    """Write the block to the file that it names, and say whether it names one."""
    if kind.startswith("csv "):
        Path(kind.removeprefix("csv ")).write_text(text, encoding="utf-8")
        return True
    if not (named := _FILE.match(text)):
        return False
    how, path = named[1], Path(named[2])
    if how == "in ":
        text = yaml.safe_dump(_merged(yaml.safe_load(path.read_text(encoding="utf-8")), yaml.safe_load(text)))
    elif how:
        text = path.read_text(encoding="utf-8") + text
    path.write_text(text, encoding="utf-8")
    return True


def _merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def _commands(text):
    """Each command's words. One goes on after a backslash, or on an indented line."""
    lines = re.sub(r"\\?\n +", " ", text).splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]
