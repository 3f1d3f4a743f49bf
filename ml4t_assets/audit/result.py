"""What an audit found."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from ml4t_assets.notebook import Displayed


@dataclass(frozen=True)
class Fault:
    """A feature, a file of scores, a model or the eligibility, and what is wrong with it."""

    name: str
    kind: Literal["feature", "scores", "model", "eligibility"]
    reason: str


@dataclass(frozen=True)
class Audit(Displayed):
    """What looks ahead, and what was looked at.

    Attributes:
        unchecked: the models whose trial fit failed.
        dates: after each of these, the data was cut or scrambled.
        supplied: the user's own features and scores, which were also compared with later returns.
        models: those that were fitted: one of each built-in kind, and all of the user's own.
    """

    leaks: list[Fault]
    unchecked: list[Fault]
    dates: list[date]
    features: list[str]
    supplied: list[str]
    models: list[str]

    @property
    def passed(self) -> bool:
        return not self.leaks and not self.unchecked
